"""ONNX's own tests of a backend, at its own tolerances. Each passes or is listed as refused."""

import re
import unittest
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnx.backend.base import Backend
from onnx.backend.test import BackendTest
from onnx.backend.test.loader import load_model_tests

import benday

# The kind "real" is left out: it stands for the model zoo.
KINDS = "node", "simple", "pytorch-converted", "pytorch-operator"
CASES = {case.name: case for kind in KINDS for case in load_model_tests(kind=kind)}
LINES = Path(__file__).with_name("refused.txt").read_text().splitlines()
REFUSED = dict(line.split(maxsplit=1) for line in LINES if line and not line.startswith("#"))


class Runner(BackendTest):
    @classmethod
    def assert_similar_outputs(cls, expected, actual, rtol, atol, model_dir=None):
        name = Path(model_dir).name
        if re.match("test_(bernoulli|training_dropout)", name) and "zero_ratio" not in name:
            # These hold one draw of NumPy's. test_training_mode.py checks the distributions.
            assert [(y.dtype, y.shape) for y in actual] == [(y.dtype, y.shape) for y in expected]
            return
        if re.fullmatch("test_dft_inverse(_opset19)?", name):
            # Where the result is 0, these hold a rounding error that exceeds their own tolerance.
            x = onnx.numpy_helper.to_array(
                onnx.load_tensor(f"{model_dir}/test_data_set_0/input_0.pb")
            )
            exact = np.fft.ifft(x.astype("d") @ [1, 1j], axis=1)
            expected = [np.stack([exact.real, exact.imag], -1).astype(x.dtype)]
        # ONNX's comparison fails on a scalar in a sequence, and lets a short sequence pass.
        for wanted, got in zip(expected, actual, strict=True):
            assert isinstance(got, list) == isinstance(wanted, list)
            pair = (wanted, got) if isinstance(wanted, list) else ([wanted], [got])
            super().assert_similar_outputs(*pair, rtol, atol, model_dir)


@pytest.fixture(scope="module")
def onnx_tests():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # Without `is_compatible`, by which ONNX would skip a case and never see its refusal.
        names = set(benday.backend.__all__) - {"is_compatible"}
        return Runner(
            SimpleNamespace(**{name: getattr(benday.backend, name) for name in names})
        ).tests


@pytest.mark.parametrize("name", sorted(CASES))
def test_case(onnx_tests, name):
    def run():
        try:
            getattr(onnx_tests, f"{name}_cpu")(None)
        except unittest.SkipTest as skip:
            pytest.fail(f"skipped: {skip}")

    if name not in REFUSED:
        return run()
    with pytest.raises(benday.Error, match=re.escape(REFUSED[name])):
        run()


def test_the_list_of_refusals_names_only_cases():
    assert REFUSED.keys() <= CASES.keys()


def test_the_interface():
    x = np.arange(3, dtype=np.float32)
    node = onnx.helper.make_node("Clip", ["x", "", "high"], ["y"])
    np.testing.assert_array_equal(benday.backend.run_node(node, [x, x[1]])["y"], [0, 1, 1])
    old = onnx.helper.make_node("Clip", ["x"], ["y"], min=1.0)
    np.testing.assert_array_equal(benday.backend.run_node(old, [x], opset_version=6)[0], [1, 1, 2])
    joined = onnx.helper.make_node("ConcatFromSequence", ["all"], ["y"], axis=0)
    np.testing.assert_array_equal(benday.backend.run_node(joined, [[x, x[:1]]])[0], [0, 1, 2, 0])

    model = onnx.load(Path(CASES["test_neg_example"].model_dir, "model.onnx"))
    for inputs in x[1:], [x[1:]], {"x": x[1:]}:
        np.testing.assert_array_equal(benday.backend.run_model(model, inputs), [[-1, -2]])
    assert not benday.backend.supports_device("CUDA")
    with pytest.raises(benday.Error, match='device "CUDA:1"'):
        benday.backend.prepare(model, "CUDA:1")


def test_all_of_onnxs_interface_is_there():
    assert {name for name in vars(Backend) if not name.startswith("_")} <= set(
        benday.backend.__all__
    )
    outputs = benday.backend.run_node(onnx.helper.make_node("Neg", ["x"], ["y"]), [np.float32([1])])
    assert outputs.y == outputs["y"] == outputs[0] == -1
    assert not hasattr(outputs, "z")


def test_is_compatible():
    def is_compatible(name, *device):
        model = onnx.load(Path(CASES[name].model_dir, "model.onnx"))
        return benday.backend.is_compatible(model, *device)

    assert {name for name in CASES if not is_compatible(name)} <= REFUSED.keys()
    assert not is_compatible("test_image_decoder_decode_png_rgb")
    assert not is_compatible("test_string_concat")
    assert not is_compatible("test_neg_example", "CUDA")
