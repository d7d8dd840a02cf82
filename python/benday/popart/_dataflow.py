"""What goes into a PopART session and what comes out: anchors, and the host's arrays."""

import operator
from collections.abc import Iterable, Mapping
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._native import Error
from ._builder import TensorInfo
from ._hints import ExchangeStrategy, TileSet

_RETURN_TYPES = ("All", "Final", "Sum", "EveryN")


def positive_count(subject: str, value: Any) -> int:
    if not isinstance(value, SupportsIndex) or operator.index(value) < 1:
        raise Error(f"{subject} takes a count of at least 1, not {value!r}")
    return operator.index(value)


class AnchorReturnType:
    """Which batches of a step an anchor returns.

    Args:
        anchorReturnTypeString: "All", "Final", "Sum" or "EveryN", in any case.
        returnPeriod: The N of "EveryN", which returns the last batch of every N.
        tileSet, exchangeStrategy: Ignored, also where they stand in the period's place.
    """

    def __init__(
        self,
        anchorReturnTypeString: str,
        returnPeriod: SupportsIndex | TileSet | None = None,
        tileSet: TileSet | ExchangeStrategy = TileSet.Compute,
        exchangeStrategy: ExchangeStrategy = ExchangeStrategy.JustInTime,
    ) -> None:
        if isinstance(returnPeriod, TileSet):
            returnPeriod = None
        names = {name.lower(): name for name in _RETURN_TYPES}
        name = names.get(str(anchorReturnTypeString).lower())
        if name is None:
            raise Error(
                f"there is no anchor return type {anchorReturnTypeString!r}; "
                f"choose from {', '.join(_RETURN_TYPES)}"
            )
        if name != "EveryN" and returnPeriod is not None:
            raise Error(f'the anchor return type "{name}" takes no period; only "EveryN" does')
        self._name = name
        self._period = positive_count('"EveryN"', returnPeriod) if name == "EveryN" else 1

    def rp(self) -> int:
        """The return period."""
        return self._period

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AnchorReturnType) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self._name, self._period))

    def __repr__(self) -> str:
        period = f", {self._period}" if self._name == "EveryN" else ""
        return f"AnchorReturnType({self._name!r}{period})"

    def _leading_axes(self, batches: int, accumulation: int) -> list[int]:
        if self._name in {"Final", "Sum"}:
            return []
        return [size for size in (batches // self._period, accumulation) if size != 1]

    def _record(
        self, rows: NDArray[Any], value: NDArray[Any], call: int, accumulation: int
    ) -> None:
        """Notes the value of one micro-batch in `rows`, which start as zeros."""
        batch, part = divmod(call, accumulation)
        if self._name == "Sum":
            rows[0] += value
        elif self._name == "Final":
            rows[0] = value
        elif (batch + 1) % self._period == 0:
            rows[batch // self._period * accumulation + part] = value


class DataFlow:
    """How many batches one `run` takes, and which tensors it returns.

    `anchorTensors` is {id: AnchorReturnType}, or a list of ids that share `anchorReturnType`.
    PopART calls such a list `anchorIds`.
    """

    def __init__(
        self,
        batchesPerStep: SupportsIndex,
        anchorTensors: Mapping[str, AnchorReturnType] | Iterable[str] = (),
        anchorReturnType: AnchorReturnType | None = None,
        *,
        anchorIds: Iterable[str] | None = None,
    ) -> None:
        if anchorIds is not None:
            if anchorTensors:
                raise Error("a DataFlow takes anchorTensors or anchorIds; give one")
            anchorTensors = anchorIds
        if isinstance(anchorTensors, str) or not isinstance(anchorTensors, Iterable):
            raise Error(f"anchorTensors takes a dict or a list of ids, not {anchorTensors!r}")
        if not isinstance(anchorTensors, Mapping):
            anchorTensors = dict.fromkeys(
                anchorTensors, anchorReturnType or AnchorReturnType("All")
            )
        self._anchors: dict[str, AnchorReturnType] = dict(anchorTensors)
        for id, kind in self._anchors.items():
            if not isinstance(id, str) or not isinstance(kind, AnchorReturnType):
                raise Error(f"an anchor is an id with an AnchorReturnType, not {id!r}: {kind!r}")
        self.setBatchesPerStep(batchesPerStep)

    def setBatchesPerStep(self, batchesPerStep: SupportsIndex) -> None:
        batches = positive_count("batchesPerStep", batchesPerStep)
        for id, kind in self._anchors.items():
            if batches % kind._period:
                raise Error(
                    f'the anchor "{id}" has the period {kind._period}, which does not divide '
                    f"the {batches} batches of a step; choose one that does"
                )
        self._batches = batches

    def batchesPerStep(self) -> int:
        return self._batches

    def anchors(self) -> list[str]:
        return list(self._anchors)

    def nAnchors(self) -> int:
        return len(self._anchors)

    def isAnchored(self, id: str) -> bool:
        return id in self._anchors

    def art(self, id: str) -> AnchorReturnType:
        """The return type of an anchor."""
        if id not in self._anchors:
            raise Error(f'"{id}" is not an anchor of this DataFlow')
        return self._anchors[id]


class InputShapeInfo:
    """Shapes for the inputs whose sizes a model leaves open."""

    def __init__(self) -> None:
        self._infos: dict[str, TensorInfo] = {}

    def add(self, id: str, info: TensorInfo) -> None:
        if not isinstance(info, TensorInfo):
            raise Error(f'the shape of "{id}" takes a TensorInfo, not {info!r}')
        self._infos[id] = info

    def has(self, id: str) -> bool:
        return id in self._infos

    def get(self, id: str) -> TensorInfo:
        if id not in self._infos:
            raise Error(f'the InputShapeInfo has no shape for "{id}"; add it first')
        return self._infos[id]


def _by_id(subject: str, arrays: Any) -> dict[str, Any]:
    if not isinstance(arrays, Mapping):
        raise Error(f"{subject} takes a dict of {{id: array}}, not {type(arrays).__name__}")
    return dict(arrays)


class PyStepIO:
    """The arrays of one `run`, by id. They are not copied: `outputs` are filled in place."""

    def __init__(
        self, inputs: Mapping[str, ArrayLike], outputs: Mapping[str, NDArray[Any]]
    ) -> None:
        self._inputs = _by_id("PyStepIO", inputs)
        self._outputs = _by_id("PyStepIO", outputs)

    def enableRuntimeAsserts(self, enabled: bool) -> None:
        """Has no effect: the arrays are always checked."""


class PyWeightsIO:
    """Arrays by id, which `readWeights` fills in place and `writeWeights` copies from."""

    def __init__(self, weights: Mapping[str, NDArray[Any]]) -> None:
        self._weights = _by_id("PyWeightsIO", weights)


def _require_fit(subject: str, array: NDArray[Any], info: TensorInfo) -> None:
    if array.dtype != info.data_type_lcase():
        needed = info.data_type_lcase()
        raise Error(f"{subject} is {array.dtype}, but the session needs {needed}; convert it")
    if array.size != info.nelms():
        raise Error(
            f"{subject} has {array.size} elements, in the shape {list(array.shape)}, but the "
            f"session needs {info.nelms()}, as in {info.shape()}"
        )


def readable(subject: str, value: ArrayLike, info: TensorInfo) -> NDArray[Any]:
    """`value` in the shape of `info`. Only its type and its number of elements have to agree."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise Error(f"{subject} is not an array: {error}") from None
    # NumPy makes int64 by default, and PopART narrows it.
    if array.dtype == np.int64 and info.data_type() == "INT32":
        narrow = array.astype(np.int32)
        array = narrow if np.array_equal(narrow, array) else array
    _require_fit(subject, array, info)
    return array.reshape(info.shape())


def writable(subject: str, array: object, info: TensorInfo) -> NDArray[Any]:
    """`array`, once it is known to be able to take a tensor like `info`."""
    if not isinstance(array, np.ndarray) or not array.flags.writeable:
        raise Error(f"{subject} is filled in place, so it must be a writable NumPy array")
    _require_fit(subject, array, info)
    return array


def reservedGradientPrefix() -> str:
    """Before a tensor's id, it names the gradient of the loss with respect to that tensor."""
    return "Gradient___"


def reservedUpdatedVarPrefix() -> str:
    """Before a weight's id, it names the weight after its update."""
    return "UpdatedVar___"


def reservedAccumPrefix() -> str:
    """Before a weight's id, it names its accumulated gradient."""
    return "Accum___"


def reservedAcclPrefix() -> str:
    """Before a weight's id, it names its velocity in SGD."""
    return "Accl___"


def reservedAccl1Prefix() -> str:
    """Before a weight's id, it names the first state of Adam or Adaptive."""
    return "Accl1___"


def reservedAccl2Prefix() -> str:
    """Before a weight's id, it names the second state of Adam or Adaptive."""
    return "Accl2___"


def reservedAccl3Prefix() -> str:
    """Before a weight's id, it names the third state of Adaptive."""
    return "Accl3___"


def reservedStepPrefix() -> str:
    """Before a weight's id, it names the count of its updates."""
    return "Step___"
