"""Other people's Keras files, against the outputs that come with them."""

from pathlib import Path

import onnx
import pytest

import benday
from benchmark import keras_models, real_models
from benchmark.accuracy import REAL_MODEL_TOLERANCE
from support import assert_close, refusal, run_onnxruntime

pytestmark = pytest.mark.usefixtures("shared")


@pytest.mark.parametrize("name", keras_models.names() or ["absent"])
def test_as_it_is_and_converted(name):
    real = real_models.load(name)
    assert_close(benday.compile(real.path).run(real.inputs), real.outputs, REAL_MODEL_TOLERANCE)

    feeds = keras_models.convert(real, Path("converted.onnx"))
    onnx.checker.check_model("converted.onnx", full_check=True)
    outputs = run_onnxruntime("converted.onnx", **feeds)
    assert len(outputs) - len(real.outputs) == len(feeds) - len(real.inputs)
    assert_close(outputs[: len(real.outputs)], real.outputs, REAL_MODEL_TOLERANCE)


def test_python_code_is_refused():
    message = refusal("compile", real_models.load("steering-lambda").path, "-o", "net.o")
    assert 'layer "lambda_1" (Lambda): it holds Python code' in message
