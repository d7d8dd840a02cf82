"""Which tensors a trainer changes, and what it warns of."""

import pickle
import subprocess
import warnings
from pathlib import Path

import keras
import numpy as np
import onnx
import pytest
import torch
from torch import nn

import benday
from support import assert_close, parse, randn, refusal, run_onnxruntime

X, TARGET, W, B = randn(8, 4), randn(8, 3), randn(4, 3), randn(3)
FORMULA = """g (float[n,4] x) => (float[n,3] y) {
    h = MatMul(x, w)  u = Add(h, b)  s = Mul(u, scale)  p = Pow(s, two)  y = Add(p, eps) }"""
SCALARS = {"scale": np.float32(0.125), "two": np.float32([2]), "eps": np.float32([[1e-3]])}
STEP = ["--loss=mse", "--optimizer=sgd", "--learning-rate=0.1"]


def make(source, **options):
    """A trainer, and the warnings that came with it."""
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        options = {"loss": "mse", "optimizer": benday.ConstSGD(0.1)} | options
        trainer = benday.trainer(source, **options)
    return trainer, [str(warning.message) for warning in heard]


def in_constant_nodes(model):
    """As Paddle2ONNX and CNTK write weights."""
    graph = model.graph
    nodes = [onnx.helper.make_node("Constant", [], [t.name], value=t) for t in graph.initializer]
    nodes += graph.node
    graph.ClearField("initializer")
    graph.ClearField("node")
    graph.node.extend(nodes)
    return model


def formula_after_steps(count, trained):
    values = {"w": W, "b": B} | SCALARS
    t = {name: torch.tensor(value, requires_grad=name in trained) for name, value in values.items()}
    optimizer = torch.optim.SGD([t[name] for name in trained], 0.1)

    def forward():
        return ((torch.tensor(X) @ t["w"] + t["b"]) * t["scale"]) ** t["two"] + t["eps"]

    for _ in range(count):
        optimizer.zero_grad()
        nn.functional.mse_loss(forward(), torch.tensor(TARGET)).backward()
        optimizer.step()
    return forward().detach().numpy()


@pytest.mark.parametrize("place", [lambda model: model, in_constant_nodes])
@pytest.mark.parametrize("train", [[], ["sc?le"]])
def test_weights_are_trained_and_the_scalars_of_formulas_left(place, train):
    trainer, (warning,) = make(place(parse(FORMULA, w=W, b=B, **SCALARS)), train=train)
    trained = ["w", "b", "scale"] if train else ["w", "b"]
    assert [name for name in ("w", "b", *SCALARS) if f'"{name}"' not in warning] == trained
    assert trainer.trained == trained
    for _ in range(3):
        trainer(X, TARGET)
    assert trainer.trained == trained
    trainer.save("trained.onnx")
    expected = [formula_after_steps(3, trained)]
    assert_close(trainer.predict(X), expected)
    assert_close(run_onnxruntime("trained.onnx", x=X), expected)
    assert_close(pickle.loads(pickle.dumps(trainer)).predict(X), expected)


def test_freeze_wins_over_train_and_ends_the_warning():
    source = parse(FORMULA, w=W, b=B, **SCALARS)
    trainer, heard = make(source, train=["*"], freeze=["two", "b"])
    assert (trainer.trained, heard) == (["w", "scale", "eps"], [])
    with pytest.raises(benday.Error, match=r'"scael" in train matches no'):
        make(source, train=["scael"])


def test_what_the_optimizer_names_is_trained():
    optimizer = benday.SGD()
    optimizer.insertSpecific("scale", {"learningRate": (0.01, True)})
    trainer, _ = make(parse(FORMULA, w=W, b=B, **SCALARS), optimizer=optimizer)
    trainer(X, TARGET)
    assert trainer.weights["scale"] != SCALARS["scale"]


@pytest.mark.parametrize(
    ("nodes", "shape", "is_weight"),
    [
        ("h = MatMul(x, w)  y = Add(h, c)", (4, 1), True),
        ("t = Transpose(w)  h = MatMul(x, t)  r = Flatten(h)  y = Add(c, r)", (1, 4), True),
        ("y = Gemm<transB = 1>(x, w, c)", (1, 4), True),
        ("h = MatMul(x, w)  y = PRelu(h, c)", (4, 3), True),
        ("h = MatMul(x, w)  y = LayerNormalization(h, c)", (4, 1), True),
        ("h = MatMul(x, w)  y = Add(h, c)", (4, 3), False),
        ("h = MatMul(x, w)  r = Relu(h)  y = Add(r, c)", (4, 1), False),
        ("h = MatMul(x, w)  y = Max(h, c)", (4, 1), False),
        ("v = Mul(w, c)  y = MatMul(x, v)", (4, 1), False),
    ],
)
@pytest.mark.parametrize("place", [lambda model: model, in_constant_nodes])
def test_one_element_is_a_weight_only_in_a_layer(nodes, shape, is_weight, place):
    source = parse(f"g (float[n,4] x) => (y) {{ {nodes} }}", w=randn(*shape), c=randn(1))
    trainer, heard = make(place(source))
    assert trainer.trained == ["w", "c"][: 1 + is_weight]
    assert len(heard) == (not is_weight)


def test_a_mask_in_a_constant_node_is_no_weight():
    graph = "g (float[8,4] x) => (y) { h = MatMul(x, w)  m = Add(h, mask)  y = Mul(m, window) }"
    trainer, (warning,) = make(in_constant_nodes(parse(graph, w=W, mask=TARGET, window=B)))
    assert trainer.trained == ["w"]
    assert '"mask", "window"' in warning


def test_weights_within_branches_and_functions():
    graph = """g (float[2,1] x, bool first) => (float[2,1] y) {
        h = If(first) <
            then_branch = a () => (p) { w = Constant<value = float[1,1] {2}>()  p = MatMul(x, w) },
            else_branch = b () => (q) <float[1,1] w = {3}> { q = MatMul(x, w) }>
        y = my.Layer(h) }
        <domain: "my", opset_import: ["": 17]>
        Layer (x) => (y) { v = Constant<value_floats = [1.0]>()  y = PRelu(x, v) }"""
    trainer, _ = make(parse(graph))
    x = np.float32([[-1], [-1]])
    trainer(x, False, 0 * x)
    trainer.save("trained.onnx")
    # The loss is (v * w)², with v = 1 and w = 3.
    v, w = 1 - 0.1 * 18, 3 - 0.1 * 6
    for first, weight in (True, 2), (False, w):
        assert_close(trainer.predict(x, first), [v * weight * x])
        assert_close(run_onnxruntime("trained.onnx", x=x, first=np.array(first)), [v * weight * x])


def test_the_bias_of_a_layer_after_a_loop():
    graph = """g (float[2,4] x) => (y) {
        h = Loop(three, "", start) <body = b (int64 i, bool go, float[2,4] old) => (more, new) {
            more = Identity(go)  new = Add(old, x) }>
        p = MatMul(h, w)  y = Add(p, c) }"""
    arrays = {"three": np.array(3), "start": randn(2, 4), "w": randn(4, 1), "c": randn(1)}
    assert make(parse(graph, **arrays), freeze=["start"])[0].trained == ["w", "c"]


def test_nothing_to_train_is_refused():
    scaled = parse("g (float[n,4] x) => (y) { y = Mul(x, scale) }", scale=SCALARS["scale"])
    with pytest.raises(benday.Error, match=r'nothing to train.*"scale".*train='):
        make(scaled)
    with pytest.raises(benday.Error, match=r"nothing to train.*freeze less"):
        make(parse(FORMULA, w=W, b=B, **SCALARS), freeze=["*"])
    onnx.save(scaled, "m.onnx")
    assert "nothing to train" in refusal("compile", "m.onnx", "-o", "m.o", "--shape=x=1,4", *STEP)


def test_a_frozen_keras_layer_stays_frozen():
    layers = keras.layers.Dense(3, trainable=False), keras.layers.Dense(1, name="head")
    keras.Sequential([keras.Input((4,)), *layers]).save("m.keras")
    trainer, heard = make("m.keras")
    assert (trainer.trained, heard) == (["head/kernel", "head/bias"], [])


class Block(nn.Module):
    """Has a buffer, constants of formulas, parameters of one element and a state of zeros."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.gru, self.norm = nn.GRU(4, 4, batch_first=True), nn.LayerNorm(4)
        self.plain, self.slope, self.head = nn.InstanceNorm1d(3), nn.PReLU(), nn.Linear(4, 1)
        self.other = nn.LayerNorm(4)

    def forward(self, x):
        h = self.plain(self.norm(x) * 0.125) ** 2 + torch.ones(3, 4).tril()
        return self.head(self.slope(self.other(self.gru(h)[0])))


def exported(module, dynamo):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        x = torch.zeros(2, 3, 4)
        torch.onnx.export(module.eval(), (x,), "m.onnx", dynamo=dynamo, verbose=False)
    return "m.onnx"


@pytest.mark.parametrize("dynamo", [False, True])
def test_an_export_trains_as_its_module_does(dynamo):
    module, x, target = Block(), randn(2, 3, 4), randn(2, 3, 1)
    for parameter in module.parameters():
        nn.init.normal_(parameter)
    trainer, heard = make(exported(module, dynamo))
    assert not any("several parameters" in warning for warning in heard)
    optimizer = torch.optim.SGD(module.parameters(), 0.1)
    for _ in range(4):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(module(torch.tensor(x)), torch.tensor(target))
        assert_close(trainer(x, target)[:1], [loss.detach().numpy()])
        loss.backward()
        optimizer.step()


@pytest.mark.parametrize("dynamo", [False, True])
def test_merged_parameters_are_reported(dynamo):
    path = exported(Block(), dynamo)
    merged = [warning for warning in make(path)[1] if "stands for several parameters" in warning]
    assert [warning.split('"')[1] for warning in merged] == ["norm.weight", "norm.bias"]
    command = ["benday", "compile", path, "-o", "m.o", *STEP]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert all(f"warning: {warning}\n" in printed for warning in merged)


def test_tied_parameters_are_not_reported():
    first, second = nn.Linear(4, 4), nn.Linear(4, 4)
    second.weight = first.weight
    assert make(exported(nn.Sequential(first, nn.Tanh(), second), dynamo=True))[1] == []


def test_the_command_line_names_what_it_leaves():
    onnx.save(parse(FORMULA, w=W, b=B, **SCALARS), "m.onnx")
    command = ["benday", "compile", "m.onnx", "-o", "m.o", "--shape=x=8,4", *STEP, "--train=eps"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert printed.startswith("warning: m.onnx: ")
    assert printed.count("\n") == 1
    assert '"scale", "two";' in printed
    assert Path("m.o").exists()
