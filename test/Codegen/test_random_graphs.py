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
from support import execute

COUNT = int(os.environ.get("BENDAY_RANDOM_GRAPHS", "150"))


@pytest.mark.parametrize("seed", range(COUNT))
def test_matches_the_reference(seed):
    graph = RandomGraph(seed)
    graph.check(benday.compile(graph.model, threads=1 + seed % 2).run(graph.inputs))


@pytest.mark.parametrize("seed", range(COUNT, COUNT + COUNT // 3))
def test_with_an_axis_left_to_run_time(seed):
    graph = RandomGraph(seed)
    first = graph.model.graph.input[0]
    shape = list(graph.inputs[first.name].shape)
    axis = seed % len(shape)
    first.type.tensor_type.shape.dim[axis].dim_param = "n"
    shape[axis] = f"n:{max(shape[axis] + seed % 50, 1)}"
    model = benday.compile(graph.model, shapes={first.name: shape}, threads=1 + seed % 2)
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
