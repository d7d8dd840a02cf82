"""The builder's methods for the operators of the domain ai.graphcore.

Each adds one node. Its meaning is the importer's entry of the same name.
"""

import enum
import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol, SupportsFloat, SupportsIndex, TypeVar

from .._data_type import DataType
from .._native import Error

Ids = Sequence[str]
Ints = Iterable[SupportsIndex]


class ReductionType(enum.Enum):
    """How a loss combines its elements."""

    Sum = 0
    Mean = 1
    NoReduction = 2


class ScatterReduction(enum.Enum):
    """How `scatterreduce` combines the values that meet in one place."""

    Sum = 0
    Max = 1
    Min = 2
    Mul = 3
    NoReduction = 4


class InitType(enum.IntEnum):
    """What `init` fills its tensor with. benday gives zeros for both."""

    NoInit = 0
    Zero = 1


class NodeSink(Protocol):
    def _add_node(
        self,
        domain: str,
        op_type: str,
        inputs: Ids,
        num_outputs: int,
        attributes: dict[str, Any],
        debugContext: str,
        /,
    ) -> list[str]: ...

    def getTensorShape(self, id: str) -> list[int]: ...


_Class = TypeVar("_Class", bound=type)
# PopART's older name for a keyword, and a name that Python reserves.
_KEYWORD_ALIASES = {"debugPrefix": "debugContext", "lambda": "lambda_"}


def with_popart_keywords(cls: _Class) -> _Class:
    """Lets each public method take the aliases, and refuse an argument of the wrong kind."""

    def wrap(method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def wrapper(*args: Any, **keywords: Any) -> Any:
            try:
                return method(*args, **{_KEYWORD_ALIASES.get(k, k): v for k, v in keywords.items()})
            except (TypeError, ValueError) as error:
                raise Error(f"{method.__name__}: {error}") from None

        return wrapper

    for name, member in list(vars(cls).items()):
        if not name.startswith("_"):
            setattr(cls, name, wrap(member))
    return cls


def _ints(values: Ints) -> list[int]:
    return [operator.index(value) for value in values]


def _reduction(reduction: ReductionType) -> str:
    return ReductionType(reduction).name.replace("NoReduction", "None")


def _type_code(data_type: int | str) -> int:
    if not isinstance(data_type, str):
        return int(DataType(data_type))
    if data_type.upper() not in DataType.__members__:
        raise ValueError(f'"{data_type}" is no element type; name one such as "FLOAT"')
    return int(DataType[data_type.upper()])


def _plain(op_type: str, doc: str) -> Callable[..., str]:
    """The method of an operator with one output and no attributes."""

    def method(self: "AiGraphcore", args: Ids, debugContext: str = "") -> str:
        return self._one(op_type, args, debugContext)

    method.__name__ = method.__qualname__ = op_type.lower()
    method.__doc__ = doc
    return method


@with_popart_keywords
class AiGraphcore:
    """PopART's own operators, as methods that add a node and return its tensor ids."""

    def __init__(self, builder: NodeSink) -> None:
        self._builder = builder

    def _many(
        self, op_type: str, args: Ids, count: SupportsIndex, name: str, /, **attributes: object
    ) -> list[str]:
        if not isinstance(args, list | tuple) or not all(isinstance(id, str) for id in args):
            raise TypeError(f"args takes a list of tensor ids, not {args!r}")
        given = {key: value for key, value in attributes.items() if value is not None}
        count = operator.index(count)
        return self._builder._add_node("ai.graphcore", op_type, list(args), count, given, name)

    def _one(self, op_type: str, args: Ids, name: str, /, **attributes: object) -> str:
        return self._many(op_type, args, 1, name, **attributes)[0]

    # Elementwise.

    gelu = _plain("Gelu", "GELU in its tanh form.")
    geluerf = _plain("GeluErf", "GELU in its erf form.")
    swish = _plain("Swish", "x * sigmoid(x).")
    atan2 = _plain("Atan2", "The angle of the point (x, y), from [y, x].")
    expm1 = _plain("Expm1", "exp(x) - 1.")
    log1p = _plain("Log1p", "log(1 + x).")
    fmod = _plain("Fmod", "The remainder with the sign of the dividend.")
    remainder = _plain("Remainder", "The remainder with the sign of the divisor.")
    bitwisenot = _plain("BitwiseNot", "~a.")
    bitwiseand = _plain("BitwiseAnd", "a & b.")
    bitwiseor = _plain("BitwiseOr", "a | b.")
    bitwisexor = _plain("BitwiseXor", "a ^ b.")
    bitwisexnor = _plain("BitwiseXnor", "~(a ^ b).")
    round = _plain("Round", "Rounds to the nearest integer, with ties away from zero.")
    nearbyint = _plain("NearbyInt", "Rounds to the nearest integer, with ties to even.")
    detach = _plain("Detach", "Its input, through which no gradient flows.")
    nop = _plain("Nop", "Its input.")
    copyvarupdate = _plain("CopyVarUpdate", "From [weight, v]: v, which later runs find in weight.")

    def printtensor(
        self,
        args: Ids,
        print_gradient: int = 1,
        debugContext: str = "",
        title: str = "",
        **formatting: object,
    ) -> str:
        """Its input. Nothing is printed: anchor the tensor to see it."""
        return self._one("PrintTensor", args, debugContext)

    def tensorremap(self, args: Ids, remap_type: object = 0, debugContext: str = "") -> str:
        """Its input."""
        return self._one("TensorRemap", args, debugContext)

    def scale(self, args: Ids, scale: SupportsFloat, debugContext: str = "") -> str:
        """scale * x."""
        return self._one("Scale", args, debugContext, scale=float(scale))

    def scaledadd(
        self,
        args: Ids,
        scale0: SupportsFloat = 1.0,
        scale1: SupportsFloat = 1.0,
        debugContext: str = "",
    ) -> str:
        """scale0 * a + scale1 * b. A third and a fourth input replace the scales."""
        return self._one(
            "ScaledAdd", args, debugContext, scale0=float(scale0), scale1=float(scale1)
        )

    def incrementmod(
        self, args: Ids, increment: SupportsFloat, modulus: SupportsFloat, debugContext: str = ""
    ) -> str:
        """fmod(x + increment, modulus)."""
        return self._one(
            "IncrementMod", args, debugContext, increment=float(increment), modulus=float(modulus)
        )

    def normalize_image(self, args: Ids, scale: SupportsFloat = 1.0, debugContext: str = "") -> str:
        """(image * scale - offsets) * scales, with a fourth channel of zeros."""
        return self._one("NormalizeImage", args, debugContext, scale=float(scale))

    # Shapes and indices.

    def init(
        self,
        shape: Ints,
        data_type: int,
        init_type: int,
        batch_axis: int | str | None = None,
        debugContext: str = "",
    ) -> str:
        """A tensor of zeros. `batch_axis` has no effect, and may be left out."""
        InitType(init_type)
        name = batch_axis if isinstance(batch_axis, str) else debugContext
        return self._one("Init", [], name, shape=_ints(shape), data_type=_type_code(data_type))

    def slice(
        self, args: Ids, ends: Ints, starts: Ints, axes: Ints = (), debugContext: str = ""
    ) -> str:
        """ONNX's Slice of opset 1."""
        bounds = {"starts": _ints(starts), "ends": _ints(ends), "axes": _ints(axes) or None}
        return self._one("Slice", args, debugContext, **bounds)

    def subsample(self, args: Ids, strides: Ints, debugContext: str = "") -> str:
        """x[::s0, ::s1, ...]."""
        return self._one("Subsample", args, debugContext, strides=_ints(strides))

    def reverse(self, args: Ids, dimensions: Ints, debugContext: str = "") -> str:
        """Flips the given axes."""
        return self._one("Reverse", args, debugContext, dimensions=_ints(dimensions))

    def reshape(self, args: str | Ids, shape: Ints, debugContext: str = "") -> str:
        """ONNX's Reshape of one tensor id to a constant shape."""
        ids = [args] if isinstance(args, str) else args
        return self._one("Reshape", ids, debugContext, shape=_ints(shape))

    def depthtospace(
        self, args: Ids, blocksize: int, mode: str = "DCR", debugContext: str = ""
    ) -> str:
        """ONNX's DepthToSpace of opset 11."""
        return self._one("DepthToSpace", args, debugContext, blocksize=int(blocksize), mode=mode)

    def _box(self, op_type: str, args: Ids, name: str, axes: Ints, sizes: Ints) -> str:
        return self._one(op_type, args, name, axes=_ints(axes), sizes=_ints(sizes))

    def dynamicslice(
        self, args: Ids, axes: Ints, sizes: Ints, noOverlap: int = 0, debugContext: str = ""
    ) -> str:
        """From [x, offsets, like?]: the box of x at those offsets, in the shape of `like`."""
        return self._box("DynamicSlice", args, debugContext, axes, sizes)

    def dynamicupdate(
        self, args: Ids, axes: Ints, sizes: Ints, noOverlap: int = 0, debugContext: str = ""
    ) -> str:
        """From [x, offsets, v]: x with the box at those offsets set to v."""
        return self._box("DynamicUpdate", args, debugContext, axes, sizes)

    def dynamicadd(self, args: Ids, axes: Ints, sizes: Ints, debugContext: str = "") -> str:
        """From [x, offsets, v]: x with v added to the box at those offsets."""
        return self._box("DynamicAdd", args, debugContext, axes, sizes)

    def dynamiczero(self, args: Ids, axes: Ints, sizes: Ints, debugContext: str = "") -> str:
        """From [x, offsets]: x with zeros in the box at those offsets."""
        return self._box("DynamicZero", args, debugContext, axes, sizes)

    def sequenceslice(self, args: Ids, zeroUnused: int = 0, debugContext: str = "") -> str:
        """From [source, destination, counts, source offsets, destination offsets]: copies rows."""
        return self._one("SequenceSlice", args, debugContext, zeroUnused=int(zeroUnused))

    def groupedgather(
        self, args: Ids, axis: int = 0, group_size: int = 1, debugContext: str = ""
    ) -> str:
        """A Gather for each entry of axis 0 of both inputs; with one group, a plain Gather."""
        return self._one(
            "GroupedGather", args, debugContext, axis=int(axis), group_size=int(group_size)
        )

    def scatterreduce(
        self,
        args: Ids,
        axis_size: int,
        axis: int = -1,
        reduction: ScatterReduction = ScatterReduction.Sum,
        debugContext: str = "",
    ) -> str:
        """From [values, indices, initial?]: combines the values that have the same index."""
        how = ScatterReduction(reduction).name.replace("NoReduction", "None").lower()
        sizes = {"axis_size": int(axis_size), "axis": int(axis)}
        return self._one("ScatterReduce", args, debugContext, reduction=how, **sizes)

    # Order.

    def sort(
        self,
        args: Ids,
        axis: int = -1,
        descending: int = 0,
        stable: int = 0,
        debugContext: str = "",
    ) -> list[str]:
        """[values, int32 indices]. The sort is always stable."""
        return self._many("Sort", args, 2, debugContext, axis=int(axis), descending=int(descending))

    def reducemedian(
        self, args: Ids, axes: Ints | None = None, keepdims: int = 1, debugContext: str = ""
    ) -> list[str]:
        """[the lower median, its int32 index with `axes` flattened]."""
        listed = None if axes is None else _ints(axes)
        return self._many(
            "ReduceMedian", args, 2, debugContext, axes=listed, keepdims=int(keepdims)
        )

    def bucketize(self, args: Ids, right: int = 0, debugContext: str = "") -> str:
        """From [x, boundaries]: the int32 index of each element's bucket."""
        return self._one("Bucketize", args, debugContext, right=int(right))

    # Layers.

    def batchnormalization(
        self,
        args: Ids,
        num_outputs: int,
        epsilon: SupportsFloat = 1e-5,
        momentum: SupportsFloat = 0.9,
        debugContext: str = "",
    ) -> list[str]:
        """ONNX's BatchNormalization, but with an unbiased running variance."""
        numbers = {"epsilon": float(epsilon), "momentum": float(momentum)}
        return self._many("BatchNormalization", args, num_outputs, debugContext, **numbers)

    def groupnormalization(
        self, args: Ids, num_groups: int, epsilon: SupportsFloat = 1e-5, debugContext: str = ""
    ) -> list[str]:
        """From [x, scale, bias]: [y, mean, 1 / sqrt(variance + epsilon)]."""
        numbers = {"num_groups": int(num_groups), "epsilon": float(epsilon)}
        return self._many("GroupNormalization", args, 3, debugContext, **numbers)

    def lstm(self, args: Ids, outputFullSequence: int = 1, debugContext: str = "") -> list[str]:
        """From [x, weights, bias?, initial states?, lengths?]: [y, the last cell state].

        The weights are (4, inputs + hidden, hidden), for the gates forget, input, cell and output.
        """
        return self._many("LSTM", args, 2, debugContext, outputFullSequence=int(outputFullSequence))

    def shapeddropout(
        self, args: Ids, shape: Ints, ratio: SupportsFloat = 0.5, debugContext: str = ""
    ) -> str:
        """Dropout with a mask of `shape`, which is broadcast."""
        return self._one(
            "ShapedDropout", args, debugContext, shape=_ints(shape), ratio=float(ratio)
        )

    def multiconv(
        self,
        args: Sequence[Ids],
        dilations: Sequence[Ints] = (),
        inDilations: Sequence[Ints] = (),
        pads: Sequence[Ints] = (),
        outPads: Sequence[Ints] = (),
        strides: Sequence[Ints] = (),
        availableMemoryProportions: object = (),
        partialsTypes: object = (),
        planType: object = None,
        perConvReservedTiles: object = None,
        cycleBackOff: object = None,
        enableConvDithering: object = (),
        debugContext: str = "",
    ) -> list[str]:
        """A convolution for each [x, weights, bias?]. The arguments after `strides` are ignored."""
        if not args or any(isinstance(ids, str) or len(ids) not in (2, 3) for ids in args):
            raise ValueError(f"args takes a list of [x, weights] or [x, weights, bias]: {args!r}")

        def joined(lists: Sequence[Ints], per_axis: list[int]) -> list[int] | None:
            if len(lists) not in (0, len(args)):
                raise ValueError(f"{lists!r} should hold a list for each of {len(args)} inputs")
            values: list[int] = []
            for ids, given in zip(args, lists, strict=False):
                values += _ints(given) or per_axis * (len(self._builder.getTensorShape(ids[1])) - 2)
            return values or None

        geometry: Mapping[str, object] = {
            "dilations": joined(dilations, [1]),
            "inDilations": joined(inDilations, [1]),
            "pads": joined(pads, [0, 0]),
            "outPads": joined(outPads, [0, 0]),
            "strides": joined(strides, [1]),
        }
        triples = [id for ids in args for id in [*ids, ""][:3]]
        return self._many("MultiConv", triples, len(args), debugContext, **geometry)

    # Losses.

    def identityloss(
        self, args: Ids, reduction: ReductionType = ReductionType.Mean, debugContext: str = ""
    ) -> str:
        """Reduces x."""
        return self._one("IdentityLoss", args, debugContext, reduction=_reduction(reduction))

    def l1loss(
        self,
        args: Ids,
        lambda_: SupportsFloat,
        reduction: ReductionType = ReductionType.Mean,
        debugContext: str = "",
    ) -> str:
        """Reduces lambda * abs(x)."""
        attributes = {"lambda": float(lambda_), "reduction": _reduction(reduction)}
        return self._one("L1", args, debugContext, **attributes)

    def nllloss(
        self,
        args: Ids,
        reduction: ReductionType = ReductionType.Mean,
        ignoreIndex: int | None = None,
        inputIsLogProbability: bool = False,
        debugContext: str = "",
    ) -> str:
        """From [probabilities, labels], with classes last: reduces -log(p[label])."""
        return self._one(
            "Nll",
            args,
            debugContext,
            reduction=_reduction(reduction),
            ignoreIndex=None if ignoreIndex is None else int(ignoreIndex),
            inputIsLogProbability=int(inputIsLogProbability),
        )

    def ctcloss(
        self,
        args: Ids,
        reduction: ReductionType = ReductionType.Mean,
        blank: int = 0,
        outDataType: str = "UNDEFINED",
        zeroInfinity: bool = False,
        debugContext: str = "",
    ) -> str:
        """PyTorch's ctc_loss of [log-probabilities, targets, input lengths, target lengths]."""
        return self._one(
            "Ctc",
            args,
            debugContext,
            reduction=_reduction(reduction),
            blank=int(blank),
            outDataType=_type_code(outDataType) or None,
            zeroInfinity=int(zeroInfinity),
        )

    def ctcbeamsearchdecoder(
        self,
        args: Ids,
        blank: int = 0,
        beam_width: int = 100,
        top_paths: int = 1,
        debugContext: str = "",
    ) -> list[str]:
        """From [log-probabilities, lengths]: the best labellings' [scores, lengths, labels]."""
        numbers = {"blank": int(blank), "beam_width": int(beam_width), "top_paths": int(top_paths)}
        return self._many("CtcBeamSearchDecoder", args, 3, debugContext, **numbers)

    # Subgraphs.

    def call(
        self, args: Ids, num_outputs: int, callee: object, debugContext: str = ""
    ) -> list[str]:
        """Runs the graph of a child builder on `args`."""
        return self._many("Call", args, num_outputs, debugContext, callee=callee)

    def packedDataBlock(
        self,
        args: Ids,
        maxSequenceLengths: Ints,
        resultSize: int,
        callbackBatchSize: int,
        callback: object,
        debugContext: str = "",
    ) -> str:
        """Runs a child builder's graph on batches of zero-padded sequences, and packs its rows.

        `args` is rows, offsets and lengths for each input, then the result's offsets and lengths.
        """
        return self._one(
            "PackedDataBlock",
            args,
            debugContext,
            maxSequenceLengths=_ints(maxSequenceLengths),
            resultSize=int(resultSize),
            callbackBatchSize=int(callbackBatchSize),
            callback=callback,
        )
