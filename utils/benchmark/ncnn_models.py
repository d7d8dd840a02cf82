"""The real ncnn files, against ncnn itself in float32."""

import time
from functools import partial

import benday

from . import ncnn_runtime, real_models
from .accuracy import REAL_MODEL_TOLERANCE, assert_close
from .contests import Contest, _count_flops


def contest(name: str, threads: int) -> Contest:
    real = real_models.load(name)
    start = time.perf_counter()
    model = benday.compile(real.path, threads=threads)
    outputs = model.run(real.inputs)  # The first call compiles, if the file gives no shapes.
    seconds = time.perf_counter() - start
    assert_close(outputs, real.outputs, REAL_MODEL_TOLERANCE)

    net, names = ncnn_runtime.load(real.path, threads), [output.name for output in model.outputs]
    assert_close(ncnn_runtime.run(net, real.inputs, names), real.outputs, REAL_MODEL_TOLERANCE)
    peers = {"ncnn": [ncnn_runtime.call(net, real.inputs, names)]}
    flops = _count_flops(real.path, real.inputs)
    return Contest(partial(model, *real.inputs.values()), peers, seconds, flops)
