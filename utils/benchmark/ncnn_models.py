"""The real ncnn files, against ncnn itself in float32."""

import time
from functools import partial
from pathlib import Path

import ncnn
import numpy as np

import benday

from . import real_models
from .accuracy import REAL_MODEL_TOLERANCE, assert_close
from .contests import Contest, _count_flops


def load_ncnn(path: Path, threads: int = 1, *, is_plain: bool = False) -> ncnn.Net:
    """With `is_plain`, ncnn does without its faster kernels, as a reference should."""
    net = ncnn.Net()
    net.opt.num_threads = threads
    net.opt.use_vulkan_compute = net.opt.use_bf16_storage = False
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    if is_plain:
        net.opt.use_packing_layout = False
        net.opt.use_winograd_convolution = net.opt.use_sgemm_convolution = False
    if net.load_param(str(path)) or net.load_model(str(path.with_suffix(".bin"))):
        raise AssertionError(f"ncnn cannot load {path}")
    return net


def _extract(net: ncnn.Net, inputs: dict[str, ncnn.Mat], outputs: list[str]) -> list[ncnn.Mat]:
    extractor = net.create_extractor()
    for name, blob in inputs.items():
        extractor.input(name, blob)
    return [extractor.extract(name)[1] for name in outputs]


def _blobs(feeds: dict[str, np.ndarray]) -> dict[str, ncnn.Mat]:
    return {name: ncnn.Mat(array).clone() for name, array in feeds.items()}


def run_ncnn(net: ncnn.Net, feeds: dict[str, np.ndarray], outputs: list[str]) -> list[np.ndarray]:
    results = _extract(net, _blobs(feeds), outputs)
    for name, blob in zip(outputs, results, strict=True):
        if blob.empty():
            raise AssertionError(f"ncnn cannot compute {name}")
    return [np.array(blob) for blob in results]


def contest(name: str, threads: int) -> Contest:
    """ncnn's time leaves out the copies from and to NumPy."""
    real = real_models.load(name)
    start = time.perf_counter()
    model = benday.compile(real.path, threads=threads)
    outputs = model.run(real.inputs)  # The first call compiles, if the file gives no shapes.
    seconds = time.perf_counter() - start
    assert_close(outputs, real.outputs, REAL_MODEL_TOLERANCE)

    net, names = load_ncnn(real.path, threads), [output.name for output in model.outputs]
    assert_close(run_ncnn(net, real.inputs, names), real.outputs, REAL_MODEL_TOLERANCE)
    peers = {"ncnn": [partial(_extract, net, _blobs(real.inputs), names)]}
    flops = _count_flops(real.path, real.inputs)
    return Contest(partial(model, *real.inputs.values()), peers, seconds, flops)
