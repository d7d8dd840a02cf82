"""A module, an exported program or a .pt2 file, each as a module with an example of a call."""

import os
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from .._native import Error

Example = tuple[tuple[Any, ...], dict[str, Any]]
"""The positional and the keyword arguments of a call."""


def memory_of(tensor: Tensor) -> Hashable:
    """The same for tied tensors, and never for ones that are merely equal."""
    start = tensor.data_ptr() if tensor.numel() else id(tensor)
    return start, tensor.dtype, tensor.shape, tensor.stride()


def as_tensor(array: Tensor | np.ndarray[Any, Any]) -> Tensor:
    """A dense copy, so that two arguments never look like one, and no stride is a condition."""
    tensor = array.detach() if isinstance(array, Tensor) else torch.tensor(array.copy())
    return tensor.clone(memory_format=torch.contiguous_format)


@dataclass
class Network:
    module: nn.Module
    example: Example
    label: str
    is_program: bool

    def tensors(self) -> dict[str, Tensor]:
        """Its parameters and buffers. Tied ones have the first of their names."""
        first: dict[Hashable, tuple[str, Tensor]] = {}
        for name, tensor in chain(self.module.named_parameters(), self.module.named_buffers()):
            first.setdefault(memory_of(tensor), (name, tensor))
        return dict(first.values())


def _load(path: str) -> Any:
    try:
        with open(path, "rb") as file:
            return torch.export.load(file)
    except Exception as error:  # PyTorch has no kind of its own for a bad file.
        raise Error(f"{path}: PyTorch cannot open it: {error}") from error


def _as_example(example: object) -> Example:
    if isinstance(example, Mapping):
        return (), dict(example)
    return (tuple(example) if isinstance(example, tuple | list) else (example,)), {}


def open_network(source: Any, example: object) -> Network:
    label = type(source).__name__
    if isinstance(source, str | os.PathLike):
        source = _load(label := os.fspath(source))
    call = None if example is None else _as_example(example)
    is_program = isinstance(source, torch.export.ExportedProgram)
    if is_program:
        source, call = source.module(), call or source.example_inputs
    if isinstance(source, torch.jit.ScriptModule):
        raise Error(f"{label}: PyTorch cannot export TorchScript; give the module it was made of")
    if call is None:
        raise Error(f"{label}: PyTorch traces a call to export it; give one, as in example=(x,)")
    call = pytree.tree_map_only((Tensor, np.ndarray), as_tensor, call)
    # torch.compile wraps a module, and puts a prefix before its keys.
    network = Network(getattr(source, "_orig_mod", source), call, label, is_program)
    for name, tensor in chain(source.named_parameters(), source.named_buffers()):
        if nn.parameter.is_lazy(tensor) or tensor.device.type != "cpu":
            raise Error(f'{label}: "{name}" has no data on the CPU; call .cpu(), or run it once')
    return network
