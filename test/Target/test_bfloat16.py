"""Products with `precision="bfloat16"`: which operands are rounded, and by which instruction."""

import pickle
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import benday
from benchmark import workloads
from benchmark.bfloat16 import error_of, error_of_autocast
from c_programs import AARCH64, HOST_FLAGS, innermost_loops, run_object
from support import assert_close, execute, parse, randn, refusal

HAS_INSTRUCTION = "avx512_bf16" in HOST_FLAGS
ROUNDED = "--precision=bfloat16"


def target(name, flags, instruction, need=None):
    lacks = pytest.mark.skipif(need not in {None, *HOST_FLAGS}, reason=f"no {need}")
    return pytest.param(flags, instruction, id=name, marks=lacks)


TARGETS = [
    target("avx512-bf16", ["--cpu=cooperlake"], "vdpbf16ps", "avx512_bf16"),
    target("avx512", ["--cpu=x86-64-v4"], None, "avx512vl"),
    target("avx2", ["--cpu=x86-64-v3"], None, "avx2"),
    target("sse2", ["--cpu=x86-64"], None),
    target("neon-bf16", [*AARCH64, "--cpu=neoverse-n2"], "bfdot"),
    target("neon", [*AARCH64], None),
]


def rounded(x):
    return torch.tensor(x).bfloat16().double()


def exact(x):
    return torch.tensor(x).double()


@pytest.mark.parametrize(("flags", "instruction"), TARGETS)
def test_products_are_those_of_the_rounded_operands(flags, instruction):
    graph = """g (float[37,77] x, float[1,1401] v, float[2,5,9,11] i, float[1,12,9,9] j)
        => (a, b, c, d, e) {
        a = MatMul(x, w)
        b = MatMul(v, tall)
        c = Conv<strides = [2, 1], pads = [1, 2, 1, 0]>(i, filters)
        d = Conv<group = 12>(j, depthwise)
        turned = Transpose(x)
        e = MatMul(x, turned)
    }"""
    weights = {"w": randn(77, 45), "tall": randn(1401, 40), "filters": randn(21, 5, 3, 3)}
    weights["depthwise"] = randn(12, 1, 3, 3)
    onnx.save(parse(graph, **weights), "m.onnx")
    x, v, i, j = inputs = [randn(37, 77), randn(1, 1401), randn(2, 5, 9, 11), randn(1, 12, 9, 9)]
    given = rounded if instruction else exact
    padded = torch.nn.functional.pad(given(i), (2, 0, 1, 1))
    expected = [
        given(x) @ rounded(weights["w"]),
        # With SSE alone, one row would wait for the widening.
        given(v) @ (exact if "--cpu=x86-64" in flags else rounded)(weights["tall"]),
        torch.conv2d(padded, rounded(weights["filters"]), stride=(2, 1)),
        torch.conv2d(exact(j), exact(weights["depthwise"]), groups=12),
        given(x) @ given(x).T,
    ]
    expected = [each.float().numpy() for each in expected]
    assert_close(run_object("m.onnx", [*flags, ROUNDED], inputs, expected), expected)
    assembly = execute("benday", "compile", "m.onnx", "--emit=asm", *flags, ROUNDED)
    found = {
        name for loop in innermost_loops(assembly) for name in re.findall("vdpbf16ps|bfdot", loop)
    }
    assert found == {instruction} - {None}


@pytest.mark.parametrize("cpu", ["cooperlake", "x86-64-v3", "x86-64-v2"])
def test_the_weights_take_half_the_room(cpu):
    graph = "g (float[32,512] x) => (y) { y = MatMul(x, w) }"
    onnx.save(parse(graph, w=randn(512, 768)), "m.onnx")
    execute("benday", "compile", "m.onnx", "-o", "m.o", f"--cpu={cpu}", ROUNDED)
    assert 0.5 < Path("m.o").stat().st_size / (4 * 512 * 768) < 0.52


@pytest.mark.parametrize("threads", [1, 2])
def test_sse_widens_weights_before_their_sums(threads):
    graph = """g (float[40,1,300] x) => (y) {
        first = RNN<hidden_size = 203>(x, w, r)
        steps = Squeeze(first, one)
        y = RNN<hidden_size = 203>(steps, r, other)
    }"""
    x, w = randn(40, 1, 300), randn(1, 203, 300) / 20
    r, other = randn(2, 1, 203, 203) / 20
    onnx.save(parse(graph, w=w, r=r, other=other, one=np.int64([1])), "m.onnx")
    steps = exact(x)
    for weights, recurrent in (w, r), (r, other):
        h = torch.zeros(1, 203).double()
        wide = rounded(weights[0]).T, rounded(recurrent[0]).T
        steps = [h := torch.tanh(step @ wide[0] + h @ wide[1]) for step in steps]
    expected = [torch.stack(steps)[:, None].float().numpy()]
    flags = ["--cpu=x86-64-v2", ROUNDED, f"--threads={threads}"]
    assert_close(run_object("m.onnx", flags, [x], expected), expected)
    loops = innermost_loops(execute("benday", "compile", "m.onnx", "--emit=asm", *flags))
    assert {"mulps" in loop for loop in loops if "punpcklwd" in loop} == {False}


def test_infinity_and_nan_pass():
    model = parse("g (float[8,6] x) => (y) { y = MatMul(x, w) }", w=np.ones((6, 16), np.float32))
    x = np.zeros((8, 6), np.float32)
    x[:3, 1] = np.inf, -np.inf, np.nan
    x.view(np.uint32)[3:5, 2] = 0xFFFFFFFF, 0x7F800001
    with np.errstate(invalid="ignore"):
        expected = x @ np.ones((6, 16), np.float32)
    np.testing.assert_array_equal(benday.compile(model, precision="bfloat16")(x)[0], expected)


def test_open_sizes_and_pickles_keep_the_precision():
    graph = "g (float[n,k] x, float[k,m] w) => (y) { y = MatMul(x, w) }"
    shapes = {"x": ("n:64", "k:99"), "w": ("k:99", "m:64")}
    model = pickle.loads(
        pickle.dumps(benday.compile(parse(graph), shapes=shapes, precision="bfloat16"))
    )
    given = rounded if HAS_INSTRUCTION else exact
    for n, k, m in (1, 1, 1), (9, 34, 17), (64, 99, 64):
        x, w = randn(n, k), randn(k, m, seed=1)
        assert_close(model(x, w), [(given(x) @ given(w)).float().numpy()])


@pytest.mark.parametrize("name", workloads.GROUPS["small"] + workloads.GROUPS["large"])
def test_networks_err_about_as_much_as_under_autocast(name):
    work = workloads.export(name, Path(), 0.71)
    model = benday.compile(f"{name}.onnx", precision="bfloat16", threads=2)
    actual = model.run({f"x{i}": x for i, x in enumerate(work.arrays())})[0]
    # Winograd's transforms magnify the rounding.
    factor = 2.5 if name == "resnet18" else 1.5
    assert error_of(actual, work.reference()[0]) < factor * error_of_autocast(work)


@pytest.mark.parametrize("name", workloads.GROUPS["train"])
def test_training_follows_pytorch(name):
    work = workloads.export(name, Path(), 0.71)
    settings = {"defaultLearningRate": (0.1, True)}
    trainer = benday.trainer(
        f"{name}.onnx", loss="loss", optimizer=benday.SGD(settings), precision="bfloat16"
    )
    before = {key: weight.copy() for key, weight in trainer.weights.items()}
    trainer(*work.arrays())
    work.module(*work.inputs).backward()
    for key, weight in work.module.named_parameters():
        step, expected = (before[key] - trainer.weights[key]) / 0.1, weight.grad.numpy()
        # A rounded input that is near zero may fall on the other side of a ReLU.
        assert np.linalg.norm(step - expected) < 0.15 * np.linalg.norm(expected), key


def test_other_precisions_are_refused():
    model = parse("g (float[2] x) => (y) { y = Relu(x) }")
    onnx.save(model, "m.onnx")
    message = 'there is no precision "float16"; choose float32 or bfloat16'
    assert message in refusal("compile", "m.onnx", "-o", "m.o", "--precision=float16")
    with pytest.raises(benday.Error, match=message):
        benday.compile(model, precision="float16")
