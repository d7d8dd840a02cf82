"""The formulas that stand for libm's functions, against wider floats."""

import re

import numpy as np
import onnx
import pytest
import torch
from torch.nn import functional

import benday
from hard_numbers import NEAREST_TO_A_QUARTER_TURN, arguments, assert_within
from support import execute, parse

REFERENCES = {"Exp": torch.exp, "Tanh": torch.tanh, "Erf": torch.erf, "Sigmoid": torch.sigmoid}
REFERENCES |= {"Elu": functional.elu, "Softplus": functional.softplus}


def evaluate(operator, x):
    return benday.compile(parse(f"g (float[{len(x)}] x) => (y) {{ y = {operator}(x) }}"))(x)[0]


@pytest.mark.parametrize("operator", REFERENCES)
def test_within_four_units_in_the_last_place(operator):
    magnitudes = np.concatenate([np.geomspace(1e-37, 86, 100_001), np.linspace(0, 12, 100_001)])
    x = np.concatenate([magnitudes, -magnitudes, [88.72]]).astype(np.float32)
    expected = REFERENCES[operator](torch.tensor(x).double()).numpy()
    np.testing.assert_allclose(evaluate(operator, x), expected, rtol=4 * 2.0**-23)


@pytest.mark.parametrize("operator", REFERENCES)
def test_limits_are_exact(operator):
    x = np.array([0, 88.73, 200, 1e30, np.inf, -200, -1e30, -np.inf, np.nan] * 3, np.float32)
    np.testing.assert_array_equal(evaluate(operator, x), REFERENCES[operator](torch.tensor(x)))


FUNCTIONS = {
    "Sin(a)": np.sin,
    "Cos(a)": np.cos,
    "ai.graphcore.Atan2(a, b)": np.arctan2,
    "Pow(a, b)": np.power,
    "Mod <fmod = 1> (a, b)": np.fmod,
    "Exp(a)": np.exp,
    "Tanh(a)": np.tanh,
    "Log(a)": np.log,
    "ai.graphcore.Log1p(a)": np.log1p,
}
UNITS = {np.power: 0.501, np.fmod: 0}
CASES = [(call, np.float32) for call in list(FUNCTIONS)[:5]]
CASES += [(call, np.float64) for call, oracle in FUNCTIONS.items() if oracle not in UNITS]


def model_of(call, inputs):
    kind = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(inputs[0].dtype))
    ports = (f"{kind.lower()}[{len(x)}] {name}" for name, x in zip("ab", inputs, strict=False))
    model = parse(f"g ({', '.join(ports)}) => (y) {{ y = {call} }}")
    model.opset_import.add(domain="ai.graphcore", version=1)
    return model


@pytest.mark.parametrize(("call", "dtype"), CASES)
@np.errstate(all="ignore")
def test_arguments_of_every_size(call, dtype):
    oracle = FUNCTIONS[call]
    inputs = np.array(arguments(oracle.nin)).astype(dtype)
    exact = oracle(*inputs.astype(np.longdouble))
    # Kernels flush denormal numbers.
    numbers = np.abs([*inputs, exact])
    is_normal = ~((numbers > 0) & (numbers < np.finfo(dtype).tiny)).any(0)
    # This one goes to the system's libm, and glibc's cosine of it is off by eight units.
    is_normal &= numbers[0] != NEAREST_TO_A_QUARTER_TURN
    inputs = inputs[:, is_normal]
    (actual,) = benday.compile(model_of(call, inputs))(*inputs)
    assert_within(actual, exact[is_normal], UNITS.get(oracle, 4))


@pytest.mark.parametrize(("call", "dtype"), CASES)
def test_a_kernel_calls_libm_only_in_a_cold_function(call, dtype):
    onnx.save(model_of(call, np.ones((FUNCTIONS[call].nin, 64), dtype)), "m.onnx")
    functions = execute("benday", "compile", "m.onnx", "--emit=llvm", "-o", "-").split("\ndefine ")
    (kernel,) = (text for text in functions if "kernel" in text.partition("\n")[0])
    assert not re.search(r"@(llvm\.)?(sin|cos|atan2|pow|exp|tanh|log)|frem", kernel)


def test_a_result_does_not_depend_on_its_neighbours():
    x = np.linspace(-9, 9, 4096, dtype=np.float32)
    mixed = np.where(np.arange(x.size) % 4, x, np.float32(1e9))
    np.testing.assert_array_equal(evaluate("Sin", mixed)[1::4], evaluate("Sin", x)[1::4])


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32])
def test_integers_divide_exactly(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    some = np.random.default_rng(0).integers(low, high, 200) >> np.arange(200) % 24
    some = np.array([*some, low, low + 1, high, high - 1, 1, 2, 3])
    a, b = (x.ravel() for x in np.meshgrid(some, some[(some != 0) & (some != -1)]))
    inputs = np.array([a, b]).astype(dtype)
    for call, expected in ("Div(a, b)", (a - np.fmod(a, b)) // b), ("Mod(a, b)", a % b):
        np.testing.assert_array_equal(benday.compile(model_of(call, inputs))(*inputs)[0], expected)
