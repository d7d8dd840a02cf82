"""PopART's optimizers, as settings of the compiler's. docs/training.md has the formulas."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Self

from . import _native
from ._native import Error

Values = Mapping[str, tuple[float, bool]]
"""{key: (value, whether it is constant)}."""

AdamMode = Enum("AdamMode", ["Adam", "AdamNoBias", "Lamb", "LambNoBias", "AdaMax"])
AdaptiveMode = Enum("AdaptiveMode", ["RMSProp", "CenteredRMSProp", "AdaGrad", "AdaDelta"])
WeightDecayMode = Enum("WeightDecayMode", ["Decay", "L2Regularization"])

_PLAIN_KEYS = ("lossScaling", "nesterov")


@dataclass(frozen=True)
class ClipNormSettings:
    """Scales the gradients of `weightIds`, or of all weights, to a joint norm of at most this."""

    weightIds: Sequence[str] | None
    maxNorm: float

    @classmethod
    def clipWeights(cls, weightIds: Sequence[str], maxNorm: float) -> Self:
        return cls(weightIds, maxNorm)

    @classmethod
    def clipAllWeights(cls, maxNorm: float) -> Self:
        return cls(None, maxNorm)


class Optimizer(_native.Optimizer):
    """How a training step changes the weights."""

    def __init__(
        self,
        rule: str,
        values: Values | None,
        decay: WeightDecayMode,
        clip_norm_settings: Iterable[ClipNormSettings],
    ) -> None:
        _require(decay, WeightDecayMode)
        in_gradient = decay is WeightDecayMode.L2Regularization
        super().__init__(_native.UpdateRule.__members__[rule], in_gradient)
        keys = {
            key if key in _PLAIN_KEYS else f"default{key[0].upper()}{key[1:]}": key
            for key in self._settings()
        }
        self._apply({} if values is None else values, keys, weight="")
        for clip in clip_norm_settings:
            _require(clip, ClipNormSettings)
            if clip.weightIds is None or clip.weightIds:
                self._limit_norm(list(clip.weightIds or []), clip.maxNorm)

    def insertSpecific(self, weightId: str, values: Values) -> None:
        """Overrides settings for one weight. The keys lack "default", as in "learningRate"."""
        self._apply(values, {key: key for key in self._settings()}, weightId)

    def _apply(self, values: Values, keys: Mapping[str, str], weight: str) -> None:
        name = type(self).__name__
        if not isinstance(values, Mapping):
            raise Error(f"{name} takes a dict of {{key: (value, isConst)}}, not {values!r}")
        for key, entry in values.items():
            if key not in keys:
                raise Error(f'{name} has no key "{key}"; its keys are {", ".join(keys)}')
            try:
                value, is_constant = entry
                number = float(value)
            except (TypeError, ValueError):
                raise Error(f'{name}: "{key}" is {entry!r}; give (value, isConst)') from None
            self._set(keys[key], number, bool(is_constant), weight)


def _require(value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise Error(f"an optimizer needs a benday.{kind.__name__} here, not {value!r}")


class SGD(Optimizer):
    """Gradient descent, with momentum, dampening and weight decay."""

    def __init__(
        self, values: Values | None = None, clip_norm_settings: Iterable[ClipNormSettings] = ()
    ) -> None:
        super().__init__("SGD", values, WeightDecayMode.L2Regularization, clip_norm_settings)


class ConstSGD(SGD):
    """Plain gradient descent: w -= learning_rate * (gradient + weight_decay * w)."""

    def __init__(
        self,
        learning_rate: float,
        weight_decay: float = 0.0,
        loss_scaling: float = 1.0,
        clip_norm_settings: Iterable[ClipNormSettings] = (),
    ) -> None:
        values = {
            "defaultLearningRate": (learning_rate, True),
            "defaultWeightDecay": (weight_decay, True),
            "lossScaling": (loss_scaling, True),
        }
        super().__init__(values, clip_norm_settings)


class Adam(Optimizer):
    """Adam, Lamb and AdaMax."""

    def __init__(
        self,
        values: Values | None = None,
        mode: AdamMode = AdamMode.Adam,
        weight_decay_mode: WeightDecayMode = WeightDecayMode.Decay,
        clip_norm_settings: Iterable[ClipNormSettings] = (),
    ) -> None:
        _require(mode, AdamMode)
        super().__init__(mode.name, values, weight_decay_mode, clip_norm_settings)


class Adaptive(Optimizer):
    """RMSProp, AdaGrad and AdaDelta."""

    def __init__(
        self,
        values: Values | None = None,
        mode: AdaptiveMode = AdaptiveMode.RMSProp,
        weight_decay_mode: WeightDecayMode = WeightDecayMode.Decay,
        clip_norm_settings: Iterable[ClipNormSettings] = (),
    ) -> None:
        _require(mode, AdaptiveMode)
        super().__init__(mode.name, values, weight_decay_mode, clip_norm_settings)
