"""A session's settings as the driver's options."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .. import _native
from .._arguments import make_options, name_list, set_optimizer
from .._arrays import Axis
from .._optimizers import Optimizer
from .._patterns import Patterns


def session_options(
    file: _native.ModelFile,
    *,
    shapes: Mapping[str, Sequence[Axis]] | None,
    anchors: Iterable[str],
    patterns: Patterns | None = None,
    loss: str | None = None,
    optimizer: Optimizer | None = None,
    accumulation: int = 1,
    mean_accumulation: bool = False,
    constant_weights: bool = True,
) -> _native.Options:
    options = make_options(file, shapes=shapes, loss=loss, patterns=patterns)
    options.anchors = name_list("anchors", anchors)
    if loss:
        set_optimizer(options, optimizer)
        options.accumulate(accumulation, mean_accumulation)
    options.variable_weights = bool(loss) or not constant_weights
    return options


def session_stream(file: _native.ModelFile, **settings: Any) -> _native.Trainer:
    """One micro-batch of a PopART session, from the inputs that it needs to its anchors."""
    return _native.Trainer(_native.compile(file, session_options(file, **settings)))
