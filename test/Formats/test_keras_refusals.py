"""Keras files that are damaged, or that ask for what benday lacks."""

import copy
import json
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
from keras import layers

import benday
from keras_support import functional, layer, sequential, write_h5
from support import assert_close, randn, refusal


def first(kind, **options):
    return layer(kind, "d", **{"batch_input_shape": [1, 3]} | options)


def dense(**options):
    return first("Dense", **{"units": 2, "use_bias": False} | options)


def small_model():
    return keras.Sequential([keras.Input((3,)), layers.Dense(2)])


def refused(path):
    with pytest.raises(benday.Error) as caught:
        benday.compile(path)
    assert str(caught.value).startswith(f"{path}: ")
    return str(caught.value)


class Dense(layers.Dense):
    """A user's layer with the name of a built-in one."""


class Doubler(layers.Layer):
    def call(self, x):
        return 2 * x


def own_activation(x):
    return x


@pytest.mark.parametrize("path", ["model.keras", "model.h5"])
def test_all_foreign_layers_are_listed_at_once(path):
    inner = keras.Sequential([layers.TimeDistributed(Doubler(name="wrapped"))])
    stack = [
        layers.Lambda(lambda x: x + 1, name="code"),
        layers.Dense(3, name="fine"),
        layers.Dense(3, activation=own_activation, name="activated"),
        inner,
        Doubler(name="rare"),
    ]
    keras.Sequential([keras.Input((2, 2, 3)), *stack]).save(path)
    message = refused(path)
    assert f"{path}: 4 layers cannot be read" in message
    for name in ['"code" (Lambda)', '"wrapped" (Doubler)', '"activated"', '"rare"']:
        assert name in message
    assert "fine" not in message


def test_a_custom_layer_is_not_taken_for_its_namesake():
    keras.Sequential([keras.Input((3,)), Dense(2, name="mine")]).save("model.keras")
    assert '"mine" (Dense): it is a custom layer' in refused("model.keras")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda x: layers.Dropout(0.5, name="l")(x, training=True), "training=true"),
        (layers.UpSampling2D(interpolation="lanczos3", name="l"), 'interpolation="lanczos3"'),
        (layers.Dense(2, dtype="float64", name="l"), "computes in float64"),
    ],
)
def test_options_that_change_the_result(make, cause):
    x = keras.Input((4, 4, 3))
    keras.Model(x, make(x)).save("model.keras")
    message = refused("model.keras")
    assert 'layer "l"' in message
    assert cause in message


def test_quantized_weights():
    model = small_model()
    model.quantize("int8")
    model.save("model.keras")
    assert "without quantization" in refused("model.keras")


@pytest.mark.parametrize(
    ("entry", "version", "cause"),
    [
        (dense(new_option=False), "3.99.0", "the option new_option=false is not supported"),
        (dense(units=5), "2.4.0", "its kernel has the shape [3, 2], but"),
        (dense(use_bias=True), "2.4.0", "the file has 1 weights for it"),
        (dense(batch_input_shape=None), "2.4.0", "does not tell the shape of its input"),
        (layer("Mine", "d"), "2.4.0", '"d" (Mine): it is a custom layer'),
        (dense(), "4.0.0", 'its keras_version is "4.0.0"'),
        (first("Convolution2D", nb_filter=1, dim_ordering="th"), "1.2.2", "Theano flipped"),
        (first("BatchNormalization", mode=2), "1.2.2", "mode=2"),
    ],
)
def test_configs(entry, version, cause):
    assert cause in refused(write_h5(sequential(entry), {"d": [randn(3, 2)]}, version))


@pytest.mark.parametrize("output", [1e30, 0.5])
def test_a_reference_that_is_no_integer(output):
    given = layer("InputLayer", "x", batch_input_shape=[1, 3])
    config = functional([given], [["x", 0, 0]], [["x", 0, output]])
    assert 'an output of layer "x" by no integer' in refused(write_h5(config, {}, "2.4.0"))


def test_a_cycle():
    entries = [
        layer("InputLayer", "x", [], batch_input_shape=[1, 3]),
        layer("Add", "loop", [[["x", 0, 0, {}], ["loop", 0, 0, {}]]]),
    ]
    path = write_h5(functional(entries, [["x", 0, 0]], [["loop", 0, 0]]), {}, "2.4.0")
    assert '"loop" does not follow from the model\'s inputs' in refused(path)


def test_depth_does_not_overflow_the_stack():
    entries = [layer("InputLayer", "0", [], batch_input_shape=[1, 3])]
    entries += [layer("Dropout", f"{i + 1}", [[[f"{i}", 0, 0, {}]]]) for i in range(20000)]
    path = write_h5(functional(entries[::-1], [["0", 0, 0]], [["20000", 0, 0]]), {}, "2.4.0")
    assert_close(benday.compile(path)(randn(1, 3)), [randn(1, 3)])
    with h5py.File(path, "a") as file:
        file.attrs["model_config"] = "[" * 100000 + "]" * 100000
    assert "levels deep" in refused(path)


def test_weights_alone():
    small_model().save_weights("new.weights.h5")
    with h5py.File("old.h5", "w") as file:
        file.attrs["layer_names"] = [b"dense"]
    for path in ["new.weights.h5", "old.h5"]:
        assert f"{path}: the file holds weights alone" in refusal("inspect", path)


def test_saved_model():
    Path("exported").mkdir()
    Path("exported/saved_model.pb").write_bytes(b"\x08\x01")
    for path in ["exported", "exported/saved_model.pb"]:
        assert f"{path}: this is a TensorFlow SavedModel" in refusal("inspect", path)


@pytest.mark.parametrize("path", ["model.keras", "model.h5"])
def test_a_file_that_is_cut_off(path):
    small_model().save(path)
    whole = Path(path).read_bytes()
    for size in [10, len(whole) // 2, len(whole) - 30]:
        Path(path).write_bytes(whole[:size])
        message = refusal("inspect", path)
        assert message.startswith(f"error: {path}: ")
        assert "cut off" in message
        assert message.count("\n") == 1, "HDF5 has printed its own errors"
    for contents, cause in [(b"", "the file is empty"), (b"<html>", "neither HDF5 nor a zip")]:
        Path(path).write_bytes(contents)
        assert cause in refused(path)


def link(group, name):
    group[name] = h5py.ExternalLink("other.h5", "kernel")


def external_storage(group, name):
    group.create_dataset(name, (3, 2), "f4", external=[("other.h5", 0, 24)])


def virtual(group, name):
    layout = h5py.VirtualLayout((3, 2), "f4")
    layout[:] = h5py.VirtualSource("other.h5", "kernel", (3, 2))
    group.create_virtual_dataset(name, layout)


def never_written(group, name):
    group.create_dataset(name, (2**20, 2**20), "f4", chunks=(1, 8))


@pytest.mark.parametrize(
    ("replace", "cause"),
    [
        (link, "is a link"),
        (external_storage, "lies in another file"),
        (virtual, "lies in another file"),
        (never_written, "does not hold that much"),
    ],
)
def test_weights_that_are_not_in_the_file(replace, cause):
    with h5py.File("other.h5", "w") as other:
        other["kernel"] = randn(3, 2)
    with h5py.File(write_h5(sequential(dense()), {"d": [randn(3, 2)]}, "2.4.0"), "a") as file:
        group = file["model_weights/d"]
        (name,) = group.attrs["weight_names"]
        del group[name]
        replace(group, name.decode())
    assert cause in refused("model.h5")


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            if "izer" not in str(key) and "constraint" not in str(key):
                yield from places(value[key], (*path, key))


def test_a_damaged_config_never_ends_the_process():
    x = keras.Input((None, 6, 6, 2))
    frame = keras.Sequential([layers.Conv2D(2, 3), layers.Cropping2D(1), layers.Flatten()])
    y = layers.Bidirectional(layers.GRU(2, return_sequences=True))(layers.TimeDistributed(frame)(x))
    y = layers.MultiHeadAttention(2, 2)(y, layers.LayerNormalization()(y))
    keras.Model(x, layers.Dot(1)([y[:, 0] * 2, y[:, 1]])).save("model.h5")
    with h5py.File("model.h5") as file:
        config = json.loads(file.attrs["model_config"])

    rng, refusals = np.random.default_rng(0), 0
    values = [None, 0, -7, 2**31 - 1, 1e300, "x", [], [[]], [0, 0, 0], {}, True]
    everywhere = list(places(config))[1:]
    for _ in range(400):
        *route, key = everywhere[rng.integers(len(everywhere))]
        damaged = parent = copy.deepcopy(config)
        for step in route:
            parent = parent[step]
        parent[key] = values[rng.integers(len(values))]
        with h5py.File("model.h5", "a") as file:
            file.attrs["model_config"] = json.dumps(damaged)
        try:
            benday.compile("model.h5")
        except benday.Error:
            refusals += 1
    assert refusals > 150
