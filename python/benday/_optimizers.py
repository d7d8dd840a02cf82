"""PopART's and PyTorch's optimizers, as the compiler's. docs/training.md has the formulas."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, Self

from . import _native
from ._data_type import DataType
from ._native import Error

Values = Mapping[str, tuple[float, bool]]
"""{key: (value, whether it is constant)}."""

AdamMode = Enum("AdamMode", ["Adam", "AdamNoBias", "Lamb", "LambNoBias", "AdaMax"])
AdaptiveMode = Enum("AdaptiveMode", ["RMSProp", "CenteredRMSProp", "AdaGrad", "AdaDelta"])
WeightDecayMode = Enum("WeightDecayMode", ["Decay", "L2Regularization"])
SGDAccumulatorAndMomentum = Enum("SGDAccumulatorAndMomentum", ["Combined", "Separate"])

_PLAIN_KEYS = ("lossScaling", "nesterov")


class OptimizerValue:
    """A setting of an optimizer, and whether it is compiled in."""

    def __init__(self, val: float = 0.0, isConst: bool = True) -> None:
        self._entry = float(val), bool(isConst)

    def val(self) -> float:
        return self._entry[0]

    def isConst(self) -> bool:
        return self._entry[1]

    def getDefault(self) -> Self:
        """Itself. In PopART a getter such as `learningRates` gives a map, which has a default."""
        return self


def _getter(key: str) -> Callable[["Optimizer"], OptimizerValue]:
    return lambda optimizer: OptimizerValue(*optimizer._settings()[key])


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
        if "defaultMaxWeightNorm" in keys:
            keys["maxWeightNorm"] = "maxWeightNorm"  # PopART's older spelling.
        self._apply({} if values is None else values, keys, weight="")
        for clip in clip_norm_settings:
            _require(clip, ClipNormSettings)
            if clip.weightIds is None or clip.weightIds:
                self._limit_norm(list(clip.weightIds or []), clip.maxNorm)

    learningRates = _getter("learningRate")
    weightDecays = _getter("weightDecay")

    def getLossScalingVal(self) -> float:
        return self._settings()["lossScaling"][0]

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


def _require_state_types(*types: object) -> None:
    """They only choose how the state is rounded, and benday keeps at least float32."""
    for dtype in types:
        if dtype not in (DataType.UNDEFINED, DataType.FLOAT, DataType.FLOAT16):
            raise Error(f"an optimizer's state is DataType.FLOAT or FLOAT16, not {dtype!r}")


def _split_fourth(
    accum_type: DataType | Iterable[ClipNormSettings], limits: Iterable[ClipNormSettings]
) -> tuple[object, Iterable[ClipNormSettings]]:
    """The fourth argument is PopART's `accum_type`, or else benday's `clip_norm_settings`."""
    if isinstance(accum_type, Iterable):
        return DataType.UNDEFINED, [*accum_type, *limits]
    return accum_type, limits


def _from_keywords(
    name: str, values: Values | None, given: Mapping[str, object], defaults: Mapping[str, float]
) -> Values | None:
    """PopART's dict for PyTorch's keywords, if any is given. Only the rate can change later."""
    chosen = {key: value for key, value in given.items() if value is not None}
    if not chosen:
        return values
    if values is not None:
        raise Error(f"{name} takes PopART's dict or PyTorch's keywords; give one")
    settings: dict[str, Any] = {"defaultLearningRate": 1e-3, **defaults, **chosen}
    return {key: (value, key != "defaultLearningRate") for key, value in settings.items()}


class SGD(Optimizer):
    """Gradient descent, with momentum, dampening and weight decay.

    With any of PyTorch's keywords, the others have PyTorch's defaults.
    """

    def __init__(
        self,
        values: Values | None = None,
        clip_norm_settings: Iterable[ClipNormSettings] = (),
        accumulatorAndMomentum: SGDAccumulatorAndMomentum = SGDAccumulatorAndMomentum.Combined,
        accumType: DataType = DataType.UNDEFINED,
        accl1Type: DataType = DataType.UNDEFINED,
        debugContext: str = "sgd",
        *,
        pyd: Values | None = None,
        lr: float | None = None,
        momentum: float | None = None,
        weight_decay: float | None = None,
        nesterov: bool | None = None,
    ) -> None:
        """`pyd` is PopART's name for `values`. Its choices of how to store state have no effect."""
        _require(accumulatorAndMomentum, SGDAccumulatorAndMomentum)
        _require_state_types(accumType, accl1Type)
        if values is not None and pyd is not None:
            raise Error("SGD takes its dict as values or as pyd; give one")
        if nesterov and not momentum:
            raise Error("SGD with nesterov needs a momentum")
        keywords = {
            "defaultLearningRate": lr,
            "defaultMomentum": momentum,
            "defaultWeightDecay": weight_decay,
            "nesterov": nesterov,
        }
        values = _from_keywords("SGD", pyd if values is None else values, keywords, {})
        super().__init__("SGD", values, WeightDecayMode.L2Regularization, clip_norm_settings)

    momentums = _getter("momentum")
    dampenings = _getter("dampening")
    velocityScalings = _getter("velocityScaling")
    nesterov = _getter("nesterov")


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
    """Adam, Lamb and AdaMax.

    With any of PyTorch's keywords, the others have PyTorch's defaults, and the weight decay is
    added to the gradient.
    """

    def __init__(
        self,
        values: Values | None = None,
        mode: AdamMode = AdamMode.Adam,
        weight_decay_mode: WeightDecayMode | None = None,
        accum_type: DataType | Iterable[ClipNormSettings] = DataType.UNDEFINED,
        accl1_type: DataType = DataType.FLOAT,
        accl2_type: DataType = DataType.FLOAT,
        clip_norm_settings: Iterable[ClipNormSettings] = (),
        scaled_optimizer_state: bool = False,
        debugContext: str = "adam",
        *,
        lr: float | None = None,
        betas: tuple[float, float] | None = None,
        eps: float | None = None,
        weight_decay: float | None = None,
    ) -> None:
        """PopART's choices of how to store the state have no effect."""
        _require(mode, AdamMode)
        dtype, limits = _split_fourth(accum_type, clip_norm_settings)
        _require_state_types(dtype, accl1_type, accl2_type)
        if betas is not None and not (isinstance(betas, Sequence) and len(betas) == 2):
            raise Error(f"betas takes two numbers, not {betas!r}")
        keywords = {
            "defaultLearningRate": lr,
            "defaultBeta1": betas and betas[0],
            "defaultBeta2": betas and betas[1],
            "defaultEps": eps,
            "defaultWeightDecay": weight_decay,
        }
        settings = _from_keywords("Adam", values, keywords, {"defaultEps": 1e-8})
        if weight_decay_mode is None:
            as_in_torch = settings is not values
            weight_decay_mode = WeightDecayMode["L2Regularization" if as_in_torch else "Decay"]
        super().__init__(mode.name, settings, weight_decay_mode, limits)

    beta1s = _getter("beta1")
    beta2s = _getter("beta2")
    epss = _getter("eps")
    maxWeightNorms = _getter("maxWeightNorm")


class AdamW(Adam):
    """PyTorch's AdamW, whose weight decay is no part of the gradient."""

    def __init__(
        self,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        *,
        clip_norm_settings: Iterable[ClipNormSettings] = (),
    ) -> None:
        super().__init__(
            weight_decay_mode=WeightDecayMode.Decay,
            clip_norm_settings=clip_norm_settings,
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
        )


class Adaptive(Optimizer):
    """RMSProp, AdaGrad and AdaDelta."""

    def __init__(
        self,
        values: Values | None = None,
        mode: AdaptiveMode = AdaptiveMode.RMSProp,
        weight_decay_mode: WeightDecayMode = WeightDecayMode.Decay,
        accum_type: DataType | Iterable[ClipNormSettings] = DataType.UNDEFINED,
        accl1_type: DataType = DataType.FLOAT,
        accl2_type: DataType = DataType.FLOAT,
        accl3_type: DataType = DataType.UNDEFINED,
        rmsprop_tf_variant: bool = False,
        debugContext: str = "adaptive",
        clip_norm_settings: Iterable[ClipNormSettings] = (),
    ) -> None:
        """PopART's choices of how to store the state have no effect."""
        _require(mode, AdaptiveMode)
        dtype, limits = _split_fourth(accum_type, clip_norm_settings)
        _require_state_types(dtype, accl1_type, accl2_type, accl3_type)
        if rmsprop_tf_variant:
            raise Error("TensorFlow's variant of RMSProp is not supported; leave it out")
        super().__init__(mode.name, values, weight_decay_mode, limits)

    alphas = _getter("alpha")
    momentums = _getter("momentum")
    epss = _getter("eps")
