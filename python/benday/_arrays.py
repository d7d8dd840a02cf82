"""The arrays that a model takes and returns."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._native import Error

Axis = int | str | None
"""A size, a run-time extent such as "steps:512", or None for an axis that each call decides."""


class Port(NamedTuple):
    """An input or output of a model. What only a call can decide is None."""

    name: str
    shape: tuple[Axis, ...] | None
    dtype: np.dtype[Any] | None


def convert(value: ArrayLike, dtype: np.dtype[Any], subject: str) -> NDArray[Any]:
    """Returns `value` as a dense, aligned array of `dtype`, if that loses no more than precision.

    A call comes here only with an argument that the compiled code cannot read as it is.
    """
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise Error(f"{subject} is not an array: {error}") from None

    if array.dtype.kind not in {"f": "fiub", "b": "b"}.get(dtype.kind, "iub"):
        raise Error(f"{subject} is {array.dtype}, but the model takes {dtype}; convert it")
    result: NDArray[Any] = np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED"])
    if dtype.kind != "f" and array.dtype != dtype and not np.array_equal(result, array):
        raise Error(f"{subject} is {array.dtype}, with values that the model's {dtype} cannot hold")
    return result
