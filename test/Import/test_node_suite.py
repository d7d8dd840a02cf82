"""ONNX's own operator tests. Each must give the right values or be refused."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import benday

DATA = Path(onnx.__file__).parent / "backend/test/data"
SUITES = "node", "pytorch-converted", "pytorch-operator"
CASES = sorted(case for suite in SUITES for case in (DATA / suite).iterdir())
# What benday lacks by design or so far: a type, an operator, or shapes that depend on data.
LACKS = "not supported|decides a shape|trip count|not a tensor|only dense"


def read_tensors(case, kind):
    paths = sorted(
        (case / "test_data_set_0").glob(f"{kind}_*.pb"), key=lambda p: int(p.stem.split("_")[1])
    )
    return [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def run_or_skip(case):
    try:
        model = benday.compile(case / "model.onnx")
        return model(*read_tensors(case, "input"))
    except benday.Error as error:
        if not any(phrase in str(error) for phrase in LACKS.split("|")):
            raise
        pytest.skip(str(error).partition("model.onnx: ")[2])


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case):
    for actual, expected in zip(run_or_skip(case), read_tensors(case, "output"), strict=True):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind != "f":
            np.testing.assert_array_equal(actual, expected)
            continue
        # ONNX's tolerances, except that float16 results are only good to their last place.
        step = 2 * np.finfo(expected.dtype).eps
        np.testing.assert_allclose(actual, expected, rtol=max(1e-3, step), atol=max(1e-6, step))
