"""ncnn's layers in int8, against ncnn itself."""

import struct

import numpy as np
import pytest

from ncnn_files import Net, flagged, raw
from support import randn

IMAGE = (4, 7, 10)


def integers(count):
    values = np.random.default_rng(0).integers(-127, 128, count, np.int8)
    return struct.pack("<I", 0x000D4B38) + values.tobytes() + bytes(-count % 4)


def scales(count, *others):
    """Those of the weights, and then of the input and the output."""
    return np.float32([*(80 + 20 * abs(randn(count))), *others]).tobytes()


@pytest.mark.parametrize("stored", [integers, flagged])
def test_layers(stored):
    net = Net()
    for options in "", "3=2 4=-233 9=1", "2=2 4=1 15=2":
        layer = f"0=6 1=3 5=1 {options}"
        weights = [stored(216), raw(6), scales(6, 70)]
        net.add(f"Convolution {layer} 6=216 8=2", IMAGE, weights=weights)
        weights = [stored(108), raw(6), scales(2, 70)]
        net.add(f"ConvolutionDepthWise {layer} 6=108 7=2 8=1", IMAGE, weights=weights)
    for term, count in (1, 4), (2, 1):
        weights = [stored(36), scales(count, 70)]
        net.add(f"ConvolutionDepthWise 0=4 1=3 6=36 7=4 8={term}", IMAGE, weights=weights)
    for shape in (5,), (3, 5), (5, 1, 1):
        weights = [stored(15), raw(3), scales(3, 70)]
        net.add("InnerProduct 0=3 1=1 2=15 8=2 9=4", shape, weights=weights)
    net.check()


def test_halves_and_a_scale_of_zero():
    net = Net()
    x = np.arange(-300, 300, dtype=np.float32).reshape(1, 20, 30) / 4
    net.add(
        "Convolution 0=2 1=1 6=2 8=2", x, weights=[integers(2), np.float32([9, 0, 2]).tobytes()]
    )
    net.check()


def test_int8_goes_on_to_the_next_layer():
    net = Net()
    x = net.add("Convolution 0=4 1=1 6=16 8=102", IMAGE, weights=[integers(16), scales(4, 50, 40)])
    weights = [integers(36), scales(4, 40, 30)]
    x = net.add("ConvolutionDepthWise 0=4 1=3 6=36 7=4 8=101 9=1", x, weights=weights)
    for copy in net.add("Split", x, outputs=2):
        net.add("Convolution 0=3 1=1 6=12 8=2", copy, weights=[integers(12), scales(3, 30)])
    net.check()
