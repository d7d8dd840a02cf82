"""WebAssembly under Node against benday's own code for x86-64-v2, whose vectors are as wide."""

import ctypes
import os
import statistics
import subprocess
import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from . import workloads
from .accuracy import assert_close
from .timing import time_interleaved

NAMES = [*workloads.GROUPS["small"], "lstm-long", "mobilenet-v2"]
# So long that the pipe to Node does not count.
TURN_SECONDS = 0.01
# Node compiles a function well only once that has run for a while.
WARM_UP_TURNS = 50

Repeat = Callable[[int], None]


def _native(model: Path, inputs: list[np.ndarray], expected: list[np.ndarray]) -> Repeat:
    folder = model.parent
    code, path = folder / "native.o", folder / "native.so"
    subprocess.run(["benday", "compile", model, "--cpu=x86-64-v2", "-o", code], check=True)
    sources = [Path(__file__).with_suffix(".c"), code, f"-I{folder}", "-lm"]
    subprocess.run([os.environ["CC"], "-O2", "-shared", "-fPIC", *sources, "-o", path], check=True)
    library = ctypes.CDLL(str(path))
    tensors = [*inputs, *map(np.zeros_like, expected)]

    def repeat(count: int) -> None:
        pointers = (ctypes.c_void_p * len(tensors))(*(each.ctypes.data for each in tensors))
        assert library.repeat(count, pointers) == 0

    assert library.start() == 0
    repeat(1)
    assert_close(tensors[len(inputs) :], expected)
    return repeat


@contextmanager
def _under_node(
    model: Path, inputs: list[np.ndarray], expected: list[np.ndarray]
) -> Iterator[Repeat]:
    folder = model.parent
    module = folder / "net.wasm"
    subprocess.run(["benday", "compile", model, "--target=wasm32", "-o", module], check=True)
    for index, array in enumerate(inputs):
        array.tofile(folder / f"in{index}")
    command = ["node", str(Path(__file__).with_suffix(".mjs")), str(folder)]
    with subprocess.Popen(
        command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as node:

        def repeat(count: int) -> None:
            node.stdin.write(b"%d\n" % count)
            assert node.stdout.readline(), "Node has ended"

        repeat(1)
        outputs = [
            np.fromfile(folder / f"out{index}", like.dtype).reshape(like.shape)
            for index, like in enumerate(expected)
        ]
        assert_close(outputs, expected)
        yield repeat


def _bytes_beside_weights(model: Path) -> int:
    """Of the two files that a page loads."""
    weights = sum(onnx.numpy_helper.to_array(w).nbytes for w in onnx.load(model).graph.initializer)
    return sum(model.with_name(name).stat().st_size for name in ("net.wasm", "net.mjs")) - weights


def report(folder: Path, size: float, rounds: int, print_row: Callable[..., None]) -> None:
    print_row("microseconds", "wasm32", "x86-64-v2", "speed", "KB of code")
    speeds = []
    for name in NAMES:
        own = folder / f"wasm-{name}"
        own.mkdir()
        work = workloads.export(name, own, size)
        case = own / f"{name}.onnx", work.arrays(), work.reference()
        native = _native(*case)
        count = max(1, round(TURN_SECONDS / (timeit.timeit(partial(native, 20), number=1) / 20)))
        with _under_node(*case) as wasm:
            turns = [partial(wasm, count), partial(native, count)]
            timeit.timeit(turns[0], number=WARM_UP_TURNS)
            ours, baseline = (each / count for each in time_interleaved(turns, rounds, 1))
        speeds.append(baseline / ours)
        cells = f"{ours * 1e6:,.1f}", f"{baseline * 1e6:,.1f}", f"{speeds[-1]:.2f}"
        print_row(name, *cells, f"{_bytes_beside_weights(case[0]) / 1000:.1f}")
    print(
        f"wasm: geometric mean {statistics.geometric_mean(speeds):.2f}, worst {min(speeds):.2f}\n"
    )
