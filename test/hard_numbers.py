"""Arguments on which elementary functions go wrong, and a measure of how far."""

import numpy as np

NEAREST_TO_A_QUARTER_TURN = 6381956970095103 * 2.0**797
SPECIAL = [0, np.inf, np.nan, 1, 2, 3, 0.5, 1.5, 6, 20, 40, 709.78, 709.79, 745.1, 745.2, 2.0**53]
SPECIAL += [2.0**53 - 1, 2.0**70, 2.0**20, 5e-324, 2.2e-308, 1.797e308, 1 + 2**-52, 1 - 2**-53]
SPECIAL += [NEAREST_TO_A_QUARTER_TURN]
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
