"""How layers make up a model, and what later stages can do with one."""

import shutil

import keras
import numpy as np
import pytest
from keras import layers

import benday
from keras_support import check_against_keras, predict, randomize
from support import assert_close, randn


def block(name):
    x = keras.Input((4,))
    y = layers.Dense(4)(layers.BatchNormalization()(layers.Dense(4)(x)))
    return keras.Model(x, y, name=name)


def test_nested_and_shared():
    shared, inner, once = layers.Dense(4, activation="tanh"), block("inner"), block("once")
    stack = keras.Sequential([keras.Input((4,)), layers.PReLU(), shared, block("deep")])
    a, b = keras.Input((4,)), keras.Input((4,))
    y = inner(shared(inner(shared(a))))
    model = keras.Model([a, b], [y, stack(stack(b)), layers.Dense(2)(once(y)), inner(b), a])
    check_against_keras(model, randn(3, 4), randn(3, 4, seed=1))


def test_a_layer_in_two_models_within_a_third():
    shared = layers.Dense(4)
    halves = [keras.Sequential([layers.Dense(4), shared]) for _ in range(2)]
    model = keras.Sequential([keras.Input((4,)), keras.Sequential(halves), layers.Dense(4)])
    check_against_keras(model, randn(2, 4))


def test_frozen_layers_change_the_order_of_weights():
    partly, wholly = block("partly"), block("wholly")
    partly.layers[1].trainable = wholly.trainable = False
    model = keras.Sequential([keras.Input((4,)), keras.Sequential([wholly, partly]), block("last")])
    check_against_keras(model, randn(2, 4), formats=["h5"])


@pytest.mark.parametrize("path", ["model.keras", "model.h5"])
def test_a_layer_that_is_thawed_within_a_frozen_model(path):
    base = block("base")
    base.trainable = False
    base.layers[-1].trainable = True
    model = keras.Sequential([keras.Input((4,)), keras.Sequential([base, layers.Dense(4)])])
    check_against_keras(model, randn(2, 4), formats=[path.split(".")[1]])
    trainer = benday.trainer(path, loss="mse", optimizer=benday.ConstSGD(0.5))
    trainer(randn(2, 4), randn(2, 4, seed=1))
    trained = {"/".join(weight.path.split("/")[-2:]) for weight in model.trainable_weights}
    assert set(trainer.weights) == trained


@pytest.mark.parametrize("path", ["model.keras", "model.h5"])
def test_layers_that_agree_in_name_and_values_are_trained_apart(path):
    twins = [keras.Sequential([keras.Input((4,)), layers.Dense(4, name="d")]) for _ in range(2)]
    twins[1].set_weights(twins[0].get_weights())
    model = keras.Sequential([keras.Input((4,)), *twins])
    model.save(path)
    x, target = randn(2, 4), randn(2, 4, seed=1)
    trainer = benday.trainer(path, loss="mse", optimizer=benday.ConstSGD(0.5))
    trainer(x, target)
    keras.ops.mean((model(x) - keras.ops.array(target)) ** 2).backward()
    for weight in model.weights:
        weight.assign((weight.value - 0.5 * weight.value.grad).detach())
    assert_close(trainer(x, target)[1:], predict(model, x))


def test_names_and_dicts():
    inputs = {"z": keras.Input((2, 3), name="z"), "a": keras.Input((3,), name="a")}
    hidden = layers.Dense(4, name="hidden")(inputs["a"])
    y, h = layers.GRU(4, return_state=True, name="gru")(inputs["z"], initial_state=hidden)
    model = randomize(keras.Model(inputs, {"y": y, "h": h, "d": layers.ReLU(name="relu")(y)}))
    model.save("model.keras")
    compiled = benday.compile("model.keras")
    assert [port.name for port in compiled.inputs] == ["a", "z"]
    assert [port.name for port in compiled.outputs] == ["relu", "gru", "gru:1"]
    feeds = {"z": randn(1, 2, 3), "a": randn(1, 3)}
    expected = [y.detach().numpy() for y in keras.tree.flatten(model(feeds))]
    assert_close(compiled.run(feeds), expected)

    inside = benday.compile("model.keras", outputs=["hidden"])
    assert_close(inside.run(feeds), predict(keras.Model(inputs["a"], hidden), feeds["a"]))


@pytest.mark.parametrize(
    ("saved", "name"), [("keras", "M.KERAS"), ("h5", "m.HDF5"), ("h5", "m.keras")]
)
def test_extensions(saved, name):
    model = randomize(block("model"))
    model.save(f"model.{saved}")
    shutil.move(f"model.{saved}", name)
    assert_close(benday.compile(name)(randn(1, 4)), predict(model, randn(1, 4)))


def test_training_follows_keras():
    """A shared layer has one set of weights, and statistics and frozen layers stay as they are."""
    x = keras.Input((6, 3))
    shared = layers.Dense(4, name="shared")
    y = layers.BatchNormalization(name="norm")(layers.Conv1D(4, 3, name="conv")(x))
    y = layers.LSTM(4, name="lstm")(shared(layers.Dense(4, trainable=False, name="frozen")(y)))
    model = randomize(keras.Model(x, shared(y)))
    model.save("model.h5")
    inputs, target = randn(2, 6, 3), randn(2, 4)

    optimizer = benday.SGD({"defaultLearningRate": (0.5, True)})
    trainer = benday.trainer("model.h5", loss="mse", optimizer=optimizer)
    loss, _ = trainer(inputs, target)

    expected = keras.ops.mean((model(inputs) - keras.ops.array(target)) ** 2)
    expected.backward()
    assert_close([loss], [expected.detach().numpy()])
    steps = {
        weight.path.replace("lstm_cell/", ""): (weight.value - 0.5 * weight.value.grad)
        for weight in model.trainable_weights
    }
    assert set(trainer.weights) == set(steps)
    for name, value in steps.items():
        np.testing.assert_allclose(trainer.weights[name], value.detach(), atol=1e-5, err_msg=name)
