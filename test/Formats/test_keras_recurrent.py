"""Recurrent layers and masks, on files that Keras writes, against Keras."""

import keras
import numpy as np
import pytest
from keras import layers

import benday
from keras_support import assert_matches, check_against_keras, predict, randomize
from support import assert_close, converted, randn, run_onnxruntime

each_kind = pytest.mark.parametrize("kind", [layers.SimpleRNN, layers.GRU, layers.LSTM])
SEQUENCES = {"return_sequences": True}
EVERYTHING = {"return_sequences": True, "return_state": True}
# Gaps at the start, in the middle and at the end, and a row with nothing else.
IDS = np.array([[0, 3, 0, 1, 2], [4, 2, 5, 0, 0], [0, 0, 0, 0, 0]], np.int32)


def model_of(inputs, *outputs):
    return keras.Model(inputs, keras.tree.flatten(outputs))


@each_kind
def test_options(kind):
    x, h = keras.Input((5, 3)), keras.Input((4,))
    states = [h, h * 2] if kind is layers.LSTM else [h]
    model = model_of(
        [x, h],
        kind(4, dropout=0.5)(x),
        kind(4, use_bias=False, unroll=True, **EVERYTHING)(x),
        kind(4, go_backwards=True, **EVERYTHING)(x, initial_state=states),
        kind(4, go_backwards=True, activation="relu")(x),
        layers.Bidirectional(kind(4, **EVERYTHING))(x, initial_state=states + states[::-1]),
    )
    check_against_keras(model, randn(2, 5, 3), randn(2, 4))


def test_activations_and_cells():
    x = keras.Input((5, 3))
    cells = [layers.LSTMCell(4), layers.GRUCell(3), layers.LSTMCell(2)]
    model = model_of(
        x,
        layers.GRU(4, reset_after=False, recurrent_activation="hard_sigmoid")(x),
        layers.LSTM(4, activation="elu", recurrent_activation="hard_sigmoid")(x),
        layers.LSTM(4, activation=None, recurrent_activation="softsign")(x),
        layers.SimpleRNN(4, activation="leaky_relu")(x),
        layers.SimpleRNN(4, activation="linear")(x),
        # ONNX's recurrent operators lack these activations.
        layers.LSTM(4, activation="selu", go_backwards=True, **EVERYTHING)(x),
        layers.GRU(4, activation="gelu")(x),
        layers.GRU(4, activation="silu", reset_after=False)(x),
        layers.SimpleRNN(4, activation="softmax")(x),
        layers.RNN(layers.GRUCell(4), **SEQUENCES)(x),
        layers.RNN(cells, return_state=True)(x),
    )
    check_against_keras(model, randn(2, 5, 3))


def test_the_order_of_steps_and_the_gaps_of_a_mask():
    def summing(**options):
        return layers.SimpleRNN(1, "relu", False, "ones", "ones", **SEQUENCES, **options)

    x = keras.Input((3, 1))
    masked = layers.Masking()(x)
    both = layers.Bidirectional(summing())
    outputs = [summing(go_backwards=True)(x), both(x), summing()(masked), both(masked)]
    keras.Model(x, outputs).save("net.keras")
    rows = np.array([[1, 2, 3], [1, 0, 3]], np.float32)[..., None]
    backwards, two_ways, gaps, two_ways_with_gaps = benday.compile("net.keras")(rows)
    assert backwards[0, :, 0].tolist() == [3, 5, 6]
    assert two_ways[0, :, 1].tolist() == [6, 5, 3]
    assert gaps[1, :, 0].tolist() == [1, 1, 4]
    assert two_ways_with_gaps[1, :, 0].tolist() == [1, 0, 4]


def test_the_order_of_an_lstms_gates():
    model = keras.Sequential([keras.Input((1, 1)), layers.LSTM(1, use_bias=False)])
    model.set_weights([np.array([[1, 3, 4, 2]]), np.zeros((1, 4))])
    x, state = keras.Input((1, 1)), keras.Input((1,))
    keras.Model([x, state], model.layers[0](x, initial_state=[state, state])).save("net.keras")
    (h,) = benday.compile("net.keras")([[[1.0]]], [[1.0]])
    assert h.item() == pytest.approx(0.82202, abs=1e-5)


def test_bidirectional():
    x = keras.Input((5, 3))
    modes = ["sum", "mul", "ave", None]
    backward = layers.LSTM(2, go_backwards=True, **SEQUENCES)
    model = model_of(
        x,
        [layers.Bidirectional(layers.GRU(2, **SEQUENCES), mode)(x) for mode in modes],
        layers.Bidirectional(layers.LSTM(3))(x),
        layers.Bidirectional(layers.GRU(3, **SEQUENCES), backward_layer=backward)(x),
    )
    check_against_keras(model, randn(2, 5, 3))


@each_kind
def test_masked_steps(kind):
    ids, h = keras.Input((5,), dtype="int32"), keras.Input((4,))
    x = layers.Embedding(6, 3, mask_zero=True)(ids)
    states = [h, h * 2] if kind is layers.LSTM else [h]
    model = model_of(
        [ids, h],
        kind(4, **EVERYTHING)(x),
        kind(4, go_backwards=True, **SEQUENCES)(x),
        kind(4, zero_output_for_mask=True)(x),
        kind(4, activation="mish", **EVERYTHING)(x),
        kind(4, **EVERYTHING)(x, initial_state=states, mask=keras.ops.not_equal(ids, 0)),
        kind(4)(x, initial_state=states),
        layers.Bidirectional(kind(4, **EVERYTHING))(x),
        layers.Bidirectional(kind(4))(x),
    )
    check_against_keras(model, IDS, randn(3, 4), formats=["keras"])


@pytest.mark.filterwarnings("ignore:.*mask")
def test_masks_pass_through_layers_as_in_keras():
    a, b = keras.Input((5, 3)), keras.Input((5,))
    x = layers.Masking(-1.0)(a)
    e = layers.Embedding(6, 3, mask_zero=True)(b)
    passing = [layers.Dense(2), layers.Dropout(0.1), layers.LayerNormalization(), layers.ReLU()]
    sources = [
        keras.Sequential(passing)(x),
        layers.TimeDistributed(layers.Dense(2))(layers.GRU(2, **SEQUENCES)(x)),
        layers.Conv1D(2, 1)(x),
        layers.Add()([x, e]),
        layers.Add()([x, a]),
        layers.Multiply()([x, e]),
        layers.Maximum()([x, e]),
        layers.Concatenate()([x, e]),
        layers.Concatenate(axis=1)([x, a]),
        layers.MultiHeadAttention(2, 2)(layers.Dense(2)(x), layers.Dense(2)(e)),
    ]
    outputs = [layers.SimpleRNN(2, **SEQUENCES)(source) for source in sources]
    model = model_of([a, b], x, outputs, sources[5:7], layers.GlobalAveragePooling1D()(x))
    values = randn(3, 5, 3)
    values[0, 2:4] = values[1, 0] = values[2, 4] = values[2, 1, 0] = -1
    check_against_keras(model, values, IDS.astype(np.float32), formats=["keras"])


def test_attention_takes_the_masks_off_its_inputs():
    """So the second block sees every step, while the pool is given its mask by keyword."""
    ids = keras.Input((5,), dtype="int32")
    x = layers.Embedding(6, 4, mask_zero=True)(ids)
    for _ in range(2):
        dropped = layers.Dropout(0.1)(x)
        x = layers.LayerNormalization()(
            layers.Add()([x, layers.MultiHeadAttention(2, 2)(dropped, dropped)])
        )
    check_against_keras(keras.Model(ids, [x, layers.GlobalAveragePooling1D()(x)]), IDS[:2])


def test_time_distributed():
    x = keras.Input((None, 4, 4, 2))
    frame = keras.Sequential([layers.Conv2D(3, 3), layers.BatchNormalization(), layers.Flatten()])
    pooled = layers.TimeDistributed(layers.GlobalMaxPooling2D())(x)
    model = model_of(x, layers.LSTM(2)(layers.TimeDistributed(frame)(x)), pooled)
    check_against_keras(model, randn(2, 3, 4, 4, 2))


def test_time_may_be_left_to_run_time():
    stack = [layers.LSTM(4, **SEQUENCES), layers.TimeDistributed(layers.Dense(2))]
    model = randomize(keras.Sequential([keras.Input((None, 3), name="x"), *stack]))
    model.save("model.keras")
    compiled = benday.compile("model.keras", shapes={"x": (2, "steps:16", 3)})
    assert compiled.outputs[0].shape == (2, "steps:16", 2)
    for steps in [1, 7]:
        assert_close(compiled(randn(2, steps, 3)), predict(model, randn(2, steps, 3)))


def test_stateful_layers_stream_and_convert():
    model = keras.Sequential(
        [
            keras.Input(batch_shape=(2, 3, 4), name="x"),
            layers.Masking(),
            layers.LSTM(5, stateful=True, name="lstm", **SEQUENCES),
            layers.Conv1D(3, 1),
            layers.Bidirectional(layers.GRU(2, stateful=True), name="both"),
        ]
    )
    randomize(model).save("model.keras")
    stream = benday.compile("model.keras").stream()
    standard = converted("model.keras")
    names = ["lstm/h", "lstm/c", "both/forward/h", "both/backward/h"]
    assert [value.name for value in standard.graph.input] == ["x", *names]
    assert [value.name for value in standard.graph.output[1:]] == [f"{n}_next" for n in names]

    states = [np.zeros((1, 2, size), np.float32) for size in [5, 5, 2, 2]]
    for step in range(3):
        chunk = randn(2, 3, 4, seed=step)
        chunk[0, step] = 0
        expected = predict(model, chunk)
        assert_close(stream(chunk), expected)
        y, *states = run_onnxruntime(standard, x=chunk, **dict(zip(names, states, strict=True)))
        assert_close([y], expected)


def test_a_given_state_replaces_the_kept_one():
    x, h = keras.Input(batch_shape=(1, 3, 2)), keras.Input(batch_shape=(1, 4))
    model = randomize(keras.Model([x, h], layers.GRU(4, stateful=True)(x, initial_state=h)))
    model.save("model.h5")
    stream = benday.compile("model.h5").stream()
    for step in range(2):
        inputs = randn(1, 3, 2, seed=step), randn(1, 4, seed=step)
        assert_close(stream(*inputs), predict(model, *inputs))
    assert_matches("model.h5", inputs, predict(model, *inputs))


def test_carrying_every_state_gives_the_whole_sequence():
    stack = [layers.GRU(4, **SEQUENCES), layers.LSTM(3, **SEQUENCES), layers.Dense(2)]
    model = randomize(keras.Sequential([keras.Input((None, 3)), *stack]))
    model.save("model.h5")
    stream, x = benday.compile("model.h5", carry=True).stream(), randn(1, 6, 3)
    chunks = [stream(chunk)[0] for chunk in np.split(x, 3, axis=1)]
    assert_close([np.concatenate(chunks, axis=1)], predict(model, x))


def test_convolutional_lstms():
    x = keras.Input((None, 5, 6, 2))
    y, h, c = layers.ConvLSTM2D(3, (2, 3), padding="same", return_state=True, **SEQUENCES)(x)
    outputs = [
        y,
        layers.ConvLSTM2D(3, 3, padding="same", activation="softmax")(y, initial_state=[h, c]),
        layers.ConvLSTM2D(2, 2, strides=2, go_backwards=True, use_bias=False, **SEQUENCES)(x),
        layers.ConvLSTM2D(2, (2, 1), dilation_rate=2, data_format="channels_first")(x),
        layers.Bidirectional(layers.ConvLSTM2D(2, 3, **SEQUENCES))(x),
        layers.ConvLSTM1D(2, 3, recurrent_activation="hard_sigmoid")(x[..., 0]),
        layers.ConvLSTM3D(2, 2)(x[..., None]),
    ]
    check_against_keras(keras.Model(x, outputs), randn(2, 4, 5, 6, 2))


def test_a_convolutional_lstm_with_a_mask():
    x, mask = keras.Input((4, 5, 2)), keras.Input((4,), dtype="bool")
    outputs = [
        layers.ConvLSTM1D(3, 2, **SEQUENCES)(x, mask=mask),
        layers.ConvLSTM1D(3, 2, go_backwards=True)(x, mask=mask),
        layers.ConvLSTM1D(3, 2, zero_output_for_mask=True, **SEQUENCES)(x, mask=mask),
    ]
    counts = np.array([[0, 1, 0, 1], [1, 1, 1, 0]], bool)
    check_against_keras(keras.Model([x, mask], outputs), randn(2, 4, 5, 2), counts, formats=["h5"])


def test_a_stateful_convolutional_lstm():
    start = keras.Input(batch_shape=(2, 3, 5, 2), name="x")
    model = keras.Sequential([start, layers.ConvLSTM1D(3, 2, stateful=True, name="cell")])
    randomize(model).save("model.keras")
    stream = benday.compile("model.keras").stream()
    for step in range(3):
        chunk = randn(2, 3, 5, 2, seed=step)
        assert_close(stream(chunk), predict(model, chunk))
    assert [value.name for value in converted("model.keras").graph.input] == [
        "x",
        "cell/h",
        "cell/c",
    ]
