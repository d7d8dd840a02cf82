"""Too little memory or no more threads is an error, after which the process goes on."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from support import execute, parse, randn


def chain(layers, width):
    nodes = " ".join(f"p{i} = MatMul(x{i}, w{i}) x{i + 1} = Tanh(p{i})" for i in range(layers))
    weights = {f"w{i}": randn(width, width, seed=i) / 32 for i in range(layers)}
    return parse(f"g (float[2,{width}] x0) => (x{layers}) {{ {nodes} }}", **weights)


def write_keras():
    import keras

    keras.Sequential([keras.Input((1024,), 2), keras.layers.Dense(4096)]).save("m.h5")
    return "m.h5"


def write_onnx(*sizes):
    onnx.save(chain(*sizes), "m.onnx")
    return "m.onnx"


MODELS = {
    "small": lambda: write_onnx(1, 8),
    "large weights": lambda: write_onnx(4, 2048),
    "many nodes": lambda: write_onnx(600, 8),
    "keras": write_keras,
}

# Each child is given more room, until one has enough. The last to fail then tries again unlimited.
SWEEP = """
import itertools, os, resource, sys, benday, numpy
kind, field = (resource.RLIMIT_DATA, 5) if sys.argv[2] == "data" else (resource.RLIMIT_AS, 0)
def attempt(spare):
    used = int(open("/proc/self/statm").read().split()[field]) * resource.getpagesize()
    resource.setrlimit(kind, (used + (spare << 20), -1))
    try:
        return benday.compile(sys.argv[1])
    except (MemoryError, benday.Error) as error:
        assert "memory" in str(error), error
    finally:
        resource.setrlimit(kind, (-1, -1))
for spare in itertools.count(1, 29):
    if os.fork() == 0:
        os._exit(0 if attempt(spare) else 3)
    print(status := os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
    if status != 3:
        break
model = attempt(spare - 29) or benday.compile(sys.argv[1])
print(model(numpy.zeros(model.inputs[0].shape, "f"))[0].any())
"""


@pytest.mark.parametrize(
    ("model", "limit"), [*((name, "address space") for name in MODELS), ("small", "data")]
)
def test_python_raises_until_there_is_memory_enough(model, limit):
    *refused, last, is_nonzero = execute(
        sys.executable, "-c", SWEEP, MODELS[model](), limit
    ).split()
    assert (set(refused), last, is_nonzero) == ({"3"}, "0", "False")
    assert len(refused) * 29 < 800, "the compile asks for far more than it needs"


@pytest.mark.parametrize(
    "work",
    [
        "benday.compile(data)",
        "(b := benday.Builder()).aiOnnx.relu([b.addInputTensor(benday.TensorInfo('FLOAT', [2]))])",
    ],
    ids=["bytes", "builder"],
)
def test_with_almost_no_memory(work):
    nodes = " ".join(f"x{i + 1} = Neg(x{i})" for i in range(30_000))
    onnx.save(parse(f"g (float[2] x0) => (x30000) {{ {nodes} }}"), "m.onnx")
    script = f"""if True:
        import ctypes, os, resource, benday
        data = open("m.onnx", "rb").read()
        for spare in range(0, 24 << 20, 1 << 17):
            if os.fork() == 0:
                ctypes.CDLL(None).malloc(1024 + (spare >> 13))  # So another allocation fails first.
                used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
                resource.setrlimit(resource.RLIMIT_AS, (used + spare, -1))
                try:
                    {work}
                except MemoryError:
                    os._exit(3)
                os._exit(0)
            print(os.waitstatus_to_exitcode(os.wait()[1]))"""
    assert set(execute(sys.executable, "-c", script).split()) == {"3"}


def limited(limit, *command):
    script = f'ulimit {limit} && exec "$@"'
    return subprocess.run(
        ["bash", "-c", script, "-", *command], capture_output=True, text=True, check=False
    )


@pytest.mark.parametrize(
    "command",
    [
        ["compile", "-o", "net.so"],
        ["compile", "-o", "net.o", "--target", "arm64-apple-macos"],
        ["compile", "-o", "net.s", "--emit", "asm"],
        ["run", "--inputs", "in.npz", "-o", "out.npz"],
    ],
    ids=["library", "mach-o", "text", "run"],
)
def test_the_command_says_that_memory_is_short(command):
    path = write_onnx(2, 1500)
    np.savez("in.npz", x0=randn(2, 1500))
    limits = [f"-v {megabytes << 10}" for megabytes in range(100, 2000, 31)]
    # Under the lowest ones, the system cannot even load the program.
    while limited(limits[0], "benday", "--version").returncode != 0:
        limits.pop(0)
    before = set(Path().iterdir())
    for tries, limit in enumerate(limits):
        result = limited(limit, "benday", command[0], path, *command[1:])
        if result.returncode == 0:
            assert tries > 0
            return
        assert (result.returncode, set(Path().iterdir())) == (1, before), result.stderr
        assert "m.onnx" in result.stderr or "linking" in result.stderr
        assert "memory" in result.stderr
    pytest.fail("no limit was enough")


# No thread can have a stack as large as all that the process may map.
NO_THREADS = f"-s {16 << 20} -v {16 << 20}"


def test_without_threads_a_compile_is_refused():
    path = write_onnx(1, 8)
    result = limited(NO_THREADS, "benday", "compile", path, "-o", "net.so")
    assert result.returncode == 1
    assert "needs a thread" in result.stderr
    script = f"import benday; benday.compile({path!r})"
    result = limited(NO_THREADS, "env", "OPENBLAS_NUM_THREADS=1", sys.executable, "-c", script)
    assert "benday.Error: compiling needs a thread" in result.stderr


def test_without_threads_a_call_runs_on_its_own():
    w = randn(256, 256)
    onnx.save(parse("g (float[64,256] x) => (y) { y = MatMul(x, w) }", w=w), "m.onnx")
    script = """if True:
        import ctypes, os, benday, numpy
        model = benday.compile("m.onnx", threads=2)
        libc, attributes = ctypes.CDLL(None), ctypes.create_string_buffer(256)
        libc.pthread_attr_init(attributes)
        libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(1 << 60))
        libc.pthread_setattr_default_np(attributes)
        before = set(os.listdir("/proc/self/task"))
        numpy.save("y.npy", model(numpy.eye(64, 256, dtype="f"))[0])
        print(set(os.listdir("/proc/self/task")) <= before)"""
    assert execute(sys.executable, "-c", script) == "True\n"
    np.testing.assert_array_equal(np.load("y.npy"), w[:64])
