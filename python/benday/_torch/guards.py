"""A traced graph holds only for sizes that take the same branches as the example did. PyTorch notes
those conditions, and its ONNX exporter drops them. Here they become checks in each call.
"""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from itertools import chain
from pathlib import Path
from typing import Any
from unittest.mock import patch

import onnx_ir as ir
import sympy
import torch

from .._native import Error

_OPERATORS = {
    "Add": "Add",
    "And": "And",
    "Equality": "Equal",
    "GreaterThan": "GreaterOrEqual",
    "LessThan": "LessOrEqual",
    "Max": "Max",
    "Min": "Min",
    "Mod": "Mod",
    "Mul": "Mul",
    "Or": "Or",
    "PowByNatural": "Pow",
    "Pow": "Pow",
    "PythonMod": "Mod",
    "StrictGreaterThan": "Greater",
    "StrictLessThan": "Less",
}


Branch = tuple[sympy.Basic, str]
"""What held of the example's sizes, and the line that asked."""


@contextmanager
def noting_branches(branches: list[Branch], is_in_operator: Callable[[], bool]) -> Iterator[None]:
    """PyTorch's own list mixes the module's branches with those inside operators."""
    decide = torch.SymBool.__bool__

    def note(condition: torch.SymBool) -> bool:
        holds: bool = decide(condition)
        caller = sys._getframe(1)
        if not is_in_operator() and not caller.f_globals["__name__"].startswith("torch.nn.func"):
            formula = condition.node.expr
            line = f" in {Path(caller.f_code.co_filename).name}, line {caller.f_lineno}"
            branches.append((formula if holds else ~formula, line))
        return holds

    with patch.object(torch.SymBool, "__bool__", note):
        yield


def _what_matters(condition: sympy.Basic, is_from_decomposition: bool) -> sympy.Basic:
    """Of an operator's guard. It compares sizes to choose a kernel or strides, which ONNX has none
    of. Only a decomposition chooses a graph by that, and both of its graphs hold at the border."""
    if isinstance(condition, sympy.And | sympy.Or):
        return condition.func(*(_what_matters(c, is_from_decomposition) for c in condition.args))
    if isinstance(condition, sympy.Unequality):
        return sympy.true
    if condition.is_Relational and not isinstance(condition, sympy.Equality):
        return condition.weak if is_from_decomposition else sympy.true
    return condition


class Sizes:
    """The axes of a traced graph's inputs, and the conditions that they must meet."""

    def __init__(self, traced: Sequence[torch.Tensor], branches: Sequence[Branch]) -> None:
        self.axes: list[list[sympy.Expr]] = []
        """Each is a number or a symbol."""
        self.conditions: dict[sympy.Basic, str] = {}
        for tensor in traced:
            self.axes.append([self._as_atom(formula_of(size)) for size in tensor.shape])
        open_sizes = [s for tensor in traced for s in tensor.shape if isinstance(s, torch.SymInt)]
        if not open_sizes:
            return
        environment = open_sizes[0].node.shape_env
        guards = [
            (_what_matters(guard.expr, "_decomp" in str(guard.sloc)), "")
            for guard in environment.guards
        ]
        self.conditions |= {environment.replace(what): line for what, line in [*guards, *branches]}
        self.conditions.pop(sympy.true, None)

    def _as_atom(self, formula: sympy.Expr) -> sympy.Expr:
        if formula.is_Atom:
            return formula
        own = sympy.Dummy(integer=True)
        self.conditions[sympy.Eq(own, formula)] = ""
        return own

    def values_for(self, shapes: Sequence[Sequence[int]]) -> dict[sympy.Expr, int]:
        return {
            axis: int(size)
            for axis, size in zip(chain(*self.axes), chain(*shapes), strict=True)
            if axis.is_symbol
        }

    def admit(self, shapes: Sequence[Sequence[int]]) -> bool:
        values = self.values_for(shapes)
        found = [[axis.subs(values) for axis in axes] for axes in self.axes]
        return found == list(map(list, shapes)) and all(
            condition.subs(values) != sympy.false for condition in self.conditions
        )


class SizeChecks:
    """Gives a graph's open axes names such as "x_0", and adds nodes that check the conditions."""

    def __init__(self, graph: ir.Graph, sizes: Sizes) -> None:
        self._graph = graph
        self._places: dict[sympy.Expr, tuple[ir.Value, int]] = {}
        for value, axes in zip(graph.inputs, sizes.axes, strict=True):
            value.shape = ir.Shape(
                [self._name(size, value, axis) for axis, size in enumerate(axes)]
            )
        names = {
            symbol: sympy.Symbol(f"{value.name}.shape[{axis}]")
            for symbol, (value, axis) in self._places.items()
        }
        for condition, line in sizes.conditions.items():
            message = (
                f"the module was traced for {condition.xreplace(names)}{line}; compile it again "
                "with an example of these sizes"
            )
            self._node("Require", self._value(condition), domain="ai.benday", message=message)

    def _name(self, size: sympy.Expr, value: ir.Value, axis: int) -> int | str:
        if size.is_number:
            return int(size)
        value, axis = self._places.setdefault(size, (value, axis))
        return f"{value.name}_{axis}"

    def _node(self, operator: str, *inputs: ir.Value, domain: str = "", **more: Any) -> ir.Value:
        self._graph.append(node := ir.node(operator, inputs, more, domain=domain))
        return node.outputs[0]

    def _value(self, formula: sympy.Basic) -> ir.Value:
        if formula in self._places:
            value, axis = self._places[formula]
            return self._node("Shape", value, start=axis, end=axis + 1)
        if formula.is_Integer:
            return self._node("Constant", value_ints=[int(formula)])
        kind, parts = type(formula).__name__, [self._value(part) for part in formula.args]
        if kind in _OPERATORS:
            return reduce(lambda a, b: self._node(_OPERATORS[kind], a, b), parts)
        if kind == "Unequality":
            return self._node("Not", self._node("Equal", *parts))
        if kind == "Not":
            return self._node("Not", *parts)
        if kind in ("FloorDiv", "CleanDiv"):
            whole = self._node("Sub", parts[0], self._node("Mod", *parts))
            return self._node("Div", whole, parts[1])
        raise Error(f"it depends on sizes through {formula}, which a call cannot check")


def formula_of(size: int | torch.SymInt) -> sympy.Expr:
    return size.node.expr if isinstance(size, torch.SymInt) else sympy.Integer(size)


def size_for(formula: sympy.Expr, sizes: Mapping[sympy.Symbol, int]) -> int:
    """A size that the data decides is any that may stay open."""
    return int(formula.subs({symbol: sizes.get(symbol, 2) for symbol in formula.free_symbols}))
