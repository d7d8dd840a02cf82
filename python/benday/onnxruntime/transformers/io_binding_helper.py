"""Translates between the names that a session gives its types and those of other libraries.

Under the alias, Python loads this as a part of `onnxruntime`, so it imports by absolute names.
"""

import importlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from benday import _native
from benday._arrays import dtype_named
from benday.onnxruntime import InferenceSession, NodeArg


def _dtype_of(ort_type: str) -> np.dtype[Any]:
    name = ort_type.removeprefix("tensor(").removesuffix(")")
    try:
        dtype = dtype_named({"float": "float32", "double": "float64"}.get(name, name))
        if _native.name_of_tensor_type(dtype) == ort_type:
            return dtype
    except (TypeError, AttributeError, _native.Error):
        pass
    raise ValueError(f'"{ort_type}" is not the type of a tensor of numbers, such as tensor(float)')


def _type_among(arguments: Iterable[NodeArg], name: str) -> str:
    types = {argument.name: argument.type for argument in arguments}
    if name not in types:
        raise ValueError(f'there is no "{name}" among {list(types)}')
    return types[name]


def _types_of(session: InferenceSession, translate: Callable[[str], Any]) -> dict[str, Any]:
    return {x.name: translate(x.type) for x in (*session.get_inputs(), *session.get_outputs())}


class TypeHelper:
    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> type:
        kind: type = _dtype_of(ort_type).type
        return bool if kind is np.bool_ else kind

    @staticmethod
    def ort_type_to_onnx_type(ort_type: str) -> int:
        return _native.onnx_type_code(_dtype_of(ort_type))

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        return TypeHelper.numpy_type_to_torch_type(_dtype_of(ort_type))

    @staticmethod
    def numpy_type_to_torch_type(numpy_type: DTypeLike) -> Any:
        return getattr(importlib.import_module("torch"), np.dtype(numpy_type).name)

    @staticmethod
    def torch_type_to_numpy_type(torch_type: object) -> type:
        dtype = dtype_named(str(torch_type).removeprefix("torch."))
        return TypeHelper.ort_type_to_numpy_type(_native.name_of_tensor_type(dtype))

    @staticmethod
    def get_input_type(ort_session: InferenceSession, name: str) -> str:
        return _type_among(ort_session.get_inputs(), name)

    @staticmethod
    def get_output_type(ort_session: InferenceSession, name: str) -> str:
        return _type_among(ort_session.get_outputs(), name)

    @staticmethod
    def get_io_numpy_type_map(ort_session: InferenceSession) -> dict[str, type]:
        return _types_of(ort_session, TypeHelper.ort_type_to_numpy_type)

    @staticmethod
    def get_io_onnx_type_map(ort_session: InferenceSession) -> dict[str, int]:
        return _types_of(ort_session, TypeHelper.ort_type_to_onnx_type)

    @staticmethod
    def get_io_torch_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        return _types_of(ort_session, TypeHelper.ort_type_to_torch_type)
