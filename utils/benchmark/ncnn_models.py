"""The real ncnn files, against ncnn itself in float32."""

from pathlib import Path

import ncnn
import numpy as np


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


def run_ncnn(net: ncnn.Net, feeds: dict[str, np.ndarray], outputs: list[str]) -> list[np.ndarray]:
    results = []
    with net.create_extractor() as extractor:
        for name, array in feeds.items():
            extractor.input(name, ncnn.Mat(array).clone())
        for name in outputs:
            status, blob = extractor.extract(name)
            if status or blob.empty():
                raise AssertionError(f"ncnn cannot compute {name}")
            results.append(np.array(blob))
    return results
