import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import benday
from support import ROOT, assert_close, execute, parse, randn

W = randn(256, 384)
LAYER = parse("g (float[n,256] x) => (float[n,384] y) { t = MatMul(x, w)  y = Relu(t) }", w=W)


def test_thread_pool():
    sources = ROOT / "test/Runtime/thread_pool.cpp", ROOT / "lib/Runtime/ThreadPool.cpp"
    flags = "-std=c++20", "-O2", "-pthread", f"-I{ROOT}/include"
    execute(os.environ["CXX"], *flags, *sources, "-o", "pool")
    execute("./pool")


@pytest.mark.parametrize("threads", [1, 2, 3, 16])
def test_many_callers_share_a_model(threads):
    model = benday.compile(LAYER, threads=threads)

    def call_repeatedly(seed):
        x = randn(40 + seed % 2, 256, seed=seed)
        expected = [np.maximum(x @ W, 0)]
        for _ in range(30):
            assert_close(model(x), expected)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(call_repeatedly, range(6)))


def test_a_forked_child_calls_and_compiles():
    onnx.save(LAYER, "net.onnx")
    script = """if True:
        import os, signal, benday, numpy as np
        model = benday.compile("net.onnx", threads=2)
        x = np.ones((64, 256), np.float32)
        (y,) = model(x)
        if os.fork() == 0:
            signal.alarm(120)
            same = np.array_equal(model(x)[0], y) and np.allclose(model(x[:9])[0], y[:9], atol=1e-3)
            os._exit(0 if same else 1)
        print(os.wait()[1])"""
    assert execute(sys.executable, "-c", script) == "0\n"


def test_each_model_keeps_its_own_code_and_no_descriptor():
    def scaler(factor):
        model = parse("g (float[2] x) => (float[2] y) { y = Mul(x, w) }", w=np.float32(factor))
        return benday.compile(model)

    models = [scaler(0)]
    descriptors = len(os.listdir("/proc/self/fd"))
    models += [scaler(factor) for factor in range(1, 12)]
    assert len(os.listdir("/proc/self/fd")) == descriptors
    assert [model(np.ones(2, np.float32))[0][0] for model in models] == list(range(12))


def test_calls_leak_nothing():
    model = benday.compile(LAYER)
    x = randn(1, 256)
    model(x)
    references = sys.getrefcount(x)
    blocks = sys.getallocatedblocks()
    for _ in range(5000):
        model(x)
        model.run({"x": x})
    assert sys.getrefcount(x) == references
    assert sys.getallocatedblocks() - blocks < 500
