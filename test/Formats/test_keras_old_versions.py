"""Files laid out as Keras 1 and 2 wrote them, against NumPy."""

import io
import json
import zipfile

import h5py
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import benday
from keras_support import assert_matches, functional, layer, sequential, write_h5
from support import assert_close, randn


def first(kind, name, shape, **config):
    return layer(kind, name, batch_input_shape=[None, *shape], **config)


def source(name, *shape):
    return layer("InputLayer", name, [], batch_input_shape=[None, *shape], dtype="float32")


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def hard_sigmoid(x):
    return np.clip(0.2 * x + 0.5, 0, 1)


def correlate(x, kernel):
    windows = sliding_window_view(x, kernel.shape[:2], axis=(1, 2))
    return np.einsum("nhwcij,ijco->nhwo", windows, kernel)


def lstm(x, w, u, b, gate):
    h = c = np.zeros((len(x), len(u)), np.float32)
    for step in x.swapaxes(0, 1):
        i, f, g, o = np.split(step @ w + h @ u + b, 4, axis=1)
        c = gate(f) * c + gate(i) * np.tanh(g)
        h = gate(o) * np.tanh(c)
    return h


def gru(x, w, u, b, gate, inner_bias=None):
    h = np.zeros((len(x), len(u)), np.float32)
    for step in x.swapaxes(0, 1):
        xz, xr, xn = np.split(step @ w + b, 3, axis=1)
        hz, hr, hn = np.split(h @ u + (0 if inner_bias is None else inner_bias), 3, axis=1)
        z, r = gate(xz + hz), gate(xr + hr)
        past = (r * h) @ np.split(u, 3, axis=1)[2] if inner_bias is None else r * hn
        h = z * h + (1 - z) * np.tanh(xn + past)
    return h


@pytest.mark.parametrize(
    ("version", "expected"), [("1.2.2", 0.7), ("2.15.0", 0.7), ("3.0.0", 2 / 3)]
)
def test_hard_sigmoid_goes_by_the_version(version, expected):
    config = sequential(first("Activation", "a", [1], activation="hard_sigmoid"))
    model = benday.compile(write_h5(config, {"a": []}, version))
    assert model.inputs[0].name == "a_input"
    assert model(np.ones((1, 1), np.float32))[0] == pytest.approx(expected)


def test_keras_1_convolutions():
    x, kernel, bias, line = randn(2, 7, 6, 3), randn(3, 2, 3, 4), randn(4), randn(2, 1, 4, 5)
    statistics = [randn(4, seed=1), randn(4, seed=2), randn(4, seed=3), randn(4, seed=4) ** 2]
    window = {"border_mode": "valid", "dim_ordering": "tf"}
    config = sequential(
        first("Convolution2D", "conv", [7, 6, 3], nb_filter=4, nb_row=3, nb_col=2, **window),
        layer("BatchNormalization", "norm", mode=0, axis=-1, epsilon=0.01, momentum=0.9),
        layer("ZeroPadding2D", "pad", padding=[1, 0, 0, 2], dim_ordering="tf"),
        layer("Reshape", "rows", target_shape=[42, 4]),
        layer(
            "Convolution1D", "line", nb_filter=5, filter_length=2, subsample_length=2, bias=False
        ),
        layer("MaxPooling1D", "pool", pool_length=3, stride=3, border_mode="valid"),
        layer("Dropout", "drop", p=0.5),
        layer("ThresholdedReLU", "above", theta=0.5),
    )
    y = correlate(x, kernel) + bias
    y = (y - statistics[2]) / np.sqrt(statistics[3] + 0.01) * statistics[0] + statistics[1]
    y = np.pad(y, [(0, 0), (1, 0), (0, 2), (0, 0)]).reshape(2, 42, 1, 4)
    y = correlate(y, line)[:, ::2].reshape(2, 7, 3, 5).max(2)
    for stored in [line, line.transpose(3, 2, 0, 1)]:
        weights = {"conv": [kernel, bias], "norm": statistics, "line": [stored]}
        assert_matches(write_h5(config, weights, "1.2.2"), [x], [np.where(y > 0.5, y, 0)])


def test_keras_1_deconvolution():
    x, kernel = randn(1, 3, 3, 2), randn(3, 3, 2, 4)
    options = {"nb_filter": 4, "nb_row": 3, "nb_col": 3, "subsample": [2, 2], "bias": False}
    options |= {"border_mode": "same", "dim_ordering": "tf", "output_shape": [None, 6, 6, 4]}
    y = np.zeros((1, 7, 7, 4), np.float32)
    for i, j in np.ndindex(3, 3):
        y[:, i : i + 5 : 2, j : j + 5 : 2] += x @ kernel[i, j]
    config = sequential(first("Deconvolution2D", "up", [3, 3, 2], **options))
    assert_matches(write_h5(config, {"up": [kernel]}, "1.2.2"), [x], [y[:, :6, :6]])


@pytest.mark.parametrize("consume_less", ["cpu", "gpu"])
@pytest.mark.parametrize(("kind", "order"), [("LSTM", [0, 2, 1, 3]), ("GRU", [0, 1, 2])])
def test_keras_1_recurrent(kind, order, consume_less):
    x, width = randn(2, 5, 3), 4 * len(order)
    whole = [randn(3, width), randn(4, width), randn(width)]
    separate = [np.split(array, len(order), axis=-1)[gate] for gate in order for array in whole]
    options = {"output_dim": 4, "inner_activation": "hard_sigmoid", "activation": "tanh"}
    options |= {"consume_less": consume_less, "input_dim": 3, "init": "uniform", "dropout_W": 0.1}
    config = sequential(first(kind, "rnn", [5, 3], **options))
    path = write_h5(config, {"rnn": whole if consume_less == "gpu" else separate}, "1.2.2")
    assert_matches(path, [x], [(lstm if kind == "LSTM" else gru)(x, *whole, hard_sigmoid)])


def test_keras_1_merge_of_branches():
    branches = [sequential(first("Dense", name, [3], output_dim=2, bias=False)) for name in "ab"]
    config = sequential(
        layer("Merge", "merge", mode="concat", mode_type="raw", concat_axis=-1, layers=branches),
        layer("Dense", "top", output_dim=1, bias=False, activation="linear"),
    )
    a, b, top = randn(3, 2), randn(3, 2, seed=1), randn(4, 1)
    x, y = randn(2, 3), randn(2, 3, seed=1)
    path = write_h5(config, {"a": [a], "b": [b], "merge": [], "top": [top]}, "1.2.2")
    assert_matches(path, [x, y], [np.hstack([x @ a, y @ b]) @ top])


def test_theano_flips_kernels():
    x, kernel = randn(1, 5, 5, 2), randn(3, 2, 2, 3)
    config = sequential(
        first("Conv2D", "c", [5, 5, 2], filters=3, kernel_size=[3, 2], use_bias=False)
    )
    path = write_h5(config, {"c": [kernel]}, "2.0.8", backend="theano")
    assert_matches(path, [x], [correlate(x, kernel[::-1, ::-1])])


def test_cudnn_layers():
    def as_cudnn(kernel):
        blocks = np.split(kernel, kernel.shape[1] // 4, axis=1)
        return np.hstack([block.T.reshape(block.shape) for block in blocks])

    x = randn(2, 5, 3)
    w, u, b = randn(3, 16), randn(4, 16), randn(2, 16)
    config = sequential(first("CuDNNLSTM", "rnn", [5, 3], units=4))
    path = write_h5(config, {"rnn": [as_cudnn(w), as_cudnn(u), b.ravel()]}, "2.2.4")
    assert_matches(path, [x], [lstm(x, w, u, b.sum(0), sigmoid)])

    w, u, b = w[:, :12], u[:, :12], b[:, :12]
    config = sequential(first("CuDNNGRU", "rnn", [5, 3], units=4))
    path = write_h5(config, {"rnn": [as_cudnn(w), as_cudnn(u), b.ravel()]}, "2.2.4")
    assert_matches(path, [x], [gru(x, w, u, b[0], sigmoid, inner_bias=b[1])])


@pytest.mark.parametrize(
    ("version", "expected"),
    [("2.2.4", [[1, 4], [1, 3], [4, 3]]), ("2.8.0", [[1, 4], [0, 0], [4, 3]])],
)
def test_masked_steps_of_a_bidirectional(version, expected):
    """The cell adds up its inputs."""
    cell = layer("SimpleRNN", "sum", units=1, activation="linear", use_bias=False)
    cell["config"]["return_sequences"] = True
    config = sequential(
        first("Masking", "mask", [3, 1], mask_value=0),
        layer("Bidirectional", "both", layer=cell, merge_mode="concat"),
    )
    path = write_h5(config, {"both": [np.ones((1, 1), np.float32)] * 4}, version)
    assert_matches(path, [np.float32([[[1], [0], [3]]])], [np.float32([expected])])


def test_keras_2_keeps_the_steps_that_all_masks_keep():
    layers = [
        source("a", 3, 1),
        source("b", 3, 1),
        layer("Masking", "mask", [[["a", 0, 0, {}]], [["b", 0, 0, {}]]]),
        layer("Add", "add", [[["mask", 0, 0, {}], ["mask", 1, 0, {}]]]),
        layer("GlobalAveragePooling1D", "mean", [[["add", 0, 0, {}]]]),
    ]
    config = functional(layers, [["a", 0, 0], ["b", 0, 0]], [["mean", 0, 0]])
    inputs = np.float32([[[1], [0], [3]]]), np.float32([[[0], [5], [4]]])
    assert_matches(write_h5(config, {}, "2.10.0"), inputs, [np.float32([[7]])])


def test_time_major():
    x, weights = randn(5, 2, 3), [randn(3, 16), randn(4, 16), randn(16)]
    options = {"units": 4, "time_major": True, "recurrent_activation": "sigmoid"}
    path = write_h5(sequential(first("LSTM", "rnn", [2, 3], **options)), {"rnn": weights}, "2.4.0")
    assert_matches(path, [x], [lstm(x.swapaxes(0, 1), *weights, sigmoid)])


@pytest.mark.parametrize(
    ("version", "expected"), [("2.2.4", [0, 2, 4, 4]), ("2.6.0", [0, 1, 3, 4])]
)
def test_bilinear_upsampling(version, expected):
    config = sequential(
        first("UpSampling2D", "up", [1, 2, 1], size=[1, 2], interpolation="bilinear")
    )
    x, y = np.float32([0, 4]).reshape(1, 1, 2, 1), np.float32(expected).reshape(1, 1, 4, 1)
    assert_matches(write_h5(config, {}, version), [x], [y])


def test_average_pooling_leaves_uneven_padding_out():
    config = sequential(
        first("AveragePooling1D", "p", [4, 1], pool_size=[3], strides=[2], padding="same")
    )
    x, y = np.float32([[[1], [2], [6], [10]]]), np.float32([[[3], [8]]])
    assert_matches(write_h5(config, {}, "2.6.0"), [x], [y])


def test_nested_model_called_twice():
    """Its calls count from 1, and its statistics come after all its trainable weights."""
    inner = [
        source("i", 2),
        layer("BatchNormalization", "norm", [[["i", 0, 0, {}]]], axis=[1], epsilon=0.5),
        layer("Dense", "dense", [[["norm", 0, 0, {}]]], units=2),
    ]
    calls = [[["x", 0, 0, {}]], [["inner", 1, 0, {}]]]
    nested = functional(inner, [["i", 0, 0]], [["dense", 0, 0]], "inner", calls)
    config = functional([source("x", 2), nested], [["x", 0, 0]], [["inner", 2, 0], ["inner", 1, 0]])
    gamma, beta, bias, mean, root = (randn(2, seed=seed) for seed in range(5))
    kernel, x = randn(2, 2), randn(3, 2)

    def apply(x):
        return ((x - mean) / np.sqrt(root**2 + 0.5) * gamma + beta) @ kernel + bias

    path = write_h5(config, {"inner": [gamma, beta, kernel, bias, mean, root**2]}, "2.2.4")
    assert_matches(path, [x], [apply(apply(x)), apply(x)])


def test_operations_of_tensorflow():
    def operation(name, function, call):
        return layer("TFOpLambda", name, [call], function=function)

    rows = {"start": None, "stop": None, "step": None}
    spec = {"class_name": "__tuple__", "items": [rows, {"start": 1, "stop": None, "step": None}]}
    product = {"op": "Mul", "input": ["a", "b"], "attr": {"T": {"type": "DT_FLOAT"}}}
    layers = [
        source("x", 3),
        operation("half", "math.truediv", ["x", 0, 0, {"y": 2.0, "name": None}]),
        operation("sum", "__operators__.add", ["half", 0, 0, {"y": ["x", 0, 0], "name": None}]),
        operation("rest", "math.subtract", ["_CONSTANT_VALUE", -1, 1.0, {"y": ["sum", 0, 0]}]),
        operation("both", "concat", [["rest", 0, 0, {"axis": 1}], ["x", 0, 0, {"axis": 1}]]),
        layer("SlicingOpLambda", "cut", [["both", 0, 0, {"slice_spec": spec}]], function="getitem"),
        operation("mean", "math.reduce_mean", ["cut", 0, 0, {"axis": -1, "keepdims": True}]),
        layer(
            "TensorFlowOpLayer", "op", [[["mean", 0, 0, {}]]], node_def=product, constants={"0": 3}
        ),
    ]
    x = randn(2, 3)
    expected = 3 * np.hstack([1 - 1.5 * x, x])[:, 1:].mean(-1, keepdims=True)
    config = functional(layers, [["x", 0, 0]], [["op", 0, 0]])
    assert_matches(write_h5(config, {}, "2.9.0"), [x], [expected])


def test_long_lists_half_precision_and_special_numbers():
    config = sequential(first("Dense", "d", [3], units=2), layer("ReLU", "r", max_value=np.inf))
    x, kernel, bias = randn(2, 3), randn(3, 2).astype(np.float16), randn(2)
    with h5py.File(write_h5(config, {"d": [kernel, bias]}, "2.3.1"), "a") as file:
        group = file["model_weights/d"]
        names = group.attrs.pop("weight_names")
        group.attrs["weight_names0"], group.attrs["weight_names1"] = names[:1], names[1:]
        del group[names[1]]
        group.create_dataset(names[1], data=bias.astype(">f8"), compression="gzip")
    assert_close(benday.compile("model.h5")(x), [np.maximum(x @ kernel + bias, 0)])


@pytest.mark.parametrize(
    ("version", "groups"),
    [
        (
            "2.13.1",
            ["_layer_checkpoint_dependencies/dense", "_layer_checkpoint_dependencies/dense_2"],
        ),
        (
            "2.14.0",
            ["_layer_checkpoint_dependencies/dense", "_layer_checkpoint_dependencies/dense_1"],
        ),
        ("2.15.0", ["layers/dense", "layers/dense_1"]),
        ("2.15.0", ["layers\\dense", "layers\\dense_1"]),
    ],
)
def test_archives_of_keras_2(version, groups):
    dense = {"units": 3, "use_bias": False}
    layers = [first("Dense", "dense_1", [3], **dense), layer("Dense", "dense", **dense)]
    x, kernels, weights = randn(2, 3), [randn(3, 3), randn(3, 3, seed=1)], io.BytesIO()
    with h5py.File(weights, "w") as file:
        for group, kernel in zip(groups, kernels, strict=True):
            file[f"{group}/vars/0"] = kernel
    with zipfile.ZipFile("model.keras", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("metadata.json", json.dumps({"keras_version": version}))
        archive.writestr("config.json", json.dumps(layer("Sequential", "model", layers=layers)))
        archive.writestr("model.weights.h5", weights.getvalue())
    assert_close(benday.compile("model.keras")(x), [x @ kernels[0] @ kernels[1]])
