"""One micro-batch of a session, as a compiled stream. PopART's names and messages end here."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from .. import _native
from .._arguments import make_options, name_list, set_optimizer
from .._arrays import Axis, Port
from .._native import Error
from .._optimizers import Optimizer
from .._patterns import Patterns
from ._dataflow import reservedStepPrefix, reservedUpdatedVarPrefix


def _unknown_anchor(anchor: str) -> Error:
    return Error(
        f"Anchor tensor `{anchor}' not in Ir Tensors. Name a tensor of the main graph or, in a "
        "training session, the gradient of one that has a differentiable path to the loss."
    )


def _streamed_shape(tensor: str, operator_id: str, operand: int) -> Error:
    """A session's shapes are fixed, so it cannot compile a variant for each value of an input."""
    name, _, opset = operator_id.partition(":")
    parameter = str(operand)
    for schema in _native.operator_schemas(int(opset)) if opset else []:
        if name == f"ai.onnx.{schema.type}":
            parameter = schema.inputs[min(operand, len(schema.inputs) - 1)].name
    return Error(
        f"Need the value of the {operator_id} input '{parameter}' to determine the output shape, "
        "but was unable because [Tensor::getDataViaGraphTraversal] Could not work out tensor data "
        f"for {tensor}."
    )


def _training_result(anchor: str, file: _native.ModelFile) -> str:
    """benday returns a state as it is after its update, and counts the steps once for all."""
    step = reservedStepPrefix()
    if anchor.startswith(step) and anchor.removeprefix(step) in _native.initializers(file):
        return step
    return anchor.removeprefix(reservedUpdatedVarPrefix())


class Step:
    """Goes from the inputs that it needs to its anchors."""

    def __init__(
        self,
        file: _native.ModelFile,
        anchors: Iterable[str],
        *,
        shapes: Mapping[str, Sequence[Axis]] | None,
        patterns: Patterns | None = None,
        loss: str | None = None,
        optimizer: Optimizer | None = None,
        accumulation: int = 1,
        mean_accumulation: bool = False,
        constant_weights: bool = True,
    ) -> None:
        results = {
            anchor: _training_result(anchor, file) if loss else anchor
            for anchor in name_list("anchors", anchors)
        }
        distinct = list(dict.fromkeys(results.values()))
        self._positions = {anchor: distinct.index(name) for anchor, name in results.items()}

        self.options = make_options(file, shapes=shapes, loss=loss, patterns=patterns)
        self.options.results = distinct
        self.options.counts_from_data = False  # A session allocates its anchors beforehand.
        if loss:
            set_optimizer(self.options, optimizer)
            self.options.accumulate(accumulation, mean_accumulation)
        self.options.variable_weights = bool(loss) or not constant_weights
        try:
            self.stream = _native.Trainer(_native.compile(file, self.options))
        except Error as error:
            if unknown := [a for a in results if results[a] == vars(error).get("_unknown_tensor")]:
                raise _unknown_anchor(unknown[0]) from None
            if needed := vars(error).get("_needed_value"):
                raise _streamed_shape(*needed) from None
            raise
        for anchor, name in results.items():
            if name != anchor and name not in self.stream.state:
                raise _unknown_anchor(anchor)

    @property
    def outputs(self) -> dict[str, Port]:
        ports = self.stream.outputs
        return {anchor: ports[position] for anchor, position in self._positions.items()}

    def __call__(self, inputs: Iterable[NDArray[Any]]) -> list[NDArray[Any]]:
        values = self.stream(*inputs)
        return [values[position] for position in self._positions.values()]
