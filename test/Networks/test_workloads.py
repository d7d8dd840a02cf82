"""The benchmark's networks, against PyTorch."""

from pathlib import Path

import pytest

import benday
from benchmark import workloads
from support import assert_close


@pytest.mark.parametrize(("size", "threads"), [(1.0, 1), (0.43, 1), (0.71, 3)])
@pytest.mark.parametrize("name", workloads.GROUPS["small"] + workloads.GROUPS["large"])
def test_inference(name, size, threads):
    work = workloads.export(name, Path(), size)
    model = benday.compile(f"{name}.onnx", threads=threads)
    expected = work.reference()
    for _ in range(2):  # The second call finds the first one's scratch memory.
        assert_close(model(*work.arrays()), expected)
