"""Objects for Windows, linked by mingw and run under wine. BENDAY_WINE=1 turns these on."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

from benchmark import workloads
from c_programs import WINDOWS, call, results, run_main, run_object
from support import assert_close, execute, parse, randn

pytestmark = pytest.mark.skipif(not os.environ.get("BENDAY_WINE"), reason="set BENDAY_WINE=1")
LEVELS = "--cpu=x86-64-v2,x86-64-v3,x86-64-v4"


@pytest.fixture(autouse=True)
def _own_prefix(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("WINEPREFIX", str(tmp_path_factory.getbasetemp() / "wine"))
    monkeypatch.setenv("WINEDEBUG", "-all")


@pytest.mark.parametrize("cpu", ["--cpu=x86-64-v2", LEVELS])
@pytest.mark.parametrize("name", workloads.GROUPS["small"])
def test_small_workloads(name, cpu):
    work = workloads.export(name, Path())
    expected = work.reference()
    assert_close(run_object(f"{name}.onnx", [*WINDOWS, cpu], work.arrays(), expected), expected)


@pytest.mark.parametrize("target", ["x86_64-windows-msvc", "x86_64-windows-gnu"])
def test_training_on_threads_with_saved_state(target):
    x, w, wanted = randn(64, 256), randn(256, 256) / 16, randn(64, 256, seed=1)
    onnx.save(parse("g (float[64,256] x) => (y) { t = MatMul(x, w) y = Sin(t) }", w=w), "m.onnx")
    flags = ["--target", target, LEVELS, "--threads=2"]
    step = ["--loss=mse", "--optimizer=sgd", "--learning-rate=9"]
    execute("benday", "compile", "m.onnx", "-o", "net.o", *flags, *step)
    hook = """static int hooks;
        static void hook(void *pool, void (*task)(void *, int64_t), void *data, int64_t count) {
          for (++hooks, (void)pool; count--;) task(data, count); }"""
    restart = """static char saved[NET_SAVED_BYTES];
        CHECK(hooks > 0 && net_save(context, saved) == 0 && net_init(context) == 0);
        CHECK(net_load(context, saved, sizeof saved) == 0);"""
    body = "net_set_parallel_for(context, hook, 0);" + call("run", [x, wanted], [w[0, 0], wanted])
    run_main(body + restart + call("predict", [x], [wanted]), WINDOWS, definitions=hook)
    w = torch.tensor(w, requires_grad=True)
    ((torch.tensor(x) @ w).sin() - torch.tensor(wanted)).square().mean().backward()
    assert_close(results("predict", [wanted]), [np.sin(x @ (w - 9 * w.grad).detach().numpy())])
