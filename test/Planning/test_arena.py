"""Random lifetimes, against a search of every gap."""

import re
from pathlib import Path

import numpy as np
import pytest

from support import execute

HEADER_BYTES = 64


def planned_offsets(buffers):
    """Of buffers given as (bytes, first moment, last moment)."""
    lines = ["%zero = arith.constant 0 : index"]
    for i, (size, _, _) in enumerate(buffers):
        lines += [
            f"%b{i} = memref.alloc() : memref<{size}xi8>",
            f"%v{i} = memref.view %b{i}[%zero][] : memref<{size}xi8> to memref<1xi8>",
        ]
    for moment in range(max(last for *_, last in buffers) + 1):
        used = [f"%v{i}" for i, (_, *ends) in enumerate(buffers) if moment in ends]
        lines.append(
            f'"some.use"({", ".join(used)}) : ({", ".join(["memref<1xi8>"] * len(used))}) -> ()'
        )
    body = "\n".join(lines)
    Path("in.mlir").write_text(
        f"func.func @prepare() {{ return }} func.func @run() {{ {body} return }}"
    )
    text = execute("benday-opt", "in.mlir", "--allow-unregistered-dialect", "--benday-plan-memory")
    return [
        int(offset) - HEADER_BYTES for offset in re.findall(r"memref.view %arg0\[%c(\d+)", text)
    ]


@pytest.mark.parametrize(("count", "longest"), [(1, 5), (2, 1), (37, 60), (300, 4), (300, 100)])
def test_each_buffer_gets_the_lowest_gap(count, longest):
    rng = np.random.default_rng(count + longest)
    sizes, firsts = 64 * rng.integers(1, 20, count), rng.integers(0, count, count)
    lasts = firsts + rng.integers(0, longest, count)
    offsets = np.zeros(count, int)
    is_placed = np.zeros(count, bool)
    for i in np.argsort(-sizes, kind="stable"):
        alive = is_placed & (firsts <= lasts[i]) & (firsts[i] <= lasts)
        starts, ends = offsets[alive], (offsets + sizes)[alive]
        offsets[i] = min(
            at for at in (0, *ends) if np.all((ends <= at) | (at + sizes[i] <= starts))
        )
        is_placed[i] = True
    assert planned_offsets(list(zip(sizes, firsts, lasts, strict=True))) == offsets.tolist()
