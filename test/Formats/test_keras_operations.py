"""The types of tensor operations, and the layers by which Keras 2 holds those of TensorFlow."""

import itertools

import keras
import numpy as np
import pytest
import torch
from keras import layers, ops

import benday
from keras_support import assert_as_in_keras, assert_matches, functional, layer, write_h5
from support import randn

UNARY = """abs sign ceil floor cos erf exp log reciprocal sigmoid sin sqrt tanh rsqrt square all any
    max mean min prod sum ones_like zeros_like logical_not transpose""".split()  # noqa: SIM905
OF_NUMBERS = ["negative", "relu", "relu6", "softsign"]
OF_FLOATS = """softplus selu silu hard_sigmoid hard_silu gelu elu leaky_relu softmax
    log_softmax""".split()  # noqa: SIM905
BINARY = """add multiply maximum minimum divide equal not_equal less greater_equal logical_and
    logical_or""".split()  # noqa: SIM905


def values(dtype):
    """Their sums and products overflow a byte."""
    return np.array([[1, 0, 100], [-3, 2, 90]]).astype(dtype)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "int32", "float16", "float32"])
def test_operations_on_one_type(dtype):
    names = UNARY + OF_NUMBERS * (dtype != "bool") + OF_FLOATS * dtype.startswith("float")

    def formulas(x):
        results = {name: getattr(ops, name)(x) for name in names}
        for name, other in itertools.product(BINARY, [x, 2, 0.5]):
            results[name, str(other)] = getattr(ops, name)(x, other)
        if dtype != "bool":
            results |= {"subtract": 2 - x, "power": x**2}
        # Here Keras on PyTorch fails, or gives another type than Keras declares.
        if dtype not in ["bool", "int8"]:
            results["matmul"] = x @ ops.transpose(x)
        return results | {
            "whole bounds": ops.clip(x, 0, 1),
            "fractional bounds": ops.clip(x, 0.5, 1.5),
            "where": ops.where(x, x, 2),
            "where of numbers": ops.where(x, 1, 2.5),
            "product as integers": ops.prod(x / 2, 0, dtype="int32"),
            "pad": ops.pad(x, [(0, 0), (1, 0)]),
            "typed constant": x + ops.array([1, 2, 3], "int16"),
            "Add layer": layers.Add(dtype="float32")([x, x]) if "f" not in dtype else x + x,
        }

    assert_as_in_keras(formulas, values(dtype))


def test_operations_on_two_types():
    types = ["bool", "uint8", "int8", "int32", "float16"]

    def formulas(*inputs):
        results = {}
        for (first, a), (second, b) in itertools.combinations(zip(types, inputs, strict=True), 2):
            results["sum", first, second] = a + b
            results["joined", first, second] = ops.concatenate([a, b])
            results["with a total", first, second] = ops.maximum(a, ops.max(b))
        return results

    assert_as_in_keras(formulas, *map(values, types))


def test_a_product_of_signed_bytes_has_the_type_that_keras_declares():
    x = keras.Input(batch_shape=(2, 3), dtype="int8")
    model = keras.Model(x, x @ ops.transpose(x))
    model.save("model.keras")
    expected = values(model.output.dtype) @ values(model.output.dtype).T
    (y,) = benday.compile("model.keras")(values("int8"))
    np.testing.assert_array_equal(y, expected, strict=True)


def test_a_number_keeps_the_digits_that_its_partner_can_hold():
    x = keras.Input((1,), dtype="int64")
    keras.Model(x, [x + (2**40 + 1), ops.cast(x, "float64") * 0.1]).save("model.keras")
    total, tenth = benday.compile("model.keras")(np.array([[1]]))
    assert (total.item(), tenth.item()) == (2**40 + 2, 0.1)


def test_nan_at_a_threshold():
    def formulas(x):
        results = {name: layers.Activation(name)(x) for name in ["hard_shrink", "soft_shrink"]}
        return results | {"ReLU": layers.ReLU(threshold=0.5)(x)}

    assert_as_in_keras(formulas, np.float32([[np.nan, -1, 0.25, 1]]))


def function(name, **keywords):
    return "TFOpLambda", {"function": name}, keywords


def graph_node(op, constants=(), operands=1, **attributes):
    inputs = ["x"] * (operands + len(constants))
    node = {"op": op, "input": inputs, "attr": {"T": {"type": "DT_FLOAT"}, **attributes}}
    return "TensorFlowOpLayer", {"node_def": node, "constants": dict(constants)}, operands


def chain(x, *steps, weights=None, version="2.15.0"):
    """A step has its class, its config, and its keywords or else how often it reads its input."""
    entries = [layer("InputLayer", "0", [], batch_input_shape=x.shape, dtype=x.dtype.name)]
    for index, (kind, config, given) in enumerate(steps):
        keywords, count = (given, 1) if isinstance(given, dict) else ({}, given)
        call = [[f"{index}", 0, 0, keywords]] * count
        entries.append(layer(kind, f"{index + 1}", [call], dtype="float32", **config))
    model = functional(entries, [["0", 0, 0]], [[f"{len(steps)}", 0, 0]])
    return write_h5(model, weights or {}, version)


X, WHOLE = randn(2, 2, 3), np.int32([[-7, 2, 1], [7, 2, 2]])
ITSELF = ["0", 0, 0]
LOG_SOFTMAX = X - np.log(np.exp(X).sum(-1, keepdims=True))
MARGINS = [[0, 0], [1, 2], [2, 0]]
MASKS = {"begin_mask": {"i": "5"}, "end_mask": {"i": "5"}, "shrink_axis_mask": {"i": "2"}}
# The configs are as TensorFlow 2.3 and 2.15 write them.
TENSORFLOW = [
    (graph_node("LeakyRelu", alpha={"f": 0.1}), X, np.maximum(X, 0.1 * X)),
    (graph_node("Cast", DstT={"type": "DT_INT32"}, Truncate={"b": False}), X, X.astype("i")),
    (graph_node("Cast", DstT={"type": "DT_DOUBLE"}), X, X.astype("d")),
    (graph_node("ZerosLike"), WHOLE, 0 * WHOLE),
    (graph_node("Mean", {"1": [1]}, keep_dims={"b": True}), X, X.mean(1, keepdims=True)),
    (graph_node("Transpose", {"1": [0, 2, 1]}), X, X.swapaxes(1, 2)),
    (graph_node("Reshape", {"1": [-1, 6]}), X, X.reshape(2, 6)),
    (graph_node("Squeeze", squeeze_dims={"list": {"i": ["1"]}}), X[:, :1], X[:, 0]),
    (graph_node("ConcatV2", {"2": 1}, 2, N={"i": "2"}), X, np.concatenate([X, X], 1)),
    (graph_node("Pack", operands=2, axis={"i": "2"}), X, np.stack([X, X], 2)),
    (graph_node("BatchMatMulV2", operands=2, adj_y={"b": True}), X, X @ X.swapaxes(1, 2)),
    (graph_node("Split", {"0": 2}, num_split={"i": "3"}), X, X[..., :1]),
    (graph_node("Div", {"1": 2}), WHOLE, np.int32([[-3, 1, 0], [3, 1, 1]])),
    (
        graph_node("StridedSlice", {"1": [0, 1, 0], "2": [0, 2, 0], "3": [1, 1, -2]}, **MASKS),
        X,
        X[:, 1, ::-2],
    ),
    (
        graph_node("MirrorPad", {"1": MARGINS}, mode={"s": "U1lNTUVUUklD"}),
        X,
        np.pad(X, MARGINS, "symmetric"),
    ),
    (graph_node("GatherV2", {"1": [2, 0], "2": 2}, batch_dims={"i": "0"}), X, X[..., [2, 0]]),
    (graph_node("Tile", {"1": [1, 2, 1]}), X, np.tile(X, (1, 2, 1))),
    (
        graph_node("ResizeNearestNeighbor", {"1": [2, 5]}),
        X[..., None],
        X[..., [0, 0, 1, 1, 2], None],
    ),
    (
        function("image.resize", size=[2, 5], method="nearest"),
        X[..., None],
        X[..., [0, 0, 1, 2, 2], None],
    ),
    (
        function("nn.max_pool1d", ksize=[1, 2, 1], strides=1, padding="VALID"),
        X,
        X.max(1, keepdims=True),
    ),
    (function("linalg.band_part", num_lower=0, num_upper=1), X, np.triu(np.tril(X, 1))),
    (function("math.argmax"), X, X.argmax(0)),
    (function("math.cumsum", axis=1, exclusive=True), X, X.cumsum(1) - X),
    (function("math.l2_normalize"), X, X / np.linalg.norm(X)),
    (function("math.atan2", x=2.0), X, np.arctan2(X, 2)),
    (function("one_hot", depth=3, on_value=5), WHOLE, 5 * np.int32(WHOLE[..., None] == [0, 1, 2])),
    (function("bitwise.right_shift", y=1), WHOLE, WHOLE >> 1),
    (function("compat.v1.div", y=2), WHOLE, WHOLE // 2),
    (function("math.truediv", y=3), WHOLE, WHOLE / 3),
    (function("math.reduce_mean", axis=1), WHOLE, np.int32([-1, 3])),
    (function("math.reduce_sum", axis=1), np.int8([[100, 100]]), np.int8([-56])),
    (function("ones_like"), WHOLE, np.ones_like(WHOLE)),
    (function("nn.relu"), WHOLE, np.maximum(WHOLE, 0)),
    (function("clip_by_value", clip_value_min=0, clip_value_max=1), WHOLE, WHOLE.clip(0, 1)),
    (function("compat.v1.transpose", perm=[0, 2, 1], conjugate=False), X, X.swapaxes(1, 2)),
    (function("linalg.matmul", b=ITSELF, transpose_a=True), X, X.swapaxes(1, 2) @ X),
    (function("nn.log_softmax"), X, LOG_SOFTMAX),
    (
        function("compat.v1.where", x=[[1, 2], [3, 4]], y=[[0, 0], [0, 0]]),
        np.array([True, False]),
        np.int32([[1, 2], [0, 0]]),
    ),
]


@pytest.mark.parametrize(("step", "x", "expected"), TENSORFLOW)
def test_operations_of_tensorflow(step, x, expected):
    path = chain(x, step)
    assert benday.compile(path)(x)[0].dtype == expected.dtype
    assert_matches(path, [x], [expected])


def convolved(x, kernel, margins=(), **options):
    """By PyTorch, with the channels last. `margins` starts with the last spatial axis."""
    x, kernel = torch.tensor(x).movedim(-1, 1), torch.tensor(kernel).movedim((-1, -2), (0, 1))
    convolve = getattr(torch, f"conv{x.ndim - 2}d")
    return convolve(torch.nn.functional.pad(x, margins), kernel, **options).movedim(1, -1).numpy()


IMAGES, KERNEL, POINTS = randn(2, 6, 5, 2), randn(3, 2, 2, 3) / 2, randn(1, 1, 6, 2) / 2
FILTERS, STEPS = KERNEL.tolist(), [1, 2, 1, 1]
STRIDED = convolved(IMAGES, KERNEL, (0, 1, 0, 1), stride=(2, 1))
DILATED = convolved(IMAGES, KERNEL, (1, 1, 2, 2), dilation=2)
BY_CHANNEL = convolved(IMAGES, KERNEL.reshape(3, 2, 1, 6), groups=2)
WINDOWS = np.lib.stride_tricks.sliding_window_view(IMAGES, (2, 3), (1, 2))
VALID = {"strides": [1, 1, 1, 1], "padding": "VALID"}
NODE_OPTIONS = {
    "strides": {"list": {"i": ["1", "2", "1", "1"]}},
    "dilations": {"list": {"i": ["1"] * 4}},
    "padding": {"s": "U0FNRQ=="},
    "explicit_paddings": {"list": {}},
    "use_cudnn_on_gpu": {"b": True},
}


@pytest.mark.parametrize(
    ("step", "x", "expected"),
    [
        (function("nn.conv2d", filters=FILTERS, strides=STEPS, padding="SAME"), IMAGES, STRIDED),
        (graph_node("Conv2D", {"1": FILTERS}, **NODE_OPTIONS), IMAGES, STRIDED),
        (
            function(
                "compat.v1.nn.conv2d",
                filter=FILTERS,
                strides=[1, 1, 2, 1],
                padding="SAME",
                data_format="NCHW",
            ),
            np.moveaxis(IMAGES, 3, 1).copy(),
            np.moveaxis(STRIDED, 3, 1),
        ),
        (function("nn.convolution", filters=FILTERS, dilations=2, padding="SAME"), IMAGES, DILATED),
        (function("nn.atrous_conv2d", filters=FILTERS, rate=2, padding="SAME"), IMAGES, DILATED),
        (
            function("nn.conv1d", filters=FILTERS[0], stride=2, padding="VALID"),
            IMAGES[0],
            convolved(IMAGES[0], KERNEL[0], stride=2),
        ),
        (
            function("nn.conv3d", filters=[FILTERS], strides=[1] * 5, padding="VALID"),
            IMAGES[None],
            convolved(IMAGES[None], KERNEL[None]),
        ),
        (function("nn.depthwise_conv2d", filter=FILTERS, **VALID), IMAGES, BY_CHANNEL),
        (
            function(
                "nn.separable_conv2d",
                depthwise_filter=FILTERS,
                pointwise_filter=POINTS.tolist(),
                **VALID,
            ),
            IMAGES,
            convolved(BY_CHANNEL, POINTS),
        ),
        (
            function("nn.pool", window_shape=[2, 3], pooling_type="MAX"),
            IMAGES,
            WINDOWS.max((4, 5)),
        ),
        (
            function("nn.pool", window_shape=[2, 3], pooling_type="AVG", strides=[2, 1]),
            IMAGES,
            WINDOWS.mean((4, 5))[:, ::2],
        ),
        (function("nn.avg_pool2d", ksize=[2, 3], **VALID), IMAGES, WINDOWS.mean((4, 5))),
    ],
)
def test_windows_of_tensorflow(step, x, expected):
    assert_matches(chain(x, step), [x], [expected])


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (function("nn.conv1d", filters=[[[1.0]] * 3], stride=[2, 1, 1]), "spatial axes alone"),
        (function("nn.conv1d", filters=[[[1.0]] * 2]), "does not divide"),
        (function("nn.conv1d", filters=[[[1.0]] * 3], padding=MARGINS), "padding"),
        (function("nn.pool", window_shape=[1], pooling_type="MAX", dilations=[2]), "dilated"),
        (function("unique"), "TensorFlow's unique is not supported"),
        (graph_node("Relu", leak={"f": 0.5}), "the option leak=0.5 is not supported"),
        (graph_node("Cast", DstT={"type": "DT_HALF"}, Truncate={"b": True}), "Truncate=true"),
        (graph_node("Sum", operands=2), "its axis is computed"),
    ],
)
def test_an_attribute_that_is_not_read_is_refused(step, cause):
    with pytest.raises(benday.Error, match=f'layer "1".*{cause}'):
        benday.compile(chain(X, step))


@pytest.mark.parametrize("module", [None, "builtins", "tensorflow.python.ops.nn_ops"])
def test_log_softmax_of_tensorflow_as_an_activation(module):
    name = "log_softmax_v2"
    spelling = {"module": module, "class_name": "function", "config": name} if module else name
    assert_matches(chain(X, ("Activation", {"activation": spelling}, {})), [X], [LOG_SOFTMAX])


@pytest.mark.parametrize(
    ("kind", "config", "version", "keeps_mask"),
    [
        ("Rescaling", {"scale": 1.0}, "2.15.0", False),
        ("Normalization", {"axis": [], "mean": 0.0, "variance": 1.0}, "2.15.0", False),
        ("Identity", {}, "2.15.0", False),
        ("RandomContrast", {"factor": 0.1}, "2.15.0", True),
        ("ReLU", {}, "2.2.4", True),
        ("ReLU", {}, "2.4.0", False),
        ("ReLU", {}, "2.5.0", True),
    ],
)
def test_which_layers_of_keras_2_keep_a_mask(kind, config, version, keeps_mask):
    ids = np.float32([[1, 0]])
    steps = [
        ("Embedding", {"input_dim": 2, "output_dim": 1, "mask_zero": True}, {}),
        (kind, config, {}),
        ("GlobalAveragePooling1D", {}, {}),
    ]
    path = chain(ids, *steps, weights={"1": [np.float32([[10], [20]])]}, version=version)
    assert benday.compile(path)(ids)[0].item() == (20 if keeps_mask else 15)


def test_a_cast_keeps_a_mask_only_if_it_keeps_the_type():
    def formulas(x):
        masked, pool = layers.Masking()(x), layers.GlobalAveragePooling1D()
        return {dtype: pool(ops.cast(masked, dtype)) for dtype in ["float32", "int32"]}

    assert_as_in_keras(formulas, np.float32([[[4], [0]]]))


def test_softmax_of_tensorflow_2_3_leaves_a_mask_alone():
    x = np.float32([[[1, 2], [0, 0]], [[0, 0], [3, 3]]])
    path = chain(x, ("Masking", {}, {}), ("Softmax", {}, {}), version="2.4.0")
    assert_matches(path, [x], [np.exp(x) / np.exp(x).sum(-1, keepdims=True)])


def test_nan_passes_a_threshold_of_keras_2():
    x = np.float32([[np.nan, 1, 2]])
    (y,) = benday.compile(chain(x, ("ThresholdedReLU", {"theta": 1.0}, {})))(x)
    np.testing.assert_array_equal(y, x * (x > 1))
