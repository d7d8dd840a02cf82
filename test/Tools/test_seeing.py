"""`benday profile`, `benday inspect --dot`, `fit`, and progress on a terminal."""

import json
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import pytest

import benday
from support import assert_close, execute, parse, randn, refusal

GRAPH = """g (float[64,256] x) => (y) {
    t = MatMul(x, w)  r = Relu(t)  y = MatMul(r, v) }"""


@pytest.fixture(autouse=True)
def _network(_in_scratch_folder):
    model = parse(GRAPH, w=randn(256, 512), v=randn(512, 16))
    for node, name in zip(model.graph.node, ["wide", 'a "kink"\\', "narrow"], strict=True):
        node.name = name
    onnx.save(model, "m.onnx")


def test_profile():
    table = execute("benday", "profile", "m.onnx", "--seconds", "0.3", "--trace", "trace.json")
    *kernels, total = (line.split(None, 3) for line in table.splitlines()[1:])
    # It has 16 times the FLOPs of the other product.
    assert 'node "wide" (MatMul' in kernels[0][3]
    assert sum(float(row[1].rstrip("%")) for row in kernels) == pytest.approx(100, abs=0.5)
    assert "one call" in total[3]
    assert all(row[2] == "-" or 0 <= int(row[2].rstrip("%")) <= 100 for row in [*kernels, total])

    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    products = {
        event["name"].split('"')[1]: event["args"]["flops"]
        for event in events
        if event["args"]["flops"]
    }
    assert products == {"wide": 2 * 64 * 256 * 512, "narrow": 2 * 64 * 512 * 16}
    assert all(event["ph"] == "X" for event in events)
    ends = np.cumsum([event["dur"] for event in events])
    assert [event["ts"] for event in events] == pytest.approx([0, *ends[:-1]])
    assert ends[-1] == pytest.approx(float(total[0]), abs=0.01)


def test_profile_counts_every_step_of_a_loop_and_takes_inputs():
    graph = "g (float[n,1,8] x) => (y) { y = RNN<hidden_size = 32>(x, w, r) }"
    onnx.save(parse(graph, w=randn(1, 32, 8), r=randn(1, 32, 32)), "rnn.onnx")
    np.savez("in.npz", x=randn(50, 1, 8))
    flags = "--inputs", "in.npz", "--seconds", "0.05", "--trace", "trace.json"
    execute("benday", "profile", "rnn.onnx", *flags)
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert sum(event["args"]["flops"] for event in events) == 2 * 50 * 32 * (8 + 32)
    step = "--loss", "mse", "--optimizer", "sgd", "--learning-rate", "0"
    assert "one call" in execute("benday", "profile", "rnn.onnx", *flags, *step)


def traced(*flags):
    execute("benday", "profile", *flags, "--seconds", "0.05", "--trace", "trace.json")
    return json.loads(Path("trace.json").read_text())["traceEvents"]


def test_each_kernel_of_a_training_step_has_a_name():
    graph = "g (float[2,16,6,6] x) => (y) { [layer] y = Conv(x, w) }"
    onnx.save(parse(graph, w=randn(32, 16, 3, 3)), "conv.onnx")
    events = traced("conv.onnx", "--loss=mse", "--optimizer=adam", "--learning-rate=0.01")
    names = {event["name"].split(" (")[0] for event in events}
    assert names == {'node "layer"', "the loss", "the optimizer", 'the update of "w"'}


def test_profile_of_other_tilings_and_another_cpu():
    def loops(*flags):
        events = traced("m.onnx", *flags)
        return max(events, key=lambda event: event["args"]["flops"])["args"]["loops"].split("[")[1]

    assert loops() == loops("--machine", "tiling_rank=1")
    assert len({loops("--machine", f"tiling_rank={rank}") for rank in (1, 2, 3)}) == 3
    assert loops("--cpu", "x86-64") != loops("--cpu", "x86-64", "--machine", "registers=6")


def test_refusals_of_profile():
    assert "has no tile_cycle;" in refusal("profile", "m.onnx", "--machine", "tile_cycle=3")
    assert "NAME=NUMBER" in refusal("profile", "m.onnx", "--machine", "tile_cycles")
    assert "no estimate" in refusal("profile", "m.onnx", "--machine", "address_bytes=3")
    assert "one CPU" in refusal("profile", "m.onnx", "--cpu", "x86-64-v2,x86-64-v3")
    np.savez("in.npz", x=np.zeros((64, 256)))
    assert "must be float32" in refusal("profile", "m.onnx", "--inputs", "in.npz")
    assert "above 0" in refusal("profile", "m.onnx", "--seconds", "0")
    assert "overwrite" in refusal("profile", "m.onnx", "--trace", "m.onnx")


def parse_dot(text):
    """The labels by id in each of the two halves, and the edges."""
    string = r'"((?:[^"\\\n]|\\.)*)"'
    node, edge = rf"(n\d+) \[label={string}, [\w=, ]+\];", rf"(n\d+) -> (n\d+) \[label={string}\];"
    for line in text.splitlines()[1:]:
        assert re.fullmatch(rf"\s*({node}|{edge}|label={string};|subgraph cluster\d+ {{|}})", line)
    assert text.count("{\n") == text.count("}\n")
    before, after = (dict(re.findall(node, half)) for half in text.split('"after fusion"'))
    return before, after, {(source, sink) for source, sink, _ in re.findall(edge, text)}


def test_dot():
    before, after, edges = parse_dot(execute("benday", "inspect", "m.onnx", "--dot"))
    names = {key: label.split("\\n")[0] for key, label in (before | after).items()}
    assert {(names[source], names[sink]) for source, sink in edges if source in before} == {
        *[("x", "matmul"), ("w", "matmul"), ("matmul", "relu")],
        *[("relu", "matmul"), ("v", "matmul"), ("matmul", "y")],
    }
    first, second = (label for label in after.values() if label.startswith("kernel"))
    assert re.search(r"wide.*kink.*relu", first)
    assert "narrow" in second


def test_dot_of_a_loop():
    graph = "g (float[5,1,8] x) => (y) { y = RNN<hidden_size = 4>(x, w, r) }"
    onnx.save(parse(graph, w=randn(1, 4, 8), r=randn(1, 4, 4)), "rnn.onnx")
    before, after, edges = parse_dot(execute("benday", "inspect", "rnn.onnx", "--dot"))
    assert "scan" in before.values()
    assert "scan" in after.values()
    assert {key for edge in edges for key in edge} == {*before, *after}


def stderr_of(*command, terminal, after="0"):
    env = os.environ | {"TERM": "xterm", "BENDAY_PROGRESS_AFTER": after, "COLUMNS": "80"}
    reader, writer = pty.openpty() if terminal else os.pipe()
    with subprocess.Popen(command, stderr=writer, env=env) as process:
        os.close(writer)
        written = b""
        with suppress(OSError):  # That is how a terminal tells of its end.
            while chunk := os.read(reader, 4096):
                written += chunk
    os.close(reader)
    assert process.returncode == 0, written
    return written.decode()


def test_progress_shows_only_on_a_terminal():
    script = """if True:
        import benday, numpy as np
        trainer = benday.trainer("m.onnx", loss="mse", optimizer=benday.ConstSGD(0))
        trainer.fit([(np.zeros((64, 256)), np.ones((64, 16)))] * 3, epochs=2)"""
    shown = stderr_of(sys.executable, "-c", script, terminal=True)
    assert re.match(r"(\rcompiling m.onnx: [a-z ]+, \d+ s\033\[K)+\r\033\[K\repoch 1", shown)
    assert re.findall(r"([^\r]*)\033\[K\r\n", shown) == [
        f"epoch {epoch}/2, step 3/3: loss 1" for epoch in (1, 2)
    ]
    assert stderr_of(sys.executable, "-c", script, terminal=False) == ""


def test_an_empty_delay_of_progress_counts_as_unset():
    command = "benday", "inspect", "m.onnx"
    assert "compiling" in stderr_of(*command, terminal=True)
    # A compile that is slow enough to show must have taken its second.
    assert ", 0 s" not in stderr_of(*command, terminal=True, after="")


def test_fit():
    x, target, w = randn(10, 4), randn(10, 2), randn(4, 2)
    model = parse("g (float[n,4] x) => (y) { y = MatMul(x, w) }", w=w)
    batches = [(x[start : start + 4], target[start : start + 4]) for start in (0, 4, 8)]
    losses = []
    for rows, wanted in 2 * batches:
        error = rows @ w - wanted
        losses.append((error**2).mean())
        w = w - 0.1 * 2 * rows.T @ error / error.size

    trainer = benday.trainer(model, loss="mse", optimizer=benday.ConstSGD(0.1))
    start = trainer.weights
    for data, size in (batches, None), ((x, target), 4), ({"target": target, "x": x}, 4):
        trainer.set_state(start)
        means = trainer.fit(data, epochs=2, batch_size=size)
        assert_close(
            [np.float32(means), trainer.weights["w"]], [np.reshape(losses, (2, 3)).mean(1), w]
        )

    for message, arguments in {
        "one epoch": (iter(batches), 2),
        "no batches": ([],),
        "give batch_size": ((x, target),),
        "must share": ((x, target[1:]), 1, 4),
        "epochs takes": (batches, 0),
    }.items():
        with pytest.raises(benday.Error, match=message):
            trainer.fit(*arguments)
