"""The functions that a WebAssembly module has in place of libm's."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch

from support import ROOT, execute, parse
from wasm_modules import run_module, run_script

SPECIAL = [0, np.inf, np.nan, 1, 2, 3, 0.5, 1.5, 6, 20, 40, 709.78, 709.79, 745.1, 745.2, 2.0**53]
SPECIAL += [2.0**53 - 1, 2.0**70, 2.0**20, 5e-324, 2.2e-308, 1.797e308, 1 + 2**-52, 1 - 2**-53]
SPECIAL += [6381956970095103 * 2.0**797]  # No float64 is closer to a multiple of pi / 2.
SPECIAL += [-x for x in SPECIAL]


def samples(seed, count=20_000):
    """Of every size, of modest sizes, beside 1, and beside multiples of pi / 2."""
    rng = np.random.default_rng(seed)
    signs = rng.choice([-1, 1], count)
    return np.concatenate(
        [
            signs * 2 ** rng.uniform(-1074, 1023.9, count),
            signs * 2 ** rng.uniform(-10, 10, count),
            rng.uniform(-7, 7, count),
            1 + signs * 2 ** rng.uniform(-52, 0, count),
            np.round(2 ** rng.uniform(0, 30, count)) * (np.pi / 2),
        ]
    )


def arguments(arity):
    if arity == 1:
        return [np.concatenate([SPECIAL, samples(0)])]
    pairs = np.stack(np.meshgrid(SPECIAL, SPECIAL)).reshape(2, -1)
    rng, x, y = np.random.default_rng(2), samples(0), samples(1)
    # The last exponents spread the powers over all that float64 can hold.
    with np.errstate(all="ignore"):
        others = [y, rng.permutation(y), np.round(y), rng.uniform(-750, 715, x.size) / np.log(x)]
    return [np.concatenate([pairs[0], np.tile(x, 4)]), np.concatenate([pairs[1], *others])]


def assert_within(actual, exact, units):
    """`units` are in the last place. Infinities, NaN and the signs of zeros must be just right."""
    rounded = exact.astype(actual.dtype)
    is_finite, is_number = np.isfinite(rounded), ~np.isnan(rounded)
    np.testing.assert_array_equal(actual[~is_finite], rounded[~is_finite])
    np.testing.assert_array_equal(np.signbit(actual[is_number]), np.signbit(rounded[is_number]))
    errors = np.abs(actual - (exact if units else rounded)) / np.spacing(np.abs(rounded))
    assert errors[is_finite].max() <= units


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
