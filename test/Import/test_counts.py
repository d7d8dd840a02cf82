"""Sizes that the data decides, in one piece of code."""

import re
import warnings

import numpy as np
import onnx
import pytest

import benday
from guarded_object import GuardedObject
from support import assert_close, execute, parse, randn, refusal, run_onnxruntime

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

SELECT_ROWS = """g (float[100,3] x) => (y, at, total) {
    h = MatMul(x, w)
    score = ReduceMax<axes = [1], keepdims = 0>(h)
    half = Constant<value_float = 0.5>()
    passes = Greater(score, half)
    [search] at = NonZero(passes)
    rows = Gather(h, at)
    y = Tanh(rows)
    total = ReduceSum(y) }"""
# Nothing in the graph limits the count.
RAMP = """g (int64[70] durations) => (y) {
    total = ReduceSum<keepdims = 0>(durations)
    zero = Constant<value_int = 0>() one = Constant<value_int = 1>()
    frames = Range(zero, total, one)
    y = Mul(frames, frames) }"""
FILL = """g (int64[70] durations) => (y) {
    total = ReduceSum(durations) [fill] y = ConstantOfShape<value = float[1] {2}>(total) }"""


def assert_one_object_serves(source, *calls):
    """In Python, and from C between guard pages."""
    model = benday.compile(source)
    onnx.save(source, "net.onnx")
    net = GuardedObject("net.onnx")
    for turn, feeds in enumerate(calls):
        expected = run_onnxruntime(source, **feeds)
        assert_close(model.run(feeds), expected)
        assert_close(net.call([], list(feeds.values()), at_end=turn % 2)[1], expected)
    assert model.compilations == 1


def durations(total):
    return np.array([total, *[0] * 69])


def test_nonzero():
    inputs = [randn(100, 3) / 8, np.zeros((100, 3), "f"), randn(100, 3)[::-1] / 8, randn(100, 3)]
    assert_one_object_serves(parse(SELECT_ROWS, w=randn(3, 30)), *({"x": x} for x in inputs))


def test_gradients_pass_through_a_selection():
    w, x = randn(3, 30), randn(100, 3) / 8
    *_, dw = benday.compile(parse(SELECT_ROWS, w=w), loss="total", wrt=["w"])(x)
    rows = x[(x @ w).max(1) > 0.5]
    assert_close([dw], [rows.T @ (1 - np.tanh(rows @ w) ** 2)])


def test_a_slice_and_a_branch_chosen_by_data():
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
    assert_one_object_serves(source, *({"x": randn(100, seed=s) + (-1) ** s} for s in range(4)))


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


@pytest.mark.parametrize("counts_from_data", [True, False])
@pytest.mark.parametrize(("classes", "count"), [(1, 900), (1, 2051), (5, 2051)])
def test_non_max_suppression_of_many_boxes(classes, count, counts_from_data):
    """Small boxes need only the best few, and large ones all. Scores tie, and few or none pass."""
    source = parse(
        f"""g (float[1,{count},4] b, float[1,{classes},{count}] s, float[1] least) => (y) {{
            y = NonMaxSuppression<center_point_box = 1>(b, s, most, iou, least) }}""",
        most=np.array([50]),
        iou=np.float32([0.3]),
    )
    file = benday._native.ModelFile.parse(source.SerializeToString())
    options = benday._native.Options()
    options.counts_from_data = counts_from_data
    model = benday._native.compile(file, options)
    scores = randn(1, classes, count).round(2)
    for side, least in (0.05, -9), (2, -9), (0.05, 1), (1, 2.5), (1, 9):
        boxes = np.concatenate([randn(1, count, 2), np.full((1, count, 2), side, np.float32)], 2)
        feeds = {"b": boxes, "s": scores, "least": np.float32([least])}
        with warnings.catch_warnings(action="error" if counts_from_data else "ignore"):
            (picks,) = model.run(feeds)
        np.testing.assert_array_equal(picks, run_onnxruntime(source, **feeds)[0])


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
    scores[0, 1, 0] = 4
    assert_one_object_serves(source, *({"b": boxes, "s": scores - by} for by in (0, 1, 9)))


def test_python_makes_room_for_any_count():
    model = benday.compile(parse(RAMP))
    for total in 3, 0, -5, 70_000, 3_000_000, 3:
        assert_close(model(durations(total)), [np.arange(total) ** 2])
    assert model.compilations == 1


def test_c_needs_a_bound_and_keeps_to_it():
    onnx.save(parse(RAMP), "net.onnx")
    assert "give one with --bound frames=N" in refusal("compile", "net.onnx", "-o", "net.o")
    net = GuardedObject("net.onnx", "--bound=frames=40")
    assert "#define NET_BOUND_FRAMES 40" in net.header
    assert_close(net.call([], [durations(40)], at_end=True)[1], [np.arange(40) ** 2])
    status, _ = net.call([], [durations(41)], at_end=True)
    assert '"frames", which the data decides, is over its bound of 40' in net.meaning(status)


@pytest.mark.parametrize("bounds", [None, {"y": 50}])
@pytest.mark.parametrize("total", [-1, -(2**63), 2**31, 2**40, 2**63 - 1])
def test_a_count_that_is_negative_or_huge(bounds, total):
    model = benday.compile(parse(FILL), bounds=bounds)
    with pytest.raises(benday.Error, match=r'"fill".*the size "y", which the data decides, is'):
        model(durations(total))
    assert_close(model(durations(2)), [np.float32([2, 2])])
    assert model.compilations == 1


def test_a_bad_count_leaves_the_state():
    source = parse("""g (int64[70] durations, float[1] sum) => (y, next) {
        one = Constant<value_float = 1.0>() next = Add(sum, one)
        total = ReduceSum(durations) y = Expand(next, total) }""")
    stream = benday.compile(source, carry={"next": "sum"}).stream()
    stream(durations(3))
    with pytest.raises(benday.Error, match="is negative"):
        stream(durations(-3))
    # This one runs out of room, and is made again.
    assert_close(stream(durations(200_000)), [np.full(200_000, 2, np.float32)])
    assert stream.state["sum"] == 2


def test_the_commands_take_them():
    source = parse(SELECT_ROWS, w=randn(3, 30))
    onnx.save(source, "net.onnx")
    assert re.search(r"y +float32\[1, at, 30\]", execute("benday", "inspect", "net.onnx"))
    assert "(MatMul" in execute("benday", "profile", "net.onnx", "--seconds=0.1")
    np.savez("in.npz", x=randn(100, 3))
    execute("benday", "run", "net.onnx", "--inputs", "in.npz", "-o", "out.npz")
    assert_close(list(np.load("out.npz").values()), run_onnxruntime(source, x=randn(100, 3)))


@pytest.mark.parametrize("mode", ["constant", "edge"])
def test_a_pad_of_either_sign_chosen_by_data(mode):
    source = parse(f"""g (float[3,100] x) => (y) {{
        row = ReduceMax<axes = [0], keepdims = 0>(x)
        best = ArgMax(row)
        half = Constant<value_ints = [50]>() none = Constant<value_ints = [0]>()
        left = Sub(best, half)
        pads = Concat<axis = 0>(none, left, none, best)
        y = Pad<mode = "{mode}">(x, pads) }}""")
    model = benday.compile(source)
    for best in 70, 0, 50, 99, 13:
        x = randn(3, 100)
        x[0, best] = 99
        cropped = x[:, max(50 - best, 0) :]
        assert_close(model(x), [np.pad(cropped, [(0, 0), (max(best - 50, 0), best)], mode)])
    assert model.compilations == 1


def test_one_hot_rows_as_long_as_the_greatest_index():
    source = parse("""g (int64[70] ids) => (y) {
        one = Constant<value_ints = [1]>() values = Constant<value_floats = [-1.0, 2.0]>()
        most = ReduceMax(ids)
        depth = Add(most, one)
        y = OneHot(ids, depth, values) }""")
    model = benday.compile(source)
    for depth in 5, 1, 40:
        ids = np.arange(70) % depth
        assert_close(model(ids), [3 * np.eye(depth, dtype="f")[ids] - 1])
    assert model.compilations == 1


@pytest.mark.parametrize("keeps", [0, 1])
def test_a_loop_over_the_steps_of_a_split_axis(keeps):
    source = parse(f"""g (float[3,steps] x) => (last, sums) {{
        parts = SplitToSequence<axis = 1, keepdims = {keeps}>(x)
        count = SequenceLength(parts)
        back = Constant<value_int = -1>()
        start = SequenceAt(parts, back)
        last, sums = Loop(count, , start) <body = b (int64 i, bool c, float[] s) => (d, t, u) {{
            d = Identity(c) part = SequenceAt(parts, i) t = Add(s, part) u = Identity(t) }}> }}""")
    model = benday.compile(source, bounds={"steps": 300})
    for steps in 1, 7, 300:
        x = randn(3, steps)
        sums = (x.cumsum(1) + x[:, -1:]).T.reshape(steps, 3, *[1] * keeps)
        assert_close(model(x), [sums[-1], sums])
    assert model.compilations == 1
