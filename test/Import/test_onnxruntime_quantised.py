"""The operators that ONNX Runtime's quantisers write."""

import ml_dtypes
import numpy as np
import onnx
import pytest
import torch
from onnxruntime import quantization
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import (
    DefaultWeightOnlyQuantConfig,
    MatMulNBitsQuantizer,
)
from torch import nn
from torch.nn import functional

import benday
from benchmark.accuracy import relative_error
from benchmark.quantised import Samples
from onnxruntime_files import (
    Bert,
    Formula,
    assert_holds,
    by_pytorch,
    check_node,
    export,
    integers,
    one_node,
    optimised,
)
from support import assert_close, plan, randn, run_onnxruntime

f32 = np.float32


def operand(dtype, *shape, scale=0.05, offset=9):
    """Values over the whole range of their type, with a scale and a zero point."""
    values = (integers(0, 256, *shape) + np.iinfo(dtype).min).astype(dtype)
    return [values, *scheme(dtype, scale, offset)]


def scheme(dtype, scale=0.07, offset=-5):
    return [f32(scale), dtype(np.iinfo(dtype).min + 128 + offset)]


def check_steps(*arguments, **options):
    """ONNX Runtime rounds on the way, so a few of its results may be one step off."""
    model, feeds = one_node(*arguments, **options)
    (y,), (expected,) = benday.compile(model).run(feeds), run_onnxruntime(model, **feeds)
    assert (y.dtype, y.shape) == (expected.dtype, expected.shape)
    distance = np.abs(y.astype(int) - expected)
    assert distance.max() <= 1
    assert distance.mean() <= 0.05
    assert len(np.unique(y)) > 3


def check_file(path, module, feeds, error):
    """benday is no further from ONNX Runtime than rounding explains, nor from the float model."""
    outputs, theirs = benday.compile(path).run(feeds), run_onnxruntime(path, **feeds)
    expected = by_pytorch(module, feeds)
    assert relative_error(outputs, theirs) <= error
    assert relative_error(outputs, expected) <= 1.1 * relative_error(theirs, expected)


POOL = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 1]}


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(
    ("kind", "scale", "options"),
    [
        ("Sigmoid", 0.01, {}),
        ("LeakyRelu", 0.07, {"alpha": 0.3}),
        ("AveragePool", 0.037, POOL),
        ("AveragePool", 0.037, POOL | {"channels_last": 1, "count_include_pad": 1}),
        ("GlobalAveragePool", 0.013, {}),
        ("GlobalAveragePool", 0.013, {"channels_last": 1}),
        ("Softmax", 1 / 64, {"opset": 13, "axis": 1}),
        ("Softmax", 1 / 64, {"opset": 11, "axis": 2}),
        ("Softmax", 1 / 64, {"opset": 11}),
    ],
)
def test_layers_of_one_input(kind, scale, options, dtype):
    check_steps(f"QLinear{kind}", operand(dtype, 2, 5, 7, 6) + scheme(dtype, scale), **options)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_layers_of_several_inputs(dtype):
    a, b = operand(dtype, 4, 5, 6), operand(dtype, 5, 1, scale=0.031, offset=-20)
    check_steps("QLinearAdd", a + b + scheme(dtype), [0, 3])
    check_steps("QLinearMul", a + b + scheme(dtype, 0.11), [0, 3])
    c = operand(dtype, 4, 2, 6, scale=0.031)
    check_steps("QLinearConcat", scheme(dtype) + a + c, [2, 5], axis=-2)
    check_steps("QLinearWhere", [randn(4, 1, 6) > 0, *a, *b, *scheme(dtype)], [0, 1, 4])


def test_the_mean_of_bytes():
    """ONNX Runtime has a schema for it, but no kernel."""
    x, scale, zero = operand(np.uint8, 4, 5, 7)
    inputs = [x, scale, zero, f32(0.033), np.uint8(100)]
    model, feeds = one_node("QLinearReduceMean", inputs, axes=[2], keepdims=0)
    expected = np.rint(((x - f32(zero)) * scale).mean(2) / 0.033) + 100
    assert_close(benday.compile(model).run(feeds), [expected.clip(0, 255).astype(np.uint8)])


def test_layers_with_their_channels_last():
    x, w = operand(np.uint8, 1, 7, 6, 4), integers(0, 60, 5, 4, 3, 3, dtype=np.int8) - 30
    inputs = [*x, w, f32(0.001), np.int8(0), *scheme(np.uint8), integers(0, 999, 5)]
    check_steps("QLinearConv", inputs, channels_last=1, pads=[1, 0, 1, 0])
    check_node("NhwcMaxPool", x[:1], **POOL)


def test_integers_of_16_bits():
    scales, zeros = f32([0.001, 0.002, 0.003]), np.int16([-7, 0, 900])
    (y,) = check_node("QuantizeLinear", [randn(3, 5), scales, zeros], axis=0)
    check_node("DequantizeLinear", [y, scales, zeros], axis=0)


@pytest.mark.parametrize("bias_shape", [(6,), (4, 1), ()])
def test_gemm(bias_shape):
    # Weights of 7 bits, since with AVX2 ONNX Runtime's sums of two products saturate.
    b = [
        integers(0, 128, 6, 9, dtype=np.int8) - 64,
        f32(np.arange(1, 7) / 999),
        np.zeros(6, np.int8),
    ]
    inputs = [*operand(np.uint8, 9, 4), *b, integers(0, 9999, *bias_shape)]
    check_node("QGemm", inputs, transA=1, transB=1, alpha=0.5)
    check_steps("QGemm", inputs + scheme(np.uint8), transA=1, transB=1)


@pytest.mark.parametrize("columns", [(), (6,)])
def test_products_that_give_floats(columns):
    a, a_scale, a_zero = operand(np.uint8, 2, 4, 9)
    b, bias = integers(0, 256, 9, 6, dtype=np.uint8), randn(6)
    scale, zero = np.abs(randn(*columns)) / f32(99), integers(100, 150, *columns, dtype=np.uint8)
    check_node("DynamicQuantizeMatMul", [randn(2, 4, 9), b, scale, zero, bias])
    check_node("MatMulIntegerToFloat", [a, b, a_scale, scale, a_zero, zero, bias])
    check_node("MatMulIntegerToFloat", [a, b, scale, a_scale, a_zero, zero])


@pytest.mark.parametrize("shapes", [[(4, 1), (4,)], [(), (2, 4, 1)], [(4,), (4,)]])
def test_scales_of_a_product_in_any_shape(shapes):
    a, b = integers(0, 256, 2, 4, 4, dtype=np.uint8), integers(0, 256, 4, 4, dtype=np.uint8)
    first, second = (randn(*shape, seed=i) / f32(99) for i, shape in enumerate(shapes))
    outputs = check_node("MatMulIntegerToFloat", [a, b, first, second])
    assert_close(outputs, [f32(a) @ f32(b) * first * second])


def test_a_statically_quantised_network():
    def formula(net, x):
        a, b = functional.leaky_relu(net.a(x), 0.1), net.b(x)
        y = functional.avg_pool2d(torch.cat([a + b, a * b.sigmoid()], 1), 2)
        return net.head(functional.adaptive_avg_pool2d(y, 1).flatten(1)).softmax(1)

    torch.manual_seed(0)
    module = Formula(formula, a=nn.Conv2d(3, 4, 3), b=nn.Conv2d(3, 4, 3), head=nn.Linear(8, 5))
    feeds = {"x": 3 * randn(4, 3, 8, 8)}
    quantization.quantize_static(
        export(module, feeds), "bytes.onnx", Samples([feeds]), quantization.QuantFormat.QOperator,
        per_channel=True, reduce_range=True, activation_type=quantization.QuantType.QUInt8,
    )  # fmt: skip
    kinds = "Add Mul Sigmoid LeakyRelu Concat AveragePool GlobalAveragePool Softmax"
    assert_holds("bytes.onnx", " ".join(["QGemm", *(f"QLinear{kind}" for kind in kinds.split())]))
    check_file("bytes.onnx", module, feeds, 0.01)


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_dynamically_quantised_lstm(per_channel):
    torch.manual_seed(0)
    module = Formula(lambda net, x: net.lstm(x)[0], lstm=nn.LSTM(8, 16, bidirectional=True))
    feeds = {"x": randn(5, 2, 8)}
    path = export(module, feeds, {0: "steps"})
    quantization.quantize_dynamic(path, "bytes.onnx", per_channel=per_channel, reduce_range=True)
    assert_holds("bytes.onnx", "DynamicQuantizeLSTM")
    check_file("bytes.onnx", module, feeds, 0.01)

    model = benday.compile("bytes.onnx", bounds={"steps": 9})
    assert_close(model.run(feeds), by_pytorch(module, feeds), 0.02)


def test_a_wide_dynamically_quantised_lstm_multiplies_bytes_and_streams():
    torch.manual_seed(0)
    module = Formula(lambda net, x: net.lstm(x)[0], lstm=nn.LSTM(70, 64, 2))
    feeds = {"x": randn(6, 3, 70)}
    quantization.quantize_dynamic(
        export(module, feeds, {0: "steps"}), "bytes.onnx", reduce_range=True
    )
    check_file("bytes.onnx", module, feeds, 0.02)
    kernels = plan(onnx.load("bytes.onnx"), shapes={"x": (6, 3, 70)})
    assert "plan.add_dot" in kernels
    assert "math.fma" not in kernels

    stream = benday.compile("bytes.onnx", shapes={"x": (2, 3, 70)}, carry=True).stream()
    chunks = np.concatenate([stream(chunk)[0] for chunk in np.split(feeds["x"], 3)])
    assert_close([chunks], by_pytorch(module, feeds), 0.02)


def test_a_stream_carries_the_state_of_a_quantised_lstm():
    torch.manual_seed(0)
    module, x = Formula(lambda net, x: net.lstm(x)[0], lstm=nn.LSTM(8, 16)), randn(6, 1, 8)
    quantization.quantize_dynamic(export(module, {"x": x}, {0: "steps"}), "bytes.onnx")
    assert_holds("bytes.onnx", "DynamicQuantizeLSTM")
    stream = benday.compile("bytes.onnx", bounds={"steps": 4}, carry=True).stream()
    y = np.concatenate([stream(chunk)[0] for chunk in np.split(x, [2])])
    assert relative_error([y], by_pytorch(module, {"x": x})) < 0.01


def test_a_dynamically_quantised_encoder():
    module = Bert()
    options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantization.quantize_dynamic(
        module.fused(), "bytes.onnx", reduce_range=True, extra_options=options
    )
    path = optimised("bytes.onnx")
    assert_holds(path, "QAttention QEmbedLayerNormalization DynamicQuantizeMatMul")
    check_file(path, module, Bert.inputs(3, 7), 0.002)


def test_quantised_attention_with_a_past():
    x, scale, zero = operand(np.uint8, 2, 3, 6, scale=0.01)
    w = integers(0, 256, 6, 24, dtype=np.uint8)
    inputs = [x, w, randn(24), scale, np.abs(randn(24)) / 99, np.int32([7, 5]), zero]
    inputs += [integers(100, 150, 24, dtype=np.uint8), randn(2, 2, 2, 4, 4)]
    check_node("QAttention", inputs, [0, 5, 8], "y present", num_heads=2, unidirectional=1)


@pytest.mark.parametrize(("bits", "is_symmetric"), [(4, True), (4, False), (8, False), (2, False)])
def test_weights_of_few_bits(bits, is_symmetric):
    """Neither are the blocks full, nor is their count even."""
    torch.manual_seed(0)
    layers = {"table": nn.Embedding(11, 72), "head": nn.Linear(72, 10)}
    module = Formula(lambda net, ids: net.head(net.table(ids)), **layers)
    feeds = {"ids": integers(0, 11, 2, 3, dtype=np.int64)}
    kinds = ("MatMul", "Gather") if bits == 4 else ("MatMul",)
    config = DefaultWeightOnlyQuantConfig(32, is_symmetric, op_types_to_quantize=kinds, bits=bits)
    source = onnx.load(export(module, feeds, {1: "steps"}, opset=20))
    quantiser = MatMulNBitsQuantizer(source, bits=bits, algo_config=config)
    quantiser.process()
    quantiser.model.save_model_to_file("few.onnx")
    assert_holds("few.onnx", "MatMulNBits" + " GatherBlockQuantized" * (bits == 4))
    model = benday.compile("few.onnx", bounds={"steps": 8})
    assert_close(model.run(feeds), run_onnxruntime("few.onnx", **feeds))
    assert relative_error(model.run(feeds), by_pytorch(module, feeds)) < 3 / 2**bits


@pytest.mark.parametrize("levels", [MatMulBnb4Quantizer.FP4, MatMulBnb4Quantizer.NF4])
def test_weights_in_the_formats_of_bitsandbytes(levels):
    """The blocks cross the rows, and the last byte is half empty."""
    torch.manual_seed(0)
    module, feeds = nn.Linear(41, 15), {"x": randn(2, 3, 41)}
    quantiser = MatMulBnb4Quantizer(onnx.load(export(module, feeds)), levels, 16)
    quantiser.process()
    quantiser.model.save_model_to_file("few.onnx")
    assert_holds("few.onnx", "MatMulBnb4")
    outputs = benday.compile("few.onnx").run(feeds)
    assert_close(outputs, run_onnxruntime("few.onnx", **feeds), 1e-5)
    assert relative_error(outputs, by_pytorch(module, feeds)) < 0.2


def test_the_rarer_inputs_of_a_product_with_few_bits():
    inputs = [randn(3, 48), integers(0, 256, 5, 3, 8, dtype=np.uint8), randn(15)]
    options = {"K": 48, "N": 5, "block_size": 16}
    check_node("MatMulNBits", [*inputs, 8 + randn(15, seed=1), None, randn(5)], **options)
    check_node("MatMulNBits", [*inputs, None, integers(0, 3, 48)], **options)
    halves = [x.astype(np.float16) if x.dtype == f32 else x for x in inputs]
    check_node("MatMulNBits", halves, tolerance=2e-3, **options)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_gathering_packed_rows(bits, has_zeros):
    zeros = integers(0, 256, 7, bits // 2, dtype=np.uint8) if has_zeros else None
    inputs = [integers(0, 256, 7, 8 * bits, dtype=np.uint8), np.int64([[6, -2], [0, 3]])]
    check_node("GatherBlockQuantized", [*inputs, randn(7, 4), zeros], [1], bits=bits, block_size=16)


def test_zero_points_that_onnxruntime_misreads():
    """It drops them beside g_idx, and in a gather overlooks the padding of an odd count."""

    def nibbles(x):
        return f32(np.stack([x & 15, x >> 4], -1).reshape(len(x), -1))

    w, zeros = integers(0, 256, 5, 24, dtype=np.uint8), integers(0, 256, 5, 2, dtype=np.uint8)
    x, scales = randn(2, 48), randn(5, 3)

    def weights(blocks):
        return (nibbles(w) - nibbles(zeros)[:, blocks]) * scales[:, blocks]

    blocks = integers(0, 3, 48)
    inputs = [x, w.reshape(5, 3, 8), scales, zeros, blocks]
    model, feeds = one_node("MatMulNBits", inputs, K=48, N=5, block_size=16)
    assert_close(benday.compile(model).run(feeds), [x @ weights(blocks).T])
    inputs = [w, np.int64([3, 1]), scales, zeros]
    model, feeds = one_node("GatherBlockQuantized", inputs, [1], block_size=16)
    assert_close(benday.compile(model).run(feeds), [weights(np.arange(48) // 16)[[3, 1]]])


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
def test_gathering_along_the_blocks(dtype):
    inputs = [integers(0, 8, 40, 6).astype(dtype), np.int32([39, 0, 17]), randn(3, 6)]
    check_node("GatherBlockQuantized", inputs, [1], quantize_axis=0, block_size=16)


def test_an_odd_count_of_bits_is_refused():
    inputs = [randn(1, 16), np.zeros((2, 1, 6), np.uint8), randn(2)]
    model, feeds = one_node("MatMulNBits", inputs, K=16, N=2, block_size=16, bits=3)
    with pytest.raises(benday.Error, match="weights of 3 bits are not supported"):
        benday.compile(model).run(feeds)
