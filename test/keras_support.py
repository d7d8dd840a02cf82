"""What the tests of the Keras reader share."""

import json
import warnings

import h5py
import numpy as np

import benday
from support import assert_close, converted, randn, run_onnxruntime


def assert_matches(path, inputs, expected):
    """Checks the file in benday, and its converted form in ONNX Runtime."""
    model = benday.compile(path)
    feeds = {port.name: x for port, x in zip(model.inputs, inputs, strict=True)}
    for runtime, outputs in [
        ("benday", model(*inputs)),
        ("ONNX Runtime", run_onnxruntime(converted(path), **feeds)),
    ]:
        for port, actual, wanted in zip(model.outputs, outputs, expected, strict=True):
            try:
                assert_close([actual], [wanted])
            except AssertionError as error:
                error.add_note(f"in output {port.name} of {path}, run by {runtime}")
                raise


def randomize(model):
    """Keras starts biases and statistics from zeros and ones, which would hide a mix-up."""
    for seed, weight in enumerate(model.weights):
        values = randn(*weight.shape, seed=seed) / 2
        weight.assign(np.abs(values) + 0.5 if "variance" in weight.name else values)
    for layer in model.layers:
        if hasattr(layer, "finalize_state"):
            layer.finalize_state()
    return model


def predict(model, *inputs):
    import keras

    tensors = [keras.ops.convert_to_tensor(x) for x in inputs]
    with warnings.catch_warnings(action="ignore"):
        outputs = model(tensors if len(tensors) > 1 else tensors[0], training=False)
    return [y.detach().numpy() for y in keras.tree.flatten(outputs)]


def check_against_keras(model, *inputs, formats=("keras", "h5")):
    expected = predict(randomize(model), *inputs)
    for extension in formats:
        model.save(f"model.{extension}")
        assert_matches(f"model.{extension}", inputs, expected)


def assert_as_in_keras(formulas, *inputs):
    """`formulas` gives named results. Their types must be Keras's too."""
    import keras

    symbols = [keras.Input(batch_shape=x.shape, dtype=x.dtype.name) for x in inputs]
    named = formulas(*symbols)
    model = keras.Model(symbols, list(named.values()))
    model.save("model.keras")
    expected = formulas(*map(keras.ops.convert_to_tensor, inputs)).values()
    for name, y, wanted in zip(
        named, benday.compile("model.keras")(*inputs), expected, strict=True
    ):
        assert y.dtype == wanted.detach().numpy().dtype, name
        tolerance = {"float16": 2e-3, "float32": 1e-5}.get(y.dtype.name, 0)
        np.testing.assert_allclose(
            y, wanted.detach().numpy(), tolerance, tolerance / 10, err_msg=name
        )


def layer(kind, name, inbound=None, **config):
    """An entry of a Keras 1 or 2 config. `inbound` has the references of each call."""
    entry = {"class_name": kind, "config": {"name": name, **config}}
    return entry if inbound is None else {**entry, "name": name, "inbound_nodes": inbound}


def sequential(*layers):
    return {"class_name": "Sequential", "config": list(layers)}


def functional(layers, inputs, outputs, name="model", inbound=None):
    return layer("Model", name, inbound, layers=layers, input_layers=inputs, output_layers=outputs)


def write_h5(config, weights, version, backend="tensorflow", path="model.h5"):
    """A file as Keras 1 and 2 wrote it with h5py 2. `weights` has a list for each outer layer."""
    with h5py.File(path, "w") as file:
        file.attrs["model_config"] = json.dumps(config).encode()
        file.attrs["keras_version"] = np.bytes_(version)
        if not version.startswith("1"):
            file.attrs["backend"] = np.bytes_(backend)
        groups = file.create_group("model_weights")
        groups.attrs["layer_names"] = [np.bytes_(name) for name in weights]
        for name, arrays in weights.items():
            group = groups.create_group(name)
            # In falling order, so that only their position can match them up.
            names = [f"{name}/w{len(arrays) - i}:0" for i in range(len(arrays))]
            group.attrs["weight_names"] = np.array(names, "S") if names else []
            for weight_name, array in zip(names, arrays, strict=True):
                group[weight_name] = array
    return path
