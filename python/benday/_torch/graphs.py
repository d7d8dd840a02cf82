"""The ONNX models that stand for a module: one to run, and one to train."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import onnx
import onnx_ir as ir
import torch
from onnx_ir.passes.common import NameFixPass
from torch import Tensor
from torch.utils import _pytree as pytree

from .. import _native
from .export import Export, export
from .sources import Network, memory_of
from .tracing import in_mode, with_gradients_of

INFERENCE_GRAPH = "benday.inference"
"""The name by which the compiler finds a trainer's second graph."""


def _initializer(name: str, tensor: Tensor) -> ir.Value:
    return ir.val(name, const_value=ir.tensor(tensor.detach(), name=name))


def use_names_of(tensors: Mapping[str, Tensor], exported: Export, prefix: str = "") -> None:
    """Gives `tensors` their names, so that tied ones become one, and all others a prefix."""
    names = {memory_of(tensor): name for name, tensor in tensors.items()}
    graph = exported.model.graph
    before = dict(graph.initializers)
    graph.initializers.clear()
    renamed = {}
    # A buffer may be written and never read.
    for old in dict.fromkeys([*before, *exported.writes]):
        source = exported.sources[old]
        name = renamed[old] = names.get(memory_of(source), prefix + old)
        if name not in graph.initializers:
            graph.register_initializer(_initializer(name, source))
        if old in before:
            before[old].replace_all_uses_with(graph.initializers[name])
    exported.writes = {renamed[old]: value for old, value in exported.writes.items()}


def _sources_of(values: Iterable[ir.Value]) -> set[ir.Value]:
    found: set[ir.Value] = set()
    waiting = list(values)
    while waiting:
        value = waiting.pop()
        if value is None or value in found:
            continue
        found.add(value)
        if node := value.producer():
            waiting += node.inputs
            for attribute in node.attributes.values():
                if attribute.type == ir.AttributeType.GRAPH:
                    waiting += (x for inner in attribute.value.all_nodes() for x in inner.inputs)
    return found


def _buffers_with_effect(exported: Export) -> list[str]:
    """Those that a call changes, if that can change the outputs of the next."""
    graph = exported.model.graph
    read = _sources_of(graph.outputs)
    has_effect = any(graph.initializers[name] in read for name in exported.writes)
    return list(exported.writes) if has_effect else []


def _write(graph: ir.Graph, name: str, value: ir.Value) -> None:
    graph.append(ir.node("CopyVarUpdate", [graph.initializers[name], value], domain="ai.graphcore"))


def _carry(graph: ir.Graph, name: str, value: ir.Value) -> None:
    first = graph.initializers[name]
    attributes = {"shape": ir.AttrInt64s("shape", list(first.shape)), "dtype": int(first.dtype)}
    read = ir.node("ReadState", [None], attributes, domain="ai.benday", num_outputs=2, name=name)
    first.replace_all_uses_with(read.outputs[0])
    read.replace_input_with(0, first)
    graph.insert_before(graph[0], read)
    graph.append(ir.node("WriteState", [read.outputs[1], value], domain="ai.benday"))


def to_proto(exported: Export) -> onnx.ModelProto:
    model = exported.model
    model.opset_imports.update({"ai.benday": 1, "ai.graphcore": 1})
    # The compiler then takes the initializers for the weights, and nothing else.
    model.producer_name = "benday"
    NameFixPass()(model)
    for node in model.graph.all_nodes():
        node.metadata_props.clear()
    model.graph.metadata_props.clear()
    proto = ir.to_proto(model)
    proto.graph.ClearField("value_info")
    return proto


def to_file(proto: onnx.ModelProto, label: str) -> _native.ModelFile:
    try:
        data = proto.SerializeToString()
    except Exception as error:  # Protobuf's own kinds, which depend on its version.
        raise _native.Error(
            f"{label}: it is over 2 GB; export it to a file with external data, and pass the path"
        ) from error
    return _native.ModelFile.parse(data, label)


def model_to_run(network: Network, wrt: Sequence[str]) -> onnx.ModelProto:
    tensors = network.tensors()
    for leaf in pytree.tree_leaves(network.example):
        if wrt and isinstance(leaf, Tensor) and leaf.is_floating_point():
            leaf.requires_grad_()
    with with_gradients_of(network.module, [tensors[name] for name in wrt if name in tensors]):
        exported = export(network.module, network.example, network.label)
    use_names_of(tensors, exported)
    for name in _buffers_with_effect(exported):
        _carry(exported.model.graph, name, exported.writes[name])
    return to_proto(exported)


def _export_in_mode(network: Network, training: bool, wanted: Sequence[Tensor]) -> Export:
    module, example, label = network.module, network.example, network.label
    with with_gradients_of(module, wanted):
        if network.is_program:
            return export(module, example, label, forces_inference=not training)
        with in_mode(module, training):
            return export(module, example, label)


def model_to_train(
    network: Network, tensors: Mapping[str, Tensor], trained: Sequence[str]
) -> tuple[onnx.ModelProto, Callable[[Sequence[Sequence[int]]], Any]]:
    """It has all of `tensors` as initializers. Also gives the training graph's `output_for`."""
    step = _export_in_mode(network, True, [tensors[name] for name in trained])
    use_names_of(tensors, step)
    for name, tensor in tensors.items():
        if name not in step.model.graph.initializers:
            step.model.graph.register_initializer(_initializer(name, tensor))
    for name, value in step.writes.items():
        _write(step.model.graph, name, value)

    inference = _export_in_mode(network, False, [])
    use_names_of(tensors, inference, prefix="eval/")
    if changing := _buffers_with_effect(inference):
        warnings.warn(
            f"{network.label}: in eval() it changes {', '.join(changing)}, which predict does not",
            stacklevel=2,
        )
    graph = inference.model.graph
    # A buffer that is written is state, and so gets the value that the steps have left.
    for name in graph.initializers.keys() & step.writes.keys():
        _write(graph, name, graph.initializers[name])
    for name in tensors:
        # The name must stay taken, but the data is in the main graph.
        graph.initializers[name] = graph.initializers.get(name) or ir.val(name)
        graph.initializers[name].const_value = ir.tensor(torch.zeros(0), name=name)

    proto, second = to_proto(step), to_proto(inference).graph
    own = [tensor for tensor in second.initializer if tensor.name not in tensors]
    second.ClearField("initializer")
    second.initializer.extend(own)
    second.name = INFERENCE_GRAPH
    proto.training_info.add().algorithm.CopyFrom(second)
    return proto, step.output_for


def for_inference(proto: onnx.ModelProto, loss: str | None) -> onnx.ModelProto:
    """The second graph of a model to train in standard ONNX, without what `add_loss` added."""
    graph = proto.training_info[0].algorithm
    if loss is not None:
        graph.input.pop()
        if graph.output[0].name == loss:
            del graph.output[0]
    graph.initializer.extend(proto.graph.initializer)
    proto.graph.CopyFrom(graph)
    proto.ClearField("training_info")
    model = ir.from_proto(proto)
    ir.passes.common.RemoveUnusedNodesPass()(model)
    ir.passes.common.RemoveUnusedOpsetsPass()(model)
    return ir.to_proto(model)
