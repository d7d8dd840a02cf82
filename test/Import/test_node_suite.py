"""ONNX's own operator tests. Each must give the right values, unless refused.txt rules it out."""

import functools
from pathlib import Path

import numpy as np
import onnx
import pytest

import benday

DATA = Path(onnx.__file__).parent / "backend/test/data"
SUITES = "node", "pytorch-converted", "pytorch-operator"
CASES = sorted(case for suite in SUITES for case in (DATA / suite).iterdir())
LINES = Path(__file__).with_name("refused.txt").read_text().splitlines()
REFUSED = {line for line in LINES if line and not line.startswith("#")}


def names_in(graph):
    """The operators, domains and types that a graph uses."""
    type_name = onnx.TensorProto.DataType.Name
    for value in *graph.input, *graph.output:
        yield from (value.type.WhichOneof("value"), type_name(value.type.tensor_type.elem_type))
    for node in graph.node:
        yield from (node.op_type, node.domain)
        for attribute in node.attribute:
            yield type_name(attribute.i if attribute.name == "to" else attribute.t.data_type)
            yield from names_in(attribute.g)


@functools.cache
def refused_parts(case):
    return REFUSED & {case.name, *names_in(onnx.load(case / "model.onnx").graph)}


def read_tensors(case, kind):
    paths = sorted(
        (case / "test_data_set_0").glob(f"{kind}_*.pb"), key=lambda p: int(p.stem.split("_")[1])
    )
    return [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def run(case):
    model = benday.compile(case / "model.onnx")
    return model(*read_tensors(case, "input"))


def is_random(case):
    """Such a case holds one draw of NumPy's. test_training_mode.py checks the distributions."""
    name = case.name
    return name.startswith(("test_bernoulli", "test_training_dropout")) and "zero_ratio" not in name


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case):
    if refused_parts(case):
        with pytest.raises(benday.Error, match=r"not supported|not a tensor|decides a shape"):
            run(case)
        return
    for actual, expected in zip(run(case), read_tensors(case, "output"), strict=True):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if is_random(case):
            continue
        if expected.dtype.kind != "f":
            np.testing.assert_array_equal(actual, expected)
            continue
        # ONNX's tolerances, except that float16 results are only good to their last place.
        step = 2 * np.finfo(expected.dtype).eps
        np.testing.assert_allclose(actual, expected, rtol=max(1e-3, step), atol=max(1e-6, step))


def test_everything_listed_as_refused_is_in_some_case():
    assert set().union(*map(refused_parts, CASES)) == REFUSED
