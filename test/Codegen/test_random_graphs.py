"""Seeded random graphs against ONNX's reference evaluator.

BENDAY_RANDOM_GRAPHS sets how many the first test runs; the others add up to a third as many each.
"""

import os
import platform
import re

import onnx
import pytest

import benday
from c_programs import ARMV7, CORTEX_A7, RISCV64
from guarded_object import EmulatedGuardedObject, GuardedObject
from random_graph import RandomGraph
from resizable_graph import MARK, ResizableGraph, resized
from support import plan

COUNT = int(os.environ.get("BENDAY_RANDOM_GRAPHS", "150"))


@pytest.mark.parametrize("seed", range(COUNT))
def test_matches_the_reference(seed):
    graph = RandomGraph(seed)
    graph.check(benday.compile(graph.model, threads=1 + seed % 2).run(graph.inputs))


def tile_sizes(model, shapes, threads):
    """Along any axis of any kernel. Unlike Python, the command never falls back to fixed sizes."""
    tiles = re.findall(r"tile = \[(.*?)\]", plan(model, threads, shapes))
    return {int(size) for tile in tiles for size in tile.split(",")}


@pytest.mark.parametrize("seed", range(COUNT, COUNT + COUNT // 3))
def test_one_compile_serves_every_length_of_an_axis(seed):
    graph, bound, threads = ResizableGraph(seed), 20 + seed % 50, 1 + seed % 2
    extent = f"n:{bound}"
    shapes = {name: resized(x.shape, extent) for name, x in graph.inputs.items() if MARK in x.shape}
    model = benday.compile(graph.model, shapes=shapes, threads=threads)
    # A model that compiles for each length could only say None here.
    assert [port.shape for port in model.outputs] == [
        resized(y.shape, extent) for y in graph.expected
    ]
    edges = {tile + step for tile in tile_sizes(graph.model, shapes, threads) for step in (-1, 1)}
    for length in [bound, 0, 1, *sorted(edge for edge in edges if 1 < edge < bound)]:
        graph.resize(length)
        graph.check(model.run(graph.inputs))
    assert model.compilations == 1


@pytest.mark.parametrize("seed", range(2 * COUNT, 2 * COUNT + COUNT // 3))
def test_stays_within_its_tensors(seed):
    """Every other graph is for the target's baseline, whose vectors are shorter."""
    graph = RandomGraph(seed)
    onnx.save(graph.model, "net.onnx")
    target = [f"--target={platform.machine()}-linux-gnu"] if seed % 2 else []
    check_between_guard_pages(graph, GuardedObject("net.onnx", *target))


@pytest.mark.parametrize("seed", range(3 * COUNT, 3 * COUNT + COUNT // 12))
def test_stays_within_its_tensors_on_other_cpus(seed):
    graph = RandomGraph(seed)
    onnx.save(graph.model, "net.onnx")
    target = [ARMV7, RISCV64, CORTEX_A7][seed % 3]
    net = EmulatedGuardedObject("net.onnx", *target, f"--threads={1 + seed % 2}")
    check_between_guard_pages(graph, net)


def check_between_guard_pages(graph, net):
    for at_end in True, False:
        status, outputs = net.call([], list(graph.inputs.values()), at_end)
        assert status == 0
        graph.check(outputs)
