"""The builder's hints on how to use an IPU. None can change a result, so all are ignored."""

import contextlib
import enum
from collections.abc import Iterable

TileSet = enum.Enum("TileSet", ["Compute", "IO"])
ExchangeStrategy = enum.Enum(
    "ExchangeStrategy", ["JustInTime", "OverlapInnerLoop", "OverlapLoops", "OverlapStep"]
)


class InputSettings:
    """How an input would reach an IPU."""

    def __init__(self, *settings: object, **named: object) -> None:
        pass


class IgnoredHints:
    """The methods of `Builder` that only place or tune operators on an IPU."""

    def _ignore_in_scope(self, *hint: object, **named: object) -> contextlib.nullcontext[None]:
        """Ignored. Takes `(ids, value)`, or `(value)` in a `with` statement."""
        return contextlib.nullcontext()

    def _ignore(self, *hint: object, **named: object) -> None:
        """Ignored: it only tunes an IPU."""

    virtualGraph = pipelineStage = executionPhase = recomputeOutput = _ignore_in_scope
    schedulePriority = outlineAttributes = outputTensorLocation = _ignore_in_scope

    setInplacePreferences = setPartialsType = setAvailableMemoryProportion = _ignore
    setEnableConvDithering = setSerializeMatMul = recomputeOutputInBackwardPass = _ignore
    excludePatterns = _ignore

    def checkpointOutput(self, nodeOutputNames: Iterable[str]) -> list[str]:
        """Gives the same ids: it only limits what an IPU recomputes."""
        return list(nodeOutputNames)
