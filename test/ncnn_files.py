"""Writes ncnn files, and runs them in ncnn itself."""

import struct
from pathlib import Path

import numpy as np

import benday
from benchmark import ncnn_runtime
from support import assert_close, randn


def raw(*shape, seed=0):
    return randn(*shape, seed=seed).tobytes()


def flagged(*shape, seed=0):
    return struct.pack("<I", 0) + (randn(*shape, seed=seed) / 2).tobytes()


class Net:
    """Layers side by side, each on inputs of its own, so that one compile checks many."""

    def __init__(self):
        self.lines = []
        self.weights = b""
        self.feeds = {}
        self.sources = {}

    def input(self, value, parameters=""):
        """`value` is an array, or the shape of a random one."""
        name = f"in{len(self.feeds)}"
        is_array = isinstance(value, np.ndarray)
        self.feeds[name] = value if is_array else randn(*value, seed=len(self.feeds))
        self.lines.append(f"Input {name} 0 1 {name} {parameters}")
        return name

    def add(self, layer, *inputs, weights=(), outputs=1):
        """`layer` is a type and its parameters. An input is a blob's name, an array or a shape."""
        kind, _, parameters = layer.partition(" ")
        bottoms = [x if isinstance(x, str) else self.input(x) for x in inputs]
        name = f"layer{len(self.lines)}"
        tops = [f"{name}.{index}" for index in range(outputs)]
        blobs = " ".join(bottoms + tops)
        self.lines.append(f"{kind} {name} {len(bottoms)} {outputs} {blobs} {parameters}")
        self.weights += b"".join(weights)
        for blob in bottoms:
            self.sources.pop(blob, None)
        self.sources |= dict.fromkeys(
            tops, f"{layer} on {[np.shape(self.feeds.get(x)) for x in bottoms]}"
        )
        return tops[0] if outputs == 1 else tops

    def write(self, path="net.param"):
        blobs = sum(int(line.split()[3]) for line in self.lines)
        Path(path).write_text("\n".join(["7767517", f"{len(self.lines)} {blobs}", *self.lines, ""]))
        Path(path).with_suffix(".bin").write_bytes(self.weights)
        return path

    @property
    def shapes(self):
        return {name: array.shape for name, array in self.feeds.items()}

    def expected(self, feeds=None):
        net = ncnn_runtime.load(Path(self.write()), is_plain=True)
        return ncnn_runtime.run(net, feeds or self.feeds, list(self.sources))

    def check(self):
        results = benday.compile(self.write()).run(self.feeds)
        faults = []
        for source, ours, theirs in zip(
            self.sources.values(), results, self.expected(), strict=True
        ):
            try:
                assert_close([ours], [theirs])
            except AssertionError as error:
                faults.append(f"{source}: {error}")
        assert not faults, "\n".join(faults)
