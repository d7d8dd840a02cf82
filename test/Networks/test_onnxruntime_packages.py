"""Packages from PyPI, unmodified, give with `benday.onnxruntime` what they give with ONNX Runtime.

They run only where BENDAY_PACKAGES is set. docs/onnxruntime.md says what to install.
"""

import os

import numpy as np
import pytest

from benchmark import packages
from benchmark.accuracy import REAL_MODEL_TOLERANCE
from support import assert_close

pytestmark = pytest.mark.skipif(
    not {"BENDAY_PACKAGES", "BENDAY_EXPORTS"} <= os.environ.keys(),
    reason="install the packages, and set BENDAY_PACKAGES and BENDAY_EXPORTS",
)


def assert_same(actual, expected):
    if isinstance(expected, list | tuple):
        assert expected, "the package found nothing to compare"
        for ours, theirs in zip(actual, expected, strict=True):
            assert_same(ours, theirs)
    elif isinstance(expected, np.ndarray | np.floating):
        assert_close([np.asarray(actual)], [np.asarray(expected)], REAL_MODEL_TOLERANCE)
    else:
        assert actual == expected


@pytest.mark.parametrize("name", packages.PACKAGES)
def test_package(name, tmp_path):
    theirs, ours = (packages.run(name, runtime, tmp_path) for runtime in ("onnxruntime", "benday"))
    assert theirs.loaded_onnxruntime
    assert not ours.loaded_onnxruntime
    assert_same(ours.results, theirs.results)
