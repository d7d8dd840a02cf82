"""Products of bytes on each kind of dot unit: exact sums, from the unit's own instruction."""

import re

import numpy as np
import onnx
import pytest
import torch

import benday
from c_programs import AARCH64, ARMV7, HOST_FLAGS, RISCV64, innermost_loops, run_object
from support import execute, parse

# The flags, what the host needs to run the code, and the instruction of the inner loop.
UNITS = {
    "avx512-vnni": (["--cpu=cascadelake"], "avx512_vnni", r"vpdpbusd\t.*%zmm"),
    "avx512": (["--cpu=x86-64-v4"], "avx512bw", r"vpmaddwd\t.*%zmm"),
    "avx-vnni": (["--cpu=alderlake"], "avx_vnni", r"vpdpbusd\t.*%ymm"),
    "avx2": (["--cpu=x86-64-v3"], "avx2", r"vpmaddwd\t.*%ymm"),
    "sse2": (["--cpu=x86-64"], "sse2", r"\tpmaddwd\t.*%xmm"),
    "neon-dot": ([*AARCH64, "--cpu=cortex-a76"], None, r"sdot\t.*\.16b"),
    "neon": ([*AARCH64], None, r"sadalp\t.*\.8h"),
    "neon32": ([*ARMV7], None, r"vmull\.s8"),
    "plain": ([*RISCV64], None, r"\tmulw?\t"),
}
RUNNABLE = [
    pytest.param(
        flags,
        id=name,
        marks=pytest.mark.skipif(need not in {None, *HOST_FLAGS}, reason=f"no {need}"),
    )
    for name, (flags, need, _) in UNITS.items()
]


class Layers:
    """Independent integer layers in one model, and their results in int64."""

    def __init__(self):
        self.random = np.random.default_rng(0)
        self.nodes, self.feeds, self.weights, self.expected = [], {}, {}, []

    def bytes(self, dtype, *shape):
        """Half of them are extreme, which is where a saturating instruction would go wrong."""
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        extremes = self.random.choice([low, high], shape)
        others = self.random.integers(low, high, shape, endpoint=True)
        return np.where(self.random.random(shape) < 0.5, extremes, others).astype(dtype)

    def add(self, operator, operands, inputs, expected, **attributes):
        names = [f"{letter}{len(self.nodes)}" for letter in "abcd"]
        for index, (name, array) in enumerate(zip(names, operands, strict=True)):
            (self.feeds if index in inputs else self.weights)[name] = array
        output = f"y{len(self.nodes)}"
        self.nodes.append(onnx.helper.make_node(operator, names, [output], **attributes))
        self.expected.append(np.asarray(expected).astype(np.int32))

    def matmul(self, left, right, types, *, inputs=(0,), zeros=((), ())):
        a, b = self.bytes(types[0], *left), self.bytes(types[1], *right)
        za = self.bytes(types[0], *zeros[0])
        zb = np.zeros((), types[1]) if zeros[1] is None else self.bytes(types[1], *zeros[1])
        rows = za[:, None] if za.ndim else za
        expected = (a.astype(np.int64) - rows) @ (b.astype(np.int64) - zb)
        self.add("MatMulInteger", [a, b, za, zb], inputs, expected)

    def conv(self, image, filters, types, *, zero=None, stride=1, pad=0, dilation=1):
        x, w = self.bytes(types[0], *image), self.bytes(types[1], *filters)
        zx = self.bytes(types[0])
        zw = np.zeros((), types[1]) if zero is None else self.bytes(types[1], *zero)
        axes, groups = len(image) - 2, image[1] // filters[1]
        centred = w.astype(np.float64) - zw.reshape(-1, *[1] * (axes + 1))
        expected = getattr(torch, f"conv{axes}d")(
            *map(torch.tensor, [x.astype(np.float64) - zx, centred]),
            None,
            stride,
            pad,
            dilation,
            groups,
        )
        self.add(
            "ConvInteger",
            [x, w, zx, zw],
            [0],
            expected,
            group=groups,
            strides=[stride] * axes,
            pads=[pad] * 2 * axes,
            dilations=[dilation] * axes,
        )

    def model(self):
        def port(name, array):
            element = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            return onnx.helper.make_tensor_value_info(name, element, array.shape)

        graph = onnx.helper.make_graph(
            self.nodes,
            "layers",
            [port(*each) for each in self.feeds.items()],
            [port(f"y{index}", array) for index, array in enumerate(self.expected)],
            [onnx.numpy_helper.from_array(array, name) for name, array in self.weights.items()],
        )
        return onnx.helper.make_model(
            graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 17)]
        )


@pytest.fixture(scope="module")
def layers():
    u8, s8 = np.uint8, np.int8
    each = Layers()
    each.matmul((7, 1030), (1030, 37), (u8, s8), zeros=((), None))
    each.matmul((1, 64), (64, 80), (s8, u8))
    each.matmul((2, 5, 13), (13, 9), (u8, u8), zeros=((), (9,)))
    each.matmul((29, 3), (3, 33), (s8, s8), zeros=((29,), ()))
    each.matmul((3, 200), (200, 1), (s8, s8))
    each.matmul((20, 24), (24, 6), (s8, u8), inputs=[1])
    each.matmul((2, 6, 18), (2, 18, 21), (u8, s8), inputs=[0, 1, 2, 3])
    each.conv((1, 8, 7, 6), (20, 8, 3, 3), (s8, s8), pad=1)
    each.conv((2, 3, 11, 9), (8, 3, 3, 3), (u8, u8), zero=(), stride=2, pad=1)
    each.conv((1, 1, 12, 10), (16, 1, 5, 4), (s8, s8), stride=2, pad=2)
    each.conv((1, 2, 40), (17, 2, 3), (u8, s8), dilation=4)
    each.conv((1, 12, 5, 5), (10, 6, 2, 2), (u8, u8), zero=(10,), pad=1)
    each.conv((1, 21, 6, 9), (21, 1, 3, 3), (s8, s8), pad=1)
    each.conv((1, 8, 9, 9), (16, 1, 3, 3), (u8, u8), zero=(), stride=2)
    each.conv((1, 4, 3, 3), (20, 4, 1, 1), (s8, s8))
    return each


@pytest.mark.parametrize("flags", RUNNABLE)
def test_sums_are_exact(layers, flags):
    onnx.save(layers.model(), "m.onnx")
    ours = run_object("m.onnx", flags, list(layers.feeds.values()), layers.expected)
    for node, actual, expected in zip(layers.nodes, ours, layers.expected, strict=True):
        np.testing.assert_array_equal(actual, expected, err_msg=node.output[0])


def test_no_layer_is_left_to_plain_multiplication(layers):
    onnx.save(layers.model(), "m.onnx")
    execute("benday", "compile", "m.onnx", "--emit=benday", "-o", "m.mlir")
    lowered = execute("benday-opt", "m.mlir", "--benday-dot-products", "--benday-prune")
    assert "benday.dot" in lowered
    assert not re.search(r"benday\.(matmul|conv) ", lowered)


# Those of 32-bit ARM and RISC-V still spill.
@pytest.mark.parametrize("unit", [unit for unit in UNITS if unit not in {"neon32", "plain"}])
def test_the_inner_loop_has_the_instruction_and_spills_nothing(unit):
    flags, _, instruction = UNITS[unit]
    graph = "g (uint8[96,400] x) => (y) { y = MatMulInteger(x, w) }"
    onnx.save(parse(graph, w=Layers().bytes(np.int8, 400, 192)), "m.onnx")
    loops = innermost_loops(execute("benday", "compile", "m.onnx", "--emit=asm", *flags))
    hottest = max(loops, key=lambda loop: len(re.findall(instruction, loop)))
    assert len(re.findall(instruction, hottest)) >= 8
    assert not re.search(r"\(%rsp|\bsp\b|\[x29|call|\tbl\t|pmaddubsw", hottest), hottest


def test_sizes_that_only_a_call_tells():
    graph = """g (uint8[rows,terms] a, int8[terms,5] b, int8[rows,36] c) => (y, z) {
        y = MatMulInteger(a, b, za, zb)  z = MatMulInteger(c, w, zb) }"""
    numbers = Layers()
    w, za, zb = numbers.bytes(np.int8, 36, 19), np.array(201, np.uint8), np.array(-7, np.int8)
    model = parse(graph, w=w, za=za, zb=zb)
    compiled = benday.compile(
        model, shapes={"a": ["rows:40", "terms:50"], "b": ["terms:50", 5], "c": ["rows:40", 36]}
    )
    for m, k in (1, 1), (7, 50), (40, 13), (3, 16):
        a, b, c = (
            numbers.bytes(np.uint8, m, k),
            numbers.bytes(np.int8, k, 5),
            numbers.bytes(np.int8, m, 36),
        )
        y, z = compiled(a, b, c)
        np.testing.assert_array_equal(y, (a.astype(int) - 201) @ (b.astype(int) + 7))
        np.testing.assert_array_equal(z, (c.astype(int) + 7) @ w)
