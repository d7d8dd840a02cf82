"""How a training step changes the weights."""

import math
from dataclasses import dataclass

from ._native import Error


@dataclass(frozen=True)
class ConstSGD:
    """Plain gradient descent: w -= learning_rate * (gradient + weight_decay * w).

    `loss_scaling` is divided out of the gradient again, so it does not change a step.
    """

    learning_rate: float
    weight_decay: float = 0.0
    loss_scaling: float = 1.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not math.isfinite(value) or value < 0:
                raise Error(f"ConstSGD: {name} is {value}; give a finite number of at least 0")
