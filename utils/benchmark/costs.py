"""What a model costs beside its arithmetic: the call from Python, memory, code, and slow calls."""

import ctypes
import os
import re
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from timeit import Timer

import numpy as np
import onnx

import benday

from . import workloads
from .contests import Call, _onnxruntime_calls

TURN_CALLS = 50
TURNS_IN_A_ROUND = 200
STREAM_TURN_CALLS = 1000
STREAM_CALLS = 100_000
LOOP_IN_C = """#include "net.h"
int repeat(void *context, void *const *tensors) {{
  int status = 0;
  for (int i = 0; i < {repeats}; ++i)
    status |= net_run(context, {arguments});
  return status;
}}"""


def _loop_in_c(path: Path, tensors: list[np.ndarray]) -> Call:
    """`TURN_CALLS` calls of the object `net.o` beside `path`."""
    library = path.with_suffix(".so")
    command = [os.environ["CC"], "-O2", "-shared", "-fPIC", "net.o", "-xc", "-", "-o", library]
    arguments = ", ".join(f"tensors[{i}]" for i in range(len(tensors)))
    source = LOOP_IN_C.format(repeats=TURN_CALLS, arguments=arguments)
    subprocess.run(command, input=source, text=True, cwd=path.parent, check=True)
    loaded = ctypes.CDLL(str(library))
    size = int(re.findall(r"NET_CONTEXT_BYTES (\d+)", path.with_name("net.h").read_text())[0])
    memory = np.zeros(size + 64, np.uint8)
    context = memory[-memory.ctypes.data % 64 :].ctypes
    pointers = (ctypes.c_void_p * len(tensors))(*(x.ctypes.data for x in tensors))
    assert loaded.net_init(context) == loaded.repeat(context, pointers) == 0
    # The pointers do not keep their arrays alive.
    return lambda alive=tensors: loaded.repeat(context, pointers)


def _cost_of_python(loop_in_c: Call, call: Call, rounds: int) -> np.ndarray:
    """Microseconds of a call from C, and what Python adds to it.

    The machine's speed drifts by more than Python adds. So the turns are short, and each is
    compared with the one just before it.
    """
    in_c, in_python = Timer(loop_in_c), Timer(call)
    turns = [
        (in_c.timeit(1), in_python.timeit(TURN_CALLS)) for _ in range(rounds * TURNS_IN_A_ROUND)
    ]
    return np.median([(c, python - c) for c, python in turns], axis=0) / TURN_CALLS * 1e6


def _arena_over_live(path: Path, *flags: str) -> float:
    text = subprocess.check_output(["benday", "compile", path, *flags, "--emit=linalg", "-o", "-"])
    arena, live = map(int, re.findall(rb"benday.(?:arena|live)_bytes = (\d+)", text))
    return arena / live if live else 1


def _percentiles(calls: list[Call]) -> list[np.ndarray]:
    """The median and the 99.9th percentile of each call, in microseconds. They take turns."""
    times = np.empty((len(calls), STREAM_CALLS))
    for first in range(0, STREAM_CALLS, STREAM_TURN_CALLS):
        for call, row in zip(calls, times, strict=True):
            call()
            for index in range(first, first + STREAM_TURN_CALLS):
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
        loop_in_c = _loop_in_c(path, work.arrays() + work.reference())
        in_c, added = _cost_of_python(loop_in_c, partial(model, *work.arrays()), rounds)
        weights = sum(
            onnx.numpy_helper.to_array(w).nbytes for w in onnx.load(path).graph.initializer
        )
        print_row(
            name,
            f"{in_c:.2f}",
            f"{added:+.2f}",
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
