"""The schedules that only large tensors get, against PyTorch. Each must have been chosen."""

import re

import numpy as np
import onnx
import pytest
import torch
from torch.nn import functional

import benday
from c_programs import HOST_FLAGS
from schedules import THREADS, compile_with, run, typed
from support import assert_close, parse, plan, randn

LANES = 16 if "avx512f" in HOST_FLAGS else 8


def has_winograd(text):
    """Only its transforms have a result for each point of a tile."""
    return bool(re.search(r"linalg.yield (%\w+, ){3}", text))


def depth_of_bands(text):
    """These graphs have no scan, so the loops of `@run` are those over bands."""
    return len(set(re.findall(r"^( +)scf.for", text, re.MULTILINE)))


def has_bands(text):
    return depth_of_bands(text) > 0 or "scf.parallel" in text


def restarts_sums(text):
    return "restart_after" in text


def alternates(text):
    return "alternates = 1" in text


def test_small_tensors_get_none_of_them():
    graph = "g (float[1,16,4,4] x) => (y) { c = Conv(x, w) y = Softmax(c) }"
    text = plan(parse(graph, w=randn(256, 16, 3, 3)))
    assert not any(has(text) for has in (has_winograd, has_bands, restarts_sums))
    graph = "g (float[5,1,8] x) => (y) { y = RNN<hidden_size=64>(x, w, r) }"
    assert not alternates(plan(parse(graph, w=randn(1, 64, 8), r=randn(1, 64, 64))))


@pytest.mark.parametrize(
    ("shape", "outputs", "taps", "pads"),
    [
        ((1, 64, 28, 28), 64, (3, 3), (1, 1)),
        ((3, 37, 23, 30), 51, (3, 3), (0, 2)),
        ((1, 200, 13, 14), 190, (3, 3), (1, 1)),
        ((2, 32, 21, 19), 48, (5, 5), (2, 2)),
        ((1, 96, 30, 31), 96, (1, 3), (0, 1)),
        ((1, 96, 30, 31), 80, (2, 4), (1, 1)),
        ((2, 128, 301), 128, (3,), (1,)),
        ((1, 32, 160, 150), 32, (3, 3), (1, 1)),
    ],
)
def test_winograd(shape, outputs, taps, pads):
    x, w, b = np.abs(randn(*shape)), randn(outputs, shape[1], *taps), randn(outputs)
    graph = f"g ({typed(x)} x) => (y) {{ c = Conv<pads={[*pads, *pads]}>(x, w, b) y = Relu(c) }}"
    conv = functional.conv1d if len(taps) == 1 else functional.conv2d
    expected = conv(*(torch.tensor(each).double() for each in (x, w, b)), padding=pads).relu()
    (y,) = run(has_winograd, graph, [x], threads=2, w=w, b=b)
    # A tenth of what the design allows a whole network.
    assert_close([y], [expected.float().numpy()], 1e-5)


def test_winograd_takes_in_what_is_alike_for_all_places():
    x, w, scale = randn(2, 32, 21, 22), randn(32, 32, 3, 3), randn(2, 32, 1, 1)
    graph = f"""g ({typed(x)} x, {typed(scale)} scale) => (y) {{
        c = Conv<pads = [1, 1, 1, 1]>(x, w) s = Mul(scale, c) m = Min(s, most) y = Add(m, x) }}"""
    expected = functional.conv2d(torch.tensor(x), torch.tensor(w), padding=1).numpy() * scale
    results = run(has_winograd, graph, [x, scale], w=w, most=np.float32(6))
    assert_close(results, [np.minimum(expected, 6) + x])


def test_winograd_with_a_batch_left_to_run_time():
    w = randn(48, 48, 3, 3)
    model = compile_with(
        has_winograd,
        parse("g (float[N,48,20,20] x) => (y) { y = Conv(x, w) }", w=w),
        shapes={"x": ("batch:4", 48, 20, 20)},
    )
    for x in (randn(1, 48, 20, 20), randn(3, 48, 20, 20)):
        assert_close(model(x), [functional.conv2d(torch.tensor(x), torch.tensor(w)).numpy()])


@THREADS
@pytest.mark.parametrize("heads", [7, 12])
@pytest.mark.parametrize("outputs", ["y", "y, p"])
def test_attention_in_bands(heads, outputs, threads):
    q, k, v = randn(heads, 301, 24), randn(heads, 24, 333), randn(heads, 333, 20)
    graph = f"""g ({typed(q)} q, {typed(k)} k, {typed(v)} v) => ({outputs}) {{
        s = MatMul(q, k) p = Softmax(s) y = MatMul(p, v) }}"""
    p = torch.tensor(q @ k).softmax(-1).numpy()
    assert_close(run(has_bands, graph, [q, k, v], threads), [p @ v, p][: len(outputs.split())])


@THREADS
@pytest.mark.parametrize("rows", [1100, 1103])
def test_bands_within_bands(rows, threads):
    """No height divides the 1,103 rows, so their last band is shorter."""
    q, k, v = randn(2, rows, 16), randn(2, 16, 1003), randn(2, 1003, 20)
    graph = f"""g ({typed(q)} q, {typed(k)} k, {typed(v)} v) => (y) {{
        s = MatMul(q, k) p = Sigmoid(s) y = MatMul(p, v) }}"""

    def is_chosen(text):
        return depth_of_bands(text) == 2 and ("arith.minsi" in text) == (rows == 1103)

    results = run(is_chosen, graph, [q, k, v], threads)
    assert_close(results, [torch.tensor(q @ k).sigmoid().numpy() @ v])


def test_bands_give_the_same_bits_on_any_number_of_threads():
    q, k = randn(12, 301, 24), randn(12, 24, 333)
    graph = f"g ({typed(q)} q, {typed(k)} k) => (y) {{ s = MatMul(q, k) y = Softmax(s) }}"
    one, *others = (run(has_bands, graph, [q, k], threads)[0] for threads in (1, 2, 5))
    for other in others:
        np.testing.assert_array_equal(other, one)


@THREADS
@pytest.mark.parametrize("window", [2, 3])
def test_convolution_and_pooling_in_bands(window, threads):
    x, w = randn(1, 3, 242, 250), randn(32, 3, 3, 3)
    graph = f"""g ({typed(x)} x) => (y) {{
        c = Conv(x, w) y = MaxPool<kernel_shape=[{window},{window}], strides=[2,2]>(c) }}"""
    expected = functional.max_pool2d(functional.conv2d(torch.tensor(x), torch.tensor(w)), window, 2)
    results = run(has_bands if window == 2 else has_halo, graph, [x], threads, w=w)
    assert_close(results, [expected.numpy()])


@THREADS
def test_a_gather_within_each_row_joins_the_bands(threads):
    x = randn(1200, 1000)
    places = np.random.default_rng(0).integers(0, 1000, (1200, 700))
    graph = f"""g ({typed(x)} x, int64[1200,700] i) => (y) {{
        a = Tanh(x) y = GatherElements<axis = 1>(a, i) }}"""
    expected = np.take_along_axis(np.tanh(x), places, 1)
    assert_close(run(has_bands, graph, [x, places], threads), [expected])
    expected = np.take_along_axis(np.tanh(x.T), places.T, 0)
    graph = """g (float[1000,1200] x, int64[700,1200] i) => (y) {
        a = Tanh(x) y = GatherElements<axis = 0>(a, i) }"""
    inputs = [x.T.copy(), places.T.copy()]
    assert_close(run(lambda text: not has_bands(text), graph, inputs, threads), [expected])


@pytest.mark.parametrize(("terms", "parts"), [(640, 1), (641, 2), (1283, 3), (50_021, 64)])
def test_long_sums(terms, parts):
    def has_parts(text):
        summing = re.findall(
            r"func.func private (@\w+)(?:(?!func.func).)*math.fma", text, re.DOTALL
        )
        return sum(text.count(f"call {name}(") for name in summing) == parts

    a, b = randn(19, terms), randn(terms, 35)
    graph = f"g ({typed(a)} a, {typed(b)} b) => (y) {{ p = MatMul(a, b) y = Relu(p) }}"
    assert_close(
        run(has_parts, graph, [a, b]), [np.maximum(a.astype(float) @ b, 0).astype(np.float32)]
    )


@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize(
    ("rows", "terms", "columns"),
    [(1, 200_003, 70), (3, 100_000, 9), (1, 6_000_001, 1), (9, 1_000_003, 8)],
)
def test_a_product_of_very_many_equal_terms(rows, terms, columns, is_constant):
    """Each addition rounds the same way, so in one accumulator the errors would add up."""
    a, b = np.full((rows, terms), 0.1, np.float32), np.ones((terms, columns), np.float32)
    if is_constant:
        (y,) = run(
            restarts_sums,
            "g (float x) => (y) { p = MatMul(a, b) y = Mul(p, x) }",
            [b[0, 0]],
            a=a,
            b=b,
        )
    else:
        (y,) = run(restarts_sums, f"g ({typed(a)} a) => (y) {{ y = MatMul(a, b) }}", [a], b=b)
    np.testing.assert_allclose(y, np.full((rows, columns), 0.1 * terms), rtol=1e-4)


@pytest.mark.parametrize("columns", [1, 19])
def test_a_long_product_over_the_run_time_extent(columns):
    graph = f"g (float[N,3] a, float[N,{columns}] b) => (y) {{ y = Gemm<transA = 1>(a, b) }}"
    shapes = {"a": ("N:300000", 3), "b": ("N:300000", columns)}
    model = compile_with(restarts_sums, parse(graph), shapes=shapes)
    for terms in [0, 1, 1023, 1024, 1025, 4099, 70_001]:
        a, b = randn(terms, 3), randn(terms, columns)
        assert_close(model(a, b), [(a.astype(float).T @ b).astype(np.float32)])
    (y,) = model(np.full((300_000, 3), 0.1, np.float32), np.ones((300_000, columns), np.float32))
    np.testing.assert_allclose(y, np.full((3, columns), 30_000), rtol=1e-4)


@pytest.mark.parametrize("columns", [17, 20, 36, 51, 72, 97])
@pytest.mark.parametrize(("rows", "terms"), [(2, 33), (7, 640), (61, 5000)])
def test_rows_share_a_last_vector_that_is_mostly_empty(rows, terms, columns):
    a, w = randn(rows, terms), randn(terms, columns)
    # An infinity must stay within its own row and column.
    a[1, 3], w[5, -1] = np.inf, np.inf
    graph = f"g ({typed(a)} a) => (y) {{ y = MatMul(a, w) }}"
    is_folded = 0 < columns % LANES <= LANES // 2
    (y,) = run(lambda text: ("folds =" in text) == is_folded, graph, [a], w=w)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(y, a.astype(float) @ w, atol=1e-5 * terms**0.5)


def test_a_long_sum_over_several_axes():
    graph = "g (float[1,7,301,303] x, float[2,7,300,299] w) => (y) { y = Conv(x, w) }"
    model = compile_with(restarts_sums, parse(graph))
    x, w = randn(1, 7, 301, 303), randn(2, 7, 300, 299)
    expected = functional.conv2d(torch.tensor(x).double(), torch.tensor(w).double())
    assert_close(model(x, w), [expected.float().numpy()])
    (y,) = model(np.full_like(x, 0.1), np.ones_like(w))
    np.testing.assert_allclose(y, np.full(expected.shape, 0.1 * w[0].size), rtol=1e-4)


@THREADS
@pytest.mark.parametrize("rows", [1, 7])
def test_weights_read_in_alternating_order(rows, threads):
    hidden = 1021
    x, w = randn(5, rows, 8), randn(1, hidden, 8)
    r = randn(1, hidden, hidden) / np.float32(hidden**0.5)
    h, expected = np.zeros((rows, hidden), np.float32), []
    for step in x:
        expected.append(h := np.tanh(step @ w[0].T + h @ r[0].T))
    graph = f"g ({typed(x)} x) => (y) {{ y = RNN<hidden_size={hidden}>(x, w, r) }}"
    assert_close(run(alternates, graph, [x], threads, w=w, r=r), [np.stack(expected)[:, None]])


@pytest.mark.parametrize(("hidden", "is_chosen"), [(48, False), (64, True), (84, True)])
def test_one_row_alternates_once_its_weights_outgrow_the_first_cache(hidden, is_chosen):
    module, x = torch.nn.LSTM(12, hidden), randn(7, 1, 12)
    model = exported(module, x)
    compiled = compile_with(lambda text: alternates(text) == is_chosen, model, 1, {"x": x.shape})
    assert_close(compiled(x)[:1], [module(torch.tensor(x))[0].detach().numpy()])


def has_stages(text):
    return "benday.times" in text


class Stack(torch.nn.Module):
    def __init__(self, cell, **options):
        super().__init__()
        self.layers = cell(12, 40, **options)

    def forward(self, x):
        y, last = self.layers(x)
        return y, last[0] if isinstance(last, tuple) else last


def exported(module, x):
    names = {"input_names": ["x"], "dynamic_axes": {"x": {0: "first", 1: "second"}}}
    torch.onnx.export(module, (torch.tensor(x),), "stack.onnx", dynamo=False, **names)
    return onnx.load("stack.onnx")


def outputs_of(module, x):
    with torch.no_grad():
        return [y.numpy() for y in module(torch.tensor(x))]


@pytest.mark.parametrize(
    ("cell", "options", "shape"),
    [
        (torch.nn.LSTM, {"num_layers": 2}, (601, 1, 12)),
        (torch.nn.GRU, {"num_layers": 3}, (500, 2, 12)),
        (torch.nn.LSTM, {"num_layers": 2, "batch_first": True}, (3, 400, 12)),
    ],
)
def test_stacked_layers_as_a_pipeline(cell, options, shape):
    module, x = Stack(cell, **options), randn(*shape)
    model, shapes = exported(module, x), {"x": shape}
    alone = benday.compile(model, shapes=shapes)(x)
    assert_close(alone, outputs_of(module, x))
    for threads in 2, 4:
        staged = compile_with(has_stages, model, threads, shapes)
        for _ in range(3):
            for actual, expected in zip(staged(x), alone, strict=True):
                np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("batch", [2, "batch:2"])
def test_a_pipeline_of_any_length(batch):
    module = Stack(torch.nn.LSTM, num_layers=2)
    shapes = {"x": ("steps:900", batch, 12)}
    staged = compile_with(has_stages, exported(module, randn(5, 2, 12)), 2, shapes)
    for steps in 1, 2, 59, 60, 61, 900:
        x = randn(steps, 2, 12)
        assert_close(staged(x), outputs_of(module, x))


class Mixed(torch.nn.Module):
    """The second layer needs other steps of the first than its own."""

    def __init__(self, mix):
        super().__init__()
        self.first, self.second, self.mix = torch.nn.LSTM(12, 40), torch.nn.LSTM(40, 40), mix

    def forward(self, x):
        return self.second(self.mix(self.first(x)[0]))[:1]


@pytest.mark.parametrize(
    "mix",
    [
        lambda y: y.flip(0),
        lambda y: y - y.mean(0),
        lambda y: y + y[-1],
        lambda y: torch.cat([y[1:], y[:1]]),
    ],
)
def test_no_pipeline_across_other_steps(mix):
    module, x = Mixed(mix), randn(601, 1, 12)
    model = compile_with(lambda text: not has_stages(text), exported(module, x), 2, {"x": x.shape})
    assert_close(model(x), outputs_of(module, x))


def has_halo(text):
    """Each writer of a halo has a branch, for the bands that need none of its rows."""
    return has_bands(text) and "scf.if" in text


@THREADS
@pytest.mark.parametrize(
    ("shape", "taps", "stride", "pads", "dilation"),
    [
        ((1, 8, 120, 70), 3, 1, (1, 1, 1, 1), 1),
        ((1, 8, 127, 70), 3, 1, (1, 1, 1, 1), 1),
        ((1, 8, 133, 70), 3, 2, (1, 1, 1, 1), 1),
        ((1, 8, 127, 71), 3, 2, (1, 1, 1, 1), 1),
        ((1, 8, 128, 70), 3, 2, (0, 0, 1, 1), 1),
        ((1, 8, 124, 70), 5, 1, (0, 0, 0, 0), 1),
        ((3, 8, 120, 70), 3, 1, (2, 2, 2, 2), 2),
    ],
)
def test_expansion_depthwise_and_projection_as_one(shape, taps, stride, pads, dilation, threads):
    x, wide, narrow = randn(*shape), randn(100, 8, 1, 1), randn(8, 100, 1, 1)
    bias, filters = randn(100), randn(100, 1, taps, taps)
    graph = f"""g ({typed(x)} x) => (y) {{
        a = Conv(x, wide, bias)
        b = Relu(a)
        c = Conv<group = 100, strides = {[stride] * 2}, pads = {list(pads)},
                 dilations = {[dilation] * 2}>(b, filters)
        y = Conv(c, narrow) }}"""
    weights = {"wide": wide, "bias": bias, "filters": filters, "narrow": narrow}
    expected = functional.conv2d(*map(torch.tensor, (x, wide, bias))).relu()
    expected = functional.pad(expected, (pads[1], pads[3], pads[0], pads[2]))
    expected = functional.conv2d(expected, torch.tensor(filters), None, stride, 0, dilation, 100)
    expected = functional.conv2d(expected, torch.tensor(narrow)).numpy()
    model = compile_with(has_halo, parse(graph, **weights), threads)
    for _ in range(2):
        assert_close(model(x), [expected])
