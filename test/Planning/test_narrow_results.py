"""A sum that ends in a narrow type stores whole vectors. Single bytes keep LLVM busy for long."""

import re

import ml_dtypes
import numpy as np
import onnx
import pytest
import torch
from torch.nn import functional

import benday
from support import execute, parse

TYPES = [np.bool_, np.uint8, np.int8, np.int16, np.float16, ml_dtypes.bfloat16]
TYPES += [ml_dtypes.float8_e4m3fn, ml_dtypes.int4]


def small_integers(*shape):
    """Their sums are exact, so every cast of one is too."""
    return np.random.default_rng(shape).integers(-1, 2, shape).astype(np.float32)


def ending_in(dtype, shape, start, **weights):
    to = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = (
        f"g (float{list(shape)} x) => (y) {{ {start} c = Clip(t, low, high) y = Cast<to={to}>(c) }}"
    )
    model = parse(graph, low=np.float32(0), high=np.float32(7), **weights)
    model.opset_import[0].version, model.ir_version = 21, 10
    return model


def scalar_stores(model, *flags):
    onnx.save(model, "m.onnx")
    text = execute("benday", "compile", "m.onnx", "--emit=llvm", *flags)
    return len(re.findall(r"store (i8|i16|half) ", text))


@pytest.mark.parametrize("dtype", TYPES)
def test_a_convolution(dtype):
    x, w = small_integers(1, 64, 28, 28), small_integers(64, 64, 1, 1)
    model = ending_in(dtype, x.shape, "t = Conv(x, w)", w=w)
    assert scalar_stores(model, "--cpu=x86-64-v4") == 0
    expected = functional.conv2d(torch.tensor(x), torch.tensor(w)).clamp(0, 7).numpy()
    np.testing.assert_array_equal(benday.compile(model)(x)[0], expected.astype(dtype), strict=True)


@pytest.mark.parametrize("target", ["--cpu=x86-64-v3", "--target=aarch64-linux-gnu"])
def test_a_transposed_product_with_edges(target):
    x, w = small_integers(101, 90), small_integers(90, 75)
    model = ending_in(np.uint8, x.shape, "p = MatMul(x, w) t = Transpose(p)", w=w)
    assert scalar_stores(model, target) < 16
    np.testing.assert_array_equal(benday.compile(model, threads=2)(x)[0], (x @ w).T.clip(0, 7))


def test_with_a_batch_left_to_run_time():
    w = small_integers(37, 20, 3, 3)
    model = ending_in(np.int8, [1, 20, 9, 11], "t = Conv(x, w)", w=w)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "n"
    compiled = benday.compile(model, shapes={"x": ("n:5", 20, 9, 11)})
    assert compiled.outputs[0].shape[0] == "n:5"
    for x in small_integers(2, 20, 9, 11), small_integers(5, 20, 9, 11):
        expected = functional.conv2d(torch.tensor(x), torch.tensor(w)).clamp(0, 7)
        np.testing.assert_array_equal(compiled(x)[0], expected)


def test_a_transposition_stores_no_square_of_single_bytes():
    x = small_integers(32, 5, 24).astype(np.int8)
    model = parse("g (int8[32,5,24] x) => (y) { y = Transpose<perm = [0, 2, 1]>(x) }")
    assert scalar_stores(model, "--cpu=x86-64-v4") < 16 * 16
    np.testing.assert_array_equal(benday.compile(model)(x)[0], x.transpose(0, 2, 1))
