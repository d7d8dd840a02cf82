"""What a model costs beside its arithmetic: the call from Python, memory, code, and slow calls."""

import ctypes
import os
import re
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx

import benday

from . import workloads
from .contests import Call, _onnxruntime_calls
from .timing import time_interleaved

REPEATS = 1000
STREAM_CALLS = 100_000
LOOP_IN_C = """#include "net.h"
int repeat(void *context, void *const *tensors) {{
  int status = 0;
  for (int i = 0; i < {repeats}; ++i)
    status |= net_run(context, {arguments});
  return status;
}}"""


def _loop_in_c(path: Path, tensors: list[np.ndarray]) -> Call:
    """`REPEATS` calls of the object `net.o` beside `path`."""
    library = path.with_suffix(".so")
    command = [os.environ["CC"], "-O2", "-shared", "-fPIC", "net.o", "-xc", "-", "-o", library]
    arguments = ", ".join(f"tensors[{i}]" for i in range(len(tensors)))
    source = LOOP_IN_C.format(repeats=REPEATS, arguments=arguments)
    subprocess.run(command, input=source, text=True, cwd=path.parent, check=True)
    loaded = ctypes.CDLL(str(library))
    size = int(re.findall(r"NET_CONTEXT_BYTES (\d+)", path.with_name("net.h").read_text())[0])
    memory = np.zeros(size + 64, np.uint8)
    context = memory[-memory.ctypes.data % 64 :].ctypes
    pointers = (ctypes.c_void_p * len(tensors))(*(x.ctypes.data for x in tensors))
    assert loaded.net_init(context) == loaded.repeat(context, pointers) == 0
    # The pointers do not keep their arrays alive.
    return lambda alive=tensors: loaded.repeat(context, pointers)


def _arena_over_live(path: Path, *flags: str) -> float:
    text = subprocess.check_output(["benday", "compile", path, *flags, "--emit=linalg", "-o", "-"])
    arena, live = map(int, re.findall(rb"benday.(?:arena|live)_bytes = (\d+)", text))
    return arena / live if live else 1


def _percentiles(calls: list[Call]) -> list[np.ndarray]:
    """The median and the 99.9th percentile of each call, in microseconds. They take turns."""
    times = np.empty((len(calls), STREAM_CALLS))
    for first in range(0, STREAM_CALLS, REPEATS):
        for call, row in zip(calls, times, strict=True):
            call()
            for index in range(first, first + REPEATS):
                start = time.perf_counter_ns()
                call()
                row[index] = time.perf_counter_ns() - start
    return [np.percentile(row, [50, 99.9]) / 1e3 for row in times]


def report(folder: Path, size: float, rounds: int, print_row: Callable[..., None]) -> None:
    print_row("costs", "from C, us", "Python, us", "KB of code", "arena / live")
    works = {}
    for name in workloads.GROUPS["small"]:
        works[name] = work = workloads.export(name, folder, size)
        path = folder / f"{name}.onnx"
        subprocess.run(["benday", "compile", path, "-o", folder / "net.o"], check=True)
        model = benday.compile(path)
        calls = [_loop_in_c(path, work.arrays() + work.reference()), partial(model, *work.arrays())]
        in_c, in_python = time_interleaved(calls, rounds, threads=1)
        weights = sum(
            onnx.numpy_helper.to_array(w).nbytes for w in onnx.load(path).graph.initializer
        )
        print_row(
            name,
            f"{in_c / REPEATS * 1e6:.2f}",
            f"{(in_python - in_c / REPEATS) * 1e6:+.2f}",
            f"{((folder / 'net.o').stat().st_size - weights) / 1e3:.0f}",
            f"{_arena_over_live(path):.2f}",
        )
    training = ["--loss=loss", "--optimizer=adam", "--learning-rate=0.001"]
    for group, flags in ("large", []), ("train", training):
        for name in workloads.GROUPS[group]:
            workloads.export(name, folder, size)
            print_row(name, "", "", "", f"{_arena_over_live(folder / f'{name}.onnx', *flags):.2f}")

    print_row("a stream's call, us", "median", "99.9%", "ORT's median", "ORT's 99.9%")
    for name in ("lstm-step", "gru-step", "lstm-audio"):
        path, arrays = folder / f"{name}.onnx", works[name].arrays()
        model = benday.compile(path)
        carry = {y.name: x.name for y, x in zip(model.outputs[1:], model.inputs[1:], strict=True)}
        stream = partial(benday.compile(path, carry=carry).stream(), arrays[0])
        feeds = {f"x{i}": array for i, array in enumerate(arrays)}
        ours, *theirs = _percentiles([stream, *_onnxruntime_calls(path, feeds, threads=1)])
        print_row(name, *(f"{value:.1f}" for value in (*ours, *np.min(theirs, axis=0))))
