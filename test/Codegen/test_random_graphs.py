"""Seeded random graphs against ONNX's reference evaluator.

BENDAY_RANDOM_GRAPHS sets how many the first test runs; the others add a third as many each.
"""

import ctypes
import mmap
import os
import platform
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import benday
from random_graph import RandomGraph
from resizable_graph import MARK, ResizableGraph, resized
from support import execute, plan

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


def between_guard_pages(size, at_end):
    """`size` bytes that touch an unreadable page with their end, or with their start."""
    page = mmap.PAGESIZE
    inner = -(-size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    for guard in 0, page + inner:
        address = ctypes.c_void_p(memory.ctypes.data + guard)
        assert ctypes.CDLL(None).mprotect(address, page, 0) == 0
    start = page + inner - size if at_end else page
    return memory[start : start + size]


@pytest.mark.parametrize("seed", range(2 * COUNT, 2 * COUNT + COUNT // 3))
def test_stays_within_its_tensors(seed):
    """Every other graph is for the target's baseline, whose vectors are shorter."""
    graph = RandomGraph(seed)
    onnx.save(graph.model, "net.onnx")
    target = [f"--target={platform.machine()}-linux-gnu"] if seed % 2 else []
    execute("benday", "compile", "net.onnx", "-o", f"net{seed}.so", "--name=net", *target)
    library = ctypes.CDLL(str(Path(f"net{seed}.so").resolve()))
    header = Path(f"net{seed}.h").read_text()
    context_bytes = int(re.search(r"NET_CONTEXT_BYTES (\d+)", header)[1])

    for at_end in True, False:
        context = between_guard_pages(context_bytes, at_end)
        context[:] = 0xFF
        tensors = [
            between_guard_pages(like.nbytes, at_end).view(like.dtype).reshape(like.shape)
            for like in (*graph.inputs.values(), *graph.expected)
        ]
        for tensor, value in zip(tensors, graph.inputs.values(), strict=False):
            tensor[...] = value
        pointers = [ctypes.c_void_p(array.ctypes.data) for array in (context, *tensors)]
        assert library.net_init(pointers[0]) == 0
        assert library.net_run(*pointers) == 0
        graph.check(tensors[len(graph.inputs) :])
