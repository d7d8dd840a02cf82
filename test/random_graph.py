"""Random ONNX graphs, each built together with its values in NumPy and PyTorch."""

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper

SIZES = [1, 1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 24, 33, 70]
MOST_ELEMENTS = 60_000


class RandomGraph:
    """Has `model`, its `inputs` by name, and the `expected` outputs."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.initializers, self.inputs, self.values = [], [], {}, {}
        self.computed = [self.source(self.shape(), as_input=True)]
        steps = [getattr(self, name) for name in dir(self) if name.startswith("add_")]
        for _ in range(self.rng.integers(2, 16)):
            # Mostly the latest tensor, so that chains form.
            x = self.computed[-1] if self.chance(0.7) else self.choose(self.computed)
            y = self.choose(steps)(x, self.values[x])
            if y is not None and self.values[y].size <= MOST_ELEMENTS:
                self.computed.append(y)

        outputs = [name for name in self.computed[:-1] if self.chance(0.2)] + self.computed[-1:]
        self.expected = [self.values[name] for name in outputs]
        graph = helper.make_graph(
            self.nodes, "random", self.infos(self.inputs), self.infos(outputs), self.initializers
        )
        self.model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])

    def check(self, results):
        for result, expected in zip(results, self.expected, strict=True):
            assert result.shape == expected.shape
            scale = np.abs(expected).max(initial=1)
            np.testing.assert_allclose(result, expected, rtol=0, atol=1e-4 * scale)

    def infos(self, names):
        return [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, self.values[name].shape)
            for name in names
        ]

    def chance(self, probability):
        return self.rng.random() < probability

    def choose(self, options):
        return options[self.rng.integers(len(options))]

    def shape(self):
        shape = [self.choose(SIZES) for _ in range(self.rng.integers(1, 5))]
        return shape if np.prod(shape) <= MOST_ELEMENTS / 4 else self.shape()

    def define(self, value):
        name = f"t{len(self.values)}"
        self.values[name] = np.asarray(value)
        return name

    def constant(self, value, dtype=np.int64):
        value = np.asarray(value, dtype)
        self.initializers.append(numpy_helper.from_array(value, self.define(value)))
        return self.initializers[-1].name

    def source(self, shape, scale=1.0, as_input=False):
        value = np.asarray(self.rng.standard_normal(shape) * scale, np.float32)
        if not as_input and self.chance(0.6):
            name = self.constant(value, np.float32)
        else:
            name = self.define(value)
            self.inputs[name] = value
        self.values[name] = value.astype(np.float64)
        return name

    def node(self, op, inputs, value, **attributes):
        name = self.define(value)
        self.nodes.append(helper.make_node(op, inputs, [name], **attributes))
        return name

    def partner(self, shape):
        """An earlier tensor of that shape, or a new one."""
        earlier = [name for name in self.computed if self.values[name].shape == tuple(shape)]
        return self.choose(earlier) if earlier and self.chance(0.7) else self.source(shape)

    def add_unary(self, x, value):
        op, function = self.choose(
            [("Relu", lambda v: np.maximum(v, 0)), ("Tanh", np.tanh), ("Neg", np.negative)]
        )
        return self.node(op, [x], function(value))

    def add_binary(self, x, value):
        shape = [size if self.chance(0.8) else 1 for size in value.shape]
        operands = [x, self.partner(shape[self.choose([0, 0, 1]) :])][:: self.choose([1, -1])]
        op, function = self.choose(
            [("Add", np.add), ("Sub", np.subtract), ("Mul", np.multiply), ("Max", np.maximum)]
        )
        return self.node(op, operands, function(*(self.values[name] for name in operands)))

    add_another_binary = add_binary

    def add_scale(self, x, value):
        factor = self.choose([1, -1, 0.5])
        return self.node("Mul", [x, self.constant(factor, np.float32)], value * factor)

    def add_sum(self, x, value):
        terms = [x, *(self.partner(value.shape) for _ in range(self.rng.integers(3)))]
        return self.node("Sum", terms, sum(self.values[name] for name in terms))

    def add_padded_halves(self, x, value):
        """Side by side, or overlapping by one."""
        if value.ndim != 1 or value.size == 0:
            return None
        rest = value.size - self.choose([0, 0, 1])
        halves = [
            self.node("Pad", [x, self.constant(pads)], np.pad(value, pads))
            for pads in ((0, rest), (rest, 0))
        ]
        return self.node("Add", halves, sum(self.values[name] for name in halves))

    def add_expand_and_cast(self, x, value):
        if value.ndim > 3:
            return None
        shape = (2, *value.shape)
        wide = self.node("Expand", [x, self.constant(shape)], np.broadcast_to(value, shape))
        for to in TensorProto.DOUBLE, TensorProto.FLOAT:
            wide = self.node("Cast", [wide], self.values[wide], to=to)
        return wide

    def add_transpose(self, x, value):
        perm = self.rng.permutation(value.ndim).tolist()
        return self.node("Transpose", [x], value.transpose(perm), perm=perm) if perm else None

    def add_reshape(self, x, value):
        if value.size == 0:
            return None
        shape, rest = [], value.size
        for _ in range(self.rng.integers(0, 4)):
            shape.append(self.choose([size for size in range(1, 71) if rest % size == 0]))
            rest //= shape[-1]
        shape.insert(self.rng.integers(len(shape) + 1), rest)
        return self.node("Reshape", [x, self.constant(shape)], value.reshape(shape))

    def add_slice(self, x, value):
        if value.ndim == 0 or value.size == 0:
            return None
        axis = self.rng.integers(value.ndim)
        step = self.choose([1, 1, 2, 3, -1, -2])
        ends = sorted(self.rng.integers(value.shape[axis], size=2).tolist(), reverse=step < 0)
        ends[1] += step > 0
        bounds = [self.constant([each]) for each in (*ends, axis, step)]
        return self.node("Slice", [x, *bounds], value.take(np.arange(*ends, step), axis))

    def add_concat(self, x, value):
        if value.ndim == 0:
            return None
        axis = int(self.rng.integers(value.ndim))
        other = list(value.shape)
        other[axis] = self.choose([other[axis], other[axis], 0, 1, 5])
        parts = self.rng.permutation([x, self.partner(other), self.partner(value.shape)]).tolist()
        parts = parts[: self.choose([2, 3])]
        joined = np.concatenate([self.values[name] for name in parts], axis)
        return self.node("Concat", parts, joined, axis=axis)

    def add_pad(self, x, value):
        if value.ndim == 0:
            return None
        pads = self.rng.choice([0, 0, 1, 2], (value.ndim, 2))
        operands = [x, self.constant(pads.T.ravel()), self.constant(0.5, np.float32)]
        return self.node("Pad", operands, np.pad(value, pads, constant_values=0.5))

    def add_gather(self, x, value):
        if value.ndim in (0, 5) or value.size == 0:
            return None
        axis = int(self.rng.integers(value.ndim))
        shape = self.choose([(), (3,), (11,), (2, 2)])
        indices = self.rng.integers(-value.shape[axis], value.shape[axis], shape)
        return self.node(
            "Gather", [x, self.constant(indices)], value.take(indices, axis), axis=axis
        )

    def add_reduce(self, x, value):
        axes = [axis for axis in range(value.ndim) if self.chance(0.5)]
        if not axes or value.size == 0:
            return None
        op, function = self.choose([("ReduceMean", np.mean), ("ReduceMax", np.max)])
        keep = self.choose([0, 1])
        result = function(value, tuple(axes), keepdims=bool(keep))
        return self.node(op, [x], result, axes=axes, keepdims=keep)

    def add_softmax(self, x, value):
        if value.ndim == 0 or value.size == 0:
            return None
        axis = int(self.rng.integers(value.ndim))
        return self.node(
            "Softmax", [x], torch.tensor(value.copy()).softmax(axis).numpy(), axis=axis
        )

    def add_matmul(self, x, value):
        if value.ndim < 2 or value.size == 0 or max(value.shape[-2:]) > 600:
            return None
        batch = value.shape[:-2] if self.chance(0.3) else ()
        on_left = self.chance(0.75)
        depth, size = value.shape[-1 if on_left else -2], self.choose(SIZES)
        other = self.source((*batch, *((depth, size) if on_left else (size, depth))), depth**-0.5)
        operands = [x, other] if on_left else [other, x]
        return self.node("MatMul", operands, self.values[operands[0]] @ self.values[operands[1]])

    def add_conv(self, x, value):
        spatial = value.ndim - 2
        if spatial not in (1, 2) or value.size == 0 or value.shape[1] > 600:
            return None
        channels = value.shape[1]
        groups = self.choose([1, 1, channels, *(g for g in (2, 3) if channels % g == 0)])
        taps, stride, dilation, pad = (
            self.choose(c) for c in ([1, 2, 3], [1, 2], [1, 2], [0, 1, 2])
        )
        if (taps - 1) * dilation >= min(value.shape[2:]) + 2 * pad:
            return None
        shape = (
            groups * self.choose([1, 2, 9, 20] if groups < 4 else [1, 1, 2]),
            channels // groups,
        )
        weights = self.source((*shape, *[taps] * spatial), (shape[1] * taps**spatial) ** -0.5)
        convolve = torch.conv1d if spatial == 1 else torch.conv2d
        operands = [torch.tensor(each.copy()) for each in (value, self.values[weights])]
        result = convolve(*operands, None, stride, pad, dilation, groups).numpy()
        return self.node(
            "Conv",
            [x, weights],
            result,
            group=groups,
            strides=[stride] * spatial,
            dilations=[dilation] * spatial,
            pads=[pad] * 2 * spatial,
        )

    add_another_conv = add_conv

    def add_pool(self, x, value):
        if value.ndim != 4 or value.size == 0:
            return None
        stride = self.choose([1, 2])
        result = torch.max_pool2d(torch.tensor(value.copy()), 3, stride, 1).numpy()
        return self.node(
            "MaxPool", [x], result, kernel_shape=[3, 3], strides=[stride] * 2, pads=[1] * 4
        )
