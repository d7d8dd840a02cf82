"""The process ends cleanly, whatever its daemon threads are doing."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

from support import parse, randn

MODELS = {
    "product": "g (float[n,256] x) => (y) { y = MatMul(x, w) }",
    "carried": "g (float[64,256] x, float[64,256] h) => (y, g) { y = MatMul(x, w) g = Add(h, y) }",
    "parts": "g (float[n,256] x) => (y) { at = NonZero(x) y = Neg(at) }",
}

# What is made first, and what the threads then do again and again.
WORK = {
    "calls": ("f = compile('product')", "f(x)"),
    "calls by name": ("f = compile('product')", "f.run({'x': x})"),
    "converts inputs": ("f = compile('product')", "f([[1] * 256])"),
    "uses the pool": ("f = compile('product', threads=2)", "f(x)"),
    "streams": ("f = compile('carried', carry={'g': 'h'}).stream()", "f(x), f.reset()"),
    "trains": (
        "f = benday.trainer('product.onnx', loss='mse', optimizer=benday.Adam())",
        "f(x, x), f.save_checkpoint('state.npz')",
    ),
    "compiles": ("", "compile('product', shapes={'x': x.shape})"),
    "compiles in a call": ("f = compile('product')", "f(x[: next(rows)])"),
    "runs in parts": ("f = compile('parts')", "f(x[: next(rows)])"),
    "unpickles": ("data = pickle.dumps(compile('carried'))", "pickle.loads(data)"),
}

PRELUDE = """
import itertools, pickle, threading, time, numpy
x, rows = numpy.ones((64, 256), "f"), itertools.cycle(range(1, 64))
def compile(name, **options):
    return benday.compile(f"{name}.onnx", **options)
"""


def assert_ends_cleanly(script):
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=120, check=False
    )
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("work", WORK)
def test_while_daemon_threads_work(work):
    for name, graph in MODELS.items():
        onnx.save(parse(graph, w=randn(256, 256)), f"{name}.onnx")
    setup, step = WORK[work]
    assert_ends_cleanly(f"""import benday {PRELUDE}
{setup}
has_worked = threading.Event()
def work():
    while True:
        {step}
        has_worked.set()
for _ in range(2):
    threading.Thread(target=work, daemon=True).start()
assert has_worked.wait(100)""")


def test_a_long_compile_in_the_thread_that_imported_benday_is_cut_short():
    # Every layer has a kernel of its own, and all of them would take minutes.
    layers = " ".join(
        f"p{i} = Pad(x{i}, wider) t{i} = Erf(p{i}) x{i + 1} = Softmax(t{i})" for i in range(8000)
    )
    model = parse(f"g (float[64,8] x0) => (x8000) {{ {layers} }}", wider=np.array([0, 0, 0, 1]))
    onnx.save(model, "long.onnx")
    assert_ends_cleanly(f"""{PRELUDE}
has_imported = threading.Event()
def work():
    global benday
    import benday
    has_imported.set()
    compile("long")
threading.Thread(target=work, daemon=True).start()
has_imported.wait()
time.sleep(0.5)""")
