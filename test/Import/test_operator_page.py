"""docs/operators.md is up to date, and what it says of gradients is so."""

import contextlib
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.backend.test.loader import load_model_tests

import benday
import document_operators as page
from support import ROOT, randn


def test_the_page_is_up_to_date():
    assert (ROOT / "docs/operators.md").read_text() == page.page(), page.INTRODUCTION


@pytest.fixture(scope="module")
def examples():
    """For each operator, ONNX's tests of it alone that take floats and give them."""
    found = {}
    for case in sorted(load_model_tests(kind="node"), key=lambda case: case.name):
        model = onnx.load(Path(case.model_dir, "model.onnx"))
        types = [value.type.tensor_type.elem_type for value in model.graph.input]
        first = model.graph.output[0].type.tensor_type.elem_type
        if len(model.graph.node) == 1 and all(types) and {1, 11} & {*types} and first in (1, 11):
            found.setdefault(model.graph.node[0].op_type, []).append((model, case.model_dir))
    return found


def passes_gradient(model, folder):
    """Whether a weighted sum of the first output has a gradient for some float input."""
    paths = [Path(folder, f"test_data_set_0/input_{i}.pb") for i in range(len(model.graph.input))]
    arrays = [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]
    inputs = {value.name: x for value, x in zip(model.graph.input, arrays, strict=True)}
    floats = [name for name, x in inputs.items() if x.dtype.char in "fd"]
    y = numpy_helper.to_array(onnx.load_tensor(f"{folder}/test_data_set_0/output_0.pb"))
    model.graph.initializer.append(numpy_helper.from_array(randn(*y.shape).astype(y.dtype), "_w"))
    model.graph.node.append(helper.make_node("Mul", [model.graph.output[0].name, "_w"], ["_y"]))
    model.graph.node.append(helper.make_node("ReduceSum", ["_y"], ["_loss"], keepdims=0))
    model.opset_import.extend([helper.make_opsetid("", 17)] * bool(model.graph.node[0].domain))
    for name in floats:
        others = {other: x for other, x in inputs.items() if other != name}
        with contextlib.suppress(benday.Error):
            compiled = benday.compile(model, constants=others, loss="_loss", wrt=[name])
            if np.any(compiled(inputs[name])[-1] != 0):
                return True
    return False


def test_the_column_of_gradients(examples):
    """That the gradients are right is for test/Autodiff to show."""
    claimed, seen = {}, {}
    for schema in page.SCHEMAS:
        if schema.name in examples and page.has_gradient(schema) is not None:
            claimed[schema.name] = page.has_gradient(schema)
            seen[schema.name] = any(passes_gradient(*example) for example in examples[schema.name])
    assert len(seen) > 100
    assert [name for name in seen if seen[name] != claimed[name]] == []
