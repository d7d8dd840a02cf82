"""Local functions, and which opset a node belongs to."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import benday
from support import assert_close, converted, run_onnxruntime

X = np.float32([[[-2, 1], [3, -4]]])
HEAD = '<domain: "my", opset_import: ["": 17, "my": 1]>'
LEAKY = (
    f"{HEAD} Leaky <slope: float = 0.5> (x) => (y) {{ y = LeakyRelu<alpha: float = @slope>(x) }}"
)


def parse(nodes, *functions, opsets='"": 17, "my": 1'):
    graph = f"g (float[1,2,2] x) => (float[1,2,2] y) {{ {nodes} }}"
    return onnx.parser.parse_model(
        f"<ir_version: 10, opset_import: [{opsets}]> {graph} {' '.join(functions)}"
    )


def check(model, expected):
    assert_close(benday.compile(model)(X), [np.float32(expected)])


def leaky(slope):
    return np.where(X > 0, X, slope * X)


@pytest.mark.parametrize(("given", "slope"), [("", 0.5), ("<slope = 0.25>", 0.25)])
def test_an_attribute_has_a_default(given, slope):
    model = parse(f"y = my.Leaky{given}(x)", LEAKY)
    check(model, leaky(slope))
    check(model, run_onnxruntime(model, x=X)[0])


@pytest.mark.parametrize(
    ("declared", "given", "slope"),
    [("a", "", 0.5), ("a: float = 0.125", "", 0.125), ("a: float = 0.125", "<a = 2.0>", 2)],
)
def test_an_attribute_is_handed_down(declared, given, slope):
    outer = f"{HEAD} Outer <{declared}> (x) => (y) {{ y = my.Leaky<slope: float = @a>(x) }}"
    check(parse(f"y = my.Outer{given}(x)", outer, LEAKY), leaky(slope))


def test_an_attribute_without_a_value_leaves_the_operator_its_own_default():
    function = f"{HEAD} F <a> (x) => (y) {{ y = LeakyRelu<alpha: float = @a>(x) }}"
    check(parse("y = my.F(x)", function), leaky(0.01))


def test_calls_and_attributes_within_branches():
    function = f"""{HEAD} Either <k: float = 3.0> (x, c) => (y) {{ y = If(c) <
        then_branch = t () => (float[1,2,2] v) {{ v = my.Leaky<slope: float = @k>(x) }},
        else_branch = e () => (float[1,2,2] v) {{ v = Neg(x) }}> }}"""
    nodes = "most = ReduceMax<keepdims = 0>(x) v = Cast<to = 9>(most) y = my.Either(x, v)"
    check(parse(nodes, function, LEAKY), leaky(3))


def test_a_function_brings_its_own_opsets():
    model = parse("y = my.Leaky(x)", LEAKY, opsets='"my": 1')
    onnx.checker.check_model(model, full_check=True)
    check(model, leaky(0.5))


@pytest.mark.parametrize(("outer", "inner", "share"), [(11, 13, 0.5), (13, 11, 0.25)])
def test_a_body_means_what_it_does_in_its_own_opset(outer, inner, share):
    function = (
        f'<domain: "my", opset_import: ["": {inner}]> F (x) => (y) {{ y = Softmax<axis = 1>(x) }}'
    )
    model = parse("zeros = Sub(x, x) y = my.F(zeros)", function, opsets=f'"": {outer}, "my": 1')
    check(model, np.full(X.shape, share))


def test_overloads_are_told_apart():
    functions = [
        f'<domain: "my", overload: "{op}", opset_import: ["": 17]> F (x) => (y) {{ y = {op}(x) }}'
        for op in ("Abs", "Neg")
    ]
    check(parse("t = my.F:Abs(x) y = my.F:Neg(t)", *functions), -np.abs(X))


def test_optional_inputs_and_outputs():
    function = f"{HEAD} F (x, low, high) => (minus, y) {{ minus = Neg(x) y = Clip(x, low, high) }}"
    nodes = 'zero = Constant<value_float = 0.0>() "", t = my.F(x, "", zero) y = my.F(t)'
    check(parse(nodes, function), -np.minimum(X, 0))


def test_an_output_that_is_an_input():
    check(parse("y = my.Same(x)", f"{HEAD} Same (x) => (x) {{ }}"), X)


def test_the_names_of_a_body_do_not_meet_those_of_the_graph():
    function = f"{HEAD} F (x) => (y) {{ t = Neg(x) y = Relu(t) }}"
    model = parse("t__1 = Abs(x) t = my.F(x) y = Add(t, t__1)", function)
    check(model, ReferenceEvaluator(model).run(None, {"x": X})[0])


def test_a_default_that_calls_its_own_function_is_refused():
    function = f"""{HEAD} F <body: graph = b () => (v) {{ v = my.F(c) }}> (c) => (y) {{
        y = If<then_branch: graph = @body, else_branch: graph = @body>(c) }}"""
    with pytest.raises(benday.Error, match="nested over 24 deep"):
        benday.compile(parse("y = my.F(x)", function))


def test_a_call_with_too_many_inputs_is_refused():
    with pytest.raises(benday.Error, match="Leaky has 1 inputs and 1 outputs, but a call"):
        benday.compile(parse("y = my.Leaky(x, x)", LEAKY))


@pytest.mark.parametrize("opsets", ['"": 11, "": 13', '"": 13, "": 11', '"": 11, "ai.onnx": 13'])
def test_of_two_imports_of_a_domain_the_higher_counts(opsets):
    model = parse("zeros = Sub(x, x) y = Softmax<axis = 1>(zeros)", opsets=opsets)
    check(model, np.full(X.shape, 0.5))


def test_a_converted_model_has_only_that_import():
    onnx.save(parse("y = Relu(x)", opsets='"": 11, "": 13'), "net.onnx")
    assert [opset.version for opset in converted("net.onnx").opset_import] == [13]
