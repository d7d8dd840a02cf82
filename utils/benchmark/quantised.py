"""The workloads as ONNX Runtime's quantiser writes them, against ONNX Runtime on the same file."""

import logging
import subprocess
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
from onnxruntime import quantization

import benday

from . import workloads
from .accuracy import relative_error
from .contests import Contest, _count_flops, _onnxruntime_calls, open_onnxruntime

Feeds = dict[str, np.ndarray]
FORMS = ["qdq", "qoperator", "dynamic"]
NAMES = [
    f"{workload}-{form}"
    for workload in workloads.GROUPS["small"] + workloads.GROUPS["large"]
    for form in FORMS
]
CALIBRATION_SAMPLES = 4
ROUNDING_ERROR = 0.01
"""By how much the error against the float model may exceed one and a half times the peer's."""


class Samples(quantization.CalibrationDataReader):
    def __init__(self, samples: Iterable[Feeds]) -> None:
        self._samples = iter(samples)

    def get_next(self) -> Feeds | None:
        return next(self._samples, None)


def quantise(source: Path, target: Path, form: str, samples: Iterable[Feeds]) -> None:
    """With the tool's defaults, but for QOperator in the types that it advises for x86."""
    logging.disable(logging.WARNING)
    try:
        if form == "dynamic":
            quantization.quantize_dynamic(source, target)
        elif form == "qdq":
            quantization.quantize_static(source, target, Samples(samples))
        else:
            quantization.quantize_static(
                source,
                target,
                Samples(samples),
                quantization.QuantFormat.QOperator,
                activation_type=quantization.QuantType.QUInt8,
            )
    finally:
        logging.disable(logging.NOTSET)


def _object_bytes(path: Path) -> int:
    subprocess.run(["benday", "compile", path, "-o", path.with_suffix(".o")], check=True)
    return path.with_suffix(".o").stat().st_size


def contest(name: str, folder: Path, size: float, threads: int) -> Contest:
    workload, form = name.rsplit("-", 1)
    work = workloads.export(workload, folder, size)
    feeds = {f"x{i}": array for i, array in enumerate(work.arrays())}
    generator = np.random.default_rng(0)
    samples = (
        {port: generator.standard_normal(x.shape, np.float32) for port, x in feeds.items()}
        for _ in range(CALIBRATION_SAMPLES)
    )
    path = folder / f"{name}.onnx"
    quantise(folder / f"{workload}.onnx", path, form, samples)

    start = time.perf_counter()
    model = benday.compile(path, threads=threads)
    outputs = model.run(feeds)
    seconds = time.perf_counter() - start

    expected = work.reference()
    ours = relative_error(outputs, expected)
    theirs = relative_error(open_onnxruntime(path, threads).run(None, feeds), expected)
    errors = f"error against the float model {ours:.2%}, ONNX Runtime's {theirs:.2%}"
    assert ours <= 1.5 * theirs + ROUNDING_ERROR, errors
    return Contest(
        partial(model, *feeds.values()),
        {"ONNX Runtime": _onnxruntime_calls(path, feeds, threads)},
        seconds,
        _count_flops(path, feeds),
        remark=f"{errors}; object over file {_object_bytes(path) / path.stat().st_size:.2f}",
    )
