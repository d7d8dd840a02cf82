"""`skip_non_finite`."""

import numpy as np
import pytest

import benday
from support import assert_close, parse, randn

# It has every kind of state: weights, moments, statistics, a carried tensor and random numbers.
GRAPH = """g (float[4,3] x, float[4,3] old) => (float[4,3] y, float[4,3] new) {
    h = MatMul(x, w)  a = Abs(h)  r = Sqrt(a)  new = Add(old, r)
    n, m, v = BatchNormalization<training_mode = 1>(new, scale, bias, mean, var)
    on = Constant<value = bool {1}>()  y = Dropout(n, "", on) }"""
WEIGHTS = {
    "w": randn(3, 3),
    "scale": randn(3),
    "bias": randn(3),
    "mean": randn(3),
    "var": abs(randn(3)),
}
X, TARGET = randn(4, 3), randn(4, 3, seed=1)


def make(**options):
    adam = benday.Adam(clip_norm_settings=[benday.ClipNormSettings.clipAllWeights(1)])
    source = parse(GRAPH, **WEIGHTS)
    return benday.trainer(source, loss="mse", optimizer=adam, carry={"new": "old"}, **options)


def spoiled(array, value):
    return np.concatenate([np.full_like(array[:1], value), array[1:]])


@pytest.mark.parametrize(
    ("batch", "has_finite_loss"),
    [
        ((spoiled(X, np.nan), TARGET), False),
        ((X, spoiled(TARGET, np.inf)), False),
        ((X, spoiled(TARGET, 1e25)), False),  # The squares overflow, but not the gradients.
        ((spoiled(X, 0), TARGET), True),  # The root has no finite gradient at 0.
    ],
)
def test_a_bad_step_changes_nothing(batch, has_finite_loss):
    skipping, spared = make(skip_non_finite=True), make()
    for trainer in skipping, spared:
        trainer(X, TARGET)
    before = skipping.state
    assert np.isfinite(skipping(*batch)[0]) == has_finite_loss
    np.testing.assert_equal(skipping.state, before)
    assert_close(skipping(-X, TARGET), spared(-X, TARGET))
    assert skipping.state.keys() == spared.state.keys()
    assert_close(list(skipping.weights.values()), list(spared.weights.values()))


def test_fit_reports_the_mean_of_the_finite_losses():
    batches = [(X, TARGET), (spoiled(X, np.nan), TARGET), (-X, TARGET)]
    assert make(skip_non_finite=True).fit(batches) == pytest.approx(make().fit(batches[::2]))
    assert np.isnan(make().fit(batches))
