"""benday compiles neural networks, and their training steps, to machine code for CPUs."""

from . import _pickling, backend, onnxruntime, popart
from ._arrays import Port, Quantization
from ._compile import compile, convert, trainer
from ._data_type import DataType
from ._native import Error, Model, Stream, __version__
from ._optimizers import (
    SGD,
    Adam,
    AdamMode,
    AdamW,
    Adaptive,
    AdaptiveMode,
    ClipNormSettings,
    ConstSGD,
    Optimizer,
    OptimizerValue,
    SGDAccumulatorAndMomentum,
    WeightDecayMode,
)
from ._patterns import Patterns, PatternsLevel
from ._trainer import Trainer
from .popart import *  # noqa: F403

_pickling.alias_moved_modules()

__all__ = [
    "SGD",
    "Adam",
    "AdamMode",
    "AdamW",
    "Adaptive",
    "AdaptiveMode",
    "ClipNormSettings",
    "ConstSGD",
    "DataType",
    "Error",
    "Model",
    "Optimizer",
    "OptimizerValue",
    "Patterns",
    "PatternsLevel",
    "Port",
    "Quantization",
    "SGDAccumulatorAndMomentum",
    "Stream",
    "Trainer",
    "WeightDecayMode",
    "__version__",
    "backend",
    "compile",
    "convert",
    "onnxruntime",
    "trainer",
]
__all__ += popart.__all__
