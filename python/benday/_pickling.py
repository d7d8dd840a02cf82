"""What pickles call. They name these functions, so the names and the module must stay."""

import importlib
import sys
from collections.abc import Mapping
from typing import Any, TypeVar

from numpy.typing import NDArray

from . import _native

Stateful = TypeVar("Stateful", _native.Stream, _native.Trainer)

_MOVED_TO_POPART = (
    "_builder _dataflow _devices _graphcore _hints _session _session_options _supported"
)


def alias_moved_modules() -> None:
    """A pickle names the module of each class as it was when the pickle was written."""
    for name in _MOVED_TO_POPART.split():
        sys.modules[f"benday.{name}"] = importlib.import_module(f"benday.popart.{name}")


def restore_model(snapshot: bytes) -> _native.Model:
    return _native.restore_model(snapshot)


def restore_stream(
    kind: type[Stateful], model: _native.Model, state: Mapping[str, NDArray[Any]]
) -> Stateful:
    stream = kind(model)
    stream.set_state(state)
    return stream
