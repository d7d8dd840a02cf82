"""Graphs in which data decides ranks or how often shapes change, and sequences and optionals."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import benday
from support import assert_close, execute, parse, randn, refusal, run_onnxruntime

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*compiled anew for each")

# The sum of `x` decides the rank of `y`.
RANK_BY_DATA = """g (float[70] x, int64[70] i, int64 j) => (y, total) {
    [before] picked = Gather(x, i)
    weighted = Mul(picked, w)
    total = ReduceSum<keepdims = 0>(weighted)
    zero = Constant<value_float = 0.0>()
    positive = Greater(total, zero)
    [choice] some = If(positive) <
        then_branch = a () => (t) { t = NonZero(picked) },
        else_branch = b () => (e) { e = Identity(i) }>
    [after] y = Gather<axis = -1>(some, j) }"""


def assert_like_onnxruntime(source, *calls):
    model = benday.compile(source)
    # The second time round, every call follows steps that are already recorded.
    for feeds in calls * 2:
        assert_close(model.run(feeds), run_onnxruntime(source, **feeds))
    return model


def test_each_rank_gets_its_own_parts():
    source = parse(RANK_BY_DATA, w=np.ones(70, "f"))
    calls = [{"x": randn(70) + by, "i": np.arange(70), "j": np.array(5)} for by in (1, -1, 2, -2)]
    with pytest.warns(UserWarning, match=r'(?s)node "choice" \(If.*compiled anew') as caught:
        model = assert_like_onnxruntime(source, *calls)
    assert len(caught) == 1
    compilations = model.compilations
    with ThreadPoolExecutor(4) as pool:
        for feeds, outputs in zip(calls * 3, pool.map(model.run, calls * 3), strict=True):
            assert_close(outputs, run_onnxruntime(source, **feeds))
    assert model.compilations == compilations


@pytest.mark.packaging
def test_a_model_drops_its_parts_while_other_threads_run_them():
    """More counts than a model keeps parts for, with one that comes up again and again."""
    # A count that pads an axis is not one that can become a symbol.
    model = benday.compile(
        parse("""g (float[700] x) => (y) {
            total = ReduceSum(x) count = Cast<to = 7>(total) pads = Concat<axis = 0>(count, count)
            y = Pad(x, pads) }""")
    )

    def check(count):
        x = np.float32(np.arange(700) < count)
        np.testing.assert_array_equal(model(x)[0], np.pad(x, count))

    def mappings():
        return len(Path("/proc/self/maps").read_text().splitlines())

    before, most = mappings(), 0
    with ThreadPoolExecutor(2) as pool:
        for count in range(600):
            list(pool.map(check, [count, 7, 7, 7]))
            most = max(most, mappings() - before)
    assert mappings() - before < most / 2


def test_what_needs_one_piece_of_code_refuses_by_name():
    source = parse(RANK_BY_DATA, w=np.ones(70, "f"))
    onnx.save(source, "net.onnx")
    assert 'node "choice" (If' in refusal("compile", "net.onnx", "-o", "net.o")
    with pytest.raises(benday.Error, match=r"(?s)If.*in parts"):
        benday.trainer(source, loss="total", optimizer=benday.SGD())
    feeds = {"x": randn(70), "i": np.arange(70), "j": np.array(5)}
    np.savez("in.npz", **feeds)
    execute("benday", "run", "net.onnx", "--inputs", "in.npz", "-o", "out.npz")
    assert_close(list(np.load("out.npz").values()), run_onnxruntime(source, **feeds))


def test_checks_hold_on_both_sides_of_a_cut():
    model = benday.compile(parse(RANK_BY_DATA, w=np.ones(70, "f")))
    x, i = np.arange(70, dtype="f"), np.arange(70)
    assert model(x, i, 68)[0] == 69
    for node, arguments in ("before", (i + 1, 0)), ("after", (i, 69)):
        with pytest.raises(benday.Error, match=f'^model: node "{node}".*out of range'):
            model(x, *arguments)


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
