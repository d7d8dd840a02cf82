"""What the tests share."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from benchmark.accuracy import assert_close

__all__ = ["assert_close"]

ROOT = Path(__file__).resolve().parent.parent


def randn(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def parse(graph, **weights):
    """An opset 17 model from ONNX's text syntax, with `weights` as its initializers."""
    opsets = '["": 17, "my": 1, "ai.benday": 1]'
    model = onnx.parser.parse_model(f"<ir_version: 8, opset_import: {opsets}> {graph}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, n) for n, w in weights.items())
    return model


def run_onnxruntime(model, **feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options).run(None, feeds)


def execute(*command):
    """Runs a command that must succeed, and returns its output."""
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def plan(model, threads=1, shapes=None):
    """The kernels that `model` gets on this CPU, as `--emit linalg` prints them."""
    onnx.save(model, "planned.onnx")
    flags = [f"--shape={name}={','.join(map(str, axes))}" for name, axes in (shapes or {}).items()]
    return execute(
        "benday", "compile", "planned.onnx", "--emit=linalg", f"--threads={threads}", *flags
    )


def converted(path, *flags):
    """The result of `benday convert`, which must pass the full check in standard operators."""
    execute("benday", "convert", path, "-o", "converted.onnx", *flags)
    model = onnx.load("converted.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert "ai.benday" not in [opset.domain for opset in model.opset_import]
    return model


def refusal(*arguments):
    """Runs a `benday` command that must be refused and change no file, and returns its message."""

    def snapshot():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    before = snapshot()
    result = subprocess.run(["benday", *arguments], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout) == (1, ""), result.stderr
    assert snapshot() == before
    return result.stderr


def run_c(source, *flags):
    """Builds and runs a C99 program, and returns the numbers that it prints."""
    Path("main.c").write_text(source)
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    execute(os.environ["CC"], *strict, "main.c", *flags, "-lm", "-o", "main")
    return np.array(execute("./main").split(), np.float32)
