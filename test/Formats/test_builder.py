import inspect

import numpy as np
import onnx
import pytest

import benday
from support import assert_close, randn, run_onnxruntime


def finish(builder, *outputs):
    for output in outputs:
        builder.addOutputTensor(output)
    model = onnx.load_from_string(builder.getModelProto())
    onnx.checker.check_model(model, full_check=True)
    return model


@pytest.mark.parametrize("opset", [9, 10, 11, 13, 21])
def test_network(opset):
    x, w = randn(2, 3, 8, 8), randn(4, 3, 3, 3)
    builder = benday.Builder(opsets={"ai.onnx": opset})
    ops = builder.aiOnnx
    image = builder.addInputTensor(benday.TensorInfo(x), "x")
    y = ops.conv([image, builder.addInitializedInputTensor(w)], pads=[1] * 4, strides=[2, 2])
    assert builder.getTensorShape(y) == [2, 4, 4, 4]
    y = builder.reshape_const(ops, [ops.leakyrelu([y], 0.25)], [2, -1])
    assert builder.getTensorShape(y) == [2, 64]

    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, ::2]
    conv = np.einsum("nchwij,ocij->nohw", windows, w).reshape(2, 64)
    model = finish(builder, y)
    assert_close(run_onnxruntime(model, x=x), [np.maximum(conv, conv / 4)])
    assert_close(benday.compile(builder.getModelProto())(x), [np.maximum(conv, conv / 4)])


def test_ids():
    builder = benday.Builder()
    a, b = (builder.addInputTensor("FLOAT", [4]) for _ in range(2))
    w = builder.addInitializedInputTensor(randn(4))
    assert (a, b, w) == ("input", "input/1", "init_input")
    assert [builder.aiOnnx.add([a, b]) for _ in range(2)] == ["Add:0", "Add:0/1"]
    with builder.nameScope("outer"), builder.nameScope("inner"):
        halves = builder.aiOnnx.split([w], 2, debugContext="half")
    assert halves == ["outer/inner/half:0", "outer/inner/half:1"]
    assert builder.aiOnnx.relu([a], debugPrefix="old") == "old:0"
    assert builder.getInputTensorIds() == [a, b, w]
    assert builder.getTrainableTensorIds() == [w]
    assert builder.getValueTensorIds() == ["Add:0", "Add:0/1", *halves, "old:0"]
    assert [builder.isInitializer(id) for id in (a, w)] == [False, True]


@pytest.mark.parametrize(
    ("opset", "method", "signature"),
    [
        (9, "slice", "(args, ends, starts, axes=[], debugContext='')"),
        (10, "leakyrelu", "(args, alpha=0.01, debugContext='')"),
        (10, "split", "(args, num_outputs, axis=0, split=[], debugContext='')"),
        (10, "reducesum", "(args, axes=None, keepdims=1, debugContext='')"),
        (10, "constant", "(value, debugContext='')"),
        (11, "constant", "(value, is_value_sparse=False, debugContext='')"),
        (11, "logical_if", "(args, num_outputs, else_branch, then_branch, name='')"),
        (18, "split", "(args, num_outputs, axis=0, debugContext='')"),
    ],
)
def test_signatures(opset, method, signature):
    operators = getattr(benday.Builder(), f"aiOnnxOpset{opset}")
    assert str(inspect.signature(getattr(operators, method))) == signature


def test_every_opset_has_every_operator():
    schemas = [s for s in onnx.defs.get_all_schemas_with_history() if s.domain == ""]
    for opset in range(6, onnx.defs.onnx_opset_version() + 1):
        names = {s.name for s in schemas if s.since_version <= opset}
        wanted = {n.lower() for n in names if not onnx.defs.get_schema(n, opset).deprecated}
        operators = benday.Builder(opsets={"ai.onnx": opset}).aiOnnx
        methods = {n.removeprefix("logical_") for n in dir(operators) if not n.startswith("_")}
        assert methods - {"version"} == wanted


def test_the_first_use_fixes_the_opset():
    builder = benday.Builder()
    assert builder.aiOnnxOpset9.version == builder.aiOnnx.version == 9
    with pytest.raises(RuntimeError, match="opset 9"):
        _ = builder.aiOnnxOpset11
    assert benday.Builder().aiOnnx.version == benday.defaultAiOnnxOpset == 10


def test_defaults_are_not_written():
    builder = benday.Builder()
    x = builder.addInputTensor("FLOAT", [1, 1, 4])
    y = builder.aiOnnx.averagepool([builder.aiOnnx.elu([x], alpha=1)], np.array([2]), strides=[])
    elu, pool = finish(builder, y).graph.node
    assert not elu.attribute
    assert {a.name for a in pool.attribute} == {"count_include_pad", "kernel_shape"}


def test_shapes_follow_shape_arithmetic():
    builder = benday.Builder(opsets={"ai.onnx": 17})
    ops = builder.aiOnnx
    x = builder.addInputTensor("FLOAT", [2, 3, 4])
    sizes = ops.concat([ops.constant(np.array([-1])), ops.shape([x], start=2)], 0)
    assert builder.getTensorShape(ops.reshape([x, sizes])) == [6, 4]


def test_popart_meanings_in_standard_nodes():
    x = randn(3, 4)
    builder = benday.Builder(opsets={"ai.onnx": 11})
    ops = builder.aiOnnx
    source = builder.addInputTensor(benday.TensorInfo(x), "x")
    flat = ops.reshape([source, builder.addInitializedInputTensor(np.array([-1], np.int32))])
    _, top = ops.topk([source, ops.constant(np.array([2], np.int32))])
    assert builder.getTensorShape(top) == [3, 2]
    assert builder.getTensorDtypeString(top) == "int32"
    model = finish(
        builder,
        flat,
        top,
        ops.argmax([source], axis=1, keepdims=0),
        ops.reducel1([source], axes=[]),
        ops.mod([source, ops.constant(np.float32(0.3))]),
        ops.cast([source], "DOUBLE"),
    )
    expected = [
        x.ravel(),
        np.argsort(-x)[:, :2].astype(np.int32),
        x.argmax(1).astype(np.int32),
        np.abs(x),
        np.mod(x, np.float32(0.3)),
        x.astype(np.float64),
    ]
    assert_close(run_onnxruntime(model, x=x), expected)


def test_hidden_size_may_be_omitted():
    builder = benday.Builder()
    x = builder.addInputTensor("FLOAT", [5, 2, 3])
    w, r = (builder.addInitializedInputTensor(randn(1, 24, n)) for n in (3, 6))
    (y,) = builder.aiOnnx.lstm([x, w, r], 1)
    assert builder.getTensorShape(y) == [5, 1, 2, 6]


def test_extending_a_saved_model():
    builder = benday.Builder(opsets={"ai.onnx": 11})
    y = builder.aiOnnx.relu([builder.addInputTensor("FLOAT", [-1, 3], "x")])
    builder.saveModelProto("net.onnx")
    extended = benday.Builder("net.onnx")
    assert extended.getTensorShape(y) == [-1, 3]
    z = extended.aiOnnx.relu([extended.aiOnnx.neg([extended.aiOnnx.cos([y])])])
    assert z == "Relu:0/1"
    x = randn(9, 3) * 3
    expected = np.maximum(-np.cos(np.maximum(x, 0)), 0)
    assert_close(run_onnxruntime(finish(extended, z), x=x), [expected])


def test_a_refused_node_changes_nothing():
    builder = benday.Builder()
    ops = builder.aiOnnx
    a, b = builder.addInputTensor("FLOAT", [2, 3]), builder.addInputTensor("FLOAT", [4, 5])
    before = builder.getModelProto()
    for add, cause in [
        (lambda: ops.matmul([a, b]), "MatMul:0"),
        (lambda: ops.relu(["nothing"]), 'no tensor "nothing"'),
        (lambda: ops.relu([a, b]), "Relu:0"),
        (lambda: ops.relu(a), "list of tensor ids"),
        (lambda: ops.transpose([a], perm=[0.5, 1]), '"perm" takes INTS'),
        (lambda: ops.cast([a], "FLOOT"), "FLOOT"),
        (lambda: builder.addOutputTensor("nothing"), 'no tensor "nothing"'),
    ]:
        with pytest.raises(benday.popart_exception, match=cause):
            add()
    assert builder.getModelProto() == before


def test_tensor_info():
    info = benday.TensorInfo("FLOAT16", [np.int64(2), 3])
    assert info == benday.TensorInfo(np.zeros((2, 3), np.float16))
    assert info == benday.TensorInfo(np.float16, (2, 3))
    assert (info.shape(), info.rank(), info.nelms()) == ([2, 3], 2, 6)
    assert (info.data_type(), info.data_type_lcase()) == ("FLOAT16", "float16")
