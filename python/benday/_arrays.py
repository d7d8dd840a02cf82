"""The arrays that a model takes and returns."""

import importlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._native import Error

Axis = int | str | None
"""A number, a name and a bound such as "steps:512", or None for an axis that each call decides."""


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


def convert(value: ArrayLike, dtype: np.dtype[Any], subject: str) -> NDArray[Any]:
    """Returns `value` as a dense, aligned array of `dtype`, if that loses no more than precision.

    A call comes here only with an argument that the compiled code cannot read as it is.
    """
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise Error(f"{subject} is not an array: {error}") from None

    if _kind(array.dtype) not in {"f": "fiub", "b": "b"}.get(_kind(dtype), "iub"):
        raise Error(f"{subject} is {array.dtype}, but the model takes {dtype}; convert it")
    result: NDArray[Any] = np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED"])
    if _kind(dtype) != "f" and array.dtype != dtype and not np.array_equal(result, array):
        raise Error(f"{subject} is {array.dtype}, with values that the model's {dtype} cannot hold")
    return result
