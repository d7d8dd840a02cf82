"""A PyTorch module given as it is, against the ONNX file that PyTorch's exporter writes of it."""

import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

import benday

from . import workloads
from .accuracy import assert_close
from .timing import time_interleaved

NAMES = workloads.GROUPS["small"] + workloads.GROUPS["large"]


def _seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _export(work: workloads.Workload, path: Path) -> None:
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(work.module, work.inputs, path, verbose=False)


def _first_result(
    work: workloads.Workload, compile: Callable[[], benday.Model]
) -> tuple[Callable[[], object], float]:
    start = time.perf_counter()
    call = partial(compile(), *work.arrays())
    outputs = call()
    seconds = time.perf_counter() - start
    assert_close(outputs, work.reference())
    return call, seconds


def report(folder: Path, size: float, rounds: int, print_row: Callable[..., None]) -> None:
    print_row("to a result, seconds", "module", "export", "its compile", "ratio", "speed")
    path = folder / "exported.onnx"
    # The exporter takes seconds to load, which whoever comes first would pay.
    _export(workloads.build("mlp-policy"), path)
    for name in NAMES:
        work = workloads.build(name, size)
        export = _seconds_of(partial(_export, work, path))
        of_file, compiling = _first_result(work, partial(benday.compile, path))
        of_module, whole = _first_result(
            work, partial(benday.compile, work.module, example=work.inputs)
        )
        ours, theirs = time_interleaved([of_module, of_file], rounds, 1)
        cells = whole, export, compiling, (export + compiling) / whole, theirs / ours
        print_row(name, *(f"{cell:.2f}" for cell in cells))
