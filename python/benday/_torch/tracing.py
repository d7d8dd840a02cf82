"""What is in force while PyTorch traces a module's forward pass."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import wraps
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode, redispatch_function
from torch.utils import _pytree as pytree

from .._native import Error
from .guards import Branch, noting_branches
from .layers import REPLACEMENTS, stop_gradient
from .members import borrowing_members

_OFF_IN_INFERENCE = {"train": False, "training": False, "dropout_p": 0.0}


def _as_in_inference(
    operator: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Sequence[Any], Mapping[str, Any]]:
    """An exported program has no `eval()`, but its calls of operators name their arguments."""
    given = dict(zip((each.name for each in operator._schema.arguments), args, strict=False))
    if (given | dict(kwargs)).get("running_mean", True) is None:
        return args, kwargs
    off = _OFF_IN_INFERENCE | ({"use_input_stats": False} if "running_mean" in given else {})
    return (
        [off.get(name, value) for name, value in given.items()],
        {name: off.get(name, value) for name, value in kwargs.items()},
    )


class Faithful(TorchFunctionMode):  # type: ignore[misc]
    """Swaps in the functions of `layers`, and marks where PyTorch's gradients stop."""

    def __init__(self, forces_inference: bool, branches: list[Branch]) -> None:
        super().__init__()
        self._forces_inference = forces_inference
        self._copies: list[Tensor] = []
        self._branches = branches

    @property
    def is_in_operator(self) -> bool:
        """A mode is off while it handles a call."""
        return self not in torch.overrides._get_current_function_mode_stack()

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        # These call the operators, which must come here too.
        if getattr(func, "__module__", "") == "torch.nn.functional":
            with self:
                return redispatch_function(func, types, args, kwargs)
        name = getattr(func, "__name__", "").partition(".")[0]
        if name == "__get__":
            name = func.__self__.__name__  # type: ignore[attr-defined]
            if name not in ("data", "T", "mT"):
                return func(*args)
        if name == "__set__" and func.__self__.__name__ == "data":  # type: ignore[attr-defined]
            with self, torch.no_grad():
                return args[0].copy_(args[1])
        if self._forces_inference and isinstance(func, torch._ops.OpOverload):
            args, kwargs = _as_in_inference(func, args, kwargs)

        if name == "squeeze":
            self._note_axes_that_stay(*args, **kwargs)

        is_in_place = name == "__setitem__" or (name.endswith("_") and not name.endswith("__"))
        if is_in_place and name != "requires_grad_":
            self._refuse_to_change(args[0] if args else None, name)
        if name in ("detach", "data") or not torch.is_grad_enabled():
            kept = list(args[:is_in_place])
            rest, kwargs = pytree.tree_map_only(Tensor, self._cut, (args[is_in_place:], kwargs))
            args = [*kept, *rest]
        if name == "data":
            return args[0].detach()
        result = REPLACEMENTS[name](*args, **kwargs) if name in REPLACEMENTS else NotImplemented
        return func(*args, **kwargs) if result is NotImplemented else result

    def _note_axes_that_stay(self, x: Tensor, dim: int | Sequence[int] | None = None) -> None:
        axes = range(x.dim()) if dim is None else [dim] if isinstance(dim, int) else dim
        for size in (x.shape[axis] for axis in axes if x.dim()):
            if isinstance(size, torch.SymInt) and size != 1:
                self._branches.append(((size != 1).node.expr, " in a squeeze"))

    def _cut(self, x: Tensor) -> Tensor:
        if not x.requires_grad:
            return x
        # Only the forward pass of such a function runs with both kinds of gradient off.
        if not torch._C._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled():
            raise Error(
                "it has a torch.autograd.Function, whose backward cannot be exported; write it "
                "with plain operations, as in x + (x.round() - x).detach()"
            )
        self._copies.append(stop_gradient(x))
        return self._copies[-1]

    def _refuse_to_change(self, x: object, name: str) -> None:
        """In PyTorch a detached tensor shares its memory, and here it is a copy."""
        if not isinstance(x, Tensor):
            return
        memory = x.untyped_storage()
        if any(copy.untyped_storage() is memory for copy in self._copies) or (
            x.requires_grad and (name == "detach_" or not torch.is_grad_enabled())
        ):
            raise Error(
                f"it calls {name} on a tensor that has a gradient, behind the gradient's back; "
                "compute a new tensor instead"
            )


@dataclass
class Notes:
    """What a traced call did that its graph does not show."""

    branches: list[Branch] = field(default_factory=list)
    changed_buffers: list[str] = field(default_factory=list)
    remembered: list[str] = field(default_factory=list)
    """Members that are not buffers, and that a call reads and then changes."""


class Traced(nn.Module):  # type: ignore[misc]
    """Has `Faithful` on within a call of `module`, and not for the exporter's own work.

    A call returns a pair, of the result and the buffers, since ONNX would lose their new values.
    """

    def __init__(self, module: nn.Module, forces_inference: bool, notes: Notes) -> None:
        super().__init__()
        self.module = module
        mode = Faithful(forces_inference, notes.branches)

        # The exporter names the inputs after the parameters.
        @wraps(module.forward)
        def forward(*args: Any, **kwargs: Any) -> tuple[Any, dict[str, Tensor]]:
            before = {name: (old, old._version) for name, old in self._all_buffers().items()}
            with (
                borrowing_members(module, notes.remembered),
                noting_branches(notes.branches, lambda: mode.is_in_operator),
                mode,
            ):
                result = module(*args, **kwargs)
            buffers = self._all_buffers()
            for name, new in buffers.items():
                old, version = before.get(name, (None, 0))
                if old is None:
                    notes.remembered.append(name.removeprefix("module."))
                elif new is not old or new._version != version:
                    notes.changed_buffers.append(name)
            return result, buffers

        self.forward = forward

    def _all_buffers(self) -> dict[str, Tensor]:
        return dict(self.named_buffers(remove_duplicate=False))


@contextmanager
def with_gradients_of(module: nn.Module, wanted: Sequence[Tensor]) -> Iterator[None]:
    before = {parameter: parameter.requires_grad for parameter in module.parameters()}
    chosen = set(wanted)
    try:
        for parameter in before:
            parameter.requires_grad_(parameter in chosen)
        with torch.enable_grad():
            yield
    finally:
        for parameter, flag in before.items():
            parameter.requires_grad_(flag)


@contextmanager
def in_mode(module: nn.Module, training: bool) -> Iterator[None]:
    """A module that is training already may have layers in `eval()` on purpose, and keeps them."""
    before = {layer: layer.training for layer in module.modules()}
    try:
        if not (training and module.training):
            module.train(training)
        yield
    finally:
        for layer, flag in before.items():
            layer.training = flag
