"""Each ncnn layer and parameter, against ncnn itself."""

from itertools import product

import numpy as np
import pytest

import benday
from ncnn_files import Net, flagged, raw
from support import assert_close, randn

RANKS = [(6,), (4, 6), (4, 3, 6), (4, 2, 3, 6)]
IMAGE = (4, 7, 10)
ACTIVATIONS = ["9=1", "9=2 10=0.1,", "9=3 -23310=2,-0.5,0.7", "9=4", "9=5", "9=6 10=0.3,0.4"]


@pytest.fixture
def net():
    return Net()


def test_activations(net):
    for layer in [
        *("ReLU", "ReLU 0=0.2", "Sigmoid", "TanH", "Swish", "GELU", "GELU 0=1", "ELU", "ELU 0=1.5"),
        *("HardSigmoid", "HardSigmoid 0=0.7 1=0.3", "HardSwish", "HardSwish 0=0.7 1=0.3"),
        *("Clip", "Clip 0=-0.5", "Clip 0=-0.5 1=3e-1", "Dropout", "Dropout 0=0.25", "Noop"),
    ]:
        net.add(layer, 3 * randn(3, 4, 5))
    for shape in RANKS:
        net.add("PReLU 0=1", shape, weights=[raw(1)])
        for axis in range(-len(shape), len(shape)):
            net.add(f"Softmax 0={axis} 1=1", shape)
    for shape in RANKS[:3]:
        net.add(f"PReLU 0={shape[0]}", shape, weights=[raw(shape[0])])
    net.add("Softmax", IMAGE)
    net.check()


def test_unary_operations(net):
    x = randn(5, 7)
    domains = dict.fromkeys([5, 6, 8, 17], abs(x) + 0.1) | dict.fromkeys([12, 13, 26], np.tanh(x))
    domains |= {25: abs(x) + 1, 27: np.exp(x) - 1}
    for op in range(28):
        net.add(f"UnaryOp 0={op}", domains.get(op, x))
    for op in [2, 3, 18, 19, 20]:
        net.add(f"UnaryOp 0={op}", np.arange(-6, 7, dtype=np.float32) / 2)
    net.check()


def test_expm1_and_log1p_keep_small_arguments(net):
    x = randn(20) * 1e-7
    net.add("UnaryOp 0=21", x)
    net.add("UnaryOp 0=27", x)
    assert_close(benday.compile(net.write())(x, x), [np.expm1(x), np.log1p(x)])


def test_binary_operations(net):
    for op in range(19):
        a, b = 3 * randn(5, 7, seed=1), 3 * randn(5, 7, seed=2)
        if op in (6, 9):
            a, b = abs(a) / 3, abs(b) / 3
        net.add(f"BinaryOp 0={op}", a, b)
        net.add(f"BinaryOp 0={op} 1=1 2=1.5", a)
    net.check()


def test_atan2_on_the_axes(net):
    y, x = np.array(list(product([-1, -0.0, 0, 1], repeat=2)), np.float32).T.copy()
    net.add("BinaryOp 0=10", y, x)
    assert_close(benday.compile(net.write())(y, x), [np.arctan2(y, x)])


def test_the_gradient_of_atan2_on_the_axes(net):
    y, x = np.float32([0, 0, 2, 0]), np.float32([2, -2, 0, 0])
    total = net.add("Reduction 0=0", net.add("BinaryOp 0=10", y, x))
    model = benday.compile(net.write(), shapes=net.shapes, loss=total, wrt=[*net.feeds])
    assert_close(model(y, x)[1:], np.float32([[0.5, -0.5, 0, 0], [0, 0, -0.5, 0]]))


def test_an_infinity_in_an_adaptive_mean(net):
    x = np.float32([[1, np.inf, 3, 4, 5]])
    net.add("Pooling1D 0=1 7=1 8=3", x)
    np.testing.assert_allclose(benday.compile(net.write())(x)[0], net.expected()[0], rtol=1e-6)


def test_broadcasting(net):
    for whole, parts in {
        (3, 5): [(1,), (3,), (5,), (3, 1), (1, 5)],
        (4, 4): [(4,)],
        (3, 4, 5): [(1,), (3,), (5,), (3, 4), (3, 1), (1, 4), (3, 1, 1), (1, 4, 5), (3, 1, 5)],
        (2, 3, 4, 5): [(2,), (5,), (2, 3), (2, 3, 4), (2, 1, 4, 1)],
        (3, 1): [(1, 5), (5,)],
    }.items():
        for part in parts:
            net.add("BinaryOp 0=1", whole, part)
            net.add("BinaryOp 0=1", part, whole)
    net.check()


def test_eltwise(net):
    for layer in ["Eltwise", "Eltwise 0=1", "Eltwise 0=2", "Eltwise 0=1 -23301=3,0.5,-2.0,1.0"]:
        net.add(layer, IMAGE, IMAGE, IMAGE)
    net.add("Eltwise 0=2 -23301=0", (5,), (5,))
    net.check()


def test_reductions(net):
    for op in range(11):
        x = abs(randn(3, 4, 5)) if op == 9 else randn(3, 4, 5)
        net.add(f"Reduction 0={op} 1=0 2=1.5 3=1, 5=1", x)
        net.add(f"Reduction 0={op}", x)
    for shape, keeps in product(RANKS, [0, 1]):
        net.add(f"Reduction 0=3 4={keeps}", shape)
        for axes in ["0,", "-1,", "0,-1", "1,2"][: len(shape) + 1]:
            net.add(f"Reduction 1=0 3={axes} 4={keeps} 5=1", shape)
    net.check()


WINDOWS = [
    (3, 3, ""),
    (1, 1, "3=2"),
    (2, 3, "3=2 13=1 4=1"),
    (3, 2, "2=2 4=2 15=1 14=0 16=3"),
    (2, 2, "2=1 12=3 4=1 14=2 18=-1.5"),
    (2, 3, "3=2 4=-233"),
    (2, 3, "3=2 4=-234 18=0.5"),
    (3, 2, "2=3 4=-233"),
]


@pytest.mark.parametrize("groups", [None, 1, 2, 4])
def test_convolution(net, groups):
    kind = f"ConvolutionDepthWise 7={groups}" if groups else "Convolution"
    for index, (h, w, options) in enumerate(WINDOWS):
        out = 4 if index % 2 else 8
        count = out * 4 // (groups or 1) * h * w
        net.add(
            f"{kind} 0={out} 1={w} 11={h} 5={index % 2} 6={count} {options}",
            IMAGE,
            weights=[flagged(count), raw(out)][: 1 + index % 2],
        )
    net.add(f"{kind} 3=2 4=1 5=1 19=1", IMAGE, (8, 4 // (groups or 1), 2, 3), (8,))
    net.add(f"{kind} 4=-233 19=1", IMAGE, (4, 4 // (groups or 1), 3, 2))
    net.check()


def test_convolution_of_fewer_axes(net):
    net.add("Convolution 0=3 1=1 5=1 6=15 9=1", (5,), weights=[flagged(15), raw(3)])
    net.add("Convolution 0=3 1=2 6=12", (5, 6), weights=[flagged(12)])
    net.add("Convolution1D 0=3 1=2 6=6", (5,), weights=[flagged(6)])
    net.check()


def test_fused_activations(net):
    for activation in ACTIVATIONS:
        net.add(f"Convolution 0=2 1=1 6=8 {activation}", IMAGE, weights=[flagged(8)])
        net.add(f"Deconvolution 0=2 1=1 6=8 {activation}", IMAGE, weights=[flagged(8)])
        net.add(f"InnerProduct 0=9 2=45 {activation}", (5,), weights=[flagged(45)])
    net.check()


def test_convolution_1d(net):
    for groups in [None, 2, 4]:
        kind = f"ConvolutionDepthWise1D 7={groups}" if groups else "Convolution1D"
        count = 8 * 4 // (groups or 1) * 3
        for options in ["", "2=2 4=1 15=3 18=2.0 9=1", "3=2 4=-233", "3=2 4=-234"]:
            weights = [flagged(count), raw(8)]
            net.add(f"{kind} 0=8 1=3 5=1 6={count} {options}", (4, 10), weights=weights)
        net.add(f"{kind} 4=1 5=1 19=1", (4, 10), (8, 4 // (groups or 1), 3), (8,))
    net.check()


@pytest.mark.parametrize("groups", [None, 2, 4])
def test_deconvolution(net, groups):
    kind = f"DeconvolutionDepthWise 7={groups}" if groups else "Deconvolution"
    out = 4 if groups == 4 else 6
    count = out * 4 // (groups or 1) * 6
    for options in [
        *("", "3=2 4=1 18=1", "2=2 12=1 3=3 13=2 4=1 15=2 14=0 16=1 18=2 19=0 9=1"),
        *("3=2 4=-233 20=8 21=5", "3=2 4=-234 20=8 21=5", "3=2 4=-233", "3=2 4=1 20=5"),
    ]:
        weights = [flagged(count), raw(out)]
        net.add(f"{kind} 0={out} 1=3 11=2 5=1 6={count} {options}", (4, 3, 5), weights=weights)
    net.add(f"{kind} 3=2 5=1 28=1", (4, 3, 5), (4, out // (groups or 1), 2, 3), (out,))
    net.check()


@pytest.mark.parametrize("kind", ["0=0", "0=1", "0=1 6=1"])
def test_pooling(net, kind):
    for options in [
        *("1=2 2=2", "1=3 2=2", "1=3 2=2 3=1", "1=3 11=2 2=3 12=2 3=1 14=0 13=0 15=1"),
        *("1=3 2=2 3=1 5=1", "1=3 11=2 2=2 5=2", "1=3 11=2 2=2 5=3", "4=1"),
        *("7=1 8=4 18=3", "7=1 8=5 18=-233", "7=1 8=1", "7=1 8=13"),
    ]:
        net.add(f"Pooling {kind} {options}", IMAGE)
    for options in [
        *("1=3 2=2", "1=3 2=2 3=1 14=2", "1=3 2=2 3=1 5=1", "1=3 2=2 5=2", "1=3 2=2 5=3"),
        *("4=1", "7=1 8=3"),
    ]:
        net.add(f"Pooling1D {kind} {options}", (4, 10))
    if kind != "0=1":
        net.add(f"Pooling {kind} 1=1 2=2", IMAGE)  # The last window lies in the padding.
    net.check()


def test_inner_product(net):
    for shape in [(12,), (5, 12), (1, 12), (3, 4), (2, 3, 2), (1, 1, 12), (2, 1, 3, 2)]:
        net.add("InnerProduct 0=7 1=1 2=84", shape, weights=[flagged(84), raw(7)])
    net.check()


def test_gemm(net):
    for transposes_a, transposes_b, stores_a, stores_b in product([0, 1], repeat=4):
        a, b = (5, 3) if transposes_a else (3, 5), (4, 5) if transposes_b else (5, 4)
        if not (stores_a and stores_b):
            net.add(
                f"Gemm 2={transposes_a} 3={transposes_b} 4={stores_a} 5={stores_b} 7=3 8=4 9=5",
                *[a] * (1 - stores_a) + [b] * (1 - stores_b),
                weights=[flagged(*a)] * stores_a + [flagged(*b)] * stores_b,
            )
    for kind, count in {-1: 0, 0: 1, 1: 3, 2: 3, 3: 12, 4: 4}.items():
        weights = [flagged(20), flagged(count)][: 1 + bool(count)]
        net.add(f"Gemm 0=1.5 1=-0.5 5=1 6=1 7=3 8=4 9=5 10={kind}", (3, 5), weights=weights)
    for c in [(1,), (3,), (4,), (3, 1), (1, 4), (3, 4)]:
        net.add("Gemm 0=2.0 1=0.5", (3, 5), (5, 4), c)
    net.add("Gemm", (4, 5), (5, 4), (4,))
    net.add("Gemm 4=1 5=1 7=3 8=4 9=5", (4,), weights=[flagged(15), flagged(20)])
    for options in ["", "11=1", "14=1", "11=1 14=1", "12=1 13=1 20=8 21=8 22=8"]:
        net.add(f"Gemm {options}", (3, 1, 5), (5, 1, 4), (3, 4))
    net.check()


def test_matmul(net):
    for a, b in product([(5,), (3, 5), (2, 3, 5), (4, 1, 3, 5)], [(), (6,), (2, 6), (4, 2, 6)]):
        net.add("MatMul", a, (*b[:-1], 5, *b[-1:]))
        net.add("MatMul 0=1", a, (*b, 5))
    net.check()


def test_embed(net):
    ids = np.array([3, 0, 6, -2, 99, 3], np.int32)
    net.add("Embed 0=5 1=7 3=35", ids, weights=[flagged(35)])
    for copy in net.add("Split", ids, outputs=2):
        net.add("Embed 0=5 1=7 2=1 3=35", copy, weights=[flagged(35, seed=1), raw(5)])
    net.check()


def test_normalization(net):
    for shape in RANKS:
        c = shape[0]
        variance = abs(randn(c))
        statistics = [raw(c), raw(c, seed=1), variance.tobytes(), raw(c, seed=2)]
        net.add(f"BatchNorm 0={c} 1=0.01", shape, weights=statistics)
        net.add(f"Scale 0={c}", shape, weights=[raw(c)])
        net.add(f"Scale 0={c} 1=1", shape, weights=[raw(c), raw(c, seed=1)])
        net.add("Scale 0=-233", shape, (c,))
        for count in range(1, max(len(shape), 2)):
            size = np.prod(shape[-count:])
            net.add(f"LayerNorm 0={size}", shape, weights=[raw(size), raw(size, seed=1)])
            net.add(f"LayerNorm 0={size} 1=0.5 2=0", shape)
        net.add("LayerNorm 2=0", shape)
    net.add("BatchNorm 0=2", (2, 3), weights=[raw(2), raw(2), bytes(8), raw(2)])
    net.check()


def test_concat_and_slice(net):
    for shape in RANKS:
        for axis in range(-1, len(shape)):
            net.add(f"Concat 0={axis}", shape, shape)
            net.add(f"Slice 0=1,-233 1={axis}", shape, outputs=2)
    net.add("Concat 0=1", (2, 3, 4), (2, 1, 4), (2, 5, 4))
    for options in ["0=-233,-233,-233", "0=2,-233,4", "2=2,-3", "0=1,1,1 2=4,5"]:
        net.add(f"Slice {options} 1=2", IMAGE, outputs=3)
    net.add("Slice 0=1,2", IMAGE, outputs=2)
    net.check()


def test_crop(net):
    for shape in RANKS:
        net.add("Crop 9=1, 10=-1, 11=0,", shape)
        net.add("Crop 9=-4, 10=2147483647, 11=-1,", shape)
        net.add("Crop 0=1 1=1 13=1 2=1 3=2 4=9 14=1 5=-233", shape)
        net.add("Crop 3=-233 4=-233 14=-233 5=2 6=2 7=1 15=1 8=3", shape)
        net.add("Crop 0=2 1=1 13=1 2=1", shape, (2, 1, 2, 3)[-len(shape) :])
    net.add("Crop 9=1,-233,2 10=-233,5,0", IMAGE)
    net.add("Crop 9=2,1 10=7,3 11=2,0", IMAGE)
    net.add("Crop 0=2 1=1", IMAGE, (3, 5))
    net.add('Crop 19="1,-(0w,1w)" 20="-(0c,1),0w" 21="0,2"', IMAGE, (3, 5))
    net.check()


def test_padding(net):
    for shape, mode in product(RANKS, range(3)):
        net.add(f"Padding 0=1 1=2 2=3 3=0 7=1 8=0 4={mode} 5=1.5", shape)
    net.add("Padding 0=1 3=2 6=4", IMAGE, weights=[raw(4)])
    net.add("Padding 2=1 7=1 8=2 6=7", IMAGE, weights=[raw(7)])
    net.add("Padding 2=1 7=1 6=4", RANKS[3], weights=[raw(4)])
    net.check()


def test_reshape(net):
    for options in ["0=-1", "0=0 1=-1", "0=-1 1=0", "0=2 1=-1 2=0", "0=1 1=2 11=-1 2=2"]:
        for shape in [(4, 6), (4, 3, 6), (4, 2, 3, 6)]:
            net.add(f"Reshape {options}", shape)
    for expression in [
        *("-1,*(0w,2)", "0h,0w,0c", "//(0w,4),-1", "-1,max(1w,2),min(0c,1h)", "*(0w,0.7),-1"),
        *("ceil(/(0h,2)),-1", "-1,+(floor(sqrt(0w)),1)", "abs(-(1w,0w)),neg(1)", "pow(2,3),-1"),
        *("round(/(0h,2)),-1", "square(2),trunc(2.9),-1", "remainder(neg(0w),0h),-1"),
        *("fmod(0h,1w),lshift(1,2),-1", "and(0h,13),or(1h,3),-1", "xor(0h,5),rshift(0w,1),-1"),
        "-1,neg(//(neg(0h),1h))",
    ]:
        net.add(
            f'Reshape 6="{expression}"',
            *[IMAGE, (4, 5)][: 1 + ("1w" in expression or "1h" in expression)],
        )
    net.add("Flatten", IMAGE)
    net.check()


def test_parameters_that_ncnn_has_dropped(net):
    x = randn(4, 3, 6)
    net.add("Reshape 0=-1 3=1", x)
    net.add("Reshape 0=2 1=3 2=12 3=1", x)
    for flag in [0, 1, 11, 2]:
        net.add(f"ExpandDims {flag}=1", x)
    last = x.transpose(1, 2, 0)
    expected = [last.ravel(), last.reshape(3, 2, 12).transpose(2, 0, 1)]
    expected += [np.expand_dims(x, axis) for axis in [3, 2, 1, 0]]
    assert_close(benday.compile(net.write()).run(net.feeds), expected)


def test_permute_and_shuffle(net):
    for shape, count in {(5,): 2, (3, 5): 2, (2, 3, 5): 6, (2, 3, 4, 5): 24}.items():
        for order in range(count):
            net.add(f"Permute 0={order}", shape)
    for options in ["", "0=2", "0=3", "0=2 1=1"]:
        net.add(f"ShuffleChannel {options}", (6, 2, 3))
    net.check()


def test_squeeze_and_expand(net):
    for shape in [(1,), (1, 3), (3, 1), (1, 3, 1), (1, 1, 1), (1, 1, 3, 1), (2, 1, 1, 3)]:
        for options in ["3=0,", "3=-1,", "3=0,-1", "0=1", "1=1 2=1", "11=1", "0=1 1=1 11=1 2=1"]:
            net.add(f"Squeeze {options}", shape)
    for shape, axes in product([(5,), (3, 5)], ["0,", "1,", "-1,", "0,2", "-1,1"]):
        net.add(f"ExpandDims 3={axes}", shape)
    net.check()


def test_memory_data(net):
    for sizes, count in {"0=6": 6, "0=3 1=2": 6, "0=3 1=1 2=2": 6, "0=3 1=2 11=2 2=2": 24}.items():
        net.add(f"MemoryData {sizes}", weights=[raw(count)])
    net.add("BinaryOp", (6, 2), net.add("MemoryData 0=6 21=0", weights=[flagged(6)]))
    net.check()


@pytest.mark.parametrize("mode", ["0=1", "0=2", "0=2 6=1", "0=3", "0=3 6=1"])
def test_interp(net, mode):
    for options in ["1=2.0 2=2.0", "1=1.7 2=0.75", "3=5 4=23", "3=7 4=10", "1=3.0 2=1.5 4=9"]:
        net.add(f"Interp {mode} {options}", IMAGE)
    net.add(f"Interp {mode} 1=2.0 2=1.05", IMAGE)
    for scale in 0.2, 0.3, 0.6, 1.1, 2.6:
        net.add(f"Interp {mode} 1={scale} 2={scale}", (1, 15, 30))
    net.add(f"Interp {mode} 1=2.0 2=1.3", (3, 10))
    net.add(f"Interp {mode} 3=2 4=3", (5,))
    net.add(f"Interp {mode} 5=1", IMAGE, (2, 9, 6))
    net.add(f'Interp {mode} 9="*(0w,2),+(1h,1)"', IMAGE, (2, 9, 6))
    net.add(f'Interp {mode} 9="-(0w,3)"', (3, 10))
    net.check()


def test_caffe_activations(net):
    for layer in [
        *("AbsVal", "BNLL", "Softplus", "CELU", "CELU 0=0.4", "Erf", "Mish", "SELU"),
        *("SELU 0=1.2 1=0.7", "Shrink", "Shrink 0=0.3 1=1.5", "Threshold", "Threshold 0=0.8"),
        *("Exp", "Exp 0=2.0 1=0.5 2=-1.0", "Power", "Power 0=2.0 1=-1.5 2=0.5", "Power 0=3.0"),
    ]:
        net.add(layer, 2 * randn(3, 4, 5))
    for layer in "Log", "Log 0=10.0 1=2.0 2=1.0", "Power 0=-0.7 2=0.2":
        net.add(layer, abs(randn(3, 4)) + 0.1)
    net.check()


def test_along_an_axis(net):
    for shape in [*RANKS, (5, 3)]:
        for axis in range(-1, len(shape)):
            net.add(f"CumulativeSum 0={axis}", shape)
            net.add(f"Flip 0={axis},", shape)
            if shape[axis] % 2 == 0:
                net.add(f"GLU 0={axis}", shape)
        net.add("Flip 0=0,-1", shape)
    net.add("GLU", (7,))
    net.add("Flip", IMAGE)
    net.check()


def test_norms_of_channels(net):
    affine = [raw(4), raw(4, seed=1)]
    for shape in RANKS[2:]:
        net.add("Bias 0=4", shape, weights=[raw(4)])
        net.add("InstanceNorm 0=4 1=0.1", shape, weights=affine)
        net.add("InstanceNorm 2=0", shape)
        for options in "", "0=1", "1=1", "0=1 1=1 2=0.5":
            net.add(f"MVN {options}", shape)
        for options in "", "0=1":
            net.add(f"StatisticsPooling {options}", shape)
        for space, channels, guard in product([0, 1], [0, 1], range(3)):
            net.add(
                f"Normalize 0={space} 4={channels} 9={guard} 2=3.0 3=4", shape, weights=[raw(4)]
            )
        net.add("Normalize 1=1 3=1", shape, weights=[raw(1)])
    for shape, groups in product([(4,), *RANKS[1:]], [1, 2]):
        net.add(f"GroupNorm 0={groups} 1=4 2=0.1", shape, weights=affine)
        net.add(f"GroupNorm 0={groups} 1=4 3=0", shape)
    for region, size in product([0, 1], [1, 3, 4]):
        net.add(f"LRN 0={region} 1={size} 2=0.5 3=0.6 4=1.5", (7, 4, 5))
    net.add("LRN", IMAGE)
    net.add("InstanceNorm 2=0", (4, 6))
    net.add("Normalize 0=1 1=1 3=1", (6,), weights=[raw(1)])
    net.check()


def test_rms_norm(net):
    for shape in RANKS:
        for count in range(1, max(len(shape), 2)):
            size = np.prod(shape[-count:])
            net.add(f"RMSNorm 0={size}", shape, weights=[raw(size)])
            net.add(f"RMSNorm 0={size} 1=0.5 2=0", shape)
        net.add("RMSNorm 2=0", shape)
    net.check()


def test_tile_and_diagonals(net):
    for shape in RANKS:
        for axis in range(len(shape)):
            net.add(f"Tile 0={axis} 1=3", shape)
        for repeats in "2,", "3,1", "2,1,3", "2,3,1,2", "1,1,1":
            net.add(f"Tile 2={repeats}", shape)
    for shape, offset in product([(4,), (3, 5), (5, 3)], [0, 1, 2, -1, -2]):
        net.add(f"Diag 0={offset}", shape)
    net.check()


def test_layers_that_change_the_storage(net):
    for layer in "DeepCopy", "Packing", "Cast 0=1 1=1":
        net.add(layer, IMAGE)
    net.add("ReLU", net.add("Packing 0=4", IMAGE))
    net.add("Cast 0=2 1=1", net.add("Cast 0=1 1=2", IMAGE))
    net.check()


def test_copy_to(net):
    for shape in RANKS:
        part = (2, 1, 2, 3)[-len(shape) :]
        for options in "", "0=3 1=1 13=1 2=2", "9=1, 11=0,", "9=-3, 11=-1,", "9=1,-233,0,1":
            net.add(f"CopyTo {options}", shape, part)
        net.add("CopyTo", shape, shape)
    net.add("CopyTo 9=2, 11=1,", IMAGE, (4, 3, 10))
    net.add("CopyTo 2=1 1=2", IMAGE, (3, 10))
    net.check()


def test_between_channels_and_planes(net):
    for factor, mode in product([1, 2, 3], [0, 1]):
        net.add(f"PixelShuffle 0={factor} 1={mode}", (2 * factor**2, 3, 4))
        net.add(f"Reorg 0={factor} 1={mode}", IMAGE)
    for h, w, options in WINDOWS:
        net.add(f"Unfold 1={w} 11={h} {options}", IMAGE)
    for h, w, options in WINDOWS[:4]:
        window = f"1={w} 11={h} {options}"
        net.add(f"Fold {window} 20=10 21=7", net.add(f"Unfold {window}", IMAGE))
    net.add("Fold 1=2 3=1 20=3", (8, 4))
    net.check()


@pytest.mark.parametrize("groups", [None, 2, 4])
def test_filters_in_depth(net, groups):
    kind = f"DepthWise3D 7={groups}" if groups else "3D"
    count = 4 * 4 // (groups or 1) * 12
    kernel, weights = f"0=4 1=3 11=2 21=2 5=1 6={count}", [flagged(count), raw(4)]
    for options in "3=2 23=1 22=2 4=1 24=2 17=0 18=1.0", "4=-234", "3=2 4=-233 9=1":
        net.add(f"Convolution{kind} {kernel} {options}", (4, 5, 4, 6), weights=weights)
    for options in "3=2 22=2 4=1 17=0 18=1 20=0", "3=2 4=-234 25=6 26=5 27=3":
        net.add(f"Deconvolution{kind} {kernel} {options}", (4, 2, 3, 4), weights=weights)
    net.check()


def test_deconvolution_1d(net):
    for groups in [None, 2, 4]:
        kind = f"DeconvolutionDepthWise1D 7={groups}" if groups else "Deconvolution1D"
        count = 4 * 4 // (groups or 1) * 3
        for options in "", "2=2 3=2 4=1 15=2 18=1 9=1", "3=2 4=-233 20=10", "3=2 4=-234 20=10":
            weights = [flagged(count), raw(4)]
            net.add(f"{kind} 0=4 1=3 5=1 6={count} {options}", (4, 5), weights=weights)
        net.add(f"{kind} 3=2 5=1 28=1", (4, 5), (4, 4 // (groups or 1), 3), (4,))
    net.check()


def test_pooling_3d(net):
    for kind, options in product(
        ["0=0", "0=1", "0=1 6=1"],
        ["1=3 21=2 2=2", "1=3 2=2 22=1 3=1 16=0 5=1", "1=2 5=2", "1=2 5=3", "4=1", "7=1 8=3 28=2"],
    ):
        net.add(f"Pooling3D {kind} {options}", (2, 5, 4, 6))
    net.check()


def test_einsum(net):
    for equation, *shapes in [
        ("ik,kj->ij", (3, 4), (4, 5)),
        ("ilj,ilk->ijk", (2, 3, 4), (2, 3, 5)),
        ("ji->ij", (3, 4)),
        ("ii->i", (4, 4)),
        ("ii", (4, 4)),
        ("i,j->ij", (3,), (4,)),
        ("ik,jkl,il->ij", (2, 3), (4, 3, 5), (2, 5)),
        ("imkl,jm->ijkl", (2, 3, 4, 5), (6, 3)),
    ]:
        net.add("Einsum 0=" + ",".join(map(str, equation.encode())), *shapes)
    net.check()


def test_spectrograms(net):
    for options in [
        *("0=8", "0=8 1=1 2=3 3=5 4=1", "0=7 1=2 2=2 4=2 6=0 7=1", "0=8 5=0 7=2 4=1"),
        *("0=7 2=3 6=1 8=0", "0=8 1=1 8=0"),
    ]:
        net.add(f"Spectrogram {options}", (30,))
    for options, frequencies in [
        *(("0=8", 5), ("0=8 1=1 2=3 4=1 7=2", 5), ("0=7 1=2 2=2 3=5 4=2 7=1", 7)),
        *(("0=7 2=3 4=2 5=0", 4), ("0=4 2=6 5=0", 4)),
    ]:
        net.add(f"InverseSpectrogram {options}", (frequencies, 6, 2))
    net.check()
