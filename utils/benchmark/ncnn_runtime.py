"""ncnn itself, in float32. As a program, it runs a `.param` file on an `.npz` file."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import ncnn
import numpy as np


def load(path: Path, threads: int = 1, *, is_plain: bool = False) -> ncnn.Net:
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


def run(net: ncnn.Net, feeds: dict[str, np.ndarray], outputs: list[str]) -> list[np.ndarray]:
    results = _extract(net, _blobs(feeds), outputs)
    for name, blob in zip(outputs, results, strict=True):
        if blob.empty():
            raise AssertionError(f"ncnn cannot compute {name}")
    return [np.array(blob) for blob in results]


def call(net: ncnn.Net, feeds: dict[str, np.ndarray], outputs: list[str]) -> Callable[[], object]:
    """It leaves out the copies from and to NumPy."""
    return partial(_extract, net, _blobs(feeds), outputs)


if __name__ == "__main__":
    loaded = load(Path(sys.argv[1]))
    run(loaded, dict(np.load(sys.argv[2])), loaded.output_names())
