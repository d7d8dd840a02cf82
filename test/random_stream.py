"""Random networks over [batch, channel, time, frequency], some of which can run in chunks."""

from dataclasses import dataclass, replace

import numpy as np
import onnx
from onnx import helper

TIME, FREQUENCY = 2, 3
# The last ones are what exporters make up.
TIME_NAMES = ["steps", "T", "frames", "n_samples", "unk__7", "s31"]


@dataclass(frozen=True)
class Signal:
    name: str
    channels: int
    bands: int
    stride: int = 1


class RandomStream:
    """`is_streamable` says whether it is made only of what `carry=True` promises to take."""

    def __init__(self, seed, fixed_steps=None):
        self.random = np.random.default_rng(seed)
        self.nodes, self.weights, self.inputs, self.orders = [], [], [], []
        self.is_streamable, self.has_state, self.looks_ahead = True, False, False
        self.batch = self.pick(1, 1, 2)
        self.time_name = self.pick(*TIME_NAMES)
        self.batch_axis = self.pick("batch", self.batch)
        self.fixed_steps = fixed_steps
        self.outputs = self.build()
        self.is_streamable &= self.has_state

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def build(self):
        bands = self.pick(1, 3, 4)
        signals = [self.input(bands) for _ in range(self.pick(1, 2, 2, 3))]
        for _ in range(self.random.integers(2, 6)):
            index = self.random.integers(len(signals))
            layer = self.pick(*[self.convolution] * 3, *[self.recurrent] * 2, self.norm, self.views)
            signals[index] = layer(signals[index])
            first, last = signals[0], signals[-1]
            fits = (first.bands, first.stride) == (last.bands, last.stride)
            if len(signals) > 1 and fits and self.random.random() < 0.4:
                joined = self.node("Concat", first.name, signals.pop().name, axis=1)
                signals[0] = replace(first, name=joined, channels=first.channels + last.channels)
        return [replace(x, name=self.node("Tanh", x.name)) for x in signals]

    def node(self, kind, *inputs, **attributes):
        name = f"{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def constant(self, array):
        self.weights.append(onnx.numpy_helper.from_array(np.array(array), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, *shape):
        return self.constant(self.random.standard_normal(shape).astype(np.float32) / 2)

    def input(self, bands):
        """Its axes lie in any order, but an unnamed time axis never stands where a batch would."""
        order = self.pick((0, 1, 2, 3), (0, 3, 2, 1), (0, 2, 3, 1), (2, 0, 1, 3))
        if self.time_name[-1].isdigit():
            order = (0, 1, 2, 3)
        x = Signal(f"x{len(self.inputs)}", self.pick(1, 2), bands)
        shape = [self.batch_axis, x.channels, self.fixed_steps or self.time_name, bands]
        self.inputs.append(helper.make_tensor_value_info(x.name, 1, [shape[a] for a in order]))
        self.orders.append((order, x))
        return replace(x, name=self.node("Transpose", x.name, perm=np.argsort(order).tolist()))

    def convolution(self, x):
        taps, wide, stride = self.pick(1, 2, 3), self.pick(1, 1, 3), self.pick(1, 1, 1, 2)
        looks_ahead = taps == 3 and self.random.random() < 0.15
        before = max(taps - stride, 0) if self.random.random() < 0.5 else taps - 1
        time = (1, 1) if looks_ahead else (before, 0)
        across = self.pick((wide - 1, 0), (wide // 2, wide // 2), (wide // 2, wide // 2))
        self.looks_ahead |= looks_ahead and stride == 1
        self.has_state |= time[0] > 0
        name, pads = x.name, [time[0], across[0], time[1], across[1]]
        if self.random.random() < 0.3:
            name = self.node("Pad", name, self.constant([0, 0, *pads[:2], 0, 0, *pads[2:]]))
            pads = [0] * 4
        weights = self.weight(2, x.channels, taps, wide)
        name = self.node("Conv", name, weights, pads=pads, strides=[stride, 1])
        return Signal(name, 2, x.bands, x.stride * stride)

    def recurrent(self, x):
        """Along either axis, with the other as part of its batch."""
        along_time = self.random.random() < 0.75

        self.has_state |= along_time
        order = [TIME, 0, FREQUENCY, 1] if along_time else [FREQUENCY, 0, TIME, 1]
        moved = self.node("Transpose", x.name, perm=order)
        rows = self.node("Reshape", moved, self.constant([0, -1, x.channels]))
        kind, gates = self.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4))
        weights = self.weight(1, 2 * gates, x.channels), self.weight(1, 2 * gates, 2)
        y = self.node(kind, rows, *weights, hidden_size=2)
        leading = self.node("Shape", moved, end=3)
        y = self.node("Reshape", y, self.node("Concat", leading, self.constant([2]), axis=0))
        name = self.node("Transpose", y, perm=np.argsort(order).tolist())
        return replace(x, name=name, channels=2)

    def norm(self, x):
        axis = self.pick(1, 1, FREQUENCY, FREQUENCY, TIME)
        self.is_streamable &= axis != TIME
        if self.random.random() < 0.5:
            return replace(x, name=self.node("Softmax", x.name, axis=axis))
        mean = self.node("ReduceMean", x.name, axes=[axis])
        return replace(x, name=self.node("Add", x.name, mean))

    def views(self, x):
        axis = self.constant([self.pick(0, 2, 3)])
        name = self.node(
            "Squeeze", self.node("Sigmoid", self.node("Unsqueeze", x.name, axis)), axis
        )
        return replace(x, name=name)

    def model(self):
        outputs = [helper.make_empty_tensor_value_info(y.name) for y in self.outputs]
        graph = helper.make_graph(self.nodes, "g", self.inputs, outputs, self.weights)
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])

    def stride(self):
        return max(y.stride for y in self.outputs)

    def signals(self, steps):
        """Whole inputs, each with its time axis."""
        shapes = [(order, [self.batch, x.channels, steps, x.bands]) for order, x in self.orders]
        return [
            (self.random.standard_normal(shape, np.float32).transpose(order), order.index(TIME))
            for order, shape in shapes
        ]
