"""Other people's exports, against the outputs that come with them."""

import numpy as np
import pytest

import benday
from benchmark import real_models
from benchmark.accuracy import REAL_MODEL_TOLERANCE
from support import assert_close, execute, randn, run_onnxruntime

pytestmark = pytest.mark.usefixtures("shared")
NAMES = real_models.names() + real_models.names("ncnn")
each_model = pytest.mark.parametrize("name", NAMES or ["absent"])


@each_model
@pytest.mark.parametrize("threads", [1, 2])
def test_from_python(name, threads):
    real = real_models.load(name)
    model = benday.compile(real.path, threads=threads)
    assert_close(model.run(real.inputs), real.outputs, REAL_MODEL_TOLERANCE)


@each_model
def test_from_the_command_line(name):
    real = real_models.load(name)
    np.savez("in.npz", **real.inputs)
    execute("benday", "run", real.path, "--inputs", "in.npz", "-o", "out.npz")
    with np.load("out.npz") as outputs:
        assert_close(list(outputs.values()), real.outputs, REAL_MODEL_TOLERANCE)


def test_voice_detection_as_a_stream():
    """The sample rate picks a branch of the graph, and the state follows from one to the other."""
    path = real_models.load("silero-vad").path
    stream = benday.compile(path, carry={"stateN": "state"}).stream()
    state = np.zeros((2, 1, 128), np.float32)
    for step, (rate, samples) in enumerate([(16000, 576)] * 3 + [(8000, 288), (16000, 576)]):
        chunk = randn(1, samples, seed=step) / 4
        speech, state = run_onnxruntime(path, input=chunk, state=state, sr=np.array(rate))
        assert_close(stream(chunk, rate), [speech], REAL_MODEL_TOLERANCE)
