"""Single operators and small patterns, at sizes that real models have."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from onnx import TensorProto

from .operator_graphs import Input, Op, Weight, rng

CASES: dict[str, tuple[Op, int]] = {}
X, W = Input, Weight


def index(*shape: int, below: int) -> Input:
    return X(*shape, dtype="int64", high=below)


def f32(value: ArrayLike) -> np.ndarray:
    return np.array(value, "f")


def case(name: str, root: Op, opset: int = 20) -> None:
    CASES[name] = root, opset


def text(*shapes: Sequence[int]) -> str:
    return " ".join("x".join(map(str, shape)) for shape in shapes)


def conv(
    shape: Sequence[int],
    filters: int,
    taps: int | list[int],
    stride: int = 1,
    dilation: int = 1,
    groups: int = 1,
    dtype: str = "f",
    kind: str = "Conv",
    constant: bool = True,
) -> None:
    rank = len(shape) - 2
    taps = [taps] * rank if isinstance(taps, int) else taps
    channels = (filters, shape[1] // groups) if kind == "Conv" else (shape[1], filters // groups)
    pads = [(t - 1) * dilation // 2 if kind == "Conv" else max(t - stride, 0) // 2 for t in taps]
    weights = (W if constant else X)(*channels, *taps, dtype=dtype)
    notes = {"s": stride, "d": dilation, "g": groups}
    name = f"{kind} {text(shape)} to {filters} k{text(taps)}"
    name += "".join(f" {key}{value}" for key, value in notes.items() if value != 1)
    name += f" {dtype}" * (dtype != "f") + " weights as input" * (not constant)
    geometry = {"strides": [stride] * rank, "dilations": [dilation] * rank, "pads": pads * 2}
    case(
        name,
        Op(
            kind, X(*shape, dtype=dtype), weights, W(filters, dtype=dtype), group=groups, **geometry
        ),
    )


def add_convolutions() -> None:
    for arguments in [
        ((1, 1, 16000), 64, 251), ((1, 1, 16000), 512, 10, 5), ((1, 1, 16000), 258, 256, 128),
        ((1, 1, 48000), 1, 127), ((1, 80, 500), 256, 3), ((1, 64, 2000), 64, 3, 1, 16),
        ((1, 32, 8000), 1, 7), ((1, 256, 200), 256, 31, 1, 1, 256),
        ((1, 256, 100), 256, 128, 1, 1, 16), ((1, 128, 1000), 128, 11, 1, 5),
        ((1, 3, 224, 224), 64, 7, 2), ((1, 3, 224, 224), 192, 16, 16), ((1, 3, 224, 224), 32, 3, 2),
        ((1, 1, 256, 256), 1, 5), ((1, 3, 256, 256), 3, 11, 1, 1, 3), ((1, 32, 128, 128), 3, 3),
        ((1, 64, 128, 128), 1, 1), ((1, 17, 57, 57), 23, 3), ((1, 64, 56, 56), 64, 3),
        ((1, 64, 56, 56), 128, 3, 2), ((1, 64, 56, 56), 256, 1), ((1, 256, 28, 28), 512, 1, 2),
        ((1, 128, 33, 33), 128, 3, 1, 6), ((1, 128, 28, 28), 128, 3, 1, 1, 32),
        ((1, 240, 28, 28), 240, 1, 1, 1, 3), ((1, 96, 56, 56), 96, 3, 1, 1, 96),
        ((1, 96, 112, 112), 96, 3, 2, 1, 96), ((1, 96, 56, 56), 96, 7, 1, 1, 96),
        ((1, 64, 28, 28), 64, 31, 1, 1, 64), ((1, 960, 7, 7), 960, 5, 1, 1, 960),
        ((1, 960, 7, 7), 960, 3, 1, 1, 960), ((1, 480, 14, 14), 480, 5, 1, 1, 480),
        ((1, 768, 7, 7), 768, 7, 1, 1, 768), ((1, 32, 56, 56), 64, 3, 1, 1, 32),
        ((1, 128, 17, 17), 128, [1, 7]), ((1, 128, 17, 17), 128, [7, 1]), ((1, 512, 7, 7), 512, 3),
        ((32, 16, 8, 8), 32, 3), ((1, 2, 56, 56), 1, 7), ((1, 16, 64, 64), 16, 9),
        ((1, 16, 16, 32, 32), 16, 3), ((1, 1, 32, 32, 32), 8, 3),
        ((1, 32, 8, 28, 28), 32, 3, 1, 1, 32), ((1, 3, 8, 56, 56), 32, [3, 7, 7], 2),
    ]:  # fmt: skip
        conv(*arguments)
    conv((1, 64, 28, 28), 64, 3, constant=False)
    conv((1, 256, 26, 26), 256, 5, groups=256, constant=False)
    conv((1, 64, 28, 28), 64, 3, dtype="float16")
    for arguments in [
        ((1, 256, 100), 128, 16, 8), ((1, 64, 2000), 32, 4, 2), ((1, 256, 1000), 1, 16, 8),
        ((1, 514, 100), 1, 512, 128), ((1, 64, 32, 32), 32, 2, 2), ((1, 64, 32, 32), 32, 4, 2),
        ((1, 64, 32, 32), 64, 3, 2), ((1, 64, 32, 32), 64, 3), ((1, 32, 64, 64), 3, 4, 2),
        ((1, 21, 32, 32), 21, 16, 8), ((1, 64, 32, 32), 64, 4, 2, 1, 64),
        ((1, 100, 1, 1), 256, 4, 4), ((1, 32, 8, 16, 16), 16, 2, 2), ((1, 16, 8, 16, 16), 16, 4, 2),
    ]:  # fmt: skip
        conv(*arguments, kind="ConvTranspose")
    offsets = X(1, 18, 28, 28)
    case(
        "DeformConv 1x32x28x28",
        Op("DeformConv", X(1, 32, 28, 28), W(32, 32, 3, 3), offsets, pads=[1] * 4),
    )


def add_products() -> None:
    for a, b, kind in [
        ((1, 1024), (1024, 1000), W), ((1, 1024), (1024, 1000), X), ((1000, 1024), (1024, 1), X),
        ((256, 256), (256, 256), X), ((127, 129), (129, 131), X), ((10000, 3), (3, 3), W),
        ((4096, 64), (64, 2), W), ((3, 20000), (20000, 3), X), ((12, 128, 64), (12, 64, 128), X),
        ((12, 1, 64), (12, 64, 512), X), ((12, 1, 512), (12, 512, 64), X),
        ((4096, 4, 4), (4096, 4, 4), X), ((4096, 3, 3), (4096, 3, 1), X), ((512, 1), (1, 512), X),
        ((4, 2048), (2048, 2048), X),
    ]:  # fmt: skip
        case(f"MatMul {text(a, b)} {kind.__name__}", Op("MatMul", X(*a), kind(*b)))
    for flip_a, flip_b in (0, 1), (1, 0), (1, 1):
        case(
            f"Gemm 256 transA={flip_a} transB={flip_b}",
            Op("Gemm", X(256, 256), X(256, 256), transA=flip_a, transB=flip_b),
        )
    for dtype in "float16", "float64", "int32", "int64":
        case(
            f"MatMul 128x256x256 {dtype}",
            Op("MatMul", X(128, 256, dtype=dtype), W(256, 256, dtype=dtype)),
        )
    for equation, *shapes in [
        ("bhid,bhjd->bhij", (1, 8, 128, 64), (1, 8, 128, 64)),
        ("bihd,bjhd->bhij", (1, 128, 8, 64), (1, 128, 8, 64)),
        ("nctv,vw->nctw", (1, 64, 50, 25), (25, 25)),
        ("ij,jk,kl->il", (96, 96), (96, 96), (96, 96)),
        ("bi,oij,bj->bo", (32, 64), (32, 64, 64), (32, 64)), ("bd,bd->b", (1000, 128), (1000, 128)),
        ("bii->bi", (64, 64, 64)), ("bqc,bchw->bqhw", (1, 100, 64), (1, 64, 40, 40)),
    ]:  # fmt: skip
        case(
            f"Einsum {equation}", Op("Einsum", *(X(*shape) for shape in shapes), equation=equation)
        )
    case("Det 1000x3x3", Op("Det", X(1000, 3, 3)))
    case("Det 64x64", Op("Det", X(64, 64, low=-0.4, high=0.4)))
    bytes_, signed = {"dtype": "uint8", "high": 255}, {"dtype": "int8", "low": -60, "high": 60}
    scale, zero, none = f32(0.02), np.uint8(128), np.int8(0)
    case(
        "MatMulInteger 128x384x384",
        Op("MatMulInteger", X(128, 384, **bytes_), W(384, 384, **signed)),
    )
    case(
        "MatMulInteger 1x1024x1024",
        Op("MatMulInteger", X(1, 1024, **bytes_), W(1024, 1024, **signed)),
    )
    case(
        "QLinearConv 1x64x28x28",
        Op(
            "QLinearConv",
            X(1, 64, 28, 28, **bytes_),
            scale,
            zero,
            W(64, 64, 3, 3, **signed),
            scale,
            none,
            f32(9),
            zero,
            pads=[1] * 4,
        ),
    )
    for channels, filters, taps, groups in (
        (64, 64, 3, 1),
        (16, 16, 3, 1),
        (32, 32, 3, 1),
        (128, 128, 3, 1),
        (64, 128, 1, 1),
        (64, 64, 3, 64),
    ):
        image, weights = (
            X(1, channels, 28, 28, **bytes_),
            W(filters, channels // groups, taps, taps, dtype="uint8", high=255),
        )
        case(
            f"ConvInteger 1x{channels}x28x28 to {filters} k{taps} g{groups}",
            Op("ConvInteger", image, weights, zero, zero, pads=[taps // 2] * 4, group=groups),
        )
    case(
        "QLinearMatMul 128x384x384",
        Op(
            "QLinearMatMul",
            X(128, 384, **bytes_),
            scale,
            zero,
            W(384, 384, **signed),
            scale,
            none,
            f32(9),
            zero,
        ),
        21,
    )
    case("QuantizeLinear", Op("QuantizeLinear", X(256, 1024), scale, zero))
    case("DequantizeLinear", Op("DequantizeLinear", X(256, 1024, **bytes_), scale, zero))
    case("DynamicQuantizeLinear", Op("DynamicQuantizeLinear", X(256, 1024), outputs=3))


def add_windows() -> None:
    for shape, taps, stride, pad in [
        ((1, 64, 112, 112), 3, 2, 1), ((1, 64, 56, 56), 2, 2, 0), ((1, 256, 20, 20), 5, 1, 2),
        ((1, 256, 20, 20), 13, 1, 6), ((1, 1, 240, 320), 9, 1, 4), ((1, 64, 4000), 4, 4, 0),
        ((1, 7, 2000), 25, 1, 12), ((1, 16, 16, 32, 32), 2, 2, 0), ((1, 64, 60, 60), 20, 20, 0),
    ]:  # fmt: skip
        rank = len(shape) - 2
        window = {
            "kernel_shape": [taps] * rank,
            "strides": [stride] * rank,
            "pads": [pad] * 2 * rank,
        }
        for name in "MaxPool", "AveragePool":
            case(f"{name} {text(shape)} k{taps} s{stride}", Op(name, X(*shape), **window))
    halves = {"kernel_shape": [2, 2], "strides": [2, 2]}
    image = X(1, 64, 56, 56)
    case("MaxPool with indices", Op("MaxPool", image, outputs=2, **halves))
    case("MaxPool uint8", Op("MaxPool", X(1, 64, 56, 56, dtype="uint8", high=255), **halves))
    case("LpPool", Op("LpPool", image, **halves))
    case("LRN", Op("LRN", image, size=5))
    for shape in (1, 1280, 7, 7), (1, 32, 112, 112):
        for name in "GlobalAveragePool", "GlobalMaxPool":
            case(f"{name} {text(shape)}", Op(name, X(*shape)))
    for shape, sizes in [
        ((1, 64, 40, 40), (1, 64, 80, 80)), ((1, 3, 480, 640), (1, 3, 224, 224)),
        ((1, 21, 33, 33), (1, 21, 257, 257)), ((1, 64, 1000), (1, 64, 4000)),
        ((1, 8, 16, 16, 16), (1, 8, 32, 32, 32)), ((1, 40, 40, 64), (1, 80, 80, 64)),
    ]:  # fmt: skip
        for mode in ["nearest", "linear"] + ["cubic"] * (len(shape) == 4 and shape[1] == sizes[1]):
            case(
                f"Resize {mode} {text(shape, sizes)}",
                Op("Resize", X(*shape), None, None, sizes, mode=mode),
            )
    case(
        "Resize nearest by 2 as PyTorch exports it",
        Op(
            "Resize",
            X(1, 64, 40, 40),
            None,
            f32([1, 1, 2, 2]),
            coordinate_transformation_mode="asymmetric",
            nearest_mode="floor",
        ),
    )
    case(
        "Resize antialias",
        Op("Resize", X(1, 3, 480, 640), None, None, [1, 3, 224, 224], mode="linear", antialias=1),
    )
    for mode in "nearest", "linear", "cubic":
        for shape in (1, 3, 128, 128), (1, 64, 48, 48):
            case(
                f"GridSample {mode} {text(shape)}",
                Op("GridSample", X(*shape), X(1, *shape[2:], 2, low=-1, high=1), mode=mode),
            )
    for batch in 1, 2:
        case(f"AffineGrid of {batch}", Op("AffineGrid", X(batch, 2, 3), [batch, 3, 128, 128]))
    for ratio in 2, 0:
        regions = X(draw=lambda: np.tile(rng.uniform(0, 25, (50, 2)), 2) + f32([0, 0, 20, 20]))
        case(
            f"RoiAlign sampling_ratio={ratio}",
            Op(
                "RoiAlign",
                X(1, 64, 50, 50),
                regions,
                index(50, below=1),
                output_height=7,
                output_width=7,
                sampling_ratio=ratio,
            ),
        )
    case(
        "MaxRoiPool",
        Op(
            "MaxRoiPool",
            X(1, 64, 50, 50),
            X(draw=lambda: [[0, 3, 4, 30, 33]] * 50),
            pooled_shape=[7, 7],
        ),
    )
    case("Col2Im", Op("Col2Im", X(1, 16 * 9, 32 * 32), [32, 32], [3, 3], pads=[1] * 4))
    places = X(dtype="int64", draw=lambda: np.arange(64 * 28 * 28).reshape(1, 64, 28, 28) * 4)
    case("MaxUnpool", Op("MaxUnpool", X(1, 64, 28, 28), places, **halves))


def add_movement() -> None:
    for shape, perm in [
        ((512, 512), (1, 0)), ((1000, 333), (1, 0)), ((1, 64, 56, 56), (0, 2, 3, 1)),
        ((1, 56, 56, 64), (0, 3, 1, 2)), ((1, 224, 224, 3), (0, 3, 1, 2)),
        ((1, 3, 224, 224), (0, 2, 3, 1)), ((1, 128, 12, 64), (0, 2, 1, 3)),
        ((1, 128, 12, 64), (0, 2, 3, 1)), ((1, 3, 85, 40, 40), (0, 1, 3, 4, 2)),
        ((100000, 2), (1, 0)),
    ]:  # fmt: skip
        case(f"Transpose {text(shape, perm)}", Op("Transpose", X(*shape), perm=perm))
    for dtype in "uint8", "float16", "int64":
        case(f"Transpose 512x512 {dtype}", Op("Transpose", X(512, 512, dtype=dtype, high=99)))
    image = X(1, 64, 56, 56)
    for mode in "DCR", "CRD":
        case(f"DepthToSpace {mode}", Op("DepthToSpace", image, blocksize=2, mode=mode))
    case("SpaceToDepth", Op("SpaceToDepth", image, blocksize=2))
    for mode in "constant", "reflect", "edge", "wrap":
        case(f"Pad {mode}", Op("Pad", image, [0, 0, 3, 3] * 2, mode=mode))
    case("Pad reflect 1x1x160000", Op("Pad", X(1, 1, 160000), [0, 0, 200] * 2, mode="reflect"))
    case("Concat channels", Op("Concat", image, X(1, 64, 56, 56), axis=1))
    case("Concat 3 columns", Op("Concat", *(X(50000, 1) for _ in range(3)), axis=1))
    case("Concat 200 inputs", Op("Concat", *(X(8, 32) for _ in range(200)), axis=1))
    case("Split 3 columns", Op("Split", X(50000, 3), outputs=3, num_outputs=3, axis=1))
    case("Slice step 2", Op("Slice", image, [0, 0], [56, 56], [2, 3], [2, 2]))
    case("Slice reversed", Op("Slice", image, [-1], [-99], [3], [-1]))
    case("Tile", Op("Tile", X(64, 100), [8, 5]))
    case("Expand", Op("Expand", X(512, 1), [512, 512]))
    case("Trilu", Op("Trilu", X(512, 512)))
    case("OneHot", Op("OneHot", index(256, below=1000), 1000, f32([0, 1])))
    case(
        "ReverseSequence",
        Op("ReverseSequence", X(100, 16, 128), X(16, dtype="int64", low=1, high=100)),
    )
    for shape, axis, count in (
        ((10000, 256), 0, 512),
        ((256, 1000), 1, 500),
        ((100000,), 0, 100000),
        ((32, 100, 64), 1, 50),
        ((20000, 3), 0, 50000),
    ):
        case(
            f"Gather {text(shape)} axis {axis}",
            Op("Gather", X(*shape), index(count, below=shape[axis]), axis=axis),
        )
    for axis in 0, 1:
        data, places = X(400, 400), index(400, 400, below=400)
        case(f"GatherElements axis {axis}", Op("GatherElements", data, places, axis=axis))
        case(
            f"ScatterElements add axis {axis}",
            Op("ScatterElements", data, places, X(400, 400), axis=axis, reduction="add"),
        )
    edges = Op("Expand", index(10000, 1, below=2000), [10000, 64])
    case(
        "ScatterElements add of rows",
        Op("ScatterElements", X(2000, 64), edges, X(10000, 64), reduction="add"),
    )
    case("GatherND points", Op("GatherND", X(300, 300), index(50000, 2, below=300)))
    case("GatherND rows", Op("GatherND", X(100, 100, 64), index(2000, 2, below=100)))
    case(
        "ScatterND rows",
        Op(
            "ScatterND",
            X(2000, 128),
            X(dtype="int64", draw=lambda: rng.permutation(2000)[:500, None]),
            X(500, 128),
        ),
    )
    case(
        "ScatterND points add",
        Op("ScatterND", X(300, 300), index(50000, 2, below=300), X(50000), reduction="add"),
    )


def add_reductions() -> None:
    for name in "ReduceSum", "ReduceMax", "ArgMax", "Softmax", "CumSum":
        for shape, axis in (
            ((512, 512), 0),
            ((512, 512), 1),
            ((50000, 4), 1),
            ((50000, 4), 0),
            ((1, 21, 128, 128), 1),
            ((1, 200000), 1),
        ):
            attributes = {"axis": axis} if name in ("ArgMax", "Softmax") else {}
            axes = [] if attributes else [axis if name == "CumSum" else [axis]]
            case(f"{name} {text(shape)} axis {axis}", Op(name, X(*shape), *axes, **attributes))
    for name in "ReduceMean", "ReduceProd", "ReduceL2", "ReduceLogSumExp":
        case(f"{name} 512x512 axis 1", Op(name, X(512, 512), [1]))
    case("ReduceMean 16x64x14x14 axes 0,2,3", Op("ReduceMean", X(16, 64, 14, 14), [0, 2, 3]))
    for dtype in "int32", "int64", "float64", "float16":
        for name in "ReduceSum", "ReduceMax":
            case(f"{name} 512x512 {dtype}", Op(name, X(512, 512, dtype=dtype, high=9), [1]))
    case("LogSoftmax 64x5000", Op("LogSoftmax", X(64, 5000)))
    case("Softmax 256x512 float64", Op("Softmax", X(256, 512, dtype="float64")))
    case("Hardmax 512x512", Op("Hardmax", X(512, 512)))
    case("CumSum 1x512 int64", Op("CumSum", index(1, 512, below=2), 1))
    for shape, k, axis in [
        ((1, 1000), 5, 1), ((1, 50000), 1, 1), ((1, 50000), 50, 1), ((1, 24000), 300, 1),
        ((1, 20000), 2000, 1), ((1, 4096), 4096, 1), ((1024, 1024), 20, 1), ((4096, 8), 2, 1),
        ((256, 64), 64, 1), ((1000, 64), 10, 0),
    ]:  # fmt: skip
        case(
            f"TopK {text(shape)} k={k} axis {axis}",
            Op("TopK", X(*shape), [k], outputs=2, axis=axis),
        )
    image, channels = X(1, 64, 56, 56), [W(64, low=1, high=2) for _ in range(4)]
    case("BatchNormalization", Op("BatchNormalization", image, *channels))
    case("InstanceNormalization", Op("InstanceNormalization", image, *channels[:2]))
    case(
        "InstanceNormalization 1x8x256x256",
        Op("InstanceNormalization", X(1, 8, 256, 256), W(8), W(8)),
    )
    case("GroupNormalization", Op("GroupNormalization", image, *channels[:2], num_groups=8), 21)
    for shape in (128, 768), (20000, 8):
        case(
            f"LayerNormalization {text(shape)}",
            Op("LayerNormalization", X(*shape), W(shape[1]), W(shape[1])),
        )
    case("RMSNormalization", Op("RMSNormalization", X(128, 768), W(768)), 23)
    case("LpNormalization", Op("LpNormalization", X(1000, 128)))
    case(
        "SoftmaxCrossEntropyLoss",
        Op("SoftmaxCrossEntropyLoss", X(128, 1000), index(128, below=1000)),
    )
    for length, keys, heads in (256, 256, 8), (1, 1024, 8), (1, 1024, 2):
        pair = [X(1, heads, keys, 64) for _ in range(2)]
        case(
            f"Attention {length} by {keys}, {heads} of 8 heads",
            Op("Attention", X(1, 8, length, 64), *pair, is_causal=int(length > 1)),
            23,
        )
    case(
        "RotaryEmbedding",
        Op("RotaryEmbedding", X(1, 8, 256, 64), W(512, 32), W(512, 32), index(1, 256, below=512)),
        23,
    )


def add_elementwise() -> None:
    shape = 100, 1000
    unary = "Exp Log Sqrt Reciprocal Tanh Sigmoid Erf Sin Cos Tan Asin Atan Sinh Asinh "
    unary += "Softplus Mish Gelu Elu Selu Round HardSwish"
    for name in unary.split():
        case(name, Op(name, X(*shape, low=0.1, high=1)))
    for name in "Exp", "Tanh", "Sigmoid", "Sin", "Sqrt", "Log":
        case(f"{name} float64", Op(name, X(*shape, dtype="float64", low=0.1, high=1)))
    for power in 2, 3, 0.5, 0.3, -1:
        case(f"Pow {power}", Op("Pow", X(*shape, low=0.1, high=2), f32(power)))
    case("Pow of tensors", Op("Pow", X(*shape, low=0.1, high=2), X(*shape)))
    case("Mod float", Op("Mod", X(*shape), f32(0.3), fmod=1))
    for dtype in "int32", "int64", "uint8", "float16":
        for name in "Add", "Mul", "Div", *["Mod"] * (dtype != "float16"):
            case(
                f"{name} {dtype}",
                Op(name, *(X(*shape, dtype=dtype, low=1, high=99) for _ in range(2))),
            )
    for source, to in (
        ("f", "FLOAT16"),
        ("float16", "FLOAT"),
        ("f", "INT64"),
        ("f", "INT32"),
        ("f", "UINT8"),
        ("uint8", "FLOAT"),
        ("f", "BOOL"),
    ):
        case(
            f"Cast {source} to {to}",
            Op("Cast", X(*shape, dtype=source, high=99), to=getattr(TensorProto, to)),
        )
    case("Add 50000x3 and 3", Op("Add", X(50000, 3), X(3)))
    case("Mul 50000x3 and 50000x1", Op("Mul", X(50000, 3), X(50000, 1)))
    case(
        "Where",
        Op(
            "Where",
            X(*shape, dtype="bool", draw=lambda: rng.random(shape) < 0.5),
            X(*shape),
            X(*shape),
        ),
    )
    case("Greater", Op("Greater", X(*shape), X(*shape)))
    case("PRelu", Op("PRelu", X(1, 64, 56, 56), W(64, 1, 1)))
    for name in "RandomNormalLike", "RandomUniformLike":
        case(name, Op(name, X(*shape)))


def add_signals_and_selection() -> None:
    for length, hop in (512, 128), (400, 160), (2048, 512):
        case(f"STFT 16000 n={length}", Op("STFT", X(1, 16000, 1), hop, W(length), length))
    for shape in (1, 512, 1), (100, 512, 1), (1, 16384, 2), (100, 400, 1), (1000, 16, 2):
        case(f"DFT {text(shape)}", Op("DFT", X(*shape)))
    for count, classes, threshold in (
        (1000, 1, 0.5),
        (8400, 1, 0.98),
        (3000, 20, 0.99),
        (5000, 1, 0.0),
    ):
        boxes = X(
            draw=lambda n=count: np.tile(rng.uniform(0, 600, (1, n, 2)), 2) + f32([0, 0, 60, 60])
        )
        case(
            f"NonMaxSuppression {count} boxes, {classes} classes, above {threshold}",
            Op(
                "NonMaxSuppression",
                boxes,
                X(1, classes, count, high=1),
                [100],
                f32([0.5]),
                f32([threshold]),
            ),
        )
    case("NonZero 300x300", Op("NonZero", Op("Greater", X(300, 300), f32(1))))
    case("Compress 20000x8", Op("Compress", X(20000, 8), Op("Greater", X(20000), f32(1)), axis=0))
    case("Unique 10000", Op("Unique", index(10000, below=500)))
    for name, gates in ("LSTM", 4), ("GRU", 3):
        for steps, batch, size in (100, 1, 128), (50, 32, 100), (10, 1, 1024):
            weights = [W(1, gates * size, size, low=-0.05, high=0.05) for _ in range(2)]
            case(
                f"{name} {steps}x{batch}x{size}",
                Op(name, X(steps, batch, size), *weights, hidden_size=size),
            )


def add_patterns() -> None:
    def conv3(x: Input | Op, channels: int, filters: int) -> Op:
        return Op("Conv", x, W(filters, channels, 3, 3, low=-0.1, high=0.1), pads=[1] * 4)

    image = X(1, 32, 64, 64)
    doubled = f32([1, 1, 2, 2])
    for mode in "nearest", "linear":
        case(
            f"Conv, Resize {mode}, Conv",
            conv3(Op("Resize", conv3(image, 32, 32), None, doubled, mode=mode), 32, 32),
        )
    case("Conv, DepthToSpace", Op("DepthToSpace", conv3(image, 32, 48), blocksize=4, mode="CRD"))
    case(
        "Pad reflect, Conv",
        Op("Conv", Op("Pad", image, [0, 0, 1, 1] * 2, mode="reflect"), W(32, 32, 3, 3)),
    )
    case(
        "Conv, InstanceNorm, Conv",
        conv3(Op("InstanceNormalization", conv3(image, 32, 32), W(32), W(32)), 32, 32),
    )
    case("Conv, Softmax of channels", Op("Softmax", conv3(image, 32, 21), axis=1))
    case("Sin, MatMul", Op("MatMul", Op("Sin", X(1024, 64)), W(64, 64)))
    wave = X(1, 64, 2000)
    sine = Op("Sin", Op("Mul", wave, W(64, 1)))
    case(
        "Snake, Conv", Op("Conv", Op("Add", wave, Op("Mul", sine, sine)), W(64, 64, 3), pads=[1, 1])
    )
    strided = Op("Conv", X(1, 32, 56, 56), W(64, 32, 3, 3), strides=[2, 2], pads=[1] * 4)
    case("Conv s2, Greater", Op("Greater", strided, f32(0)))
    case(
        "Gather, ReduceMean",
        Op("ReduceMean", Op("Gather", W(10000, 64), index(64, 50, below=10000)), [1]),
    )
    difference = Op("Sub", X(512, 1, 3), X(1, 512, 3))
    case("Pairwise distances", Op("ReduceSum", Op("Mul", difference, difference), [2]))
    case("MatMul, ArgMax", Op("ArgMax", Op("MatMul", X(200, 64), W(64, 1024)), axis=1))


def add_run_time_extents() -> None:
    def add(name: str, root: Op) -> None:
        case(f"Open length: {name}", root)

    for shape, filters, taps, groups in [
        ((1, 80, 500), 256, [3], 1), ((1, 64, 2000), 64, [7], 1), ((1, 256, 200), 256, [31], 256),
        ((1, 1, 16000), 1, [127], 1), ((1, 1, 16000), 16, [63], 1), ((1, 32, 8000), 1, [7], 1),
        ((1, 32, 100, 64), 32, [3, 3], 1), ((1, 64, 100, 40), 64, [3, 3], 64),
    ]:  # fmt: skip
        weights, pads = W(filters, shape[1] // groups, *taps), [t // 2 for t in taps] * 2
        add(
            f"Conv {text(shape)} to {filters} k{text(taps)} g{groups}",
            Op("Conv", X(*shape, open_axis=2), weights, pads=pads, group=groups),
        )
    add(
        "Conv of a batch 4x64x28x28",
        Op("Conv", X(4, 64, 28, 28, open_axis=0), W(64, 64, 3, 3), pads=[1] * 4),
    )
    rows, columns = X(256, 256, open_axis=0), X(256, 256, open_axis=1)
    add("MatMul rows", Op("MatMul", rows, W(256, 256)))
    add("MatMul columns", Op("MatMul", W(256, 256), columns))
    add("MatMul depth", Op("MatMul", columns, rows))
    query, key, value = (X(1, 8, 200, 64, open_axis=2) for _ in range(3))
    scores = Op("MatMul", query, Op("Transpose", key, perm=[0, 1, 3, 2]))
    add("attention 8x200x64", Op("MatMul", Op("Softmax", scores), value))
    add("Softmax along it", Op("Softmax", columns))
    add("ReduceMean along it", Op("ReduceMean", columns, [1]))
    add("Transpose", Op("Transpose", columns))
    add("LayerNormalization", Op("LayerNormalization", rows, W(256), W(256)))
    add(
        "LSTM of a batch 50x16x100",
        Op(
            "LSTM",
            X(50, 16, 100, open_axis=1),
            *(W(1, 400, 100, low=-0.05, high=0.05) for _ in range(2)),
            hidden_size=100,
        ),
    )


add_convolutions()
add_products()
add_windows()
add_movement()
add_reductions()
add_elementwise()
add_signals_and_selection()
add_patterns()
add_run_time_extents()
