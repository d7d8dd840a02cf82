"""`Patterns` chooses the passes that run, and no choice changes a result."""

import re

import numpy as np
import pytest

import benday
from benday import Patterns, PatternsLevel
from random_graph import RandomGraph
from support import ROOT

ALL = sorted(Patterns(PatternsLevel.All).enabled())


@pytest.mark.parametrize("seed", range(1000, 1060))
def test_no_choice_changes_a_result_or_a_gradient(seed):
    graph = RandomGraph(seed, differentiable=True)
    rng = np.random.default_rng(seed)
    choices = [[], ALL, [name for name in ALL if rng.random() < 0.5]]
    # The gradient of the last output's mean square, to the input that it is computed from.
    last = graph.model.graph.output[-1].name
    options = {"outputs": [last], "loss": "mse", "wrt": [next(iter(graph.inputs))]}
    target = np.zeros(graph.expected[-1].shape, np.float32)
    gradients = []
    for names in choices:
        graph.check(benday.compile(graph.model, patterns=Patterns(names)).run(graph.inputs))
        model = benday.compile(graph.model, patterns=Patterns(names), **options)
        gradients.append(model.run(graph.inputs | {"target": target})[-1])
    scale = np.abs(gradients[0]).max(initial=0)
    for gradient in gradients[1:]:
        np.testing.assert_allclose(gradient, gradients[0], rtol=0, atol=1e-4 * scale)


def test_levels_and_names():
    levels = [PatternsLevel.NoPatterns, PatternsLevel.Minimal, PatternsLevel.Default]
    none, minimal, default = (Patterns(level).enabled() for level in levels)
    assert set() == none < minimal < default < set(ALL)
    assert Patterns().enabled() == default
    assert "Slice2SliceSubsample" not in default

    patterns = Patterns(["PreUniRepl"]).enablePattern("MatMulOp", True).enableRuntimeAsserts(False)
    patterns.InPlace = True
    patterns.PreUniRepl = False
    assert patterns.enabled() == {"InPlace", "MatMulOp"}
    assert patterns.InPlace
    assert not patterns.isPatternEnabled("PreUniRepl")
    with pytest.raises(benday.Error, match=r"^Unknown pattern Nonsense$"):
        Patterns(["Nonsense"])


def test_the_manual_names_every_pattern():
    assert set(ALL) <= set(re.findall(r"`(\w+)`", (ROOT / "docs/patterns.md").read_text()))
