"""TFLite's operators without weights, against LiteRT."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

import benday
from support import assert_close
from tflite_files import INTEGER_FORMS, NONE, RELU, RELU6, RELU_N1_TO_1, LiteRT, Net, check, schema

EACH_TYPE = ["float", *INTEGER_FORMS]
INT32, INT64 = schema.TensorType.INT32, schema.TensorType.INT64
POSITIVE = np.linspace(0.2, 2.9, 24).reshape(4, 6)


@pytest.mark.parametrize("form", EACH_TYPE)
def test_arithmetic(form):
    net = Net(form)
    a, b = net.input(3, 4, 5), net.input(4, 1)
    net.op("ADD", a, b, activation=RELU, potScaleInt16=False)
    net.op("SUB", b, a, activation=RELU_N1_TO_1, potScaleInt16=False)
    net.op("MUL", a, b, activation=RELU6)
    net.op("MUL", a, net.real_constant(0.7), activation=NONE)
    if form in ("float", "uint8"):
        net.op("DIV", net.input(4, 6), net.input(values=POSITIVE), activation=RELU)
    if form in ("float", "int8"):
        net.op("SQUARED_DIFFERENCE", a, b)
    for operator in "MAXIMUM", "MINIMUM":
        net.move(operator, a, net.input(5, scheme=a.scheme))
    check(net)


def test_functions_of_floats():
    net = Net()
    x, positive = net.input(4, 6), net.input(values=POSITIVE)
    halves = net.input(values=np.arange(-6, 6) / 2)
    for operator in "ABS", "NEG", "SIN", "COS", "EXP", "SQUARE", "ZEROS_LIKE":
        net.op(operator, x)
    for operator in "CEIL", "FLOOR", "ROUND", "SIGN":
        net.op(operator, halves)
    for operator in "LOG", "SQRT", "RSQRT":
        net.op(operator, positive)
    for operator in "POW", "FLOOR_DIV", "FLOOR_MOD", "ATAN2":
        net.op(operator, positive, x)
    net.op("ADD_N", x, positive, x)
    axes = np.array([[-1.0, -0.0, 0.0, 2.0]] * 4)
    net.op("ATAN2", net.input(values=axes), net.input(values=axes.T))
    net.op("BUCKETIZE", halves, dtype="int32", boundaries=[-1.0, 0.25, 2.0])
    check(net)


@pytest.mark.parametrize("form", ["int8", "int16"])
def test_functions_of_quantised_numbers(form):
    net = Net(form)
    net.op("ABS", net.input(4, 6))
    if form == "int8":
        net.op("EXP", net.input(4, 6))
        for operator in "LOG", "RSQRT":
            net.op(operator, net.input(values=POSITIVE))
    check(net)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_arithmetic_of_integers(dtype):
    net = Net()
    a, b = net.input(5, 4, dtype=dtype), net.given_ints([-7, 3, 1, -2], dtype)
    for operator in "ADD", "SUB", "MUL":
        net.move(operator, a, b, activation=RELU6 if operator == "ADD" else NONE)
    for operator in "FLOOR_MOD", "MAXIMUM", "MINIMUM":
        net.move(operator, a, b)
    net.move("NEG", a)
    if dtype == "int32":
        net.move("DIV", a, b, activation=NONE)
        for operator in "FLOOR_DIV", "SQUARED_DIFFERENCE", "BITWISE_XOR":
            net.move(operator, a, b)
        for operator in "POW", "RIGHT_SHIFT":
            net.move(operator, a, [0, 1, 2, 3])
        for operator in "ABS", "SIGN":
            net.move(operator, a)
    check(net)


@pytest.mark.parametrize("form", ["float", "int8", "uint8"])
def test_comparisons_and_choices(form):
    net = Net(form)
    a = net.input(values=net.random.integers(-1, 2, (4, 6)))
    b = net.input(values=net.random.integers(-1, 2, 6), scheme=a.scheme)
    flags, rows = net.input(4, 6, dtype="bool"), net.input(4, dtype="bool")
    for operator in "EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL":
        net.op(operator, a, b, dtype="bool")
    other = net.input(4, 6, scheme=a.scheme)
    net.op("SELECT", rows, a, other, scheme=a.scheme)
    net.op("SELECT_V2", flags, other, b, scheme=a.scheme)
    check(net)


def test_logic_and_casts():
    net = Net()
    a, b, x = net.input(4, 3, dtype="bool"), net.input(3, dtype="bool"), net.input(9)
    net.move("LOGICAL_AND", a, b)
    net.move("LOGICAL_OR", a, b)
    net.move("LOGICAL_NOT", a)
    net.move("REDUCE_ANY", a, [1], keepDims=False)
    net.move("REDUCE_ALL", a, [1], keepDims=True)
    for dtype in "int32", "int64", "int16", "bool", "float16":
        net.op("CAST", x, dtype=dtype)
    net.op("CAST", a)
    net.op("CAST", net.given_ints([0, 200, 255], "uint8"))
    check(net)


@pytest.mark.parametrize("form", EACH_TYPE)
def test_reductions(form):
    net = Net(form)
    x = net.input(2, 3, 4, 5)
    net.op("MEAN", x, [1, 2], keepDims=True)
    net.op("MEAN", x, -1, keepDims=False)
    net.op("SUM", x, [1, -3], keepDims=False)
    net.move("REDUCE_MAX", x, [0, 3], keepDims=False)
    net.move("REDUCE_MIN", x, [2], keepDims=True)
    if form != "uint8":
        net.op("REDUCE_PROD", x, [0], keepDims=False)
    if form != "int16":
        net.op("ARG_MAX", x, 2, dtype="int32", outputType=INT32)
        net.op("ARG_MIN", x, [-1], dtype="int64", outputType=INT64)
    net.write("TOPK_V2", [x, 3], [net.like(x), net.tensor(dtype="int32")])
    check(net)


def test_running_sums_and_segments():
    net = Net()
    x = net.input(5, 3)
    net.op("CUMSUM", x, 0, exclusive=True)
    net.op("CUMSUM", x, -1, reverse=True)
    net.op("SEGMENT_SUM", x, [0, 0, 1, 2, 2])
    for kind in "SUM", "PROD", "MAX", "MIN":
        net.op(f"UNSORTED_SEGMENT_{kind}", x, net.given_ints([2, 0, -1, 2, 1]), 3)
    check(net)


@pytest.mark.parametrize("form", EACH_TYPE)
def test_rearranging(form):
    net = Net(form)
    x, other = net.input(2, 4, 6, 4), net.input(3, 1, 2, 1)
    net.move("RESHAPE", x, [4, -1, 3])
    net.move("RESHAPE", x, newShape=[-1, 8])
    net.move("SQUEEZE", other, squeezeDims=[-1])
    net.move("SQUEEZE", other, squeezeDims=[])
    net.move("EXPAND_DIMS", x, -2)
    net.move("TRANSPOSE", x, [2, 0, 3, 1])
    net.move("REVERSE_V2", x, [1])
    net.move("BROADCAST_TO", other, [2, 3, 4, 2, 2])
    second = net.input(2, 4, 6, 4, scheme=x.scheme)
    net.move("CONCATENATION", x, second, x, axis=-2)
    net.move("PACK", x, second, axis=-1, valuesCount=2)
    blocks = net.move("SPACE_TO_BATCH_ND", x, [2, 3], [[1, 1], [0, 3]])
    net.move("BATCH_TO_SPACE_ND", blocks, [3, 2], [[0, 1], [2, 0]])
    if form != "int16":
        net.move("TILE", other, [2, 3, 1, 2])
        net.move("SPACE_TO_DEPTH", x, blockSize=2)
        net.move("DEPTH_TO_SPACE", x, blockSize=2)
    if form != "int8":
        net.move("REVERSE_SEQUENCE", x, net.given_ints([5, 2]), seqDim=2, batchDim=0)
    check(net, steps=0, tolerance=0)


def test_a_concatenation_rescales_its_parts():
    net = Net("uint8")
    net.op("CONCATENATION", net.input(2, 5), net.input(3, 5), axis=0)
    check(net)


@pytest.mark.parametrize("form", EACH_TYPE)
def test_slicing_and_padding(form):
    net = Net(form)
    x = net.input(4, 6, 5)
    net.move("SLICE", x, [1, 0, 2], [2, 6, -1])
    net.move("STRIDED_SLICE", x, [1, -1, 0], [9, 1, 0], [2, -2, 1], endMask=4)
    net.move("STRIDED_SLICE", x, [-1, 3], [0, 3], [1, -1], shrinkAxisMask=1, beginMask=2)
    net.move("STRIDED_SLICE", x, [0, 0, 1], [0, 0, 3], [1, 1, 1], newAxisMask=1, ellipsisMask=2)
    net.move("STRIDED_SLICE", x, [1, 2, 0], [2, 3, 4], [1, 1, 2], offset=True)
    net.write("SPLIT", [1, x], [net.like(x) for _ in range(3)], numSplits=3)
    net.write("SPLIT_V", [x, [1, -1, 2], -1], [net.like(x) for _ in range(3)], numSplits=3)
    net.write("UNPACK", [x], [net.like(x) for _ in range(4)], num=4, axis=0)
    margins = [[0, 1], [2, 0], [3, 2]]
    net.move("PAD", x, margins)
    net.move("PADV2", x, margins, net.real_constant([1.5], x.scheme))
    for mode in schema.MirrorPadMode.REFLECT, schema.MirrorPadMode.SYMMETRIC:
        net.move("MIRROR_PAD", x, margins, mode=mode)
    check(net, steps=0, tolerance=0)


@pytest.mark.parametrize("form", EACH_TYPE)
def test_gathering(form):
    net = Net(form)
    x, indices = net.input(2, 4, 5, 3), net.given_ints([[1, 0, 3], [2, 2, 0]])
    net.move("GATHER", x, indices, axis=1)
    net.move("GATHER", x, indices, axis=2, batchDims=1)
    net.move("GATHER", x, 2, axis=-1)
    net.move("GATHER_ND", x, net.given_ints([[[1, 3]], [[0, 2]]], "int64"))
    check(net, steps=0, tolerance=0)


def test_writing_at_indices():
    net = Net()
    x, points = net.input(3, 4), net.given_ints([[2, 1], [0, 0], [2, 1]])
    one, two = np.float32(1), np.float32(2)
    net.op("SCATTER_ND", points, x, [3, 2, 4])
    net.op("SPARSE_TO_DENSE", net.given_ints([[0, 1], [2, 0]]), [3, 2], net.input(2), two)
    net.op("ONE_HOT", net.given_ints([[0, 3], [-1, 2]]), 3, one, two, axis=1)
    net.op("ONE_HOT", points, 4, two, one, axis=-1)
    net.op("DYNAMIC_UPDATE_SLICE", x, net.input(2, 2), net.given_ints([2, 1]))
    net.op("MATRIX_DIAG", x)
    net.op("MATRIX_SET_DIAG", x, net.input(3))
    check(net)


def test_sizes_that_the_data_decides():
    net = Net()
    x = net.input(4, 6)
    net.op("WHERE", net.input(3, 4, dtype="bool"), dtype="int64")
    outputs = [net.tensor(dtype="int32") for _ in range(2)]
    net.write("UNIQUE", [net.given_ints([5, 1, 5, 3, 1])], outputs, idxOutType=INT32)
    net.op("RANGE", 2, net.given_ints(11), 3, dtype="int32")
    net.op("SLICE", x, net.given_ints([1, 2]), [2, 3])
    net.op("STRIDED_SLICE", x, net.given_ints([1, 0]), net.given_ints([3, -1]), [1, 2], endMask=0)
    check(net)


def test_shapes_that_are_computed_from_open_axes():
    net = Net()
    x = net.input(-1, 6)
    shape = net.op("SHAPE", x, shape=[2], dtype="int32", outType=INT32)
    rows = net.move("STRIDED_SLICE", shape, [0], [1], [1], shrinkAxisMask=1)
    sizes = net.move("PACK", rows, 2, 3, shape=[3], valuesCount=3)
    net.op("ADD", net.op("RESHAPE", x, sizes), net.op("FILL", sizes, np.float32(2)), activation=0)
    net.move("RANGE", net.constant(np.int32(0)), rows, 1)
    net.op("RANK", x, dtype="int32")
    net.move("BROADCAST_ARGS", shape, [4, 1, 1])
    net.op("MEAN", x, [0], keepDims=False)
    net.write("SPLIT", [1, x], [net.tensor(), net.tensor()], numSplits=2)
    model = check(net, sizes=[1, 2, 5])
    assert model.inputs[0].shape == (None, 6)


def test_fourier_transforms():
    net = Net()
    x = net.input(2, 3, 12)
    for lengths in [4, 8], [1, 16]:
        spectrum = net.op("RFFT2D", x, lengths, dtype="complex64")
        spectrum = net.move("RESHAPE", spectrum, [2, -1])
        for operator in "REAL", "IMAG", "COMPLEX_ABS":
            net.op(operator, spectrum)
    check(net)


def test_random_numbers():
    net = Net()
    for operator in "RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL":
        net.op("ADD", net.op(operator, [100, 100], seed=1), net.input(values=0.0), activation=NONE)
    uniform, normal = benday.compile(net.save(), seed=0).run(net.feeds())
    moments = [uniform.mean(), uniform.var(), normal.mean(), normal.var()]
    np.testing.assert_allclose(moments, [1 / 2, 1 / 12, 0, 1], atol=0.04)


def random_boxes(net, count):
    corners = net.random.uniform(0, 1, (count, 2))
    return np.hstack([corners, corners + net.random.uniform(0.3, 0.6, (count, 2))])


@pytest.mark.parametrize("sigma", [None, 0.0, 0.4])
def test_non_max_suppression(sigma):
    net = Net()
    inputs = [net.input(values=random_boxes(net, 20)), net.input(20), 12]
    inputs += [np.float32(0.3), np.float32(0.1)] + [np.float32(sigma or 0)] * (sigma is not None)
    dtypes = ["int32", "int32"] if sigma is None else ["int32", "float32", "int32"]
    operator = "NON_MAX_SUPPRESSION_V4" if sigma is None else "NON_MAX_SUPPRESSION_V5"
    net.write(operator, inputs, [net.tensor(dtype=dtype) for dtype in dtypes])
    check(net, calls=3)


def detector(form, **options):
    net = Net(form)
    anchors = net.random.uniform(0.3, 0.7, (60, 4))
    # Distinct scores, since LiteRT leaves the order of equal ones open.
    scores = net.random.permutation(240).reshape(1, 60, 4) / 240
    inputs = [
        net.input(1, 60, 4),
        net.input(values=scores, scheme=net.new_scheme() and (1 / 240, 0)),
        net.real_constant(anchors),
    ]
    options = {
        "max_detections": 6,
        "max_classes_per_detection": 1,
        "num_classes": 3,
        "nms_score_threshold": 0.3,
        "nms_iou_threshold": 0.4,
        "y_scale": 10.0,
        "x_scale": 8.0,
        "h_scale": 5.0,
        "w_scale": 4.0,
    } | options
    outputs = [net.tensor(dtype="float32") for _ in range(4)]
    net.write("TFLite_Detection_PostProcess", inputs, outputs, custom=flexbuffers.Dumps(options))
    return net


@pytest.mark.parametrize(
    ("form", "options"),
    [
        ("float", {"max_classes_per_detection": 2}),
        ("uint8", {}),
        ("float", {"use_regular_nms": True, "detections_per_class": 3}),
    ],
)
def test_detection_post_process(form, options):
    check(detector(form, **options), calls=3)


@pytest.mark.parametrize("is_regular", [False, True])
def test_zeros_follow_the_last_detection(is_regular):
    net = detector("float", nms_score_threshold=0.98, use_regular_nms=is_regular)
    feeds = net.feeds()
    *expected, count = LiteRT(net.save()).run(feeds)
    assert 0 < count[0] < 6
    for y in expected:
        y[:, int(count[0]) :] = 0
    assert_close(benday.compile("net.tflite").run(feeds), [*expected, count])
