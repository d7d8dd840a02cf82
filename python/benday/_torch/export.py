"""One graph of a module, from PyTorch's exporter."""

import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass
from itertools import combinations
from typing import Any

import onnx_ir as ir
import torch
from onnx_ir.passes.common import InlinePass
from torch import Tensor, nn
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind, TensorArgument
from torch.utils import _pytree as pytree

from .._native import Error
from .guards import SizeChecks, Sizes, formula_of, size_for
from .sources import Example
from .tracing import Notes, Traced

_MOST_AXES_TO_COMBINE = 4


@dataclass
class Export:
    model: ir.Model
    sources: dict[str, Tensor]
    """The tensor behind each initializer."""
    writes: dict[str, ir.Value]
    """The new value of each buffer that a call changes."""
    remembered: list[str]
    output_for: Callable[[Sequence[Sequence[int]]], Any]
    """Zeros in the form of the module's result, for inputs of these shapes."""


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter's remarks are about arguments that the user did not give."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


def _trace(module: nn.Module, example: Example, is_open: bool) -> Any:
    shapes = torch.export.ShapesCollection()
    for leaf in pytree.tree_leaves(example):
        if isinstance(leaf, Tensor) and is_open:
            shapes[leaf] = dict.fromkeys(range(leaf.dim()), torch.export.Dim.AUTO)
    # Otherwise PyTorch assumes that no open axis is ever 1.
    with torch.fx.experimental._config.patch(backed_size_oblivious=True):
        return torch.export.export(module, *example, dynamic_shapes=shapes, strict=False)


def _name_outputs(graph: ir.Graph, results: Any) -> None:
    """They are "output", or go by their keys and places, as "logits" and "output_1_0" do."""
    graph.outputs.clear()
    for path, given in pytree.tree_leaves_with_path(results):
        if given is None:
            continue
        words = [str(astuple(key)[0]) for key in path]
        graph.append(copy := ir.node("Identity", [given]))
        own = copy.outputs[0]
        own.name = "_".join(words if words and words[0].isidentifier() else ["output", *words])
        own.type, own.shape = given.type, given.shape
        graph.outputs.append(own)


def _describe(onnx_program: Any, notes: Notes) -> tuple[Export, Sizes]:
    model, program = onnx_program.model, onnx_program.exported_program
    signature = program.graph_signature
    InlinePass()(model)
    returned = [spec.arg for spec in signature.output_specs if spec.kind == OutputKind.USER_OUTPUT]
    values = iter(list(model.graph.outputs))
    results, buffers = pytree.tree_unflatten(
        [None if isinstance(each, ConstantArgument) else next(values) for each in returned],
        program.call_spec.out_spec,
    )
    changed = [*signature.parameters_to_mutate.values(), *signature.buffers_to_mutate.values()]
    for name in changed:
        if name not in buffers:
            own = name.removeprefix("module.")
            raise Error(f'its forward pass changes "{own}"; make that a buffer')
    sources = {**program.state_dict, **program.constants}
    writes = {name: buffers[name] for name in [*changed, *notes.changed_buffers]}
    for name, new in writes.items():
        if new.shape != ir.Shape(sources[name].shape):
            own = name.removeprefix("module.")
            raise Error(f'its forward pass gives the buffer "{own}" another shape; keep its own')
    _name_outputs(model.graph, results)

    traced = {node.name: node.meta.get("val") for node in program.graph.nodes}
    given = [spec.arg for spec in signature.input_specs if spec.kind == InputKind.USER_INPUT]
    sizes = Sizes([traced[a.name] for a in given if isinstance(a, TensorArgument)], notes.branches)
    SizeChecks(model.graph, sizes)

    results = [traced[a.name] if isinstance(a, TensorArgument) else None for a in returned]
    forms = [None if y is None else (y.dtype, list(map(formula_of, y.shape))) for y in results]
    structure = program.call_spec.out_spec.child(0)

    def output_for(shapes: Sequence[Sequence[int]]) -> Any:
        known = sizes.values_for(shapes)
        zeros = [
            form and torch.zeros([size_for(size, known) for size in form[1]], dtype=form[0])
            for form in forms[: structure.num_leaves]
        ]
        return pytree.tree_unflatten(zeros, structure)

    return Export(model, sources, writes, notes.remembered, output_for), sizes


def _reason_of(error: BaseException) -> str:
    """PyTorch wraps the cause in advice on reporting it."""
    while error.__cause__ and not isinstance(error, Error):
        error = error.__cause__
    return str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"


def _stretched(example: Example) -> Iterator[Example]:
    """An axis that is traced at 1 stays so. These have 2 for all such axes, or else for fewer."""
    leaves, structure = pytree.tree_flatten(example)
    ones = [
        (index, axis)
        for index, leaf in enumerate(leaves)
        if isinstance(leaf, Tensor)
        for axis, size in enumerate(leaf.shape)
        if size == 1
    ]
    choices = [ones, [(index, axis) for index, axis in ones if axis == 0]]
    if len(ones) <= _MOST_AXES_TO_COMBINE:
        choices = [list(c) for n in range(len(ones), 0, -1) for c in combinations(ones, n)]
    for choice in filter(None, choices):
        longer = list(leaves)
        for index, axis in choice:
            doubled = longer[index].detach().repeat_interleave(2, axis)
            longer[index] = doubled.requires_grad_(leaves[index].requires_grad)
        yield pytree.tree_unflatten(longer, structure)


def _most_open(module: nn.Module, example: Example, label: str, forces_inference: bool) -> Export:
    shapes = [leaf.shape for leaf in pytree.tree_leaves(example) if isinstance(leaf, Tensor)]

    def attempt(call: Example, is_open: bool = True) -> tuple[Export, Sizes]:
        with _quietly():
            program = _trace(Traced(module, forces_inference, notes := Notes()), call, is_open)
            # Its optimizer merges equal parameters, and folds others away.
            translated = torch.onnx.export(program, optimize=False, verbose=False)
            return _describe(translated, notes)

    # The module's own code may raise anything.
    for call in _stretched(example):
        with suppress(Exception):
            exported, sizes = attempt(call)
            if sizes.admit(shapes):
                return exported
    try:
        return attempt(example)[0]
    except Exception as error:
        reason = _reason_of(error)
    try:
        exported = attempt(example, is_open=False)[0]
    except Exception as error:
        raise Error(f"{label}: PyTorch cannot export it: {_reason_of(error)}") from error
    warnings.warn(
        f"{label}: it takes only the sizes of the example, since PyTorch cannot export it with "
        f"open ones: {reason}",
        stacklevel=2,
    )
    return exported


def export(
    module: nn.Module, example: Example, label: str, forces_inference: bool = False
) -> Export:
    """Every axis of the inputs stays open, unless the module fixes it."""
    exported = _most_open(module, example, label, forces_inference)
    if exported.remembered:
        warnings.warn(
            f"{label}: a call changes {', '.join(exported.remembered)}, which the next will not "
            "see; if that is state, keep it in a buffer, or pass it in and out",
            stacklevel=2,
        )
    return exported
