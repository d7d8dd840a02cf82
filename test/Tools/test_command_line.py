from pathlib import Path

import numpy as np
import onnx
import pytest

import benday
from support import assert_close, execute, parse, randn, refusal

W = randn(3, 5)
SHAPE = "--shape", "x=2,3"


@pytest.fixture(autouse=True)
def _network(_in_scratch_folder):
    graph = (
        "g (float[n,3] x, float scale) => (float[n,5] y) { t = MatMul(x, w)  y = Mul(t, scale) }"
    )
    onnx.save(parse(graph, w=W), "net.onnx")


def test_version_and_help():
    assert execute("benday", "--version") == f"benday {benday.__version__}\n"
    overview = execute("benday", "--help")
    assert all(command in overview for command in ("compile", "run", "inspect"))
    assert len(overview.splitlines()) < 30
    assert "--shape" in execute("benday", "compile", "--help")


def test_run():
    x = randn(7, 3)
    np.savez("in.npz", x=x)
    flags = "--const", "scale=-1.5", "--output", "y", "--output", "t", "--threads", "2"
    execute("benday", "run", "net.onnx", "--inputs", "in.npz", "-o", "out.npz", *flags)
    with np.load("out.npz") as outputs:
        assert outputs.files == ["y", "t"]
        assert_close(list(outputs.values()), [x @ W * -1.5, x @ W])


@pytest.mark.parametrize(
    ("stage", "mark"),
    [
        ("benday", "benday.matmul"),
        ("linalg", "linalg."),
        ("vector", "vector."),
        ("llvm", "@net_run("),
        ("asm", "net_run:"),
    ],
)
def test_emit(stage, mark):
    command = "benday", "compile", "net.onnx", *SHAPE, "--emit", stage, "--name", "net"
    text = execute(*command, "-o", "-")
    assert mark in text
    execute(*command, "-o", "stage.txt")
    assert Path("stage.txt").read_text() == text
    assert sorted(path.name for path in Path().iterdir()) == ["net.onnx", "stage.txt"]


def test_another_target():
    execute(
        "benday", "compile", "net.onnx", *SHAPE, "--target", "aarch64-linux-gnu", "-o", "net.so"
    )
    assert "AArch64" in execute("llvm-readelf", "--file-header", "net.so")


def test_inspect():
    report = " ".join(execute("benday", "inspect", "net.onnx", *SHAPE).split())
    for fact in "x float32[2, 3]", "y float32[2, 5]", "MatMul 1", "weights: 15", "FLOPs: 60 ":
        assert fact in report
    assert "memory: " in report


def test_inspect_with_open_shapes():
    report = execute("benday", "inspect", "net.onnx")
    assert "float32[n, 5]" in report
    assert "--shape" in report


def test_inspect_lists_all_that_is_unsupported():
    onnx.save(parse("g (float[2] x) => (y) { t = my.First(x)  y = my.Second(t) }"), "net.onnx")
    known, unsupported = execute("benday", "inspect", "net.onnx").split("unsupported:")
    assert "float32[2]" in known
    assert "First" in unsupported
    assert "Second" in unsupported


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-o net.o", "--shape"),
        ("-o net.o --shape x=2,4", "does not fit"),
        ("-o net.o --shape x=two,3", '"two"'),
        ("-o net.o --shape x=-1,3", '"x"'),
        ("-o net.o --shape 2,3", "--shape takes"),
        ("-o net.o --shape z=2,3", 'no input "z"'),
        ("-o net.o --shape x=2,3 --const scale=big", "not a value of type float32"),
        ("-o net.o --shape x=2,3 --const scale=1,2", "2 values"),
        ("-o net.o --shape x=2,3 --const z=1", 'no input "z"'),
        ("-o net.o --shape x=2,3 --output z", '"z"'),
        ("-o net.o --shape x=2,3 --carry y=x", '"y"'),
        ("-o net.o --shape x=2,3 --name 7up", "C identifier"),
        ("-o net.o --shape x=2,3 --threads 0", "--threads"),
        ("-o net.o --shape x=2,3 --cpu abacus", "abacus"),
        ("-o net.o --shape x=2,3 --target abacus", "abacus"),
        ("-o net.o --shape x=2,3 --emit wishes", "wishes"),
        ("-o net.o --shape x=2,3 --fast", "--fast"),
        ("-o net.txt --shape x=2,3", "OUT.o"),
        ("-o absent/net.o --shape x=2,3", "absent/net.o"),
        ("-o net.onnx --shape x=2,3 --emit asm", "overwrite"),
    ],
)
def test_a_refusal_spares_the_old_output(flags, cause):
    Path("net.o").write_text("the old object")
    assert cause in refusal("compile", "net.onnx", *flags.split())


def test_no_object_without_its_header():
    Path("net.h").mkdir()
    assert "net.h" in refusal("compile", "net.onnx", *SHAPE, "-o", "net.o")


def test_incomplete_commands():
    assert "compile, run, inspect, profile or convert" in refusal()
    assert "model" in refusal("inspect")
    assert "-o" in refusal("run", "net.onnx")
    assert '"x" is missing' in refusal("run", "net.onnx", "-o", "out.npz")
