"""`OrtValue`, which here is a NumPy array with ONNX Runtime's methods."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .. import _native
from .._arrays import as_array
from .._native import Error

ElementType = DTypeLike | int
"""NumPy's type, or ONNX's number for it."""


def require_cpu(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise Error(f'benday has no device "{device_type}"; use "cpu"')


def _to_dtype(element_type: ElementType) -> np.dtype[Any]:
    if isinstance(element_type, int):
        return _native.dtype_of_code(element_type)
    return np.dtype(element_type)


def array_at(address: int, element_type: ElementType, shape: Sequence[int]) -> NDArray[Any]:
    """A view of memory that the caller keeps alive."""
    dtype, count = _to_dtype(element_type), math.prod(shape)
    if any(size < 0 for size in shape) or (count and not address):
        raise Error(f"there is no array of the shape {list(shape)} at the address {address}")
    memory = (ctypes.c_byte * (count * dtype.itemsize)).from_address(address)
    return (np.frombuffer(memoryview(memory), dtype) if count else np.empty(0, dtype)).reshape(
        shape
    )


class OrtValue:
    """A tensor; or as the result of a run, also a sequence or an optional without a value."""

    def __init__(self, content: Any) -> None:
        self._content = content

    @classmethod
    def ortvalue_from_numpy(
        cls,
        array: NDArray[Any],
        /,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> "OrtValue":
        """Shares the memory of `array`, if that is dense."""
        require_cpu(device_type)
        return cls(np.asarray(as_array(array, "the value"), order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: NDArray[Any], /, onnx_element_type: int
    ) -> "OrtValue":
        """Takes the bits of `data` as elements of that type."""
        dtype = _to_dtype(onnx_element_type)
        # ONNX Runtime packs elements of fewer than 8 bits, and benday gives each a byte.
        if dtype.itemsize != data.itemsize or dtype.name.endswith(("int2", "int4", "e2m1fn")):
            raise Error(f"{data.dtype} cannot be taken as {dtype}; use an array of that type")
        return cls(np.asarray(data, order="C").view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> "OrtValue":
        require_cpu(device_type)
        return cls(np.zeros(shape, _to_dtype(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        return cls.ortvalue_from_numpy(data)

    def numpy(self) -> NDArray[Any]:
        if not isinstance(self._content, np.ndarray):
            raise Error("the value is not a tensor; get it from the session's run()")
        return self._content

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        target, source = self.numpy(), np.asarray(data)
        if (source.dtype, source.size) != (target.dtype, target.size):
            raise Error(
                f"the value holds {target.size} elements of {target.dtype}, "
                f"but the update has {source.size} of {source.dtype}"
            )
        target[...] = source.reshape(target.shape)

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data if self.numpy().size else 0

    def device_name(self) -> str:
        return "cpu"

    def data_type(self) -> str:
        if self.is_tensor_sequence() and self._content:
            return f"seq({OrtValue(self._content[0]).data_type()})"
        return _native.name_of_tensor_type(self.numpy().dtype)

    def element_type(self) -> int:
        return _native.onnx_type_code(self.numpy().dtype)

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def has_value(self) -> bool:
        return self._content is not None

    def is_tensor(self) -> bool:
        return isinstance(self._content, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._content, list)

    def is_sparse_tensor(self) -> bool:
        return False

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return (np.array if copy else np.asarray)(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()


def content_of(value: Any) -> Any:
    return value._content if isinstance(value, OrtValue) else value


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: object = None) -> None:
    for source, target in zip(src, dst, strict=True):
        target.update_inplace(source)
