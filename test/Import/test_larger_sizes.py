"""Operators at the sizes from which they take other schedules."""

import numpy as np
import pytest
import torch
import torchvision
from torch.nn import functional as F

import benday
from support import assert_close, parse, plan, randn


def model_of(body, *inputs, **weights):
    ports = (f"float{list(x.shape)} {name}" for name, x in zip("xz", inputs, strict=False))
    return parse(f"g ({', '.join(ports)}) => (y) {{ {body} }}", **weights)


def run(body, *inputs, **weights):
    return benday.compile(model_of(body, *inputs, **weights))(*inputs)


@pytest.mark.parametrize("size", [2, 3, 7, 16, 17, 100, 257])
def test_top_k_of_every_count_of_runs(size):
    x = np.round(randn(3, size) * 5)
    for k in {2, size // 2 + 1, size}:
        order = np.argsort(-x, 1, kind="stable")[:, :k]
        np.testing.assert_array_equal(run("v, y = TopK(x, k)", x, k=np.array([k]))[0], order)


def test_a_sort_of_fixed_length_gathers_nothing():
    source = model_of("v, y = TopK(x, k)", randn(1, 64), k=np.array([64]))
    assert "memref.load" not in plan(source)


@pytest.mark.parametrize("size", [255, 256, 1001])
def test_positions_in_a_long_tensor(size):
    x = randn(size).clip(0)
    np.testing.assert_array_equal(run("y = NonZero(x)", x)[0], np.nonzero(x))


@pytest.mark.parametrize("reverse", [0, 1])
def test_a_running_sum_along_long_rows(reverse):
    x, way = randn(50, 131), slice(None, None, -1 if reverse else 1)
    actual = run(f"y = CumSum <reverse = {reverse}> (x, axis)", x, axis=np.array(1))
    assert_close(actual, [x[:, way].cumsum(1)[:, way]])


def test_a_determinant_and_its_gradient():
    x = randn(2, 11, 11) / 2
    source = model_of("d = Det(x)  y = ReduceSum <keepdims = 0> (d)", x)
    leaf = torch.tensor(x, requires_grad=True)
    (total := leaf.det().sum()).backward()
    actual = benday.compile(source, loss="y", wrt=["x"])(x)
    assert_close(actual, [total.detach().numpy(), leaf.grad.numpy()])


@pytest.mark.parametrize(
    ("operator", "oracle"), [("MaxPool", F.max_pool3d), ("AveragePool", F.avg_pool3d)]
)
def test_windows_that_overlap(operator, oracle):
    x = randn(1, 2, 9, 17, 20)
    x[0, 1, 0, 0, 0] = np.nan
    (y,) = run(f"y = {operator} <kernel_shape = [3, 7, 6], strides = [2, 1, 1]> (x)", x)
    np.testing.assert_allclose(y, oracle(torch.tensor(x), (3, 7, 6), (2, 1, 1)), 1e-5, 1e-6)


def test_columns_of_stride_one():
    x = randn(2, 18, 56)
    source = model_of(
        "y = Col2Im <pads = [1, 0, 1, 0]> (x, image, block)",
        x,
        image=np.array([7, 9]),
        block=np.array([3, 2]),
    )
    source.opset_import[0].version = 18
    expected = F.fold(torch.tensor(x), (7, 9), (3, 2), padding=(1, 0))
    assert_close(benday.compile(source)(x), [expected.numpy()])


@pytest.mark.parametrize(
    ("body", "oracle"),
    [
        (
            "c = Slice(z, one, five, one)  y = RoiAlign <output_height = 3, output_width = 2, "
            'coordinate_transformation_mode = "output_half_pixel"> (x, c, images)',
            torchvision.ops.roi_align,
        ),
        ("y = MaxRoiPool <pooled_shape = [3, 2]> (x, z)", torchvision.ops.roi_pool),
    ],
)
def test_one_compile_serves_regions_of_any_size(body, oracle):
    x, corners = randn(1, 3, 20, 30), np.float32([[0, 1.2, 2.1, 3.3, 2.9], [0, -1.1, 0, 2, 4.1]])
    numbers = {"one": np.array([1]), "five": np.array([5]), "images": np.zeros(2, np.int64)}
    model = benday.compile(model_of(body, x, corners, **numbers))
    for scale in 1, 7, 0, 50:
        expected = oracle(torch.tensor(x), torch.tensor(corners * scale), (3, 2))
        assert_close(model(x, corners * scale), [expected.numpy()])
    assert model.compilations == 1


@pytest.mark.parametrize("rows", [2, 3, 4, 5, 9, 16, 21])
def test_transposed_results(rows):
    x, w = randn(rows, 35), randn(35, 37)
    assert_close(run("t = Tanh(x)  y = Transpose(t)", x), [np.tanh(x).T])
    assert_close(run("t = MatMul(x, w)  y = Transpose(t)", x, w=w), [(x @ w).T])
