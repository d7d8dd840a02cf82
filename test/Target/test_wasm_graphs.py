"""Seeded random graphs as WebAssembly, under Node.

BENDAY_RANDOM_GRAPHS sets how many there are: a fifth of it, and a fifteenth for each other kind.
"""

import os

import numpy as np
import pytest

from random_graph import RandomGraph
from random_quantised import RandomQuantised
from resizable_graph import MARK, ResizableGraph, resized
from support import run_onnxruntime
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
