"""A trainer's model as in inference: `predict`, and the file that `save` writes."""

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import benday
from support import assert_close, parse, randn, run_onnxruntime

pytestmark = pytest.mark.filterwarnings("ignore")  # The exporters have much to say.

W = randn(4, 3)
LINEAR = "g (float[n,4] x) => (float[n,3] y) { y = MatMul(x, w) }"
SGD = {"loss": "mse", "optimizer": benday.ConstSGD(0.1)}


def operators(path):
    return [node.op_type for node in onnx.load(path).graph.node]


@pytest.mark.parametrize("opset", [11, 13, 17])
def test_no_dropout_and_running_statistics(opset):
    net = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Dropout(0.5), nn.Linear(6, 3))
    torch.onnx.export(
        net, (torch.zeros(8, 4),), "m.onnx", dynamo=False, opset_version=opset, input_names=["x"],
        dynamic_axes={"x": {0: "n"}}, training=torch.onnx.TrainingMode.TRAINING,
        do_constant_folding=False,
    )  # fmt: skip
    trainer = benday.trainer("m.onnx", shapes={"x": (8, 4)}, **SGD)
    for step in range(3):
        trainer(randn(8, 4, seed=step), randn(8, 3))
        before, x = trainer.state, randn(1 + step, 4)
        net.load_state_dict({k: torch.tensor(v) for k, v in trainer.weights.items()}, strict=False)
        expected = [net.eval()(torch.tensor(x)).detach().numpy()]
        assert_close(trainer.predict(x), expected)
        np.testing.assert_equal(trainer.state, before)

    trainer.save("trained.onnx")
    onnx.checker.check_model("trained.onnx", full_check=True)
    assert "Dropout" not in operators("trained.onnx")
    assert_close(run_onnxruntime("trained.onnx", x=x), expected)
    trainer.save("unfinished.onnx", training=True)
    assert onnx.load("unfinished.onnx").graph.node == onnx.load("m.onnx").graph.node
    assert_close(benday.trainer("unfinished.onnx", **SGD).predict(x), expected)


def test_dropout_that_the_current_exporter_writes_out():
    net, x = (
        nn.Sequential(nn.Dropout(0.2), nn.Conv2d(2, 8, 1), nn.Dropout2d(0.5)),
        randn(3, 2, 2, 2),
    )
    torch.onnx.export(net, (torch.tensor(x),), "m.onnx", input_names=["x"], verbose=False)
    assert "RandomUniformLike" in operators("m.onnx")
    trainer = benday.trainer("m.onnx", **SGD)
    trainer.save("trained.onnx")
    expected = [net.eval()(torch.tensor(x)).detach().numpy()]
    assert_close(trainer.predict(x), expected)
    assert_close(run_onnxruntime("trained.onnx", x=x), expected)
    assert "RandomUniformLike" not in operators("trained.onnx")


def test_dropout_within_a_function_and_a_loop_whose_mask_is_read():
    graph = """g (float[5,4] x) => (float[5,3] y) {
        d = Scan<num_scan_inputs = 1, body = b (float[4] row) => (float[4] out) {
            out = my.Drop(row) }>(x)
        y = MatMul(d, w) }
        <domain: "my", opset_import: ["": 17]> Drop (x) => (y) {
            half = Constant<value_float = 0.5>()  on = Constant<value = bool {1}>()
            kept, mask = Dropout(x, half, on)  y = Where(mask, kept, half) }"""
    trainer, x = benday.trainer(parse(graph, w=W), **SGD), randn(5, 4)
    trainer.save("trained.onnx")
    assert_close(trainer.predict(x), [x @ W])
    assert_close(run_onnxruntime("trained.onnx", x=x), [x @ W])


@pytest.mark.parametrize("outputs", [None, ["loss"]])
def test_what_only_the_loss_reads_is_left_out(outputs):
    graph = """g (float[m,3] wanted, float[n,4] x) => (float loss, float[n,3] y) {
        y = MatMul(x, w)  d = Sub(y, wanted)  loss = ReduceSumSquare<keepdims = 0>(d) }"""
    options = SGD | {"loss": "loss", "outputs": outputs, "wrt": ["x"]}
    trainer, x, wanted = benday.trainer(parse(graph, w=W), **options), randn(2, 4), randn(2, 3)
    trainer(wanted, x)
    expected = [x @ (W - 0.2 * x.T @ (x @ W - wanted))]
    assert_close(trainer.predict(x), expected)
    assert_close(trainer.predict(wanted, x), expected)


@pytest.mark.parametrize("shapes", [None, {"x": (2, 4)}])
def test_predict_sees_state_that_was_set(shapes):
    trainer, x = benday.trainer(parse(LINEAR, w=W), shapes=shapes, **SGD), randn(2, 4)
    for factor in 1, 2, 3:
        assert_close(trainer.predict(x), [factor * x @ W])
        trainer.set_state({"w": (factor + 1) * W})
    assert_close(trainer(x, x @ W)[1:], [4 * x @ W])


def test_predict_goes_on_from_the_carried_state():
    graph = """g (float[n,4] x, float[n,4] old) => (y, new) {
        new = Add(old, x)  y = MatMul(new, w) }"""
    still = SGD | {"optimizer": benday.ConstSGD(0)}
    trainer, x = benday.trainer(parse(graph, w=W), carry={"new": "old"}, **still), randn(2, 4)
    assert_close(trainer.predict(x), [x @ W])
    assert_close(trainer(x, x @ W)[1:], [2 * x @ W])
    assert_close(trainer.predict(x), [3 * x @ W])
    trainer.reset()
    assert_close(trainer.predict(x[:1]), [x[:1] @ W])


def test_a_recurrent_trainer_predicts_for_another_batch_after_a_reset():
    graph = "g (float[steps,batch,3] x) => (y) { y = RNN<hidden_size = 3>(x, w, w) }"
    source, x = parse(graph, w=randn(1, 3, 3)), randn(4, 1, 3)
    trainer = benday.trainer(source, carry=True, shapes={"x": (2, 5, 3)}, **SGD)
    with pytest.raises(benday.Error, match="reset the stream first"):
        trainer.predict(x)
    trainer.reset()
    chunks = [trainer.predict(chunk)[0] for chunk in np.split(x, 2)]
    assert_close([np.concatenate(chunks)], run_onnxruntime(source, x=x))
    trainer.reset()
    x = randn(2, 5, 3)
    assert_close(trainer(x, randn(2, 1, 5, 3))[1:], run_onnxruntime(source, x=x))


def test_a_state_that_is_refused_late_does_not_stick():
    trainer, x = benday.trainer(parse(LINEAR, w=W), **SGD), randn(2, 4)
    with pytest.raises(benday.Error, match=r'"w" is float32 \[4, 3\], not float32 \[3, 4\]'):
        trainer.set_state({"w": W.T})
    trainer.set_state({"w": 2 * W})
    trainer.set_state({"w": 3 * W, "typo": W})
    with pytest.raises(benday.Error, match='no state "typo"'):
        trainer(x, x @ W)
    assert_close(trainer(x, x @ W)[1:], [2 * x @ W])


def test_a_reset_undoes_state_that_still_waits_for_a_call():
    graph = "g (float[n] x, float[n] old) => (y, new) { new = Add(old, x)  y = Neg(new) }"
    stream, x = benday.compile(parse(graph), carry={"new": "old"}).stream(), randn(2)
    stream.set_state({"old": x})
    stream.reset()
    assert_close(stream(x), [-x])
