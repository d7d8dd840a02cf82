"""Graphs whose shapes depend on data, and sequences and optionals."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import benday
from support import assert_close, execute, parse, randn, refusal, run_onnxruntime

SELECT_ROWS = """g (float[100,3] x) => (y, at, total) {
    h = MatMul(x, w)
    score = ReduceMax<axes = [1], keepdims = 0>(h)
    half = Constant<value_float = 0.5>()
    passes = Greater(score, half)
    [search] at = NonZero(passes)
    rows = Gather(h, at)
    y = Tanh(rows)
    total = ReduceSum(h) }"""


def assert_like_onnxruntime(source, *calls):
    model = benday.compile(source)
    # The second time round, every call follows steps that are already recorded.
    for feeds in calls * 2:
        assert_close(model.run(feeds), run_onnxruntime(source, **feeds))
    return model


def test_each_count_gets_its_own_shapes():
    source = parse(SELECT_ROWS, w=randn(3, 30))
    inputs = [randn(100, 3) / 8, np.zeros((100, 3), "f"), randn(100, 3)[::-1] / 8, randn(100, 3)]
    model = assert_like_onnxruntime(source, *({"x": x} for x in inputs))
    inputs = [randn(100, 3, seed=seed % 3) / 8 for seed in range(12)]
    with ThreadPoolExecutor(4) as pool:
        for x, outputs in zip(inputs, pool.map(model, inputs), strict=True):
            assert_close(outputs, run_onnxruntime(source, x=x))


@pytest.mark.packaging
def test_a_model_drops_its_parts_while_other_threads_run_them():
    """More counts than a model keeps parts for, with one that comes up again and again."""
    graph = "g (float[700] x) => (y) { at = NonZero(x) kept = Gather(x, at) y = Neg(kept) }"
    model = benday.compile(parse(graph))

    def check(count):
        x = np.where(np.arange(700) < count, randn(700), 0)
        np.testing.assert_array_equal(model(x)[0], -x[None, :count])

    def mappings():
        return len(Path("/proc/self/maps").read_text().splitlines())

    before, most = mappings(), 0
    with ThreadPoolExecutor(2) as pool:
        for count in range(600):
            list(pool.map(check, [count, 7, 7, 7]))
            most = max(most, mappings() - before)
    assert mappings() - before < most / 2


def test_what_needs_one_piece_of_code_refuses_by_name():
    source = parse(SELECT_ROWS, w=randn(3, 30))
    onnx.save(source, "net.onnx")
    assert 'node "search" (NonZero' in refusal("compile", "net.onnx", "-o", "net.o")
    with pytest.raises(benday.Error, match=r"NonZero.*in parts"):
        benday.trainer(source, loss="total", optimizer=benday.SGD())
    np.savez("in.npz", x=randn(100, 3))
    execute("benday", "run", "net.onnx", "--inputs", "in.npz", "-o", "out.npz")
    assert_close(list(np.load("out.npz").values()), run_onnxruntime(source, x=randn(100, 3)))


def test_checks_hold_on_both_sides_of_a_cut():
    model = benday.compile(
        parse("""g (float[70] x, int64[70] i, int64 j) => (y) {
            [before] picked = Gather(x, i) at = NonZero(picked)
            [after] y = Gather<axis = 1>(at, j) }""")
    )
    x, i = np.arange(70, dtype="f"), np.arange(70)
    assert model(x, i, 68)[0] == 69
    for node, arguments in ("before", (i + 1, 0)), ("after", (i, 69)):
        with pytest.raises(benday.Error, match=f'^model: node "{node}".*out of range'):
            model(x, *arguments)


def test_a_shape_and_a_branch_chosen_by_data():
    source = parse("""g (float[100] x) => (y) {
        best = ArgMax(x)
        zero = Constant<value_ints = [0]>()
        head = Slice(x, zero, best)
        total = ReduceSum(x)
        none = Constant<value_float = 0.0>()
        positive = Greater(total, none)
        y = If(positive) <
            then_branch = a () => (float[] t) { t = Concat<axis = 0>(head, x) },
            else_branch = b () => (float[] e) {
                big = Greater(head, none) e = Compress(head, big) }> }""")
    assert_like_onnxruntime(source, *({"x": randn(100, seed=s) + (-1) ** s} for s in range(4)))


@pytest.mark.parametrize("step", ["Add(v, v)", "Concat<axis = 0>(v, v)"])
def test_a_loop_that_grows(step):
    """With the first step only its output grows; with the second, its state too."""
    source = parse(f"""g (float[2] x) => (last, totals) {{
        limit = Constant<value_float = 100.0>()
        start = ReduceSum<keepdims = 0>(x)
        go = Less(start, limit)
        last, totals = Loop("", go, x) <
          body = b (int64 i, bool c, float[] v) => (bool more, float[] w, float total) {{
            w = {step}
            total = ReduceSum<keepdims = 0>(w)
            more = Less(total, limit) }}> }}""")
    assert_like_onnxruntime(source, *({"x": np.float32([v, 1])} for v in (2, 20, 2.1, 500)))


@pytest.mark.parametrize("most", [3, 100, 2**63 - 1])
def test_a_loop_that_a_counter_ends_needs_no_parts(most):
    source = parse(
        """g (float[70] x) => (count, last, all) {
        count, last, all = Loop(most, go, zero, x) <body = b (int64 i, bool c, int64 k, float[70] v)
            => (bool more, int64 j, float[70] w, float[70] out) {
            j = Add(k, two) more = Less(j, nine) w = Sin(v) out = Identity(w) }> }""",
        most=np.array(most),
        go=np.array(True),
        zero=np.array(0),
        two=np.array(2),
        nine=np.array(9),
    )
    assert_like_onnxruntime(source, {"x": randn(70)})
    onnx.save(source, "net.onnx")
    execute("benday", "compile", "net.onnx", "-o", "net.o")


def test_a_loop_that_random_draws_end():
    source = parse("""g (float x) => (last, draws) {
        go = Constant<value = bool {1}>()
        last, draws = Loop("", go, x) <body = b (int64 i, bool c, float v)
            => (bool more, float w, float r) {
            r = RandomUniformLike(v) more = Less(r, x) w = Add(v, r) }> }""")
    last, draws = benday.compile(source)(0.9)
    assert np.all(draws[:-1] < 0.9)
    assert draws[-1] >= 0.9
    np.testing.assert_allclose(last, 0.9 + draws.sum(), rtol=1e-5)


def test_a_sequence_inside_a_graph_compiles_to_an_object():
    source = parse("""g (float[4,3] x) => (y) {
        rows = SplitToSequence<keepdims = 0>(x)
        count = SequenceLength(rows)
        empty = SequenceEmpty()
        all = Loop(count, "", empty) <
          body = b (int64 i, bool c, seq(float[]) s) => (bool d, seq(float[]) t) {
            d = Identity(c) row = SequenceAt(rows, i) e = Exp(row)
            front = Constant<value_int = 0>() t = SequenceInsert(s, e, front) }>
        y = ConcatFromSequence<axis = 1, new_axis = 1>(all) }""")
    assert_close(benday.compile(source)(randn(4, 3)), [np.exp(randn(4, 3))[::-1].T])
    onnx.save(source, "net.onnx")
    execute("benday", "compile", "net.onnx", "-o", "net.o")


def test_sequences_and_optionals_as_arguments():
    source = parse("""g (seq(float[N]) all, optional(float[1]) extra) => (seq(float[N]) out) {
        has = OptionalHasElement(extra)
        out = If(has) <
            then_branch = a () => (t) { e = OptionalGetElement(extra) t = SequenceInsert(all, e) },
            else_branch = b () => (f) { f = SequenceErase(all) }> }""")
    model, a, b = benday.compile(source), randn(2), randn(5)
    assert_close(model([a, b], [3])[0], [a, b, np.float32([3])])
    assert_close(model([b, a], None)[0], [b])
    assert not np.shares_memory(model([b, a], None)[0][0], b)
    for arguments, message in ((a, None), "pass a list"), (([], None), "nothing to erase"):
        with pytest.raises(benday.Error, match=message):
            model(*arguments)
    onnx.save(source, "net.onnx")
    assert 'input "all" is not a tensor' in refusal("compile", "net.onnx", "-o", "net.o")


@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize("shape", [(301,), (77, 3), (0,)])
def test_unique(is_sorted, shape):
    x = np.round(randn(*shape) * (9 if len(shape) == 1 else 1))
    node = onnx.helper.make_node("Unique", ["x"], list("abcd"), axis=0, sorted=is_sorted)
    _, first, inverse, counts = np.unique(x, True, True, True, axis=0)
    if not is_sorted:
        order = np.argsort(first)
        first, inverse, counts = first[order], np.argsort(order)[inverse], counts[order]
    assert_close(
        list(benday.backend.run_node(node, [x])), [x[first], first, inverse.ravel(), counts]
    )


@pytest.mark.parametrize(("most", "least"), [(0, 0.1), (20, 0.1), (2**63 - 1, 0.1), (9, 2.3)])
def test_non_max_suppression(most, least):
    source = parse(
        """g (float[2,300,4] b, float[2,3,300] s) => (y) {
            y = NonMaxSuppression(b, s, most, iou, least) }""",
        most=np.array([most]),
        iou=np.float32([0.3]),
        least=np.float32([least]),
    )
    boxes, scores = randn(2, 300, 4), randn(2, 3, 300)
    # The first box is also what fills the list of candidates.
    scores[0, 1, 0] = 4
    assert_like_onnxruntime(source, *({"b": boxes, "s": scores - by} for by in (0, 1, 9)))
