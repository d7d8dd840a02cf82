"""Training from C: steps, prediction, the learning rate, and saved state."""

import hashlib
import struct
import zlib
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import benday
from benchmark import workloads
from c_programs import AARCH64, ARMV7, RISCV64, call, results, run_main
from support import assert_close, execute, parse, randn, refusal, run_onnxruntime

W, B = randn(12, 20) / 3, randn(20)
GRAPH = """g (float[n,12] x) => (float[n,20] y) {
    t = MatMul(x, w)  u = Add(t, b)  y = Tanh(u) }"""
X, TARGET = randn(6, 12), randn(6, 20)
LOSS = np.float32(0)
SAVE = """{ static char saved[1 + NET_SAVED_BYTES];
  CHECK(net_save(context, saved + 1) == 0); spill("state.bin", saved + 1, NET_SAVED_BYTES); }"""


def load(path="state.bin", status="NET_SUCCESS"):
    return f"""{{ void *saved = slurp("{path}");
      CHECK(net_load(context, saved, last_size) == {status}); }}"""


def compile_step(*flags, model=None, loss="mse", optimizer="adam", batch=6):
    onnx.save(model or parse(GRAPH, w=W, b=B), "m.onnx")
    step = ["--loss", loss, "--optimizer", optimizer, "--learning-rate", "0.05"]
    shape = [] if model else ["--shape", f"x={batch},12"]
    execute("benday", "compile", "m.onnx", "-o", "net.o", *step, *shape, *flags)


def pytorch_after(rates):
    """The outputs and the weights after a step of Adam for each rate."""
    w, b = (torch.tensor(array, requires_grad=True) for array in (W, B))
    optimizer = torch.optim.Adam([w, b], eps=1e-6)
    for optimizer.param_groups[0]["lr"] in rates:
        optimizer.zero_grad()
        ((torch.tanh(torch.tensor(X) @ w + b) - torch.tensor(TARGET)) ** 2).mean().backward()
        optimizer.step()
    w, b = w.detach().numpy(), b.detach().numpy()
    return np.tanh(X @ w + b), w, b


def step():
    return call("run", [X, TARGET], [LOSS, TARGET])


@pytest.mark.parametrize("target", [AARCH64, ARMV7, RISCV64], ids=str)
def test_a_run_goes_on_from_x86_to_another_cpu_and_to_python(target):
    compile_step()
    predict = call("predict", [X], [TARGET])
    bad_rates = "".join(
        f"CHECK(net_set_learning_rate(context, {rate}) == NET_BAD_LEARNING_RATE);"
        for rate in ("-1", 'atof("nan")', 'atof("inf")')
    )
    slower = "CHECK(net_set_learning_rate(context, 0.01) == 0);"
    run_main(step() + predict + slower + bad_rates + step() + predict + SAVE)
    assert_close(results("predict", [TARGET]), pytorch_after([0.05, 0.01])[:1])

    compile_step(*target, "--threads", "2")
    run_main(load() + step() + predict + SAVE, target)
    y, w, b = pytorch_after([0.05, 0.01, 0.01])
    assert_close(results("predict", [TARGET]), [y])

    benday.convert("m.onnx", "tuned.onnx", state="state.bin")
    assert_close(run_onnxruntime("tuned.onnx", x=X), [y])
    execute("benday", "convert", "m.onnx", "--state", "state.bin", "-o", "same.onnx")
    assert Path("same.onnx").read_bytes() == Path("tuned.onnx").read_bytes()

    adam = benday.Adam({"defaultLearningRate": (1.0, False)})
    trainer = benday.trainer("m.onnx", loss="mse", optimizer=adam)
    trainer.load_checkpoint("state.bin")
    assert_close(list(trainer.weights.values()), [w, b])
    trainer(X, TARGET)
    assert_close(list(trainer.weights.values()), pytorch_after([0.05, 0.01, 0.01, 0.01])[1:])


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("train-lstm", AARCH64),
        ("train-cnn", AARCH64),
        ("train-lstm", ARMV7),
        ("train-cnn", RISCV64),
    ],
)
def test_a_training_workload_on_another_cpu(name, target):
    work = workloads.export(name, Path(), 0.15)
    compile_step(*target, model=onnx.load(f"{name}.onnx"), loss="loss", optimizer="sgd")
    # The loss is the only output, so that is what `predict` gives.
    run_main(
        call("run", work.arrays(), [LOSS]) + call("predict", work.arrays(), [LOSS]) + SAVE, target
    )
    (before,) = work.reference()
    work.module(*work.inputs).backward()
    torch.optim.SGD(work.module.parameters(), 0.05).step()
    assert_close(results("run", [LOSS]) + results("predict", [LOSS]), [before, *work.reference()])
    benday.convert("m.onnx", "tuned.onnx", state="state.bin")
    tuned = {
        t.name: onnx.numpy_helper.to_array(t) for t in onnx.load("tuned.onnx").graph.initializer
    }
    for key, weight in work.module.named_parameters():
        assert_close([tuned[key]], [weight.detach().numpy()])


def version_1(fingerprint, version=1, **arrays):
    """Saved state as docs/saved-state.md describes it. This must never change."""
    data = b"BENDAYST" + struct.pack("<II", version, len(arrays)) + fingerprint
    for name, array in sorted(arrays.items()):
        code = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        data += struct.pack("<I", len(name)) + name.encode()
        data += struct.pack(f"<II{array.ndim}q", code, array.ndim, *array.shape)
    data += b"".join(array.tobytes() for _, array in sorted(arrays.items()))
    return data + struct.pack("<I", zlib.crc32(data))


def test_bytes_of_version_1_load_and_all_others_are_refused():
    compile_step(optimizer="sgd", batch=2)
    fingerprint = hashlib.sha256(Path("m.onnx").read_bytes()).digest()
    state = {"w": -W, "b": 2 * B, "Setting___learningRate": np.float64(0.25)}
    good = version_1(fingerprint, **state)
    flipped = bytearray(good)
    flipped[-40] ^= 1
    bad = {
        "other": (version_1(bytes(32), **state), "FOREIGN_STATE", "not saved from m.onnx"),
        "newer": (version_1(fingerprint, 2, **state), "UNKNOWN_STATE_VERSION", "format 2"),
        "flipped": (flipped, "DAMAGED_STATE", "damaged"),
        "short": (good[:-1], "DAMAGED_STATE", "cut off"),
        "stub": (good[:20], "DAMAGED_STATE", "cut off"),
        "long": (good + b"\0", "DAMAGED_STATE", "damaged"),
        "text": (b"not a saved state at all", "DAMAGED_STATE", "no saved state"),
    }
    Path("good").write_bytes(good)
    Path("adam").write_bytes(version_1(fingerprint, Accl1___w=W, **state))
    loads = load("good") + load("adam", "NET_FOREIGN_STATE")
    for path, (data, status, message) in bad.items():
        Path(path).write_bytes(data)
        loads += load(path, f"NET_{status}")
        assert message in refusal("convert", "m.onnx", "--state", path, "-o", "out.onnx")
    run_main(loads + call("predict", [X[:2]], [TARGET[:2]]) + SAVE)

    expected = [np.tanh(X[:2] @ -W + 2 * B)]
    assert_close(results("predict", expected), expected)
    assert Path("state.bin").read_bytes() == good
    benday.convert("m.onnx", "tuned.onnx", state="good")
    assert_close(run_onnxruntime("tuned.onnx", x=X[:2]), expected)


def test_predict_takes_no_labels_and_has_checks_of_its_own():
    graph = """g (int64[3] ids, float[3,20] wanted) => (float loss, float[3,20] y) {
        e = Gather(w, ids)  y = Add(e, b)  d = Sub(y, wanted)  s = Mul(d, d)
        loss = ReduceSum<keepdims = 0>(s) }"""
    compile_step("--freeze", "b", model=parse(graph, w=W, b=B), loss="loss", optimizer="sgd")
    ids, wanted = np.array([4, 0, 7]), TARGET[:3]
    refused = """{ int64_t ids[3] = {0, 12, 0}; float y[60], loss;
      CHECK(net_run(context, ids, y, &loss, y) == NET_FAILED_CHECK_0);
      CHECK(net_predict(context, ids, y) == NET_FAILED_CHECK_1); }"""
    run_main(
        call("run", [ids, wanted], [LOSS, wanted]) + refused + call("predict", [ids], [wanted])
    )
    assert_close(results("predict", [wanted]), [W[ids] + B - 0.1 * (W[ids] + B - wanted)])


def test_predict_goes_on_from_the_carried_state_and_drops_nothing():
    graph = """g (float[4] x, float[4] old) => (float[4] y, float[4] new) {
        new = Add(old, x)  d = Dropout<ratio = 0.5>(new)  y = Mul(d, w) }"""
    model = parse(graph, w=B[:4])
    model.opset_import[0].version = 10
    compile_step("--carry", "new=old", model=model)
    x = X[0, :4]
    still = "CHECK(net_set_learning_rate(context, 0) == 0);"
    run_main(still + call("run", [x, x], [LOSS, x]) + SAVE + load() + 2 * call("predict", [x], [x]))
    assert_close(results("predict", [x]), [3 * x * B[:4]])
    assert b"old" not in Path("state.bin").read_bytes()


@pytest.mark.parametrize(
    ("flags", "make"),
    [
        ("sgd --momentum 0.9", lambda w: torch.optim.SGD(w, 0.05, 0.9, weight_decay=0.1)),
        ("adam", lambda w: torch.optim.Adam(w, 0.05, eps=1e-6, weight_decay=0.1)),
        ("adamw", lambda w: torch.optim.AdamW(w, 0.05, eps=1e-6, weight_decay=0.1)),
    ],
)
def test_momentum_weight_decay_and_clipping(flags, make):
    optimizer, *more = flags.split()
    compile_step(*more, "--weight-decay", "0.1", "--clip-norm", "0.2", optimizer=optimizer)
    run_main(3 * step() + call("predict", [X], [TARGET]))
    w, b = weights = [torch.tensor(array, requires_grad=True) for array in (W, B)]
    reference = make(weights)
    for _ in range(3):
        reference.zero_grad()
        ((torch.tanh(torch.tensor(X) @ w + b) - torch.tensor(TARGET)) ** 2).mean().backward()
        assert torch.nn.utils.clip_grad_norm_(weights, 0.2) > 0.2
        reference.step()
    expected = [torch.tanh(torch.tensor(X) @ w + b).detach().numpy()]
    assert_close(results("predict", expected), expected)


def test_flags_that_need_another():
    onnx.save(parse(GRAPH, w=W, b=B), "m.onnx")
    start = "compile", "m.onnx", "-o", "net.o", "--shape=x=1,12"
    for flag in "--momentum=0.9", "--clip-norm=1", "--skip-non-finite", "--train=w":
        assert "is for a training step" in refusal(*start, flag)
    adam = "--loss=mse", "--optimizer=adam", "--learning-rate=1"
    assert "--momentum is for --optimizer sgd" in refusal(*start, *adam, "--momentum=0.9")


def test_a_step_that_is_not_finite_has_its_own_status():
    compile_step("--skip-non-finite")
    bad = """{ static char before[NET_SAVED_BYTES], after[NET_SAVED_BYTES];
      float *x = slurp("run-in0"), y[120], loss = 0;
      x[5] = (float)atof("nan");
      CHECK(net_save(context, before) == 0);
      CHECK(net_run(context, x, slurp("run-in1"), &loss, y) == NET_NON_FINITE && loss != loss);
      CHECK(net_save(context, after) == 0 && memcmp(before, after, sizeof after) == 0); }"""
    run_main(step() + bad + call("predict", [X], [TARGET]) + step() + SAVE)
    assert_close(results("predict", [TARGET]), pytorch_after([0.05])[:1])
    compile_step()
    run_main(load() + call("predict", [X], [TARGET]))
    assert_close(results("predict", [TARGET]), pytorch_after([0.05, 0.05])[:1])


def test_predict_and_convert_leave_the_training_mode_of_the_file():
    graph = """g (float[6,20] x) => (float[6,20] y) { on = Constant<value = bool {1}>()
        n, m, v = BatchNormalization<training_mode = 1>(x, scale, bias, mean, var)
        y = Dropout(n, "", on) }"""
    ones = np.ones(20, np.float32)
    compile_step(model=parse(graph, scale=B, bias=-B, mean=0 * ones, var=ones))
    still = "CHECK(net_set_learning_rate(context, 0) == 0);"
    trained = still + call("run", [TARGET, TARGET], [LOSS, TARGET])
    run_main(trained + call("predict", [TARGET], [TARGET]) + SAVE)
    mean, var = 0.1 * TARGET.mean(0), 0.9 + 0.1 * TARGET.var(0)
    expected = [(TARGET - mean) / np.sqrt(var + 1e-5) * B - B]
    assert_close(results("predict", expected), expected)
    benday.convert("m.onnx", "tuned.onnx", state="state.bin")
    assert_close(run_onnxruntime("tuned.onnx", x=TARGET), expected)
