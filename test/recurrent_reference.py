"""Recurrent layers one sequence and one step at a time, in PyTorch, which also gives gradients."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import onnx
import torch

import benday
from support import assert_close, randn

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
ACTIVATIONS = {
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "tanh_v2": torch.tanh,
    "relu": torch.relu,
    "identity": lambda x: x,
}


@dataclass
class Layer:
    """A model of one node. `operands` are its inputs in order, with None for those left out."""

    kind: str
    operands: dict
    outputs: list
    attributes: dict = field(default_factory=dict)
    domain: str = ""

    def model(self, inputs=("X",), open_axes=None, loss=False):
        """Operands other than `inputs` are initializers. The loss is the sum of squares."""
        make = onnx.helper
        given = {name: x for name, x in self.operands.items() if x is not None}
        names = [name if name in given else "" for name in self.operands]
        node = make.make_node(self.kind, names, self.outputs, "rnn", domain=self.domain)
        node.attribute.extend(make.make_attribute(k, v) for k, v in self.attributes.items())
        nodes, outputs = [node], self.outputs
        if loss:
            nodes += [
                make.make_node("ReduceSumSquare", [y], [y + "2"], keepdims=0) for y in outputs
            ]
            nodes.append(make.make_node("Sum", [y + "2" for y in outputs], ["loss"]))
            outputs = ["loss"]

        def port(name):
            shape = list(given[name].shape)
            for axis, label in (open_axes or {}).get(name, {}).items():
                shape[axis] = label
            dtype = make.np_dtype_to_tensor_dtype(given[name].dtype)
            return make.make_tensor_value_info(name, dtype, shape)

        graph = make.make_graph(
            nodes,
            "g",
            [port(name) for name in inputs],
            [make.make_tensor_value_info(y, onnx.TensorProto.FLOAT, None) for y in outputs],
            [onnx.numpy_helper.from_array(x, n) for n, x in given.items() if n not in inputs],
        )
        opsets = [make.make_opsetid("", 17), make.make_opsetid("ai.benday", 1)]
        return make.make_model(graph, opset_imports=opsets, ir_version=8)

    def expected(self, **replaced):
        """The outputs, and the gradients of the loss by name."""
        tensors = {
            name: torch.tensor(x).double().requires_grad_() if x.dtype.kind == "f" else x
            for name, x in (self.operands | replaced).items()
            if x is not None
        }
        run = _lod_lstm if self.kind == "LodLSTM" else _layer
        outputs = run(self.kind, tensors, self.attributes)
        floats = {name: x for name, x in tensors.items() if torch.is_tensor(x)}
        loss = sum((y * y).sum() for y in outputs) + sum(x.sum() * 0 for x in floats.values())
        loss.backward()
        gradients = {name: x.grad.float().numpy() for name, x in floats.items()}
        return [y.detach().float().numpy() for y in outputs], gradients

    def check(self, inputs=("X",), **options):
        """Compares benday's outputs, and its gradients of every float operand."""
        feeds = [self.operands[name] for name in inputs]
        outputs, gradients = self.expected()
        assert_close(benday.compile(self.model(inputs), **options)(*feeds), outputs)
        source = self.model(inputs, loss=True)
        model = benday.compile(source, loss="loss", wrt=list(gradients), **options)
        assert_close(model(*feeds)[1:], list(gradients.values()))


def layer(kind, features, steps, batch, hidden, *, extras=(), **attributes):
    """`extras` names the optional operands. `sequence_lens` and `Wr` come as name=value."""
    directions = 2 if attributes.get("direction") == "bidirectional" else 1
    lengths, width = attributes.pop("sequence_lens", None), attributes.pop("Wr", None)
    rows, scale = GATES[kind] * hidden, np.float32(hidden**-0.5)
    operands = {
        "X": randn(steps, batch, features),
        "W": randn(directions, rows, features, seed=1) * np.float32(features**-0.5),
        "R": randn(directions, rows, width or hidden, seed=2) * scale,
        "B": randn(directions, 2 * rows) / 2,
        "sequence_lens": None if lengths is None else np.array(lengths, np.int32),
        "initial_h": randn(directions, batch, width or hidden, seed=3) / 2,
    }
    if kind == "LSTM":
        operands["initial_c"] = randn(directions, batch, hidden, seed=4)
        operands["P"] = randn(directions, 3 * hidden, seed=5) / 2
    operands["mask"] = randn(steps, batch) > -0.4
    for name in {"B", "initial_h", "initial_c", "P", "mask"} & set(operands) - set(extras):
        operands[name] = None
    if width:
        operands["Wr"] = randn(directions, width, hidden, seed=6) * scale
    if attributes.get("layout"):
        for name in {"X", "initial_h", "initial_c", "mask"} & set(extras).union("X"):
            operands[name] = np.ascontiguousarray(operands[name].swapaxes(0, 1))
    is_ours = width or "mask" in extras or "stateful" in attributes
    if not is_ours:
        del operands["mask"]
    outputs = ["Y", "Y_h", "Y_c"][: 3 if kind == "LSTM" else 2]
    attributes["hidden_size"] = hidden
    return Layer(kind, operands, outputs, attributes, "ai.benday" if is_ours else "")


def lod_lstm(offsets, hidden, *, has_states=False, **attributes):
    count = len(offsets) - 1
    operands = {
        "X": randn(offsets[-1], 4 * hidden),
        "Offsets": np.array(offsets, np.int64),
        "Weight": randn(hidden, 4 * hidden, seed=1) * np.float32(0.5 * hidden**-0.5),
        "Bias": randn(1, (7 if attributes.get("use_peepholes") else 4) * hidden) / 2,
    }
    if has_states:
        operands |= {"H0": randn(count, hidden, seed=2), "C0": randn(count, hidden, seed=3)}
    return Layer("LodLSTM", operands, ["Hidden", "Cell"], attributes, "ai.benday")


def _step(kind, t, d, x, h, c, attributes):
    rows = t["W"].shape[1]
    bias = t["B"][d] if "B" in t else torch.zeros(2 * rows)
    a, b = t["W"][d] @ x + bias[:rows], t["R"][d] @ h + bias[rows:]
    if kind == "RNN":
        return torch.tanh(a + b), c
    if kind == "GRU":
        (az, ar, an), (bz, br, bn) = a.chunk(3), b.chunk(3)
        z, r = torch.sigmoid(az + bz), torch.sigmoid(ar + br)
        if attributes.get("linear_before_reset"):
            recalled = r * bn
        else:
            recalled = t["R"][d].chunk(3)[2] @ (r * h) + bias.chunk(6)[5]
        return (1 - z) * torch.tanh(an + recalled) + z * h, c
    i, o, f, g = (a + b).chunk(4)
    pi, po, pf = t["P"][d].chunk(3) if "P" in t else (0, 0, 0)
    limit = attributes.get("clip", np.inf)
    i = torch.sigmoid((i + pi * c).clamp(-limit, limit))
    f = torch.sigmoid((f + pf * c).clamp(-limit, limit))
    c = (1 - i if attributes.get("input_forget") else f) * c + i * g.clamp(-limit, limit).tanh()
    h = torch.sigmoid((o + po * c).clamp(-limit, limit)) * c.tanh()
    return t["Wr"][d] @ h if "Wr" in t else h, c


def _layer(kind, t, attributes):
    if attributes.get("layout"):
        moved = {"X", "initial_h", "initial_c", "mask"} & set(t)
        t = t | {name: t[name].swapaxes(0, 1) for name in moved}
    (steps, batch, _), (directions, _, width) = t["X"].shape, t["R"].shape
    y = torch.zeros(steps, directions, batch, width).double()
    first_h = t.get("initial_h", torch.zeros(directions, batch, width).double())
    first_c = t.get("initial_c", torch.zeros(directions, batch, attributes["hidden_size"]).double())
    last_h, last_c = first_h.clone(), first_c.clone()
    for d, row in np.ndindex(directions, batch):
        order = range(t["sequence_lens"][row] if "sequence_lens" in t else steps)
        h, c, output = first_h[d, row], first_c[d, row], 0
        for step in reversed(order) if d or attributes.get("direction") == "reverse" else order:
            if "mask" not in t or t["mask"][step, row]:
                h, c = _step(kind, t, d, t["X"][step, row], h, c, attributes)
                output = h
            elif attributes.get("masked_output") != "last":
                output = 0
            y[step, d, row] = output
        last_h[d, row], last_c[d, row] = h, c
    outputs = [y, last_h, last_c][: 3 if kind == "LSTM" else 2]
    return [each.movedim(-2, 0) for each in outputs] if attributes.get("layout") else outputs


def _lod_lstm(_, t, attributes):
    hidden = t["Weight"].shape[0]
    gate = ACTIVATIONS[attributes.get("gate_activation", "sigmoid")]
    cell = ACTIVATIONS[attributes.get("cell_activation", "tanh")]
    candidate = ACTIVATIONS[attributes.get("candidate_activation", "tanh")]
    bias = t["Bias"][0]
    pi, pf, po = bias[4 * hidden :].chunk(3) if attributes.get("use_peepholes") else (0, 0, 0)
    hs, cs = (torch.zeros(len(t["X"]), hidden).double() for _ in range(2))
    for n, bounds in enumerate(pairwise(t["Offsets"])):
        h, c = (t[name][n] if name in t else torch.zeros(hidden).double() for name in ("H0", "C0"))
        for row in reversed(range(*bounds)) if attributes.get("is_reverse") else range(*bounds):
            g, i, f, o = (t["X"][row] + bias[: 4 * hidden] + h @ t["Weight"]).chunk(4)
            c = candidate(g) * gate(i + pi * c) + gate(f + pf * c) * c
            h = gate(o + po * c) * cell(c)
            hs[row], cs[row] = h, c
    return [hs, cs]
