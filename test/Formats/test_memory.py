"""A compile holds at most three copies of the weights, whichever format they come in."""

import sys
from pathlib import Path

import numpy as np
import pytest

from support import execute

LAYERS, WIDTH = 24, 1024

PEAK_BYTES = """
import re, sys, benday
def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
benday.compile(sys.argv[1])
small = peak()
benday.compile(sys.argv[2])
print(peak() - small)
"""


def write_ncnn(path, width):
    lines = ["7767517", f"{LAYERS + 1} {LAYERS + 1}", f"Input x 0 1 x0 0={width}"]
    lines += [f"InnerProduct d{i} 1 1 x{i} x{i + 1} 0={width} 2={width**2}" for i in range(LAYERS)]
    path.write_text("\n".join(lines))
    records = np.random.default_rng(0).random((LAYERS, 1 + width**2), np.float32)
    records[:, 0] = 0  # The flag for float32.
    records.tofile(path.with_suffix(".bin"))


def write_keras(path, width):
    import keras

    dense = [keras.layers.Dense(width, trainable=i % 2 == 0) for i in range(LAYERS)]
    keras.Sequential([keras.Input((width,)), *dense]).save(path)


@pytest.mark.parametrize(
    ("extension", "write"), [("param", write_ncnn), ("h5", write_keras), ("keras", write_keras)]
)
def test_peak_memory(extension, write):
    small, large = Path(f"small.{extension}"), Path(f"large.{extension}")
    write(small, 16)
    write(large, WIDTH)
    growth = int(execute(sys.executable, "-c", PEAK_BYTES, small, large))
    assert growth < 3.5 * LAYERS * WIDTH**2 * 4
