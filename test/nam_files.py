"""Makes captures of Neural Amp Modeler, and plays them in PyTorch after a stretch of silence."""

import json
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F

FILM_PLACES = ["conv_pre", "conv_post", "input_mixin_pre", "input_mixin_post"]
FILM_PLACES += ["activation_pre", "activation_post", "layer1x1_post", "head1x1_post"]


def array(inputs, channels, outputs, dilations=(1, 2, 9), **options):
    sizes = {"input_size": inputs, "condition_size": 1, "channels": channels, "head_size": outputs}
    usual = {"kernel_size": 3, "activation": "Tanh", "gated": False, "head_bias": True}
    return sizes | usual | {"dilations": list(dilations)} | options


def activate(setting, x):
    setting = {"type": setting} if isinstance(setting, str) else setting
    if setting["type"] == "PReLU":
        return F.prelu(x, torch.tensor(setting["negative_slopes"], dtype=x.dtype))
    if setting["type"] == "LeakyHardtanh":
        low, high = setting["min_val"], setting["max_val"]
        return x.clamp(low, high) + 0.01 * ((x - low).clamp(max=0) + (x - high).clamp(min=0))
    options = {key: value for key, value in setting.items() if key != "type"}
    return getattr(torch.nn, setting["type"])(**options)(x)


class Capture:
    """Draws each weight when it is first needed, so the list gets the order of the format."""

    def __init__(self, architecture, config, seed=0, condition=None):
        self.architecture, self.config, self.seed = architecture, config, seed
        self.condition = condition
        self.whole(torch.zeros(1, 1, 1, dtype=torch.float64))

    def take(self, *shape):
        values = self.rng.uniform(-1, 1, shape) / np.sqrt(max(np.prod(shape[1:]), 2))
        self.weights += values.astype(np.float32).ravel().tolist()
        return torch.tensor(values.astype(np.float32)).double()

    def conv(self, inputs, outputs, taps=1, dilation=1, groups=1, bias=True):
        w, b = self.take(outputs, inputs // groups, taps), self.take(outputs) if bias else None
        return lambda x: F.conv1d(
            F.pad(x, ((taps - 1) * dilation, 0)), w, b, 1, 0, dilation, groups
        )

    def layer(self, spec, index, x, condition):
        def own(key, fallback=None):
            value = spec.get(key, fallback)
            return value[index] if isinstance(value, list) else value

        def film(place, z):
            if not (setting := spec.get(f"{place}_film")):
                return z
            width = z.shape[1]
            by = self.conv(condition.shape[1], width * (1 + setting["shift"]))(condition)
            return z * by[:, :width] + (by[:, width:] if setting["shift"] else 0)

        gating = own("gating_mode", "gated" if spec["gated"] else "none")
        inner = spec.get("bottleneck", spec["channels"])
        width = inner if gating == "none" else 2 * inner
        taps = own("kernel_sizes", spec["kernel_size"])
        conv = self.conv(x.shape[1], width, taps, own("dilations"), spec.get("groups_input", 1))
        mix_in = self.conv(condition.shape[1], width, bias=False)
        to_residual = self.conv(inner, x.shape[1], groups=spec.get("layer1x1", {}).get("groups", 1))
        to_sum = "head1x1" in spec and self.conv(inner, spec["head1x1"]["out_channels"])
        z = film("conv_post", conv(film("conv_pre", x)))
        z = z + film("input_mixin_post", mix_in(film("input_mixin_pre", condition)))
        z = film("activation_pre", z)
        y = activate(own("activation"), z[:, :inner])
        if gating != "none":
            share = activate(own("secondary_activation", "Sigmoid"), z[:, inner:])
            y = y * share if gating == "gated" else torch.lerp(z[:, :inner], y, share)
        y = film("activation_post", y)
        modulated = film("layer1x1_post", to_residual(y))
        x = x + (modulated if gating == "blended" else to_residual(y))
        return x, film("head1x1_post", to_sum(y)) if to_sum else y

    def wavenet(self, x):
        condition, total = self.condition.whole(x) if self.condition else x, 0
        for spec in self.config["layers"]:
            x = self.conv(x.shape[1], spec["channels"], bias=False)(x)
            for index in range(len(spec["dilations"])):
                x, term = self.layer(spec, index, x, condition)
                total = total + term
            head = spec.get("head") or {"out_channels": spec["head_size"], "kernel_size": 1}
            sizes = total.shape[1], head["out_channels"], head["kernel_size"]
            total = self.conv(*sizes, bias=head.get("bias", spec["head_bias"]))(total)
        convs, width = [], total.shape[1]
        if head := self.config.get("head"):
            for left, taps in zip(
                range(len(head["kernel_sizes"]), 0, -1), head["kernel_sizes"], strict=True
            ):
                convs.append(self.conv(width, width := head["channels"] if left > 1 else 1, taps))
        total = total * self.take(1)
        for conv in convs:
            total = conv(activate(head["activation"], total))
        return total

    def lstm(self, x):
        hidden, y = self.config["hidden_size"], x[0].T
        for _ in range(self.config["num_layers"]):
            cell = torch.nn.LSTM(y.shape[1], hidden).double().requires_grad_(False)
            matrix = self.take(4 * hidden, y.shape[1] + hidden)
            cell.weight_ih_l0[:], cell.weight_hh_l0[:] = matrix[:, :-hidden], matrix[:, -hidden:]
            cell.bias_ih_l0[:], cell.bias_hh_l0[:] = self.take(4 * hidden), 0
            y = cell(y, (self.take(1, hidden), self.take(1, hidden)))[0]
        return (y @ self.take(hidden) + self.take(1))[None, None]

    def whole(self, x):
        self.rng, self.weights = np.random.default_rng(self.seed), []
        return self.wavenet(x) if self.architecture == "WaveNet" else self.lstm(x)

    def play(self, x, silence=500):
        y = self.whole(F.pad(torch.tensor(x).double(), (silence, 0)))
        return y[..., silence:].float().numpy()

    def fields(self):
        config = json.loads(json.dumps(self.config))
        for spec in config.get("layers", []):
            for new, olds in {
                "kernel_sizes": ["kernel_size"],
                "head": ["head_size", "head_bias"],
            }.items():
                for old in olds if new in spec else []:
                    del spec[old]
        if self.condition:
            config["condition_dsp"] = self.condition.fields()
        facts = {"version": "0.7.0", "architecture": self.architecture, "sample_rate": 1000}
        return facts | {"config": config, "weights": self.weights}

    def write(self, path="net.nam", **changes):
        Path(path).write_text(json.dumps(self.fields() | changes))
        return path


def wavenet(*arrays, seed=0, condition=None, head=None):
    config = {"layers": list(arrays), "head": head, "head_scale": 0.02}
    return Capture("WaveNet", config, seed, condition)


def lstm(hidden, layers, seed=0):
    return Capture("LSTM", {"input_size": 1, "hidden_size": hidden, "num_layers": layers}, seed)


def samples():
    """One for each feature of the format."""
    films = {f"{p}_film": {"active": True, "shift": i % 2 == 0} for i, p in enumerate(FILM_PLACES)}
    a2_head = {"out_channels": 1, "kernel_size": 16, "bias": True}
    activations = [{"type": "PReLU", "negative_slopes": [0.1, 0.2]}, "Softsign", "SiLU"]
    gates = [{"type": "LeakyHardtanh", "min_val": -0.1, "max_val": 0.2}, "Hardswish", None]
    leaky = {"type": "LeakyReLU", "negative_slope": 0.03}
    options = {"bottleneck": 2, "groups_input": 2, "layer1x1": {"active": True, "groups": 2}}
    options |= {"head1x1": {"active": True, "out_channels": 3, "groups": 1}}
    options |= {"gating_mode": ["blended", "gated", "none"], "secondary_activation": gates}
    head = {"channels": 5, "out_channels": 1, "kernel_sizes": [3, 1], "activation": "Hardtanh"}
    return {
        "two-arrays": wavenet(array(1, 16, 8, (1, 2, 64), head_bias=False), array(16, 8, 1)),
        "gated": wavenet(array(1, 4, 1, gated=True, activation="ReLU")),
        "a2": wavenet(array(1, 3, 1, kernel_sizes=[6, 15, 6], head=a2_head, activation=leaky)),
        "modulated": wavenet(array(1, 4, 1, activation=activations, **options, **films)),
        "condition": wavenet(array(1, 3, 1, condition_size=2), condition=wavenet(array(1, 2, 2))),
        "head": wavenet(array(1, 3, 2), head=head),
        "no-history": wavenet(array(1, 3, 1, kernel_size=1)),
        "lstm": lstm(5, 2),
    }
