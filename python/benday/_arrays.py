"""The arrays that a model takes and returns."""

import importlib
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._native import Error

Axis = int | str | None
"""A number, a name and a bound such as "steps:512", or None for an axis that each call decides."""


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> Any: ...


ArrayIn = ArrayLike | SupportsDLPack

Destinations = Sequence[NDArray[Any] | SupportsDLPack | None] | None
"""The `out` of a call: for each output, the array to write into, or None for a new one."""

# What libraries raise when they cannot hand out an array.
_FAILURES = (TypeError, ValueError, RuntimeError, BufferError)


class Quantization(NamedTuple):
    """The integers of a quantised tensor stand for (integer - zero_point) * scale."""

    scale: float
    zero_point: int


class _PortFields(NamedTuple):
    name: str
    shape: tuple[Axis, ...] | None
    dtype: np.dtype[Any] | None


class Port(_PortFields):
    """An input or output of a model. What only a call can decide is None.

    It unpacks as (name, shape, dtype). `quantization` is None unless the file gives it a scale.
    """

    quantization: Quantization | None = None

    def __new__(
        cls,
        name: str,
        shape: tuple[Axis, ...] | None,
        dtype: np.dtype[Any] | None,
        quantization: tuple[float, int] | None = None,
    ) -> "Port":
        port = super().__new__(cls, name, shape, dtype)
        if quantization is not None:
            port.quantization = Quantization(*quantization)
        return port

    def __repr__(self) -> str:
        fields = super().__repr__()
        return f"{fields[:-1]}, quantization={self.quantization})" if self.quantization else fields


def dtype_named(name: str) -> np.dtype[Any]:
    """NumPy's type of that name, or else the one that the package ml_dtypes adds."""
    try:
        module = np if name in np.sctypeDict else importlib.import_module("ml_dtypes")
    except ImportError:
        raise Error(f"NumPy has no {name}; install the package ml_dtypes, which adds it") from None
    return np.dtype(name if module is np else getattr(module, name))


def _kind(dtype: np.dtype[Any]) -> str:
    if dtype.type.__module__ != "ml_dtypes":
        return dtype.kind
    return "f" if "float" in dtype.name else "i" if "int" in dtype.name else dtype.kind


def _is_torch_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _is_narrow_float(tensor: Any) -> bool:
    """Whether the type of a torch tensor is one of the floats that NumPy lacks."""
    return str(tensor.dtype).startswith(("torch.bfloat16", "torch.float8"))


def _view_of_tensor(tensor: Any) -> NDArray[Any]:
    array: NDArray[Any]
    if _is_narrow_float(tensor):
        bits = tensor.view(getattr(sys.modules["torch"], f"int{8 * tensor.element_size()}"))
        array = bits.numpy().view(dtype_named(str(tensor.dtype).removeprefix("torch.")))
    else:
        array = tensor.numpy()
    return array


def as_array(value: Any, subject: str, wanted: np.dtype[Any] | None = None) -> NDArray[Any]:
    """Any library's array as NumPy's, in the same memory if that can be.

    A narrow float of PyTorch's is widened if NumPy has the `wanted` type, which spares ml_dtypes.
    """
    try:
        if _is_torch_tensor(value):
            tensor = value.detach().resolve_neg()
            if (
                wanted is not None
                and wanted.type.__module__ == "numpy"
                and _is_narrow_float(tensor)
            ):
                tensor = tensor.float()
            return _view_of_tensor(tensor)
        # NumPy's own protocol goes first, since only by that it takes the narrow floats.
        if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
            return np.from_dlpack(value)
        return np.asarray(value)
    except _FAILURES as error:
        raise Error(f"{subject} is not an array: {error}") from None


def destination(value: Any, subject: str) -> NDArray[Any]:
    """Another library's array as NumPy's, never as a copy, since a call is to write into it."""
    try:
        if not _is_torch_tensor(value):
            is_dlpack = hasattr(value, "__dlpack__")
            return np.from_dlpack(value) if is_dlpack else np.asarray(memoryview(value))
        if not value.requires_grad:
            return _view_of_tensor(value)
    except _FAILURES as error:
        raise Error(f"{subject} is not an array that can be written: {error}") from None
    raise Error(f"{subject} requires a gradient, which a call cannot give it; pass its detach()")


def convert(value: ArrayIn, dtype: np.dtype[Any], subject: str) -> NDArray[Any]:
    """Returns `value` as a dense, aligned array of `dtype`, if that loses no more than precision.

    A call comes here only with an argument that the compiled code cannot read as it is.
    """
    array = as_array(value, subject, dtype)
    if array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned:
        return array
    if _kind(array.dtype) not in {"f": "fiub", "b": "b"}.get(_kind(dtype), "iub"):
        raise Error(f"{subject} is {array.dtype}, but the model takes {dtype}; convert it")
    result: NDArray[Any] = np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED"])
    if _kind(dtype) != "f" and array.dtype != dtype and not np.array_equal(result, array):
        raise Error(f"{subject} is {array.dtype}, with values that the model's {dtype} cannot hold")
    return result
