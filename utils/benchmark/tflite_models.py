"""The real TFLite files, against LiteRT with XNNPACK."""

import time
from functools import partial
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import benday

from .accuracy import relative_error
from .contests import Contest, _count_flops
from .real_models import SHARED

FOLDER = SHARED / "tflite"
NAMES = sorted(path.stem for path in FOLDER.glob("*.tflite"))
ROUNDING_ERROR = 0.05
"""What rounding may make of a whole network, even where LiteRT's two sets of kernels agree."""


def _random_input(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    generator = np.random.default_rng(0)
    if dtype.kind == "f":
        return generator.random(shape).astype(dtype)
    return generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def _open(path: Path, kernels: OpResolverType, threads: int) -> Interpreter:
    interpreter = Interpreter(str(path), num_threads=threads, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    return interpreter


def _run(interpreter: Interpreter, feeds: dict[str, np.ndarray]) -> list[np.ndarray]:
    """The outputs as real numbers."""
    for port in interpreter.get_input_details():
        interpreter.set_tensor(port["index"], feeds[port["name"]])
    interpreter.invoke()
    ports = interpreter.get_output_details()
    return _as_real(interpreter, [interpreter.get_tensor(port["index"]) for port in ports])


def _as_real(interpreter: Interpreter, outputs: list[np.ndarray]) -> list[np.ndarray]:
    schemes = [port["quantization"] for port in interpreter.get_output_details()]
    return [
        (y.astype(np.float32) - zero_point) * (scale or 1)
        for y, (scale, zero_point) in zip(outputs, schemes, strict=True)
    ]


def contest(name: str, threads: int) -> Contest:
    path = FOLDER / f"{name}.tflite"
    start = time.perf_counter()
    model = benday.compile(path, threads=threads)
    feeds = {
        port.name: _random_input(
            tuple(size if isinstance(size, int) else 1 for size in port.shape), port.dtype
        )
        for port in model.inputs
    }
    stream = model.stream()  # Like LiteRT, it keeps the states of a file that has any.
    outputs = stream.run(feeds)  # The first call compiles, if the batch is open.
    seconds = time.perf_counter() - start
    contest = Contest(partial(stream, *feeds.values()), {}, seconds, _count_flops(path, feeds))
    try:
        reference = _open(path, OpResolverType.BUILTIN_REF, 1)
    except ValueError:
        contest.remark = "LiteRT refuses the file, so it has no peer, and its result is not checked"
        return contest

    peer = _open(path, OpResolverType.AUTO, threads)
    expected = _run(reference, feeds)
    ours = relative_error(_as_real(reference, outputs), expected)
    theirs = relative_error(_run(peer, feeds), expected)
    contest.remark = f"error against LiteRT's reference kernels {ours:.2%}, XNNPACK's {theirs:.2%}"
    assert ours <= 2 * theirs + ROUNDING_ERROR, contest.remark
    contest.peers["LiteRT"] = [peer.invoke]
    return contest
