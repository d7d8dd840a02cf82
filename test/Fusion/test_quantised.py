"""Quantised models: their results, the kernels that they get, and the size of their objects."""

import re
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
import torch
from onnx.reference import ReferenceEvaluator
from torch import nn

import benday
from benchmark.accuracy import relative_error
from benchmark.quantised import FORMS, quantise
from c_programs import AARCH64, ARMV7, RISCV64, run_object
from onnxruntime_files import Formula, by_pytorch, export
from random_quantised import RandomQuantised
from support import assert_close, execute, parse, plan, randn, run_onnxruntime


def parse21(graph, **weights):
    model = parse(graph, **weights)
    model.ir_version, model.opset_import[0].version = 10, 21
    return model


def integers(dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max + 1, shape).astype(dtype)


def assert_equal(ours, expected):
    for actual, wanted in zip(ours, expected, strict=True):
        np.testing.assert_array_equal(actual, wanted)


@pytest.mark.parametrize("seed", range(24))
def test_random_graphs(seed):
    graph = RandomQuantised(seed, is_open=seed % 3 == 0)
    expected = run_onnxruntime(graph.model, x=graph.input)
    assert len(np.unique(expected[-1])) > 1, "the graph has saturated"
    bounds = {"batch": 4} if seed % 3 == 0 else {}
    assert_equal(
        benday.compile(graph.model, bounds=bounds, threads=1 + seed % 2)(graph.input), expected
    )


@pytest.mark.parametrize("seed", range(24, 28))
@pytest.mark.parametrize(
    "flags", [["--cpu=x86-64"], AARCH64, [*AARCH64, "--cpu=cortex-a76"], ARMV7, RISCV64], ids=str
)
def test_random_graphs_on_other_units(flags, seed):
    graph = RandomQuantised(seed)
    expected = run_onnxruntime(graph.model, x=graph.input)
    onnx.save(graph.model, "m.onnx")
    assert_equal(run_object("m.onnx", flags, [graph.input], expected), expected)


def inverted_residual():
    def formula(net, x):
        x = net.stem(x).relu()
        x = x + net.project(net.depthwise(net.expand(x).clamp(0, 6)).clamp(0, 6))
        return net.head(nn.functional.max_pool2d(x, 2).flatten(1))

    torch.manual_seed(0)
    return Formula(
        formula,
        stem=nn.Conv2d(3, 32, 3, 2, 1),
        expand=nn.Conv2d(32, 96, 1),
        depthwise=nn.Conv2d(96, 96, 3, padding=1, groups=96),
        project=nn.Conv2d(96, 32, 1),
        head=nn.Linear(32 * 64, 200),
    )


@pytest.mark.parametrize("form", FORMS)
def test_each_form_multiplies_bytes(form):
    module, feeds = inverted_residual(), {"x": randn(1, 3, 32, 32)}
    path = Path("bytes.onnx")
    quantise(Path(export(module, feeds)), path, form, [feeds])
    ours, theirs = benday.compile(path).run(feeds), run_onnxruntime(str(path), **feeds)
    expected = by_pytorch(module, feeds)
    assert relative_error(ours, expected) <= 1.1 * relative_error(theirs, expected)

    kernels = execute("benday", "compile", path, "--emit=linalg", "--cpu=cascadelake")
    # Five layers, of which the last has a kernel for the 8 outputs beyond its whole vectors.
    assert kernels.count("plan.add_dot") == 6
    assert "math.fma" not in kernels
    execute("benday", "compile", path, "-o", "net.o")
    assert Path("net.o").stat().st_size < 1.25 * path.stat().st_size
    if form != "dynamic":
        # Only constants and the two ends of the model are floats.
        floats = map(int, re.findall(r"memref<(\d+)xf32>", kernels))
        assert sorted(set(floats))[-2:] == [200, feeds["x"].size]


@pytest.mark.parametrize("taps", [2, 3, 4])
def test_a_transposed_convolution_multiplies_bytes(taps):
    graph = """g (int8[1,64,9,9] q) => (y) {
        x = DequantizeLinear(q, s)  v = DequantizeLinear(w, t)
        y = ConvTranspose<strides = [2, 2]>(x, v) }"""
    w, q = integers(np.int8, 64, 48, taps, taps), integers(np.int8, 1, 64, 9, 9)
    source = parse21(graph, s=np.float32(0.1), w=w, t=randn(48))
    assert_close(benday.compile(source)(q), run_onnxruntime(source, q=q))
    assert "plan.add_dot" in plan(source)
    assert "math.fma" not in plan(source)


def blocks(dtype, block, *, has_zeros=False):
    count = -(-512 // block)
    return f"DequantizeLinear<axis = 0, block_size = {block}>(w, s{', z' * has_zeros})", {
        "w": integers(dtype, 512, 520),
        "s": randn(count, 520) / 50,
    } | ({"z": integers(dtype, count, 520)} if has_zeros else {})


NARROW = {
    "bfloat16": ("Cast<to = 1>(w)", {"w": randn(512, 520).astype(ml_dtypes.bfloat16)}),
    "int8": ("DequantizeLinear(w, s)", {"w": integers(np.int8, 512, 520), "s": randn(520) / 50}),
    "uint8": (
        "DequantizeLinear(w, s, z)",
        {"w": integers(np.uint8, 512, 520), "s": np.float32(0.01), "z": np.uint8(131)},
    ),
    "int8-blocks": blocks(np.int8, 64),
    "int4-blocks": blocks(ml_dtypes.int4, 32),
    "uint4-blocks": blocks(ml_dtypes.uint4, 128, has_zeros=True),
    "int4-ragged-blocks": blocks(ml_dtypes.int4, 48),
    "int4": ("DequantizeLinear(w, s)", {"w": integers(ml_dtypes.int4, 512, 520), "s": randn(520)}),
}


@pytest.mark.parametrize("rows", [1, 20])
@pytest.mark.parametrize("kind", NARROW)
def test_narrow_weights_stay_narrow(kind, rows):
    decoding, weights = NARROW[kind]
    graph = f"g (float[{rows},512] x) => (y) {{ v = {decoding}  y = MatMul(x, v) }}"
    model, x = parse21(graph, **weights), randn(rows, 512)
    assert_close(benday.compile(model)(x), ReferenceEvaluator(model).run(None, {"x": x}))
    onnx.save(model, "m.onnx")
    execute("benday", "compile", "m.onnx", "-o", "net.o")
    assert Path("net.o").stat().st_size < 1.15 * model.ByteSize() + 30_000


@pytest.mark.parametrize("block", [0, 16])
def test_a_quantised_table_stays_narrow(block):
    table, scales = integers(np.int8, 4000, 64), randn(4000, 4) if block else randn(4000)
    graph = f"""g (int64[5] i) => (y) {{
        t = DequantizeLinear<axis = {min(block, 1)}, block_size = {block}>(w, s)
        y = Gather(t, i) }}"""
    onnx.save(parse21(graph, w=table, s=scales), "m.onnx")
    rows = np.int64([3999, 0, -2, 7, 7])
    expected = table * np.repeat(scales.reshape(4000, -1), block or 64, 1)
    assert_equal(benday.compile("m.onnx")(rows), [expected[rows]])
    execute("benday", "compile", "m.onnx", "-o", "net.o")
    assert Path("net.o").stat().st_size < 1.1 * Path("m.onnx").stat().st_size


def causal_layers(seed=0, length="steps"):
    def pair(y, x):
        return f"{y}q = QuantizeLinear({x}, s, z)  {y} = DequantizeLinear({y}q, s, z)"

    graph = f"""g (float[1,8,{length}] x) => (y) {{
        {pair("a", "x")}  v = DequantizeLinear<axis = 0>(w, t, u)
        b = Conv<pads = [2, 0]>(a, v)  {pair("c", "b")}
        d = Conv<pads = [40, 0], dilations = [20]>(c, v)  e = Add(d, a)  {pair("y", "e")} }}"""
    random = np.random.default_rng(seed)
    return parse21(
        graph,
        s=np.float32(2.0 ** (-4 - seed)),
        z=np.int8(5 - 20 * seed),
        w=random.integers(-128, 128, (8, 8, 3), np.int8),
        t=np.float32(2.0 ** random.integers(-9, -7, 8)),
        u=np.int8(seed * np.arange(8)),
    )


def test_a_quantised_network_streams():
    source, x = causal_layers(), randn(1, 8, 90)
    assert "plan.add_dot" in plan(source, shapes={"x": x.shape})
    stream = benday.compile(source, carry=True).stream()
    chunks = [stream(chunk)[0] for chunk in np.split(x, [1, 2, 30, 37, 38], axis=2)]
    assert_equal([np.concatenate(chunks, axis=2)], run_onnxruntime(source, x=x))


def test_other_weights_bring_their_own_scales_and_zero_points():
    first, second, x = causal_layers(0, 50), causal_layers(1, 50), randn(1, 8, 50)
    model = benday.compile(first, loadable_weights=True)
    assert_equal(model(x), run_onnxruntime(first, x=x))
    assert_equal(model.with_weights(second)(x), run_onnxruntime(second, x=x))


def test_gradients_pass_through_quantised_weights():
    x, target, first = randn(6, 10), randn(6, 40), randn(10, 30)
    frozen, scales = integers(np.int8, 30, 40), np.abs(randn(40)) / 500
    graph = """g (float[6,10] x) => (float[6,40] y) {
        h = MatMul(x, first)  v = DequantizeLinear(frozen, scales)  y = MatMul(h, v) }"""
    source = parse21(graph, first=first, frozen=frozen, scales=scales)
    trainer = benday.trainer(
        source, loss="mse", optimizer=benday.SGD({"defaultLearningRate": (0.5, True)})
    )
    trainer(x, target)
    weights = torch.tensor(first, requires_grad=True)
    y = torch.tensor(x) @ weights @ torch.tensor(frozen * scales)
    nn.functional.mse_loss(y, torch.tensor(target)).backward()
    assert_close([trainer.weights["first"]], [first - 0.5 * weights.grad.numpy()])
