"""Every gradient rule against finite differences in float64, and the kinks against PyTorch's."""

import re

import numpy as np
import pytest

import benday
from support import ROOT, parse


def ints(**lists):
    return "".join(f"{name} = Constant<value_ints = {values}>() " for name, values in lists.items())


def compile_with_gradients(body, arrays):
    """The loss weighs each element of `y` differently, so that a misplaced gradient shows."""
    names = list("abcdefg"[: len(arrays)])
    ports = ", ".join(
        f"double{list(x.shape)} {name}" for name, x in zip(names, arrays, strict=True)
    )
    source = parse(f"g ({ports}) => (double loss) {{ {body} }}")
    return benday.compile(source, loss="loss", wrt=names)


WEIGHED = """
    _zero = Constant<value_int = 0>() _one = Constant<value_int = 1>() _size = Size(y)
    _shape = Shape(y) _range = Range(_zero, _size, _one) _real = Cast<to = 11>(_range)
    _cos = Cos(_real) _weights = Reshape(_cos, _shape) _weighed = Mul(y, _weights)
    loss = ReduceSum<keepdims = 0>(_weighed)"""
UNARY = "Neg Abs Relu Exp Tanh Sigmoid Erf Sin Cos Floor Round Atan Elu Softplus Softmax LogSoftmax"
BINARY = "Add Sub Mul Div Max Min Sum PRelu Mod<fmod=1>"
IMAGE = 2, 4, 6, 5
BRANCHES = """s = ReduceSum<keepdims = 0>(a) z = Sub(s, s) c = {}(s, z) y = If(c) <
    then_branch = t () => (double[3] u) {{ u = Mul(a, b) }},
    else_branch = e () => (double[3] v) {{ v = Sin(a) }}>"""
CASES = [
    *((f"y = {op}(a)", (3, 5)) for op in UNARY.split()),
    *((f"y = {op}(a, b)", (2, 3), (3,)) for op in BINARY.split()),
    *((f"p = Exp(a) y = {op}(p)", (7,)) for op in ("Log", "Sqrt")),
    *((f"y = Reduce{op}<axes = [0, 2]>(a)", (2, 3, 2)) for op in ("Mean", "Max", "Prod", "L2")),
    ("p = Exp(a) y = Pow(p, b)", (2, 3), (2, 1)),
    ("p = Tanh(a) y = Acos(p)", (5,)),
    ("c = Less(a, b) y = Where(c, a, b)", (2, 3), (3,)),
    ("y = Transpose<perm = [1, 2, 0]>(a)", (2, 3, 4)),
    ("y = Concat<axis = 1>(a, b, a)", (2, 3), (2, 1)),
    (ints(s=[5, 1], e=[0, 4], x=[0, 1], t=[-2, 2]) + "y = Slice(a, s, e, x, t)", (6, 5)),
    (ints(s=[3], e=[1]) + "p = Slice(a, s, e) y = Concat<axis = 0>(p, a)", (5,)),
    (ints(p=[1, -1, 0, 2]) + "y = Pad(a, p, b)", (2, 3), (1,)),
    (ints(p=[0, 2, 1, 1]) + 'y = Pad<mode = "reflect">(a, p)', (3, 4)),
    (ints(i=[0, 0, -1, 2, 5, 1, 1, 4, 0, 3, 5, 2, 2, 0, 4]) + "y = Gather(a, i)", (6, 2)),
    *(
        (ints(i=[1, 3, 1]) + f'y = ScatterElements<reduction = "{how}">(a, i, b)', (4,), (3,))
        for how in ("none", "add", "mul", "max")
    ),
    ("y = MatMul(a, b)", (2, 3, 4), (4, 5)),
    ("y = MatMul(a, b)", (2, 1, 3, 4), (3, 4, 2)),
    ("y = Gemm<transB = 1>(a, b, c)", (3, 4), (5, 4), (5,)),
    ("y = Conv<pads = [1, 1, 1, 1]>(a, b, c)", IMAGE, (3, 4, 3, 3), (3,)),
    ("y = Conv<strides = [2, 3], pads = [1, 0, 0, 2], group = 2>(a, b)", IMAGE, (6, 2, 3, 2)),
    ("y = Conv<strides = [2, 1], dilations = [2, 2], group = 4>(a, b)", IMAGE, (4, 1, 2, 2)),
    ("y = ConvTranspose<strides = [2, 2], pads = [1, 0, 0, 1]>(a, b)", (1, 2, 3, 2), (2, 3, 3, 2)),
    ("y = MaxPool<kernel_shape = [3, 2], strides = [2, 2], pads = [1, 0, 1, 0]>(a)", IMAGE),
    ("y = MaxPool<kernel_shape = [2, 2], dilations = [2, 1]>(a)", IMAGE),
    ("y = AveragePool<kernel_shape = [2, 3], strides = [3, 1], pads = [0, 1, 0, 1]>(a)", IMAGE),
    (ints(s=[3, 7]) + 'y = Resize<mode = "linear">(a, "", "", s)', (2, 3)),
    ("y = LayerNormalization(a, b, c)", (3, 5), (5,), (5,)),
    ("y = DFT(a)", (1, 36, 2)),
    ("step = Constant<value_int = 9>() y = STFT(a, step, b)", (1, 75, 1), (64,)),
    ("p = Tanh(b) y = GridSample(a, p)", (1, 2, 3, 4), (1, 2, 3, 2)),
    (
        'y = GridSample<mode = "bicubic", padding_mode = "reflection">(a, b)',
        (1, 2, 3, 4),
        (1, 2, 3, 2),
    ),
    (ints(k=[2]) + "y, i = TopK(a, k)", (3, 5)),
    (ints(x=[1]) + "y = CumSum<reverse = 1>(a, x)", (3, 4)),
    (BRANCHES.format("Less"), (3,), (3,)),
    (BRANCHES.format("Greater"), (3,), (3,)),
    ("y = LSTM<hidden_size = 2>(a, b, c, d)", (4, 2, 3), (1, 8, 3), (1, 8, 2), (1, 16)),
    ("y = GRU<linear_before_reset = 1>(a, b, c, d)", (4, 2, 3), (1, 6, 3), (1, 6, 2), (1, 12)),
    ('u, y = RNN<direction = "bidirectional">(a, b, c)', (4, 2, 3), (2, 2, 3), (2, 2, 2)),
    (
        ints(n=[1, 4, 0]) + 'y = LSTM<direction = "reverse">(a, b, c, d, n, e, f, g)',
        *[(4, 3, 1), (1, 8, 1), (1, 8, 2), (1, 16), (1, 3, 2), (1, 3, 2), (1, 6)],
    ),
    (
        ints(n=[3, 2]) + 'u, y = GRU<activations = ["Softsign", "Softplus"]>(a, b, c, d, n, e)',
        *[(4, 2, 3), (1, 6, 3), (1, 6, 2), (1, 12), (1, 2, 2)],
    ),
    (
        ints(n=[0, 2, 5, 6]) + "u, y = ai.benday.LodLSTM<use_peepholes = 1>(a, n, b, c, d, e)",
        *[(6, 8), (2, 8), (1, 14), (3, 2), (3, 2)],
    ),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0].rpartition("y = ")[2][:40])
def test_against_finite_differences(case):
    body, *shapes = case
    random = np.random.default_rng(0)
    arrays = [random.standard_normal(shape) for shape in shapes]
    model = compile_with_gradients(body + WEIGHED, arrays)
    step = 1e-6
    for array, gradient in zip(arrays, model(*arrays)[1:], strict=True):
        expected = np.empty_like(array)
        for index, value in np.ndenumerate(array.copy()):
            losses = []
            for nudged in value + step, value - step, value:
                array[index] = nudged
                losses.append(model(*arrays)[0])
            expected[index] = (losses[0] - losses[1]) / (2 * step)
        np.testing.assert_allclose(gradient, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("body", "x", "expected"),
    [
        (ints(i=[0, 0, -1]) + "y = Gather(a, i)", [1, 2, 3], [2, 0, 1]),
        ("y = Mul(a, a)", [3], [6]),
        (ints(s=[2, 3]) + "y = Expand(a, s)", [1, 2, 3], [2, 2, 2]),
        ("b = Constant<value = double {1}>() y = Max(a, b)", [1], [0.5]),
        # As in PyTorch, the branch that is not taken gives 0 times infinity once it overflows.
        (
            """z = Constant<value = double {0}>() c = LessOrEqual(a, z)
               e = Exp(a) y = Where(c, e, a)""",
            [0, 100, 1000],
            [1, 1, np.nan],
        ),
        ("y = Relu(a)", [0], [0]),
        ("y = Abs(a)", [0], [0]),
        ("one = Constant<value = double {1}>() y = Clip(a, one)", [1], [1]),
        ("y = ReduceMax(a)", [1, 1], [0.5, 0.5]),
        ("y = MaxPool<kernel_shape = [2]>(a)", [[[1, 1]]], [[[1, 0]]]),
        ("y = ReduceL2(a)", [0, 0], [0, 0]),
        ("two = Constant<value = double {2}>() y = Pow(a, two)", [0, -3], [0, -6]),
        ("zero = Constant<value = double {0}>() y = Pow(a, zero)", [0], [0]),
        ("y = ReduceProd(a)", [0, 2, 3], [6, 0, 0]),
    ],
)
def test_kinks_ties_and_zeros(body, x, expected):
    x = np.array(x, np.float64)
    model = compile_with_gradients(body + " loss = ReduceSum<keepdims = 0>(y)", [x])
    np.testing.assert_array_equal(model(x)[1], expected)


def test_every_differentiable_op_has_a_rule():
    def read(pattern):
        return "".join(path.read_text() for path in ROOT.glob(pattern))

    ops = set(re.findall(r"^def Benday_(\w+)Op\b", read("include/benday/Dialect/*.td"), re.M))
    rules = re.findall(r"add<(\w+)Op>|\((\w+)Op(?: op)?, ", read("lib/Autodiff/*Rules.cpp"))
    sources = {"Constant", "Weight", "Extent", "Iota", "State"}
    integral = {"And", "Or", "Xor", "ShiftLeft", "ShiftRight", "Equal", "Less", "LessEqual"}
    integral |= {"Quantize", "Words", "Dot"}
    structure = {"Update", "Check", "Detach", "Bitcast", "Grad", "Kernel", "Yield"}
    structure |= {"Require", "Size"}
    assert ops - {a or b for a, b in rules} == sources | integral | structure
