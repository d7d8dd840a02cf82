"""Code for several x86 CPUs in one object, here and on older CPUs under qemu."""

import os
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

from c_programs import HOST_FLAGS, build_main, call, results, system_program
from guarded_object import GuardedObject
from random_graph import RandomGraph
from support import assert_close, execute, parse, randn, refusal, run_onnxruntime

LEVELS = "--cpu=x86-64-v2,x86-64-v4,x86-64-v3"
CPUS = ["Nehalem", "Haswell", "host"]
LAYER = "g (float[n,40] x) => (y) { t = MatMul(x, w)  y = Tanh(t) }"
X, W = randn(7, 40), randn(40, 72) / 6
PREPARED = "static char prepared[NET_PREPARED_BYTES] __attribute__((aligned(64)));"


def on(cpu):
    return [] if cpu == "host" else [system_program("qemu-x86_64", "qemu-user"), "-cpu", cpu]


def compile_levels(model, *flags, path="net.o"):
    onnx.save(model, "m.onnx")
    execute("benday", "compile", "m.onnx", "-o", path, LEVELS, *flags)


def run_on(cpu, body, **options):
    return execute(*on(cpu), *build_main(body, **options))


@pytest.mark.parametrize("cpu", CPUS)
def test_init_picks_the_best_level_that_runs(cpu):
    """The hook is given a task, whose name ends with its level."""
    w, x = randn(256, 256) / 16, randn(64, 256)
    compile_levels(parse(LAYER.replace("n,40", "64,256"), w=w), "--threads=2")
    hook = """static void hook(void *pool, void (*task)(void *, int64_t), void *data, int64_t n) {
        printf("%ld ", (long)((intptr_t)task - (intptr_t)net_init)), (void)pool;
        while (n--) task(data, n); }"""
    expected = [np.tanh(x @ w)]
    body = "net_set_parallel_for(context, hook, 0);" + call("run", [x], expected)
    distances = run_on(cpu, body, definitions=hook).split()
    assert_close(results("run", expected), expected)
    symbols = [line.split() for line in execute("llvm-nm", "-P", "main").splitlines()]
    names = {int(address, 16): name for name, _, address, _ in symbols}
    start = next(address for address, name in names.items() if name == "net_init")
    best = "v4" if "avx512vl" in HOST_FLAGS else "v3" if "avx2" in HOST_FLAGS else "v2"
    level = {"Nehalem": "v2", "Haswell": "v3", "host": best}[cpu]
    assert {names[start + int(distance)][-2:] for distance in distances} == {level}


def test_a_cpu_below_all_levels():
    compile_levels(parse(LAYER, w=W), "--shape=x=7,40", "--loadable-weights")
    Path("main.c").write_text(f"""#include "net.h"
        static char context[NET_CONTEXT_BYTES] __attribute__((aligned(64))); {PREPARED}
        int main(void) {{
          return net_init(context + 1) != NET_BAD_CONTEXT || net_init(0) != NET_BAD_CONTEXT ||
              net_init(context) != NET_UNSUPPORTED_CPU || net_run(0, 0, 0) != NET_BAD_CONTEXT ||
              net_run(context, 0, 0) != NET_BAD_CONTEXT ||
              net_prepare(prepared, 0) != NET_UNSUPPORTED_CPU;
        }}""")
    execute(os.environ["CC"], "main.c", "net.o", "-lm", "-o", "main")
    execute(*on("Conroe"), "./main")


def test_the_header_differs_only_in_sizes_that_cover_all_levels():
    graph = """g (float[n,40] x, float[1,72] h, int64[2] i) => (y, z) {
        t = MatMul(x, w)  s = Softmax(t)  m = ReduceMean<axes = [0]>(s)  y = Add(m, h)
        z = Gather(s, i) }"""
    onnx.save(parse(graph, w=W), "m.onnx")

    def header(cpu):
        execute("benday", "compile", "m.onnx", "-o", "net.o", "--bound=n=50", "--carry=y=h", cpu)
        before, size, after = re.split(r"CONTEXT_BYTES (\d+)", Path("net.h").read_text())
        return before + after, int(size)

    texts, sizes = zip(*(header(f"--cpu=x86-64-v{level}") for level in (2, 3, 4)), strict=True)
    assert header(LEVELS) == (texts[0], max(sizes))
    X.tofile("x")
    body = """float *x = slurp("x"), z[2 * 72]; int64_t i[] = {6, 0};
        CHECK(net_run(context, 51, x, i, z) == NET_BAD_EXTENT);
        CHECK(net_run(context, 6, x, i, z) >= NET_FAILED_CHECK_0);
        CHECK(net_run(context, 7, x, i, z) == 0 && net_output_size(context, 0, 1) == 72);
        net_reset(context);
        CHECK(net_run(context, 7, x, i, z) == 0 && net_run(context, 7, x, i, z) == 0);
        spill("h", context + NET_OFFSET_H, 72 * sizeof(float));"""
    mean = torch.tensor(X @ W).softmax(1).mean(0).numpy()
    for cpu in CPUS:
        run_on(cpu, body)
        assert_close([np.fromfile("h", np.float32)], [2 * mean])


def test_training_goes_on_from_one_level_to_the_next():
    step = ["--loss=mse", "--optimizer=sgd", "--learning-rate=0.1", "--shape=x=7,40"]
    compile_levels(parse(LAYER, w=W), *step, path="net.so")
    w, target = torch.tensor(W, requires_grad=True), randn(7, 72)
    load = ""
    for cpu in CPUS:
        body = load or "CHECK(net_set_learning_rate(context, 0.5) == 0);"
        body += call("run", [X, target], [np.float32(0), target]) + call("predict", [X], [target])
        body += """static char saved[NET_SAVED_BYTES]; CHECK(net_save(context, saved) == 0);
            spill("state", saved, sizeof saved);"""
        run_on(cpu, body, library="./net.so")
        load = 'void *old = slurp("state"); CHECK(net_load(context, old, last_size) == 0);'
        loss = ((torch.tensor(X) @ w).tanh() - torch.tensor(target)).square().mean()
        w = w - 0.5 * torch.autograd.grad(loss, w)[0]
        assert_close(results("predict", [target]), [np.tanh(X @ w.detach().numpy())])


@pytest.mark.parametrize("flags", [[], ["--loadable-weights"]], ids=str)
def test_a_stream_goes_on_from_one_level_to_the_next(flags):
    graph = """g (float[1,16,steps] x) => (y) {
        a = Conv<pads = [2, 0]>(x, w)  b = Tanh(a)
        y = Conv<pads = [18, 0], dilations = [9]>(b, w) }"""
    model, x = parse(graph, w=randn(16, 16, 3) / 7), randn(1, 16, 36)
    compile_levels(model, "--stream", "--shape=x=1,16,12", *flags)
    (whole,) = run_onnxruntime(model, x=x)
    load = ""
    for cpu, block, y in zip(CPUS, np.split(x, 3, 2), np.split(whole, 3, 2), strict=True):
        save = """static char saved[NET_SAVED_BYTES]; CHECK(net_save_state(context, saved) == 0);
            spill("state", saved, sizeof saved);"""
        run_on(cpu, load + call("run", [block], [y]) + save)
        load = 'void *old = slurp("state"); CHECK(net_load_state(context, old, last_size) == 0);'
        assert_close(results("run", [y]), [y])


@pytest.mark.parametrize("columns", [1000, 7000])
def test_loadable_weights_are_there_once(columns):
    """The larger ones are filled in after code generation."""
    own, other = (randn(40, columns, seed=seed) / 6 for seed in (0, 1))
    compile_levels(parse(LAYER, w=own), "--shape=x=7,40", "--loadable-weights")
    assert own.nbytes < Path("net.o").stat().st_size < own.nbytes + 60_000
    other.tofile("w")
    swap = """const void *list[] = {slurp("w")};
        CHECK(net_prepare(prepared, list) == 0 && net_set_weights(context, prepared) == 0);"""
    back = "CHECK(net_set_weights(context, NULL) == 0);"
    for body, w in ("(void)prepared;", own), (swap, other), (swap + back, own):
        command = build_main(body + call("run", [X], [X @ w]), definitions=PREPARED)
        for cpu in CPUS:
            execute(*on(cpu), *command)
            assert_close(results("run", [X @ w]), [np.tanh(X @ w)])


def test_equal_constants_are_shared():
    table, picks = randn(5000, 64), np.array([4999, 0, 17])
    compile_levels(parse("g (int64[3] i) => (y) { y = Gather(table, i) }", table=table))
    assert Path("net.o").stat().st_size < 1.1 * table.nbytes
    for cpu in CPUS:
        run_on(cpu, call("run", [picks], [table[picks]]))
        np.testing.assert_array_equal(results("run", [table[picks]]), [table[picks]])


@pytest.mark.parametrize("seed", range(600, 604))
def test_random_graphs_stay_within_their_tensors(seed):
    graph = RandomGraph(seed)
    onnx.save(graph.model, "net.onnx")
    net = GuardedObject("net.onnx", LEVELS, *["--loadable-weights"] * (seed % 2))
    status, outputs = net.call([], list(graph.inputs.values()), at_end=True)
    assert status == 0
    graph.check(outputs)


@pytest.mark.parametrize("target", ["x86_64-windows-msvc", "x86_64-apple-macos"])
def test_other_systems(target):
    compile_levels(parse(LAYER, w=W), "--shape=x=7,40", "--loadable-weights", f"--target={target}")
    symbols = [line.split()[:2] for line in execute("llvm-nm", "-Pg", "net.o").splitlines()]
    declared = re.findall(r"^\w+ (net_\w+)\(", Path("net.h").read_text(), re.MULTILINE)
    assert {name.lstrip("_") for name, kind in symbols if kind == "T"} == set(declared)
    functions = re.findall(
        r"<(\S+)>:\n(.*?)\n\n", execute("llvm-objdump", "-d", "net.o"), re.DOTALL
    )
    wide = {name[-2:] for name, code in functions if "%zmm" in code}
    assert wide == {"v4"}
    assert {name[-2:] for name, code in functions if "\tv" in code} == {"v3", "v4"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--cpu=x86-64-v2,"], "an empty name"),
        (["--cpu=x86-64-v2,native"], '"native"; name each'),
        (["--cpu=x86-64-v3,x86-64-v3"], "have the same instructions"),
        (["--cpu=nehalem,x86-64-v2"], "nehalem and x86-64-v2 have the same instructions"),
        (["--cpu=x86-64-v2,cortex-a53"], 'no CPU "cortex-a53"'),
        (["--cpu=generic,cortex-a76", "--target=aarch64-linux-gnu"], "only code for x86-64"),
        ([LEVELS, "--emit=linalg"], "give --cpu one name"),
    ],
)
def test_lists_that_make_no_sense(flags, message):
    onnx.save(parse("g (float[2] x) => (y) { y = Neg(x) }"), "m.onnx")
    assert message in refusal("compile", "m.onnx", "-o", "net.o", *flags)
