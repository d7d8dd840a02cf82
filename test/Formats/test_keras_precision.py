"""Policies of 16 bits. benday computes in float32, and gives each result its type in Keras."""

import keras
import numpy as np
import pytest
from keras import layers

import benday
from keras_support import randomize
from support import assert_close, randn


def network(policy):
    x = keras.Input((6, 3))
    y = layers.Conv1D(4, 3, activation=layers.ELU(dtype=policy), dtype=policy)(x)
    y = layers.BatchNormalization(dtype=policy)(y)
    y = layers.Bidirectional(
        layers.GRU(2, return_sequences=True, recurrent_initializer="ones", dtype=policy),
        dtype=policy,
    )(y)
    inner = keras.Sequential([keras.Input((4, 4)), layers.Dense(4, dtype=policy)])
    last = layers.Dense(2, dtype=policy)(layers.Add(dtype=policy)([y, y]))
    return keras.Model(x, [layers.Softmax(dtype="float32")(last), last, inner(y) * y])


def as_float32(tensors):
    return [keras.ops.cast(y, "float32").detach().numpy() for y in tensors]


@pytest.mark.parametrize(
    ("policy", "path"),
    [
        ("mixed_float16", "model.keras"),
        ("float16", "model.h5"),
        ("mixed_bfloat16", "model.h5"),
        ("bfloat16", "model.keras"),
    ],
)
def test_policies(policy, path):
    model, wide, x = randomize(network(policy)), network("float32"), randn(2, 6, 3)
    model.save(path)
    results = benday.compile(path)(x)
    assert [y.dtype.name for y in results] == [y.dtype for y in model.outputs]

    wide.set_weights(as_float32(model.weights))
    assert_close(results[:1], as_float32(wide(x)[:1]))
    # Keras rounds after each of its steps, and so drifts by a few units of the last place.
    unit = 2.0 ** (-8 if "bf" in policy else -11)
    for y, expected in zip(results, as_float32(model(x)), strict=True):
        np.testing.assert_allclose(np.float32(y), expected, atol=16 * unit * abs(expected).max())
