"""How the time and the memory of a compile grow with a model's nodes, and with its weights."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

# Prints the CPU seconds of a compile and a load, and the most memory that the process has had.
COMPILE = """
import re, sys, time, benday
start = time.process_time()
benday.compile(sys.argv[1])
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(time.process_time() - start, int(peak) * 1024)
"""


def residual_layers(layers: int, width: int) -> onnx.ModelProto:
    """Four nodes for each layer, and weights that all differ."""
    rng = np.random.default_rng(0)
    nodes, weights = [], []
    for i in range(layers):
        for name, shape in (f"w{i}", (width, width)), (f"b{i}", (width,)):
            weights.append(numpy_helper.from_array(rng.random(shape, np.float32), name))
        nodes += [
            helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"p{i}"]),
            helper.make_node("Add", [f"p{i}", f"b{i}"], [f"s{i}"]),
            helper.make_node("Tanh", [f"s{i}"], [f"t{i}"]),
            helper.make_node("Add", [f"t{i}", f"x{i}"], [f"x{i + 1}"]),
        ]
    x, y = (
        helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, [4, width]) for i in (0, layers)
    )
    graph = helper.make_graph(nodes, "layers", [x], [y], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])


def cost_of(model: onnx.ModelProto, folder: Path) -> tuple[float, float]:
    """Seconds and megabytes, in a process of its own that fills an empty cache."""
    path = folder / "growth.onnx"
    onnx.save(model, path)
    with tempfile.TemporaryDirectory(dir=folder) as cache:
        settings = os.environ | {"BENDAY_CACHE_BYTES": "", "BENDAY_CACHE_DIR": cache}
        printed = subprocess.check_output([sys.executable, "-c", COMPILE, path], env=settings)
    path.unlink()
    seconds, peak = map(float, printed.split())
    return seconds, peak / 1e6


def report(folder: Path, size: float, print_row: Callable[..., None]) -> None:
    print_row("a compile of", "seconds", "peak MB", "MB allowed")
    cases = {f"{4 * n * size:,.0f} nodes": (round(n * size), 16) for n in (250, 2500)}
    cases |= {f"{2 * n * size:,.0f} MB": (round(n * size), 707) for n in (25, 250)}
    for name, (layers, width) in cases.items():
        seconds, peak = cost_of(residual_layers(layers, width), folder)
        allowed = 3 * layers * width * (width + 1) * 4 / 1e6 + 300
        print_row(name, f"{seconds:.2f}", f"{peak:,.0f}", f"{allowed:,.0f}")
