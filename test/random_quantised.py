"""Random graphs of QuantizeLinear and DequantizeLinear pairs.

Every scale is a power of two, so float32 computes them exactly, and any two correct
implementations agree to the bit.
"""

import ml_dtypes
import numpy as np
from onnx import helper, numpy_helper


class RandomQuantised:
    """Images are [batch, channels, height, width]. With `is_open` the batch has no fixed size."""

    def __init__(self, seed, *, is_open=False):
        self.random = np.random.default_rng(seed)
        self.nodes, self.weights, self.outputs = [], [], []
        self.dtype = self.choose(np.int8, np.uint8)
        self.shape = [self.choose(1, 1, 2, 3), self.choose(1, 3, 4, 8, 19)]
        self.shape += [int(size) for size in self.random.integers(5, 20, 2)]
        self.input = (self.random.integers(-300, 300, self.shape) / 64).astype(np.float32)
        axes = ["batch" if is_open else self.shape[0], *self.shape[1:]]
        x = self.rounded("x")
        layers = [self.conv] * 4 + [self.residual, self.pool, self.branches, self.move, self.mix]
        layers += [self.upsample]
        for _ in range(self.random.integers(2, 6)):
            x = self.choose(*layers)(x)
            if self.random.random() < 0.15:
                self.outputs.append(x)
        self.outputs = list(dict.fromkeys([*self.outputs, x, self.dense(x)]))
        ports = [helper.make_tensor_value_info("x", 1, axes)]
        results = [helper.make_tensor_value_info(name, 1, None) for name in self.outputs]
        graph = helper.make_graph(self.nodes, "random", ports, results, self.weights)
        self.model = helper.make_model(
            graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)]
        )

    def choose(self, *options):
        return options[self.random.integers(len(options))]

    def node(self, operator, *inputs, **attributes):
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(operator, names, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, array):
        self.weights.append(numpy_helper.from_array(np.asarray(array), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def integers(self, dtype, *shape):
        limits = ml_dtypes.iinfo(dtype)
        return self.random.integers(limits.min, limits.max, shape, endpoint=True).astype(dtype)

    def rounded(self, x, *, as_before=False):
        if not as_before:
            dtype = self.choose(*[self.dtype] * 8, np.int8, np.uint8)
            middle = 0 if dtype == np.int8 else 128
            zero = self.choose(middle, middle - 128, middle + self.random.integers(-60, 60))
            self.scheme = np.float32(2.0 ** self.random.integers(-5, -2)), np.array(zero, dtype)
        return self.node(
            "DequantizeLinear", self.node("QuantizeLinear", x, *self.scheme), *self.scheme
        )

    def factors(self, *shape, axis=0):
        """Weights that keep the results about as large as the inputs."""
        dtype = self.choose(np.int8, np.int8, np.int8, np.uint8, ml_dtypes.int4, ml_dtypes.uint4)
        limits, along = ml_dtypes.iinfo(dtype), self.choose((), (shape[axis],))
        exponent = 2 - limits.bits - int(np.log2(np.prod(shape) / shape[axis]) / 2)
        scale = np.asarray(2.0 ** (exponent - self.random.integers(0, 2, along)), np.float32)
        middle = (limits.min + limits.max + 1) // 2
        zero = middle + self.choose(0, 0, 1) * self.random.integers(-2, 3, along)
        values = self.integers(dtype, *shape)
        return self.node(
            "DequantizeLinear", values, scale, np.asarray(zero).astype(dtype), axis=axis
        )

    def bias(self, count):
        return self.node(
            "DequantizeLinear", self.integers(np.int8, count).astype(np.int32), np.float32(2**-8)
        )

    def activated(self, x):
        kind = self.choose(None, "Relu", "Clip")
        limits = (
            [np.float32(self.choose(0, -1.5)), np.float32(self.choose(6, 1))]
            if kind == "Clip"
            else []
        )
        return self.rounded(self.node(kind, x, *limits) if kind else x)

    def conv(self, x, *, keeps_shape=False):
        channels = self.shape[1]
        groups = self.choose(1, 1, channels, 2 if channels % 2 == 0 else 1)
        filters = groups * (
            self.choose(1, 1, 2) if groups == channels > 1 else self.choose(3, 8, 16, 20)
        )
        taps, stride, dilation = (
            [self.choose(1, 3), self.choose(1, 3, 5)],
            self.choose(1, 1, 2),
            self.choose(1, 1, 2),
        )
        if keeps_shape:
            filters, stride = channels, 1
        self.shape[1:] = [filters, *((size - 1) // stride + 1 for size in self.shape[2:])]
        weights = self.factors(filters, channels // groups, *taps)
        pads = [count // 2 * dilation for count in taps] * 2
        return self.activated(
            self.node(
                "Conv",
                x,
                weights,
                self.bias(filters),
                group=groups,
                pads=pads,
                strides=[stride] * 2,
                dilations=[dilation] * 2,
            )
        )

    def upsample(self, x):
        filters, taps = self.choose(3, 8, 16), self.choose(2, 3, 4)
        weights = self.factors(self.shape[1], filters, taps, taps, axis=1)
        self.shape[1:] = [filters, *(2 * size + taps - 3 for size in self.shape[2:])]
        y = self.node(
            "ConvTranspose", x, weights, self.bias(filters), strides=[2, 2], pads=[1, 1, 0, 0]
        )
        return self.activated(y)

    def residual(self, x):
        return self.activated(
            self.node(self.choose("Add", "Add", "Sub", "Mul"), x, self.conv(x, keeps_shape=True))
        )

    def pool(self, x):
        kind, options = self.choose(("MaxPool", {}), ("AveragePool", {"count_include_pad": 1}))
        self.shape[2:] = [(size + 1) // 2 for size in self.shape[2:]]
        y = self.node(kind, x, kernel_shape=[2, 2], strides=[2, 2], pads=[0, 0, 1, 1], **options)
        return self.rounded(y, as_before=self.choose(True, False))

    def branches(self, x):
        axis = self.choose(1, 1, 3)
        y = self.node("Concat", x, self.conv(x, keeps_shape=True), axis=axis)
        self.shape[axis] *= 2
        return self.rounded(y, as_before=self.choose(True, False))

    def move(self, x):
        kind = self.choose("Transpose", "Pad", "Slice")
        if kind == "Transpose":
            order = [0, *map(int, self.random.permutation([1, 2, 3]))]
            y, self.shape = self.node(kind, x, perm=order), [self.shape[axis] for axis in order]
        elif kind == "Pad":
            pads = self.random.integers(0, 3, (2, 4)) * [0, 1, 1, 1]
            y, self.shape = (
                self.node(kind, x, pads.ravel()),
                [int(size) for size in self.shape + pads.sum(0)],
            )
        else:
            start, step = min(self.choose(0, 1, 4), self.shape[1] - 1), self.choose(1, 1, 2)
            y = self.node(kind, x, [start], [999], [1], [step])
            self.shape[1] = len(range(start, self.shape[1], step))
        return self.choose(
            lambda: y, lambda: self.rounded(y, as_before=True), lambda: self.rounded(y)
        )()

    def mix(self, x):
        """A matrix product with weights on either side, or with none."""
        kind, size = self.choose("right", "left", "neither"), self.choose(4, 9, 24)
        if kind == "right":
            y = self.node("MatMul", x, self.factors(self.shape[3], size, axis=1))
            self.shape[3] = size
        elif kind == "left":
            y = self.node("MatMul", self.factors(size, self.shape[2]), x)
            self.shape[2] = size
        else:
            scores = self.node("MatMul", x, self.node("Transpose", x, perm=[0, 1, 3, 2]))
            y, self.shape[3] = self.node("Mul", scores, np.float32(2**-5)), self.shape[2]
        return self.rounded(y)

    def dense(self, x):
        rows, size = self.node("Reshape", x, [-1, self.shape[3]]), self.choose(1, 10, 33)
        return self.node("Gemm", rows, self.factors(size, self.shape[3]), self.bias(size), transB=1)
