"""`compile`, `trainer` and `convert`."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, cast

from numpy.typing import ArrayLike

from . import _native
from ._arguments import (
    Source,
    TorchSource,
    is_from_torch,
    make_options,
    name_list,
    read_model,
    set_optimizer,
)
from ._arrays import Axis
from ._native import Error, Model
from ._optimizers import Optimizer
from ._patterns import Patterns
from ._ranks import Communicator, RankTrainer
from ._trainer import Trainer


def _read(
    source: Source | TorchSource, signature: str | None, example: object, wrt: list[str]
) -> _native.ModelFile:
    if not is_from_torch(source, example) or signature:
        return read_model(cast(Source, source), signature)
    from ._torch import graphs, sources

    network = sources.open_network(source, example)
    return graphs.to_file(graphs.model_to_run(network, wrt), network.label)


def compile(
    source: Source | TorchSource,
    *,
    example: object = None,
    shapes: Mapping[str, Sequence[Axis]] | None = None,
    bounds: Mapping[str, int] | None = None,
    constants: Mapping[str, ArrayLike] | None = None,
    uint8: Iterable[str] | None = None,
    outputs: Iterable[str] | None = None,
    carry: Mapping[str, str] | bool | None = None,
    threads: int = 1,
    loss: str | None = None,
    wrt: Iterable[str] | None = None,
    patterns: Patterns | None = None,
    seed: int | None = None,
    loadable_weights: bool = False,
    signature: str | None = None,
    precision: str = "float32",
) -> Model:
    """Compiles a network to machine code, and loads it.

    Args:
        source: A path, the bytes of an ONNX file, an `onnx.ModelProto`, or PyTorch's module or
            exported program.
        example: The arguments of a call of a module. They fix ranks and types, and not sizes.
        shapes: Shapes of inputs. An axis such as "steps:512" is left to run time, up to that
            bound. Axes that neither this nor the file fixes come from each call.
        bounds: The most that a size can be, by the name that the file gives its axis, or by the
            tensor whose size the data decides.
        constants: Inputs to fix. They leave the signature.
        uint8: Inputs that arrive as bytes. The code converts them, without scaling.
        outputs: Any tensors of the graph, to return in place of its outputs.
        carry: {output: input} pairs that a stream keeps between calls. They leave the signature.
            True keeps the state of every recurrent layer and causal convolution.
        threads: How many threads work on one call.
        loss: A scalar tensor, or "mse", "cross-entropy" or "binary-cross-entropy" of the first
            output against a new last input, `target`.
        wrt: Tensors whose gradients of the loss follow the outputs.
        patterns: The named rewrites to run, if not the default ones.
        seed: Starts the series of random numbers, of which each call draws new ones. The default
            is 0.
        loadable_weights: Lets `with_weights` make models of other weights without a compile.
        signature: The signature of a TFLite file to compile, with its names for inputs and outputs.
        precision: "bfloat16" lets matrix products and convolutions round their operands to that.
    """
    wrt = name_list("wrt", wrt)
    file = _read(source, signature, example, wrt)
    options = make_options(
        file, shapes, constants, uint8, outputs, carry, threads, loss, wrt, patterns, seed, bounds
    )
    options.set_precision(str(precision))
    options.loadable_weights = bool(loadable_weights)
    return _native.compile(file, options)


def trainer(
    source: Source | TorchSource,
    *,
    loss: str | Callable[[Any, Any], Any],
    optimizer: Optimizer,
    example: object = None,
    freeze: Iterable[str] | None = None,
    train: Iterable[str] | None = None,
    skip_non_finite: bool = False,
    shapes: Mapping[str, Sequence[Axis]] | None = None,
    bounds: Mapping[str, int] | None = None,
    constants: Mapping[str, ArrayLike] | None = None,
    uint8: Iterable[str] | None = None,
    outputs: Iterable[str] | None = None,
    carry: Mapping[str, str] | bool | None = None,
    threads: int = 1,
    wrt: Iterable[str] | None = None,
    patterns: Patterns | None = None,
    seed: int | None = None,
    comm: Communicator | None = None,
    signature: str | None = None,
    precision: str = "float32",
) -> Trainer:
    """Compiles a training step: the forward pass, the gradients and the update.

    It trains the weights that `loss` depends on, and leaves the constants of formulas.
    `Trainer.trained` lists the result. The arguments that are not below are those of `compile`.

    Args:
        loss: For a module, also PyTorch's module or function of the output and the target.
        freeze: Globs for tensors that are not trained. It wins over `train`.
        train: Globs for tensors that are trained, whatever the default choice.
        skip_non_finite: Makes a step whose loss or gradient is not finite change nothing.
        comm: An MPI communicator. Each step applies the mean of the gradients of all its ranks.
    """
    if not loss:
        raise Error('a trainer needs a loss: the name of a tensor, "mse" or "cross-entropy"')

    def start(file: _native.ModelFile, loss: str, train: list[str], freeze: list[str]) -> Trainer:
        options = make_options(
            file,
            shapes,
            constants,
            uint8,
            outputs,
            carry,
            threads,
            loss,
            wrt,
            patterns,
            seed,
            bounds,
        )
        options.set_precision(str(precision))
        set_optimizer(options, optimizer)
        options.freeze, options.train = freeze, train
        options.skip_non_finite = bool(skip_non_finite)
        for warning in file.training_warnings(options):
            warnings.warn(warning, stacklevel=3)
        if comm is not None:
            return RankTrainer(file, options, comm)
        return Trainer(_native.compile(file, options))

    globs = name_list("train", train), name_list("freeze", freeze)
    if is_from_torch(source, example) and not signature:
        from ._torch.sources import open_network
        from ._torch.trainer import module_trainer

        return cast(Trainer, module_trainer(open_network(source, example), loss, *globs, start))
    return start(read_model(cast(Source, source), signature), cast(str, loss), *globs)


def convert(
    source: Source | TorchSource,
    path: str | os.PathLike[str],
    *,
    example: object = None,
    shapes: Mapping[str, Sequence[Axis]] | None = None,
    state: str | os.PathLike[str] | None = None,
    signature: str | None = None,
) -> None:
    """Writes a model as one ONNX file in standard operators, as `benday convert` does.

    A path that ends in .weights gets the weights alone, for code with loadable weights.

    Args:
        state: A file of what `NAME_save` wrote in a C program. Its weights replace the model's,
            and the result is for inference.
    """
    if not os.fspath(path).lower().endswith((".onnx", ".weights")):
        raise Error(f"{os.fspath(path)}: give a path that ends in .onnx or .weights")
    file = _read(source, signature, example, [])
    options = make_options(file, shapes)
    _native.convert(file, options, "" if state is None else state, path)
