"""The operators that ONNX had as experiments, against their formulas and ONNX Runtime."""

import numpy as np
import onnx
import pytest

import benday
from support import assert_close, randn, run_onnxruntime

X = randn(2, 3, 5, 6)


def standardised(axes):
    return (X - X.mean(axes, keepdims=True)) / X.std(axes, keepdims=True)


def model_of(body):
    header = '<ir_version: 4, opset_import: ["": 7]>'
    return onnx.parser.parse_model(f"{header} g (float[2, 3, 5, 6] x) => (y) {{ {body} }}")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = Affine<alpha = 2.0, beta = 0.5>(x)", 2 * X + 0.5),
        ("y = Crop<border = [1, 2, 3, 1]>(x)", X[..., 2:-1, 1:-3]),
        ("y = Crop<border = [1, 2, 0, 0], scale = [2, 4]>(x)", X[..., 2:4, 1:5]),
        (
            """from = Constant<value = int64[1] {1}>() to = Constant<value = int64[1] {3}>()
            y = DynamicSlice(x, from, to, to)""",
            X[..., 1:3],
        ),
        (
            "y = ImageScaler<scale = 0.5, bias = [1.0, 2.0, 3.0]>(x)",
            X / 2 + np.float32([1, 2, 3])[:, None, None],
        ),
        ("y = MeanVarianceNormalization(x)", standardised((0, 2, 3))),
        ("y = MeanVarianceNormalization<across_channels = 1>(x)", standardised(None)),
        ("y = ParametricSoftplus<alpha = 2.0, beta = 0.5>(x)", 2 * np.logaddexp(0, X / 2)),
        ("y = Scale<scale = 3.0>(x)", 3 * X),
        ("y = ScaledTanh<alpha = 2.0, beta = 0.5>(x)", 2 * np.tanh(X / 2)),
        ("y = ThresholdedRelu<alpha = 0.5>(x)", np.where(X > 0.5, X, 0)),
    ],
)
def test_formulas(body, expected):
    results = benday.compile(model_of(body))(X)
    assert_close(results, [expected])
    assert_close(results, run_onnxruntime(model_of(body), x=X))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = ConstantFill<value = 2.0, extra_shape = [2]>(x)", np.full((*X.shape, 2), 2, "f")),
        ("y = GivenTensorFill<values = [1.0, 2.0], shape = [2, 1]>()", np.float32([[1], [2]])),
    ],
)
def test_fills_that_onnx_runtime_lacks(body, expected):
    assert_close(benday.compile(model_of(body))(X), [expected])


def test_a_crop_beyond_the_image_is_refused():
    with pytest.raises(benday.Error, match="Crop"):
        benday.compile(model_of("y = Crop<border = [1, 2, 0, 0], scale = [4, 4]>(x)"))(X)
