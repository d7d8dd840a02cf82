"""What the caller's own code sees of a call: its floating-point mode, and the stack."""

import re

import numpy as np
import onnx
import pytest

from c_programs import AARCH64, ARMV7, RISCV64, run_main
from support import assert_close, execute, parse, randn

X, W = randn(256, 256), randn(256, 256) / 16
LAYER = "g (float[256,256] x) => (y) { t = MatMul(x, w) y = Tanh(t) }"
STEP = ["--loss=mse", "--optimizer=sgd", "--learning-rate=0"]
CALLS = {
    "run": ([], "net_run(context, x, y)"),
    "step": (STEP, "net_run(context, x, x, &loss, y)"),
    "predict": (STEP, "net_predict(context, x, y)"),
}

# The caller keeps denormals and rounds upwards, which the kernels do not.
HOOK = """
#include <execinfo.h>
#include <fenv.h>
#include <float.h>
static float y[256 * 256], loss;
static void *outside;
static int hooks, faults;
static int is_in_callers_mode(void) {
  volatile float least = FLT_MIN, one = 1;
  return least / 4 > 0 && one + least > one;
}
static int reaches_the_caller(void) {
#ifdef __aarch64__ /* The sysroot has no unwinder, so this follows the frame pointers. */
  void **frame = __builtin_frame_address(0);
  int count = 0;
  for (; frame && frame[1] != outside; frame = frame[0]) ++count;
  /* They are this function's, the hook's, the dispatch's, the body's and the entry's two. */
  return frame && count == 6;
#else
  void *frames[32];
  int count = backtrace(frames, 32);
  while (count > 0 && frames[count - 1] != outside) --count;
  return count > 0;
#endif
}
static void hook(void *pool, void (*task)(void *, int64_t), void *data, int64_t count) {
  ++hooks, (void)pool;
  faults += !reaches_the_caller();
  for (int64_t i = 0; i < count; ++i) {
    faults += !is_in_callers_mode();
    task(data, i);
  }
  faults += !is_in_callers_mode();
}
"""


def compile_layer(path, *flags):
    onnx.save(parse(LAYER, w=W), "m.onnx")
    execute("benday", "compile", "m.onnx", "-o", path, "--threads=2", *flags)


@pytest.mark.parametrize(
    ("call", "path", "target"),
    [(call, "net.o", target) for call in CALLS for target in [(), AARCH64]]
    + [("run", "./net.so", target) for target in [(), AARCH64, ARMV7, RISCV64]],
    ids=str,
)
def test_the_hook_runs_in_the_callers_mode_and_sees_its_stack(call, path, target):
    flags, statement = CALLS[call]
    compile_layer(path, *flags, *target)
    X.tofile("x")
    body = f"""float *x = slurp("x");
        CHECK({statement} == 0);
        spill("nearest", y, sizeof y);
        outside = __builtin_return_address(0);
        #ifdef __arm__ /* A backtrace leaves out the bit that marks Thumb code. */
        outside = (void *)((uintptr_t)outside & ~1u);
        #endif
        net_set_parallel_for(context, hook, &loss);
        fesetround(FE_UPWARD);
        CHECK({statement} == 0 && hooks > 0 && is_in_callers_mode());
        CHECK(faults == 0);
        spill("upward", y, sizeof y);"""
    run_main(body, target, path, definitions=HOOK, options=["-funwind-tables"])
    nearest, upward = (np.fromfile(name, np.float32) for name in ("nearest", "upward"))
    assert_close([nearest], [np.tanh(X @ W).ravel()])
    np.testing.assert_array_equal(upward, nearest)


def test_a_caller_that_traps_on_invalid_operations_is_not_stopped():
    onnx.save(parse("g (float[3] x) => (y) { y = Div(x, x) }"), "m.onnx")
    execute("benday", "compile", "m.onnx", "-o", "net.o")
    body = """float x[3] = {2, 0, 4}, y[3];
        feenableexcept(FE_INVALID);
        CHECK(net_run(context, x, y) == 0 && fegetexcept() == FE_INVALID);
        spill("y", y, sizeof y);"""
    run_main(body, definitions="#include <fenv.h>\nint feenableexcept(int), fegetexcept(void);")
    np.testing.assert_array_equal(np.fromfile("y", np.float32), [1, np.nan, 1])


@pytest.mark.parametrize(
    ("target", "section", "keeps_frames"),
    [
        ("x86_64-linux-gnu", ".eh_frame", False),
        ("x86_64-windows-msvc", ".pdata", False),
        ("x86_64-apple-macos", "__compact_unwind", True),
        ("aarch64-linux-android", ".eh_frame", True),
        ("aarch64-apple-macos", "__compact_unwind", True),
        ("aarch64-apple-ios", "__compact_unwind", True),
        ("aarch64-windows-msvc", ".pdata", True),
    ],
)
def test_every_function_can_be_unwound(target, section, keeps_frames):
    compile_layer("net.o", f"--target={target}", *STEP)
    assert section in execute("llvm-objdump", "--section-headers", "net.o")
    text = execute("benday", "compile", "m.onnx", "--emit=llvm", f"--target={target}", *STEP)
    groups = dict(re.findall(r"^attributes (#\d+) = (.*)", text, re.MULTILINE))
    used = re.findall(r"^define .* (#\d+)", text, re.MULTILINE)
    assert len(used) == text.count("\ndefine ") > 5
    for group in used:
        assert "uwtable" in groups[group]
        assert ('"frame-pointer"' in groups[group]) == keeps_frames
