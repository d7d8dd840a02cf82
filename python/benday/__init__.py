"""benday compiles neural networks, and their training steps, to machine code for CPUs."""

from ._arrays import Port
from ._builder import Builder, TensorInfo, defaultAiOnnxOpset
from ._compile import compile, trainer
from ._graphcore import DataType, InitType, ReductionType, ScatterReduction
from ._native import Error, Model, Stream, Trainer, __version__
from ._optimizers import (
    SGD,
    Adam,
    AdamMode,
    Adaptive,
    AdaptiveMode,
    ClipNormSettings,
    ConstSGD,
    Optimizer,
    WeightDecayMode,
)
from ._patterns import Patterns, PatternsLevel

popart_exception = Error

__all__ = [
    "SGD",
    "Adam",
    "AdamMode",
    "Adaptive",
    "AdaptiveMode",
    "Builder",
    "ClipNormSettings",
    "ConstSGD",
    "DataType",
    "Error",
    "InitType",
    "Model",
    "Optimizer",
    "Patterns",
    "PatternsLevel",
    "Port",
    "ReductionType",
    "ScatterReduction",
    "Stream",
    "TensorInfo",
    "Trainer",
    "WeightDecayMode",
    "__version__",
    "compile",
    "defaultAiOnnxOpset",
    "popart_exception",
    "trainer",
]
