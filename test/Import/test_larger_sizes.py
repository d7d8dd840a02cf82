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


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.uint64])
@pytest.mark.parametrize(
    ("shape", "k"), [((1, 129), 65), ((3, 1000), 100), ((1, 20_011), 300), ((2, 2, 5000), 1500)]
)
def test_top_k_of_many(shape, k, dtype):
    """The k-th is found by counting, and most of these have equals."""
    x = np.round(np.abs(randn(*shape)) * 20).astype(dtype)
    limits = np.finfo(dtype) if x.dtype.kind == "f" else np.iinfo(dtype)
    x[..., 5::40], x[..., 7::50] = limits.min, limits.max
    ranks = np.unique(x, return_inverse=True)[1].reshape(shape)
    for largest, keys in enumerate([ranks, -ranks]):
        source = model_of(f"v, y = TopK<largest = {largest}>(x, k)", x, k=np.array([k]))
        assert "memref.store" in plan(source)
        model = benday.compile(source)
        np.testing.assert_array_equal(model(x)[0], np.argsort(keys, kind="stable")[..., :k])
        for same in limits.min, limits.max:
            assert (model(np.full_like(x, same))[0] == np.arange(k)).all()


def test_top_k_of_many_in_any_number_of_rows():
    source = parse("g (float[n,900] x) => (y) { v, y = TopK(x, k) }", k=np.array([70]))
    model = benday.compile(source, shapes={"x": ("n:9", 900)})
    for rows in 0, 1, 9:
        x = randn(rows, 900)
        np.testing.assert_array_equal(model(x)[0], np.argsort(-x, kind="stable")[:, :70])
    assert model.compilations == 1


@pytest.mark.parametrize("sizes", [(100, 70), (111, 75), (301, 47)])
def test_nearest_shrinks_an_image_in_one_kernel(sizes):
    x = randn(2, 3, 211, 300)
    body = """y = Resize<mode = "nearest", coordinate_transformation_mode = "asymmetric",
        nearest_mode = "floor">(x, "", "", sizes)"""
    source = model_of(body, x, sizes=np.array([2, 3, *sizes]))
    assert plan(source).count("call @kernel") == 1
    rows, columns = (
        np.arange(to) * size // to for to, size in zip(sizes, x.shape[2:], strict=True)
    )
    np.testing.assert_array_equal(benday.compile(source)(x)[0], x[:, :, rows][..., columns])


@pytest.mark.parametrize("places", [[0, 3, 5], [0, -3, -1]])
def test_unpooling_to_places_from_either_end(places):
    x, expected = randn(1, 1, 3), np.zeros((1, 1, 6), np.float32)
    expected[..., places] = x
    graph = """g (float[1,1,3] x, int64[1,1,3] i) => (y) {
        y = MaxUnpool<kernel_shape = [2], strides = [2]>(x, i) }"""
    np.testing.assert_array_equal(
        benday.compile(parse(graph))(x, np.int64([[places]]))[0], expected
    )


@pytest.mark.parametrize("columns", [5, 6, 7, 8])
def test_a_few_columns_move_by_shuffles(columns):
    x = randn(1003, columns)
    powers = np.exp(x)
    assert_close(run("y = Softmax<axis = 0>(x)", x), [powers / powers.sum(0)])
    np.testing.assert_array_equal(run("y = Transpose(x)", x)[0], x.T)
    np.testing.assert_array_equal(run("y = Transpose(x)", x.T.copy())[0], x)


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
