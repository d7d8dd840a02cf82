"""ncnn's RNN, GRU and LSTM, against ncnn itself."""

from itertools import product

import numpy as np
import pytest

import benday
from ncnn_files import Net, flagged
from support import assert_close, randn

# Features, steps and outputs, as in ncnn's own tests of its LSTM.
SIZES = [(4, 1, 1), (4, 1, 2), (8, 2, 2), (16, 8, 7), (17, 8, 8), (19, 15, 8), (5, 16, 16)]
SIZES += [(3, 16, 8), (8, 16, 16), (2, 5, 17)]
CHUNKED_SIZES = [(4, 4, 1), (4, 2, 1), *SIZES[2:8], (2, 5, 17), (2, 5, 99)]


def add_layer(net, kind, x, width, direction, *, hidden=None, takes_state=False, gives_state=False):
    count, cell = 2 if direction == 2 else 1, hidden or width
    gates, biases = {"RNN": (1, 1), "GRU": (3, 4), "LSTM": (4, 4)}[kind]
    rows = count * gates * cell
    weights = [flagged(rows, x[-1]), flagged(count, biases, cell), flagged(rows, width, seed=1)]
    weights += [flagged(count, width, cell)] * (cell != width)
    states = [(count, width), (count, cell)][: 2 if kind == "LSTM" else 1]
    return net.add(
        f"{kind} 0={width} 1={rows * x[-1]} 2={direction}" + (f" 3={hidden}" if hidden else ""),
        x,
        *states * takes_state,
        weights=weights,
        outputs=1 + len(states) * gives_state,
    )


@pytest.mark.parametrize("direction", range(3))
def test_lstm_sizes(direction):
    net = Net()
    for features, steps, width in SIZES:
        add_layer(net, "LSTM", (steps, features), width, direction)
    net.check()


@pytest.mark.parametrize(
    ("kind", "hidden"), [("RNN", None), ("GRU", None), ("LSTM", 5), ("LSTM", 9)]
)
def test_states_and_projection(kind, hidden):
    net = Net()
    for direction, takes, gives in product(range(3), [False, True], [False, True]):
        add_layer(
            net, kind, (4, 3), 5, direction, hidden=hidden, takes_state=takes, gives_state=gives
        )
    net.check()


@pytest.mark.parametrize("direction", [0, 1])
@pytest.mark.parametrize(("features", "steps", "width"), CHUNKED_SIZES)
def test_two_chunks_equal_the_whole(features, steps, width, direction):
    net = Net()
    _, h, c = add_layer(
        net, "LSTM", (steps, features), width, direction, takes_state=True, gives_state=True
    )
    x, zeros = net.feeds["in0"], np.zeros(width, np.float32)
    whole = net.expected({"in0": x, "in1": zeros, "in2": zeros})[0]

    shapes = {"in0": ("steps:16", features), "in1": (1, width), "in2": (1, width)}
    stream = benday.compile(net.write(), shapes=shapes, carry={h: "in1", c: "in2"}).stream()
    order = -1 if direction else 1
    parts = [stream(chunk)[0] for chunk in np.split(x, [steps // 2])[::order]]
    assert_close([np.concatenate(parts[::order])], [whole])


def test_a_state_may_be_a_vector():
    net = Net()
    add_layer(net, "LSTM", (4, 3), 5, 0, takes_state=True, gives_state=True)
    net.feeds |= {"in1": randn(5), "in2": randn(5, seed=1)}
    net.check()


def test_a_stream_carries_the_state_of_layers_without_state_blobs():
    net = Net()
    add_layer(net, "LSTM", (8, 3), 5, 0)
    stream = benday.compile(net.write(), shapes={"in0": (4, 3)}, carry=True).stream()
    parts = [stream(chunk)[0] for chunk in np.split(net.feeds["in0"], 2)]
    assert_close([np.concatenate(parts)], net.expected())


@pytest.mark.parametrize("shapes", [None, {"in0": (2, "steps:8")}])
def test_a_stream_of_a_causal_convolution_and_a_gru(shapes):
    net = Net()
    x = net.add("Convolution1D 0=3 1=3 4=2 15=0 6=18 9=1", (2, 9), weights=[flagged(18)])
    weights = [flagged(45), flagged(20), flagged(75)]
    net.add("GRU 0=5 1=45", net.add("Permute 0=1", x), weights=weights)
    stream = benday.compile(net.write(), shapes=shapes, carry=True).stream()
    parts = [stream(chunk)[0] for chunk in np.split(net.feeds["in0"], [4, 5], axis=1)]
    assert_close([np.concatenate(parts)], net.expected())
