"""`compile`, `trainer` and `convert`, which turn their arguments into the driver's options."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, Protocol, runtime_checkable

from numpy.typing import ArrayLike

from . import _native
from ._arrays import Axis
from ._native import Error, Model
from ._optimizers import Optimizer
from ._patterns import Patterns
from ._ranks import Communicator, RankTrainer
from ._trainer import Trainer


@runtime_checkable
class ModelProto(Protocol):
    """What benday uses of `onnx.ModelProto`, so that it need not import onnx."""

    def SerializeToString(self) -> bytes: ...


Source = str | os.PathLike[str] | bytes | bytearray | memoryview | ModelProto

_MAX_THREADS = 1024


def read_model(source: Source) -> _native.ModelFile:
    if isinstance(source, str | os.PathLike):
        return _native.ModelFile.read(source)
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


def _names(option: str, names: Iterable[str] | None) -> list[str]:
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


def _options(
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
    for name, value in (constants or {}).items():
        options.set_constant(file, name, value)
    options.uint8 = _names("uint8", uint8)
    options.outputs = _names("outputs", outputs)
    options.carry = dict(zip(carried, _names("carry", carried.values()), strict=True))
    options.carry_all = carry is True
    options.threads = threads
    options.loss = loss or ""
    options.wrt = _names("wrt", wrt)
    if options.wrt and not loss:
        raise Error("wrt needs a loss to differentiate; name one with loss=")
    if patterns is not None:
        if not isinstance(patterns, Patterns):
            raise Error(f"patterns takes a benday.Patterns, not {patterns!r}")
        options.patterns = patterns
    if seed is not None:
        options.set_seed(seed)
    return options


def _set_optimizer(options: _native.Options, optimizer: object) -> None:
    if not isinstance(optimizer, Optimizer):
        raise Error(f"optimizer takes a benday.SGD, ConstSGD, Adam or Adaptive, not {optimizer!r}")
    options.optimizer = optimizer


def compile(
    source: Source,
    *,
    shapes: Mapping[str, Sequence[Axis]] | None = None,
    constants: Mapping[str, ArrayLike] | None = None,
    uint8: Iterable[str] | None = None,
    outputs: Iterable[str] | None = None,
    carry: Mapping[str, str] | bool | None = None,
    threads: int = 1,
    loss: str | None = None,
    wrt: Iterable[str] | None = None,
    patterns: Patterns | None = None,
    seed: int | None = None,
) -> Model:
    """Compiles a network to machine code, and loads it.

    Args:
        source: A path, the bytes of an ONNX file, or an `onnx.ModelProto`.
        shapes: Shapes of inputs. An axis such as "steps:512" is left to run time, up to that
            bound. Axes that neither this nor the file fixes come from each call.
        constants: Inputs to fix. They leave the signature.
        uint8: Inputs that arrive as bytes. The code converts them, without scaling.
        outputs: Any tensors of the graph, to return in place of its outputs.
        carry: {output: input} pairs that a stream keeps between calls. They leave the signature.
            True keeps the state of every recurrent layer and causal convolution.
        threads: How many threads work on one call.
        loss: A scalar tensor, or "mse" or "cross-entropy" of the first output against a new last
            input, `target`.
        wrt: Tensors whose gradients of the loss follow the outputs.
        patterns: The named rewrites to run, if not the default ones.
        seed: Starts the series of random numbers, of which each call draws new ones. The default
            is 0.
    """
    file = read_model(source)
    options = _options(
        file, shapes, constants, uint8, outputs, carry, threads, loss, wrt, patterns, seed
    )
    return _native.compile(file, options)


def trainer(
    source: Source,
    *,
    loss: str,
    optimizer: Optimizer,
    freeze: Iterable[str] | None = None,
    train: Iterable[str] | None = None,
    skip_non_finite: bool = False,
    shapes: Mapping[str, Sequence[Axis]] | None = None,
    constants: Mapping[str, ArrayLike] | None = None,
    uint8: Iterable[str] | None = None,
    outputs: Iterable[str] | None = None,
    carry: Mapping[str, str] | bool | None = None,
    threads: int = 1,
    wrt: Iterable[str] | None = None,
    patterns: Patterns | None = None,
    seed: int | None = None,
    comm: Communicator | None = None,
) -> Trainer:
    """Compiles a training step: the forward pass, the gradients and the update.

    It trains the weights that `loss` depends on, and leaves the constants of formulas.
    `Trainer.trained` lists the result. The arguments that are not below are those of `compile`.

    Args:
        freeze: Globs for tensors that are not trained. It wins over `train`.
        train: Globs for tensors that are trained, whatever the default choice.
        skip_non_finite: Makes a step whose loss or gradient is not finite change nothing.
        comm: An MPI communicator. Each step applies the mean of the gradients of all its ranks.
    """
    if not loss:
        raise Error('a trainer needs a loss: the name of a tensor, "mse" or "cross-entropy"')
    file = read_model(source)
    options = _options(
        file, shapes, constants, uint8, outputs, carry, threads, loss, wrt, patterns, seed
    )
    _set_optimizer(options, optimizer)
    options.freeze = _names("freeze", freeze)
    options.train = _names("train", train)
    options.skip_non_finite = bool(skip_non_finite)
    for warning in file.training_warnings(options):
        warnings.warn(warning, stacklevel=2)
    if comm is not None:
        return RankTrainer(file, options, comm)
    return Trainer(_native.compile(file, options))


def convert(
    source: Source,
    path: str | os.PathLike[str],
    *,
    shapes: Mapping[str, Sequence[Axis]] | None = None,
    state: str | os.PathLike[str] | None = None,
) -> None:
    """Writes a model as one ONNX file in standard operators, as `benday convert` does.

    Args:
        state: A file of what `NAME_save` wrote in a C program. Its weights replace the model's,
            and the result is for inference.
    """
    if not os.fspath(path).lower().endswith(".onnx"):
        raise Error(f"{os.fspath(path)}: convert writes ONNX; give a path that ends in .onnx")
    file = read_model(source)
    options = _options(file, shapes)
    _native.convert(file, options, "" if state is None else state, path)


def session_options(
    file: _native.ModelFile,
    *,
    shapes: Mapping[str, Sequence[Axis]] | None,
    anchors: Iterable[str],
    patterns: Patterns | None = None,
    loss: str | None = None,
    optimizer: Optimizer | None = None,
    accumulation: int = 1,
    mean_accumulation: bool = False,
    constant_weights: bool = True,
) -> _native.Options:
    options = _options(file, shapes=shapes, loss=loss, patterns=patterns)
    options.anchors = _names("anchors", anchors)
    if loss:
        _set_optimizer(options, optimizer)
        options.accumulate(accumulation, mean_accumulation)
    options.variable_weights = bool(loss) or not constant_weights
    return options


def session_stream(source: Source | _native.ModelFile, **settings: Any) -> _native.Trainer:
    """One micro-batch of a PopART session, from the inputs that it needs to its anchors."""
    file = source if isinstance(source, _native.ModelFile) else read_model(source)
    return _native.Trainer(_native.compile(file, session_options(file, **settings)))
