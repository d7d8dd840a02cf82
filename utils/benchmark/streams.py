"""WaveNets that are compiled with --stream and called from C, in blocks of several lengths."""

import ctypes
import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

from . import stream_workloads
from .accuracy import assert_close
from .timing import time_interleaved

MOST_STEPS = 128
SAMPLES = 8192
WATCHED_CALLS = 1_000_000
CLIP = np.random.default_rng(0).uniform(-0.5, 0.5, SAMPLES).astype(np.float32)


def even_blocks(steps: int) -> np.ndarray:
    return np.full(SAMPLES // steps, steps)


def random_blocks() -> np.ndarray:
    ends = np.random.default_rng(1).integers(1, MOST_STEPS + 1, SAMPLES).cumsum()
    return np.diff([0, *ends[ends < SAMPLES], SAMPLES])


class Player:
    """The object of a model, for `steps` that is a number or a name with a bound."""

    def __init__(self, path: Path, steps: str = f"steps:{MOST_STEPS}", loads: bool = False) -> None:
        folder = Path(tempfile.mkdtemp(dir=path.parent))
        flags = ["--stream", f"--shape=x=1,1,{steps}", "-o", folder / "net.o"]
        flags += ["--loadable-weights"] * loads
        subprocess.run(["benday", "compile", path, *flags], check=True)
        sources = [Path(__file__).with_name("play.c"), "net.o", "-lm"]
        build = [os.environ["CC"], "-O2", "-shared", "-fPIC", "-I.", *sources, "-o", "play.so"]
        subprocess.run(build, cwd=folder, check=True)
        self.library = ctypes.CDLL(str(folder / "play.so"))
        self.output = np.empty_like(CLIP)
        self.weights = b""
        if loads:
            subprocess.run(["benday", "convert", path, "-o", folder / "net.weights"], check=True)
            self.weights = (folder / "net.weights").read_bytes()
        self.start()

    def start(self) -> None:
        assert self.library.start() == 0
        if self.weights:
            assert self.library.load(self.weights, ctypes.c_int64(len(self.weights))) == 0

    def play(self, blocks: np.ndarray, seconds: np.ndarray | None = None) -> None:
        arrays = blocks.ctypes, CLIP.ctypes, self.output.ctypes
        times = None if seconds is None else seconds.ctypes
        assert self.library.play(ctypes.c_int64(len(blocks)), *arrays, times) == 0

    def watch(self) -> np.ndarray:
        """The times of a million calls of one step. Each series makes the very same calls."""
        self.start()
        self.play(np.zeros(1, np.int64))
        seconds = np.empty((-(-WATCHED_CALLS // SAMPLES), SAMPLES))
        for row in seconds:
            self.play(even_blocks(1), row)
        return seconds.ravel()

    def checked(self, blocks: np.ndarray, module: torch.nn.Module) -> Callable[[], None]:
        self.start()
        self.play(blocks)
        with torch.inference_mode():
            assert_close([self.output], [module(torch.from_numpy(CLIP)[None, None]).numpy()[0, 0]])
        return partial(self.play, blocks)


def report(folder: Path, size: float, rounds: int, print_row: Callable[..., None]) -> None:
    titles = "fixed 64", "random", "single", "fixed/random", "undil./single", "built/loaded"
    print_row("ns a sample", *titles, "median, us", "slowest, us", "best of 3, us")
    ratios = []
    for name in stream_workloads.catalogue():
        module = stream_workloads.export(name, path := folder / f"{name}.onnx", size)
        short = stream_workloads.export(name, other := folder / "short.onnx", size, dilated=False)
        player = Player(path)
        calls = [
            Player(path, "64").checked(even_blocks(64), module),
            player.checked(random_blocks(), module),
            player.checked(even_blocks(1), module),
            Player(other).checked(even_blocks(1), short),
            Player(path, loads=True).checked(random_blocks(), module),
        ]
        fixed, random, single, undilated, loaded = time_interleaved(calls, rounds, 1)
        ratios.append((fixed / random, undilated / single, random / loaded))
        seconds = np.array([player.watch() for _ in range(3)])
        print_row(
            name,
            *(f"{each / SAMPLES * 1e9:,.0f}" for each in (fixed, random, single)),
            *(f"{ratio:.2f}" for ratio in ratios[-1]),
            *(
                f"{each * 1e6:,.1f}"
                for each in (np.median(seconds), seconds[0].max(), seconds.min(0).max())
            ),
        )
    for title, column in zip(titles[-3:], zip(*ratios, strict=True), strict=True):
        mean = statistics.geometric_mean(column)
        print(f"streams, {title}: geometric mean {mean:.2f}, worst {min(column):.2f}")
    print()
