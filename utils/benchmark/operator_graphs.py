"""Small graphs, written as nested calls."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

rng = np.random.default_rng(0)


class Input:
    """An input of the graph. Its values are drawn only when its case runs."""

    def __init__(
        self,
        *shape: int,
        dtype: DTypeLike = "f",
        low: float = 0,
        high: float | None = None,
        draw: Callable[[], ArrayLike] | None = None,
        open_axis: int | None = None,
    ) -> None:
        """`open_axis` is left to run time, with a bound of twice its size."""
        self.shape, self.dtype, self.low, self.high, self.draw = shape, dtype, low, high, draw
        self.open_axis = open_axis

    def values(self) -> np.ndarray:
        if self.draw:
            return np.asarray(self.draw(), self.dtype)
        if self.high is None:
            return np.asarray(rng.standard_normal(self.shape), self.dtype)
        return np.asarray(rng.uniform(self.low, self.high, self.shape)).astype(self.dtype)


class Weight(Input):
    """An initializer."""


class Op:
    """Its operands are other ops, inputs, weights, literals or None."""

    def __init__(
        self, name: str, /, *operands: object, outputs: int = 1, **attributes: Any
    ) -> None:
        self.name, self.operands, self.outputs = name, operands, outputs
        self.attributes = attributes


@dataclass
class Graph:
    source: bytes
    feeds: dict[str, np.ndarray]
    shapes: dict[str, list[int | str]]


def build(root: Op, opset: int) -> Graph:
    nodes, feeds, shapes, initializers, names = [], {}, {}, [], {}

    def visit(item: object) -> str:
        if item is None or id(item) in names:
            return names.get(id(item), "")
        name = names[id(item)] = f"t{len(names)}"
        if isinstance(item, Op):
            results = [name, *(f"{name}_{i}" for i in range(1, item.outputs))]
            operands = [visit(each) for each in item.operands]
            nodes.append(helper.make_node(item.name, operands, results, **item.attributes))
        elif type(item) is Input:
            feeds[name] = item.values()
            sizes = enumerate(feeds[name].shape)
            shapes[name] = [f"n:{2 * size}" if i == item.open_axis else size for i, size in sizes]
        else:
            value = item.values() if isinstance(item, Weight) else np.asarray(item)
            initializers.append(numpy_helper.from_array(value, name))
        return name

    visit(root)
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), shapes[name])
        for name, x in feeds.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in nodes[-1].output]
    graph = helper.make_graph(nodes, "case", inputs, outputs, initializers)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
    return Graph(model.SerializeToString(), feeds, shapes)
