"""Random ONNX graphs. ONNX's reference evaluator computes each node as it is added."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

OPSET = 21
SIZES = [1, 1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 24, 33, 70]
TYPES = [np.float32] * 12 + [np.float64, np.int64, np.int32, np.int16, np.int8, np.uint8]
MOST_ELEMENTS = 60_000
# Above this, differences of floats would lose more than the tolerance.
LARGEST_FLOAT = 50


def is_float(value):
    return value.dtype.kind == "f"


class RandomGraph:
    """Has `model`, its `inputs` by name, and the `expected` outputs.

    Each method `add_...` extends the graph from a tensor, or gives None if that does not suit it.
    """

    def __init__(self, seed, differentiable=False):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.initializers, self.inputs, self.values = [], [], {}, {}
        dtype = np.float32 if differentiable else self.choose(TYPES)
        self.computed = [self.source(self.shape(), dtype, as_input=True)]
        steps = [getattr(self, name) for name in dir(self) if name.startswith("add_")]
        for step in [self.add_cast, self.add_ranking, self.add_rows] * differentiable:
            steps.remove(step)
        for _ in range(self.rng.integers(2, 20)):
            # Mostly the latest tensor, so that chains form.
            x = self.computed[-1] if self.chance(0.7) else self.choose(self.computed)
            y = self.extend(self.choose(steps), x)
            if y is not None and self.is_tame(self.values[y]):
                self.computed.append(y)

        outputs = self.choose_outputs()
        self.expected = [self.values[name] for name in outputs]
        graph = helper.make_graph(
            self.nodes, "random", self.infos(self.inputs), self.infos(outputs), self.initializers
        )
        self.model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)])

    def extend(self, step, x):
        return step(x, self.values[x])

    def choose_outputs(self):
        return [name for name in self.computed[:-1] if self.chance(0.2)] + self.computed[-1:]

    def check(self, results):
        for result, expected in zip(results, self.expected, strict=True):
            assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
            if is_float(expected):
                scale = np.abs(expected).max(initial=1)
                np.testing.assert_allclose(result, expected, rtol=0, atol=1e-4 * scale)
            else:
                np.testing.assert_array_equal(result, expected)

    def is_tame(self, value):
        is_small = not is_float(value) or np.abs(value).max(initial=0) <= LARGEST_FLOAT
        return is_small and value.size <= MOST_ELEMENTS and value.ndim <= 6

    def is_exact(self, x):
        """Whether no rounding can have touched `x`, so that a step in a function of it is safe."""
        return x in self.inputs or not is_float(self.values[x])

    def info(self, name, like):
        element = helper.np_dtype_to_tensor_dtype(like.dtype)
        return helper.make_tensor_value_info(name, element, self.declared(like.shape))

    def declared(self, shape):
        return shape

    def infos(self, names):
        return [self.info(name, self.values[name]) for name in names]

    def chance(self, probability):
        return self.rng.random() < probability

    def choose(self, options):
        return options[self.rng.integers(len(options))]

    def fixed_axes(self, value):
        return range(value.ndim)

    def axis(self, value):
        return int(self.rng.integers(-value.ndim, value.ndim))

    def shape(self):
        shape = [self.choose(SIZES) * self.chance(0.98) for _ in range(self.rng.integers(1, 5))]
        return shape if np.prod(shape) <= MOST_ELEMENTS / 4 else self.shape()

    def define(self, value):
        name = f"t{len(self.values)}"
        self.values[name] = np.asarray(value)
        return name

    def constant(self, value, dtype=np.int64):
        value = np.asarray(value, dtype)
        self.initializers.append(numpy_helper.from_array(value, self.define(value)))
        return self.initializers[-1].name

    def given(self, value, as_input=False):
        """A constant or an input."""
        if not as_input and self.chance(0.6):
            return self.constant(value, value.dtype)
        name = self.define(value)
        self.inputs[name] = self.values[name]
        return name

    def source(self, shape, dtype, scale=1.0, as_input=False):
        if np.dtype(dtype).kind == "f":
            value = self.rng.standard_normal(shape) * scale
        else:
            value = self.rng.integers(-9, 10, shape)
        return self.given(np.asarray(value).astype(dtype), as_input)

    def node(self, op, inputs, outputs=1, **attributes):
        """Gives one of the outputs."""
        names = [f"t{len(self.values) + index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(op, inputs, names, **attributes))
        evaluator = ReferenceEvaluator(self.nodes[-1], opsets={"": OPSET})
        with np.errstate(all="ignore"):
            for value in evaluator.run(None, self.values):
                self.define(value)
        return self.choose(names)

    def partner(self, shape, dtype):
        """An earlier tensor of that shape and type, or a new one."""
        earlier = [
            name
            for name in self.computed
            if (self.values[name].shape, self.values[name].dtype) == (tuple(shape), dtype)
        ]
        return self.choose(earlier) if earlier and self.chance(0.7) else self.source(shape, dtype)

    def narrower(self, value):
        """A shape that broadcasts to that of `value`."""
        return [size if self.chance(0.8) else 1 for size in value.shape][self.choose([0, 0, 1]) :]

    def cast(self, x, dtype):
        return self.node("Cast", [x], to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    # Elementwise.

    def add_unary(self, x, value):
        if not is_float(value):
            return self.node(self.choose(["Abs", "Sign", "BitwiseNot", "Identity"]), [x])
        ops = ["Relu", "Relu", "Tanh", "Neg", "Abs", "Sigmoid", "Exp", "Sin", "Softsign"]
        if value.dtype == np.float32:
            ops += ["Erf", "Elu", "LeakyRelu", "HardSigmoid", "Softplus"]
        # The reference's Sigmoid and Erf cannot take an empty tensor, nor its Softsign a scalar.
        op = self.choose(ops if value.size else ops[:5])
        return None if op == "Softsign" and value.ndim == 0 else self.node(op, [x])

    def add_binary(self, x, value):
        operands = [x, self.partner(self.narrower(value), value.dtype)][:: self.choose([1, -1])]
        ops = ["Add", "Sub", "Mul", "Max", "Min"]
        return self.node(self.choose(ops + ["BitwiseXor"] * (not is_float(value))), operands)

    add_another_binary = add_binary

    def add_scale(self, x, value):
        factor = self.choose([1, -1, 0.5] if is_float(value) else [1, 3])
        return self.node("Mul", [x, self.constant(factor, value.dtype)])

    def add_division(self, x, value):
        divisor = np.asarray(self.rng.integers(1, 6, self.narrower(value)), value.dtype)
        op = "Div" if is_float(value) else self.choose(["Div", "Mod"])
        return self.node(op, [x, self.given(divisor)])

    def add_clip(self, x, value):
        return self.node("Clip", [x, *(self.constant(bound, value.dtype) for bound in (0, 2))])

    def add_sum(self, x, value):
        if not is_float(value):
            return None
        terms = [self.partner(value.shape, value.dtype) for _ in range(self.rng.integers(3))]
        return self.node("Sum", [x, *terms])

    def add_where(self, x, value):
        sides = [self.source(self.narrower(value), np.int32) for _ in range(2)]
        condition = self.node(self.choose(["Less", "Equal", "GreaterOrEqual"]), sides)
        if self.chance(0.3):
            condition = self.node("Not", [condition])
        return self.node("Where", [condition, x, self.partner(self.narrower(value), value.dtype)])

    def add_cast(self, x, value):
        if not is_float(value):
            return self.cast(x, self.choose(TYPES))
        if not self.is_exact(x):
            return self.cast(x, self.choose([np.float32, np.float64]))
        if self.chance(0.3):
            return self.node(self.choose(["Floor", "Ceil", "Round", "Sign"]), [x])
        return self.cast(self.cast(x, self.choose([np.float16, np.int32, np.bool_])), value.dtype)

    # Movement.

    def add_padded_halves(self, x, value):
        """Side by side, or overlapping by one."""
        if value.ndim != 1 or value.size == 0:
            return None
        rest = value.size - self.choose([0, 0, 1])
        halves = [self.node("Pad", [x, self.constant(pads)]) for pads in ((0, rest), (rest, 0))]
        return self.node("Add", halves)

    def add_expand(self, x, value):
        if value.ndim > 3:
            return None
        if self.chance(0.3) and value.ndim:
            return self.node("Tile", [x, self.constant(self.rng.integers(1, 3, value.ndim))])
        return self.node("Expand", [x, self.constant((2, *value.shape))])

    def add_transpose(self, x, value):
        perm = self.rng.permutation(value.ndim).tolist()
        return self.node("Transpose", [x], perm=perm) if perm else None

    def add_reshape(self, x, value):
        if value.size == 0:
            return self.node("Unsqueeze", [x, self.constant([self.axis(value)])])
        shape, rest = [], value.size
        for _ in range(self.rng.integers(0, 4)):
            shape.append(self.choose([size for size in range(1, 71) if rest % size == 0]))
            rest //= shape[-1]
        shape.insert(self.rng.integers(len(shape) + 1), self.choose([rest, -1]))
        return self.node("Reshape", [x, self.constant(shape)])

    def add_slice(self, x, value):
        if value.ndim == 0 or value.shape[axis := self.axis(value)] == 0:
            return None
        step = self.choose([1, 1, 2, 3, -1, -2])
        ends = sorted(self.rng.integers(value.shape[axis], size=2).tolist(), reverse=step < 0)
        ends[1] += step > 0
        return self.node("Slice", [x, *(self.constant([each]) for each in (*ends, axis, step))])

    def add_split(self, x, value):
        if value.ndim == 0 or value.shape[axis := self.axis(value)] < 2:
            return None
        first = self.rng.integers(1, value.shape[axis])
        sizes = self.constant([first, value.shape[axis] - first])
        return self.node("Split", [x, sizes], outputs=2, axis=axis)

    def add_concat(self, x, value):
        if value.ndim == 0:
            return None
        axis = self.axis(value)
        other = list(value.shape)
        other[axis] = self.choose([other[axis], other[axis], 0, 1, 5])
        parts = [x, *(self.partner(shape, value.dtype) for shape in (other, value.shape))]
        parts = self.rng.permutation(parts[: self.choose([2, 3])]).tolist()
        return self.node("Concat", parts, axis=axis)

    def pads(self, value):
        return self.rng.choice([0, 0, 1, 2], 2 * value.ndim)

    def add_pad(self, x, value):
        if value.ndim == 0:
            return None
        pads = self.constant(self.pads(value))
        if min(value.shape) > 2 and self.chance(0.4):
            return self.node("Pad", [x, pads], mode=self.choose(["edge", "reflect", "wrap"]))
        return self.node("Pad", [x, pads, self.constant(3, value.dtype)])

    def add_triangle(self, x, value):
        if value.ndim < 2:
            return None
        diagonal = self.constant(self.rng.integers(-2, 3))
        return self.node("Trilu", [x, diagonal], upper=self.choose([0, 1]))

    def indices(self, size, shape):
        return self.given(np.asarray(self.rng.integers(-size, size, shape)))

    def add_gather(self, x, value):
        if value.ndim == 0 or value.size == 0:
            return None
        axis = self.axis(value)
        indices = self.indices(value.shape[axis], self.choose([(), (3,), (11,), (2, 2)]))
        return self.node("Gather", [x, indices], axis=axis)

    def add_gather_elements(self, x, value):
        # The reference goes through numpy.choose, which takes few choices.
        if value.ndim == 0 or value.size == 0 or value.shape[axis := self.axis(value)] > 30:
            return None
        indices = self.indices(value.shape[axis], value.shape)
        return self.node("GatherElements", [x, indices], axis=axis % value.ndim)

    def add_rows(self, x, value):
        if value.ndim == 0 or value.size == 0:
            return None
        indices = self.indices(len(value), (3, 1))
        if value.ndim > 1 and self.chance(0.4):
            return self.node("GatherND", [x, indices])
        updates = self.partner((3, *value.shape[1:]), value.dtype)
        return self.node("ScatterND", [x, indices, updates], reduction=self.choose(["add", "mul"]))

    # Sums and layers.

    def add_reduce(self, x, value):
        axes = [axis for axis in self.fixed_axes(value) if self.chance(0.5)]
        if not axes or (not is_float(value) and value.itemsize < 4):
            return None
        ops = ["ReduceSum"] + ["ReduceMax", "ReduceMin"] * (value.size > 0)
        if is_float(value) and value.size:
            ops += ["ReduceMean", "ReduceMean", "ReduceL2", "ReduceLogSumExp"]
        op = self.choose(ops)
        if op == "ReduceSum" and is_float(value) and value.size > 200:
            op = "ReduceMean"  # A long sum that cancels has no bound on its relative error.
        return self.node(op, [x, self.constant(axes)], keepdims=self.choose([0, 1]))

    def add_ranking(self, x, value):
        if value.ndim == 0 or value.size == 0 or not self.is_exact(x):
            return None
        return self.node(
            self.choose(["ArgMax", "ArgMin"]),
            [x],
            axis=self.axis(value),
            select_last_index=self.choose([0, 1]),
        )

    def add_running_sum(self, x, value):
        if value.ndim == 0 or value.itemsize < 4 or not 0 < value.size < 2000:
            return None
        flags = {name: self.choose([0, 1]) for name in ("exclusive", "reverse")}
        total = self.node("CumSum", [x, self.constant(self.axis(value))], **flags)
        # NumPy widens a sum of integers.
        self.values[total] = self.values[total].astype(value.dtype)
        return total

    def add_softmax(self, x, value):
        if value.ndim == 0 or value.size == 0 or not is_float(value):
            return None
        return self.node("Softmax", [x], axis=self.axis(value))

    def add_norm(self, x, value):
        if value.ndim < 2 or value.size == 0 or value.dtype != np.float32:
            return None
        if value.ndim > 2 and self.chance(0.4):
            factors = [self.source(value.shape[1:2], value.dtype) for _ in range(2)]
            return self.node("InstanceNormalization", [x, *factors], epsilon=0.1)
        axis = self.axis(value)
        factors = [self.source(value.shape[axis:], value.dtype) for _ in range(2)]
        return self.node("LayerNormalization", [x, *factors], axis=axis, epsilon=0.1)

    def add_matmul(self, x, value):
        if value.ndim < 2 or value.itemsize < 4 or max(value.shape[-2:]) > 900:
            return None
        batch = value.shape[:-2] if self.chance(0.3) else ()
        on_left = self.chance(0.75)
        depth, size = value.shape[-1 if on_left else -2], self.choose(SIZES)
        shape = (*batch, *((depth, size) if on_left else (size, depth)))
        other = self.source(shape, value.dtype, max(depth, 1) ** -0.5)
        return self.node("MatMul", [x, other] if on_left else [other, x])

    def add_gemm(self, x, value):
        if value.ndim != 2 or not is_float(value) or max(value.shape) > 900:
            return None
        flip, size = self.choose([0, 1]), self.choose(SIZES)
        depth = value.shape[1 - flip]
        weights = self.source((size, depth), value.dtype, max(depth, 1) ** -0.5)
        operands = [x, weights, self.source([size], value.dtype)]
        return self.node("Gemm", operands, transA=flip, transB=1, alpha=0.5, beta=2.0)

    def add_conv(self, x, value):
        spatial = value.ndim - 2
        if spatial not in (1, 2) or not is_float(value) or not 0 < value.size < 20_000:
            return None
        channels = value.shape[1]
        groups = self.choose([1, 1, channels, *(g for g in (2, 3) if channels % g == 0)])
        taps, stride, dilation, pad = (
            self.choose(c) for c in ([1, 2, 3], [1, 2], [1, 2], [0, 1, 2])
        )
        if (taps - 1) * dilation >= min(value.shape[2:]) + 2 * pad or groups * len(value) > 200:
            return None
        filters = groups * self.choose([1, 2, 9, 20] if groups < 4 else [1, 1, 2])
        shape = (filters, channels // groups, *[taps] * spatial)
        return self.node(
            "Conv",
            [x, self.source(shape, value.dtype, np.prod(shape[1:]) ** -0.5)],
            group=groups,
            strides=[stride] * spatial,
            dilations=[dilation] * spatial,
            pads=[pad] * 2 * spatial,
        )

    add_another_conv = add_conv

    def add_pool(self, x, value):
        # The reference pools one element at a time.
        if value.ndim != 4 or not is_float(value) or not 0 < value.size < 2500:
            return None
        if self.chance(0.2):
            return self.node("GlobalAveragePool", [x])
        op, stride = self.choose([("MaxPool", 2), ("AveragePool", 1), ("AveragePool", 2)])
        return self.node(op, [x], kernel_shape=[3, 3], strides=[stride] * 2, pads=[1] * 4)

    # Control flow. Each body reads tensors of the graph around it.

    def body(self, op, operands, inputs=(), outputs=()):
        """A graph whose last output is `op` of `operands`, all of one shape."""
        like = self.values[operands[-1]]
        name = self.define(like) + "_inner"
        node = helper.make_node(op, operands, [name])
        return helper.make_graph([node], name, inputs, [*outputs, self.info(name, like)])

    def add_branch(self, x, value):
        other = self.partner(value.shape, value.dtype)
        return self.node(
            "If",
            [self.given(np.array(self.chance(0.5)))],
            then_branch=self.body("Sub", [x, other]),
            else_branch=self.body("Abs", [x]),
        )

    def add_loop(self, x, value):
        other = self.partner(value.shape, value.dtype)
        trip, more, state = (f"{role}{len(self.values)}" for role in ("trip", "more", "state"))
        more_info = helper.make_tensor_value_info(more, TensorProto.BOOL, [])
        inputs = [self.info(trip, np.array(0)), more_info, self.info(state, value)]
        body = self.body(self.choose(["Add", "Sub", "Max"]), [state, other], inputs, [more_info])
        trips = self.constant(self.rng.integers(4))
        return self.node("Loop", [trips, self.constant(True, np.bool_), x], body=body)
