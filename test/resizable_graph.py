"""Random ONNX graphs that are valid for every length of one axis, which is named "n"."""

import numpy as np
from onnx.reference import ReferenceEvaluator

from random_graph import MOST_ELEMENTS, SIZES, RandomGraph, is_float

# The length of "n" while a graph is built. No other axis is given it.
MARK = 13


def resized(shape, length):
    return tuple(length if size == MARK else size for size in shape)


class ResizableGraph(RandomGraph):
    """Every tensor that a step starts from has "n" once. No step cuts, pads or merges that axis."""

    def resize(self, length):
        """Draws new `inputs` from the elements of the first ones, and finds what is `expected`."""
        for name in self.inputs:
            if MARK in (first := self.values[name]).shape:
                self.inputs[name] = self.rng.choice(first.ravel(), resized(first.shape, length))
        if length > 0:
            with np.errstate(all="ignore"):
                self.expected = ReferenceEvaluator(self.model).run(None, self.inputs)
            return
        # The reference fails on empty tensors. Each output is one, or a sum along "n".
        firsts = [self.values[output.name] for output in self.model.graph.output]
        self.expected = [np.zeros(resized(y.shape, 0), y.dtype) for y in firsts]

    def declared(self, shape):
        return resized(shape, "n")

    def shape(self):
        shape = [self.choose(SIZES) for _ in range(self.choose([1, 2, 3, 3]))]
        shape.insert(self.choose([0, self.rng.integers(len(shape) + 1)]), MARK)
        return shape if np.prod(shape) <= MOST_ELEMENTS / 10 else self.shape()

    def is_tame(self, value):
        is_resizable = value.shape.count(MARK) == 1 and len(self.fixed_axes(value)) > 0
        return is_resizable and value.size <= MOST_ELEMENTS / 5 and super().is_tame(value)

    def given(self, value, as_input=False):
        return super().given(value, as_input or MARK in value.shape)

    def fixed_axes(self, value):
        return [axis for axis, size in enumerate(value.shape) if size != MARK]

    def axis(self, value):
        return self.choose(self.fixed_axes(value)) - self.choose([0, value.ndim])

    def pads(self, value):
        return super().pads(value) * np.tile(np.array(value.shape) != MARK, 2)

    def extend(self, step, x):
        place = self.values[x].shape.index(MARK)
        suits = {
            self.add_conv: place == 0,
            self.add_pool: place == 0,
            self.add_rows: place > 0,
        }
        return super().extend(step, x) if suits.get(step, True) else None

    def choose_outputs(self):
        outputs = super().choose_outputs()
        return [*outputs, self.total(outputs[-1], keepdims=0)]

    def total(self, x, keepdims):
        """The sum along "n" of numbers in [0, 1 / MARK), which cannot cancel."""
        size = self.node("Softsign", [self.node("Abs", [self.cast(x, np.float32)])])
        share = self.node("Mul", [size, self.constant(1 / MARK, np.float32)])
        axes = self.constant([self.values[x].shape.index(MARK)])
        return self.node("ReduceSum", [share, axes], keepdims=keepdims)

    def add_expand(self, x, value):
        return self.node("Expand", [x, self.constant([2] + [1] * value.ndim)])

    def add_reshape(self, x, value):
        """Merges or splits the axes on either side of "n"."""
        if value.size == 0:
            return None
        place = value.shape.index(MARK)
        sides = [int(np.prod(side)) for side in (value.shape[:place], value.shape[place + 1 :])]
        before, after = (
            self.choose([[size], [2, size // 2] if size % 2 == 0 else [size, 1]]) for size in sides
        )
        return self.node("Reshape", [x, self.constant([*before, -1, *after])])

    # These work along "n".

    def add_centring(self, x, value):
        return self.node("Sub", [x, self.total(x, 1)]) if value.dtype == np.float32 else None

    def add_mixing(self, x, value):
        if not is_float(value) or value.size == 0:
            return None
        place = value.shape.index(MARK)
        shares = self.node("Softmax", [x], axis=place)
        if self.chance(0.5):
            return shares
        return self.node("CumSum", [shares, self.constant(place)], reverse=self.choose([0, 1]))

    def add_correlation(self, x, value):
        """softmax(x) @ (softmax(x).T @ x), whose inner product runs along "n"."""
        if not is_float(value) or value.size == 0 or value.shape[-2] != MARK:
            return None
        shares = self.node("Softmax", [x], axis=-2)
        *batch, rows, columns = range(value.ndim)
        turned = self.node("Transpose", [shares], perm=[*batch, columns, rows])
        return self.node("MatMul", [shares, self.node("MatMul", [turned, x])])

    def add_filter(self, x, value):
        if not is_float(value) or value.size == 0 or value.shape[2:] != (MARK,):
            return None
        shape = (self.choose([1, 9, 20]), value.shape[1], 3)
        weights = self.source(shape, value.dtype, (3 * value.shape[1]) ** -0.5)
        return self.node("Conv", [x, weights], pads=self.choose([[1, 1], [2, 0]]))
