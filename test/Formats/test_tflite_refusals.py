"""TFLite files that are damaged, too large or beyond the reader."""

import random
import re
from pathlib import Path

import numpy as np
import pytest

import benday
from support import ROOT, execute, refusal
from tflite_files import RELU, TANH, Graph, Net, make, schema


def layer():
    """Its tensors are the input, the weights, the bias and the output."""
    net = Net("int8-by-channel")
    x, weights = net.input(2, 6), net.weight(4, 6)
    net.op("FULLY_CONNECTED", x, weights, net.bias(4, x, weights), name="y", activation=RELU)
    net.sign("main", net, {"x": x}, {})
    net.content()
    return net


def refused(path, cause):
    with pytest.raises(benday.Error, match=f"(?s)^{path}: .*{cause}"):
        benday.compile(path)


PARTS = {
    "model": lambda net: net.model,
    "graph": lambda net: net.table,
    "buffer": lambda net: net.model.buffers[1],
    "input": lambda net: net.table.tensors[0],
    "input's scales": lambda net: net.table.tensors[0].quantization,
    "weights": lambda net: net.table.tensors[1],
    "scales": lambda net: net.table.tensors[1].quantization,
    "operator": lambda net: net.table.operators[0],
    "options": lambda net: net.table.operators[0].builtinOptions,
    "code": lambda net: net.model.operatorCodes[0],
    "signature": lambda net: net.model.signatureDefs[0],
}
DAMAGE = [
    ("model", {"version": 2}, "version 2"),
    ("model", {"subgraphs": []}, "no subgraph 0"),
    ("graph", {"inputs": [9]}, "no tensor 9 among the 4"),
    ("graph", {"inputs": [0, 0]}, "listed twice"),
    ("graph", {"inputs": []}, '"t0_0" has no data, and nothing writes it'),
    ("graph", {"outputs": [-1]}, "no tensor -1"),
    ("buffer", {"data": [1, 2, 3]}, r"holds 3 bytes, but int8\[4, ?6\] takes 24"),
    ("buffer", {"offset": 10**6, "size": 24}, "24 bytes at 1000000 lies outside"),
    ("buffer", {"offset": 8, "size": 2**64 - 4}, "lies outside"),
    ("input", {"shape": [2, -6]}, "it has the shape"),
    ("input", {"shape": [2, 5]}, "cannot be reshaped"),
    ("input", {"shapeSignature": [-1]}, "does not fit its signature"),
    ("input", {"shape": [1] * 33}, "33 axes.*32"),
    ("input", {"shape": [2**30, 2**30, 2**30]}, "16 GiB"),
    ("input", {"type": schema.TensorType.STRING}, "has the type string"),
    ("input", {"quantization": None}, "int8 without a scale"),
    ("input's scales", {"zeroPoint": [200]}, "zero point 200 is no int8"),
    ("input's scales", {"scale": [np.nan]}, "the scale nan"),
    ("input's scales", {"scale": [-1.0]}, "the scale -1"),
    ("weights", {"buffer": 7}, "no buffer 7"),
    ("weights", {"externalBuffer": 1}, "in another file"),
    ("scales", {"quantizedDimension": 1}, "4 scales for the 6 elements of axis 1"),
    ("scales", {"quantizedDimension": 2}, "scales lie along axis 2"),
    ("scales", {"zeroPoint": [0, 0]}, "4 scales, but 2 zero points"),
    ("operator", {"opcodeIndex": 1}, "no operator code 1"),
    ("operator", {"inputs": [0, 4]}, "no tensor 4"),
    ("operator", {"inputs": [0]}, r'operator 0 \(FULLY_CONNECTED, for "y"\): it lacks input 1'),
    ("operator", {"inputs": [3, 1, 2]}, "nothing writes it earlier"),
    ("operator", {"inputs": [0, 1, 2, 2]}, "it has 4 inputs"),
    ("operator", {"outputs": [0]}, "has a value already"),
    ("operator", {"builtinOptionsType": 1}, "options of another operator"),
    ("options", {"fusedActivationFunction": TANH}, "activation is 4, which is not supported"),
    ("options", {"weightsFormat": 1}, "weights_format is 1"),
    ("options", {"quantSpec": [1]}, "option number 5, which benday does not know"),
    ("code", {"builtinCode": 999}, "builtin 999"),
    ("signature", {"subgraphIndex": 1}, "no subgraph 1"),
    ("signature", {"inputs": [make("TensorMap", tensorIndex=4)]}, "no tensor 4"),
]


@pytest.mark.parametrize(("part", "fields", "cause"), DAMAGE)
def test_the_cause_is_named(part, fields, cause):
    net = layer()
    vars(PARTS[part](net)).update(fields)
    refused(net.save(), cause)


def test_a_file_that_is_cut_off_anywhere():
    whole = layer().content()
    for length in range(len(whole.rstrip(b"\0"))):
        Path("cut.tflite").write_bytes(whole[:length])
        refused("cut.tflite", "empty" if length == 0 else "TFL3" if length < 8 else "cut off")


def test_any_changed_byte_is_read_or_refused():
    whole, choices = layer().content(), random.Random(0)
    refusals = 0
    for place in range(len(whole)):
        changed = bytearray(whole)
        changed[place] ^= choices.choice([1, 4, 128, 255])
        Path("changed.tflite").write_bytes(changed)
        try:
            benday.convert("changed.tflite", "changed.onnx")
        except benday.Error:
            refusals += 1
    assert len(whole) / 3 < refusals < len(whole)


def test_unsupported_operators_are_refused_in_one_list():
    net = Net()
    x, inner = net.input(3), Graph(net)
    for name in "edgetpu-custom-op", "FlexErf", "FlexErf", "MyLayer":
        net.op(name, x, custom=b"")
    inner.op("LSH_PROJECTION", inner.input(3))
    net.write("CALL_ONCE", [], [], initSubgraphIndex=inner.index)
    assert refusal("compile", net.save(), "-o", "net.o").splitlines()[1:] == [
        "  FlexErf (of TensorFlow itself)",
        "  LSH_PROJECTION",
        "  MyLayer (custom)",
        "  edgetpu-custom-op (compiled for the Edge TPU)",
    ]


def test_the_manual_lists_the_operators_that_are_not_refused():
    net = Net()
    builtins = {name for name in vars(schema.BuiltinOperator) if name.isupper()} - {"CUSTOM"}
    callers = {
        "IF": ["thenSubgraphIndex", "elseSubgraphIndex"],
        "WHILE": ["condSubgraphIndex", "bodySubgraphIndex"],
        "CALL_ONCE": ["initSubgraphIndex"],
        "STABLEHLO_COMPOSITE": ["decompositionSubgraphIndex"],
    }
    callee = Graph(net)
    for name in builtins:
        net.op(name, **dict.fromkeys(callers.get(name, []), callee.index))
    missing = re.findall(
        r"(\w+) is not supported; convert", execute("benday", "inspect", net.save())
    )
    table = (ROOT / "docs/tflite.md").read_text().split("## Operators")[1].split("##")[0]
    assert set(re.findall("`([A-Z0-9_]+)`", table)) == builtins - set(missing)


@pytest.mark.parametrize(
    ("field", "values"),
    [("arraySegments", [0, 5, 2]), ("arraySegments", [0, 2]), ("arrayIndices", [0, 3])],
)
def test_sparse_indices_outside_their_tensor(field, values):
    net = Net()
    weights = net.sparse(np.eye(2, 3, dtype=np.float32))
    getattr(weights.table.sparsity.dimMetadata[1], field).values = values
    net.op("FULLY_CONNECTED", net.input(1, 3), weights, None)
    refused(net.save(), "sparse indices do not fit")


def calling_chain(depth, calls):
    """Each subgraph runs the next as both branches of each of its IFs."""
    net = Net()
    graphs = [net, *(Graph(net) for _ in range(depth))]
    for graph in graphs:
        x = graph.input(1, dtype="bool")
        for _ in range(calls * (graph.index < depth)):
            branches = dict.fromkeys(["thenSubgraphIndex", "elseSubgraphIndex"], graph.index + 1)
            x = graph.move("IF", x, x, **branches)
        graph.output(x)
    return net


def test_subgraphs_that_call_each_other_without_end():
    net = calling_chain(1, 1)
    net.table.operators[0].builtinOptions.thenSubgraphIndex = 0
    refused(net.save(), "subgraph 0 and those that it calls: .* over 24 deep")


def test_subgraphs_that_multiply_to_too_many_nodes():
    refused(calling_chain(8, 4).save(), "and those that it calls: .* 1,?000,?000")


def test_a_tensor_that_an_operator_makes_too_large():
    net = Net()
    net.op("TILE", net.input(4, 4), [2**20, 2**20])
    refused(net.save(), r"operator 0 \(TILE.*16 GiB")


def test_an_index_outside_its_tensor_fails_the_call():
    net = Net()
    net.op("GATHER", net.input(4), net.given_ints([4]), axis=0)
    with pytest.raises(benday.Error, match="out of range"):
        benday.compile(net.save()).run(net.feeds())
