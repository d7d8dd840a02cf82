"""Compiling and calling a model from Python."""

import sys

import numpy as np
import onnx
import pytest

import benday
from support import assert_close, execute, parse, randn

SUM_AND_PRODUCT = """g (float[n,3] a, float[n,3] b) => (float[n,3] sum, float[n,3] product) {
    sum = Add(a, b)
    inner = Neg(a)
    product = Mul(inner, b)
}"""
A, B = randn(4, 3), randn(4, 3, seed=1)


@pytest.fixture(scope="module")
def model():
    return benday.compile(parse(SUM_AND_PRODUCT), shapes={"a": (4, 3), "b": (4, 3)})


def test_by_position_and_by_name(model):
    assert_close(model(A, B), [A + B, -A * B])
    assert_close(model.run({"b": B, "a": A}), [A + B, -A * B])


def test_signature(model):
    assert model.inputs == [("a", (4, 3), np.float32), ("b", (4, 3), np.float32)]
    assert model.outputs == [("sum", (4, 3), np.float32), ("product", (4, 3), np.float32)]


def test_outputs_are_new_arrays(model):
    first, _ = model(A, B)
    model(B, B)
    assert_close([first], [A + B])
    assert first.flags.owndata
    assert first.flags.writeable


def test_any_layout_or_convertible_type(model):
    unaligned = np.frombuffer(b"\0" + A.tobytes(), np.float32, offset=1).reshape(4, 3)
    assert not unaligned.flags.aligned
    assert not unaligned.flags.writeable
    strided = np.repeat(A[::-1], 2, axis=1)[::-1, ::2]
    for a in unaligned, strided, np.asfortranarray(A), A.astype(">f4"), A.astype("f8"), A.tolist():
        assert_close(model(a, B), [A + B, -A * B])


def test_conversions_that_would_change_values():
    model = benday.compile(parse("g (int32[2] x) => (int32[2] y) { y = Identity(x) }"))
    assert_close(model([1, -2]), [np.array([1, -2], np.int32)])
    for value, cause in [
        (np.ones(2, np.float32), "is float32, but the model takes int32"),
        (np.array([1, 2**40]), "is int64, with values"),
        (["a", "b"], "is <U1"),
        (None, "is object"),
        ([1, [2]], "is not an array"),
    ]:
        with pytest.raises(benday.Error, match=f'input "x" {cause}'):
            model(value)


def test_calls_that_do_not_fit(model):
    for call, cause in [
        (lambda: model(A), '"b" is missing'),
        (lambda: model(A, B, B), "passes 3 arrays"),
        (lambda: model(A, b=B), "in order"),
        (lambda: model(A, B.T), r'"b" has the shape \[3, 4\].*float32\[4, 3\]'),
        (lambda: model(A.ravel(), B), r'"a" has the shape \[12\]'),
        (lambda: model.run({"a": A}), '"b" is missing'),
        (lambda: model.run({"a": A, "b": B, "c": B}), 'no input "c"'),
        (lambda: model.run([A, B]), "takes a dict"),
    ]:
        with pytest.raises(benday.Error, match=cause):
            call()


def test_open_shapes_come_from_the_call():
    model = benday.compile(parse(SUM_AND_PRODUCT))
    assert [port.shape for port in model.inputs + model.outputs] == [(None, 3)] * 4
    for rows in 4, 1, 4, 0:
        a, b = A[:rows], B[:rows]
        assert_close(model(a, b), [a + b, -a * b])
    with pytest.raises(benday.Error, match="Add"):
        model(A, B[:3])


def test_values_that_decide_a_shape():
    model = benday.compile(parse("g (float[4,3] x, int64[2] k) => (y) { y = Reshape(x, k) }"))
    assert [port.name for port in model.inputs] == ["x", "k"]
    sizes = np.zeros(2, np.int64)
    for sizes[:] in (2, 6), (12, 1), (2, 6):
        assert_close(model(A, sizes), [A.reshape(sizes)])


def test_run_time_extent():
    model = benday.compile(parse(SUM_AND_PRODUCT), shapes={"a": ("rows:50", 3)})
    assert [port.shape for port in model.inputs + model.outputs] == [("rows:50", 3)] * 4
    for rows in 1, 50, 0, 17:
        a, b = randn(rows, 3), randn(rows, 3, seed=1)
        assert_close(model(a, b), [a + b, -a * b])
    with pytest.raises(benday.Error, match='"rows" is at most 50'):
        model(randn(51, 3), randn(51, 3))
    with pytest.raises(benday.Error, match='makes "rows" 4'):
        model(A, B[:2])


def test_extent_that_the_compiler_cannot_follow():
    source = parse("g (float[n,3] x) => (y) { y = Concat<axis=0>(x, x) }")
    model = benday.compile(source, shapes={"x": ("rows:8", 3)})
    for x in A, A[:1]:
        assert_close(model(x), [np.concatenate([x, x])])
    with pytest.raises(benday.Error, match="at most 8"):
        model(randn(9, 3))


def test_constants_and_chosen_outputs():
    model = benday.compile(parse(SUM_AND_PRODUCT), constants={"b": B}, outputs=["inner", "sum"])
    assert [port.name for port in model.inputs + model.outputs] == ["a", "inner", "sum"]
    assert_close(model(A), [-A, A + B])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"shapes": {"c": (1, 3)}}, 'no input "c"'),
        ({"shapes": {"a": (1, 4), "b": (1, 4)}}, "does not fit"),
        ({"shapes": {"a": (1.5, 3)}}, 'axis "1.5"'),
        ({"shapes": {"a": ("n:4", 3), "b": ("n:5", 3)}}, "one name is one size"),
        ({"shapes": (1, 3)}, "takes a dict"),
        ({"constants": {"c": 1}}, 'no input "c"'),
        ({"carry": {"sum": "c"}}, 'no input "c"'),
        ({"carry": {"total": "a"}}, '"total"'),
        ({"carry": True}, "no recurrent layer"),
        ({"outputs": "sum"}, "list of names"),
        ({"threads": 0}, "threads"),
        ({"wrt": ["a"]}, "needs a loss"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(benday.Error, match=cause):
        benday.compile(parse(SUM_AND_PRODUCT), **options)


@pytest.mark.parametrize("size", ["2", "n"])
def test_unsupported_operators_are_listed_at_once(size):
    source = f"g (float[{size}] x) => (y) {{ [one] t = my.First(x)  [two] y = my.Second(t) }}"
    onnx.save(parse(source), "net.onnx")
    with pytest.raises(benday.Error, match=r'(?s)^net\.onnx.*First.*"one".*Second.*"two"'):
        benday.compile("net.onnx")


def test_numpy_is_the_only_dependency():
    script = "import sys, benday; print({'onnx', 'torch', 'onnxruntime'} & set(sys.modules))"
    assert execute(sys.executable, "-c", script) == "set()\n"
