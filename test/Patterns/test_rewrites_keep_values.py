"""Graphs on which other compilers' rewrites have changed a result."""

import numpy as np
import pytest

import benday
from benday import Patterns, PatternsLevel
from support import parse

CASES = {
    "an output within a chain": (
        "(float[1] x) => (a, y) { a = Neg(x) b = Relu(a) y = Add(b, x) }",
        {},
        [[3]],
        [[-3], [3]],
    ),
    "a norm after a scaled product": (
        """(float[1,1] x) => (y) { g = Gemm<alpha = 2.0, beta = 0.5>(x, w, b)
            y = BatchNormalization<epsilon = 0.0>(g, two, one, zero, one) }""",
        {"w": [[3]], "b": [5], "two": [2], "one": [1], "zero": [0]},
        [[[1]]],
        [[[18]]],
    ),
    "constants on the left": (
        "(float x) => (a, b, c) { a = Sub(one, x) b = Sub(zero, x) c = Div(six, x) }",
        {"one": 1, "zero": 0, "six": 6},
        [3],
        [-2, -3, 2],
    ),
    "constants that differ": (
        "(float x, float y) => (z) { a = Div(x, two) b = Mul(y, four) z = Add(a, b) }",
        {"two": 2, "four": 4},
        [1, 1],
        [4.5],
    ),
    "two clamps of doubles": (
        "(double[3] x) => (y) { r = Relu(x) y = Clip(r, low, high) }",
        {"low": -1, "high": 1},
        [[-2, 0.5, 3]],
        [[0, 0.5, 1]],
    ),
    "nothing but constants": (
        "() => (mean, least) { mean = Mean(a) least = Min(a, b) }",
        {"a": [1, 4], "b": [3, 2]},
        [],
        [[1, 4], [1, 2]],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_value(case):
    graph, constants, inputs, expected = CASES[case]
    dtype = np.float64 if "double" in graph else np.float32
    source = parse("g " + graph, **{name: np.array(v, dtype) for name, v in constants.items()})
    model = benday.compile(source, patterns=Patterns(PatternsLevel.All))
    assert [y.tolist() for y in model(*(np.array(x, dtype) for x in inputs))] == expected
