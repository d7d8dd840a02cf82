"""A loss that is written in PyTorch, as nodes at the end of a model to train."""

from collections.abc import Callable, Mapping
from typing import Any

import onnx
from onnx import TensorProto, helper
from torch import Tensor, nn

from .export import export
from .graphs import to_proto, use_names_of
from .tracing import with_gradients_of

Loss = Callable[[Any, Any], Any]

_PREFIX = "loss/"


class _Criterion(nn.Module):  # type: ignore[misc]
    def __init__(self, loss: Loss) -> None:
        super().__init__()
        self.loss = loss

    def forward(self, output: Any, target: Tensor) -> Any:
        return self.loss(output, target)


def graph_of(
    loss: Loss, output: Any, target: Tensor, tensors: Mapping[str, Tensor], label: str
) -> onnx.GraphProto:
    """Its inputs are the module's outputs and the target. It may read the module's `tensors`."""
    criterion = _Criterion(loss)
    with with_gradients_of(criterion, [t for t in tensors.values() if t.requires_grad]):
        exported = export(criterion, ((output, target), {}), f"the loss of {label}")
    use_names_of(tensors, exported, prefix="own/")
    return to_proto(exported).graph


def stand_in(model: onnx.ModelProto) -> onnx.GraphProto:
    """A loss of all outputs, and of a target that has no shape, so that nothing is compiled."""
    names = [f"y{index}" for index in range(len(model.graph.output))] + ["target"]
    nodes = [helper.make_node("Sum", names, ["sum"])]
    *inputs, total = (
        helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in [*names, "sum"]
    )
    return helper.make_graph(nodes, "loss", inputs, [total])


def _unused_name(graph: onnx.GraphProto, name: str) -> str:
    taken = {value.name for value in [*graph.input, *graph.initializer]}
    taken.update(output for node in graph.node for output in node.output)
    while name in taken:
        name += "_"
    return name


def add_loss(model: onnx.ModelProto, loss: onnx.GraphProto) -> str:
    """Adds the last input `target` and the first output `loss`, and returns the latter's name."""
    shared = {tensor.name for tensor in model.graph.initializer}
    loss = onnx.compose.add_prefix_graph(loss, _PREFIX)
    *predictions, target = loss.input
    links = []
    for tensor in loss.initializer:
        if (name := tensor.name.removeprefix(_PREFIX)) in shared:
            links.append((name, tensor.name))
        else:
            model.graph.initializer.append(tensor)
    target_name, loss_name = (_unused_name(model.graph, name) for name in ("target", "loss"))
    links.append((target_name, target.name))

    for graph in model.graph, model.training_info[0].algorithm:
        graph.input.add(name=target_name, type=target.type)
        # A module may return more while it trains. Then there is no loss for `evaluate`.
        if len(graph.output) != len(predictions):
            continue
        pairs = [(y.name, x.name) for y, x in zip(graph.output, predictions, strict=True)]
        graph.node.extend(helper.make_node("Identity", [a], [b]) for a, b in [*links, *pairs])
        graph.node.extend(loss.node)
        graph.node.append(helper.make_node("Identity", [loss.output[0].name], [loss_name]))
        graph.output.insert(0, onnx.ValueInfoProto(name=loss_name, type=loss.output[0].type))
    return loss_name
