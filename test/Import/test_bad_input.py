"""Indices out of range, graphs that make no sense, and models past a limit."""

import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import benday
from support import execute, parse

# Each takes `i`, one index into an axis of 4.
INDEXING = {
    "Gather": "(float[4] x, int64[1] i) => (y) { y = Gather(x, i) }",
    "GatherElements": "(float[4] x, int64[1] i) => (y) { y = GatherElements(x, i) }",
    "GatherND": "(float[4] x, int64[1,1] i) => (y) { y = GatherND(x, i) }",
    "ScatterElements": """(float[4] x, float[1] u, int64[1] i) => (y) {
        y = ScatterElements(x, i, u) }""",
    "ScatterND": "(float[4] x, float[1] u, int64[1,1] i) => (y) { y = ScatterND(x, i, u) }",
    "MaxUnpool": """(float[1,1,1] x, int64[1,1,1] i) => (y) {
        y = MaxUnpool<kernel_shape = [4]>(x, i) }""",
    "NegativeLogLikelihoodLoss": """(float[1,4] x, int64[1] i) => (y) {
        y = NegativeLogLikelihoodLoss(x, i) }""",
    "SoftmaxCrossEntropyLoss": """(float[1,4] x, int64[1] i) => (y) {
        y = SoftmaxCrossEntropyLoss(x, i) }""",
    "RoiAlign": "(float[4,1,2,2] x, float[1,4] r, int64[1] i) => (y) { y = RoiAlign(x, r, i) }",
    "SequenceAt": """(float[2] x, int64 i) => (y) {
        s = SequenceConstruct(x, x, x, x) y = SequenceAt(s, i) }""",
    "ReverseSequence": "(float[3,1] x, int64[1] i) => (y) { y = ReverseSequence(x, i) }",
}


@pytest.mark.parametrize("op", INDEXING)
def test_an_index_out_of_range(op):
    model = benday.compile(parse("g " + INDEXING[op]))

    def call(index):
        return model(
            *(np.full(p.shape, index if p.name == "i" else 1, p.dtype) for p in model.inputs)
        )

    for index in 4, -5, 2**32, 2**63 - 1, -(2**63):
        with pytest.raises(benday.Error, match=op):
            call(index)
    assert np.isfinite(call(3)).all()


def test_a_constant_index_out_of_range():
    source = parse("g (float[4] x) => (y) { y = Gather(x, i) }", i=np.array([4]))
    with pytest.raises(benday.Error, match="out of range"):
        benday.compile(source)(np.ones(4, np.float32))


@pytest.mark.parametrize("kind", ["int8", "int32", "int64", "uint64"])
@pytest.mark.parametrize("folded", [False, True])
def test_integer_division_never_traps(kind, folded):
    least = np.iinfo(kind).min
    a, b = np.array([7, least] * 9, kind), np.array([0, -1] * 9).astype(kind)
    body = "=> (q, r, s) { q = Div(a, b) r = Mod(a, b) s = Mod<fmod = 1>(a, b) }"
    if folded:
        results = benday.compile(parse("g () " + body, a=a, b=b))()
    else:
        results = benday.compile(parse(f"g ({kind}[18] a, {kind}[18] b) " + body))(a, b)
    assert [y.tolist() for y in results] == [[0, least] * 9, [0] * 18, [0] * 18]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("a = Add(x, y) y = Neg(a)", 'cycle: "a" is computed from itself'),
        ("y = Add(x, y)", 'cycle: "y"'),
        ("y = If(x) <then_branch = t () => (y) {}, else_branch = e () => (x) {}>", 'cycle: "y"'),
        ("y = Add(x, ghost)", 'no tensor "ghost"'),
        ("z = Neg(x)", 'no tensor "y"'),
        ("y = Neg(x) y = Abs(x)", '"y" is defined twice'),
    ],
)
def test_cycles_and_undefined_names(body, message):
    with pytest.raises(benday.Error, match=message):
        benday.compile(parse(f"g (float[2] x) => (y) {{ {body} }}"))


def nested_branches(depth):
    body = "y = Neg(x)"
    for _ in range(depth):
        body = f"y = If(c) <then_branch = t () => (y) {{ {body} }}, else_branch = e () => (x) {{}}>"
    return f"g (float x, bool c) => (y) {{ {body} }}"


def doubling_functions(levels):
    """A few lines that stand for 2**levels nodes."""
    head = '<domain: "my", opset_import: ["": 17, "my": 1]>'
    functions = [
        f"{head} F{i} (a) => (c) {{ b = my.F{i + 1}(a) c = my.F{i + 1}(b) }}" for i in range(levels)
    ]
    last = f"{head} F{levels} (a) => (c) {{ c = Neg(a) }}"
    return parse(" ".join(["g (float x) => (y) { y = my.F0(x) }", *functions, last]))


def vast_weight():
    model = parse("g () => (y) { y = Neg(w) }")
    model.graph.initializer.add(name="w", data_type=onnx.TensorProto.FLOAT, dims=[2**40])
    return model


def many_live_tensors():
    """Twelve products of 8 GiB, and then each is multiplied by their sum."""
    nodes = [f"p{i} = MatMul(a{i}, b)" for i in range(12)]
    nodes += [f"s{i + 1} = MatMul(s{i}, p{i})" for i in range(12)]
    nodes += [f"s{i + 13} = MatMul(s{i + 12}, p{i})" for i in range(12)]
    inputs = "".join(f"float[46000,2] a{i}, " for i in range(12))
    return parse(
        f"g ({inputs} float[2,46000] b, float[1,46000] s0) => (s24) {{ {' '.join(nodes)} }}"
    )


def with_shape(body, *shape):
    return parse(f"g (float[1] x) => (y) {{ {body} }}", s=np.array(shape))


PAST_A_LIMIT = [
    (parse(f"g (float{[1] * 33} x) => (y) {{ y = Neg(x) }}"), "33 axes, and the limit is 32"),
    (with_shape("y = Reshape(x, s)", *[1] * 33), "33 axes, and the limit is 32"),
    (parse(f"g (float[{2**32 + 1}] x) => (y) {{ y = Neg(x) }}"), "limit of 16 GiB"),
    (with_shape("y = ConstantOfShape(s)", 2**20, 2**20), "limit of 16 GiB"),
    (with_shape("y = Expand(x, s)", 2**40), "limit of 16 GiB"),
    (with_shape("y = Tile(x, s)", 2**40), "limit of 16 GiB"),
    (with_shape('y = Resize(x, "", "", s)', 2**40), "limit of 16 GiB"),
    (with_shape('y = Resize<mode = "cubic">(x, "", "", s)', 2**28), "table of over 33554432"),
    (with_shape('y = Pad<mode = "edge">(x, s)', 0, 2**30), "table of over 33554432"),
    (vast_weight(), "limit of 16 GiB"),
    (many_live_tensors(), "limit of 64 GiB"),
    (doubling_functions(22), "over 1000000 nodes"),
    (parse(nested_branches(25)), "nested over 24 deep"),
]


def test_a_model_past_a_limit_is_refused_before_memory_is_asked_for():
    for index, (model, _) in enumerate(PAST_A_LIMIT):
        Path(f"{index}.onnx").write_bytes(model.SerializeToString())
    program = f"""if True:
        import resource, benday
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
        for index in range({len(PAST_A_LIMIT)}):
            try:
                print(benday.compile(f"{{index}}.onnx"))
            except benday.Error as error:
                print(error)"""
    printed = execute(sys.executable, "-c", program).splitlines()
    for line, (_, message) in zip(printed, PAST_A_LIMIT, strict=True):
        assert message in line


def test_a_model_at_the_limits_runs():
    x = np.ones([1] * 31 + [3], np.float32)
    (y,) = benday.compile(parse(f"g (float{list(x.shape)} x) => (y) {{ y = Neg(x) }}"))(x)
    np.testing.assert_array_equal(y, -x)
    assert benday.compile(parse(nested_branches(24)))(np.float32(2), True) == [-2]


def test_text_that_is_nested_without_end():
    Path("deep.onnxtxt").write_text("g () => (y) { " + "y = If(c) <b = t () => (y) { " * 100_000)
    with pytest.raises(benday.Error, match=r"deep\.onnxtxt"):
        benday.compile("deep.onnxtxt")
