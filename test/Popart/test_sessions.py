import json

import numpy as np
import onnx
import pytest
import torch

import benday as popart
from support import assert_close, randn

GRADIENT = popart.reservedGradientPrefix()
W = randn(3, 2)


def linear_model(batch=4):
    """The mean square of y = x @ w, with an input that nothing reads."""
    builder = popart.Builder()
    x = builder.addInputTensor("FLOAT", [batch, 3], "x")
    builder.addInputTensor("INT32", [1], "idle")
    y = builder.aiOnnx.matmul([x, builder.addInitializedInputTensor(W, "w")], "y")
    builder.aiOnnx.reducemean([builder.aiOnnx.mul([y, y])], keepdims=0, debugContext="loss")
    return builder.getModelProto()


def options(**values):
    result = popart.SessionOptions()
    for name, value in values.items():
        setattr(result, name, value)
    return result


def inference(flow, model=None, **settings):
    device = popart.DeviceManager().createCpuDevice()
    return popart.InferenceSession(model or linear_model(), flow, device, **settings)


def training(flow, optimizer=None, model=None, **settings):
    optimizer = optimizer or popart.ConstSGD(0.1)
    with popart.DeviceManager().createIpuModelDevice({"numIPUs": 1}) as device:
        model = model or linear_model()
        return popart.TrainingSession(model, flow, "loss:0", optimizer, device, **settings)


def step(session, **inputs):
    anchors = session.initAnchorArrays()
    session.prepareDevice()
    session.run(popart.PyStepIO(inputs, anchors))
    return anchors


def host_weight(session):
    weights = {"w": np.empty(session.getInfo("w").shape(), np.float32)}
    session.readWeights(popart.PyWeightsIO(weights))
    return weights["w"]


def gradient(x, w):
    return 2 * x.T @ (x @ w) / 8


@pytest.mark.parametrize(
    ("kind", "select"),
    [
        (["All"], lambda y: y),
        (["FINAL"], lambda y: y[-1]),
        (["sum"], lambda y: y.sum(0)),
        (["EveryN", 2], lambda y: y[1::2]),
        (["EveryN", 6], lambda y: y[5]),
    ],
)
def test_anchor_return_types(kind, select):
    x = randn(6, 4, 3)
    session = inference(popart.DataFlow(6, ["y:0", "x"], popart.AnchorReturnType(*kind)))
    anchors = step(session, x=x)
    assert_close([anchors["y:0"], anchors["x"]], [select(x @ W), select(x)])


def test_each_batch_of_a_step_updates_the_weights():
    x = randn(3, 4, 3)
    session = training(popart.DataFlow(3, ["w", GRADIENT + "w", "loss:0"]))
    anchors = step(session, x=x.ravel(), idle="never read")
    w = torch.tensor(W, requires_grad=True)
    for batch, *actual in zip(x, *anchors.values(), strict=True):
        loss = (torch.tensor(batch) @ w).square().mean()
        (slope,) = torch.autograd.grad(loss, w)
        w = w - 0.1 * slope
        assert_close(list(map(np.asarray, actual)), [t.detach().numpy() for t in (w, slope, loss)])


@pytest.mark.parametrize(("reduction", "combine"), [("Sum", np.sum), ("Mean", np.mean)])
def test_gradient_accumulation(reduction, combine):
    x = randn(2, 3, 4, 3)
    chosen = options(
        enableGradientAccumulation=True,
        accumulationFactor=3,
        accumulationAndReplicationReductionType=popart.ReductionType[reduction],
    )
    flow = {"y:0": popart.AnchorReturnType("All"), "w": popart.AnchorReturnType("Final")}
    anchors = step(training(popart.DataFlow(2, flow), userOptions=chosen), x=x)
    w, y = W, []
    for batch in x:
        y.append(batch @ w)
        w = w - np.float32(0.1) * combine([gradient(part, w) for part in batch], 0)
    assert_close(list(anchors.values()), [np.stack(y), w])


def test_the_host_has_weights_of_its_own():
    x, other = randn(4, 3), randn(3, 2, seed=1)
    session = training(popart.DataFlow(1, ["y:0"]))
    step(session, x=x)
    assert np.array_equal(host_weight(session), W)
    session.weightsToHost()
    trained = W - 0.1 * gradient(x, W)
    assert_close([host_weight(session)], [trained])

    session.writeWeights(popart.PyWeightsIO({"w": other}))
    assert_close([step(session, x=x)["y:0"]], [x @ trained])
    session.weightsFromHost()
    assert_close([step(session, x=x)["y:0"]], [x @ other])

    session.modelToHost("trained.onnx")
    (saved,) = onnx.load("trained.onnx").graph.initializer
    assert_close([np.float32(saved.float_data)], [(other - 0.1 * gradient(x, other)).ravel()])


def test_inference_weights_can_be_written_unless_they_are_constant():
    x, io = randn(4, 3), popart.PyWeightsIO({"w": -W})
    flow = popart.DataFlow(1, ["y:0"])
    session = inference(flow, userOptions=options(constantWeights=False))
    session.prepareDevice()
    session.writeWeights(io)
    session.weightsFromHost()
    assert_close([step(session, x=x)["y:0"]], [x @ -W])

    session = inference(flow)
    session.prepareDevice()
    with pytest.raises(popart.popart_exception, match=r'"w".*constantWeights'):
        session.writeWeights(io)


def test_a_new_learning_rate():
    def sgd(rate):
        return popart.SGD({"defaultLearningRate": (rate, False)})

    x = randn(4, 3)
    session = training(popart.DataFlow(1, ["w"]), sgd(0.1))
    first = step(session, x=x)["w"]
    session.updateOptimizerFromHost(sgd(0.5))
    assert_close([step(session, x=x)["w"]], [first - 0.5 * gradient(x, first)])
    with pytest.raises(popart.popart_exception):
        session.updateOptimizerFromHost(popart.Adam({}))


def test_input_shape_info_and_get_info():
    flow, model = popart.DataFlow(2, ["loss:0"]), linear_model(batch=-1)
    with pytest.raises(popart.popart_exception, match='"x"'):
        training(flow, model=model)
    shapes = popart.InputShapeInfo()
    shapes.add("x", popart.TensorInfo("FLOAT", [5, 3]))
    session = training(flow, model=model, inputShapeInfo=shapes)
    expected = {"loss:0": [], "x": [5, 3], "y:0": [5, 2], GRADIENT + "y:0": [5, 2], "w": [3, 2]}
    assert {id: session.getInfo(id).shape() for id in expected} == expected
    assert session.getInfo("idle") == popart.TensorInfo("INT32", [1])
    assert session.initAnchorArrays()["loss:0"].shape == (2,)


def test_the_same_seed_gives_the_same_sequence():
    builder = popart.Builder()
    noise = builder.aiOnnx.randomuniform([64])
    session = inference(popart.DataFlow(2, [noise]), builder.getModelProto())
    session.prepareDevice()

    def draw(seed):
        session.setRandomSeed(seed)
        return step(session)[noise]

    first = draw(7)
    assert not np.array_equal(*first)
    assert not np.array_equal(first, draw(8))
    assert np.array_equal(first, draw(7))


@pytest.mark.parametrize("strided", [False, True])
def test_strided_channel_grouping(op_tester, strided):
    x = randn(2, 6, 5)

    def build(builder):
        operands = map(builder.addInputTensor, (x, np.ones(6, x.dtype), np.zeros(6, x.dtype)))
        return builder.aiGraphcore.groupnormalization(list(operands), 2)[:1]

    y = np.empty_like(x)
    for channels in [np.s_[::2], np.s_[1::2]] if strided else [np.s_[:3], np.s_[3:]]:
        group = x[:, channels] - x[:, channels].mean((1, 2), keepdims=True)
        y[:, channels] = group / np.sqrt(group.var((1, 2), keepdims=True) + 1e-5)
    op_tester.options.groupNormStridedChannelGrouping = strided
    op_tester.atol = 1e-6
    op_tester.run(build, lambda _: [y])


def test_bad_arrays_are_refused_by_name():
    x = randn(2, 4, 3)
    session = training(popart.DataFlow(2, ["y:0"]))
    session.prepareDevice()
    good = session.initAnchorArrays()
    for inputs, outputs, cause in [
        ({"x": x[0]}, good, '"x" has 12 elements'),
        ({"x": x.astype(np.float64)}, good, '"x" is float64'),
        ({"X": x}, good, 'no input "x"'),
        ({"x": x}, {}, 'no output "y:0"'),
        ({"x": x}, good | {"z": x}, '"z" is no anchor'),
        ({"x": x}, {"y:0": good["y:0"][0]}, '"y:0" has 8 elements'),
        ({"x": x}, {"y:0": good["y:0"].astype(np.int32)}, '"y:0" is int32'),
        ({"x": x}, {"y:0": good["y:0"].tolist()}, '"y:0" is filled in place'),
    ]:
        with pytest.raises(popart.popart_exception, match=cause):
            session.run(popart.PyStepIO(inputs, outputs))
    for weights, cause in [
        ({"w": -W, "v": W}, 'no weight "v"'),
        ({"w": W[:2]}, '"w" has 4 elements'),
        ({"w": W.astype(np.float16)}, '"w" is float16'),
    ]:
        for method in session.writeWeights, session.readWeights:
            with pytest.raises(popart.popart_exception, match=cause):
                method(popart.PyWeightsIO(weights))
    with pytest.raises(popart.popart_exception, match="nothing"):
        session.getInfo("nothing")
    session.weightsFromHost()
    session.weightsToHost()
    assert np.array_equal(host_weight(session), W)


def test_a_step_refused_at_a_later_batch_changes_nothing():
    builder = popart.Builder()
    rows = builder.addInputTensor("INT32", [1], "rows")
    row = builder.aiOnnx.gather([builder.addInitializedInputTensor(W, "w"), rows])
    builder.aiOnnx.reducesum([row], keepdims=0, debugContext="loss")
    optimizer = popart.SGD({"defaultLearningRate": (1, True), "defaultMomentum": (0.5, True)})
    session = training(popart.DataFlow(2, ["w"]), optimizer, builder.getModelProto())
    session.prepareDevice()
    anchors = session.initAnchorArrays()
    with pytest.raises(popart.popart_runtime_error, match="Gather:0"):
        session.run(popart.PyStepIO({rows: np.int32([0, 3])}, anchors))
    assert not anchors["w"].any()
    after = step(session, rows=np.array([1, 2]))["w"][-1]
    assert_close([after], [W - np.float32([[0], [1.5], [1]])])


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("run", [popart.PyStepIO({"x": randn(4, 3)}, {})]),
        ("weightsFromHost", []),
        ("weightsToHost", []),
        ("readWeights", [popart.PyWeightsIO({})]),
        ("writeWeights", [popart.PyWeightsIO({})]),
        ("modelToHost", ["model.onnx"]),
        ("setRandomSeed", [1]),
        ("updateOptimizerFromHost", [popart.ConstSGD(0.1)]),
    ],
)
def test_use_before_prepare_device(method, arguments):
    session = training(popart.DataFlow(1, {}))
    with pytest.raises(popart.popart_exception, match=f"{method} was called before prepareDevice"):
        getattr(session, method)(*arguments)
    session.prepareDevice()
    getattr(session, method)(*arguments)


def test_anchors_of_the_update_and_of_the_count_of_steps():
    updated, count = popart.reservedUpdatedVarPrefix() + "w", popart.reservedStepPrefix() + "w"
    adam = popart.Adam({"defaultLearningRate": (0.1, True), "defaultEps": (0, True)})
    x = randn(4, 3)
    anchors = step(training(popart.DataFlow(1, [updated, count, "w"]), adam), x=x)
    expected = W - np.float32(0.1) * np.sign(gradient(x, W))
    assert_close([anchors[updated], anchors["w"]], [expected, expected])
    assert anchors[count] == 1


@pytest.mark.parametrize("anchor", ["nothing", GRADIENT + "idle", "UpdatedVar___x", "Step___w"])
def test_an_unknown_anchor(anchor):
    with pytest.raises(popart.popart_exception) as refusal:
        training(popart.DataFlow(1, [anchor]))
    assert refusal.value.args[0].startswith(f"Anchor tensor `{anchor}' not in Ir Tensors.")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: popart.AnchorReturnType("Most"), "Most"),
        (lambda: popart.AnchorReturnType("EveryN"), "EveryN"),
        (lambda: popart.AnchorReturnType("All", 2), "no period"),
        (lambda: popart.DataFlow(0, {}), "batchesPerStep"),
        (lambda: popart.DataFlow(1, {"y": "All"}), "AnchorReturnType"),
        (lambda: popart.DataFlow(3, ["y"], popart.AnchorReturnType("EveryN", 2)), '"y"'),
        (lambda: inference({"y:0": "All"}), "dataFlow"),
        (lambda: options(constantWieghts=False), "constantWieghts"),
        (lambda: popart.getLogger().setLevel("LOUD"), "LOUD"),
    ],
)
def test_bad_settings_are_refused_by_name(make, cause):
    with pytest.raises(popart.popart_exception, match=cause):
        make()


def test_options_are_ignored_unless_they_would_change_results():
    x, flow = randn(4, 3), popart.DataFlow(1, ["y:0"])
    tuned = options(enableOutlining=False, virtualGraphMode=popart.VirtualGraphMode.Auto)
    tuned.engineOptions["debug.instrument"] = "true"
    assert popart.SessionOptions().engineOptions == {}
    assert_close([step(inference(flow, userOptions=tuned), x=x)["y:0"]], [x @ W])
    for values in [
        {"replicatedGraphCount": 2, "enableReplicatedGraphs": True},
        {"syntheticDataMode": popart.SyntheticDataMode.Zeros},
    ]:
        with pytest.raises(popart.popart_exception, match=next(iter(values))):
            inference(flow, userOptions=options(**values))


def test_the_serialized_graph_has_the_backward_pass():
    def types(session):
        graphs = json.loads(session._serializeIr(popart.IrSerializationFormat.JSON))
        return [op["type"] for op in graphs["maingraph"]]

    flow = popart.DataFlow(1, ["y:0"])
    assert types(inference(flow)) == ["MatMul"]
    trained = types(training(flow))
    assert (trained[0], trained.count("Update"), trained.count("Grad")) == ("MatMul", 1, 0)


def test_supported_operations():
    public = popart.getSupportedOperations(False)
    listed = {(op.domain, op.type, op.version) for op in public}
    assert {("ai.onnx", "Slice", 1), ("ai.onnx", "Slice", 10), ("ai.graphcore", "Gelu", 1)} < listed
    assert not any(op.type == "StringNormalizer" for op in public)
    assert set(public) < set(popart.getSupportedOperations(True))
    definitions = popart.getSupportedOperationsDefinition(False)
    elu = definitions[popart.OperatorIdentifier("ai.onnx", "Elu", 6)]
    assert [operand.name for operand in elu.inputs + elu.outputs] == ["X", "Y"]
    assert popart.DataType.FLOAT16 in elu.inputs[0].supportedTensors
    assert elu.attributes["alpha"].supportedValuesRegex == ".*"
