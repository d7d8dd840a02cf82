"""Transforms, sampling and sorting, at sizes and settings that ONNX's own tests leave out."""

import itertools

import numpy as np
import onnx
import pytest
import torch
import torchvision

import benday
from support import assert_close, execute, parse, randn


def run(operator, *inputs, outputs=1, opset=None, **attributes):
    names = [f"x{index}" for index in range(len(inputs))]
    node = onnx.helper.make_node(operator, names, list("abc")[:outputs], **attributes)
    return list(benday.backend.run_node(node, inputs, opset_version=opset))


def in_parts(z):
    return np.stack([z.real, z.imag], -1)


@pytest.mark.parametrize("length", [1, 2, 37, 400, 257, 16384])
def test_fourier_transforms(length):
    """A small prime, a product, a large prime, and a length too long for one matrix."""
    x = randn(2, length, 2).astype("d")
    spectrum = np.fft.fft(x[..., 0] + 1j * x[..., 1])
    assert_close(run("DFT", x), [in_parts(spectrum)], 1e-12)
    half = in_parts(np.fft.rfft(x[..., 0]))
    assert_close(run("DFT", half, np.array(length), inverse=1, onesided=1), [x[..., :1]], 1e-12)


# The last two have no two factors that suit the products.
@pytest.mark.parametrize("length", [64, 81, 135, 400, 512, 1024, 1156, 2048, 48, 257])
def test_short_time_transform(length):
    window = np.hanning(length + 2)[1:-1].astype("f")
    graph = "g (float[2, samples, 1] x) => (y) { y = STFT(x, step, window) }"
    source = parse(graph, step=np.array(37), window=window)
    model = benday.compile(source, bounds={"samples": 4000})
    for samples in length, length + 40, 4000:
        x = randn(2, samples)
        frames = np.lib.stride_tricks.sliding_window_view(x.astype("d"), length, 1)[:, ::37]
        expected = in_parts(np.fft.rfft(frames * window))
        (y,) = model(x[..., None])
        assert y.shape == expected.shape
        assert (abs(y - expected) <= 1e-6 * abs(expected).max((2, 3), keepdims=True)).all()
    onnx.save(source, "stft.onnx")
    code = execute("benday", "compile", "stft.onnx", "--bound=samples=4000", "--emit=llvm")
    assert ("x double>" in code) == (length in (48, 257))


def test_grid_sample_in_every_mode():
    x, grid = randn(2, 3, 5, 7), 2 * randn(2, 4, 9, 2)
    modes = list(
        itertools.product(
            ["bilinear", "nearest", "bicubic"], ["zeros", "border", "reflection"], [0, 1]
        )
    )
    nodes = "\n".join(
        f'y{i} = GridSample<mode = "{mode}", padding_mode = "{padding}", align_corners = {align}>'
        "(x, grid)"
        for i, (mode, padding, align) in enumerate(modes)
    )
    outputs = ", ".join(f"y{i}" for i in range(len(modes)))
    source = parse(f"g (float[2,3,5,7] x, float[2,4,9,2] grid) => ({outputs}) {{ {nodes} }}")
    tensors = torch.from_numpy(x), torch.from_numpy(grid)
    expected = [
        torch.nn.functional.grid_sample(*tensors, m, p, bool(a)).numpy() for m, p, a in modes
    ]
    assert_close(benday.compile(source)(x, grid), expected)


def test_deformable_convolution_in_groups():
    x, w, bias = randn(2, 12, 7, 9), randn(4, 6, 3, 2), randn(4)
    offset, mask = randn(2, 36, 4, 7), randn(2, 18, 4, 7)
    tensors = map(torch.from_numpy, (x, offset, w, bias))
    expected = torchvision.ops.deform_conv2d(
        *tensors, (2, 1), (1, 0), (1, 2), torch.from_numpy(mask)
    )
    geometry = {"strides": [2, 1], "pads": [1, 0, 1, 0], "dilations": [1, 2]}
    actual = run("DeformConv", x, w, offset, bias, mask, group=2, offset_group=3, **geometry)
    assert_close(actual, [expected.numpy()])


def test_columns_to_image():
    x = randn(2, 18, 28)
    expected = torch.nn.functional.fold(torch.from_numpy(x), (7, 9), (3, 2), (1, 2), (1, 0), (2, 1))
    geometry = {"strides": [2, 1], "pads": [1, 0, 1, 0], "dilations": [1, 2]}
    assert_close(
        run("Col2Im", x, np.array([7, 9]), np.array([3, 2]), **geometry), [expected.numpy()]
    )


@pytest.mark.parametrize(
    ("dtype", "size", "k"),
    [
        ("f", 50257, 50),
        ("f", 50257, 50257),
        ("d", 1001, 3),
        ("u8", 333, 300),
        ("i1", 5000, 7),
        ("e", 9, 1),
    ],
)
@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_is_a_stable_sort(dtype, size, k, largest):
    x = np.round(randn(size, 2) * 30)
    if np.dtype(dtype).kind == "f":
        x[[1, 3, 5, 7], 0] = np.nan, np.inf, -np.inf, -np.nan
    else:
        x = x.astype(int)
    x = x.astype(dtype)
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    order = np.argsort(-ranks if largest else ranks, 0, kind="stable")[:k]
    values, indices = run("TopK", x, np.array([k]), outputs=2, axis=0, largest=largest)
    np.testing.assert_array_equal(indices, order)
    np.testing.assert_array_equal(values, np.take_along_axis(x, order, 0))


def test_upsample_of_opset_6():
    x = randn(1, 2, 3, 4)
    actual = run("Upsample", x, opset=6, height_scale=2.0, width_scale=3.0)
    assert_close(actual, [x.repeat(2, 2).repeat(3, 3)])


@pytest.mark.parametrize(("mode", "options"), [("linear", {}), ("cubic", {"cubic_coeff_a": -0.5})])
@pytest.mark.parametrize(("given", "wanted"), [((37, 50), (5, 31)), ((2, 40_000), (3, 2))])
def test_antialiasing_by_any_factor(mode, options, given, wanted):
    x = randn(1, 2, *given) + 1
    node = onnx.helper.make_node(
        "Resize", ["x", "", "", "s"], ["y"], mode=mode, antialias=1, exclude_outside=1, **options
    )
    y = torch.nn.functional.interpolate(
        torch.tensor(x).double(), wanted, mode="bi" + mode, antialias=True
    )
    results = benday.backend.run_node(node, [x, np.array([1, 2, *wanted])])
    assert_close(list(results), [y.float().numpy()])


@pytest.mark.parametrize("mode", ["edge", "reflect", "wrap"])
@pytest.mark.parametrize("pads", [(0, 3, 2, 0), (40, 1, 1, 77)])
def test_padding_from_the_tensor_itself(mode, pads):
    x = randn(4, 5)
    expected = np.pad(x, np.reshape(pads, (2, 2)).T, mode)
    assert_close(run("Pad", x, np.array(pads), mode=mode), [expected], 0)
