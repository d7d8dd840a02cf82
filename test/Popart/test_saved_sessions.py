"""A session's optimizer state in the file that `modelToHost` writes, and PopART's spellings."""

import numpy as np
import onnx
import pytest
import torch

import benday as popart
from support import assert_close, randn

W, X = randn(3), randn(4, 3)
RATE = {"defaultLearningRate": (0.1, True)}
MOMENTUM = {"defaultMomentum": (0.9, True)}
OPTIMIZERS = {
    "sgd": (lambda: popart.SGD(RATE | MOMENTUM), lambda w: torch.optim.SGD(w, 0.1, 0.9)),
    "adam": (lambda: popart.Adam(RATE), lambda w: torch.optim.Adam(w, 0.1, eps=1e-6)),
    "rmsprop": (
        lambda: popart.Adaptive(RATE | MOMENTUM),
        lambda w: torch.optim.RMSprop(w, 0.1, eps=1e-6, momentum=0.9),
    ),
}


def session(optimizer, model=None):
    """Its loss is the sum of x * w, so x is the gradient."""
    builder = popart.Builder(opsets={"ai.onnx": 11, "ai.onnx.ml": 1, "ai.graphcore": 1})
    x, w = builder.addInputTensor("FLOAT", [3], "x"), builder.addInitializedInputTensor(W, "w")
    loss = builder.aiOnnx.reducesum([builder.aiOnnx.mul([x, w])], keepdims=0)
    flow, device = popart.DataFlow(1, anchorIds=[w]), popart.DeviceManager().createCpuDevice()
    made = popart.TrainingSession(model or builder.getModelProto(), flow, loss, optimizer, device)
    made.prepareDevice()
    return made


def weight_after(running, gradients):
    anchors = running.initAnchorArrays()
    for x in gradients:
        running.run(popart.PyStepIO({"x": x}, anchors))
    return [anchors["w"]]


def pytorch_after(make_optimizer, gradients):
    w = torch.tensor(W, requires_grad=True)
    optimizer = make_optimizer([w])
    for x in gradients:
        w.grad = torch.tensor(x)
        optimizer.step()
    return [w.detach().numpy()]


@pytest.mark.parametrize("kind", OPTIMIZERS)
def test_a_run_goes_on_from_its_file(kind):
    ours, theirs = OPTIMIZERS[kind]
    first = session(ours())
    weight_after(first, X[:2])
    first.modelToHost("saved.onnx")
    onnx.checker.check_model("saved.onnx")

    second = session(ours(), "saved.onnx")
    assert_close(weight_after(second, X[2:3]), pytorch_after(theirs, X[:3]))
    second.modelToHost("saved.onnx")
    third = session(ours())
    third.resetHostWeights("saved.onnx")
    third.weightsFromHost()
    assert_close(weight_after(third, X[3:]), pytorch_after(theirs, X))


def test_the_state_has_popart_ids_and_a_copy_on_the_host():
    running = session(popart.Adam(RATE))
    weight_after(running, X[:1])
    running.weightsToHost()
    read = {"Accl1___w": np.empty(3, np.float32), "Step___w": np.empty((), np.float32)}
    running.readWeights(popart.PyWeightsIO(read))
    assert_close(list(read.values()), [0.1 * X[0], np.float32(1)])
    weight_after(running, X[2:])
    running.weightsFromHost()
    assert_close(weight_after(running, X[1:2]), pytorch_after(OPTIMIZERS["adam"][1], X[:2]))


def test_state_that_does_not_fit():
    session(popart.Adam(RATE)).modelToHost("adam.onnx")
    plain = session(popart.SGD(RATE))
    with pytest.raises(popart.Error, match='no weight "Accl1___w"'):
        plain.resetHostWeights("adam.onnx")
    plain.resetHostWeights("adam.onnx", ignoreWeightsInModelWithoutCorrespondingHostWeight=True)
    assert_close(weight_after(session(popart.SGD(RATE), "adam.onnx"), X[:1]), [W - 0.1 * X[0]])

    model = onnx.load("adam.onnx")
    model.graph.initializer.append(onnx.numpy_helper.from_array(X, "Accl___w"))
    with pytest.raises(popart.Error, match=r'"Accl___w" has the shape \[4, 3\]'):
        session(popart.SGD(MOMENTUM), model.SerializeToString())


def test_arguments_that_only_choose_how_state_is_stored():
    half, separate = popart.DataType.FLOAT16, popart.SGDAccumulatorAndMomentum.Separate
    decay = popart.WeightDecayMode.Decay
    spellings = {
        "sgd": popart.SGD(pyd=RATE | MOMENTUM, accumulatorAndMomentum=separate, accl1Type=half),
        "adam": popart.Adam(RATE, popart.AdamMode.Adam, decay, half, half, half, [], True),
        "rmsprop": popart.Adaptive(RATE | MOMENTUM, accl3_type=half, rmsprop_tf_variant=False),
    }
    for kind, optimizer in spellings.items():
        assert optimizer.learningRates().getDefault().val() == 0.1
        assert_close(weight_after(session(optimizer), X), pytorch_after(OPTIMIZERS[kind][1], X))
    assert popart.Adam({"maxWeightNorm": (5.0, True)}).maxWeightNorms().getDefault().val() == 5
    with pytest.raises(popart.Error, match="TensorFlow's variant"):
        popart.Adaptive({}, rmsprop_tf_variant=True)


def test_limits_may_still_be_the_fourth_argument():
    limits = [popart.ClipNormSettings.clipAllWeights(0.5)]
    running = session(popart.Adam(RATE, popart.AdamMode.Adam, popart.WeightDecayMode.Decay, limits))
    clipped = X * np.minimum(1, 0.5 / np.linalg.norm(X, axis=1, keepdims=True))
    assert_close(weight_after(running, X), pytorch_after(OPTIMIZERS["adam"][1], clipped))
