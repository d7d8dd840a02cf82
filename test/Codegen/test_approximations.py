"""The float32 formulas, against float64."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import benday
from support import parse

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
