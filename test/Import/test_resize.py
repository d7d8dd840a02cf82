"""Resize over many scales. ONNX's evaluator is no oracle here: see docs/onnx.md."""

import io
import warnings

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import benday
from support import parse, randn, run_onnxruntime

SCALES = [0.1, 0.2, 0.3, 1 / 3, 0.6, 0.7, 0.9, 1.01, 1.1, 1.2, 1.5, 5 / 3, 1.7, 2.2, 2.6, 3]
SIZES = [1, 7, 22, 46, 74]
TARGETS = [{"scale_factor": scale} for scale in SCALES] + [{"size": size} for size in SIZES]


class Resizer(torch.nn.Module):
    def __init__(self, settings):
        super().__init__()
        self.settings = settings

    def forward(self, x):
        return [F.interpolate(x, **setting) for setting in self.settings]


def agree(a, b):
    return a.shape == b.shape and np.allclose(a, b, rtol=0, atol=1e-4)


def check_where_the_peers_agree(source, x, settings):
    """Returns the settings on which they do not, with our result and PyTorch's."""
    by_torch = [y.numpy() for y in Resizer(settings)(torch.tensor(x))]
    results = benday.compile(source)(x), by_torch, run_onnxruntime(source, x=x)
    disputed = []
    for setting, ours, theirs, runtimes in zip(settings, *results, strict=True):
        if agree(theirs, runtimes):
            assert agree(ours, theirs), setting
        else:
            disputed.append((setting, ours, theirs))
    assert len(disputed) < len(settings) / 3
    return disputed


def export(settings, x, dynamo):
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        arguments = Resizer(settings).eval(), (torch.tensor(x),), None if dynamo else file
        program = torch.onnx.export(*arguments, input_names=["x"], dynamo=dynamo, verbose=False)
    return program.model_proto.SerializeToString() if dynamo else file.getvalue()


@pytest.mark.parametrize("dynamo", [False, True], ids=["TorchScript", "dynamo"])
@pytest.mark.parametrize(
    ("mode", "corners"),
    [("nearest", None), *((mode, on) for mode in ["bilinear", "bicubic"] for on in [False, True])],
)
def test_exports_of_pytorch(mode, corners, dynamo):
    # The exporters write the same nodes, so they share the targets of the costlier modes.
    targets = TARGETS if mode == "nearest" else TARGETS[dynamo::2]
    settings = [{"mode": mode, "align_corners": corners, **target} for target in targets]
    x = randn(1, 1, 13, 30)
    for setting, ours, theirs in check_where_the_peers_agree(
        export(settings, x, dynamo), x, settings
    ):
        assert agree(ours, theirs), setting


def handmade(kind, opset, targets, length, rounding="floor", mapping="asymmetric"):
    """Nearest, in a model that names no tool."""
    modes = {"nearest_mode": rounding, "coordinate_transformation_mode": mapping}
    nodes, constants = [], []
    for index, target in enumerate(targets):
        ((key, value),) = target.items()
        values = np.array([1, 1, value], np.int64 if key == "size" else np.float32)
        constants.append(numpy_helper.from_array(values, f"c{index}"))
        gaps = [""] * (0 if opset < 11 else 2 if key == "size" else 1)
        attributes = modes if opset >= 11 else {}
        nodes.append(helper.make_node(kind, ["x", *gaps, f"c{index}"], [f"y{index}"], **attributes))
    inputs = [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, 1, length])]
    outputs = [helper.make_empty_tensor_value_info(node.output[0]) for node in nodes]
    graph = helper.make_graph(nodes, "g", inputs, outputs, constants)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", opset)])


@pytest.mark.parametrize(("kind", "opset"), [("Upsample", 9), ("Resize", 10), ("Resize", 19)])
def test_nearest_in_each_opset(kind, opset):
    targets = TARGETS if opset > 10 else [{"scale_factor": s} for s in SCALES if s > 1]
    x = np.arange(210, dtype=np.float32)[None, None]
    check_where_the_peers_agree(handmade(kind, opset, targets, x.size), x, targets)


def test_nearest_to_the_centre_of_a_pixel():
    x = np.arange(210, dtype=np.float32)[None, None]
    source = handmade("Resize", 19, TARGETS, x.size, "round_prefer_ceil", "half_pixel")
    check_where_the_peers_agree(source, x, [{"mode": "nearest-exact", **each} for each in TARGETS])


@pytest.mark.parametrize("rounding", ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
@pytest.mark.parametrize("step", [3, 5, 10])
def test_a_whole_step_meets_every_pixel_exactly(step, rounding):
    graph = f"""g (float[30] x) => (y) {{ y = Resize<mode = "nearest", nearest_mode = "{rounding}",
        coordinate_transformation_mode = "asymmetric">(x, "", s) }}"""
    (y,) = benday.compile(parse(graph, s=np.float32([1 / step])))(np.arange(30, dtype=np.float32))
    assert y.tolist() == list(range(0, 30, step))


def test_the_corners_of_a_fractional_length_depend_on_the_author():
    graph = """g (float[1,1,5] x) => (y) { y = Resize<mode = "linear",
        coordinate_transformation_mode = "align_corners">(x, "", s) }"""
    source, x = parse(graph, s=np.float32([1, 1, 1.5])), np.float32([[range(5)]])
    assert agree(benday.compile(source)(x)[0], ReferenceEvaluator(source).run(None, {"x": x})[0])
    source.producer_name = "onnx.quantize"
    assert agree(benday.compile(source)(x)[0], np.linspace(0, 4, 7)[None, None])


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32", "int64"])
@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_integers_are_rounded_and_saturate(mode, dtype):
    info = np.iinfo(dtype if dtype != "int64" else "int32")
    x = np.array([0, 11, 20, info.max, info.max, info.min, info.min, 3], dtype)
    graph = f'g ({dtype}[8] x) => (y) {{ y = Resize<mode = "{mode}">(x, "", s) }}'
    source = parse(graph, s=np.float32([2]))
    (expected,) = ReferenceEvaluator(source).run(None, {"x": x})
    np.testing.assert_array_equal(benday.compile(source)(x)[0], expected, strict=True)


def test_a_nan_reaches_no_farther_than_the_filter():
    x = randn(1, 1, 1, 40)
    x[..., 20] = np.nan
    graph = """g (float[1,1,1,40] x) => (y) {
        y = Resize<mode = "linear", antialias = 1, exclude_outside = 1>(x, "", "", n) }"""
    source = parse(graph, n=np.array([1, 1, 1, 9]))
    source.opset_import[0].version = 18
    expected = F.interpolate(torch.tensor(x), (1, 9), mode="bilinear", antialias=True)
    np.testing.assert_allclose(benday.compile(source)(x)[0], expected, atol=1e-5)
