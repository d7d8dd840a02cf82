"""Within one operator, float16 and bfloat16 neither overflow nor stall where float32 would not."""

import re
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
import torch
from onnx import helper, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.reference import ReferenceEvaluator

import benday
from support import execute, parse, plan, randn

NARROW = np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)
# Their results are drawn, or have a type that the node names. The evaluator lacks the old Scatter.
LEFT_OUT = "Bernoulli|Dropout|Random.*|Cast|BitCast|EyeLike|Dequant.*|MelWeight.*|Tree.*|Scatter"


def takes_halves(schema, index):
    formal = schema.inputs[min(index, len(schema.inputs) - 1)]
    return "tensor(float16)" in formal.types


def examples():
    """For each operator that takes float16, the largest of ONNX's tests of it in float32."""
    found = {}
    for case in sorted(load_model_tests(kind="node"), key=lambda case: case.name):
        model = onnx.load(Path(case.model_dir, "model.onnx"))
        node = model.graph.node[0]
        types = [value.type.tensor_type.elem_type for value in model.graph.input]
        ends = [value.type.tensor_type.elem_type for value in model.graph.output]
        if (
            len(model.graph.node) > 1
            or not all(types + ends)
            or re.fullmatch(LEFT_OUT, node.op_type)
        ):
            continue
        opset = next(used.version for used in model.opset_import if used.domain == node.domain)
        schema = onnx.defs.get_schema(node.op_type, opset, node.domain)
        paths = [Path(case.model_dir, f"test_data_set_0/input_{i}.pb") for i in range(len(types))]
        names = [value.name for value in model.graph.input]
        floats = [
            name
            for name, code in zip(names, types, strict=True)
            if code == onnx.TensorProto.FLOAT and takes_halves(schema, [*node.input].index(name))
        ]
        has_graph = any(attribute.HasField("g") for attribute in node.attribute)
        size = sum(path.stat().st_size for path in paths)
        if floats and not has_graph and found.get(node.op_type, [0])[0] < size < 20_000:
            found[node.op_type] = size, model, floats, dict(zip(names, paths, strict=True))
    return {kind: example[1:] for kind, example in found.items()}


EXAMPLES = examples()


def twice_narrow(model, arrays, varying, floats):
    """The model's node once in each narrow type. What does not vary is a constant."""
    nodes, inputs, constants = [], [], []
    for dtype in NARROW:
        node = onnx.NodeProto()
        node.CopyFrom(model.graph.node[0])
        for names in node.input, node.output:
            names[:] = [name and f"{name}_{dtype}" for name in names]
        nodes.append(node)
        for name, x in arrays.items():
            tensor = numpy_helper.from_array(
                x.astype(dtype) if name in floats else x, f"{name}_{dtype}"
            )
            if name in varying:
                inputs.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, x.shape))
            else:
                constants.append(tensor)
    outputs = [helper.make_empty_tensor_value_info(y) for node in nodes for y in node.output if y]
    graph = helper.make_graph(nodes, "g", inputs, outputs, constants)
    return helper.make_model(graph, opset_imports=model.opset_import)


def assert_rounded_once(actual, exact):
    """Wherever the narrow type can hold the exact result."""
    exact = np.asarray(exact)
    assert actual.shape == exact.shape
    if actual.dtype not in NARROW:
        return np.testing.assert_allclose(actual, exact, rtol=1e-4, atol=1e-6)
    info = ml_dtypes.finfo(actual.dtype)
    fits = np.abs(exact) <= float(info.max)
    noise = 1e-5 * np.abs(exact[np.isfinite(exact)]).max(initial=0) + 1e-7
    np.testing.assert_allclose(actual.astype("d")[fits], exact[fits], float(info.eps), noise)


def test_the_sweep_finds_the_operators():
    assert len(EXAMPLES) > 120
    assert {"Attention", "Gemm", "LRN", "LSTM", "LinearAttention", "Sum"} <= EXAMPLES.keys()


@pytest.mark.parametrize("kind", EXAMPLES)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_every_operator_on_large_values(kind):
    """Squares of 300 overflow in float16, and so do sums of 40,000."""
    model, floats, paths = EXAMPLES[kind]
    arrays = {name: numpy_helper.to_array(onnx.load_tensor(path)) for name, path in paths.items()}
    varying = floats[:1] if arrays[floats[0]].ndim else []
    compiled = benday.compile(twice_narrow(model, arrays, varying, floats))
    evaluator = ReferenceEvaluator(model)
    wide = "f" if kind == "MeanVarianceNormalization" else "d"  # Its body has a float32 constant.
    for largest in 1, 300, 40_000:
        given = arrays | {
            name: arrays[name] * (largest / np.abs(arrays[name]).max(initial=1e-3))
            for name in varying
        }
        results = iter(compiled(*(given[name].astype(to) for to in NARROW for name in varying)))
        for dtype in NARROW:
            rounded = given | {name: given[name].astype(dtype).astype(wide) for name in floats}
            for index, exact in enumerate(evaluator.run(None, rounded)):
                actual = next(results)
                is_statistic = kind == "LayerNormalization" and index > 0
                assert (actual.dtype == dtype) == (exact.dtype.kind == "f" and not is_statistic)
                assert_rounded_once(actual, exact)


def ones(*shape):
    return np.ones(shape, np.float32)


STEPS = 3000
# Each case has the operator, its inputs, its attributes and the exact result.
LONG_AND_LARGE = [
    ("LRN", [300 * ones(1, 3, 1, 1)], {"size": 3}, 300 / np.array([7, 10, 7]) ** 0.75),
    ("Gemm", [50 * ones(32, 256), 50 * ones(256, 32)], {"alpha": 0.01}, 6400 * ones(32, 32)),
    ("Conv", [256 * ones(1, 1, 9), 256 * ones(1, 1, 1), -32768 * ones(1)], {}, 32768 * ones(9)),
    (
        "AveragePool",
        [40960 * ones(1, 1, 9)],
        {"kernel_shape": [3], "pads": [1, 1]},
        40960 * ones(9),
    ),
    (
        "Einsum",
        [256 * ones(2, 2), 256 * ones(2, 2), ones(2) / 64],
        {"equation": "ij,jk,k->i"},
        [4096] * 2,
    ),
    ("Mean", [40960 * ones(2)] * 3, {}, 40960 * ones(2)),
    ("CumSum", [ones(STEPS), np.array(0)], {}, np.arange(1, STEPS + 1)),
    (
        "ScatterElements",
        [0 * ones(1), np.zeros(STEPS, int), ones(STEPS)],
        {"reduction": "add"},
        [STEPS],
    ),
    (
        "ScatterND",
        [0 * ones(1), np.zeros((STEPS, 1), int), ones(STEPS)],
        {"reduction": "add"},
        [STEPS],
    ),
    (
        "RNN",
        [ones(STEPS, 1, 1), ones(1, 1, 1), ones(1, 1, 1)],
        {"activations": ["Relu"]},
        np.arange(1, STEPS + 1),
    ),
    (
        "NegativeLogLikelihoodLoss",
        [-64 * ones(STEPS, 1), np.zeros(STEPS, int), 32 * ones(1)],
        {},
        [64],
    ),
]


@pytest.mark.parametrize("dtype", NARROW, ids=str)
@pytest.mark.parametrize(
    ("kind", "inputs", "attributes", "exact"), LONG_AND_LARGE, ids=[c[0] for c in LONG_AND_LARGE]
)
def test_long_sums_and_large_intermediates(kind, inputs, attributes, exact, dtype):
    node = helper.make_node(kind, [f"x{i}" for i in range(len(inputs))], ["y"], **attributes)
    (y,) = benday.backend.run_node(node, [x.astype(dtype) if x.dtype == "f" else x for x in inputs])
    assert y.dtype == dtype
    assert_rounded_once(y.ravel(), np.ravel(exact))


def test_operators_that_fuse_do_not_round_between_them():
    """This is how a norm is exported before opset 17."""
    source = parse(
        "g (float16[64] x) => (y) { squares = Pow(x, two) y = ReduceMean<keepdims = 0>(squares) }",
        two=np.float16(2),
    )
    assert benday.compile(source)(np.float16([512] + [0] * 63)) == [4096]


def test_results_of_another_type_than_the_first_input():
    x, scale = randn(2, 3, 4).astype(np.float16), randn(3)
    node = helper.make_node("BatchNormalization", [*"xssss"], [*"ymv"], training_mode=1)
    results = benday.backend.run_node(node, {"x": x, "s": scale})
    assert [y.dtype for y in results] == [np.float16, np.float32, np.float32]
    node = helper.make_node("RMSNormalization", [*"xs"], ["y"])
    assert benday.backend.run_node(node, [x, randn(4)])[0].dtype == np.float32
    node = helper.make_node("Pow", [*"sx"], ["y"])
    assert benday.backend.run_node(node, [randn(4), x])[0].dtype == np.float32


WIDTH = 256
LAYERS = {
    "MatMul": ("[{},256]", "y = MatMul(x, w)", (WIDTH, WIDTH)),
    "Gemm": ("[{},256]", "y = Gemm<transB = 1, alpha = 0.3>(x, w)", (WIDTH, WIDTH)),
    "shared": ("[{},256]", "h = MatMul(x, w) t = Tanh(h) y = MatMul(t, w)", (WIDTH, WIDTH)),
    "Conv": ("[1,256,{}]", "y = Conv(x, w)", (WIDTH, WIDTH, 1)),
    "GRU": ("[1,{},256]", "y = GRU<linear_before_reset = 1>(x, w, w)", (1, 3 * WIDTH, WIDTH)),
}


def object_bytes(dtype, rows, shape, nodes, weights):
    graph = f"g ({dtype}{shape.format(rows)} x) => (y) {{ {nodes} }}"
    w = randn(*weights).astype("f" if dtype == "float" else dtype)
    onnx.save(parse(graph, w=w), "net.onnx")
    execute("benday", "compile", "net.onnx", "-o", "net.o")
    return Path("net.o").stat().st_size


@pytest.mark.parametrize("rows", [2, 40])
@pytest.mark.parametrize("layer", LAYERS)
def test_weights_stay_narrow(layer, rows):
    wide = object_bytes("float", rows, *LAYERS[layer])
    assert object_bytes("float16", rows, *LAYERS[layer]) < 0.6 * wide


def test_small_weights_that_many_rows_read_are_widened_once():
    layer = "[{},128]", "y = MatMul(x, w)", (128, 128)
    assert object_bytes("float16", 8, *layer) > 4 * 128 * 128 > object_bytes("float16", 2, *layer)


def test_float16_convolutions_get_the_schedule_of_float32_ones():
    def multiplying_kernels(dtype):
        graph = f"g ({dtype}[1,64,32,32] x) => (y) {{ y = Conv<pads = [1,1,1,1]>(x, w) }}"
        w = randn(64, 64, 3, 3).astype("f" if dtype == "float" else dtype)
        return re.findall(
            r"iterator_types = (\[.*reduction.*?\]).*(#plan.schedule<.*?>)", plan(parse(graph, w=w))
        )

    # A plain convolution would sum over more than one axis.
    assert {loops.count("reduction") for loops, _ in multiplying_kernels("float16")} == {1}
    assert multiplying_kernels("float16") == multiplying_kernels("float")


def test_a_stream_keeps_its_state_in_the_type_of_its_layer():
    x, w = randn(6, 1, 40).astype(np.float16), (randn(1, 40, 40) / 8).astype(np.float16)
    source = parse("g (float16[steps,1,40] x) => (y) { y = RNN(x, w, w) }", w=w)
    stream = benday.compile(source, shapes={"x": (2, 1, 40)}, carry=True).stream()
    chunks = np.concatenate([stream(chunk)[0] for chunk in np.split(x, 3)])
    assert [state.dtype for state in stream.state.values()] == [np.float16]
    layer = torch.nn.RNN(40, 40, bias=False).requires_grad_(False)
    layer.weight_ih_l0[:] = layer.weight_hh_l0[:] = torch.tensor(w[0])
    np.testing.assert_allclose(chunks[:, 0], layer(torch.tensor(x).float())[0], atol=2e-3)


@pytest.mark.parametrize("rows", [2, 40])
def test_training_follows_pytorch(rows):
    x, w, b = (randn(*shape).astype(np.float16) / 4 for shape in [(rows, 30), (20, 30), (20,)])
    source = parse(
        f"""g (float16[{rows},30] x) => (float16[{rows},20] y) {{
            h = Gemm<transB = 1>(x, w, b) y = Softplus(h) }}""",
        w=w,
        b=b,
    )
    trainer = benday.trainer(source, loss="mse", optimizer=benday.ConstSGD(0.5))
    trainer(x, np.zeros((rows, 20), np.float16))
    wide = [torch.tensor(each).float().requires_grad_() for each in (x, w, b)]
    torch.nn.functional.softplus(torch.nn.functional.linear(*wide)).square().mean().backward()
    for name, start in zip("wb", wide[1:], strict=True):
        expected = (start - 0.5 * start.grad).detach()
        assert trainer.weights[name].dtype == np.float16
        np.testing.assert_allclose(trainer.weights[name], expected, rtol=2e-3, atol=1e-4)


def test_the_gradient_of_a_table_counts_every_lookup():
    source = parse(
        "g (float16[2] table) => (y) { rows = Gather(table, ids) y = ReduceSum(rows) }",
        ids=np.arange(2 * STEPS) // (2 * STEPS - 8),
    )
    gradient = benday.compile(source, loss="y", wrt=["table"])(np.float16([0, 0]))[-1]
    assert gradient.tolist() == [2 * STEPS - 8, 8]
