"""The inner modules of ONNX Runtime from which programs import its classes and exceptions.

Under the alias, Python loads these a second time, as `onnxruntime.capi`. So they define nothing,
and import by absolute names.
"""

from . import _pybind_state, onnxruntime_inference_collection, onnxruntime_pybind11_state

__all__ = ["_pybind_state", "onnxruntime_inference_collection", "onnxruntime_pybind11_state"]
