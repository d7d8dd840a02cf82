"""Each kind of recurrent layer, its outputs and its gradients."""

import numpy as np
import pytest

import benday
from recurrent_reference import layer, lod_lstm
from support import assert_close, randn, run_onnxruntime

STATES = "B", "initial_h", "initial_c"
KINDS = ["RNN", "GRU", "LSTM"]
RAGGED_INPUTS = "X", "sequence_lens"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("hidden", [1, 7, 17, 99])
def test_sizes(kind, hidden):
    layer(kind, 3, 5, 7, hidden, extras=STATES, direction="bidirectional").check()


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("LSTM", {"extras": (*STATES, "P"), "direction": "reverse"}),
        ("LSTM", {"extras": ("P",), "input_forget": 1, "clip": 0.8}),
        ("LSTM", {"extras": STATES, "layout": 1, "direction": "bidirectional"}),
        ("LSTM", {"extras": (*STATES, "P"), "Wr": 3, "direction": "bidirectional"}),
        ("LSTM", {"extras": (*STATES, "mask"), "Wr": 9, "layout": 1}),
        ("LSTM", {"extras": (*STATES, "mask"), "masked_output": "last", "direction": "reverse"}),
        ("GRU", {"extras": ("B", "initial_h"), "linear_before_reset": 1}),
        ("GRU", {"extras": ("B", "mask"), "masked_output": "last"}),
        ("RNN", {"extras": ("mask",), "direction": "bidirectional"}),
    ],
)
@pytest.mark.parametrize("lengths", [None, [2, 6, 0, 5, 2], [3, 4]], ids=["dense", "five", "two"])
def test_options(kind, options, lengths):
    node = layer(kind, 4, 6, len(lengths or "abc"), 5, sequence_lens=lengths, **options)
    node.check(RAGGED_INPUTS if lengths else ("X", "W", "R"))


@pytest.mark.parametrize("kind", KINDS)
def test_the_reference_agrees_with_onnx_runtime(kind):
    options = {"extras": (*STATES, "P"), "direction": "bidirectional", "sequence_lens": [2, 6, 5]}
    node = layer(kind, 4, 6, 3, 5, **options)
    assert_close(node.expected()[0], run_onnxruntime(node.model(), X=node.operands["X"]))


@pytest.mark.parametrize("threads", [1, 2])
def test_every_count_of_live_rows(threads):
    lengths = np.random.default_rng(0).permutation(34)
    node = layer("LSTM", 5, 33, 34, 64, extras=STATES, sequence_lens=lengths, direction="reverse")
    node.check(RAGGED_INPUTS, threads=threads)


@pytest.mark.parametrize(("features", "lengths"), [(3, [1, 4, 2]), (5, [1, 2])])
def test_padding_is_never_read(features, lengths):
    node = layer("GRU", features, 4, len(lengths), 5, sequence_lens=lengths)
    x = node.operands["X"].copy()
    x[1:, 0] = x[2:, -1] = np.nan
    outputs, gradients = node.expected()
    assert_close(benday.compile(node.model())(x), outputs)
    model = benday.compile(node.model(loss=True), loss="loss", wrt=list(gradients))
    assert_close(model(x)[1:], list(gradients.values()))


@pytest.mark.parametrize("axis", [0, 1], ids=["time", "batch"])
def test_lengths_with_an_open_axis(axis):
    node = layer("LSTM", 3, 9, 9, 6, extras=("B", "P"), sequence_lens=[9] * 9, direction="reverse")
    open_axes = {"X": {axis: "n"}, "sequence_lens": {0: "n"} if axis else {}}
    shapes = {"X": ("n:9", 9, 3) if axis == 0 else (9, "n:9", 3)}
    model = benday.compile(node.model(RAGGED_INPUTS, open_axes), shapes=shapes)
    source = node.model(RAGGED_INPUTS, open_axes, loss=True)
    backward = benday.compile(source, shapes=shapes, loss="loss", wrt=["X", "W", "R", "B", "P"])
    assert "n:9" in model.outputs[0].shape
    for size in 9, 0, 1, 4:
        x = randn(size, 9, 3) if axis == 0 else randn(9, size, 3)
        lengths = np.random.default_rng(size).integers(len(x) + 1, size=x.shape[1], dtype=np.int32)
        outputs, gradients = node.expected(X=x, sequence_lens=lengths)
        assert_close(model(x, lengths), outputs)
        assert_close(backward(x, lengths)[1:], list(gradients.values()))


@pytest.mark.parametrize(
    ("offsets", "hidden", "options"),
    [
        ([0, 2, 5, 6], 4, {}),
        ([0, 2, 5, 6], 7, {"is_reverse": 1, "has_states": True}),
        ([0, 0, 3, 3, 10, 17, 18], 17, {"use_peepholes": 1, "has_states": True}),
        ([0, 9], 1, {"use_peepholes": 1, "is_reverse": 1}),
        ([0, 3, 4], 5, {"cell_activation": "identity", "candidate_activation": "relu"}),
        ([0, 3, 4], 5, {"gate_activation": "tanh_v2", "cell_activation": "sigmoid"}),
    ],
)
def test_lod_lstm(offsets, hidden, options):
    lod_lstm(offsets, hidden, **options).check(("X", "Offsets"))


def test_lod_lstm_from_the_builder_takes_any_offsets():
    node = lod_lstm([0, 1, 2, 3], 6, use_peepholes=1, is_reverse=1)
    builder = benday.Builder()
    ids = [builder.addInputTensor("FLOAT", [-1, 24], "x"), builder.addInputTensor("INT64", [4])]
    ids += [builder.addInitializedInputTensor(node.operands[name]) for name in ("Weight", "Bias")]
    for output in builder.aiBenday.lodlstm(ids, use_peepholes=1, is_reverse=1):
        builder.addOutputTensor(output)
    model = benday.compile(builder.getModelProto(), shapes={"x": ("rows:40", 24)})
    assert model.outputs[1].shape == ("rows:40", 6)
    for offsets in np.array([[0, 30, 31, 40], [0, 0, 0, 0], [0, 1, 7, 7]]):
        x = randn(offsets[-1], 24)
        assert_close(model(x, offsets), node.expected(X=x, Offsets=offsets)[0])


@pytest.mark.parametrize(
    ("offsets", "message"),
    [
        ([0, 4, 2, 6], "fall"),
        ([0, 2**62, -(2**62), 6], "fall"),
        ([0, 2, 5, 7], "end at the number of rows"),
        ([0, 2, 5, 5], "end at the number of rows"),
        ([-1, 2, 5, 6], "start at 0"),
    ],
)
def test_bad_offsets_leave_the_state_alone(offsets, message):
    node = lod_lstm([0, 2, 5, 6], 3)
    stream = benday.compile(node.model(("X", "Offsets")), carry=True).stream()
    x = node.operands["X"]
    hidden, cell = stream(x, node.operands["Offsets"])
    with pytest.raises(benday.Error, match=f'"rnn".*{message}'):
        stream(x, np.array(offsets))
    np.testing.assert_equal(stream.state, {"rnn/h": hidden[[1, 4, 5]], "rnn/c": cell[[1, 4, 5]]})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"C0": None}, "H0 but no C0"),
        ({"Bias": randn(1, 21)}, r"Bias.*\[1, 12\]"),
        ({"H0": randn(3, 3)}, r"H0.*\[2, 3\]"),
        ({"Offsets": randn(3)}, "integers"),
    ],
)
def test_lod_lstm_refuses(change, message):
    node = lod_lstm([0, 2, 5], 3, has_states=True)
    node.operands |= change
    with pytest.raises(benday.Error, match=message):
        benday.compile(node.model())
