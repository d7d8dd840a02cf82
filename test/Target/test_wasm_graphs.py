"""Seeded random graphs as WebAssembly, under Node.

BENDAY_RANDOM_GRAPHS sets how many there are: a fifth of it, and a fifteenth for each other kind.
"""

import os
import re

import numpy as np
import onnx
import pytest

from random_graph import RandomGraph
from random_quantised import RandomQuantised
from resizable_graph import MARK, ResizableGraph, resized
from support import execute, parse, randn, run_onnxruntime
from wasm_modules import compile_module, run_calls, run_module

COUNT = int(os.environ.get("BENDAY_RANDOM_GRAPHS", "150"))


@pytest.mark.parametrize("seed", range(COUNT // 5))
def test_matches_the_reference(seed):
    graph = RandomGraph(seed)
    graph.check(run_module(graph.model, graph.inputs.values(), f"--threads={1 + seed % 2}"))


@pytest.mark.parametrize("seed", range(COUNT // 15))
def test_one_module_serves_every_length_of_an_axis(seed):
    graph, bound = ResizableGraph(seed), 20 + seed % 50
    shapes = {name: resized(x.shape, f"n:{bound}") for name, x in graph.inputs.items()}
    flags = [
        f"--shape={name}={','.join(map(str, shapes[name]))}"
        for name, x in graph.inputs.items()
        if MARK in x.shape
    ]
    compile_module(graph.model, *flags)
    calls, expected = [], []
    for length in bound, 0, 1, 3, 5, 17:
        graph.resize(length)
        calls.append((list(graph.inputs.values()), {"n": length}))
        expected.append(graph.expected)
    for results, graph.expected in zip(run_calls(calls), expected, strict=True):
        graph.check(results)


@pytest.mark.parametrize("seed", range(COUNT // 15))
def test_quantised_graphs_agree_to_the_bit(seed):
    graph = RandomQuantised(seed)
    expected = run_onnxruntime(graph.model, x=graph.input)
    for result, wanted in zip(run_module(graph.model, [graph.input]), expected, strict=True):
        np.testing.assert_array_equal(result, wanted, strict=True)


def test_the_loads_of_a_product_take_their_offsets_as_constants():
    graph = "g (float[64, 96] x) => (float[64, 64] y) { y = MatMul(x, w) }"
    onnx.save(parse(graph, w=randn(96, 64)), "net.onnx")
    code = execute("benday", "compile", "net.onnx", "--target=wasm32", "--emit=asm")
    innermost = re.findall(r"\tloop\s((?:(?!\tloop\s).)*?)\tend_loop", code, re.DOTALL)
    products = [loop for loop in innermost if "f32x4.mul" in loop]
    assert products
    for loop in products:
        assert re.search(r"v128.load32_splat\s+[1-9]", loop)
        assert not re.search(r"i32.const\s+\S+\s+i32.add\s+v128.load", loop)
