"""Sizes that are left to run time, on the command line and in C."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest

from c_programs import AARCH64, ARMV7, RISCV64, run_main
from support import assert_close, execute, parse, plan, randn, refusal, run_onnxruntime

STRIDED = """g (float[batch,2,steps] x, float[batch,3,extra] tail) => (y) {
    [slide] z = Conv<strides = [2]>(x, w) y = Concat<axis = 2>(z, tail) }"""
BOUNDS = ["--bound=extra=3", "--bound=steps=40", "--bound=batch=4"]
ATTENTION = """g (float[8,steps,64] q, float[8,64,steps] k, float[8,steps,64] v) => (y) {
    scores = MatMul(q, k) shares = Softmax(scores) y = MatMul(shares, v) }"""


@pytest.fixture
def strided():
    source = parse(STRIDED, w=randn(3, 2, 5))
    onnx.save(source, "net.onnx")
    return source


def macro(name):
    return int(re.search(rf"#define NET_{name} (\d+)", Path("net.h").read_text())[1])


@pytest.mark.parametrize("flags", [(), AARCH64, ARMV7, RISCV64])
def test_sizes_come_in_the_order_of_the_inputs(strided, flags):
    execute("benday", "compile", "net.onnx", "-o", "net.o", *BOUNDS, *flags)
    assert [macro(f"BOUND_{name}") for name in ("BATCH", "STEPS", "EXTRA")] == [4, 40, 3]
    assert [macro(f"ELEMENTS_{name}") for name in ("X", "TAIL", "Y")] == [320, 36, 4 * 3 * 21]
    x, tail = randn(3, 2, 12), randn(3, 3, 2)
    x.tofile("x")
    tail.tofile("tail")
    body = """float *x = slurp("x"), *tail = slurp("tail"), y[NET_ELEMENTS_Y];
        CHECK(net_output_size(context, 0, 1) == 3 && net_output_size(context, 0, 2) == -1);
        CHECK(net_run(context, 5, 12, 2, x, tail, y) == NET_BAD_EXTENT);
        CHECK(net_run(context, 3, 12, -1, x, tail, y) == NET_BAD_EXTENT);
        printf("%d", net_run(context, 3, 4, 2, x, tail, y) - NET_FAILED_CHECK_0);
        CHECK(net_run(context, 3, 12, 2, x, tail, y) == NET_SUCCESS);
        CHECK(net_output_size(context, 0, 0) == 3 && net_output_size(context, 0, 2) == 6);
        CHECK(net_output_size(context, 0, 3) == -1 && net_output_size(context, 1, 0) == -1);
        spill("y", y, 3 * 3 * 6 * sizeof *y);"""
    check = run_main(body, flags)
    assert re.search(rf'CHECK_{check} .*"slide".*steps.*window', Path("net.h").read_text())
    y = np.fromfile("y", np.float32).reshape(3, 3, 6)
    assert_close([y], run_onnxruntime(strided, x=x, tail=tail))


def test_an_object_with_fixed_sizes_tells_them_too(strided):
    shapes = ["--shape=x=1,2,9", "--shape=tail=1,3,1"]
    execute("benday", "compile", "net.onnx", "-o", "net.o", *shapes)
    run_main("CHECK(net_output_size(context, 0, 2) == 4);")


def test_inspect_shows_formulas(strided):
    for flags in [], BOUNDS:
        listing = execute("benday", "inspect", "net.onnx", *flags)
        assert re.search(r"y +float32\[batch, 3, .*floordiv\(steps.*\]", listing), listing


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--bound=steps", "NAME=N"),
        ("--bound=steps=many", "with a whole number"),
        ("--bound=steps=-4", "give a number from 1"),
        ("--bound=Steps=4", 'the named axes are "batch", "extra", "steps"'),
    ],
)
def test_bad_bounds(strided, flag, cause):
    assert cause in refusal("compile", "net.onnx", "-o", "net.o", flag)


def test_bounds_that_no_memory_could_hold(strided):
    flags = [f"--bound={name}=2000000000" for name in ("batch", "steps", "extra")]
    assert "too many elements" in refusal("compile", "net.onnx", "-o", "net.o", *flags)


def test_long_attention_takes_about_the_context_of_a_fixed_length():
    onnx.save(parse(ATTENTION), "net.onnx")
    shapes = ["--shape=q=8,2048,64", "--shape=k=8,64,2048", "--shape=v=8,2048,64"]
    contexts = []
    for flags in shapes, ["--bound=steps=2048"]:
        execute("benday", "compile", "net.onnx", "-o", "net.o", *flags)
        contexts.append(macro("CONTEXT_BYTES"))
    assert contexts[1] <= 1.5 * contexts[0]


def test_a_convolution_along_a_run_time_size_gathers_nothing():
    graph = "g (float[1,8,n] x) => (y) { y = Conv<dilations = [2], pads = [1, 3]>(x, w) }"
    kernels = plan(parse(graph, w=randn(16, 8, 3)), shapes={"x": (1, 8, "n:4000")})
    assert "math.fma" in kernels
    assert "memref.load" not in kernels
