"""Inputs that arrive as bytes."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import benday
from support import assert_close, execute, parse, randn, refusal, run_c, run_onnxruntime

CHANNELS_LAST = "t = Transpose <perm = [0, 3, 1, 2]> (x)"
FIRST_LAYERS = {
    "dense": ("1,50", "y = MatMul(x, w)", (50, 20)),
    "dense of rows": ("7,50", "y = MatMul(x, w)", (50, 3)),
    "convolution": ("1,3,9,21", "y = Conv(x, w)", (8, 3, 3, 3)),
    "channels last": (
        "1,9,21,3",
        f"{CHANNELS_LAST} y = Conv <strides = [2, 2]> (t, w)",
        (20, 3, 3, 3),
    ),
    "depthwise": ("1,9,9,11", f"{CHANNELS_LAST} y = Conv <group = 11> (t, w)", (11, 1, 2, 2)),
    "padded": ("1,3,9,21", "y = Conv <pads = [1, 1, 1, 1]> (x, w)", (8, 3, 3, 3)),
    "scaled": ("5,21", "y = Mul(x, w)", (21,)),
    "pool": ("1,3,8,22", "y = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)", (1,)),
}


def pixels(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def write_model(name):
    sizes, nodes, weights = FIRST_LAYERS[name]
    onnx.save(
        parse(f"g (float[{sizes}] x) => (float y) {{ {nodes} }}", w=randn(*weights)), "m.onnx"
    )
    x = pixels(*map(int, sizes.split(",")))
    return x, run_onnxruntime("m.onnx", x=x.astype(np.float32))


@pytest.mark.parametrize("name", FIRST_LAYERS)
def test_the_conversion_has_no_kernel_of_its_own(name):
    x, expected = write_model(name)
    model = benday.compile("m.onnx", uint8=["x"])
    assert model.inputs[0].dtype == np.uint8
    assert_close(model(x), expected)

    def kernels(*flags):
        linalg = execute("benday", "compile", "m.onnx", *flags, "--emit", "linalg", "-o", "-")
        return linalg.split("func.func private @kernel")[1:]

    assert "arith.uitofp" in kernels("--uint8", "x")[0]
    assert len(kernels("--uint8", "x")) <= len(kernels())


def test_from_c():
    x, (expected,) = write_model("dense")
    execute("benday", "compile", "m.onnx", "--uint8", "x", "-o", "net.o")
    assert "const uint8_t *x" in Path("net.h").read_text()
    source = f"""#include "net.h"
        #include <stdio.h>
        static char context[NET_CONTEXT_BYTES] __attribute__((aligned(64)));
        int main(void) {{
          const uint8_t x[] = {{{",".join(map(str, x.flat))}}};
          float y[20];
          if (net_init(context) || net_run(context, x, y)) return 1;
          for (int i = 0; i < 20; ++i) printf("%.9g ", y[i]);
        }}\n"""
    assert_close([run_c(source, "net.o")], [expected[0]])


def test_open_shapes_and_an_input_that_is_returned():
    graph = parse("g (float[n,3] x, float[3] b) => (float y, float x) { y = Add(x, b) }")
    for shapes in [None, {"x": ("n:9", 3)}]:
        model = benday.compile(graph, uint8=["x"], shapes=shapes)
        for x in [pixels(2, 3), pixels(9, 3)]:
            assert_close(model(x, randn(3)), [x + randn(3), x.astype(np.float32)])


def test_training():
    x, (y,) = write_model("dense of rows")
    trainer = benday.trainer("m.onnx", uint8=["x"], loss="mse", optimizer=benday.ConstSGD(1e-6))
    trainer(x, np.zeros_like(y))
    step = 1e-6 * x.T.astype(np.float32) @ (2 * y / y.size)
    assert_close([trainer.weights["w"]], [randn(50, 3) - step])


def test_refusals():
    x, _ = write_model("dense")
    assert 'no input "z"' in refusal("compile", "m.onnx", "--uint8", "z", "-o", "net.o")
    with pytest.raises(benday.Error, match="uint8"):
        benday.compile("m.onnx", uint8=["x"])(x / 255)
    with pytest.raises(benday.Error, match='no input "x" to take as uint8'):
        benday.compile("m.onnx", uint8=["x"], constants={"x": x})
    with pytest.raises(benday.Error, match="a list of names"):
        benday.compile("m.onnx", uint8="x")
