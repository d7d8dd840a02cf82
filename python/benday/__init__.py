"""benday compiles neural networks, and their training steps, to machine code for CPUs."""

from ._arrays import Port
from ._builder import Builder, TensorInfo, defaultAiOnnxOpset
from ._compile import compile, trainer
from ._native import Error, Model, Stream, Trainer, __version__
from ._optimizers import ConstSGD

popart_exception = Error

__all__ = [
    "Builder",
    "ConstSGD",
    "Error",
    "Model",
    "Port",
    "Stream",
    "TensorInfo",
    "Trainer",
    "__version__",
    "compile",
    "defaultAiOnnxOpset",
    "popart_exception",
    "trainer",
]
