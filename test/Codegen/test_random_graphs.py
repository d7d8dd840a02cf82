"""Seeded random graphs against NumPy, aimed at planning: views, placement, fusion and edges.

BENDAY_RANDOM_GRAPHS sets how many run.
"""

import os

import pytest

import benday
from random_graph import RandomGraph

COUNT = int(os.environ.get("BENDAY_RANDOM_GRAPHS", "150"))


@pytest.mark.parametrize("seed", range(COUNT))
def test_matches_numpy(seed):
    graph = RandomGraph(seed)
    graph.check(benday.compile(graph.model, threads=1 + seed % 2).run(graph.inputs))
