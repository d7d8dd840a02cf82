"""The wheel and `pip install`, each in an empty virtual environment. They need a package index."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import keras
import numpy as np
import onnx
import pytest

from support import ROOT, assert_close, execute, parse, randn, run_c

pytestmark = pytest.mark.packaging

X, W = randn(3, 16), randn(16, 8)
# pip installs the last commit, whatever has changed since.
REPOSITORY = f"git+{ROOT.as_uri()}"
NO_CHECKOUT = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}


def patiently(*command, env=NO_CHECKOUT):
    """The exit code and all the output of a command that may build benday."""
    result = subprocess.run(
        command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
    )
    return result.returncode, result.stdout


@pytest.fixture
def venv(tmp_path):
    execute(sys.executable, "-m", "venv", "venv")
    return tmp_path / "venv"


def check_install(venv, requirement):
    """Installs benday and uses it, with no compiler on the path."""
    status, log = patiently(venv / "bin/pip", "install", requirement)
    assert status == 0, log
    alone = ["env", "-i", f"PATH={venv}/bin", "BENDAY_CACHE_DIR=cache"]
    installed = re.findall(r"^[\w-]+", execute(*alone, "pip", "freeze"), re.MULTILINE)
    assert installed == ["benday", "numpy"]
    (package,) = venv.glob("lib/*/site-packages/benday")
    assert {"py.typed", "_native.pyi"} <= {path.name for path in package.iterdir()}

    onnx.save(parse("g (float[3,16] x) => (y) { t = MatMul(x, w)  y = Sin(t) }", w=W), "m.onnx")
    dense = keras.Sequential([keras.Input((16,)), keras.layers.Dense(8, use_bias=False)])
    dense.set_weights([W])
    dense.save("m.keras")
    np.save("x.npy", X)
    script = """if True:
        import benday, numpy as np
        x = np.load("x.npy")
        np.save("y.npy", [benday.compile(path)(x)[0] for path in ("m.onnx", "m.keras")])"""
    for _ in "compiled", "cached":
        execute(*alone, "python", "-c", script)
        assert_close(list(np.load("y.npy")), [np.sin(X @ W), X @ W])
    assert len(list(Path("cache").iterdir())) == 2

    main = f"""#include "net.h"
    #include <stdio.h>
    static char context[NET_CONTEXT_BYTES] __attribute__((aligned(64)));
    static float x[] = {{{", ".join(f"{value:.9f}" for value in X.flat)}}}, y[24];
    int main(void) {{
      if (net_init(context) || net_run(context, x, y)) return 1;
      for (int i = 0; i < 24; ++i) printf("%.9g ", y[i]);
    }}\n"""
    for path in "net.o", "./net.so":
        execute(*alone, "benday", "compile", "m.onnx", "-o", path)
        assert_close([run_c(main, path)], [np.sin(X @ W).ravel()])

    Path("CMakeLists.txt").write_text("""cmake_minimum_required(VERSION 3.20)
        project(app C)
        find_package(benday REQUIRED)
        benday_add_model(net MODEL m.onnx)""")
    activated = ["env", "-u", "PYTHONPATH", f"PATH={venv}/bin:{os.environ['PATH']}"]
    execute(*activated, "cmake", "-B", "build")
    assert f"{venv}/bin/benday compile" in execute(*activated, "cmake", "--build", "build", "-v")

    (licences,) = venv.glob("lib/*/site-packages/benday-*.dist-info/licenses/bundled")
    for name, words in ("mlir", "LLVM Exceptions"), ("hdf5", "HDF Group"), ("openssl", "Apache"):
        texts = [path.read_text() for path in (licences / name).rglob("*") if path.is_file()]
        assert any(words in text for text in texts)
    # This Python is the toolchain's, and its own libraries come from there. No binary of ours may.
    binaries = [package / "benday", *package.glob("*.so")]
    assert len(binaries) == 3
    for binary in binaries:
        needs = execute("env", "-i", "/usr/bin/ldd", binary)
        assert os.environ["CONDA_PREFIX"] not in needs
        assert "not found" not in needs


def test_the_wheel(venv):
    status, log = patiently(ROOT / "utils/wheel", "dist")
    assert status == 0, log
    (wheel,) = Path("dist").glob("benday-*-manylinux_*.whl")
    assert wheel.stat().st_size < 70e6
    assert not [name for name in zipfile.ZipFile(wheel).namelist() if name.endswith(".cpp")]
    check_install(venv, wheel)


def test_pip_install_with_the_toolchain(venv):
    check_install(venv, REPOSITORY)


def test_pip_install_without_it_says_how(venv):
    toolchain = ("CONDA_PREFIX", "CC", "CXX", "CMAKE_GENERATOR")
    outside = {key: value for key, value in NO_CHECKOUT.items() if key not in toolchain}
    status, log = patiently(
        venv / "bin/pip", "install", REPOSITORY, env=outside | {"PATH": os.defpath}
    )
    assert status != 0
    assert re.search(r"benday needs its toolchain: .*utils/env --no-build pip install", log), log
