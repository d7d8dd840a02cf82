"""Outputs are whole or absent, and the same input gives the same bytes."""

import subprocess
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from benchmark import workloads
from support import execute, parse, randn, refusal


def files_in(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize("name", ["train-lstm", "train-encoder"])
def test_the_same_bytes_from_anywhere(name):
    workloads.export(name, Path(), 0.1)
    step = ["--loss", "loss", "--optimizer", "adam", "--learning-rate", "0.1", "--threads", "2"]
    # Another allocator's habits change the order of addresses, on which nothing may depend.
    for folder, tunables in ("a", ""), ("other", "tcache_count=0:glibc.malloc.mmap_threshold=512"):
        Path(folder).mkdir()
        model = Path(folder, f"{folder}.onnx")
        model.hardlink_to(f"{name}.onnx")
        allocator = f"GLIBC_TUNABLES=glibc.malloc.{tunables}"
        execute("env", allocator, "benday", "compile", model, "-o", f"{folder}/net.so", *step)
        model.unlink()
    assert files_in("a") == files_in("other")


def test_an_npz_file_has_no_time_in_it():
    onnx.save(parse("g (float[2] x) => (y) { y = Neg(x) }"), "m.onnx")
    np.savez("in.npz", x=randn(2))
    execute("benday", "run", "m.onnx", "--inputs", "in.npz", "-o", "out.npz")
    assert zipfile.ZipFile("out.npz").getinfo("y.npy").date_time == (1980, 1, 1, 0, 0, 0)


def test_a_write_that_fails_spares_the_earlier_outputs():
    onnx.save(parse("g (float[2] x) => (y) { y = Neg(x) }"), "m.onnx")
    Path("net.o").write_text("earlier")
    Path("net.h").mkdir()
    assert "cannot write" in refusal("compile", "m.onnx", "-o", "net.o")
    Path("net.h").rmdir()

    before = files_in(".")
    full = 'trap "" XFSZ; ulimit -f 1; exec benday compile m.onnx -o net.o'
    result = subprocess.run(["bash", "-c", full], capture_output=True, text=True, check=False)
    assert (result.returncode, files_in(".")) == (1, before), result.stderr
