"""What a forward pass does with a module's plain members, which no exported graph shows."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from torch import Tensor, nn


class CumulativeAverage(float):
    """Stands for the momentum None, for which PyTorch would read the counter as a number."""

    layer: nn.Module

    def as_tensor(self, like: Tensor) -> Tensor:
        return self.layer.num_batches_tracked.to(like.dtype).reciprocal()


def _differs(new: object, old: object) -> bool:
    is_plain = isinstance(new, int | float | str) and type(new) is type(old)
    return new != old if is_plain else new is not old


@contextmanager
def borrowing_members(module: nn.Module, remembered: list[str]) -> Iterator[None]:
    """Restores them afterwards, and lists those that were read and then changed."""
    layers = dict(module.named_modules())
    for layer in layers.values():
        if isinstance(layer, nn.modules.batchnorm._BatchNorm) and layer.momentum is None:
            layer.momentum = CumulativeAverage()
            layer.momentum.layer = layer
    before = {id(layer): dict(vars(layer)) for layer in layers.values()}
    read: set[tuple[int, str]] = set()

    def get(layer: nn.Module, name: str) -> Any:
        old = before.get(id(layer), {}).get(name)
        if object.__getattribute__(layer, "__dict__").get(name) is old:
            read.add((id(layer), name))
        return object.__getattribute__(layer, name)

    try:
        with patch.object(nn.Module, "__getattribute__", get):
            yield
    finally:
        for path, layer in layers.items():
            members, old = layer.__dict__, before[id(layer)]
            remembered += [
                f"{path}.{name}".lstrip(".")
                for name, new in members.items()
                if (id(layer), name) in read and _differs(new, old.get(name))
                if not name.startswith("_flat_weight")  # A recurrent layer's list of its weights.
            ]
            members.clear()
            members.update(old)
            if isinstance(members.get("momentum"), CumulativeAverage):
                layer.momentum = None
