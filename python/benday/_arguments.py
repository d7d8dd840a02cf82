"""Turns the arguments that compiling takes into the driver's model file and options."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from importlib.util import find_spec
from numbers import Integral
from typing import Protocol, runtime_checkable

from numpy.typing import ArrayLike

from . import _native
from ._arrays import Axis
from ._native import Error
from ._optimizers import Optimizer
from ._patterns import Patterns


@runtime_checkable
class ModelProto(Protocol):
    """What benday uses of `onnx.ModelProto`, so that it need not import onnx."""

    def SerializeToString(self) -> bytes: ...


class TorchSource(Protocol):
    """A `torch.nn.Module` or an `ExportedProgram`."""

    def named_parameters(self) -> Iterable[object]: ...


Source = str | os.PathLike[str] | bytes | bytearray | memoryview | ModelProto

_MAX_THREADS = 1024


def is_from_torch(source: object, example: object) -> bool:
    """Does not import PyTorch: whoever has one of its objects has done that."""
    if isinstance(source, str | os.PathLike):
        is_from_it = os.fsdecode(source).lower().endswith(".pt2")
    else:
        torch = sys.modules.get("torch")
        is_from_it = bool(
            torch and isinstance(source, torch.nn.Module | torch.export.ExportedProgram)
        )
    if example is not None and not is_from_it:
        raise Error("example= is for PyTorch's modules and programs; for a file, give shapes=")
    if is_from_it and not all(map(find_spec, ("torch", "onnxscript"))):
        raise Error("PyTorch's exporter is not installed; run pip install 'benday[torch]'")
    return is_from_it


def read_model(source: Source, signature: str | None = None) -> _native.ModelFile:
    if isinstance(source, str | os.PathLike):
        return _native.ModelFile.read(source, signature or "")
    if signature:
        raise Error("only a .tflite file has signatures; give its path")
    if isinstance(source, bytes | bytearray | memoryview):
        return _native.ModelFile.parse(bytes(source))
    if isinstance(source, ModelProto):
        try:
            data = source.SerializeToString()
        except Exception as error:  # Protobuf's own kinds, which depend on its version.
            raise Error(
                f"the model cannot be serialised ({error}); if it is over 2 GB, save it with "
                "external data and pass its path"
            ) from error
        return _native.ModelFile.parse(data)
    raise Error(f"a model is a path, bytes or an onnx.ModelProto, not {type(source).__name__}")


def name_list(option: str, names: Iterable[str] | None) -> list[str]:
    if names is None:
        return []
    if isinstance(names, Iterable) and not isinstance(names, str):
        listed = list(names)
        if all(isinstance(name, str) for name in listed):
            return listed
    raise Error(f"{option} takes a list of names, not {names!r}")


def _by_name(option: str, entries: object) -> None:
    if entries is not None and not (
        isinstance(entries, Mapping) and all(isinstance(name, str) for name in entries)
    ):
        raise Error(f"{option} takes a dict whose keys are tensor names, not {entries!r}")


def make_options(
    file: _native.ModelFile,
    shapes: Mapping[str, Sequence[Axis]] | None,
    constants: Mapping[str, ArrayLike] | None = None,
    uint8: Iterable[str] | None = None,
    outputs: Iterable[str] | None = None,
    carry: Mapping[str, str] | bool | None = None,
    threads: int = 1,
    loss: str | None = None,
    wrt: Iterable[str] | None = None,
    patterns: Patterns | None = None,
    seed: int | None = None,
    bounds: Mapping[str, int] | None = None,
) -> _native.Options:
    carried = {} if carry is True else carry or {}
    for option, entries in ("shapes", shapes), ("constants", constants), ("carry", carried):
        _by_name(option, entries)
    if not isinstance(threads, Integral) or not 1 <= threads <= _MAX_THREADS:
        raise Error(f"threads takes a count from 1 to {_MAX_THREADS}, not {threads!r}")
    if loss is not None and not isinstance(loss, str):
        raise Error(f'loss takes the name of a tensor, "mse" or "cross-entropy", not {loss!r}')

    options = _native.Options()
    for name, shape in (shapes or {}).items():
        if isinstance(shape, str) or not isinstance(shape, Iterable):
            raise Error(f'the shape of "{name}" is {shape!r}; give a tuple of sizes')
        options.set_shape(name, ["-1" if axis is None else str(axis) for axis in shape])
    if bounds is not None and not isinstance(bounds, Mapping):
        raise Error(f"bounds takes a dict from the names of sizes to numbers, not {bounds!r}")
    for name, bound in (bounds or {}).items():
        if not isinstance(name, str) or not isinstance(bound, Integral) or abs(int(bound)) >= 2**63:
            raise Error(f"bounds takes a name and a whole number, not {name!r}: {bound!r}")
        options.set_bound(name, int(bound))
    for name, value in (constants or {}).items():
        options.set_constant(file, name, value)
    options.uint8 = name_list("uint8", uint8)
    options.outputs = name_list("outputs", outputs)
    options.carry = dict(zip(carried, name_list("carry", carried.values()), strict=True))
    options.carry_all = carry is True
    options.threads = threads
    options.loss = loss or ""
    options.wrt = name_list("wrt", wrt)
    if options.wrt and not loss:
        raise Error("wrt needs a loss to differentiate; name one with loss=")
    if patterns is not None:
        if not isinstance(patterns, Patterns):
            raise Error(f"patterns takes a benday.Patterns, not {patterns!r}")
        options.patterns = patterns
    if seed is not None:
        options.set_seed(seed)
    return options


def set_optimizer(options: _native.Options, optimizer: object) -> None:
    if not isinstance(optimizer, Optimizer):
        raise Error(f"optimizer takes a benday.SGD, Adam, AdamW or Adaptive, not {optimizer!r}")
    options.optimizer = optimizer
