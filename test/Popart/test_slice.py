import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest

import benday as popart
from support import execute, randn

GRADIENT = popart.reservedGradientPrefix()
X = randn(4, 6, 3)


def numpy_index(starts, ends, axes, steps):
    index = [slice(None)] * X.ndim
    for axis, *bounds in zip(axes, starts, ends, steps, strict=True):
        index[axis] = slice(*bounds)
    return tuple(index)


def check(op_tester, add_slice, index):
    """The slice, its shape straight after the call, and its gradient."""

    def build(builder):
        x = builder.addInputTensor(X)
        y = add_slice(builder, x)
        assert builder.getTensorShape(y) == list(X[index].shape)
        builder.addOutputTensor(y)
        return [y, GRADIENT + x, GRADIENT + y]

    def reference(_):
        dy = np.ones_like(X[index]) / max(X[index].size, 1)
        dx = np.zeros_like(X)
        dx[index] = dy
        return [X[index], dx, dy]

    return op_tester.run(build, reference, "train")


BOXES = [
    ([1, 2], [3, 5], [0, 1]),
    ([-4], [-1], [1]),
    ([-9], [-2], [0]),
    ([2], [99], [1]),
    ([99], [99], [1]),
    ([0, 1], [2, 4], [-1, -2]),
]


@pytest.mark.parametrize("operators", ["aiGraphcore", "aiOnnxOpset9"])
@pytest.mark.parametrize(("starts", "ends", "axes"), BOXES)
def test_bounds_as_attributes(op_tester, operators, starts, ends, axes):
    def add_slice(builder, x):
        first = [np.int32(start) for start in starts]
        return getattr(builder, operators).slice([x], starts=first, ends=ends, axes=axes)

    check(op_tester, add_slice, numpy_index(starts, ends, axes, [1] * len(axes)))


@pytest.mark.parametrize("patterns", [["PreUniRepl"], ["Slice2SliceSubsample"]])
@pytest.mark.parametrize(
    ("starts", "ends", "axes", "steps"),
    [
        *((*box, [1] * len(box[0])) for box in BOXES),
        ([4], [1], [1], [-1]),
        ([-1], [-99], [0], [-1]),
        ([1, -6], [50, 5], [0, 1], [2, 3]),
        ([-1, -2], [-99, 0], [0, 1], [-2, -1]),
    ],
)
def test_bounds_as_constants(op_tester, patterns, starts, ends, axes, steps):
    def add_slice(builder, x):
        bounds = [builder.aiOnnx.constant(np.array(v)) for v in (starts, ends, axes, steps)]
        return builder.aiOnnx.slice([x, *bounds])

    op_tester.setPatterns(patterns, enableRuntimeAsserts=False)
    check(op_tester, add_slice, numpy_index(starts, ends, axes, steps))


def test_bounds_as_int32_initializers_without_axes(op_tester):
    def add_slice(builder, x):
        bounds = [builder.addInitializedInputTensor(np.int32(v)) for v in ([1, 0], [3, 4])]
        return builder.aiOnnxOpset10.slice([x, *bounds])

    check(op_tester, add_slice, np.s_[1:3, 0:4])


def test_a_slice_of_a_reversed_slice(op_tester):
    def add_slice(builder, x):
        for bounds in ([5], [-7], [1], [-2]), ([1], [3], [1]):
            x = builder.aiOnnx.slice([x, *(builder.aiOnnx.constant(np.array(v)) for v in bounds)])
        return x

    check(op_tester, add_slice, np.s_[:, 3::-2])


@pytest.mark.parametrize("is_on", [False, True])
def test_the_serialized_graph_shows_what_a_pattern_did(op_tester, is_on):
    def build(builder):
        bounds = [builder.aiOnnx.constant(np.array([v])) for v in (1, 6, 1, 2)]
        return [builder.aiOnnx.slice([builder.addInputTensor(X), *bounds])]

    op_tester.setPatterns(["Slice2SliceSubsample"] if is_on else [])
    session = op_tester.run(build, lambda _: [X[:, 1::2]])
    graphs = json.loads(session._serializeIr(popart.IrSerializationFormat.JSON))
    assert [op["type"] for op in graphs["maingraph"]] == ["Slice"] + ["Subsample"] * is_on


def test_streamed_starts_are_refused_in_popart_s_words(op_tester):
    def build(builder):
        x = builder.addInputTensor(X)
        starts = builder.addInputTensor(np.array([1]), "first")
        return [builder.aiOnnxOpset11.slice([x, starts, builder.aiOnnx.constant(np.array([2]))])]

    with pytest.raises(popart.popart_exception) as refusal:
        op_tester.run(build, None)
    assert refusal.value.args[0] == (
        "Need the value of the ai.onnx.Slice:11 input 'starts' to determine the output shape, but "
        "was unable because [Tensor::getDataViaGraphTraversal] Could not work out tensor data for "
        "first."
    )


def test_popart_s_own_slice_tests(shared):
    Path("popart.py").write_text("import sys, benday\nsys.modules[__name__] = benday\n")
    os.symlink(Path(__file__).with_name("conftest.py"), "conftest.py")
    os.symlink(shared / "reference" / "popart-slice-tests.txt", "test_theirs.py")
    assert " passed" in execute(sys.executable, "-B", "-m", "pytest", "-q", "test_theirs.py")
