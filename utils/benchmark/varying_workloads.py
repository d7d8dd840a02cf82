"""Workloads whose sizes change from call to call, as PyTorch modules with seeded weights."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
from torchvision.ops import nms


@dataclass
class Workload:
    module: nn.Module
    inputs: dict[str, tuple[int | str, ...]]  # a name in a shape is a size that varies
    ranges: dict[str, tuple[int, int]]  # the least and the greatest value of each
    tokens: tuple[str, ...] = ()  # the inputs of int64

    def arrays(self, sizes: dict[str, int], rng: np.random.Generator) -> list[np.ndarray]:
        def array(name: str, shape: list[int]) -> np.ndarray:
            if name == "mask":
                return (np.arange(shape[1]) < rng.integers(1, shape[1] + 1, (shape[0], 1))).astype(
                    np.int64
                )
            return (
                rng.integers(0, 500, shape)
                if name in self.tokens
                else rng.standard_normal(shape, np.float32)
            )

        return [
            array(name, [sizes.get(axis, axis) for axis in shape])
            for name, shape in self.inputs.items()
        ]

    def traffic(self, calls: int, seed: int = 0) -> list[list[np.ndarray]]:
        """The inputs of so many calls. Small sizes are the more frequent, as in a service."""
        rng = np.random.default_rng(seed)

        def draw() -> dict[str, int]:
            return {k: round(np.exp(rng.uniform(*np.log(ends)))) for k, ends in self.ranges.items()}

        return [self.arrays(draw(), rng) for _ in range(calls)]


class Block(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads, self.depth = heads, width // heads
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, x, bias, past=None):
        batch, steps, width = x.shape
        q, k, v = (
            self.qkv(self.norm1(x))
            .reshape(batch, steps, 3, self.heads, self.depth)
            .permute(2, 0, 3, 1, 4)
        )
        if past is not None:
            k, v = torch.cat([past[0], k], 2), torch.cat([past[1], v], 2)
        mixed = torch.softmax(q @ k.transpose(2, 3) / self.depth**0.5 + bias, -1) @ v
        x = x + self.out(mixed.transpose(1, 2).reshape(batch * steps, width)).reshape(
            batch, steps, width
        )
        return x + self.mlp(self.norm2(x)), k, v


class Embedder(nn.Module):
    """A sentence encoder: batch and length both vary."""

    def __init__(self, width, layers):
        super().__init__()
        self.words, self.places = nn.Embedding(500, width), nn.Parameter(torch.randn(1, 512, width))
        self.blocks = nn.ModuleList(Block(width, 4) for _ in range(layers))

    def forward(self, ids, mask):
        x, keep = self.words(ids) + self.places[:, : ids.shape[1]], mask.float()
        for block in self.blocks:
            x = block(x, (keep[:, None, None] - 1) * 1e4)[0]
        return (x * keep[..., None]).sum(1) / keep.sum(1, keepdim=True)


class Decoder(Embedder):
    """A language model that is handed its keys and values, and returns them longer."""

    def forward(self, ids, *cache):
        past, steps = cache[0].shape[2], ids.shape[1]
        places = torch.arange(past, past + steps)
        bias = torch.where(torch.arange(past + steps) <= places[:, None], 0.0, -1e4)
        x, present = self.words(ids) + self.places[:, places], []
        for index, block in enumerate(self.blocks):
            x, *pair = block(x, bias, cache[2 * index : 2 * index + 2])
            present += pair
        return x[:, -1] @ self.words.weight.T, *present


class Segmenter(nn.Module):
    """A U-Net for images of any height and width."""

    def __init__(self, c):
        super().__init__()
        self.first, self.down = nn.Conv2d(3, c, 3, padding=1), nn.Conv2d(c, 2 * c, 3, 2, 1)
        self.middle, self.up = (
            nn.Conv2d(2 * c, 2 * c, 3, padding=1),
            nn.ConvTranspose2d(2 * c, c, 2, 2),
        )
        self.last = nn.Conv2d(2 * c, 4, 3, padding=1)

    def forward(self, image):
        fine = F.relu(self.first(image))
        half = F.relu(self.down(fine))
        coarse = F.relu(self.middle(F.max_pool2d(half, 2)))
        up = self.up(half + F.interpolate(coarse, half.shape[2:], mode="bilinear"))
        return self.last(torch.cat([fine, up[:, :, : fine.shape[2], : fine.shape[3]]], 1))


class Recognizer(nn.Module):
    """From a clip of any length, through a spectrogram, to scores for each frame."""

    def __init__(self, width):
        super().__init__()
        self.register_buffer("window", torch.hann_window(256))
        self.reduce, self.rnn = (
            nn.Conv1d(129, width, 5, 2, 2),
            nn.GRU(width, width, batch_first=True),
        )
        self.head = nn.Linear(width, 32)

    def forward(self, clip):
        power = (
            torch.stft(clip, 256, 128, window=self.window, return_complex=False).square().sum(-1)
        )
        return self.head(
            self.rnn(F.relu(self.reduce(torch.log1p(power))).transpose(1, 2))[0]
        ).log_softmax(-1)


class Synthesizer(nn.Module):
    """Speech synthesis: the data decides how long the result is."""

    def __init__(self, width):
        super().__init__()
        self.sounds = nn.Embedding(500, width)
        self.register_buffer("durations", torch.randint(1, 9, (500,)))
        self.voice = nn.Sequential(
            nn.Conv1d(width, width, 5, padding=2),
            nn.LeakyReLU(),
            nn.ConvTranspose1d(width, width // 4, 16, 8, 4),
            nn.LeakyReLU(),
            nn.ConvTranspose1d(width // 4, 8, 8, 4, 2),
            nn.LeakyReLU(),
            nn.Conv1d(8, 1, 7, padding=3),
        )

    def forward(self, ids):
        ends = self.durations[ids[0]].cumsum(0)
        owner = (torch.arange(ends[-1])[:, None] >= ends).long().sum(1)
        return self.voice(self.sounds(ids[:, owner]).transpose(1, 2)).tanh()


class Detector(nn.Module):
    """The input is fixed, but each image has its own number of boxes."""

    def __init__(self, c):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(3, c, 3, 2, 1), nn.ReLU(), nn.Conv2d(c, 2 * c, 3, 2, 1), nn.ReLU()
        )
        self.head = nn.Conv2d(2 * c, 5, 4, 4)

    def forward(self, image):
        found = self.head(self.body(image))[0].flatten(1).T
        found = found[found[:, 4] > found[:, 4].mean()]
        boxes = torch.cat(
            [found[:, :2] * 400, found[:, :2] * 400 + 20 + found[:, 2:4].abs() * 50], 1
        )
        kept = nms(boxes, found[:, 4], 0.3)
        return boxes[kept], found[kept, 4]


def catalogue(size: float = 1.0) -> dict[str, Callable[[], Workload]]:
    def n(width):
        return max(4, round(width * size / 4) * 4)

    text, words = ("batch", "steps"), ("ids", "mask")
    cache = {f"past{i}": (1, 4, "past", n(48)) for i in range(8)}
    return {
        "embedder": lambda: Workload(
            Embedder(4 * n(48), 4),
            {"ids": text, "mask": text},
            {"batch": (1, 8), "steps": (4, 128)},
            words,
        ),
        "decoder": lambda: Workload(
            Decoder(4 * n(48), 4),
            {"ids": (1, "steps"), **cache},
            {"steps": (1, 3), "past": (1, 500)},
            words,
        ),
        "segmenter": lambda: Workload(
            Segmenter(n(16)),
            {"image": (1, 3, "height", "width")},
            {"height": (24, 256), "width": (24, 256)},
        ),
        "recognizer": lambda: Workload(
            Recognizer(n(96)),
            {"clip": ("batch", "samples")},
            {"batch": (1, 4), "samples": (2000, 80000)},
        ),
        "synthesizer": lambda: Workload(
            Synthesizer(n(96)), {"ids": (1, "steps")}, {"steps": (4, 100)}, words
        ),
        "detector": lambda: Workload(Detector(n(16)), {"image": (1, 3, 256, 256)}, {}),
    }


def export(name: str, folder: Path, size: float = 1.0) -> Workload:
    torch.manual_seed(0)
    work = catalogue(size)[name]()
    example = work.arrays(
        {key: low + 2 for key, (low, _) in work.ranges.items()}, np.random.default_rng(0)
    )
    axes = {
        key: {i: a for i, a in enumerate(shape) if isinstance(a, str)}
        for key, shape in work.inputs.items()
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            work.module.eval(),
            tuple(map(torch.from_numpy, example)),
            folder / f"{name}.onnx",
            dynamo=False,
            opset_version=17,
            input_names=list(work.inputs),
            dynamic_axes=axes,
        )
    return work
