"""Weights beyond what 32 bits reach. This needs memory and time, so it runs only on request."""

import os

import numpy as np
import onnx
import pytest

import benday
from support import assert_close, parse, randn


@pytest.mark.skipif("BENDAY_LARGE_GB" not in os.environ, reason="set BENDAY_LARGE_GB, as to 2.2")
def test_external_data_above_two_gigabytes():
    rows, width = int(float(os.environ["BENDAY_LARGE_GB"]) * 2**18), 1024
    table = np.memmap("weights", "f", "w+", shape=(rows, width))
    used = np.array([0, rows // 2, rows - 1])
    table[used] = randn(3, width)
    table.flush()

    w = randn(width, 40)
    graph = "g (int64[3] i) => (y) { x = Gather(table, i) h = MatMul(x, w) y = Tanh(h) }"
    source = parse(graph, w=w / 32)
    tensor = source.graph.initializer.add(name="table", data_type=1, dims=table.shape)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="weights")
    onnx.save(source, "net.onnx")
    assert_close(benday.compile("net.onnx")(used), [np.tanh(randn(3, width) @ w / 32)])
