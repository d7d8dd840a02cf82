"""benday compiles neural networks, and their training steps, to machine code for CPUs."""

from ._arrays import Port
from ._builder import Builder, TensorInfo, defaultAiOnnxOpset
from ._compile import compile, trainer
from ._graphcore import DataType, InitType, ReductionType, ScatterReduction
from ._native import Error, Model, Stream, Trainer, __version__
from ._optimizers import ConstSGD

popart_exception = Error

__all__ = [
    "Builder",
    "ConstSGD",
    "DataType",
    "Error",
    "InitType",
    "Model",
    "Port",
    "ReductionType",
    "ScatterReduction",
    "Stream",
    "TensorInfo",
    "Trainer",
    "__version__",
    "compile",
    "defaultAiOnnxOpset",
    "popart_exception",
    "trainer",
]
