"""Files that converters wrote, against LiteRT's reference kernels."""

from pathlib import Path

import numpy as np
import pytest

import benday
from support import assert_close
from tflite_files import Converted, LiteRT, assert_agree, check_each_operator, schema, serialized


def random_feeds(litert, seed=0):
    def draw(shape, dtype):
        if dtype == np.float32:
            return generator.random(shape, dtype)
        return generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)

    generator, ports = np.random.default_rng(seed), litert.interpreter.get_input_details()
    return {port["name"]: draw(port["shape"], port["dtype"]) for port in ports}


@pytest.mark.parametrize(
    "name", ["micro-speech", "mobilenet-v1-uint8", "tiny-anomaly", "tiny-keywords", "tiny-resnet"]
)
def test_each_quantised_operator_is_within_one_step(shared, name):
    path = shared / f"tflite/{name}.tflite"
    check_each_operator(path, random_feeds(LiteRT(path)))


@pytest.mark.parametrize(
    ("name", "bounds"),
    [
        ("blazeface", {}),
        ("mnist-lstm", {}),
        ("tiny-resnet-float", {"tolerance": 1e-4}),
        ("wake-jarvis", {}),
        ("dtln-int8", {"steps": 4}),
        ("mnist-lstm-int8", {"steps": 4}),
        # LiteRT rounds the activations of these to 8 bits.
        ("dtln-hybrid", {"tolerance": 0.03}),
        ("tiny-keywords-hybrid", {"tolerance": 0.03}),
    ],
)
def test_whole_networks(shared, name, bounds):
    path = shared / f"tflite/{name}.tflite"
    model, litert, converted = benday.compile(path), LiteRT(path), Converted(path)
    stream = model.stream()
    for seed in range(3):
        feeds = random_feeds(litert, seed)
        expected = litert.run(feeds)
        for runner in stream, converted:
            assert_agree(model.outputs, runner.run(feeds), expected, **bounds)


def test_biases_whose_scales_name_the_axis_of_their_filter(shared):
    """TFLite Micro takes this file. LiteRT does once that is mended."""
    path = shared / "tflite/person-detect.tflite"
    mended = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    for tensor in mended.subgraphs[0].tensors:
        if len(tensor.shape) == 1 and tensor.quantization:
            tensor.quantization.quantizedDimension = 0
    Path("mended.tflite").write_bytes(serialized(mended))
    feeds = random_feeds(LiteRT("mended.tflite"))
    check_each_operator("mended.tflite", feeds)
    assert_close(benday.compile(path).run(feeds), benday.compile("mended.tflite").run(feeds))


@pytest.mark.parametrize("name", ["mnist-lstm", "tiny-resnet-float"])
def test_float_files_train(shared, name):
    path = shared / f"tflite/{name}.tflite"
    trainer = benday.trainer(path, loss="cross-entropy", optimizer=benday.ConstSGD(1e-3))
    (x,) = random_feeds(LiteRT(path)).values()
    label = LiteRT(path).run({trainer.inputs[0].name: x})[0].argmin(-1)
    losses = [trainer(x, label)[0] for _ in range(10)]
    assert losses[-1] < losses[0]
