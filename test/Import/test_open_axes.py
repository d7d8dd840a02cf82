"""ONNX's node tests with the axes of their inputs left to run time.

docs/sizes.md lists the operators that then need fixed sizes. This keeps that list exact.
"""

import re
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests

import benday
from support import ROOT

REFUSED = set(re.findall(r"^test_\w+", Path(__file__).with_name("refused.txt").read_text(), re.M))
# Their stored results are one draw of NumPy's, or hold a rounding error.
INEXACT = "test_(bernoulli|training_dropout|dft_inverse)"
ROOM = 3


@cache
def cases_by_operator():
    cases = {}
    for case in load_model_tests(kind="node"):
        graph = onnx.load(Path(case.model_dir, "model.onnx")).graph
        ports = [*graph.input, *graph.output]
        if case.name in REFUSED or re.match(INEXACT, case.name) or "_expanded" in case.name:
            continue
        if len(graph.node) == 1 and all(port.type.HasField("tensor_type") for port in ports):
            cases.setdefault(graph.node[0].op_type, []).append(case)
    return cases


def listed_as_fixed():
    table = (
        (ROOT / "docs/sizes.md").read_text().split("## What needs fixed sizes")[1].split("\n## ")[0]
    )
    return {
        name
        for row in re.findall(r"^\| (`.*?) \|", table, re.M)
        for name in re.findall(r"`(\w+)`", row)
    }


def load(case, kind):
    paths = Path(case.model_dir, "test_data_set_0").glob(f"{kind}_*.pb")
    paths = sorted(paths, key=lambda path: int(path.stem.split("_")[1]))
    return [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def obstacles_in(case):
    """Checks the results. Each axis of the first input is a size of its own, but for those of 1,
    which may be broadcast. So are those of the other inputs with that shape."""
    model, inputs = onnx.load(Path(case.model_dir, "model.onnx")), load(case, "input")
    shapes = {}
    for port, x in zip(model.graph.input, inputs, strict=True):
        is_list = x.ndim == 1 and x.dtype == np.int64
        if is_list or (x is not inputs[0] and x.shape != inputs[0].shape):
            continue
        port.type.tensor_type.ClearField("shape")
        shapes[port.name] = [
            f"{port.name}{i}:{n + ROOM}" if n != 1 else 1 for i, n in enumerate(x.shape)
        ]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        outputs = benday.compile(model, shapes=shapes)(*inputs)
    for y, expected in zip(outputs, load(case, "output"), strict=True):
        assert (y.dtype, y.shape) == (expected.dtype, expected.shape), case.name
        rtol = max(case.rtol, 2**-6) if y.dtype.name == "bfloat16" else case.rtol
        np.testing.assert_allclose(
            y.astype("d"), expected.astype("d"), rtol, case.atol, err_msg=case.name
        )
    return [f"{case.name}: {warning.message}" for warning in caught]


@pytest.mark.parametrize("operator", sorted(cases_by_operator()))
def test_operator(operator):
    obstacles = [text for case in cases_by_operator()[operator] for text in obstacles_in(case)]
    assert bool(obstacles) == (operator in listed_as_fixed()), obstacles[:2]
