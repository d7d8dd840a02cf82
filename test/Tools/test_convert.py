"""`benday convert` on ONNX and ncnn files. The tests of the Keras reader convert their own."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper

from benchmark import real_models
from benchmark.accuracy import REAL_MODEL_TOLERANCE
from ncnn_files import Net, flagged
from support import assert_close, converted, parse, randn, refusal, run_onnxruntime

STEPS, BATCH, FEATURES, HIDDEN = 5, 2, 3, 4


def save_layer(kind, inputs, x, outputs=("y", "h"), domain="ai.benday", **attributes):
    """One recurrent node. `inputs` has its operands after X, with None for those left out."""
    names = [f"in{i}" if array is not None else "" for i, array in enumerate(inputs)]
    node = helper.make_node(
        kind, ["x", *names], outputs, "rnn", domain=domain, hidden_size=HIDDEN, **attributes
    )
    graph = helper.make_graph(
        [node],
        "main",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, x.shape)],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(a, name) for name, a in zip(names, inputs, strict=True) if name],
    )
    opsets = [helper.make_opsetid("", 14), helper.make_opsetid("ai.benday", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), "model.onnx")
    return "model.onnx"


@pytest.mark.parametrize(
    ("kind", "gates", "attributes"),
    [
        ("RNN", 1, {"activations": ["Tanh", "Relu"], "clip": 1.5}),
        ("GRU", 3, {}),
        ("GRU", 3, {"linear_before_reset": 1}),
        ("LSTM", 4, {"input_forget": 1}),
        (
            "LSTM",
            4,
            {
                "activations": [
                    "HardSigmoid",
                    "ScaledTanh",
                    "Affine",
                    "Sigmoid",
                    "Elu",
                    "Softsign",
                ],
                "activation_alpha": [0.3, 1.5, 0.5, 0.7],
                "activation_beta": [0.4, 0.6, 0.1],
            },
        ),
    ],
)
def test_a_mask_without_gaps_acts_as_lengths(kind, gates, attributes):
    x, rows, lengths = randn(STEPS, BATCH, FEATURES), gates * HIDDEN, np.int32([3, 4])
    weights = [randn(2, rows, FEATURES), randn(2, rows, HIDDEN), randn(2, 2 * rows)]
    states = [randn(2, BATCH, HIDDEN)]
    if kind == "LSTM":
        states += [randn(2, BATCH, HIDDEN, seed=1), randn(2, 3 * HIDDEN)]
    options = {"direction": "bidirectional", **attributes}
    plain = save_layer(kind, [*weights, lengths, *states], x, domain="", **options)
    expected = run_onnxruntime(plain, x=x)

    # The mask ends the first row, and the lengths the second.
    mask = np.arange(STEPS)[:, None] < np.array([3, STEPS])
    masked = save_layer(kind, [*weights, np.int32([STEPS, 4]), *states, mask], x, **options)
    assert_close(run_onnxruntime(converted(masked), x=x), expected)


def test_a_stateful_projected_lstm_with_the_batch_first():
    torch.manual_seed(0)
    lstm = torch.nn.LSTM(FEATURES, HIDDEN, proj_size=2, batch_first=True).requires_grad_(False)
    *parts, projection = (weight.numpy() for weight in lstm.parameters())
    w, r, *biases = (np.concatenate([np.split(p, 4)[i] for i in [0, 3, 1, 2]]) for p in parts)
    inputs = [w[None], r[None], np.concatenate(biases)[None], *[None] * 5, projection[None]]
    x = randn(BATCH, 2 * STEPS, FEATURES)
    model = converted(save_layer("LSTM", inputs, x[:, :STEPS], ["y"], layout=1, stateful=1))

    h, c = np.zeros((BATCH, 1, 2), np.float32), np.zeros((BATCH, 1, HIDDEN), np.float32)
    chunks = []
    for chunk in np.split(x, 2, axis=1):
        y, h, c = run_onnxruntime(model, x=chunk, **{"rnn/h": h, "rnn/c": c})
        chunks.append(y[:, :, 0])
    assert_close([np.concatenate(chunks, axis=1)], [lstm(torch.from_numpy(x))[0].numpy()])


def shape_flags(feeds):
    return [f"--shape={name}={','.join(map(str, x.shape))}" for name, x in feeds.items()]


def test_ncnn_with_a_projection():
    net = Net()
    weights = [flagged(2, 20, 3), flagged(2, 4, 5), flagged(2, 20, 4), flagged(2, 4, 5, seed=1)]
    net.add("LSTM 0=4 1=120 2=2 3=5", (6, 3), (2, 4), (2, 5), weights=weights, outputs=3)
    expected = net.expected()
    assert '"in0"' in refusal("convert", "net.param", "-o", "out.onnx")
    model = converted("net.param", *shape_flags(net.feeds))
    assert_close(run_onnxruntime(model, **net.feeds), expected)


@pytest.mark.usefixtures("shared")
@pytest.mark.parametrize("name", real_models.names() + real_models.names("ncnn") or ["absent"])
def test_real_models(name):
    real = real_models.load(name)
    flags = shape_flags(real.inputs) if real.path.suffix == ".param" else []
    outputs = run_onnxruntime(converted(real.path, *flags), **real.inputs)
    assert_close(outputs, real.outputs, REAL_MODEL_TOLERANCE)


def test_shapes_and_external_data():
    w, x = randn(3, 400), randn(2, 3)
    Path("folder").mkdir()
    model = parse("main (float[n, 3] x) => (float[n, 400] y) { y = MatMul(x, w) }", w=w)
    onnx.save(model, "folder/model.onnx", save_as_external_data=True)
    result = converted("folder/model.onnx", "--shape", "x=2,3")
    assert result.graph.output[0].type.tensor_type.shape.dim[0].dim_value == 2
    assert_close(run_onnxruntime(result, x=x), [x @ w])


def test_refusals_write_nothing():
    onnx.save(parse("main (float[n, 3] x) => (float[n, 3] y) { y = Relu(x) }"), "model.onnx")
    Path("out.onnx").write_text("an earlier result")
    to_out = ["convert", "model.onnx", "-o", "out.onnx"]
    assert "-o OUT.onnx" in refusal("convert", "model.onnx")
    assert "would overwrite an input" in refusal("convert", "model.onnx", "-o", "./model.onnx")
    assert "cannot write the file" in refusal("convert", "model.onnx", "-o", "absent/out.onnx")
    assert 'no input "z"' in refusal(*to_out, "--shape", "z=1,3")
    assert "[1, 4] contradicts" in refusal(*to_out, "--shape", "x=1,4")

    onnx.save(parse("main (float[3] x) => (int64[3] y) { y = Relu(x) }"), "model.onnx")
    assert "model.onnx: the result would not pass ONNX's checker" in refusal(*to_out)
    graph = "main (float[3] x) => (float[3] y) { y = ai.graphcore.Gelu(x) }"
    onnx.save(parse(graph), "model.onnx")
    assert "no standard form here for ai.graphcore.Gelu" in refusal(*to_out)
