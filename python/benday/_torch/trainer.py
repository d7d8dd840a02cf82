"""The trainer of a module, which also speaks PyTorch's state dicts."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils import _pytree as pytree

from .. import _native
from .._arrays import ArrayIn, Destinations
from .._fitting import Fitting
from .._native import Error
from .._trainer import Trainer
from . import graphs, losses
from .sources import Network, as_tensor, memory_of

Arrays = list[NDArray[Any]]


@dataclass
class _Entry:
    """Where the tensor of a key of the state dict is."""

    name: str
    dtype: torch.dtype


@dataclass
class _AwaitedLoss:
    """Only a real target tells the type and rank that the loss is to be traced with."""

    function: losses.Loss
    output_for: Callable[[Sequence[Sequence[int]]], Any]
    tensors: Mapping[str, Tensor]
    model: onnx.ModelProto


def _to_torch(array: NDArray[Any], dtype: torch.dtype) -> Tensor:
    """By way of bytes, since PyTorch does not know NumPy's bfloat16."""
    data = torch.from_numpy(np.array(array).reshape(-1).view(np.uint8))
    return (
        data.view(dtype).reshape(array.shape)
        if array.size
        else torch.zeros(array.shape, dtype=dtype)
    )


def _to_numpy(tensor: Tensor, like: NDArray[Any]) -> NDArray[Any]:
    if not like.size:
        return like
    data: NDArray[Any] = tensor.cpu().reshape(-1).view(torch.uint8).numpy()
    return data.view(like.dtype).reshape(like.shape)


class ModuleTrainer(Fitting):
    """It stands in for a `Trainer`, which it replaces when what is compiled in changes."""

    def __init__(
        self,
        steps: Trainer,
        entries: dict[str, Any],
        has_own_loss: bool,
        awaited: _AwaitedLoss | None,
    ) -> None:
        self._steps = steps
        self._entries = entries
        self._has_own_loss = has_own_loss
        self._awaited = awaited

    def __getattr__(self, name: str) -> Any:
        return getattr(self._steps, name)

    def __dir__(self) -> list[str]:
        return sorted({*vars(ModuleTrainer), *dir(self._steps)})

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return Trainer

    def __reduce__(self) -> tuple[Any, ...]:
        if self._awaited:
            raise Error("the loss is exported in the first step; take one before pickling")
        return ModuleTrainer, (self._steps, self._entries, self._has_own_loss, None)

    def __call__(self, *inputs: ArrayIn, out: Destinations = None) -> Arrays:
        if self._awaited:
            self._export_loss(self._awaited, inputs)
        return self._steps(*inputs, out=out)

    def run(self, inputs: Mapping[str, ArrayIn], *, out: Destinations = None) -> Arrays:
        if self._awaited:
            self._export_loss(self._awaited, self._in_order(inputs))
        return self._steps.run(inputs, out=out)

    def evaluate(self, *inputs: ArrayIn, out: Destinations = None) -> Arrays:
        if self._awaited:
            self._export_loss(self._awaited, inputs)
        return self._steps.evaluate(*inputs, out=out)

    def _export_loss(self, awaited: _AwaitedLoss, inputs: Sequence[ArrayIn]) -> None:
        file, ports = self._steps._file(), self._steps.inputs
        if len(inputs) != len(ports):
            names = ", ".join(f'"{port.name}"' for port in ports)
            raise Error(f"{file.label()}: a step takes {names}, but got {len(inputs)} arrays")
        *given, target = (as_tensor(x if isinstance(x, Tensor) else np.asarray(x)) for x in inputs)
        by_name = {port.name: x.shape for port, x in zip(ports, given, strict=False)}
        shapes = []
        for value in awaited.model.graph.input:
            dimensions = [axis.dim_value or 2 for axis in value.type.tensor_type.shape.dim]
            shapes.append(by_name.get(value.name, dimensions))
            if len(shapes[-1]) != len(dimensions):
                raise Error(f'{file.label()}: input "{value.name}" takes {len(dimensions)} axes')
        output = awaited.output_for(shapes)
        floats = [y for y in pytree.tree_leaves(output) if y is not None and y.is_floating_point()]
        for y in floats:
            y.requires_grad_()
        if floats and target.is_floating_point():
            target = target.to(floats[0].dtype)
        graph = losses.graph_of(awaited.function, output, target, awaited.tensors, file.label())
        model = copy.deepcopy(awaited.model)
        losses.add_loss(model, graph)
        self._restart(graphs.to_file(model, file.label()), _native.initializers(file))
        self._awaited = None

    def _restart(self, file: _native.ModelFile, arrays: Mapping[str, NDArray[Any]]) -> None:
        steps = self._steps._of_file(_native.ModelFile.parse(file.serialize(arrays), file.label()))
        steps.set_state(self._steps.state)
        self._steps = steps

    def state_dict(self) -> dict[str, Any]:
        """A copy of all that the module's own `state_dict` has, as it is now."""
        arrays = _native.initializers(self._steps._file()) | self._steps.state
        return {
            key: _to_torch(arrays[entry.name], entry.dtype)
            if isinstance(entry, _Entry)
            else copy.deepcopy(entry)
            for key, entry in self._entries.items()
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Takes over all of them, or refuses and changes nothing. The optimizer's state stays."""
        file, state = self._steps._file(), self._steps.state
        if not isinstance(state_dict, Mapping):
            raise Error(f"load_state_dict takes a dict, not {type(state_dict).__name__}")
        missing = [key for key in self._entries if key not in state_dict]
        extra = [key for key in state_dict if key not in self._entries]
        for keys, fault in (missing, "lacks"), (extra, "has the unknown"):
            if keys:
                listed = ", ".join(f'"{key}"' for key in keys)
                raise Error(f"{file.label()}: the state dict {fault} {listed}; give the module's")
        stored = _native.initializers(file)
        arrays, others = {}, {}
        for key, entry in self._entries.items():
            value = state_dict[key]
            if not isinstance(entry, _Entry):
                others[key] = copy.deepcopy(value)
                continue
            like = stored[entry.name]
            if not isinstance(value, Tensor | np.ndarray) or tuple(value.shape) != like.shape:
                found = list(value.shape) if hasattr(value, "shape") else type(value).__name__
                raise Error(
                    f'{file.label()}: "{key}" is a tensor of the shape {list(like.shape)}, but the '
                    f"state dict has {found}"
                )
            arrays[entry.name] = _to_numpy(as_tensor(value).to(entry.dtype), like)
        compiled_in = {name: array for name, array in arrays.items() if name not in state}
        if any(array.tobytes() != stored[name].tobytes() for name, array in compiled_in.items()):
            self._restart(file, compiled_in)
        self._steps.set_state({name: array for name, array in arrays.items() if name in state})
        self._entries |= others

    def save(self, path: str | os.PathLike[str], *, training: bool = False) -> None:
        """Writes the module as ONNX, as in `eval()` unless it is to go on `training`."""
        if training and self._awaited:
            raise Error("the loss is exported in the first step; take one before saving it")
        if training:
            return self._steps.save(path, training=True)
        file = self._steps._file()
        model = onnx.load_from_string(file.serialize(self._steps.state))
        model = graphs.for_inference(model, self._steps._loss() if self._has_own_loss else None)
        _native.convert(graphs.to_file(model, file.label()), _native.Options(), "", path)


def _matches(name: str, globs: Sequence[str]) -> bool:
    return any(name == glob or fnmatchcase(name, glob) for glob in globs)


def module_trainer(
    network: Network,
    loss: str | losses.Loss,
    train: Sequence[str],
    freeze: Sequence[str],
    start: Callable[[_native.ModelFile, str, list[str], list[str]], Trainer],
) -> ModuleTrainer:
    """`start` makes a trainer of a file, a loss, and what to train and to freeze."""
    tensors = network.tensors()
    parameters = [name for name, t in tensors.items() if isinstance(t, torch.nn.Parameter)]
    for glob in train:
        if not any(_matches(name, [glob]) for name in parameters):
            raise Error(f'{network.label}: "{glob}" in train matches no parameter; check the name')
    trained = [
        name
        for name in parameters
        if (tensors[name].requires_grad or _matches(name, train)) and not _matches(name, freeze)
    ]

    names = {memory_of(tensor): name for name, tensor in tensors.items()}
    entries = {}
    for key, value in network.module.state_dict(keep_vars=True).items():
        if isinstance(value, Tensor):
            entries[key] = _Entry(name := names.get(memory_of(value), key), value.dtype)
            tensors.setdefault(name, value)
        else:
            entries[key] = copy.deepcopy(value)

    model, output_for = graphs.model_to_train(network, tensors, trained)
    frozen = [tensor.name for tensor in model.graph.initializer if tensor.name not in trained]
    awaited = None
    if not isinstance(loss, str):
        awaited = _AwaitedLoss(loss, output_for, tensors, copy.deepcopy(model))
        loss = losses.add_loss(model, losses.stand_in(model))
    steps = start(
        graphs.to_file(model, network.label), loss, trained, [*frozen, "loss/*", "eval/*"]
    )
    return ModuleTrainer(steps, entries, awaited is not None, awaited)
