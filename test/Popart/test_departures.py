"""Where PopART reads an operator differently from ONNX, the builder writes standard nodes."""

import numpy as np
import onnx
import pytest
import torch
from torch.nn import functional

import benday as popart
from support import randn, run_onnxruntime


@pytest.fixture
def check(op_tester):
    """Checks `add(builder, *ids)` in a session, and that its model is strictly valid ONNX."""

    def run(opset, add, inputs, expected, *, in_onnxruntime=True):
        def build(builder):
            outputs = add(builder, *map(builder.addInputTensor, inputs))
            outputs = [outputs] if isinstance(outputs, str) else outputs
            for id, value in zip(outputs, expected, strict=True):
                assert builder.getTensorShape(id) == list(value.shape)
                assert builder.getTensorDtypeString(id) == value.dtype.name
                builder.addOutputTensor(id)
            return outputs

        is_half = expected[0].dtype == np.float16
        op_tester.rtol, op_tester.atol = (2e-3, 1e-3) if is_half else (1e-5, 1e-6)
        op_tester.run(build, lambda _: expected, opsets={"ai.onnx": opset})
        onnx.checker.check_model(op_tester.model, full_check=True)
        if in_onnxruntime:
            actual = run_onnxruntime(op_tester.model, **op_tester.feeds)
            for pair in zip(actual, expected, strict=True):
                op_tester.compare(*pair, "in ONNX Runtime")

    return run


def test_indices_are_int32_and_keep_their_operator_s_id(check):
    def add(builder, x):
        ids = [builder.aiOnnx.argmin([x], 1, 0), *builder.aiOnnx.topk([x], 2)]
        assert ids == builder.getValueTensorIds() == ["ArgMin:0", "TopK:0", "TopK:1"]
        return ids

    x = randn(3, 5)
    order = np.argsort(-x).astype(np.int32)
    check(9, add, [x], [order[:, -1], -np.sort(-x)[:, :2], order[:, :2]])


def test_narrow_integers_as_indices_and_sizes(check):
    def add(builder, x, indices):
        sizes = builder.aiOnnx.constant(np.int32([2, -1]))
        return builder.aiOnnx.reshape([builder.aiOnnx.gather([x, indices]), sizes])

    x, indices = randn(5, 3), np.uint32([4, 0, 0, 2])
    check(10, add, [x, indices], [x[indices].reshape(2, 6)])


@pytest.mark.parametrize("opset", [6, 7, 8])
def test_reshape_const_in_old_opsets(check, opset):
    x = randn(2, 6)
    check(opset, lambda b, x: b.reshape_const(b.aiOnnx, [x], [3, -1]), [x], [x.reshape(3, 4)])


def test_equal_of_floats(check):
    a, b = np.float32([[1, 2, np.nan, np.inf, 0], [1, 3, np.nan, np.inf, -0.0]])
    check(10, lambda builder, *ids: builder.aiOnnx.equal(ids), [a, b], [a == b])


@pytest.mark.parametrize(("fmod", "function"), [(0, np.mod), (1, np.fmod)])
def test_mod_of_floats(check, fmod, function):
    a, b = np.float32([[5.5, -5.5, 5.5, -5.5, 4, -4], [2, 2, -2, -2, -2, 2]])
    check(10, lambda builder, *ids: builder.aiOnnx.mod(ids, fmod), [a, b], [function(a, b)])


def test_float16_beside_float32(check):
    def add(builder, x, factor, low):
        ops = builder.aiOnnx
        return [
            ops.mul([x, factor]),
            ops.mul([factor, x]),
            ops.clip([x, low]),
            ops.cumsum([x, ops.constant(np.int32(1))]),
        ]

    x = randn(2, 4).astype(np.float16)
    expected = [x * 3, x * 3, np.maximum(x, -0.25), x.astype(np.float32).cumsum(1).astype(x.dtype)]
    check(11, add, [x, np.array(3, np.float32), np.float32([-0.25])], expected)


def test_float32_statistics_of_float16_data(check):
    x = randn(2, 3, 4).astype(np.float16)
    scale, bias, mean, variance = np.abs(randn(4, 3)) + 0.5
    y = (x - mean[:, None]) / np.sqrt(variance[:, None] + 1e-5) * scale[:, None] + bias[:, None]
    inputs = [x, scale.astype(x.dtype), bias.astype(x.dtype), mean, variance]
    check(9, lambda b, *ids: b.aiOnnx.batchnormalization(ids, 1), inputs, [y.astype(x.dtype)])


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("opset", [10, 11])
def test_nearest_resize_rounds_down(check, opset, dtype):
    scales = np.array([1, 2, 0.75, 0.375], dtype)

    def add(builder, x):
        operands = [x, *[""] * (opset - 10), builder.aiOnnx.constant(scales)]
        return builder.aiOnnx.resize(operands, **{"nearest_mode": "pytorch"} if opset > 10 else {})

    y = x = randn(1, 2, 5, 8)
    for axis, scale in enumerate(scales.astype(float)):
        y = y.take((np.arange(int(y.shape[axis] * scale)) / scale).astype(int), axis)
    check(opset, add, [x], [y])


def test_nearest_resize_10_does_not_shrink_an_open_axis():
    builder = popart.Builder()
    ops, x = builder.aiOnnx, builder.addInputTensor("FLOAT", [-1, 4])
    y = ops.resize([x, ops.constant(np.float32([2, 0.75]))])
    data = randn(3, 4)
    (actual,) = popart.compile(builder.getModelProto(), outputs=[y])(data)
    assert np.array_equal(actual, data.repeat(2, 0)[:, :3])
    with pytest.raises(popart.popart_exception, match="each size that shrinks"):
        ops.resize([x, ops.constant(np.float32([0.75, 1]))])


def test_resize_to_sizes_without_scales(check):
    def add(builder, x):
        return builder.aiOnnx.resize([x, "", "", builder.aiOnnx.constant(np.int32([2, 6]))])

    x = randn(2, 3)
    check(11, add, [x], [x.repeat(2, 1)])


@pytest.mark.parametrize(
    ("output_shape", "auto_pad", "kept"),
    [
        ([8], None, np.s_[:8]),
        ([6], None, np.s_[1:7]),
        ([], "SAME_UPPER", np.s_[1:]),
        ([], "SAME_LOWER", np.s_[:8]),
        ([6], "SAME_UPPER", np.s_[2:8]),
    ],
)
def test_which_end_a_transposed_convolution_crops(check, output_shape, auto_pad, kept):
    def add(builder, *ids):
        y = builder.aiOnnx.convtranspose(ids, output_shape=output_shape, strides=[2])
        if auto_pad:
            builder.addNodeAttribute("auto_pad", auto_pad, {y})
        return y

    x, w = randn(1, 2, 4), randn(2, 3, 3)
    whole = functional.conv_transpose1d(torch.tensor(x), torch.tensor(w), stride=2).numpy()
    check(11, add, [x, w], [whole[..., kept]])


def test_lrn_of_rank_3_and_even_size(check):
    x = randn(2, 6, 3)
    padded = np.pad(x**2, [(0, 0), (1, 2), (0, 0)])
    total = sum(padded[:, i : i + 6] for i in range(4))
    y = x / (1 + 0.5 / 4 * total) ** 0.75
    check(10, lambda b, x: b.aiOnnx.lrn([x], 4, alpha=0.5), [x], [y], in_onnxruntime=False)


def test_dropout_in_inference(check):
    x = randn(3, 2)
    expected = [x, np.ones(x.shape, bool)]
    check(9, lambda b, x: b.aiOnnx.dropout([x], 2), [x], expected, in_onnxruntime=False)


def test_changed_attributes_change_the_shapes_that_follow(check):
    def add(builder, x):
        pooled = builder.aiOnnx.averagepool([x], [3], pads=[0, 0])
        y = builder.aiOnnx.neg([pooled])
        assert builder.getTensorShape(y) == [1, 1, 3]
        with pytest.raises(popart.popart_exception, match=r'already has.*"count_include_pad"'):
            builder.addNodeAttribute("count_include_pad", 1, {pooled})
        with pytest.raises(popart.popart_exception, match='no attribute "strides"'):
            builder.removeNodeAttribute("strides", {pooled})
        with pytest.raises(popart.popart_exception, match="no node has the outputs"):
            builder.addNodeAttribute("strides", [1], {pooled, y})
        builder.removeNodeAttribute("count_include_pad", {pooled})
        builder.addNodeAttribute("count_include_pad", 1, {pooled})
        builder.addNodeAttribute("auto_pad", "SAME_UPPER", {pooled})
        return y

    x = randn(1, 1, 5)
    check(10, add, [x], [-functional.avg_pool1d(torch.tensor(x), 3, 1, 1).numpy()])


def test_the_importer_gives_the_shapes_that_onnx_cannot(check):
    def add(builder, x, like):
        ops = builder.aiOnnx
        rows = ops.gather([ops.shape([like]), ops.constant(np.array([1]))])
        return ops.reshape([x, ops.concat([rows, ops.constant(np.array([-1]))], 0)])

    x = randn(2, 6)
    check(11, add, [x, randn(1, 4)], [x.reshape(4, 3)])


def test_hints_are_ignored(check):
    def add(builder, x):
        with builder.virtualGraph(0), builder.pipelineStage(1), builder.schedulePriority(2.0):
            y = builder.aiOnnx.matmul([x, x])
        builder.virtualGraph({y}, 1)
        builder.recomputeOutput(y, popart.RecomputeType.Recompute)
        builder.setInplacePreferences(y, {"MatMulInplace": 10})
        builder.setSerializeMatMul({y}, "output_channels", 2, keep_precision=True)
        return y

    x = randn(3, 3)
    check(10, add, [x], [x @ x])
    builder, settings = popart.Builder(), popart.InputSettings()
    assert builder.addInputTensor(popart.TensorInfo(x), settings, "a") == "a"
    assert builder.addInputTensor("FLOAT", [2], settings, "b") == "b"
    assert builder.addInputTensor(popart.TensorInfo(x), debugContext="c") == "c"
