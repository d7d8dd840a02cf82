"""In every format, `outputs=` gets round a layer that it does not need."""

import pickle

import keras
import numpy as np
import pytest
from keras import layers

import benday
import ncnn_files
import tflite_files
from keras_support import predict, randomize
from support import assert_close, execute, randn, refusal


@pytest.mark.parametrize("path", ["model.keras", "model.h5"])
def test_keras(path):
    x = keras.Input((4, 4, 3))
    early = layers.Dense(3, name="early")(x)
    inner = keras.Sequential([layers.Dense(3), layers.Lambda(lambda x: x + 1, name="code")])
    coded = layers.Dense(2, name="late")(inner(early))
    resized = layers.UpSampling2D(interpolation="lanczos3", name="odd")(early)
    beside = layers.Dense(2, name="beside")(early)
    randomize(keras.Model(x, [coded, resized, beside])).save(path)

    image = randn(2, 4, 4, 3)
    model = pickle.loads(pickle.dumps(benday.compile(path, outputs=["early", "beside"])))
    assert_close(model(image), predict(keras.Model(x, [early, beside]), image))
    with pytest.raises(benday.Error, match=r'^model\.\w+: layer "code" \(Lambda\)[^\n]*$'):
        benday.compile(path, outputs=["late"])
    assert "2 layers cannot be read" in refusal("convert", path, "-o", "model.onnx")
    unsupported = execute("benday", "inspect", path).split("unsupported:")[1]
    assert '"code"' in unsupported
    assert "lanczos3" in unsupported


def test_keras_sequential():
    stack = [layers.Dense(3, name="early"), layers.Lambda(lambda x: x + 1), layers.Dense(2)]
    model = randomize(keras.Sequential([keras.Input((4,)), *stack]))
    model.save("model.keras")
    x = randn(2, 4)
    assert_close(benday.compile("model.keras", outputs=["early"])(x), predict(stack[0], x))


@pytest.mark.parametrize("own_weights", [[], [ncnn_files.raw(5)]])
def test_ncnn(own_weights):
    x, first, second = randn(3), randn(3, 3) / 2, randn(2, 3) / 2
    net = ncnn_files.Net()
    early = net.add("InnerProduct 0=3 2=9", x, weights=[ncnn_files.flagged(3, 3)])
    left, right = net.add("Split", early, outputs=2)
    late = net.add("ReLU", net.add("Mystery", left, weights=own_weights))
    beside = net.add("InnerProduct 0=2 2=6", right, weights=[ncnn_files.flagged(2, 3)])
    path = net.write()

    assert_close(benday.compile(path, outputs=[early])(x), [first @ x])
    for lost in [None, [late], *[[beside]] * len(own_weights)]:
        with pytest.raises(benday.Error, match=r"\(Mystery\): benday has no such type"):
            benday.compile(path, outputs=lost)
    if not own_weights:
        assert_close(benday.compile(path, outputs=[beside])(x), [second @ first @ x])


def test_ncnn_head_that_the_shape_does_not_fit():
    net = ncnn_files.Net()
    features = net.add("ReLU", (3,))
    net.add("InnerProduct 0=2 2=6", features, weights=[ncnn_files.flagged(2, 3)])
    x = randn(5)
    assert_close(benday.compile(net.write(), outputs=[features])(x), [np.maximum(x, 0)])
    with pytest.raises(benday.Error, match="check the shapes of the inputs"):
        benday.compile(net.write())(x)


def test_tflite():
    net = tflite_files.Net()
    early = net.op("RELU", net.input(3), name="early")
    net.op("TANH", net.op("MyLayer", early, custom=b""), name="late")
    net.op("ADD", early, early, activation=tflite_files.TANH, name="odd")
    net.op("NEG", early, name="beside")
    path, x = net.save(), randn(3)
    assert_close(benday.compile(path, outputs=["beside"])(x), [-np.maximum(x, 0)])
    for lost, cause in ("late", r"MyLayer \(custom\) is not supported"), ("odd", "activation is 4"):
        with pytest.raises(benday.Error, match=cause):
            benday.compile(path, outputs=[lost])
