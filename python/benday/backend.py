"""ONNX's backend interface. Only `run_node` needs the package onnx."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ._arguments import Source, read_model
from ._compile import compile
from ._native import Error, Model, unsupported_operators

__all__ = [
    "BackendRep",
    "Outputs",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]


class Outputs(tuple[Any, ...]):
    """The outputs of a run, by position, by name, or as attributes."""

    names: list[str]

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str) and key not in self.names:
            raise KeyError(key)
        return super().__getitem__(self.names.index(key) if isinstance(key, str) else key)

    def __getattr__(self, name: str) -> Any:
        if name == "names" or name not in self.names:
            raise AttributeError(name)
        return self[name]


class BackendRep:
    """A compiled model, which is also there as `model`."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._names = [port.name for port in model.outputs]

    def run(self, inputs: Any, **_: Any) -> Outputs:
        """Takes a list in the order of the graph's inputs, a dict by name, or the only array."""
        if isinstance(inputs, Mapping):
            outputs = Outputs(self.model.run(inputs))
        else:
            listed = inputs if isinstance(inputs, Sequence) else [inputs]
            outputs = Outputs(self.model(*listed))
        outputs.names = self._names
        return outputs


def supports_device(device: str) -> bool:
    return device.partition(":")[0] == "CPU"


def is_compatible(model: Source, device: str = "CPU", **_: Any) -> bool:
    """Whether benday has the device and every operator. `prepare` may still refuse the model."""
    return supports_device(device) and not unsupported_operators(read_model(model))


def prepare(model: Source, device: str = "CPU", **options: Any) -> BackendRep:
    """Compiles `model`. The options are those of `benday.compile`."""
    if not supports_device(device):
        raise Error(f'the device "{device}" is not supported; use "CPU"')
    # ONNX's test runner hands a test's tolerances on to the backend.
    options = {name: value for name, value in options.items() if name not in ("rtol", "atol")}
    return BackendRep(compile(model, **options))


def run_model(model: Source, inputs: Any, device: str = "CPU", **options: Any) -> Outputs:
    return prepare(model, device, **options).run(inputs)


def _describe(name: str, value: Any) -> Any:
    from onnx import helper

    is_sequence = isinstance(value, list) and all(isinstance(x, np.ndarray) for x in value)
    dtype = np.asarray(value[0] if is_sequence and value else value).dtype
    describe = (
        helper.make_tensor_sequence_value_info if is_sequence else helper.make_tensor_value_info
    )
    return describe(name, helper.np_dtype_to_tensor_dtype(dtype), None)


def run_node(
    node: Any,
    inputs: Sequence[Any] | Mapping[str, Any],
    device: str = "CPU",
    outputs_info: object = None,
    opset_version: int | None = None,
    **options: Any,
) -> Outputs:
    """Runs one `onnx.NodeProto`, with a value for each input that it names.

    The opset of its domain is the newest unless it is given. `outputs_info` is not needed.
    """
    from onnx import defs, helper

    names = [name for name in node.input if name]
    if not isinstance(inputs, Mapping):
        if len(inputs) != len(names):
            raise Error(f"the node takes {len(names)} inputs, but the call passes {len(inputs)}")
        inputs = dict(zip(names, inputs, strict=True))
    graph = helper.make_graph(
        [node],
        node.op_type,
        [_describe(name, value) for name, value in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in node.output if name],
    )
    opsets = {"": defs.onnx_opset_version(), "ai.onnx.ml": defs.onnx_ml_opset_version()}
    opsets[node.domain] = opset_version or opsets.get(node.domain, 1)
    imports = [helper.make_opsetid(*opset) for opset in opsets.items()]
    return run_model(helper.make_model(graph, opset_imports=imports), inputs, device, **options)
