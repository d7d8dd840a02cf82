"""A PyTorch module given as it is, against the ONNX file that PyTorch's exporter writes of it."""

import gc
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import torch

import benday

from . import workloads
from .accuracy import assert_close
from .timing import time_interleaved

NAMES = workloads.GROUPS["small"] + workloads.GROUPS["large"]
Result = TypeVar("Result")


def _timed(work: Callable[[], Result]) -> tuple[Result, float]:
    gc.collect()  # An export leaves so much behind that the next would pay for it.
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def _seconds_of_export(
    module: torch.nn.Module, inputs: tuple[torch.Tensor, ...], path: Path, **options: object
) -> float:
    export = partial(torch.onnx.export, module, inputs, path, verbose=False, **options)
    with warnings.catch_warnings(action="ignore"):
        return _timed(export)[1]


def _seconds_of_open_export(work: workloads.Workload, path: Path) -> float | None:
    """benday leaves the sizes open, which is harder for the exporter. It fails on some modules."""
    inputs = tuple(x.repeat_interleave(2, 0) if len(x) == 1 else x for x in work.inputs)
    axes = [dict.fromkeys(range(x.dim()), torch.export.Dim.AUTO) for x in inputs]
    try:
        return _seconds_of_export(work.module, inputs, path, dynamic_shapes=axes)
    except torch.onnx.OnnxExporterError:
        return None


def _first_result(
    work: workloads.Workload, compile: Callable[[], benday.Model]
) -> tuple[Callable[[], object], float]:
    model, compiling = _timed(compile)
    call = partial(model, *work.arrays())
    outputs, calling = _timed(call)
    assert_close(outputs, work.reference())
    return call, compiling + calling


def report(folder: Path, size: float, rounds: int, print_row: Callable[..., None]) -> None:
    print_row("to a result, seconds", "module", "fixed export", "open export", "compile", "speed")
    path = folder / "exported.onnx"
    # The exporter takes seconds to load, which whoever comes first would pay.
    first = workloads.build("mlp-policy")
    _seconds_of_export(first.module, first.inputs, path)
    for name in NAMES:
        work = workloads.build(name, size)
        open_export = _seconds_of_open_export(work, folder / "open.onnx")
        fixed_export = _seconds_of_export(work.module, work.inputs, path)
        of_file, compiling = _first_result(work, partial(benday.compile, path))
        of_module, whole = _first_result(
            work, partial(benday.compile, work.module, example=work.inputs)
        )
        ours, theirs = time_interleaved([of_module, of_file], rounds, 1)
        cells = whole, fixed_export, open_export, compiling, theirs / ours
        print_row(name, *(f"{cell:.2f}" if cell else "" for cell in cells))
