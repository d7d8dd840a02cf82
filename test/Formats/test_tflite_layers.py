"""TFLite's convolutions, products, pools and activations in each form, against LiteRT."""

import itertools

import numpy as np
import onnx
import pytest
from ai_edge_litert.interpreter import OpResolverType

from tflite_files import (
    FLOAT_FORMS,
    INTEGER_FORMS,
    NONE,
    RELU,
    RELU6,
    RELU_N1_TO_1,
    SAME,
    VALID,
    Converted,
    Net,
    check,
    check_form,
    make,
    packed,
    schema,
)

EACH_TYPE = ["float", *INTEGER_FORMS]
WEIGHTED_FORMS = [*FLOAT_FORMS, "hybrid-by-channel", "int8", "int8-by-channel", "uint8"]
WEIGHTED_FORMS += ["int16-by-channel"]


def window(padding=SAME, stride=(1, 1), dilation=None, activation=NONE):
    options = {"padding": padding, "strideH": stride[0], "strideW": stride[1]}
    if dilation:
        options |= {"dilationHFactor": dilation[0], "dilationWFactor": dilation[1]}
    return options | {"activation": activation}


def convolve(net, x, *shape, **options):
    weights = net.weight(*shape)
    return net.op("CONV_2D", x, weights, net.bias(shape[0], x, weights), **window(**options))


@pytest.mark.parametrize("form", [*WEIGHTED_FORMS, "hybrid", "int8-by-channel-int4"])
def test_convolutions(form):
    def build(net):
        x = net.input(2, 8, 7, 4)
        convolve(net, x, 5, 3, 2, 4, stride=(2, 3), activation=RELU6)
        convolve(net, x, 3, 2, 3, 4, padding=VALID, dilation=(3, 2), activation=RELU_N1_TO_1)
        if form != "hybrid":
            convolve(net, x, 6, 1, 1, 2, activation=RELU)

    check_form(build, form)


@pytest.mark.parametrize("form", [*WEIGHTED_FORMS, "int8-by-channel-int4"])
def test_depthwise_convolutions(form):
    def build(net):
        x = net.input(2, 8, 7, 3)
        for multiplier, options in (
            (1, window(SAME, (2, 2), activation=RELU)),
            (2, window(VALID, dilation=(2, 1))),
        ):
            weights = net.weight(1, 3, 2, 3 * multiplier, axis=3)
            bias = net.bias(3 * multiplier, x, weights)
            net.op("DEPTHWISE_CONV_2D", x, weights, bias, depthMultiplier=multiplier, **options)

    check_form(build, form)


@pytest.mark.parametrize("form", WEIGHTED_FORMS)
def test_transposed_convolutions(form):
    def build(net):
        x = net.input(2, 4, 3, 4)
        for size, kernel, options in (
            ((8, 5), (3, 4), window(SAME, (2, 2), activation=RELU)),
            ((10, 8), (3, 2), window(VALID, (2, 3))),
        ):
            weights = net.weight(5, *kernel, 4)
            bias = net.bias(5, x, weights) if size == (8, 5) else None
            net.op("TRANSPOSE_CONV", [2, *size, 5], weights, x, bias, **options)

    check_form(build, form)


def test_a_transposed_convolution_to_a_computed_shape():
    net = Net()
    x = net.input(-1, -1, 3, 2)
    shape = net.op("SHAPE", x, shape=[4], dtype="int32", outType=schema.TensorType.INT32)
    shape = net.move("MUL", shape, [1, 2, 2, 2], shape=[4], activation=NONE)
    net.op("TRANSPOSE_CONV", shape, net.weight(4, 3, 4, 2), x, **window(SAME, (2, 2)))
    check(net, sizes=[1, 3])


def test_convolutions_in_three_dimensions():
    net = Net()
    x = net.input(1, 4, 5, 6, 2)
    bias = net.bias(3, x, None)
    options = window(SAME, (1, 2), (2, 1), RELU) | {"strideD": 2}
    net.op("CONV_3D", x, net.weight(2, 3, 2, 2, 3, axis=4), bias, **options)
    options = window(SAME, (1, 2)) | {"strideD": 2}
    net.op("CONV_3D_TRANSPOSE", [1, 8, 5, 11, 3], net.weight(3, 2, 3, 3, 2), x, bias, **options)
    check(net)


@pytest.mark.parametrize(
    "form", [*WEIGHTED_FORMS, "hybrid", "hybrid-by-channel-int4", "int8-int4", "int16"]
)
def test_fully_connected(form):
    def build(net):
        x, weights = net.input(2, 3, 32), net.weight(8, 32)
        bias = net.bias(8, x, weights)
        net.op("FULLY_CONNECTED", x, weights, bias, activation=RELU)
        net.op("FULLY_CONNECTED", x, weights, bias, keepNumDims=True)
        net.op("FULLY_CONNECTED", x, net.weight(4, 96), None, activation=RELU_N1_TO_1)

    check_form(build, form)


def test_weights_that_are_sparse_in_blocks():
    net = Net()
    values = net.random.standard_normal((6, 4, 4)) * (net.random.random((6, 4, 1)) < 0.5)
    x, values = net.input(2, 16), values.reshape(6, 16).astype(np.float32)
    halves = net.op("DENSIFY", net.sparse(values.astype("f2"), 4), shape=(6, 16), dtype="float16")
    for weights in net.sparse(values, 4), net.op("DEQUANTIZE", halves, shape=(6, 16)):
        net.op("FULLY_CONNECTED", x, weights, None, activation=NONE)
    check(net)


def test_int4_weights_with_a_scale_for_each_block():
    def build(is_dequantized):
        net = Net()
        integers = net.random.integers(-8, 8, (4, 64), np.int8)
        scales = net.random.uniform(0.01, 0.1, (4, 2)).astype(np.float16)
        x = net.input(3, 64)
        if is_dequantized:
            weights = net.constant(integers * scales.astype(np.float32).repeat(32, 1))
        else:
            weights = net.constant(packed(integers), "int4", (4, 64))
            blocks = {"scales": net.constant(scales).index, "zeroPoints": -1, "blockSize": 32}
            weights.table.quantization = make(
                "QuantizationParameters",
                detailsType=schema.QuantizationDetails.BlockwiseQuantization,
                details=make("BlockwiseQuantization", **blocks),
            )
        net.op("FULLY_CONNECTED", x, weights, None, name="y", activation=NONE)
        return net

    check(build(False), reference=build(True))


@pytest.mark.parametrize(
    ("form", "dtype"),
    [("float16", "FLOAT16"), ("hybrid", "INT8"), ("int8-int4", "INT4"), ("uint8", "UINT8")],
)
def test_weights_stay_narrow(form, dtype):
    net = Net(form)
    net.op("FULLY_CONNECTED", net.input(1, 32), net.weight(8, 32), None, activation=NONE)
    (weights,) = Converted(net.save()).model.graph.initializer
    assert (weights.data_type, weights.dims) == (getattr(onnx.TensorProto, dtype), [8, 32])


def test_zeros_with_the_scale_0():
    """Converters write these, though LiteRT aborts on them."""

    def build(scale):
        net = Net("int16")
        zeros = net.constant(np.int16(0), scheme=(scale, 0))
        filled = net.op("FILL", [4], zeros, scheme=zeros.scheme)
        filled.table.quantization.min = filled.table.quantization.max = [0.0]
        for operand in zeros, filled:
            net.op("SUB", operand, net.input(3, 4), potScaleInt16=False)
        return net

    check(build(0.0), reference=build(1e-4))


@pytest.mark.parametrize("form", ["float", "int8", "int16"])
def test_batch_matmul(form):
    net = Net(form)
    for adjoint_x, adjoint_y in itertools.product([False, True], repeat=2):
        x = net.input(2, 1, *((4, 3) if adjoint_x else (3, 4)))
        y = net.input(3, *((5, 4) if adjoint_y else (4, 5)))
        scheme = x.scheme and (4 * x.scheme[0], x.scheme[1])
        net.op("BATCH_MATMUL", x, y, scheme=scheme, adjX=adjoint_x, adjY=adjoint_y)
    check(net)


@pytest.mark.parametrize("form", ["hybrid", "int8", "int16"])
def test_batch_matmul_with_weights(form):
    def build(net):
        net.op("BATCH_MATMUL", net.input(2, 3, 16), net.weight(16, 4, axis=1), adjX=False)

    check_form(build, form)


@pytest.mark.parametrize("form", ["float", "hybrid", "hybrid-by-channel", "hybrid-int4"])
def test_embedding_lookup(form):
    def build(net):
        net.op("EMBEDDING_LOOKUP", net.given_ints([4, 0, 4, 2]), net.weight(5, 6))

    check_form(build, form)


@pytest.mark.parametrize("form", EACH_TYPE)
def test_pools(form):
    net = Net(form)
    x = net.input(2, 7, 8, 3)
    for operator in ["MAX_POOL_2D", "AVERAGE_POOL_2D"] + ["L2_POOL_2D"] * (form == "float"):
        net.move(operator, x, filterHeight=3, filterWidth=4, **window(SAME, (2, 3)))
        net.move(operator, x, filterHeight=2, filterWidth=3, **window(VALID, (2, 1), None, RELU6))
    check(net)


@pytest.mark.parametrize("form", ["float", "int8"])
def test_windows_over_open_axes(form):
    net = Net(form)
    x = net.input(-1, -1, 5, 2)
    convolve(net, x, 3, 3, 3, 2, stride=(2, 2))
    convolve(net, x, 3, 2, 3, 2, dilation=(2, 1))
    for operator in "MAX_POOL_2D", "AVERAGE_POOL_2D":
        net.move(operator, x, filterHeight=3, filterWidth=2, **window(SAME, (2, 2)))
    check(net, sizes=[4, 5])


@pytest.mark.parametrize("form", EACH_TYPE)
def test_activations(form):
    net = Net(form)
    x = net.input(3, 5, 16)
    for operator in "RELU", "RELU6":
        net.op(operator, x)
    net.op("LEAKY_RELU", x, alpha=0.3)
    if form != "int16":
        for operator in "RELU_N1_TO_1", "RELU_0_TO_1", "HARD_SWISH":
            net.op(operator, x)
        net.op("PRELU", x, net.real_constant(np.linspace(-1, 1, 16)))
        for is_approximate in False, True:
            net.op("GELU", x, approximate=is_approximate)
    if form in ("float", "int8"):
        net.op("ELU", x)
    check(net)


def bounded(form, least, most):
    """The scheme that LiteRT prescribes for an output in that range."""
    if form in ("float", "int16"):
        return None if form == "float" else (2**-15, 0)
    scale = (most - least) / 256
    return scale, min(round(-least / scale), 255) - 128 * (form == "int8")


@pytest.mark.parametrize("form", ["float", "int8", "uint8"])
def test_activations_with_a_fixed_range(form):
    net = Net(form)
    x = net.input(3, 5, 8)
    net.op("LOGISTIC", x, scheme=bounded(form, 0, 1))
    net.op("TANH", x, scheme=bounded(form, -1, 1))
    for beta in 1.0, 0.4:
        net.op("SOFTMAX", x, scheme=bounded(form, 0, 1), beta=beta)
    net.op("LOG_SOFTMAX", x, scheme=bounded(form, -16, 0))
    net.op("L2_NORMALIZATION", x, scheme=bounded(form, -1, 1), activation=NONE)
    check(net)


@pytest.mark.parametrize("operator", ["LOGISTIC", "TANH", "SOFTMAX"])
def test_sixteen_bit_curves_are_exact_where_litert_has_a_table(operator):
    net = Net("int16")
    x = net.input(20, 8, scheme=(2**-12, 0))
    net.op(operator, x, scheme=(2**-15, 0), **({"beta": 1.0} if operator == "SOFTMAX" else {}))
    # LiteRT's softmax adds up the errors of two tables.
    model = check(net, steps=4 if operator == "SOFTMAX" else 1)
    (integers,) = net.feeds().values()
    powers = np.exp(integers / 2**12)
    exact = {
        "LOGISTIC": powers / (1 + powers),
        "TANH": np.tanh(integers / 2**12),
        "SOFTMAX": powers / powers.sum(1, keepdims=True),
    }[operator]
    np.testing.assert_allclose(model(integers)[0], np.minimum(exact * 2**15, 32767), atol=0.52)


def test_local_response_normalization_and_fake_quant():
    net = Net()
    x = net.input(2, 3, 4, 7)
    net.op("LOCAL_RESPONSE_NORMALIZATION", x, radius=2, bias=1.5, alpha=0.3, beta=0.6)
    net.op("FAKE_QUANT", x, min=-1.3, max=2.0, numBits=5)
    # The reference kernel leaves out the last channel of each window, unlike TensorFlow.
    check(net, kernels=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)


@pytest.mark.parametrize("form", INTEGER_FORMS)
def test_quantize_and_dequantize(form):
    net = Net(form)
    x = net.input(5, 9)
    net.op("DEQUANTIZE", x, dtype="float32")
    net.op("QUANTIZE", net.input(5, 9, dtype="float32"))
    others = {"int8": (0.02, -7), "uint8": (0.02, 99), "int16": (1e-4, 0), "int32": (1e-7, 0)}
    for dtype in {
        "int8": ["int8", "uint8"],
        "uint8": ["int8", "uint8"],
        "int16": ["int8", "int16", "int32"],
    }[form]:
        net.op("QUANTIZE", x, dtype=dtype, scheme=others[dtype])
    check(net)


@pytest.mark.parametrize("form", EACH_TYPE)
def test_resizing(form):
    net = Net(form)
    x = net.input(2, 4, 6, 3)
    modes = [{"alignCorners": False}, {"alignCorners": True}, {"halfPixelCenters": True}]
    for operator, options in itertools.product(
        ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"], modes
    ):
        for size in [8, 12], [75, 4]:
            net.move(operator, x, size, **options)
    check(net)


def test_resizing_an_open_image():
    net = Net()
    x = net.input(1, -1, 3, 2)
    net.op("RESIZE_BILINEAR", x, [5, 7], halfPixelCenters=True)
    net.op("RESIZE_NEAREST_NEIGHBOR", x, [6, 7], alignCorners=False)
    check(net, sizes=[2, 3])
