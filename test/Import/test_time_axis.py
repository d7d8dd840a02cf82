"""Which axis `carry=True` takes for time. Chunks give what a whole run gives, or are refused."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import benday
from random_stream import TIME, RandomStream
from support import assert_close, parse, randn, run_onnxruntime

WEIGHTS = {
    "w": randn(1, 1, 1),
    "two": randn(1, 1, 2),
    "three": randn(1, 1, 3),
    "row": randn(1, 1, 1, 3),
    "column": randn(1, 1, 3, 1),
    "one": np.array([1]),
}


def streamed(source, signals, sizes, **options):
    """The chunks' outputs. `signals` are whole inputs, each with its time axis or None."""
    stream = benday.compile(source, carry=True, **options).stream()
    cuts = np.cumsum(sizes)[:-1]
    parts = [[x] * len(sizes) if axis is None else np.split(x, cuts, axis) for x, axis in signals]
    return list(zip(*(stream(*chunk) for chunk in zip(*parts, strict=True)), strict=True))


def check(graph, signals, sizes, axis, fixed=None):
    """Compares the last output. With `fixed`, the file has that size in place of T."""
    whole = parse(graph, **WEIGHTS)
    source = parse(graph.replace("T,", f"{fixed},"), **WEIGHTS) if fixed else whole
    feeds = {port.name: x for port, (x, _) in zip(whole.graph.input, signals, strict=True)}
    got = np.concatenate(streamed(source, signals, sizes)[-1], axis)
    assert_close([got], run_onnxruntime(whole, **feeds)[-1:])
    assert_close([got], ReferenceEvaluator(whole).run(None, feeds)[-1:])


@pytest.mark.parametrize("seed", range(60))
def test_a_random_network_streams_exactly_or_is_refused(seed):
    net = RandomStream(seed)
    sizes = net.stride() * np.array([[1] * 7, [2] * 4, [1, 3, 4]][seed % 3])
    signals = net.signals(sizes.sum())
    try:
        chunks = streamed(net.model(), signals, sizes)
    except benday.Error:
        assert not net.is_streamable
        return
    feeds = {f"x{index}": x for index, (x, _) in enumerate(signals)}
    whole = run_onnxruntime(net.model(), **feeds)
    delay = benday.compile(net.model(), carry=True).delay * net.outputs[0].stride
    assert (delay > 0) == net.looks_ahead
    for parts, wanted, y in zip(chunks, whole, net.outputs, strict=True):
        got = np.concatenate(parts, TIME)[:, :, delay // y.stride :]
        assert_close([got], [wanted[:, :, : got.shape[TIME]]])


def test_the_random_networks_are_of_both_kinds():
    assert 20 < sum(RandomStream(seed).is_streamable for seed in range(60)) < 55


TWO_INPUTS = """g (float[T,1,1] a, float[1,1,{}] b) => (y, z) {{
    y = RNN<hidden_size = 1>(a, w, w)  z = Conv<pads = [2, 0]>(b, three) }}"""


@pytest.mark.parametrize("sizes", [[4, 4], [1] * 8])
def test_an_axis_of_the_same_name_is_time_too(sizes):
    check(TWO_INPUTS.format("T"), [(randn(8, 1, 1), 0), (randn(1, 1, 8), 2)], sizes, 2)


@pytest.mark.parametrize("axis", ["U", "?"])
def test_a_causal_axis_of_another_name_is_in_doubt(axis):
    with pytest.raises(benday.Error, match=r'"z".*causal along.*"b".*"y".*unclear which is time'):
        benday.compile(parse(TWO_INPUTS.format(axis), **WEIGHTS), carry=True)


@pytest.mark.parametrize("fixed", [None, 2])
def test_a_stride_that_leaves_one_step(fixed):
    graph = """g (float[T,1,1] x) => (y) {{
        a = RNN<hidden_size = 1>(x, w, w)  b = Squeeze(a, one)  c = Transpose<perm = [1, 2, 0]>(b)
        d = Conv<strides = [2]>(c, two)  e = Unsqueeze(d, one)  y = Conv<pads = {}>(e, row) }}"""
    signals = [(randn(8, 1, 1), 0)]
    check(graph.format([0, 2, 0, 0]), signals, [2] * 4, 3, fixed)
    if fixed:
        with pytest.raises(benday.Error, match=r'"y".*not causal'):
            check(graph.format([0, 1, 0, 1]), signals, [2] * 4, 3, fixed)
    else:
        assert benday.compile(parse(graph.format([0, 1, 0, 1]), **WEIGHTS), carry=True).delay == 1


def test_a_single_step_is_no_multiple_of_a_stride():
    graph = """g (float[T,1,1] x) => (y) { a = RNN<hidden_size = 1>(x, w, w)  b = Squeeze(a, one)
        c = Transpose<perm = [1, 2, 0]>(b)  y = Conv<strides = [8]>(c, w) }"""
    with pytest.raises(benday.Error, match=r'"y".*moves by 8 steps at a time, but gets 1;'):
        check(graph, [(randn(8, 1, 1), 0)], [1] * 8, 2)


ALONG_THE_SECOND = """g (float[{},5,1] x) => (y) {{
    s = Transpose<perm = [1, 0, 2]>(x)  y = RNN<hidden_size = 1>(s, w, w) }}"""


@pytest.mark.parametrize("name", ["steps", "T", "num_frames", "whatever"])
def test_a_layer_along_a_fixed_axis_beside_a_named_one(name):
    with pytest.raises(benday.Error, match=f'"y".*another axis than time.*"{name}" of "x"'):
        benday.compile(parse(ALONG_THE_SECOND.format(name), **WEIGHTS), carry=True)


@pytest.mark.parametrize("name", ["batch_size", "N", "?", "unk__3", "x_dynamic_axes_1"])
def test_an_open_batch_leaves_time_to_a_fixed_axis(name):
    x = randn(3, 10, 1)
    (chunks,) = streamed(parse(ALONG_THE_SECOND.format(name), **WEIGHTS), [(x, 1)], [5, 5])
    whole = parse(ALONG_THE_SECOND.format(3).replace(",5,", ",10,"), **WEIGHTS)
    assert_close([np.concatenate(chunks)], run_onnxruntime(whole, x=x))


def test_the_name_of_the_run_time_extent_counts():
    source = parse(ALONG_THE_SECOND.format("?"), **WEIGHTS)
    with pytest.raises(benday.Error, match=r'another axis than time.*"steps"'):
        benday.compile(source, carry=True, shapes={"x": ("steps:8", 5, 1)})


def test_fixed_shapes_with_a_layer_and_a_window_along_one_axis():
    graph = """g (float[1,1,T,5] x) => (y) { a = Conv<pads = [0, 2, 0, 0]>(x, row)
        b = Conv<pads = [2, 0, 0, 0]>(a, column)  c = Squeeze(b, one)
        d = Transpose<perm = [1, 2, 0]>(c)  y = RNN<hidden_size = 1>(d, w, w) }"""
    check(graph, [(randn(1, 1, 6, 5), 2)], [3, 3], 0, fixed=3)


def test_a_single_frame_with_a_layer_along_frequency():
    graph = """g (float[1,1,5] x) => (y) { e = Unsqueeze(x, one)
        a = Conv<pads = [2, 0, 0, 0]>(e, column)  b = Squeeze(a, one)
        c = Transpose<perm = [2, 1, 0]>(b)  y = RNN<hidden_size = 1>(c, w, w) }"""
    with pytest.raises(benday.Error, match=r'"a".*"y".*unclear which is time'):
        benday.compile(parse(graph, **WEIGHTS), carry=True)


@pytest.mark.parametrize("steps", ["T", 4])
@pytest.mark.parametrize("loss", [None, "mse"])
def test_a_layer_along_frequency_after_a_causal_convolution(steps, loss):
    graph = f"""g (float[1,1,{steps},5] x) => (y) {{ a = Conv<pads = [2, 0, 0, 0]>(x, column)
        b = Squeeze(a, one)  c = Transpose<perm = [2, 1, 0]>(b)
        y = RNN<hidden_size = 1>(c, w, w) }}"""
    source = parse(graph, **WEIGHTS)
    if steps == 4:
        with pytest.raises(benday.Error, match=r"another axis"):
            benday.compile(source, carry=True, loss=loss)
        return
    x = randn(1, 1, 6, 5)
    (whole,) = run_onnxruntime(source, x=x)
    signals = [(x, 2), (whole, 2)] if loss else [(x, 2)]
    assert_close([np.concatenate(streamed(source, signals, [2, 4], loss=loss)[-1], 2)], [whole])


def test_fixed_shapes_with_a_window_that_may_be_along_frequency():
    graph = "g (float[1,1,4,5] x) => (y) { y = Conv<pads = [0, 1, 0, 1]>(x, row) }"
    with pytest.raises(benday.Error, match=r'"y".*not causal along axis 3.*time may be axis 2'):
        benday.compile(parse(graph, **WEIGHTS), carry=True)


def test_padding_in_front_of_frequency_keeps_no_history():
    graph = """g (float[1,1,T,5] x) => (y) {
        a = Conv<pads = [0, 2, 0, 0]>(x, row)  y = Conv<pads = [2, 0, 0, 0]>(a, column) }"""
    check(graph, [(randn(1, 1, 6, 5), 2)], [1, 3, 2], 2)
    with pytest.raises(benday.Error, match=r'"a".*another axis than time'):
        benday.compile(parse(graph, **WEIGHTS), carry=True, outputs=["a"])


@pytest.mark.parametrize("fixed", [None, 3])
def test_a_sequence_that_only_conditions_is_given_whole(fixed):
    graph = """g (float[T,1,1] x, float[1,1,text_length] prompt) => (y) {
        c = Conv<pads = [2, 0]>(prompt, three)  m = ReduceMean<axes = [2]>(c)  s = Add(x, m)
        y = RNN<hidden_size = 1>(s, w, w) }"""
    check(graph, [(randn(6, 1, 1), 0), (randn(1, 1, 7), None)], [3, 3], 0, fixed)


@pytest.mark.parametrize("steps", [2, "steps:4"])
def test_the_history_of_float16_stays_float16(steps):
    graph = "g (float16[1,1,T] x) => (y) { y = Conv<pads = [2, 0]>(x, three) }"
    source, x = parse(graph, three=np.float16([[[1, 2, 4]]])), np.float16([[[1, 2, 3, 4]]])
    stream = benday.compile(source, carry=True, shapes={"x": (1, 1, steps)}).stream()
    stream.set_state({"y/history": x[..., :2]})
    assert_close(stream(x[..., 2:]), [np.float16([[[17, 24]]])])
    assert_close([stream.state["y/history"]], [x[..., 2:]])


def test_a_factor_that_follows_from_the_length_is_refused():
    graph = """g (float[T,1,1] x) => (y) { size = Shape<end = 1>(x)  count = Cast<to = 1>(size)
        s = Div(x, count)  y = RNN<hidden_size = 1>(s, w, w) }"""
    with pytest.raises(benday.Error, match=r'"s".*depends on the length'):
        benday.compile(parse(graph, **WEIGHTS), carry=True)
