"""Captures of Neural Amp Modeler, against the same networks in PyTorch."""

import json
from pathlib import Path

import numpy as np
import pytest

import benday
from nam_files import array, lstm, samples, wavenet
from support import assert_close, converted, execute, randn, refusal, run_onnxruntime

X = randn(1, 1, 300)
SAMPLES = samples()


@pytest.mark.parametrize("name", SAMPLES)
def test_a_stream_starts_warm(name):
    capture = SAMPLES[name]
    model = benday.compile(capture.write(), bounds={"steps": 300})
    assert [(port.name, port.shape) for port in model.outputs] == [("y", (1, 1, "steps:300"))]
    stream = model.stream()
    blocks = [stream(block)[0] for block in np.split(X, [1, 2, 70, 70, 199], 2)]
    assert_close([np.concatenate(blocks, 2), *model(X)], [capture.play(X)] * 2)


@pytest.mark.parametrize("name", ["a2", "lstm"])
def test_as_onnx(name):
    assert_close(run_onnxruntime(converted(SAMPLES[name].write()), x=X), [SAMPLES[name].play(X)])


def test_the_fast_tanh_is_near_tanh():
    capture = wavenet(array(1, 4, 1))
    expected = capture.play(X)
    capture.config["layers"][0]["activation"] = "Fasttanh"
    error = abs(benday.compile(capture.write())(X)[0] - expected).max()
    assert 1e-6 < error < 1e-3


def test_a_container_plays_its_largest_model():
    small, large = lstm(2, 1), SAMPLES["gated"]
    sizes = [{"max_value": 0.5, "model": small.fields()}, {"max_value": 1, "model": large.fields()}]
    path = large.write(architecture="SlimmableContainer", config={"submodels": sizes}, weights=[])
    assert_close(benday.compile(path)(X), [large.play(X)])


def test_as_an_editor_saves_it():
    capture = SAMPLES["gated"]
    text = json.dumps(capture.fields() | {"metadata": {"name": "Röhre */"}}, indent=4)
    Path("AMP.NAM").write_text(text, "utf-8-sig", newline="\r\n")
    assert_close(benday.compile("AMP.NAM")(X), [capture.play(X)])


def test_from_c_it_is_a_stream_with_one_list_of_weights():
    flags = ["--bound=steps=64", "--loadable-weights", "-o", "net.o"]
    execute("benday", "compile", SAMPLES["a2"].write(), *flags)
    header = Path("net.h").read_text()
    assert "net_save_state" in header
    assert "NET_WEIGHTS 1\n" in header
    assert f"float32[{len(SAMPLES['a2'].weights)}]" in header


@pytest.mark.parametrize("name", ["gated", "lstm"])
@pytest.mark.parametrize("change", [-1, 1, -50])
def test_a_list_of_another_length(name, change):
    count = len(SAMPLES[name].weights)
    path = SAMPLES[name].write(weights=[0.5] * (count + change))
    message = refusal("inspect", path)
    assert f"takes {count} weights, but the list has {count + change}" in message


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"activation": "Mish"}, 'layer array 0: the activation "Mish" is not supported'),
        ({"sparse": True}, "the option sparse=true is not supported"),
        ({"gating_mode": "folded"}, 'gating_mode="folded"'),
        ({"condition_size": 3}, "condition_size=3 .* no knobs"),
        ({"dilations": [1, 0, 2]}, "dilations="),
        ({"groups_input": 3}, "do not divide into 3 groups"),
        ({"activation": ["Tanh"]}, "one for each"),
        ({"channels": 2**31 - 1}, "net.nam"),
    ],
)
def test_a_setting_that_is_refused(setting, message):
    capture = wavenet(array(1, 4, 1))
    capture.config["layers"][0] |= setting
    with pytest.raises(benday.Error, match=message):
        benday.compile(capture.write())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"architecture": "ConvNet"}, 'architecture="ConvNet"'),
        ({"version": "0.8.0"}, "versions 0.5 to 0.7"),
        ({"weights": [1, "2"]}, "weight 1 is no float32"),
        ({"config": 3}, '"layers"|layers=null'),
    ],
)
def test_a_file_that_is_refused(changes, message):
    with pytest.raises(benday.Error, match=f"net.nam: .*({message})"):
        benday.compile(SAMPLES["gated"].write(**changes))


@pytest.mark.parametrize("text", ["", '{"version": "0.5', "[" * 100_000, "[]"])
def test_a_damaged_file(text):
    Path("net.nam").write_text(text)
    assert "net.nam: " in refusal("inspect", "net.nam")
