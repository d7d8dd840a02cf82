"""The printed IR holds all that a pass needs."""

import re
import subprocess
from pathlib import Path

import onnx
import pytest

from benchmark import workloads
from support import execute, parse, randn

CPU = "x86-64-v3"
TRAINING = ["--loss=mse", "--optimizer=adam", "--learning-rate=0.01", "--skip-non-finite"]
GRAPHS = {
    "winograd": lambda: parse(
        "g (float[1,64,28,28] x) => (y) { y = Conv<pads=[1,1,1,1]>(x, w) }", w=randn(64, 64, 3, 3)
    ),
    "causal": lambda: parse(
        "g (float[1,4,steps] x) => (y) { y = Conv<pads=[2,0]>(x, w) }", w=randn(8, 4, 3)
    ),
    "cell": lambda: parse(
        "g (float[2,16] x, float[2,16] h) => (y, next) { s = MatMul(h, w) next = Add(s, x) "
        "y = Tanh(next) }",
        w=randn(16, 16),
    ),
    "lookup": lambda: parse("g (int64[5] i) => (y) { y = Gather(w, i) }", w=randn(30, 16)),
}
CASES = [
    ("winograd", ["--uint8=x"]),
    ("causal", ["--shape=x=1,4,steps:32", "--carry-all"]),
    ("cell", ["--carry=next=h"]),
    ("lookup", TRAINING),
    ("bilstm-batch", ["--threads=2"]),
    ("gru-step", []),
    ("encoder", ["--threads=2"]),
]


def write_model(name):
    if name in GRAPHS:
        onnx.save(GRAPHS[name](), f"{name}.onnx")
    else:
        workloads.export(name, Path(), 0.25)


def compile_model(name, *flags):
    return execute("benday", "compile", f"{name}.onnx", f"--cpu={CPU}", *flags)


@pytest.mark.parametrize(("name", "flags"), CASES)
def test_parsing_after_every_pass_gives_the_same_object(name, flags, monkeypatch):
    write_model(name)
    objects = []
    for mode in ["0", "text"]:
        monkeypatch.setenv("BENDAY_VERIFY", mode)
        compile_model(name, *flags, "-o", "net.o")
        objects.append(Path("net.o").read_bytes())
    assert objects[0] == objects[1]


def passes_of_the_pipeline():
    command = ["benday-opt", f"--benday-pipeline=cpu={CPU}", "--dump-pass-pipeline"]
    listing = subprocess.run(command, input="", capture_output=True, text=True, check=False).stderr
    for anchor, step in re.findall(r"^  (?:([\w.]+)\(\n    )?(\w.*?),?$", listing, re.MULTILINE):
        yield step.partition("{")[0], f"{anchor}({step})" if anchor else step


@pytest.mark.parametrize("name", ["winograd", "gru-step", "encoder"])
def test_each_pass_in_a_process_of_its_own_gives_what_the_product_does(name):
    write_model(name)
    Path("whole.mlir").write_text(compile_model(name, "--emit=benday"))
    text, after = Path("whole.mlir").read_text(), {}
    for flag, step in passes_of_the_pipeline():
        Path("step.mlir").write_text(text)
        text = execute("benday-opt", "step.mlir", f"--pass-pipeline=builtin.module({step})")
        after[flag] = text
    assert "vector.load" in after["benday-vectorize"]
    # The names of nodes are locations, which the text never had. Only `benday.peak` repeats them.
    product = re.sub(r'\["node [^"]*", ', '["", ', compile_model(name, "--emit=vector"))
    assert after["benday-vectorize"].split() == product.split()
    assert text == execute("benday-opt", "whole.mlir", f"--benday-pipeline=cpu={CPU}")
