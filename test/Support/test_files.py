"""Every writer replaces only the bytes of a file that is there already."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import benday
from support import execute, parse, refusal

MODEL = parse("g (float[1,1] x) => (float[1,1] y) { y = MatMul(x, w) }", w=np.float32([[2]]))


def trainer():
    return benday.trainer(MODEL, loss="mse", optimizer=benday.Adam())


def command(*arguments):
    return lambda path: execute("benday", *arguments, "m.onnx", "-o", path)


WRITERS = {
    "state.npz": lambda path: trainer().save_checkpoint(path),
    "trained.onnx": lambda path: trainer().save(path),
    "converted.onnx": lambda path: benday.convert("m.onnx", path),
    "built.onnx": lambda path: benday.Builder("m.onnx").saveModelProto(path),
    "net.so": command("compile"),
    "net.h": lambda _: command("compile")("net.o"),
    "out.npz": command("run", "--inputs", "in.npz"),
}
EVERY_WRITER = pytest.mark.parametrize("name", WRITERS)


@pytest.fixture(autouse=True)
def _with_inputs(_in_scratch_folder):
    onnx.save(MODEL, "m.onnx")
    np.savez("in.npz", x=np.float32([[3]]))


@EVERY_WRITER
def test_permissions_and_owner_stay(name):
    path = Path(name)
    for mode in 0o600, 0o666, 0o750:
        path.write_bytes(b"")
        path.chmod(mode)
        if os.geteuid() == 0:
            os.chown(path, 1234, 5678)
        before = path.stat()
        WRITERS[name](name)
        after = path.stat()
        assert after.st_size > 0
        assert (after.st_mode, after.st_uid, after.st_gid) == (
            before.st_mode,
            before.st_uid,
            before.st_gid,
        )


def test_a_new_file_follows_the_umask():
    execute("bash", "-c", "umask 027; benday compile m.onnx -o net.o")
    assert Path("net.o").stat().st_mode & 0o777 == 0o640


@EVERY_WRITER
def test_links_stay_and_lead_to_the_new_bytes(name):
    Path("store").mkdir()
    Path(name).symlink_to("store/latest")
    Path("store/latest").symlink_to("first")
    # At first they lead nowhere.
    for _ in range(2):
        WRITERS[name](name)
        assert Path(name).is_symlink()
        assert Path("store/latest").is_symlink()
        assert Path("store/first").stat().st_size > 0
        Path("store/first").write_bytes(b"")


def test_a_circle_of_links_is_refused():
    Path("net.o").symlink_to("other.o")
    Path("other.o").symlink_to("net.o")
    assert "net.o: cannot write" in refusal("compile", "m.onnx", "-o", "net.o")


def test_a_write_protected_file_is_refused():
    # Root may write anything, so it saves as a plain user, in a folder that is open to all.
    script = """if True:
        import os, sys, benday
        trainer = benday.trainer("m.onnx", loss="mse", optimizer=benday.Adam())
        if os.geteuid() == 0:
            os.setuid(1234)
        trainer.save_checkpoint(sys.argv[1] + ".new")
        trainer.save_checkpoint(sys.argv[1])"""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "state.npz")
        path.write_text("precious")
        path.chmod(0o444)
        path.parent.chmod(0o777)
        result = subprocess.run(
            [sys.executable, "-c", script, path], capture_output=True, text=True, check=False
        )
        assert "state.npz: cannot write the file: Permission denied" in result.stderr
        assert path.read_text() == "precious"
