"""What `precision="bfloat16"` gains over benday's own float32, and what it loses in accuracy."""

import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

import benday

from . import workloads
from .timing import time_interleaved


def error_of(actual: np.ndarray, expected: np.ndarray) -> float:
    """The largest difference, as a share of the largest value."""
    return float(np.abs(actual - expected).max() / np.abs(expected).max())


def error_of_autocast(work: workloads.Workload) -> float:
    """That of PyTorch's own bfloat16, which also rounds each layer's result."""
    with (
        torch.no_grad(),
        torch.autocast("cpu", torch.bfloat16),
        torch.backends.mkldnn.flags(False, allow_tf32=None),
    ):
        outputs = work.module(*work.inputs)
    first = outputs[0] if isinstance(outputs, tuple) else outputs
    return error_of(first.float().numpy(), work.reference()[0])


def report(folder: Path, size: float, rounds: int, print_row: Callable[..., None]) -> None:
    print_row("microseconds", "float32", "bfloat16", "gain", "error", "autocast's")
    for group in "small", "large":
        gains = []
        for name in workloads.GROUPS[group]:
            work = workloads.export(name, folder, size)
            models = [
                benday.compile(folder / f"{name}.onnx", precision=precision)
                for precision in ("float32", "bfloat16")
            ]
            rounded = models[1].run({f"x{i}": x for i, x in enumerate(work.arrays())})[0]
            calls = [partial(model, *work.arrays()) for model in models]
            whole, half = time_interleaved(calls, rounds, 1)
            gains.append(whole / half)
            errors = error_of(rounded, work.reference()[0]), error_of_autocast(work)
            times = f"{whole * 1e6:,.1f}", f"{half * 1e6:,.1f}", f"{gains[-1]:.2f}"
            print_row(name, *times, *(f"{error:.2%}" for error in errors))
        print(f"{group}: geometric mean {statistics.geometric_mean(gains):.2f}\n")
