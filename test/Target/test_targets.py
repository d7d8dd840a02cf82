"""Objects for other CPUs: run where that can be done here, and read where it cannot."""

import os
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

from benchmark import workloads
from c_programs import (
    AARCH64,
    ARMV7,
    CORTEX_A7,
    HOST_FLAGS,
    RISCV64,
    innermost_loops,
    run_object,
    system_for,
)
from support import assert_close, execute, parse, randn, refusal, run_c

NEEDED_FLAG = {"x86-64-v2": "sse4_2", "x86-64-v3": "avx2", "x86-64-v4": "avx512vl", "bdver2": "xop"}


def x86(cpu):
    lacks = pytest.mark.skipif(NEEDED_FLAG[cpu] not in HOST_FLAGS, reason=f"this is no {cpu}")
    return pytest.param(("--cpu", cpu), id=cpu, marks=lacks)


RUNNABLE = [
    *map(x86, ["x86-64-v2", "x86-64-v3", "x86-64-v4"]),
    *(pytest.param(flags, id=flags[-1]) for flags in (AARCH64, ARMV7, RISCV64)),
]


@pytest.mark.parametrize("flags", RUNNABLE)
@pytest.mark.parametrize("name", workloads.GROUPS["small"])
def test_small_workloads(name, flags):
    work = workloads.export(name, Path())
    expected = work.reference()
    assert_close(run_object(f"{name}.onnx", flags, work.arrays(), expected), expected)


@pytest.mark.parametrize("flags", [AARCH64, ARMV7, RISCV64], ids=str)
def test_weights_that_are_filled_in_after_code_generation(flags):
    w, x = randn(600, 600) / 25, randn(2, 600)
    onnx.save(parse("g (float[2,600] x) => (y) { y = MatMul(x, w) }", w=w), "m.onnx")
    assert_close(run_object("m.onnx", flags, [x], [x @ w]), [x @ w])


def test_aarch64_shared_library_with_threads():
    w, x = randn(96, 160) / 10, randn(64, 96)
    onnx.save(parse("g (float[64,96] x) => (y) { t = MatMul(x, w) y = Sin(t) }", w=w), "m.onnx")
    flags = [*AARCH64, "--cpu", "cortex-a72", "--threads", "2"]
    assert_close(run_object("m.onnx", flags, [x], [x @ w], "./net.so"), [np.sin(x @ w)])
    assert "[libm.so.6]" in execute("llvm-readelf", "--dynamic", "net.so")


@pytest.mark.parametrize("flags", [ARMV7, RISCV64], ids=str)
def test_a_library_brings_the_helpers_that_it_needs(flags):
    graph = """g (int64[3] a, int64[3] b) => (y) {
        q = Div(a, b)  f = Cast<to = 1>(q)  s = Sin(f)  y = Cast<to = 16>(s) }"""
    onnx.save(parse(graph), "m.onnx")
    execute("benday", "compile", "m.onnx", "-o", "net.so", *flags)
    Path("main.c").write_text("""#include <dlfcn.h>
        #include <stdio.h>
        #include "net.h"
        #define CALL(name) ((__typeof__(name) *)dlsym(net, #name))
        static char context[NET_CONTEXT_BYTES] __attribute__((aligned(64)));
        int main(void) {
          void *net = dlopen("./net.so", RTLD_NOW);
          int64_t a[] = {1LL << 40, -7, 5}, b[] = {1LL << 39, 2, 0};
          uint16_t y[3];
          if (!net) return puts(dlerror());
          if (CALL(net_init)(context) || CALL(net_run)(context, a, b, y)) return 1;
          printf("%d %d %d", y[0], y[1], y[2]);
        }""")
    build, run = system_for(flags)
    execute(os.environ["CC"], "main.c", "-lc", "-o", "main", *build)
    ours = np.array(execute(*run, "./main").split(), np.uint16).view(ml_dtypes.bfloat16)
    np.testing.assert_array_equal(ours, np.sin([2, -3, 0]).astype(ml_dtypes.bfloat16))


@pytest.mark.parametrize("flags", RUNNABLE)
def test_every_float16_converts_exactly(flags):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    # Each float16, each tie between two of them, and the floats on either side of those.
    finite = np.append(halves[:0x7C00].astype(np.float32), np.float32(2**16))
    ties = (finite[1:] + finite[:-1]) / 2
    floats = np.concatenate([finite, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    floats = np.concatenate([floats, -floats, np.float32([np.inf, np.nan, 1e38, 1e-40, 7])])
    graph = f"""g (float16[65536] h, float[{floats.size}] f) => (single, wide, half) {{
        single = Cast<to = 1>(h)  wide = Cast<to = 11>(h)  half = Cast<to = 10>(f) }}"""
    onnx.save(parse(graph), "m.onnx")
    with np.errstate(all="ignore"):
        expected = [halves.astype(np.float32), halves.astype(np.float64), floats.astype(np.float16)]
    for ours, theirs in zip(
        run_object("m.onnx", flags, [halves, floats], expected), expected, strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)
        # RISC-V's own conversion to float64 gives one NaN for all.
        signed = ~np.isnan(theirs) | (flags != RISCV64 or theirs.dtype != np.float64)
        np.testing.assert_array_equal(np.signbit(ours[signed]), np.signbit(theirs[signed]))


@pytest.mark.parametrize("dtype", ["float", "double"])
@pytest.mark.parametrize("flags", [("--cpu", "x86-64"), ARMV7, RISCV64], ids=str)
def test_rounding_is_exact_and_calls_nothing(flags, dtype):
    kind = np.float32 if dtype == "float" else np.float64
    x = np.array([0, 1e-30, 0.3, 0.5, 1, 1.5, 2.5, 2**22, 2**23, 2**24, 2**51, 2**52, 2**53], kind)
    x = np.concatenate([x, np.nextafter(x[1:], 0), np.nextafter(x[1:], np.inf), x + 0.5])
    x = np.concatenate([x, -x, kind([np.inf, -np.inf, np.nan, 1e38, 7])])
    graph = f"g ({dtype}[{x.size}] x) => (a, b, c) {{ a = Round(x)  b = Floor(x)  c = Ceil(x) }}"
    onnx.save(parse(graph), "m.onnx")
    expected = [np.round(x), np.floor(x), np.ceil(x)]
    for ours, theirs in zip(run_object("m.onnx", flags, [x], expected), expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)
        np.testing.assert_array_equal(np.signbit(ours), np.signbit(theirs))
    assert not re.search("round|floor|ceil", execute("llvm-nm", "--undefined-only", "net.o"))


@pytest.mark.parametrize("cpu", NEEDED_FLAG)
def test_init_refuses_a_cpu_that_lacks_something(cpu):
    onnx.save(parse("g (float[64] x, float[64] h) => (y) { y = Add(x, h) }"), "m.onnx")
    execute("benday", "compile", "m.onnx", "-o", "net.o", "--cpu", cpu, "--carry", "y=h")
    source = """#include "net.h"
    #include <stdio.h>
    static char context[NET_CONTEXT_BYTES] __attribute__((aligned(64)));
    int main(void) { printf("%d %d", net_init(context), NET_UNSUPPORTED_CPU); }\n"""
    status, unsupported = run_c(source, "net.o")
    assert status == (0 if NEEDED_FLAG[cpu] in HOST_FLAGS else unsupported)
    check = execute("llvm-objdump", "--disassemble-symbols=net_init", "net.o")
    assert "cpuid" in check
    assert not re.search(r"\t(v|andn|bextr)", check), "the check itself needs an extension"


# The flags, the object's format, and a packed multiplication of its inner loop.
READ_ONLY = {
    "v2": (["--cpu", "x86-64-v2"], "elf64-x86-64", r"mulps\t.*%xmm"),
    "v3": (["--cpu", "x86-64-v3"], "elf64-x86-64", r"vfmadd\d+ps\t.*%ymm"),
    "v4": (["--cpu", "x86-64-v4"], "elf64-x86-64", r"vfmadd\d+ps\t.*%zmm"),
    "windows": (
        ["--target", "x86_64-windows-msvc", "--cpu", "x86-64-v3"],
        "coff-x86-64",
        r"vfmadd\d+ps\t.*%ymm",
    ),
    "intel-mac": (["--target", "x86_64-apple-macos"], "mach-o 64-bit x86-64", r"mulps\t.*%xmm"),
    "aarch64": ([*AARCH64], "elf64-littleaarch64", r"fmla\t.*\.4s"),
    "android": (["--target", "aarch64-linux-android"], "elf64-littleaarch64", r"fmla\t.*\.4s"),
    "macos": (["--target", "arm64-apple-macos"], "mach-o arm64", r"fmla\.4s"),
    "ios": (["--target", "aarch64-apple-ios"], "mach-o arm64", r"fmla\.4s"),
    "windows-on-arm": (["--target", "aarch64-windows-msvc"], "coff-arm64", r"fmla\t.*\.4s"),
    "bare-aarch64": (["--target", "aarch64-none-elf"], "elf64-littleaarch64", r"fmla\t.*\.4s"),
    "cortex-a8": ([*ARMV7], "elf32-littlearm", r"vmla\.f32\tq"),
    "cortex-a7": ([*CORTEX_A7], "elf32-littlearm", r"vfma\.f32\tq"),
    "riscv64": ([*RISCV64], "elf64-littleriscv", r"fmadd\.s"),
}


@pytest.mark.parametrize("target", READ_ONLY)
def test_the_inner_loop_is_packed_and_spills_nothing(target):
    flags, _, multiplication = READ_ONLY[target]
    onnx.save(parse("g (float[96,200] x) => (y) { y = MatMul(x, w) }", w=randn(200, 192)), "m.onnx")
    loops = innermost_loops(execute("benday", "compile", "m.onnx", "--emit", "asm", *flags))
    hottest = max(loops, key=lambda loop: len(re.findall(multiplication, loop)))
    assert len(re.findall(multiplication, hottest)) >= 8
    assert not re.search(r"\(%rsp|\bsp\b|\[x29|vstm|call|\tbl\t", hottest), hottest


# `__chkstk` and `_fltused` are in the C runtime of Windows, as `__sincosf_stret` is in macOS's.
C_LIBRARY = (
    "memcpy memset memcmp bzero chkstk fltused sinf cosf sincosf sincosf_stret powf pow fmodf"
)
C_LIBRARY += " exp log tanh erf"
# Of Arm's run-time ABI, which every C program links.
ARM_HELPERS = "aeabi_ldivmod aeabi_l2d aeabi_l2f aeabi_unwind_cpp_pr0 aeabi_unwind_cpp_pr1"


@pytest.mark.parametrize("target", READ_ONLY)
def test_format_and_needs_of_a_training_step(target):
    flags, file_format, _ = READ_ONLY[target]
    graph = """g (float16[9,40] x, double[5] d, int64[5] i) => (y, e, k) {
        f = Cast<to = 1>(x)  t = MatMul(f, w)  a = Tanh(t)  b = Erf(a)  c = Exp(b)  l = Log(c)
        s = Sin(l)  o = Cos(l)  p = Pow(c, s)  r = Round(t)  m = Mod<fmod = 1>(r, c)  n = Floor(m)
        z = Sum(o, p, n)  y = Cast<to = 10>(z)  u = Tanh(d)  e = Cast<to = 10>(u)
        j = Div(i, i)  k = Cast<to = 10>(j) }"""
    onnx.save(
        parse(graph.replace("r = Round(t)", "g = Relu(f)  r = Round(g)"), w=randn(40, 40)), "m.onnx"
    )
    step = ["--loss", "mse", "--optimizer", "adam", "--learning-rate", "0.1"]
    execute("benday", "compile", "m.onnx", "-o", "net.o", *flags, *step)
    assert f"file format {file_format}\n" in execute("llvm-objdump", "-h", "net.o")
    symbols = [line.split()[:2] for line in execute("llvm-nm", "-Pg", "net.o").splitlines()]
    needed = {name.lstrip("_") for name, kind in symbols if kind == "U"}
    assert needed <= {*C_LIBRARY.split(), *(ARM_HELPERS.split() if ARMV7[1] in flags else [])}
    functions = {name.lstrip("_") for name, kind in symbols if kind == "T"}
    assert "net_predict" in functions
    assert all(name.startswith("net_") for name in functions)
    if target.startswith("windows"):
        assert "benday.run" in execute("llvm-readobj", "--unwind", "net.o")
    if target in {"macos", "ios"}:
        assert f"platform {target}\n" in execute("llvm-objdump", "--private-headers", "net.o")
    if target in {"ios", "macos", "windows-on-arm", "android"}:
        assert not re.search(r"\b[wx]18\b", execute("llvm-objdump", "-d", "net.o")), (
            "it is reserved"
        )
    if target == "bare-aarch64":
        assert "GOT" not in execute("llvm-objdump", "--reloc", "net.o")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (
            ["--target", "riscv32-linux-gnu"],
            "no target.*x86_64-windows-msvc.*aarch64-linux-android",
        ),
        (["--target", "aarch64-banana"], "no target.*aarch64-linux-gnu"),
        (["--target", "x86_64-linux-gnux32"], "no target"),
        (["--target", "armv7-linux-gnueabi"], "no target"),
        (["--target", "thumbv7em-none-eabihf", "--cpu", "cortex-m3"], "no CPU.*cortex-m4"),
        (["--cpu", "cortex-a53"], "no CPU.*x86-64-v3"),
        (["--cpu", "i686"], "no CPU.*x86-64-v3"),
        ([*AARCH64, "--cpu", "x86-64-v3"], "no CPU.*cortex-a53"),
        (["--target", "arm64-apple-macos"], "needs that system's linker"),
    ],
)
def test_refusals(flags, message):
    onnx.save(parse("g (float[2] x) => (y) { y = Neg(x) }"), "m.onnx")
    assert re.search(message, refusal("compile", "m.onnx", "-o", "net.so", *flags))


def check_of_the_cpu(*flags):
    onnx.save(parse("g (float[8] x) => (y) { y = Sin(x) }"), "m.onnx")
    return execute("benday", "compile", "m.onnx", "--emit", "llvm", *flags)


# The bits of XCR0 are Intel's: 1 and 2 for SSE and AVX, 5 to 7 for AVX-512, and 19 for APX.
@pytest.mark.parametrize(
    ("target", "cpu", "bits"),
    [
        ("x86_64-linux-gnu", "x86-64-v2", []),
        ("x86_64-linux-gnu", "x86-64-v3", [1, 2]),
        ("x86_64-linux-gnu", "x86-64-v4", [1, 2, 5, 6, 7]),
        ("x86_64-windows-msvc", "x86-64-v4", [1, 2, 5, 6, 7]),
        # macOS turns on those of AVX-512 only at their first use.
        ("x86_64-apple-macos", "x86-64-v4", [1, 2]),
        ("x86_64-linux-gnu", "diamondrapids", [1, 2, 5, 6, 7, 19]),
    ],
)
def test_the_registers_that_the_system_must_save(target, cpu, bits):
    text = check_of_the_cpu("--target", target, "--cpu", cpu)
    masks = re.findall(r'"xgetbv".*?and i32 %\w+, (\d+)', text, re.DOTALL)
    assert sum(map(int, masks)) == sum(1 << bit for bit in bits)


@pytest.mark.parametrize(("cpu", "asks"), [("diamondrapids", True), ("sapphirerapids", False)])
def test_the_version_of_avx10_is_checked(cpu, asks):
    assert (f"(i32 {0x24}, i32 0)" in check_of_the_cpu("--cpu", cpu)) == asks


@pytest.mark.parametrize(
    ("name", "flags", "sonames"),
    [
        ("libnet.so", [], ["libnet.so"]),
        ("libnet.so", [*AARCH64], ["libnet.so"]),
        ("libnet.so", ["--target", "x86_64-linux-musl"], ["libnet.so"]),
        ("libnet.so", ["--target", "aarch64-linux-android"], ["libnet.so"]),
        ("net.so", ["--target", "aarch64-linux-android"], ["net.so"]),
        # It can be linked only by its path, and is then loaded from there.
        ("net.so", [], []),
    ],
)
def test_soname(name, flags, sonames):
    onnx.save(parse("g (float[8] x) => (y) { y = Sin(x) }"), "m.onnx")
    Path("out").mkdir()
    execute("benday", "compile", "m.onnx", "-o", f"out/{name}", *flags)
    dynamic = execute("llvm-readelf", "--dynamic", f"out/{name}")
    assert re.findall(r"Library soname: \[(.*)\]", dynamic) == sonames


@pytest.mark.parametrize(
    ("graph", "flags", "message"),
    [
        ("g (float[600000000] x) => (y) { y = Neg(x) }", [], 'tensor "x" would take 2400000000'),
        ("g (float[300000000] x) => (y) { y = Neg(x) }", [], "a call would take 24000000"),
        ("g (float[n] x) => (y) { y = Neg(x) }", ["--bound=n=600000000"], "take 2400000000"),
        (
            "g (float[600000000] x, float[600000000] h) => (y) { y = Add(x, h) }",
            ["--carry=y=h"],
            "context would take 24000000",
        ),
    ],
)
def test_what_does_not_fit_32_bits_is_refused_with_its_size(graph, flags, message):
    onnx.save(parse(graph), "m.onnx")
    text = refusal("compile", "m.onnx", "-o", "net.o", *ARMV7, *flags)
    assert re.search(f"{message}.* bytes.*64-bit target", text), text
    execute("benday", "compile", "m.onnx", "-o", "net.o", *RISCV64, *flags)
