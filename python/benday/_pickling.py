"""What pickles call. They name these functions, so the names and the module must stay."""

from collections.abc import Mapping
from typing import Any, TypeVar

from numpy.typing import NDArray

from . import _native

Stateful = TypeVar("Stateful", _native.Stream, _native.Trainer)


def restore_model(snapshot: bytes) -> _native.Model:
    return _native.restore_model(snapshot)


def restore_stream(
    kind: type[Stateful], model: _native.Model, state: Mapping[str, NDArray[Any]]
) -> Stateful:
    stream = kind(model)
    stream.set_state(state)
    return stream
