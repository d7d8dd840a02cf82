"""The functions that a WebAssembly module has in place of libm's."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch

from hard_numbers import arguments, assert_within
from support import ROOT, execute, parse
from wasm_modules import run_module, run_script


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """A module that exports every function, since no operator passes on just any argument."""
    path = tmp_path_factory.mktemp("library") / "library.wasm"
    flags = ["--target=wasm32", "-std=c23", "-O2", "-ffreestanding", "-nostdlib", "-o", path]
    sources = sorted((ROOT / "lib/Object").glob("Library*.c"))
    execute("clang", *flags, *sources, "-Wl,--no-entry,--export-all")
    return path


def run_with(library, body):
    Path("main.mjs").write_text(f"""
        import assert from "node:assert/strict";
        import fs from "node:fs";
        const module = new WebAssembly.Module(fs.readFileSync("{library}"));
        const {{ exports }} = new WebAssembly.Instance(module);
        {body}""")
    execute("node", "main.mjs")


def erf(x):
    return np.array([math.erf(each) for each in x.astype(np.float64)], np.longdouble)


@pytest.mark.parametrize(
    ("name", "oracle", "units"),
    [
        *[("exp", np.exp, 1), ("expm1", np.expm1, 2), ("tanh", np.tanh, 3), ("erf", erf, 6)],
        *[("log", np.log, 1), ("log1p", np.log1p, 2), ("pow", np.power, 2)],
        *[("sin", np.sin, 1), ("cos", np.cos, 1), ("atan2", np.arctan2, 3), ("fmod", np.fmod, 0)],
        *[("sinf", np.sin, 0.501), ("cosf", np.cos, 0.501), ("powf", np.power, 0.501)],
        *[("atan2f", np.arctan2, 0.501), ("fmodf", np.fmod, 0)],
    ],
)
@np.errstate(all="ignore")
def test_is_accurate(library, name, oracle, units):
    dtype = np.float32 if name.endswith("f") and name != "erf" else np.float64
    inputs = np.array(arguments(getattr(oracle, "nin", 1))).astype(dtype)
    inputs.astype(np.float64).tofile("in")
    run_with(
        library,
        f"""const all = new Float64Array(new Uint8Array(fs.readFileSync("in")).buffer);
        const count = {inputs.shape[1]};
        const results = all.slice(0, count).map((x, i) => exports.{name}(x, all[count + i]));
        fs.writeFileSync("out", results);""",
    )
    assert_within(np.fromfile("out").astype(dtype), oracle(*inputs.astype(np.longdouble)), units)


def test_helpers_of_the_compiler(library):
    run_with(
        library,
        """const bytes = new Uint8Array(exports.memory.buffer, 64, 16);
        const words = new BigUint64Array(exports.memory.buffer, 64, 2);
        const factors = [0n, 1n, 2n ** 32n - 1n, 2n ** 64n - 1n, 2n ** 128n - 1n, 3n ** 80n];
        for (const a of factors)
          for (const b of factors) {
            exports.__multi3(64, a, a >> 64n, b, b >> 64n);
            assert.equal(words[1] << 64n | words[0], BigInt.asUintN(128, a * b));
          }
        for (const [to, from] of [[0, 3], [3, 0]]) {
          bytes.set(bytes.map((_, i) => 17 * i));
          const expected = bytes.slice().copyWithin(to, from, from + 9);
          exports.memmove(64 + to, 64 + from, 9);
          assert.deepEqual(bytes, expected);
        }
        bytes.set([1, 2, 200, 1, 2, 3]);
        const signs = [[64, 67, 2], [64, 67, 3], [67, 64, 3]].map((a) => exports.memcmp(...a));
        assert.deepEqual(signs.map(Math.sign), [0, 1, -1]);""",
    )


@pytest.mark.parametrize("cpu", ["generic", "mvp"])
@pytest.mark.parametrize(("kind", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_a_module_takes_in_what_it_calls(kind, dtype, cpu):
    functions = {"Sin": torch.sin, "Cos": torch.cos, "Atan": torch.atan, "Exp": torch.exp}
    functions |= {"Log": torch.log, "Tanh": torch.tanh, "Erf": torch.erf}
    functions |= {"Softplus": torch.nn.functional.softplus, "Elu": torch.nn.functional.elu}
    model = parse(f"""g ({kind}[37] x, {kind}[37] y)
        => ({", ".join(f"{kind}[37] of{name}" for name in [*functions, "Pow", "Mod"])}) {{
      {" ".join(f"of{name} = {name}(x)" for name in functions)}
      ofPow = Pow(x, y)
      ofMod = Mod<fmod = 1>(x, y)
    }}""")
    x, y = np.random.default_rng(0).uniform(0.1, 5, (2, 37)).astype(dtype)
    expected = [function(torch.tensor(x)).numpy() for function in functions.values()]
    actual = run_module(model, [x, y], f"--cpu={cpu}")
    tolerance = 10 * np.finfo(dtype).eps
    np.testing.assert_allclose(actual, [*expected, x**y, np.fmod(x, y)], tolerance, tolerance)
    run_script("""const module = new WebAssembly.Module(fs.readFileSync("net.wasm"));
        assert.deepEqual(WebAssembly.Module.imports(module), []);
        const names = WebAssembly.Module.exports(module).map(({ name }) => name);
        assert.ok(names.includes("net_run") && names.includes("net_init"));
        assert.deepEqual(names.filter((name) => !/^net_/.test(name)), ["memory", "__heap_base"]);
    """)
