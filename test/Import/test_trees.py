"""TreeEnsemble, on the modes and aggregates that ONNX's own tests leave out."""

import numpy as np
import onnx
import pytest
from onnx.numpy_helper import from_array

import benday
from support import assert_close, randn

TESTS = np.less_equal, np.less, np.greater_equal, np.greater, np.equal, np.not_equal
NODES, LEAVES, TARGETS, ROOTS = 40, 25, 3, [0, 1, 2, 9, 39]


def random_forest():
    """A child comes after its parent, and may be shared."""
    rng = np.random.default_rng(0)
    forest = {
        "nodes_featureids": rng.integers(4, size=NODES),
        "nodes_missing_value_tracks_true": rng.integers(2, size=NODES),
        "leaf_targetids": rng.integers(TARGETS, size=LEAVES),
    }
    for side in "true", "false":
        children = np.arange(NODES) + rng.integers(1, 15, NODES)
        forest[f"nodes_{side}leafs"] = (children >= NODES).astype(int)
        forest[f"nodes_{side}nodeids"] = np.where(children < NODES, children, children % LEAVES)
    return forest


FOREST = random_forest()
MODES, SPLITS, WEIGHTS = np.arange(NODES, dtype="u1") % 6, np.round(randn(NODES)), randn(LEAVES)


def leaf_of(row, node):
    value = row[FOREST["nodes_featureids"][node]]
    is_missing = np.isnan(value) and FOREST["nodes_missing_value_tracks_true"][node]
    side = "true" if is_missing or TESTS[MODES[node]](value, SPLITS[node]) else "false"
    child = FOREST[f"nodes_{side}nodeids"][node]
    return child if FOREST[f"nodes_{side}leafs"][node] else leaf_of(row, child)


def run(x, **changes):
    tensors = {"nodes_modes": MODES, "nodes_splits": SPLITS, "leaf_weights": WEIGHTS}
    attributes = {name: array.tolist() for name, array in FOREST.items()}
    attributes |= {name: from_array(array) for name, array in tensors.items()}
    attributes |= {"tree_roots": ROOTS, "n_targets": TARGETS, **changes}
    node = onnx.helper.make_node("TreeEnsemble", ["x"], ["y"], domain="ai.onnx.ml", **attributes)
    return list(benday.backend.run_node(node, [x]))


@pytest.mark.parametrize(
    ("code", "combine"), list(enumerate([lambda w: sum(w) / len(ROOTS), sum, min, max]))
)
def test_aggregates(code, combine):
    x = np.round(randn(33, 4))
    x[::5, 1] = np.nan
    expected = np.zeros((len(x), TARGETS), "f")
    for row, out in zip(x, expected, strict=True):
        leaves = np.array([leaf_of(row, root) for root in ROOTS])
        for target in set(FOREST["leaf_targetids"][leaves]):
            out[target] = combine(WEIGHTS[leaves[FOREST["leaf_targetids"][leaves] == target]])
    assert_close(run(x, aggregate_function=code), [expected])


def test_a_cycle_is_refused():
    with pytest.raises(benday.Error, match="form a cycle"):
        run(randn(1, 4), nodes_truenodeids=[0] * NODES, nodes_trueleafs=[0] * NODES)
