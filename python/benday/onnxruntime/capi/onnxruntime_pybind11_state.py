# ruff: noqa: F401, F403
from benday.onnxruntime._description import ModelMetadata, NodeArg
from benday.onnxruntime._environment import *
from benday.onnxruntime._errors import *
from benday.onnxruntime._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from benday.onnxruntime._values import OrtValue
