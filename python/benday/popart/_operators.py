"""The builder's operator methods, derived from ONNX's schemas."""

import functools
import operator
from collections.abc import Callable
from inspect import Parameter, Signature
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from .. import _native
from .._data_type import DataType
from .._native import AttributeSchema, Error, OperatorSchema
from ._graphcore import NodeSink

_LOGICAL_OPERATORS = {"And", "Or", "Not", "Xor", "If"}
# PopART has no parameter for the first two, and Split's `num_outputs` is the method's own.
_HIDDEN_ATTRIBUTES = {"auto_pad", "consumed_inputs", "num_outputs"}
_ONNX_TYPE_NAMES = {"float": "float32", "double": "float64"}

_SCALAR_KINDS: dict[str, Callable[[Any], object]] = {
    "INT": operator.index,
    "FLOAT": float,
    "STRING": str,
    "TENSOR": np.asarray,
    "GRAPH": lambda builder: builder,
}


def to_dtype(dtype: DTypeLike | DataType) -> np.dtype[Any]:
    """Reads a NumPy type, or ONNX's name for one, such as "FLOAT"."""
    dtype = dtype.name if isinstance(dtype, DataType) else dtype
    name = _ONNX_TYPE_NAMES.get(dtype.lower(), dtype.lower()) if isinstance(dtype, str) else dtype
    try:
        result: np.dtype[Any] = np.dtype(name)
    except TypeError:
        raise Error(f'{dtype!r} is no element type; name one such as "FLOAT" or "INT32"') from None
    return result


class Opset:
    """The operators of one ONNX opset, as methods that add a node and return its tensor ids."""

    version: int

    def __init__(self, builder: NodeSink) -> None:
        self._builder = builder

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Callable[..., Any]: ...


def _default(schema: OperatorSchema, attribute: AttributeSchema) -> object:
    if attribute.required:
        return Parameter.empty
    if isinstance(attribute.default, float):
        return float(str(np.float32(attribute.default)))  # 0.01 rather than 0.009999999776.
    # For a reduction, [] is a value: it reduces nothing.
    if attribute.default is None and attribute.kind.endswith("S"):
        return None if schema.type.startswith("Reduce") else []
    return attribute.default


def _signature(schema: OperatorSchema, version: int) -> Signature:
    defaults: dict[str, object] = {"self": Parameter.empty}
    if schema.inputs:
        defaults["args"] = Parameter.empty
    if schema.output_count is None:
        defaults["num_outputs"] = Parameter.empty
    if schema.type == "Constant":
        defaults["value"] = Parameter.empty
        if version >= 11:
            defaults["is_value_sparse"] = False
    else:
        for attribute in sorted(schema.attributes, key=lambda attribute: not attribute.required):
            if attribute.name not in _HIDDEN_ATTRIBUTES:
                defaults[attribute.name] = _default(schema, attribute)
    defaults["name" if schema.type == "If" else "debugContext"] = ""
    kind = Parameter.POSITIONAL_OR_KEYWORD
    return Signature([Parameter(name, kind, default=value) for name, value in defaults.items()])


def _attribute_value(schema: OperatorSchema, attribute: AttributeSchema, value: Any) -> object:
    if attribute.name in {"to", "dtype"} and isinstance(value, str):
        return _native.onnx_type_code(to_dtype(value))
    if schema.type == "ConstantOfShape":
        return np.reshape(value, -1)
    subject = f'{schema.type}: the attribute "{attribute.name}"'
    convert = _SCALAR_KINDS.get(attribute.kind.removesuffix("S"))
    if convert is None:
        raise Error(f"{subject} is of kind {attribute.kind}, which the builder cannot make yet")
    try:
        return [convert(item) for item in value] if attribute.kind.endswith("S") else convert(value)
    except (TypeError, ValueError):
        raise Error(f"{subject} takes {attribute.kind}, not {value!r}") from None


def _attributes(schema: OperatorSchema, given: dict[str, Any]) -> dict[str, object]:
    """The attributes to write, which leaves out those at their defaults."""
    attributes = {}
    for attribute in schema.attributes:
        if given.get(attribute.name) is None:
            continue
        if attribute.name == "num_outputs" and len(given["args"]) > 1:
            continue  # The sizes of the parts are an input.
        value = _attribute_value(schema, attribute, given[attribute.name])
        unset = [_default(schema, attribute)]
        if not attribute.required and not schema.type.startswith("Reduce"):
            unset.append([])
        if isinstance(value, np.ndarray) or value not in unset:
            attributes[attribute.name] = value
    if schema.type == "AveragePool" and schema.version >= 7:
        attributes.setdefault("count_include_pad", 0)
    return attributes


def _method(schema: OperatorSchema, version: int) -> Callable[..., str | list[str]]:
    signature = _signature(schema, version)
    label = list(signature.parameters)[-1]

    def method(self: Opset, *args: Any, **keywords: Any) -> str | list[str]:
        if "debugPrefix" in keywords:
            keywords[label] = keywords.pop("debugPrefix")
        given = signature.bind(self, *args, **keywords).arguments
        inputs = given.get("args", [])
        if given.get("is_value_sparse"):
            raise Error("Constant: sparse values are not supported; pass a dense array")
        count = schema.output_count or operator.index(given["num_outputs"])
        outputs = self._builder._add_node(
            "", schema.type, inputs, count, _attributes(schema, given), given.get(label, "")
        )
        return outputs[0] if schema.output_count == 1 else outputs

    prefix = "logical_" if schema.type in _LOGICAL_OPERATORS else ""
    operands = ", ".join(f"[{i.name}]" if i.optional else i.name for i in schema.inputs)
    result = "the id of its output" if schema.output_count == 1 else "a list of its outputs' ids"
    method.__name__ = method.__qualname__ = prefix + schema.type.lower()
    method.__doc__ = f"Adds ONNX's {schema.type}({operands}), and returns {result}."
    method.__signature__ = signature  # type: ignore[attr-defined]
    return method


@functools.cache
def opset_class(version: int) -> type[Opset]:
    """A subclass of `Opset` with one method for each operator of that version."""
    methods = [_method(schema, version) for schema in _native.operator_schemas(version)]
    members = {"version": version, "__doc__": Opset.__doc__} | {m.__name__: m for m in methods}
    return type(f"AiOnnxOpset{version}", (Opset,), members)
