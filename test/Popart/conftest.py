"""A harness like the one that PopART's operator tests are written for."""

import numpy as np
import onnx
import pytest
import torch

import benday as popart


class RecordingBuilder:
    """A builder whose inputs are given as arrays, which it keeps to feed the session."""

    def __init__(self, opsets):
        self.builder = popart.Builder(opsets=opsets)
        self.feeds = {}

    def addInputTensor(self, array, name=""):
        id = self.builder.addInputTensor(popart.TensorInfo(array), name)
        self.feeds[id] = array
        return id

    def __getattr__(self, name):
        return getattr(self.builder, name)


class Results(dict):
    """The values of the listed tensors, by id, as a reference function sees them."""

    def getOutputTensorGrad(self, index):
        return self[popart.reservedGradientPrefix() + list(self)[index]]


class OpTester:
    def __init__(self):
        self.patterns = popart.Patterns(popart.PatternsLevel.Minimal)
        self.options = popart.SessionOptions()
        self.lossReduction = popart.ReductionType.Mean
        self.optimizer = popart.ConstSGD(0.01)
        self.rtol, self.atol = 1e-5, 1e-8

    def setPatterns(self, names, enableRuntimeAsserts=True):
        self.patterns = popart.Patterns(names).enableRuntimeAsserts(enableRuntimeAsserts)

    def run(self, build, reference, step="infer", opsets=None):
        """Compares the tensors that `build` lists with those of `reference`, where it has one.

        Training takes the mean of the first as its loss. A weight is compared after the update.
        """
        builder = RecordingBuilder(opsets)
        ids = build(builder)
        weights = [id for id in ids if builder.isInitializer(id)]
        settings = {
            "dataFlow": popart.DataFlow(1, [id for id in ids if id not in weights]),
            "deviceInfo": popart.DeviceManager().createCpuDevice(),
            "patterns": self.patterns,
            "userOptions": self.options,
        }
        if step == "train":
            loss = builder.aiGraphcore.identityloss([ids[0]], reduction=self.lossReduction)
            settings |= {"loss": loss, "optimizer": self.optimizer}
        kind = popart.TrainingSession if step == "train" else popart.InferenceSession
        session = kind(fnModel=builder.getModelProto(), **settings)
        self.model = onnx.load_from_string(builder.getModelProto())
        self.feeds = builder.feeds
        onnx.checker.check_model(self.model)

        values = session.initAnchorArrays()
        session.prepareDevice()
        session.weightsFromHost()
        session.run(popart.PyStepIO(builder.feeds, values))
        session.weightsToHost()
        for id in weights:
            info = session.getInfo(id)
            values[id] = np.empty(info.shape(), info.data_type_lcase())
            session.readWeights(popart.PyWeightsIO({id: values[id]}))

        results = Results((id, values[id]) for id in ids)
        for id, expected in zip(ids, reference(results), strict=True):
            if expected is not None:
                self.compare(results[id], expected, id)
        return session

    def compare(self, actual, expected, id):
        expected = np.asarray(expected.detach() if torch.is_tensor(expected) else expected)
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), id
        np.testing.assert_allclose(actual, expected, self.rtol, self.atol, err_msg=id)


@pytest.fixture
def op_tester():
    return OpTester()
