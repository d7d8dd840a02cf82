"""The float operators that ONNX Runtime's optimisers write, but for attention alone."""

import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torch.nn import functional

import benday
from onnxruntime_files import (
    Bert,
    Formula,
    assert_holds,
    by_pytorch,
    check_node,
    export,
    integers,
    one_node,
    optimised,
)
from support import assert_close, randn, run_onnxruntime


def check_file(path, module, *calls):
    model = benday.compile(path)
    for feeds in calls:
        assert_close(model.run(feeds), by_pytorch(module, feeds))
        assert_close(model.run(feeds), run_onnxruntime(path, **feeds))


def activations_of(path, kind):
    nodes = [node for node in onnx.load(path).graph.node if node.op_type == kind]
    return [onnx.helper.get_node_attr_value(node, "activation").decode() for node in nodes]


def side_by_side(make_layer, activations):
    layers = {str(i): nn.Sequential(make_layer(), each) for i, each in enumerate(activations)}
    return Formula(lambda net, x: torch.stack([layer(x) for layer in net.values()]), **layers)


def test_convolutions_with_each_activation():
    kinds = [nn.ReLU(), nn.Sigmoid(), nn.Tanh(), nn.LeakyReLU(0.2), nn.Hardtanh(), nn.Hardsigmoid()]
    module = side_by_side(lambda: nn.Conv2d(4, 6, 3, 2, 1, groups=2), kinds)
    feeds = {"x": 3 * randn(2, 4, 7, 6)}
    path = optimised(export(module, feeds))
    assert len(set(activations_of(path, "FusedConv"))) == len(kinds)
    check_file(path, module, feeds)


def test_a_convolution_adds_its_last_input_before_the_activation():
    x, w, z = randn(1, 2, 5, 5), randn(3, 2, 3, 3), randn(1, 3, 3, 3)
    outputs = check_node("FusedConv", [x, w, None, z], activation="Relu")
    expected = np.maximum(functional.conv2d(torch.tensor(x), torch.tensor(w)).numpy() + z, 0)
    assert_close(outputs, [expected])


def test_products_with_each_activation():
    kinds = [nn.ReLU(), nn.Sigmoid(), nn.Tanh(), nn.LeakyReLU(0.2), nn.Hardsigmoid(), nn.ELU(0.7)]
    kinds += [nn.SELU(), nn.Softplus()]
    module, feeds = side_by_side(lambda: nn.Linear(5, 7), kinds), {"x": 3 * randn(3, 5)}
    path = optimised(export(module, feeds))
    assert len(set(activations_of(path, "FusedGemm"))) == len(kinds)
    check_file(path, module, feeds)


@pytest.mark.parametrize(
    "options",
    [{"activation": "Softsign"}, {"activation": "ThresholdedRelu", "activation_alpha": 0.3}],
)
def test_the_other_attributes_of_a_product(options):
    inputs = [randn(5, 3), randn(5, 4), randn(3, 1)]
    check_node("FusedGemm", inputs, transA=1, alpha=0.5, beta=2.0, **options)


def test_a_transposed_and_scaled_product_and_swish():
    module = Formula(lambda _, a, b: functional.silu(a @ b.transpose(1, 2) * 0.3))
    feeds = {"a": randn(2, 3, 5), "b": randn(2, 4, 5)}
    path = optimised(export(module, feeds))
    assert_holds(path, "FusedMatMul QuickGelu")
    check_file(path, module, feeds)


def test_products_with_the_rows_before_the_batch():
    inputs = [randn(5, 2, 3, 4), randn(6, 2, 3, 5)]
    check_node("FusedMatMul", inputs, 2, transBatchA=1, transA=1, transBatchB=1, transB=1)


@pytest.mark.parametrize(
    ("kind", "bias", "formula"),
    [
        ("Gelu", [], functional.gelu),
        ("BiasGelu", [randn(7)], functional.gelu),
        ("FastGelu", [], nn.GELU("tanh")),
        ("FastGelu", [randn(7)], nn.GELU("tanh")),
        ("QuickGelu", [], lambda x: x * torch.sigmoid(1.702 * x)),
    ],
)
def test_gelu(kind, bias, formula):
    x = randn(2, 3, 7)
    outputs = check_node(kind, [x, *bias])
    assert_close(outputs, [formula(torch.tensor(x + sum(bias))).numpy()], 1e-5)


@pytest.mark.parametrize("skip_shape", [(2, 3, 8), (3, 8)])
def test_skip_norms(skip_shape):
    x, skip = randn(2, 3, 8), randn(*skip_shape, seed=1)
    gamma, beta, bias = randn(3, 8, seed=2)
    total = torch.tensor(x + skip + bias)
    options = {"outputs": "y - - sum", "epsilon": 0.1}
    outputs = check_node("SkipLayerNormalization", [x, skip, gamma, beta, bias], 2, **options)
    normal = functional.layer_norm(total, [8], eps=0.1).numpy()
    assert_close(outputs, [normal * gamma + beta, total.numpy()])
    outputs = check_node("SkipSimplifiedLayerNormalization", [x, skip, gamma, bias], 2, **options)
    assert_close(outputs, [functional.rms_norm(total, [8], eps=0.1).numpy() * gamma, total.numpy()])


def test_a_skip_norm_of_halves_without_beta():
    inputs = [x.astype(np.float16) for x in (randn(1, 3, 8), randn(1, 3, 8, seed=1), randn(8))]
    check_node("SkipLayerNormalization", inputs, 2, tolerance=2e-3)


@pytest.mark.parametrize("kind", ["LayerNormalization", "SimplifiedLayerNormalization"])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_norms_in_an_old_opset_take_the_type_of_their_scale(kind, dtype):
    model, feeds = one_node(kind, [randn(2, 3, 8).astype(dtype), randn(8)], domain="", version=12)
    formula = functional.layer_norm if kind == "LayerNormalization" else functional.rms_norm
    expected = formula(torch.tensor(feeds["x0"]).float(), [8], torch.tensor(randn(8)), eps=1e-5)
    assert_close(benday.compile(model).run(feeds), [expected.numpy()])


@pytest.mark.parametrize(("rows", "dtype"), [(1, np.float32), (2, np.float16)])
def test_embeddings_at_given_positions(rows, dtype):
    mask = np.int32([[1, 1, 1], [1, 0, 0]])
    words, places, gains = (randn(length, 8).astype(dtype) for length in (9, 6, 2))
    inputs = [integers(0, 9, 2, 3), None, words, places, None, *gains, mask]
    inputs.append(integers(0, 6, rows, 3))
    tolerance = 1e-4 if dtype == np.float32 else 2e-3
    check_node("EmbedLayerNormalization", inputs, [0, 7, 8], "y lengths sum", tolerance=tolerance)


@pytest.mark.parametrize("kind", ["Attention", "MultiHeadAttention"])
def test_an_optimised_encoder_at_any_size(kind):
    module = Bert()
    path = module.fused(use_multi_head_attention=kind != "Attention")
    assert_holds(path, f"{kind} EmbedLayerNormalization SkipLayerNormalization BiasGelu")
    model = benday.compile(path, bounds={"batch": 4, "steps": 20})
    for feeds in Bert.inputs(2, 5), Bert.inputs(1, 1), Bert.inputs(3, 20):
        assert_close(model.run(feeds), by_pytorch(module, feeds))
        assert_close(model.run(feeds), run_onnxruntime(path, **feeds))
    assert model.compilations == 1


def test_a_trainer_finds_the_weights_of_fused_layers():
    path = Bert().fused()
    weights = onnx.load(path).graph.initializer
    shapes = dict.fromkeys(Bert.inputs(2, 5), (2, 5))
    optimizer = benday.SGD({"defaultLearningRate": (0.1, True)})
    trainer = benday.trainer(path, loss="mse", optimizer=optimizer, shapes=shapes)
    assert set(trainer.trained) == {w.name for w in weights if w.data_type == w.FLOAT and w.dims}


@pytest.mark.parametrize(
    ("kind", "inputs", "options", "message"),
    [
        ("FusedConv", [randn(1, 1, 3)] * 2, {"activation": "Mish"}, 'cannot be "Mish"'),
        ("FusedConv", [randn(1, 1, 3)] * 2, {"activation": "Clip"}, "should hold 2 number"),
        ("FusedGemm", [randn(2, 2)] * 2, {"activation": "Mish"}, 'cannot be "Mish"'),
        ("Gelu", [randn(2)] * 2, {}, r'input 1 \("x1"\) is not supported'),
        ("Gelu", [randn(2)], {"approximate": "tanh"}, '"approximate" is not supported'),
        ("SkipLayerNormalization", [randn(2)] * 3, {"outputs": "y mean"}, "output 1 .* is not"),
    ],
)
def test_refusals(kind, inputs, options, message):
    model, feeds = one_node(kind, inputs, **options)
    with pytest.raises(benday.Error, match=message):
        benday.compile(model).run(feeds)
