"""Graphs that PopART refuses are refused here too, by the builder or by the session."""

import numpy as np
import pytest

import benday as popart

M, IMAGE = np.ones((2, 3), np.float32), np.ones((1, 2, 4, 4), np.float32)
KERNEL, PAIR = np.ones((2, 2, 3, 3), np.float32), np.ones(2, np.float32)
GATES = np.ones((1, 8, 2), np.float32)

# The operator, its inputs, its other arguments, and a word that the message must have.
CASES = {
    "broadcast": ("add", [M, M.T], {}, "broadcast"),
    "contract": ("matmul", [M, M], {}, "matrix product|dimension"),
    "types": ("add", [M, M.astype(np.int32)], {}, "int32"),
    "axis": ("reducesum", [M], {"axes": [2]}, "axis"),
    "repeated-axis": ("reducesum", [M], {"axes": [0, 0]}, "twice"),
    "permutation": ("transpose", [M], {"perm": [0]}, "perm"),
    "two-open-sizes": ("reshape", [M, np.array([-1, -1])], {}, "-1"),
    "repeats": ("tile", [M, np.array([1, -2])], {}, "repeat"),
    "statistics": ("batchnormalization", [IMAGE, PAIR, PAIR, M[0], PAIR], {"num_outputs": 1}, "3"),
    "pads": ("conv", [IMAGE, KERNEL], {"pads": [1]}, "pads"),
    "strides": ("conv", [IMAGE, KERNEL], {"strides": [1]}, "strides"),
    "dilations": ("conv", [IMAGE, KERNEL], {"dilations": [1]}, "dilations"),
    "zero-stride": ("conv", [IMAGE, KERNEL], {"strides": [0, 1]}, "strides"),
    "sizes-and-scales": ("resize", [M, PAIR[:0], PAIR, np.array([2, 3])], {}, "sizes"),
    "hidden": (
        "lstm",
        [IMAGE[0, :, :, :2], GATES, GATES],
        {"num_outputs": 1, "hidden_size": 3},
        "hidden_size",
    ),
    "ratio": ("dropout", [M], {"num_outputs": 1, "ratio": 1.0}, "ratio"),
    "labels": ("nllloss", [M, np.zeros(3, np.int32)], {}, "label|shape"),
}


def compile_node(name, arrays, arguments):
    builder = popart.Builder(opsets={"ai.onnx": 11, "ai.graphcore": 1})
    inputs = [builder.addInitializedInputTensor(np.ascontiguousarray(x)) for x in arrays]
    method = getattr(builder.aiOnnx, name, None) or getattr(builder.aiGraphcore, name)
    outputs = method(inputs, **arguments)
    flow = popart.DataFlow(1, outputs if isinstance(outputs, list) else [outputs])
    popart.InferenceSession(builder.getModelProto(), flow, popart.DeviceManager().createCpuDevice())


@pytest.mark.parametrize("case", CASES)
def test_wrong_node(case):
    name, arrays, arguments, cause = CASES[case]
    with pytest.raises(popart.popart_exception, match=cause):
        compile_node(name, arrays, arguments)


def test_loss_of_several_elements():
    builder = popart.Builder()
    y = builder.aiOnnx.neg([builder.addInitializedInputTensor(M)])
    flow, device = popart.DataFlow(1, [y]), popart.DeviceManager().createCpuDevice()
    with pytest.raises(popart.popart_exception, match="one element"):
        popart.TrainingSession(builder.getModelProto(), flow, y, popart.ConstSGD(0.1), device)
