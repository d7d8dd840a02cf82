"""The real Keras files, against ONNX Runtime on what `benday convert` makes of them."""

import subprocess
import time
from functools import partial
from pathlib import Path

import numpy as np
import onnx

import benday

from . import real_models
from .accuracy import REAL_MODEL_TOLERANCE, assert_close
from .contests import Contest, _count_flops, _onnxruntime_calls


def names() -> list[str]:
    """A file without reference outputs is one that must be refused."""
    return [name for name in real_models.names("keras") if real_models.load(name).outputs]


def convert(real: real_models.RealModel, path: Path) -> dict[str, np.ndarray]:
    """Writes the model with fixed shapes, and returns its inputs, with zeros for the states."""
    shapes = [f"--shape={name}={','.join(map(str, x.shape))}" for name, x in real.inputs.items()]
    subprocess.run(["benday", "convert", real.path, "-o", path, *shapes], check=True)
    zeros = {
        value.name: np.zeros([d.dim_value for d in value.type.tensor_type.shape.dim], np.float32)
        for value in onnx.load(path).graph.input
    }
    return zeros | real.inputs


def contest(name: str, folder: Path, threads: int) -> Contest:
    real = real_models.load(name)
    start = time.perf_counter()
    model = benday.compile(real.path, threads=threads)
    outputs = model.run(real.inputs)  # The first call compiles, since the batch is open.
    seconds = time.perf_counter() - start
    assert_close(outputs, real.outputs, REAL_MODEL_TOLERANCE)

    path = folder / f"{name}.onnx"
    peers = {"ONNX Runtime": _onnxruntime_calls(path, convert(real, path), threads)}
    flops = _count_flops(real.path, real.inputs)
    return Contest(partial(model, *real.inputs.values()), peers, seconds, flops)
