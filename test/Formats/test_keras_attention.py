"""The layers of attention beside MultiHeadAttention, and EinsumDense, against Keras."""

import keras
import numpy as np
from keras import layers

import benday
from keras_support import (
    assert_matches,
    check_against_keras,
    functional,
    layer,
    predict,
    randomize,
    write_h5,
)
from support import assert_close, randn

QUERY, VALUE, KEY = randn(2, 3, 4), randn(2, 5, 4), randn(2, 5, 4, seed=1)


def padded(x):
    return np.where(np.arange(x.shape[1])[:, None] < [[[2]], [[9]]], x, 0)


def check_attention(formulas):
    """With and without masks, which reach the layers from Masking."""
    inputs = [keras.Input((None, 4)) for _ in range(3)]
    outputs = formulas(*inputs) + formulas(*(layers.Masking()(x) for x in inputs))
    outputs.append(layers.GlobalAveragePooling1D()(outputs[-1]))
    model = keras.Model(inputs, keras.tree.flatten(outputs))
    check_against_keras(model, padded(QUERY), padded(VALUE), padded(KEY))


def test_attention_of_one_head():
    check_attention(
        lambda q, v, k: [
            layers.Attention()([q, v]),
            layers.Attention(use_scale=True)([q, v, k], return_attention_scores=True),
            layers.Attention(score_mode="concat")([q, v, k]),
            layers.Attention(use_scale=True, score_mode="concat")([v, v], use_causal_mask=True),
            layers.AdditiveAttention(use_scale=False, dropout=0.5)([q, v], use_causal_mask=True),
            layers.AdditiveAttention()([q, v, k]),
        ]
    )


def test_grouped_heads():
    grouped = layers.GroupQueryAttention
    check_attention(
        lambda q, v, k: [
            grouped(3, 4, 1, use_bias=False)(q, v, k, return_attention_scores=True),
            grouped(2, 2, 2, use_gate=True, sliding_window=2)(v, v, use_causal_mask=True),
            grouped(3, 6, 2)(q, v),
        ]
    )


def test_the_causal_option_of_keras_2():
    entries = [
        layer("InputLayer", "x", [], batch_input_shape=[None, 3, 4]),
        layer("Attention", "y", [[["x", 0, 0, {}]] * 2], causal=True, use_scale=True),
    ]
    config = functional(entries, [["x", 0, 0]], [["y", 0, 0]])
    powers = np.tril(np.exp(QUERY @ QUERY.mT / 2))
    expected = powers / powers.sum(-1, keepdims=True) @ QUERY
    assert_matches(write_h5(config, {"y": [np.float32(0.5)]}, "2.4.0"), [QUERY], [expected])


def test_einsum_dense():
    x = keras.Input((3, 4))
    outputs = [
        layers.EinsumDense("abc,cd->abd", (None, 5), "relu", bias_axes="d")(x),
        layers.EinsumDense("abc,cde->abde", (3, 2, 5), bias_axes="be")(x),
        layers.EinsumDense("abc,bcd->ad", 2)(x),
        layers.EinsumDense("...c,dc->...d", 6, bias_axes="d")(x),
        layers.EinsumDense("ab...,bd->ad...", 2, bias_axes="d")(x),
    ]
    outputs.append(layers.LayerNormalization()(layers.Flatten()(outputs[-1])))
    check_against_keras(keras.Model(x, outputs), QUERY)


def test_a_training_step_follows_keras():
    x = keras.Input((3, 4, 2))
    y = layers.Reshape((3, 8))(layers.ConvLSTM1D(2, 3, padding="same", return_sequences=True)(x))
    y = layers.AdditiveAttention()([y, layers.GroupQueryAttention(2, 2, 1)(y, y)])
    model = randomize(keras.Model(x, layers.EinsumDense("abc,bcd->ad", 2, bias_axes="d")(y)))
    model.save("model.keras")
    inputs, target = randn(2, 3, 4, 2), randn(2, 2)
    trainer = benday.trainer("model.keras", loss="mse", optimizer=benday.ConstSGD(0.5))
    trainer(inputs, target)
    model.compile(keras.optimizers.SGD(0.5), "mse")
    model.train_on_batch(inputs, target)
    assert_close(trainer(inputs, target)[1:], predict(model, inputs))
