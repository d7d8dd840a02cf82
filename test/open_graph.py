"""Random PyTorch functions of a tensor with several open axes, which they cut, pad and merge.

Their exports compute shapes as real models do, and PyTorch gives the expected values.
"""

import io
import random
import warnings

import onnx
import torch
from torch.nn import functional as F

NAMES = "a", "b", "c"
# An axis is open if it differs between these. No sum or product of one row is that of the other.
PROBES = (5, 7, 9), (8, 13, 6)
MOST_ELEMENTS = 60_000


def along(x, axis, part):
    return x[(slice(None),) * axis + (part,)]


def places(x, axis):
    shape = [-1 if each == axis else 1 for each in range(x.ndim)]
    return torch.arange(x.shape[axis]).reshape(shape)


class OpenGraph(torch.nn.Module):
    """Each `step_` method gives a step, as a function of the latest tensor and all earlier ones."""

    def __init__(self, seed):
        super().__init__()
        self.random = random.Random(seed)
        self.generator = torch.Generator().manual_seed(seed)
        self.axes = [*NAMES[: self.random.choice([2, 2, 3])], self.random.choice([3, 8, 17, 32])]
        self.random.shuffle(self.axes)
        self.steps, self.kinds = [], []
        kinds = sorted(name for name in dir(self) if name.startswith("step_"))
        self.histories = [[self.input(dict(zip(NAMES, probe, strict=True)))] for probe in PROBES]
        count = self.random.randint(3, 7)
        while len(self.steps) < count:
            self.try_step(self.random.choice(kinds))

    def input(self, sizes):
        return torch.randn([sizes.get(axis, axis) for axis in self.axes], generator=self.generator)

    def forward(self, x):
        history = [x]
        for step in self.steps:
            history.append(step(history[-1], history))
        return history[-1]

    def export(self):
        file = io.BytesIO()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(
                self, (self.histories[0][0],), file, dynamo=False, opset_version=17,
                input_names=["x"], output_names=["y"],
                dynamic_axes={"x": {i: a for i, a in enumerate(self.axes) if a in NAMES}},
            )  # fmt: skip
        return onnx.load_from_string(file.getvalue())

    def try_step(self, kind):
        x, other = (history[-1] for history in self.histories)
        self.rank = x.ndim
        self.fixed = {axis: size for axis, size in enumerate(x.shape) if size == other.shape[axis]}
        step = getattr(self, kind)(self.random.randrange(x.ndim))
        results = step and [step(history[-1], history) for history in self.histories]
        if not results or any(not 0 < y.numel() <= MOST_ELEMENTS for y in results):
            return
        # Sizes that agree by chance would pass for fixed ones.
        if kind == "step_selection" and results[0].shape[0] == results[1].shape[0]:
            return
        self.steps.append(step)
        self.kinds.append(kind.removeprefix("step_"))
        for history, y in zip(self.histories, results, strict=True):
            history.append(y)

    def weights(self, *shape, terms):
        return torch.randn(shape, generator=self.generator) / terms**0.5

    def with_channels(self, layer):
        """Runs `layer(channels)` with a fixed axis as the second, if there is one."""
        if not self.fixed or self.rank not in (3, 4):
            return None
        axis = self.random.choice(sorted(self.fixed))
        run = layer(self.fixed[axis])
        return lambda x, _: run(x.transpose(1, axis))

    def step_activation(self, axis):
        return lambda x, _: torch.tanh(x + places(x, axis) / 16)

    def step_transpose(self, axis):
        return lambda x, _: x.transpose(axis, -1)

    def step_slice(self, axis):
        step = self.random.choice([1, 1, 2, 3])
        part = self.random.choice(
            [
                lambda n: slice(1, None, step),
                lambda n: slice(None, -1, step),
                lambda n: slice(-4, None, step),
                lambda n: slice(2, 6, step),
                lambda n: slice(n // 2, None, step),
                lambda n: slice(None, (n + 2) // 3 * 2, step),
            ]
        )
        return None if axis in self.fixed else lambda x, _: along(x, axis, part(x.shape[axis]))

    def step_flip(self, axis):
        return lambda x, _: x.flip(axis) + x / 2

    def step_pad(self, axis):
        before, multiple = self.random.choice([0, 1, 3]), self.random.choice([1, 4])
        later = [0, 0] * (self.rank - 1 - axis)

        def pad(x, _):
            after = (multiple - x.shape[axis] % multiple) % multiple
            return F.pad(x, [*later, before, after], value=0.5)

        return pad

    def step_concatenation(self, axis):
        return lambda x, _: torch.cat([x, along(x, axis, slice(1, None)) * 2, x.abs()], axis)

    def step_merge(self, axis):
        return None if self.rank < 3 or axis == 0 else lambda x, _: x.flatten(axis - 1, axis)

    def step_merged_softmax(self, axis):
        if axis == 0:
            return None
        return lambda x, _: x.flatten(axis - 1, axis).softmax(axis - 1).reshape(x.shape)

    def step_repeat(self, axis):
        return lambda x, _: x.repeat([2 if each == axis else 1 for each in range(x.ndim)])

    def step_residual(self, axis):
        shapes = [[y.shape for y in history] for history in self.histories]
        alike = [i for i in range(len(shapes[0]) - 1) if all(s[i] == s[-1] for s in shapes)]
        if not alike or "selection" in self.kinds:
            return None
        index = self.random.choice(alike)
        return lambda x, history: x * history[index].sigmoid()

    def step_centring(self, axis):
        return lambda x, _: x - x.sum(axis, keepdim=True) / (x.shape[axis] + 1)

    def step_running_sum(self, axis):
        return lambda x, _: (x / 8).cumsum(axis)

    def step_attention(self, axis):
        return lambda x, _: (x.tanh() @ x.transpose(-1, -2).sigmoid() / 8).softmax(-1) @ x

    def step_linear(self, axis):
        if axis not in self.fixed:
            return None
        size = self.fixed[axis]
        weights = self.weights(size, self.random.choice([5, 16, 40]), terms=size)
        return lambda x, _: x.transpose(axis, -1) @ weights

    def step_convolution(self, axis):
        taps, stride, dilation = (
            self.random.choice(each) for each in ([2, 3, 3], [1, 1, 2], [1, 1, 2])
        )
        spatial, outputs = self.rank - 2, self.random.choice([4, 32])

        def layer(channels):
            weights = self.weights(
                outputs, channels, *[taps] * spatial, terms=channels * taps**spatial
            )
            convolve = F.conv1d if spatial == 1 else F.conv2d
            return lambda x: convolve(x, weights, None, stride, taps // 2 * dilation, dilation)

        return self.with_channels(layer)

    def step_transposed_convolution(self, axis):
        taps, spatial = self.random.choice([2, 3, 4]), self.rank - 2

        def layer(channels):
            weights = self.weights(channels, 6, *[taps] * spatial, terms=channels * taps)
            convolve = F.conv_transpose1d if spatial == 1 else F.conv_transpose2d
            return lambda x: convolve(x, weights, None, 2, (taps - 1) // 2)

        return self.with_channels(layer)

    def step_pool(self, axis):
        ceil_mode = self.random.choice([False, True])
        pool = F.avg_pool1d if self.rank == 3 else F.avg_pool2d
        return self.with_channels(lambda _: lambda x: pool(x, 3, 2, 1, ceil_mode, False))

    def step_resize(self, axis):
        mode = self.random.choice(["nearest", "linear" if self.rank == 3 else "bilinear"])
        by_scale = self.random.choice([False, True])

        def resize(x):
            if by_scale:
                return F.interpolate(x, scale_factor=2.0, mode=mode)
            return F.interpolate(x, [size * 3 // 2 + 1 for size in x.shape[2:]], mode=mode)

        return self.with_channels(lambda _: resize)

    def step_selection(self, axis):
        """The rows that the input's own signs choose, so that no rounding can tip the choice."""

        def select(x, history):
            signs = torch.cat([history[0].flatten(), torch.ones(1)]) > 0
            return x[signs[torch.arange(x.shape[0]) % signs.shape[0]]]

        return None if 0 in self.fixed else select
