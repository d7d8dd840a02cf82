"""Causal networks of the sizes that models of guitar amplifiers have, with seeded weights."""

import warnings
from collections.abc import Callable
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional as F

Activation = Callable[[torch.Tensor], torch.Tensor]
POWERS = [2**i for i in range(10)]
PRIMES = [1, 3, 7, 17, 41, 101, 239]


def reach(conv: nn.Conv1d) -> int:
    return (conv.kernel_size[0] - 1) * conv.dilation[0]


def gate(z: torch.Tensor) -> torch.Tensor:
    a, b = z.chunk(2, 1)
    return a.tanh() * b.sigmoid()


class Stack(nn.Module):
    def __init__(
        self,
        inputs: int,
        width: int,
        outputs: int,
        kernel: int,
        dilations: list[int],
        activation: Activation,
    ) -> None:
        super().__init__()
        inner = 2 * width if activation is gate else width
        self.activation = activation
        self.enter, self.leave = nn.Conv1d(inputs, width, 1), nn.Conv1d(width, outputs, 1)
        self.convs = nn.ModuleList(nn.Conv1d(width, inner, kernel, dilation=d) for d in dilations)
        self.dry = nn.ModuleList(nn.Conv1d(1, inner, 1, bias=False) for _ in dilations)
        self.mixes = nn.ModuleList(nn.Conv1d(width, width, 1) for _ in dilations)


class WaveNet(nn.Module):
    """Each convolution pads in front, or else the clip is padded once and sums are cropped."""

    def __init__(self, *stacks: Stack, pads_once: bool = False) -> None:
        super().__init__()
        self.stacks, self.pads_once = nn.ModuleList(stacks), pads_once

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        def plus(short: torch.Tensor, long: torch.Tensor) -> torch.Tensor:
            return short + (long[:, :, -short.shape[2] :] if self.pads_once else long)

        if self.pads_once:
            x = F.pad(x, (sum(reach(conv) for stack in self.stacks for conv in stack.convs), 0))
        y, skip = x, None
        for stack in self.stacks:
            y = stack.enter(y)
            for conv, dry, mix in zip(stack.convs, stack.dry, stack.mixes, strict=True):
                z = stack.activation(
                    plus(conv(y if self.pads_once else F.pad(y, (reach(conv), 0))), dry(x))
                )
                skip, y = z if skip is None else plus(z, skip), plus(mix(z), y)
            skip = stack.leave(skip)
        return skip


def catalogue(size: float = 1.0, dilated: bool = True) -> dict[str, Callable[[], WaveNet]]:
    """Without `dilated` the arithmetic is the same, and the histories are short."""

    def stack(
        inputs: int,
        width: int,
        outputs: int,
        kernel: int,
        dilations: list[int],
        activation: Activation,
    ) -> Stack:
        inputs, width, outputs = (
            1 if c == 1 else round(c * size) for c in (inputs, width, outputs)
        )
        return Stack(
            inputs, width, outputs, kernel, [d if dilated else 1 for d in dilations], activation
        )

    def two(width: int, activation: Activation, pads_once: bool = False) -> WaveNet:
        half = width // 2
        return WaveNet(
            stack(1, width, half, 3, POWERS, activation),
            stack(width, half, 1, 3, POWERS, activation),
            pads_once=pads_once,
        )

    return {
        "wavenet-standard": lambda: two(16, torch.tanh),
        "wavenet-gated": lambda: two(16, gate),
        "wavenet-small": lambda: two(8, torch.tanh),
        "wavenet-deep": lambda: WaveNet(stack(1, 8, 1, 6, PRIMES * 3, F.leaky_relu)),
        "wavenet-narrow": lambda: WaveNet(stack(1, 3, 1, 6, PRIMES * 3, F.leaky_relu)),
        "wavenet-padded-once": lambda: two(8, torch.tanh, pads_once=True),
    }


def export(
    name: str, path: Path, size: float = 1.0, dilated: bool = True, seed: int = 0
) -> WaveNet:
    torch.manual_seed(seed)
    module = catalogue(size, dilated)[name]().eval()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module, (torch.zeros(1, 1, 256),), path, dynamo=False, opset_version=17,
            input_names=["x"], output_names=["y"], dynamic_axes={"x": {2: "steps"}},
        )  # fmt: skip
    return module
