"""Printed IR, read back before every pass, gives the kernels that the product does."""

from pathlib import Path

import onnx
import pytest

from benchmark import workloads
from support import execute, parse, randn

# The pipeline of Pipeline.cpp for x86-64-v3, without the patterns.
FUSION = ["decompose", "split-sums", "sink-views", "fuse"]
STEPS = [
    ["--benday-winograd"],
    *(["--cse", "--benday-prune", f"--benday-{name}"] for name in FUSION),
    ["--benday-lower-to-linalg=unrolled-steps=4"],
    ["--benday-plan-memory", "--cse"],
]


def write_convolution():
    graph = "g (float[1,64,28,28] x) => (y) { y = Conv<pads=[1,1,1,1]>(x, w) }"
    onnx.save(parse(graph, w=randn(64, 64, 3, 3)), "convolution.onnx")


@pytest.mark.parametrize("name", ["convolution", "bilstm-batch", "gru-step", "encoder"])
def test_the_same_kernels(name):
    if name == "convolution":
        write_convolution()
    else:
        workloads.export(name, Path(), 0.25)

    def emit(stage):
        flags = ["--cpu=x86-64-v3", "--patterns=", f"--emit={stage}"]
        return execute("benday", "compile", f"{name}.onnx", *flags)

    text = emit("benday")
    for passes in STEPS:
        Path("step.mlir").write_text(text)
        text = execute("benday-opt", "step.mlir", *passes)
    assert "call @kernel" in text
    assert text.split() == emit("linalg").split()
