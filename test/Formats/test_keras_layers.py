"""Each layer and option, on files that Keras writes, against Keras."""

import keras
import numpy as np
import pytest
from keras import layers, ops

from keras_support import (
    assert_matches,
    check_against_keras,
    layer,
    predict,
    randomize,
    sequential,
    write_h5,
)
from support import converted, randn

each_format = pytest.mark.parametrize("data_format", ["channels_last", "channels_first"])


def check_side_by_side(shape, *branches, declared=None, **options):
    """One model with an output for each branch, since a compilation costs more than a layer."""
    x = keras.Input(declared or shape[1:])
    model = keras.Model(x, [branch(x) for branch in branches])
    check_against_keras(model, randn(*shape) * 2, **options)


def test_every_built_in_activation():
    # The function `threshold` has arguments without defaults, so no layer can use it.
    names = set(dir(keras.activations)) - {"deserialize", "get", "serialize", "threshold"}
    names = sorted(name for name in names if not name.startswith("_"))
    assert len(names) > 25
    check_side_by_side((2, 3, 8), *(layers.Activation(name, name=name) for name in names))


def test_sparsemax_with_ties():
    model = keras.Sequential([keras.Input((5,)), layers.ReLU(), layers.Activation("sparsemax")])
    check_against_keras(model, np.round(randn(20, 5) * 2) / 4, formats=["keras"])


def test_activation_layers():
    check_side_by_side(
        (2, 3, 4, 5),
        layers.ELU(0.4),
        layers.LeakyReLU(),
        layers.LeakyReLU(0.05),
        layers.PReLU(),
        layers.PReLU(shared_axes=[1, 2]),
        layers.ReLU(),
        layers.ReLU(max_value=1.5),
        layers.ReLU(negative_slope=0.2),
        layers.ReLU(threshold=0.7),
        layers.ReLU(max_value=2, negative_slope=0.1, threshold=0.5),
        layers.Softmax(),
        layers.Softmax(axis=1),
        layers.Softmax(axis=[1, 3]),
        lambda x: ops.softmax(x, axis=None),
    )


def test_dense_and_layers_that_act_only_in_training():
    check_side_by_side(
        (2, 3, 4, 5),
        layers.Dense(6, activation="tanh", kernel_regularizer="l2"),
        layers.Dense(1, use_bias=False),
        layers.Dense(3, activation=layers.LeakyReLU(0.1)),
        keras.Sequential([layers.Flatten(), layers.Dense(7, activation="softmax")]),
        layers.Dropout(0.5),
        layers.SpatialDropout2D(0.5),
        layers.AlphaDropout(0.5),
        layers.GaussianDropout(0.5),
        layers.GaussianNoise(1),
        layers.ActivityRegularization(l1=1),
        layers.Identity(),
    )


@each_format
def test_convolutions_2d(data_format):
    def conv(kind, *arguments, **options):
        return kind(*arguments, data_format=data_format, **options)

    check_side_by_side(
        (2, 6, 9, 6),
        conv(layers.Conv2D, 4, (3, 2), activation="relu"),
        conv(layers.Conv2D, 4, (2, 4), padding="same", use_bias=False),
        conv(layers.Conv2D, 3, 3, strides=2, padding="same", activation="softmax"),
        conv(layers.Conv2D, 3, 1, strides=(3, 2), padding="same"),
        conv(layers.Conv2D, 4, 2, dilation_rate=(2, 3), padding="same", groups=2),
        conv(layers.DepthwiseConv2D, 3, strides=2, padding="same", depth_multiplier=2),
        conv(layers.DepthwiseConv2D, (2, 3), dilation_rate=2, use_bias=False),
        conv(layers.SeparableConv2D, 5, 3, padding="same", depth_multiplier=3, activation="elu"),
        conv(layers.Conv2DTranspose, 3, (3, 2), strides=2),
        conv(layers.Conv2DTranspose, 3, (3, 4), strides=2, padding="same"),
        conv(layers.Conv2DTranspose, 2, 2, strides=3),
        conv(layers.Conv2DTranspose, 2, (1, 2), strides=3, padding="same"),
        conv(layers.Conv2DTranspose, 2, 3, dilation_rate=2, padding="same"),
        conv(layers.Conv2DTranspose, 2, 3, strides=3, output_padding=(1, 2)),
        conv(layers.Conv2DTranspose, 2, (3, 4), strides=2, padding="same", output_padding=1),
        formats=["keras" if data_format == "channels_last" else "h5"],
    )


@each_format
def test_one_and_three_dimensions(data_format):
    options = {"data_format": data_format}
    check_side_by_side(
        (2, 8, 6),
        layers.Conv1D(4, 3, strides=2, padding="same", groups=2, **options),
        layers.Conv1D(4, 3, dilation_rate=2, padding="causal", **options),
        layers.DepthwiseConv1D(2, depth_multiplier=2, **options),
        layers.SeparableConv1D(3, 3, padding="same", **options),
        layers.Conv1DTranspose(3, 3, strides=2, padding="same", **options),
        layers.MaxPooling1D(3, 2, "same", **options),
        layers.AveragePooling1D(2, **options),
        layers.GlobalMaxPooling1D(**options),
        layers.GlobalAveragePooling1D(keepdims=True, **options),
        layers.ZeroPadding1D((1, 2), **options),
        layers.Cropping1D((2, 0)),
        layers.UpSampling1D(3),
        formats=["keras"],
    )
    check_side_by_side(
        (1, 3, 4, 5, 3),
        layers.Conv3D(2, 2, padding="same", **options),
        layers.Conv3DTranspose(2, 2, strides=2, **options),
        layers.MaxPooling3D(**options),
        layers.GlobalAveragePooling3D(**options),
        layers.ZeroPadding3D((1, 0, 2), **options),
        layers.Cropping3D(1, **options),
        layers.UpSampling3D((1, 2, 2), **options),
        formats=["h5"],
    )


@each_format
def test_pooling_and_shaping(data_format):
    options = {"data_format": data_format}
    check_side_by_side(
        (2, 5, 7, 9),
        layers.MaxPooling2D(**options),
        layers.MaxPooling2D((3, 2), (2, 1), "same", **options),
        layers.AveragePooling2D((2, 3), 1, **options),
        layers.AveragePooling2D(3, 2, "same", **options),
        layers.GlobalMaxPooling2D(keepdims=True, **options),
        layers.GlobalAveragePooling2D(**options),
        layers.ZeroPadding2D(((1, 2), (0, 3)), **options),
        layers.Cropping2D(((1, 0), (2, 1)), **options),
        layers.UpSampling2D((2, 3), **options),
        layers.UpSampling2D((3, 2), interpolation="bilinear", **options),
        layers.Flatten(**options),
        layers.Reshape((-1, 3, 7)),
        layers.Permute((3, 1, 2)),
        keras.Sequential([layers.GlobalMaxPooling2D(**options), layers.RepeatVector(3)]),
        formats=["keras" if data_format == "channels_first" else "h5"],
    )


def test_normalization():
    check_side_by_side(
        (2, 3, 4, 5),
        layers.BatchNormalization(),
        layers.BatchNormalization(axis=1, epsilon=0.3, center=False),
        layers.BatchNormalization(scale=False),
        layers.LayerNormalization(),
        layers.LayerNormalization(axis=[2, 3], epsilon=0.3, center=False),
        layers.LayerNormalization(axis=[1, 3]),
        layers.LayerNormalization(scale=False),
        layers.LayerNormalization(rms_scaling=True),
        layers.Normalization(),
        layers.Normalization(axis=(1, 3), invert=True),
        layers.Normalization(axis=None),
        layers.Normalization(axis=1, mean=[1, 2, 3], variance=[4, 0.5, 6]),
        layers.Normalization(mean=0.5, variance=2),
        layers.Rescaling(1 / 127.5, -1),
        layers.Rescaling([1, 2, 3, 4, 5.5]),
    )


def test_merging():
    a, b, c = keras.Input((3, 4)), keras.Input((3, 4)), keras.Input((4,))
    kinds = [layers.Add, layers.Average, layers.Maximum, layers.Minimum, layers.Multiply]
    outputs = [kind()([a, b, c]) for kind in kinds] + [
        layers.Subtract()([a, b]),
        layers.Concatenate()([a, b, a]),
        layers.Concatenate(axis=1)([a, b]),
        layers.Dot(1)([a, b]),
        layers.Dot(-1, normalize=True)([a, b]),
        layers.Dot((2, 1))([a, c]),
        layers.Dot(1)([c, c]),
    ]
    inputs = randn(2, 3, 4), randn(2, 3, 4, seed=1), randn(2, 4)
    check_against_keras(keras.Model([a, b, c], outputs), *inputs)


def test_tensor_operations():
    check_side_by_side(
        (2, 4, 6),
        lambda x: (2.0 - x) * x / 3 + x**2,
        lambda x: -ops.abs(x) * ops.array([1.0, 2, 3, 4, 5, 6]),
        lambda x: ops.maximum(ops.exp(x), ops.sqrt(ops.square(x) + 1)),
        lambda x: ops.where(x > 0.5, ops.tanh(x), ops.minimum(x, -0.2)),
        lambda x: ops.clip(x, -1, 0.5) + ops.gelu(x) + ops.softmax(x, axis=1),
        lambda x: ops.cast(x, "int32") * 2.0,
        lambda x: ops.cast(x, "int32") / 4,
        lambda x: ops.mean(x, axis=1) + ops.max(x, axis=(1, 2), keepdims=True)[:, 0],
        lambda x: ops.sum(x > 0, axis=-1),
        lambda x: x[:, -1, ..., ::2, None],
        lambda x: x[:, 1:3, -4:-1],
        lambda x: ops.concatenate([x, x * x], axis=1),
        lambda x: ops.stack([x, -x], axis=2),
        lambda x: ops.squeeze(ops.expand_dims(ops.reshape(x, (-1, 3, 8)), 1), 1),
        lambda x: x @ ops.transpose(x, (0, 2, 1)),
        lambda x: ops.elu(x, 0.5) + ops.leaky_relu(x, 0.1),
        lambda x: ops.pad(x, [(0, 0), (1, 2), (0, 3)]),
        lambda x: ops.split(x, 3, axis=-1),
        lambda x: ops.split(x, [1, 3], axis=1),
    )


def test_further_norms_and_preprocessing():
    check_side_by_side(
        (2, 4, 5, 6),
        layers.GroupNormalization(2),
        layers.GroupNormalization(-1, center=False),
        layers.GroupNormalization(2, axis=1, scale=False),
        layers.RMSNormalization(),
        layers.RMSNormalization(axis=[-2, -1], epsilon=0.1),
        layers.UnitNormalization(),
        layers.UnitNormalization(axis=[1, 2]),
        layers.Resizing(7, 3),
        layers.Resizing(2, 9, data_format="channels_first"),
        lambda x: layers.RandomFlip()(layers.RandomRotation(0.2)(layers.RandomZoom(0.2)(x))),
        lambda x: layers.RandomContrast(0.2)(layers.RandomBrightness(0.2)(x)),
        layers.RandomTranslation(0.2, 0.2),
        formats=["keras"],
    )


def test_attention():
    q, v, k = keras.Input((4, 6)), keras.Input((5, 3)), keras.Input((5, 2))
    seen = keras.Input((4, 5), dtype="bool")
    attention = layers.MultiHeadAttention
    outputs = [
        attention(2, 3)(q, q, use_causal_mask=True),
        attention(3, 2, value_dim=4, use_bias=False, output_shape=(2, 5))(q, v, k),
        attention(2, 3)(q, v, attention_mask=seen),
        attention(2, 3, use_gate=True, sliding_window=2)(query=q, value=q),
        *attention(2, 3, dropout=0.1)(q, v, attention_mask=seen, return_attention_scores=True),
    ]
    mask = randn(2, 4, 5) > 0
    mask[0, 1] = False
    inputs = randn(2, 4, 6), randn(2, 5, 3), randn(2, 5, 2), mask
    check_against_keras(keras.Model([q, v, k, seen], outputs), *inputs)


def test_attention_over_images():
    check_side_by_side(
        (2, 3, 4, 5),
        lambda x: layers.MultiHeadAttention(2, 3)(x, x),
        lambda x: layers.MultiHeadAttention(2, 3, attention_axes=2)(x, x),
        formats=["keras"],
    )


def test_open_sizes():
    x = keras.Input((None, None, 3), name="image")
    y = layers.Conv2D(4, 3, strides=2, padding="same")(x)
    y = layers.MaxPooling2D(3, 2, "same")(y)
    y = layers.Cropping2D(1)(layers.UpSampling2D()(layers.Conv2DTranspose(2, 3, 2, "same")(y)))
    outputs = [y, layers.Reshape((-1, 2))(y), layers.GlobalAveragePooling2D()(y)]
    model = randomize(keras.Model(x, outputs))
    model.save("model.keras")
    for shape in [(1, 8, 11, 3), (3, 9, 6, 3)]:
        assert_matches("model.keras", [randn(*shape)], predict(model, randn(*shape)))
    axes = converted("model.keras").graph.input[0].type.tensor_type.shape.dim
    assert [axis.dim_param for axis in axes] == ["batch", "image_1", "image_2", ""]


def test_bytes_as_input():
    x = keras.Input((4, 4, 3), dtype="uint8")
    model = keras.Model(x, layers.Conv2D(2, 3)(layers.Rescaling(1 / 255)(x)))
    check_against_keras(model, np.arange(0, 240, 5, np.uint8).reshape(1, 4, 4, 3))


def test_integers_stay_integers_and_other_floats_become_float32():
    ids, wide = keras.Input((3,), dtype="int32"), keras.Input((2, 2), dtype="float64")
    outputs = [layers.Concatenate()([ids, layers.Add()([ids, ids])]), layers.Flatten()(wide)]
    inputs = np.int32([[1, 2**24 + 1, -3]]), randn(1, 2, 2).astype(np.float64)
    check_against_keras(keras.Model([ids, wide], outputs), *inputs)


def test_softmax_with_a_mask():
    x, mask = keras.Input((3, 4)), keras.Input((3, 4), dtype="bool")
    model = keras.Model([x, mask], layers.Softmax()(x, mask=mask))
    check_against_keras(model, randn(4, 3, 4), randn(4, 3, 4, seed=1) > 0.5)


def test_a_chain_of_convolutions_is_transposed_only_at_its_ends():
    x = keras.Input((8, 8, 3))
    y = layers.PReLU(shared_axes=[1, 2])(layers.BatchNormalization()(layers.Conv2D(4, 3)(x)))
    z = layers.SeparableConv2D(4, 3, activation="relu")(layers.ZeroPadding2D()(y))
    y = layers.MaxPooling2D()(layers.Concatenate()([layers.Add()([y, z]), y]))
    model = keras.Model(x, layers.Conv2D(2, 1)(layers.UpSampling2D()(y)))
    check_against_keras(model, randn(1, 8, 8, 3), formats=["keras"])

    graph = converted("model.keras").graph
    varying, transposes = {graph.input[0].name}, 0
    for node in graph.node:
        if varying & set(node.input):
            varying |= set(node.output)
            transposes += node.op_type == "Transpose"
    assert transposes == 2


@each_format
def test_adaptive_pools(data_format):
    for shape, sizes in [((2, 7, 7), [1, 3, 9]), ((2, 5, 6, 7), [(3, 4)]), ((1, 4, 5, 6, 3), [2])]:
        kinds = [f"Adaptive{kind}Pooling{len(shape) - 2}D" for kind in ["Average", "Max"]]
        pools = [getattr(layers, kind)(size, data_format) for kind in kinds for size in sizes]
        check_side_by_side(shape, *pools, formats=["keras"])


def test_spectral_normalization():
    wrapped = [layers.Dense(3), layers.Conv1D(2, 2)]
    check_side_by_side((2, 4, 5), *map(layers.SpectralNormalization, wrapped))


def test_reversible_embeddings():
    ids = keras.Input((3,), dtype="int32")
    tables = [
        layers.ReversibleEmbedding(6, 4),
        layers.ReversibleEmbedding(6, 4, tie_weights=False, logit_soft_cap=0.5),
    ]
    model = keras.Model(ids, [table(table(ids), reverse=True) for table in tables])
    check_against_keras(model, np.int32([[0, 5, 2]]))


def test_locally_connected_layers_of_keras_2():
    x, kernel, bias = randn(2, 5, 4, 3), randn(6, 12, 2), randn(2, 3, 2)
    patches = np.lib.stride_tricks.sliding_window_view(x, (2, 2, 3), (1, 2, 3))[:, ::2]
    expected = np.einsum("bpk,pkf->bpf", patches.reshape(2, 6, 12), kernel).reshape(2, 2, 3, 2)
    options = {"filters": 2, "kernel_size": [2, 2], "strides": [2, 1], "batch_input_shape": x.shape}
    config = sequential(layer("LocallyConnected2D", "local", **options))
    assert_matches(write_h5(config, {"local": [kernel, bias]}, "2.4.0"), [x], [expected + bias])
