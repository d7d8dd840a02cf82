"""Pickles, forks, and the memory of models that are dropped."""

import copy
import pickle
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import benday
from support import ROOT, assert_close, execute, parse, randn

X, W = randn(3, 16), randn(16, 8)
PRODUCT = "g (float[n,16] x) => (y) { y = MatMul(x, w) }"


def again(thing):
    return pickle.loads(pickle.dumps(thing))


def test_a_pickle_needs_no_file_and_keeps_the_options():
    graph = "g (float[n,16] x, float k) => (y) { t = MatMul(x, w)  u = Mul(t, k)  y = Neg(u) }"
    onnx.save(parse(graph, w=W), "m.onnx", save_as_external_data=True, size_threshold=0)
    options = {"shapes": {"x": ("n:4", 16)}, "constants": {"k": 2}, "outputs": ["u"]}
    model = benday.compile("m.onnx", **options)
    data = pickle.dumps(model)
    for path in Path().iterdir():
        path.unlink()
    restored = pickle.loads(data)
    assert (restored.inputs, restored.outputs) == (model.inputs, model.outputs)
    assert_close(restored(X), [2 * X @ W])
    with pytest.raises(benday.Error, match="damaged"):
        pickle.loads(data.replace(W.tobytes(), (-W).tobytes()))


def test_a_pickled_ncnn_model_takes_new_shapes():
    Path("m.param").write_text("7767517\n2 2\nInput x 0 1 x\nInnerProduct f 1 1 x y 0=8 2=128\n")
    Path("m.bin").write_bytes(bytes(4) + W.T.tobytes())
    model = benday.compile("m.param")
    Path("m.bin").unlink()
    restored = again(model)
    assert_close(restored(X) + restored(X[0]), [X @ W, X[0] @ W])


@pytest.mark.parametrize("duplicate", [again, copy.deepcopy])
def test_streams_and_trainers_go_on(duplicate):
    graph = "g (float[2] x, float[2] old) => (y, new) { new = Add(old, x)  y = Neg(new) }"
    stream = benday.compile(parse(graph), carry={"new": "old"}).stream()
    stream([1, 2])
    twin = duplicate(stream)
    assert [each([1, 2])[0].tolist() for each in (twin, twin, stream)] == [
        [-2, -4],
        [-3, -6],
        [-2, -4],
    ]

    adam = benday.Adam(clip_norm_settings=[benday.ClipNormSettings.clipAllWeights(0.1)])
    adam.insertSpecific("w", {"beta1": (0.5, False)})
    trainer = benday.trainer(parse(PRODUCT, w=W), loss="mse", optimizer=adam)
    trainer(X, X[:, :8])
    twin = duplicate(trainer)
    assert isinstance(twin, benday.Trainer)
    assert twin.fit([(-X, X[:, :8])], 2) == trainer.fit([(-X, X[:, :8])], 2)
    np.testing.assert_array_equal(twin.weights["w"], trainer.weights["w"])


def test_a_pickle_of_format_1():
    trainer = pickle.loads((ROOT / "test/Storage/Inputs/trainer-format-1.pickle").read_bytes())
    # It holds y = x * w, with w at 3, and SGD at the rate 0.25.
    assert [array.item() for array in trainer([1], [1])] == [4, 3]
    assert trainer.weights["w"] == 2


def test_a_fork_while_other_threads_call_and_compile():
    onnx.save(parse(PRODUCT, w=W), "m.onnx")
    script = """if True:
        import itertools, os, signal, threading, time, benday, numpy as np
        model = benday.compile("m.onnx")
        (y,) = model(np.ones((1, 16)))
        is_over = False
        def call(sizes):
            for rows in itertools.takewhile(lambda _: not is_over, sizes):
                model(np.ones((rows, 16), np.float32))
        threads = [threading.Thread(target=call, args=[sizes])
                   for sizes in (itertools.repeat(1), itertools.count(3))]
        for thread in threads:
            thread.start()
        for _ in range(5):
            time.sleep(0.02)
            if os.fork() == 0:
                signal.alarm(60)
                os._exit(0 if np.allclose(model(np.ones((2, 16)))[0], y, atol=1e-5) else 1)
            print(os.wait()[1])
        is_over = True
        for thread in threads:
            thread.join()"""
    assert execute(sys.executable, "-c", script).split() == ["0"] * 5


@pytest.mark.parametrize("count", [40, pytest.param(1000, marks=pytest.mark.packaging)])
def test_dropped_models_leave_nothing_behind(count):
    onnx.save(parse(PRODUCT, w=W), "m.onnx")
    script = f"""if True:
        import ctypes, os, benday, numpy as np
        def use(count):
            for index in range(count):
                benday.compile("m.onnx", constants={{"x": np.full((1, 16), index)}})()
            ctypes.CDLL(None).malloc_trim(0)
            pages = int(open("/proc/self/statm").read().split()[1])
            return pages, len(open("/proc/self/maps").readlines()), len(os.listdir("/proc/self/fd"))
        before = use(15)
        print(*np.subtract(use({count}), before))"""
    pages, mappings, descriptors = map(int, execute(sys.executable, "-c", script).split())
    assert pages < 128
    assert mappings < 5
    assert descriptors == 0


def test_a_compile_leaves_the_signals_alone_and_needs_no_temporary_folder():
    onnx.save(parse(PRODUCT, w=W), "m.onnx")
    script = """if True:
        import os, signal, benday, numpy as np
        signal.signal(signal.SIGUSR1, lambda *_: print("heard"))
        def caught():
            mask = open("/proc/self/status").read().split("SigCgt:")[1].split()[0]
            return int(mask, 16) % 2**31  # The higher ones are libc's own.
        before = caught()
        benday.compile("m.onnx")(np.ones((1, 16)))
        os.kill(os.getpid(), signal.SIGUSR1)
        print(caught() == before)"""
    assert execute("env", "TMPDIR=/absent", sys.executable, "-c", script) == "heard\nTrue\n"


@pytest.mark.parametrize(
    ("rows", "start"),
    [
        ("64", "x0 = Identity(x)"),
        ("n", "x0 = Identity(x)"),
        ("64", "at = NonZero(x) x0 = Cast<to = 1>(at)"),
    ],
    ids=["in compile", "in the first call", "in parts"],
)
def test_ctrl_c_ends_a_long_compile(rows, start):
    # Every layer has a kernel of its own, and all of them would take minutes.
    layers = " ".join(
        f"p{i} = Pad(x{i}, wider) t{i} = Erf(p{i}) x{i + 1} = Softmax(t{i})" for i in range(4000)
    )
    source = parse(
        f"g (float[{rows},8] x) => (x4000) {{ {start} {layers} }}", wider=np.array([0, 0, 0, 1])
    )
    onnx.save(source, "long.onnx")
    onnx.save(parse(PRODUCT, w=W), "short.onnx")
    program = """if True:
        import signal, threading, time, numpy, benday
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
        try:
            benday.compile("long.onnx")(numpy.ones((64, 8), "f"))
        except KeyboardInterrupt:
            (y,) = benday.compile("short.onnx")(numpy.ones((3, 16), "f"))
            print(time.process_time(), *y.shape)"""
    seconds, *shape = execute(sys.executable, "-c", program).split()
    assert float(seconds) < 30, "the compile went on to its end"
    assert shape == ["3", "8"]
