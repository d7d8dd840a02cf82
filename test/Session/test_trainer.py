from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import benday
from support import assert_close, parse, randn, run_onnxruntime

W, B = randn(6, 4), randn(4)
LINEAR = "g (float[n,6] x) => (float[n,4] y) { y = Gemm(x, w, b) }"
LOSSES = {"mse": torch.nn.functional.mse_loss, "cross-entropy": torch.nn.functional.cross_entropy}


def batch(loss, rows, seed=0):
    target = randn(rows, 4, seed=seed + 100)
    return randn(rows, 6, seed=seed), target if loss == "mse" else target.argmax(1)


def linear_trainer(source=None, **options):
    options = {"loss": "mse", "optimizer": benday.ConstSGD(0.1)} | options
    return benday.trainer(source or parse(LINEAR, w=W, b=B), **options)


def arrays(*tensors):
    return [tensor.detach().numpy() for tensor in tensors]


@pytest.mark.parametrize("shapes", [None, {"x": ("rows:8", 6)}], ids=["variants", "extent"])
@pytest.mark.parametrize("loss", LOSSES)
def test_weights_follow_from_one_batch_size_to_the_next(loss, shapes):
    trainer = linear_trainer(loss=loss, optimizer=benday.ConstSGD(0.1, 0.01), shapes=shapes)
    assert [port.name for port in trainer.inputs + trainer.outputs] == ["x", "target", "loss", "y"]
    w, b = (torch.tensor(array, requires_grad=True) for array in (W, B))
    reference = torch.optim.SGD([w, b], 0.1, weight_decay=0.01)
    for step, rows in enumerate([8, 3, 8, 8, 3]):
        assert_close(list(trainer.weights.values()), arrays(w, b))
        x, target = batch(loss, rows, step)
        y = torch.tensor(x) @ w + b
        value = LOSSES[loss](y, torch.tensor(target))
        assert_close(trainer(x, target), arrays(value, y))
        reference.zero_grad()
        value.backward()
        reference.step()


@pytest.mark.parametrize(
    ("loss", "last", "target"),
    [
        ("cross-entropy", "Identity", np.array([1, -100, 3, -100, 0])),
        ("binary-cross-entropy", "Identity", randn(5, 4).clip(0, 1)),
        ("binary-cross-entropy", "Sigmoid", randn(5, 4).clip(0, 1)),
    ],
)
def test_losses_of_logits_and_their_evaluation(loss, last, target):
    graph = f"g (float[n,6] x) => (float[n,4] y) {{ t = Gemm(x, w, b)  y = {last}(t) }}"
    trainer = linear_trainer(parse(graph, w=W, b=B), loss=loss)
    # Large enough for a sigmoid to round to 0 and 1.
    x = randn(5, 6) * 30
    w, b = (torch.tensor(array, requires_grad=True) for array in (W, B))
    reference = LOSSES.get(loss, torch.nn.functional.binary_cross_entropy_with_logits)
    expected = reference(torch.tensor(x) @ w + b, torch.tensor(target))
    expected.backward()
    assert_close(trainer.evaluate(x, target)[:1], arrays(expected))
    assert_close(trainer(x, target)[:1], arrays(expected))
    assert_close(list(trainer.weights.values()), arrays(w - 0.1 * w.grad, b - 0.1 * b.grad))


def test_the_gradient_of_binary_cross_entropy_at_zero():
    source = parse("g (float[3] x) => (float[3] y) { y = Identity(x) }")
    model = benday.compile(source, loss="binary-cross-entropy", wrt=["x"])
    target = np.array([0, 1, 0.25], np.float32)
    assert_close(model(np.zeros(3), target)[-1:], [(0.5 - target) / 3])


def test_gradients_as_outputs():
    x, target = batch("mse", 5)
    model = benday.compile(parse(LINEAR, w=W, b=B), loss="mse", wrt=["w", "x"])
    leaves = [torch.tensor(array, requires_grad=True) for array in (W, x)]
    y = leaves[1] @ leaves[0] + torch.tensor(B)
    loss = LOSSES["mse"](y, torch.tensor(target))
    assert_close(model(x, target), arrays(loss, y, *torch.autograd.grad(loss, leaves)))

    fixed = benday.compile(
        parse(LINEAR, w=W, b=B), loss="mse", wrt=["w", "x"], shapes={"x": x.shape}
    )
    assert [port.name for port in model.outputs] == [port.name for port in fixed.outputs]


def test_freeze():
    trainer = linear_trainer(freeze=["w*"])
    trainer(*batch("mse", 5))
    np.testing.assert_array_equal(trainer.weights["w"], W)
    assert not np.array_equal(trainer.weights["b"], B)


def test_a_refused_step_leaves_the_weights():
    trainer = linear_trainer(loss="cross-entropy")
    x, labels = batch("cross-entropy", 5)
    trainer(x, labels)
    before = trainer.weights
    with pytest.raises(benday.Error, match=r'"target" has the shape \[4\]'):
        trainer(x, labels[:4])
    with pytest.raises(benday.Error):
        trainer(x, labels + 4)
    assert_close(list(trainer.weights.values()), list(before.values()), 0)


def test_saved_model_stands_alone():
    """It keeps the user's functions, and takes in the external data, frozen weights included."""
    source = parse(
        """g (float[n,6] x) => (float[n,4] y) { y = my.Linear(x, w, b) }
        <domain: "my", opset_import: ["": 17]> Linear (x, w, b) => (y) { y = Gemm(x, w, b) }""",
        w=W,
        b=B,
    )
    Path("old").mkdir()
    onnx.save(source, "old/net.onnx", save_as_external_data=True, size_threshold=0)
    trainer = linear_trainer("old/net.onnx", freeze=["b"])
    x, target = batch("mse", 5)
    trainer(x, target)
    trainer.save(Path("trained.onnx"))

    saved = onnx.load("trained.onnx")
    onnx.checker.check_model(saved)
    assert [node.op_type for node in saved.graph.node] == ["Linear"]
    trained = W - 0.1 * x.T @ (x @ W + B - target) * 2 / target.size
    assert_close(run_onnxruntime(saved, x=x), [x @ trained + B])
    with pytest.raises(benday.Error, match=r"absent/net\.onnx"):
        trainer.save("absent/net.onnx")


def test_bad_options():
    with pytest.raises(benday.Error, match="optimizer"):
        linear_trainer(optimizer="sgd")
    with pytest.raises(benday.Error, match="learningRate"):
        benday.ConstSGD(float("nan"))
    for loss in "nothing", "y":
        with pytest.raises(benday.Error, match=f'"{loss}"'):
            linear_trainer(loss=loss, shapes={"x": (2, 6)})


def test_small_initial_values_beside_megabytes_of_weights():
    w, x = randn(600, 600), randn(1, 600)
    graph = "g (float[1,600] x) => (loss) { y = MatMul(x, w) loss = ReduceSum<keepdims=0>(y) }"
    sgd = benday.SGD({"defaultLearningRate": (0.5, False)})
    trainer = benday.trainer(parse(graph, w=w), loss="loss", optimizer=sgd)
    trainer(x)
    assert_close([trainer.weights["w"]], [w - 0.5 * x.T])
