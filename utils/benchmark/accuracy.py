"""What it means for a result to be right."""

from collections.abc import Sequence

import numpy as np

TOLERANCE = 1e-4
REAL_MODEL_TOLERANCE = 1e-3


def assert_close(
    actual: Sequence[np.ndarray], expected: Sequence[np.ndarray], tolerance: float = TOLERANCE
) -> None:
    """Each array has the expected type and shape, within `tolerance` of its largest magnitude."""
    for got, wanted in zip(actual, expected, strict=True):
        bound = tolerance * np.abs(wanted).max(initial=0) if wanted.dtype.kind == "f" else 0
        np.testing.assert_allclose(got, wanted, rtol=0, atol=bound, strict=True)


def relative_error(actual: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> float:
    """The length of the difference over that of the expected values, for the worst array."""
    errors = []
    for got, wanted in zip(actual, expected, strict=True):
        assert got.shape == wanted.shape, f"the shape is {got.shape}, not {wanted.shape}"
        errors.append(np.linalg.norm(got - wanted) / (np.linalg.norm(wanted) or 1))
    return float(np.max(errors))
