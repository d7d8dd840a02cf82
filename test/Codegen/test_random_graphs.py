"""Seeded random graphs against NumPy, aimed at planning: views, placement, fusion and edges.

BENDAY_RANDOM_GRAPHS sets how many run.
"""

import os

import numpy as np
import pytest

import benday
from random_graph import RandomGraph

COUNT = int(os.environ.get("BENDAY_RANDOM_GRAPHS", "150"))


@pytest.mark.parametrize("seed", range(COUNT))
def test_matches_numpy(seed):
    graph = RandomGraph(seed)
    results = benday.compile(graph.model, threads=1 + seed % 2).run(graph.inputs)
    for result, expected in zip(results, graph.expected, strict=True):
        assert result.shape == expected.shape
        scale = np.abs(expected).max(initial=1)
        np.testing.assert_allclose(result, expected, rtol=0, atol=1e-4 * scale)
