"""The compile cache. A hit leaves its entry's file in place, and a compile replaces it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import benday
from support import ROOT, assert_close, execute, parse, randn, run_onnxruntime

X, W = randn(3, 16), randn(16, 8)
CACHE = Path("cache")


@pytest.fixture(autouse=True)
def _with_cache(monkeypatch, tmp_path):
    monkeypatch.delenv("BENDAY_CACHE_BYTES")
    monkeypatch.setenv("BENDAY_CACHE_DIR", str(tmp_path / CACHE))


def product(w=W):
    return parse("g (float[n,16] x) => (y) { y = MatMul(x, w) }", w=w)


def check(source, w=W, x=X, **options):
    assert_close(benday.compile(source, **options)(x), [x @ w])


def entries():
    return {path.name: path.stat().st_ino for path in CACHE.glob("*.benday")}


def test_another_process_finds_the_entry():
    onnx.save(product(), "m.onnx")
    np.savez("in.npz", x=X)
    execute("benday", "run", "m.onnx", "--inputs", "in.npz", "-o", "out.npz")
    before = entries()
    check(product())
    assert len(before) == 1
    assert entries() == before
    assert CACHE.stat().st_mode & 0o077 == 0


def test_the_key_has_the_weights_the_shapes_and_the_options():
    check(product())
    check(product(2 * W), 2 * W)
    check(product(), x=X[:2])
    check(product(), threads=2)
    check(product(), patterns=benday.Patterns([]))
    for x in X, -X:
        assert_close(benday.compile(product(), constants={"x": x})(), [x @ W])
    for rate in 0.5, 0.25, 0.5:
        sgd = benday.SGD({"defaultLearningRate": (rate, False)})
        trainer = benday.trainer(product(), loss="mse", optimizer=sgd)
        trainer(X, np.zeros((3, 8)))
        assert_close([trainer.weights["w"]], [W - rate * X.T @ (X @ W) / 12])
    assert len(entries()) == 9


def test_the_key_has_external_data():
    onnx.save(product(), "m.onnx", save_as_external_data=True, location="data", size_threshold=0)
    check("m.onnx")
    times = os.stat("data")
    (-W).tofile("data")
    os.utime("data", ns=(times.st_atime_ns, times.st_mtime_ns))
    check("m.onnx", -W)
    assert len(entries()) == 2


def test_the_key_has_the_weights_of_an_ncnn_model():
    Path("m.param").write_text(
        "7767517\n2 2\nInput x 0 1 x 0=16\nInnerProduct f 1 1 x y 0=8 2=128\n"
    )
    for w in W, -W:
        Path("m.bin").write_bytes(bytes(4) + w.T.tobytes())
        check("m.param", w, X[0])
    assert len(entries()) == 2


def test_the_key_has_the_build():
    onnx.save(product(), "m.onnx")
    np.savez("in.npz", x=X)
    library = ROOT / "build/lib/libbenday.so"
    build = re.search(r"Build ID: (\w+)", execute("llvm-readelf", "--notes", library))[1]
    Path("same.so").write_bytes(library.read_bytes())
    Path("other.so").write_bytes(library.read_bytes().replace(bytes.fromhex(build), bytes(20)))
    run = ["benday", "run", "m.onnx", "--inputs", "in.npz", "-o", "out.npz"]
    for preloaded, count in ("", 1), ("./same.so", 1), ("./other.so", 2):
        execute("env", f"LD_PRELOAD={preloaded}", *run)
        assert len(entries()) == count


def test_the_parts_of_a_model_whose_shapes_depend_on_data():
    graph = "g (float[16] x) => (y) { i = NonZero(x)  y = Gather(w, i) }"
    x = np.float32(X[0] > 0)
    stored = []
    for w in W, W, -W:
        assert_close(benday.compile(parse(graph, w=w))(x), [w[np.array(x.nonzero())]])
        stored.append(entries())
    assert stored[0] == stored[1]
    assert len(stored[2]) > len(stored[1]) > 0


def test_a_damaged_entry_is_replaced():
    check(product(-W), -W)
    (other,) = CACHE.iterdir()
    check(product())
    (entry,) = set(CACHE.iterdir()) - {other}
    good = entry.read_bytes()
    flipped = bytearray(good)
    flipped[len(good) // 2] ^= 1
    for damaged in b"", good[:70], good[:-1], flipped, good + b"x", other.read_bytes():
        entry.write_bytes(damaged)
        check(product())
        assert entry.read_bytes() == good


def test_a_folder_that_cannot_be_written(monkeypatch):
    # Unlike a folder's mode, this also holds for root.
    Path("file").touch()
    monkeypatch.setenv("BENDAY_CACHE_DIR", "file/cache")
    check(product())


def test_processes_at_once():
    onnx.save(product(), "m.onnx")
    np.savez("in.npz", x=X)
    run = ["benday", "run", "m.onnx", "--inputs", "in.npz", "-o"]
    for process in [subprocess.Popen([*run, f"out{index}.npz"]) for index in range(4)]:
        assert process.wait(300) == 0
    for index in range(4):
        assert_close([np.load(f"out{index}.npz")["y"]], [X @ W])
    assert len(list(CACHE.iterdir())) == 1


def test_a_process_that_is_killed_while_writing():
    # With no weights to pack, the entry is the first file that a compile writes.
    onnx.save(parse("g (float[3,16] x) => (y) { y = Neg(x) }"), "m.onnx")
    script = """if True:
        import benday, resource, signal
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        benday.compile("m.onnx")"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode < 0
    (draft,) = CACHE.iterdir()
    assert draft.stat().st_size == 100
    os.utime(draft, (0, 0))
    assert_close(benday.compile("m.onnx")(X), [-X])
    assert [path.suffix for path in CACHE.iterdir()] == [".benday"]


def test_the_least_recently_used_go_first(monkeypatch):
    check(product())
    (first,) = CACHE.iterdir()
    monkeypatch.setenv("BENDAY_CACHE_BYTES", str(first.stat().st_size * 5 // 2))
    (CACHE / "notes.txt").write_bytes(bytes(100_000))
    check(product(2 * W), 2 * W)
    (second,) = set(entries()) - {first.name}
    for age, name in enumerate([first.name, second]):
        os.utime(CACHE / name, (age, age))
    check(product())
    check(product(3 * W), 3 * W)
    assert len(entries()) == 2
    assert first.name in entries()
    assert second not in entries()
    assert (CACHE / "notes.txt").exists()


def test_the_default_folder_and_no_cache_at_all(monkeypatch, tmp_path):
    monkeypatch.delenv("BENDAY_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("BENDAY_CACHE_BYTES", "0")
    check(product())
    assert not list(tmp_path.iterdir())
    monkeypatch.setenv("BENDAY_CACHE_BYTES", "1G")
    with pytest.raises(benday.Error, match="BENDAY_CACHE_BYTES"):
        check(product())
    monkeypatch.delenv("BENDAY_CACHE_BYTES")
    check(product())
    assert len(list(Path("benday/models").iterdir())) == 1


@pytest.mark.parametrize("value", ["", "relative"])
def test_an_invalid_xdg_cache_home_counts_as_unset(value, monkeypatch, tmp_path):
    monkeypatch.setenv("BENDAY_CACHE_DIR", "")
    monkeypatch.setenv("XDG_CACHE_HOME", value)
    monkeypatch.setenv("HOME", value)
    check(product())
    assert not list(tmp_path.iterdir())
    monkeypatch.setenv("HOME", str(tmp_path))
    check(product())
    assert [path.parent for path in Path().rglob("*.benday")] == [Path(".cache/benday/models")]


@pytest.mark.parametrize("view", ["Flatten<axis = 0>", "Transpose"])
def test_a_later_part_does_not_compute_an_earlier_one_again(view):
    w = randn(500, 500)
    source = parse(
        f"""g (float[2,500] x) => (y) {{
            h = MatMul(x, w) v = {view}(h) at = NonZero(v)
            again = {view}(v) flat = Reshape(again, all) y = Gather(flat, at) }}""",
        w=w,
        all=np.array([-1]),
    )
    assert_close(benday.compile(source)(randn(2, 500)), run_onnxruntime(source, x=randn(2, 500)))
    assert sum(path.stat().st_size > w.nbytes for path in CACHE.glob("*.benday")) == 1
