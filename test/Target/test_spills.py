"""No CPU keeps a sum, or anything else, on the stack within the inner loop of a product."""

import re
import subprocess

import onnx
import pytest

from c_programs import innermost_loops
from support import execute, parse, randn

PRODUCT = r"mulps|fmadd\d*ps|fmla|vmla|vfma|vmul|dpbf16ps|bfdot"
STACK = r"\(%rsp|\bsp\b|\[x29"


def cpus_of(target):
    """All that the refusal of an unknown one lists, less the other spellings of x86's."""
    command = ["benday", "compile", "m.onnx", "--target", target, "--cpu=none", "--emit=asm"]
    message = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    return [cpu for cpu in message.split("choose one of ")[1].strip().split(", ") if "_" not in cpu]


def layers():
    """Products of each kind, with sizes that fill their tiles and with sizes that leave an edge."""
    graph = """g (float[96,200] x, float[1,200] v, float[1,32,20,20] i, float[1,24,21,21] j,
                  float[9,1,36] one, float[9,7,36] few) => (a, b, c, d, e, f, g, h, k) {
        a = MatMul(x, wide)
        b = MatMul(v, wide)
        c = MatMul(x, odd)
        d = Conv<strides = [2, 2]>(i, filters)
        e = Conv<group = 24, pads = [1, 1, 1, 1]>(j, depthwise)
        f = Conv(j, pointwise)
        g = LSTM<hidden_size = 36>(one, gates, gates)
        h = LSTM<hidden_size = 36>(few, gates, gates)
        k = GRU<hidden_size = 36, linear_before_reset = 1>(few, three, three)
    }"""
    shapes = {"wide": (200, 192), "odd": (200, 53), "filters": (48, 32, 3, 3)}
    shapes |= {"depthwise": (24, 1, 3, 3), "pointwise": (16, 24, 1, 1)}
    shapes |= {"gates": (1, 144, 36), "three": (1, 108, 36)}
    return parse(graph, **{name: randn(*shape) for name, shape in shapes.items()})


def spilling_loops(*flags):
    assembly = execute("benday", "compile", "m.onnx", "--emit=asm", *flags)
    loops = [loop for loop in innermost_loops(assembly) if re.search(PRODUCT, loop)]
    # A loop that divides is that of a cell's activations, and no product.
    sums = [loop for loop in loops if not re.search(r"div|vrecp", loop)]
    assert len(sums) >= 9
    return [loop for loop in sums if re.search(STACK, loop)]


@pytest.mark.parametrize(
    "target", ["x86_64-linux-gnu", "aarch64-linux-gnu", "armv7-linux-gnueabihf"]
)
def test_no_cpu_spills(target):
    onnx.save(layers(), "m.onnx")
    cpus = cpus_of(target)
    assert len(cpus) > 30
    assert not [cpu for cpu in cpus if spilling_loops("--target", target, "--cpu", cpu)]


@pytest.mark.parametrize(
    ("target", "cpu"),
    [
        ("x86_64-linux-gnu", cpu)
        for cpu in ["silvermont", "btver2", "haswell", "x86-64-v4", "znver4"]
    ]
    + [("aarch64-linux-gnu", cpu) for cpu in ["generic", "cortex-a53", "neoverse-v2"]]
    + [("armv7-linux-gnueabihf", "cortex-a7")],
)
def test_none_spills_with_bfloat16(target, cpu):
    onnx.save(layers(), "m.onnx")
    assert not spilling_loops("--target", target, "--cpu", cpu, "--precision=bfloat16")
