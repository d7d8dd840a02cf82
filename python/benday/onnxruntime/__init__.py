"""ONNX Runtime's Python interface, with benday behind it.

Write `import benday.onnxruntime as ort`. For a package that imports ONNX Runtime itself, first set
`sys.modules["onnxruntime"] = benday.onnxruntime`.
"""

from . import _environment, capi
from ._binding import IOBinding
from ._description import ModelMetadata, NodeArg
from ._environment import *  # noqa: F403
from ._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    OrtExecutionProviderDevicePolicy,
    RunOptions,
    SessionOptions,
)
from ._session import InferenceSession
from ._values import OrtValue, copy_tensors

__version__ = _environment.API_VERSION

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtExecutionProviderDevicePolicy",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "capi",
    "copy_tensors",
]
__all__ += _environment.__all__
