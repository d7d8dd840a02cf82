"""Seeded random graphs with several sizes left to run time, against PyTorch.

BENDAY_RANDOM_GRAPHS sets how many there are: the first test runs a third as many.
"""

import os
import platform
import random
import re

import onnx
import pytest

import benday
from c_programs import ARMV7, RISCV64
from guarded_object import EmulatedGuardedObject, GuardedObject
from open_graph import NAMES, OpenGraph
from support import assert_close, plan

COUNT = int(os.environ.get("BENDAY_RANDOM_GRAPHS", "150")) // 3
# PyTorch lets some of these through an empty axis, where ONNX has no meaning for them.
WINDOWS = {"convolution", "transposed_convolution", "pool", "resize"}


def sizes_to_try(graph, bounds, tiles, seed):
    """Each size at 0, at 1, at each tile plus and minus 1 and at its bound. Others are random."""
    rng = random.Random(seed)
    names = [axis for axis in graph.axes if axis in NAMES]
    yield bounds
    for name in names:
        edges = {tile + step for tile in tiles for step in (-1, 1)}
        for size in sorted(size for size in {0, 1, *edges} if size < bounds[name]):
            yield {other: rng.randint(1, min(bounds[other], 9)) for other in names} | {name: size}


@pytest.mark.parametrize("seed", range(COUNT))
def test_one_object_serves_all_sizes_within_its_tensors(seed):
    """Every third graph is for the target's baseline, which has no masked moves."""
    target = [f"--target={platform.machine()}-linux-gnu"] if seed % 3 == 2 else []
    check_all_sizes(seed, GuardedObject, target)


@pytest.mark.parametrize("seed", range(2 * COUNT, 2 * COUNT + COUNT // 25))
def test_the_same_on_other_cpus(seed):
    check_all_sizes(seed, EmulatedGuardedObject, RISCV64 if seed % 2 else ARMV7)


def check_all_sizes(seed, load, target):
    graph = OpenGraph(seed)
    model = graph.export()
    limits = [18, 6, 4] if len(graph.axes) == 4 else [34, 10]
    bounds = dict(zip(NAMES, limits, strict=False))
    shape = [f"{axis}:{bounds[axis]}" if axis in NAMES else axis for axis in graph.axes]
    tiles = re.findall(r"tile = \[(.*?)\]", plan(model, 1, {"x": shape}))
    tiles = {int(size) for tile in tiles for size in tile.split(",")}
    onnx.save(model, "net.onnx")
    flags = [f"--bound={name}={bound}" for name, bound in bounds.items()]
    net = load("net.onnx", *flags, *target)

    for turn, sizes in enumerate(sizes_to_try(graph, bounds, tiles, seed)):
        x = graph.input(sizes)
        try:
            history = [x]
            for step in graph.steps:
                history.append(step(history[-1], history))
        except (RuntimeError, IndexError):
            # Whatever the object makes of these sizes, it must stay within its tensors.
            net.call([sizes[a] for a in graph.axes if a in NAMES], [x.numpy()], at_end=turn % 2)
            continue
        status, outputs = net.call(
            [sizes[a] for a in graph.axes if a in NAMES], [x.numpy()], at_end=turn % 2
        )
        if status != 0 and any(y.numel() == 0 for y in history) and WINDOWS & set(graph.kinds):
            continue
        assert status == 0, (graph.kinds, sizes, net.meaning(status))
        assert_close(outputs, [history[-1].numpy()])


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("seed", range(COUNT, COUNT + COUNT // 2))
def test_gradients_need_no_hints(seed):
    graph = OpenGraph(seed)
    source = graph.export()
    source.graph.node.append(onnx.helper.make_node("ReduceSumSquare", ["y"], ["total"], keepdims=0))
    model = benday.compile(source, loss="total", wrt=["x"], threads=1 + seed % 2)
    for probe in (5, 7, 9), (8, 7, 9), (9, 11, 8), (17, 9, 10), (10, 19, 7):
        x = graph.input(dict(zip(NAMES, probe, strict=True))).requires_grad_()
        try:
            y = graph(x)
        except RuntimeError:
            continue
        if y.numel() > 0:
            y.square().sum().backward()
            assert_close(model(x.detach().numpy()), [y.detach().numpy(), x.grad.numpy()])
    assert 0 < model.compilations <= 3


def test_the_graphs_have_every_kind_of_step():
    kinds = {kind for seed in range(50) for kind in OpenGraph(seed).kinds}
    assert kinds == {name[5:] for name in dir(OpenGraph) if name.startswith("step_")}
