"""The C++ interface, from a separate CMake project that finds an installed benday."""

import os
import re
import shutil
from pathlib import Path

import keras
import numpy as np
import onnx
import pytest

import benday
import tflite_files
from ncnn_files import Net, flagged
from support import ROOT, assert_close, execute, parse, randn, run_onnxruntime


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """It is moved after the install, as a package is."""
    folder = tmp_path_factory.mktemp("installed")
    execute("cmake", "--install", ROOT / "build", "--prefix", folder / "staged")
    return (folder / "staged").rename(folder / "prefix")


def build_app(build, *options):
    execute("cmake", "-S", Path(__file__).parent / "app", "-B", build, *options)
    execute("cmake", "--build", build)
    return lambda *arguments: execute(
        "env", "-i", "BENDAY_CACHE_BYTES=0", build / "app", *arguments
    )


@pytest.fixture(scope="module")
def plain_app(prefix):
    # The system's compiler is older than the toolchain's, as a user's may be.
    compiler = shutil.which("c++", path=os.defpath) or os.environ["CXX"]
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_CXX_COMPILER={compiler}"]
    return build_app(prefix.parent / "plain", *options)


@pytest.fixture(scope="module")
def sanitized_app(prefix):
    """AddressSanitizer takes over the whole process's heap. So it sees the library's bad frees,
    leaks and overlong copies too, though only the program's own loads and stores."""
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_CXX_FLAGS=-fsanitize=address"]
    return build_app(prefix.parent / "sanitized", *options)


@pytest.fixture(params=["plain_app", "sanitized_app"])
def app(request):
    return request.getfixturevalue(request.param)


def numbers(output):
    return [np.array(output.split(), np.float32)]


def save(graph, **weights):
    onnx.save(parse(graph, **weights), "m.onnx")
    return "m.onnx"


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape) / 8


def test_what_is_installed(prefix):
    assert [path.name for path in prefix.rglob("*.h")] == ["Network.h"]
    assert execute("env", "-i", prefix / "bin" / "benday", "--version").startswith("benday ")
    assert sum(path.stat().st_size for path in prefix.rglob("*")) < 200e6
    for package, words in ("mlir", "LLVM Exceptions"), ("hdf5", "HDF Group"):
        texts = (prefix / "share/doc/benday/licenses" / package).rglob("*")
        assert any(words in path.read_text() for path in texts if path.is_file())


def test_nothing_is_loaded_from_the_toolchain(prefix, plain_app):
    for program in prefix / "bin/benday", prefix.parent / "plain/app":
        needs = execute("env", "-i", "/usr/bin/ldd", program)
        assert os.environ["CONDA_PREFIX"] not in needs
        assert "not found" not in needs
        (library,) = re.findall(r"libstdc\+\+\S* => (\S+)", needs)
        assert not Path(library).is_relative_to(prefix)


def exported_by(*libraries):
    flags = "--dynamic", "--defined-only", "--format=just-symbols"
    lines = (line for path in libraries for line in execute("llvm-nm", *flags, path).split())
    return {line.partition("@")[0] for line in lines}


def test_a_program_keeps_its_own_llvm_and_protobuf(prefix):
    toolchain = Path(os.environ["CONDA_PREFIX"], "lib")
    names = "LLVM", "MLIR", "onnx", "protobuf", "hdf5", "zip", "z"
    others = [min(toolchain.glob(f"lib{name}.so*")) for name in names]
    theirs = exported_by(*others) - exported_by(toolchain / "libstdc++.so.6")
    assert len(theirs) > 10000
    assert not theirs & exported_by(*prefix.rglob("*.so*"))

    # Nor does benday call the program's: each of these is a trap, and comes first.
    theirs -= {"_init", "_fini"}  # The loader itself runs a library's functions of these names.
    labels = "".join(f'.globl "{name}"\n"{name}":\n' for name in theirs if name.isidentifier())
    Path("traps.s").write_text(f".text\n{labels}ud2\n")
    execute("clang", "-shared", "-nostdlib", "-fuse-ld=lld", "traps.s", "-o", "traps.so")
    keras.Sequential([keras.Input((16,), 2), keras.layers.Dense(8, "tanh")]).save("m.keras")
    for target in "x86_64-linux-gnu", "aarch64-linux-gnu", "armv7-linux-gnueabihf", "wasm32":
        name = "m.wasm" if target == "wasm32" else "m.so"
        arguments = "compile", "m.keras", "--target", target, "-o", name
        execute("benday", *arguments)
        expected = Path(name).read_bytes()
        Path(name).unlink()
        execute("env", "-i", "LD_PRELOAD=./traps.so", prefix / "bin/benday", *arguments)
        assert Path(name).read_bytes() == expected


def test_bytes_into_one_sample(app):
    path = save("g (float[n,2,4,5] x) => (float y) { y = Conv(x, w) }", w=randn(3, 2, 3, 3))
    (y,) = run_onnxruntime(path, x=200 + 8 * ramp(1, 2, 4, 5))
    assert_close(numbers(app("bytes", path)), [y.ravel()])


def test_streams_of_a_carried_pair(app):
    path = save("""g (float[n,3] x, float[2,n,3] state) => (float y, float next) {
        next = Add(state, x) y = Neg(next) }""")
    once = -np.tile(ramp(3), 2)
    expected = np.concatenate([once, once, 2 * once, once, 2 * once])
    assert_close(numbers(app("carried pair", path)), [expected])


def test_streams_of_a_recurrent_layer(app):
    net = Net()
    net.add("RNN 0=4 1=12", (2, 3), weights=[flagged(12), flagged(4), flagged(16)])
    first, second = net.expected({"in0": np.tile(ramp(2, 3), (2, 1))})[0].reshape(2, -1)
    expected = np.concatenate([first, first, second, first, second])
    assert_close(numbers(app("carried layers", "net.param")), [expected])


def test_a_stream_that_lags(app):
    path = save("""g (float[1,1,4] x) => (float y) {
        w = Constant<value = float[1,1,3] {0, 0, 1}>() y = Conv(x, w) }""")
    assert_close(numbers(app("delay", path)), [np.float32([0, 0, *ramp(4)[2:], 2])])


def test_each_run_and_each_stream_draws_other_random_numbers(app):
    path = save("g (float[4] x) => (float y) { y = RandomNormalLike(x) }")
    (drawn,) = numbers(app("random numbers", path))
    assert len(set(drawn)) == drawn.size == 32
    np.testing.assert_array_equal(numbers(app("random numbers", path))[0], drawn)
    in_python = benday.compile(path, seed=7)
    np.testing.assert_array_equal(drawn[:8], np.ravel([in_python(ramp(4)) for _ in range(2)]))


def test_settings_and_compiling_again(app):
    path = save("""g (float[n,4] x, int64[2] sizes, float[n,4] z) => (float y) {
        sum = Add(x, z) y = Reshape(sum, sizes) }""")
    expected = [*ramp(4) + 1, 2, 2, 1, 4, *ramp(12) + 1, 2, 2, 3, 4]
    assert_close(numbers(app("settings", path)), [np.array(expected, np.float32)])


def test_sizes_from_the_caller_and_from_the_data(app):
    path = save("""g (float[n,columns] x) => (float y) {
        half = Constant<value_float = 0.5>() shape = Constant<value_ints = [-1]>()
        flat = Reshape(x, shape) large = Greater(flat, half) y = Compress(flat, large) }""")
    results, *messages = app("sizes", path).splitlines()
    expected = [*ramp(24)[5:], 6, 19, 1, 2, 0, 1, *ramp(8)[5:], 4, 3, 1]
    assert_close(numbers(results), [np.array(expected, np.float32)])
    causes = ['"rows" cannot be 5', 'no size "row"', "a number from 1", "such as steps:512"]
    for message, cause in zip(messages, causes, strict=True):
        assert cause in message


def test_mistakes_are_refused_and_leave_the_network_whole(app):
    path = save("""g (float[n,m] x, int64[1] sizes, int64[1] index) => (float y) {
        flat = Squeeze(x, sizes) y = Gather(flat, index) }""")
    causes = [
        "absent.onnx: cannot read",
        "call compile() first",
        "no input 7",
        'no input "q"',
        "cannot have the shape [-1]",
        "at least 1",
        "is int64 [1], but its constant is 1 of float32",
        '"x" open as [1, ?]; give it with setInputShape',
        '"sizes"; fix them with setConstant',
        "no output 1",
        'no input "sizes"',
        "holds int64, not float32",
        "none at 4",
        "out of range",
        'no tensor "absent"',
        "moved from",
        "0.375",
    ]
    for line, cause in zip(app("mistakes", path).splitlines(), causes, strict=True):
        assert cause in line


PRODUCT = "g (float[1,1024] x) => (float y) { y = MatMul(x, w) }"


def test_code_is_unmapped_with_the_last_network_that_uses_it(app):
    path = save(PRODUCT, w=randn(1024, 8))
    before, one, recompiled, shared, after = map(int, app("lifetimes", path).split())
    assert before == after == 0
    assert one == recompiled == shared > 0


def test_a_compile_throws_until_there_is_memory_enough(plain_app):
    w = randn(1024, 4096)
    refused, _, y = plain_app("short of memory", save(PRODUCT, w=w)).rpartition("short")
    assert refused
    assert_close(numbers(y), [ramp(1024) @ w])


def test_the_program_ends_while_other_threads_run_and_compile(plain_app):
    assert plain_app("exit while busy", save(PRODUCT, w=randn(1024, 512))) == ""


def test_the_scale_of_an_input_of_a_tflite_signature(plain_app):
    net = tflite_files.Net("int8")
    second = tflite_files.Graph(net)
    x = second.input(3, scheme=(0.25, -3))
    second.output(y := second.op("DEQUANTIZE", x, dtype="float32"))
    net.sign("second", second, {"x": x}, {"y": y})
    assert plain_app("quantization", net.save(), "second") == "0.25 -3 0"
