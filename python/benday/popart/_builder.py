"""PopART's graph builder, whose spelling of names it keeps."""

import contextlib
import math
import operator
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from .. import _native
from .._arguments import Source, read_model
from .._native import Error
from ._graphcore import AiGraphcore
from ._hints import IgnoredHints, InputSettings
from ._operators import Opset, opset_class, to_dtype
from ._recurrent import AiBenday

defaultAiOnnxOpset = _native.DEFAULT_OPSET
defaultAiOnnxMlOpset = defaultAiGraphcoreOpset = 1
_OTHER_OPSETS = [("ai.onnx.ml", 1), ("ai.graphcore", 1), ("ai.benday", 1)]


class TensorInfo:
    """An element type and a shape: `TensorInfo(array)`, or `TensorInfo("FLOAT", [2, 3])`."""

    def __init__(self, dtype: Any, shape: Sequence[SupportsIndex] | None = None) -> None:
        if shape is None:
            if not isinstance(dtype, np.ndarray | np.generic):
                raise Error(f"TensorInfo takes an array, or a type and a shape, not {dtype!r}")
            dtype, shape = dtype.dtype, dtype.shape
        self._dtype = to_dtype(dtype)
        try:
            self._shape = [operator.index(size) for size in shape]
        except TypeError:
            raise Error(f"a shape is a list of integers, not {shape!r}") from None

    def shape(self) -> list[int]:
        return list(self._shape)

    def rank(self) -> int:
        return len(self._shape)

    def nelms(self) -> int:
        """The number of elements."""
        return math.prod(self._shape)

    def data_type(self) -> str:
        """ONNX's name of the element type, such as "FLOAT"."""
        name = self._dtype.name
        return {"float32": "FLOAT", "float64": "DOUBLE"}.get(name, name.upper())

    def data_type_lcase(self) -> str:
        """NumPy's name of the element type, such as "float32"."""
        return self._dtype.name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorInfo) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self._dtype, *self._shape))

    def __repr__(self) -> str:
        return f"TensorInfo({self.data_type()!r}, {self._shape})"


def _plain_attribute(name: str, value: object) -> object:
    """`value` in Python's own types, which decide the kind of attribute."""
    if isinstance(value, np.ndarray | str):
        return value
    if isinstance(value, list | tuple):
        items = [_plain_attribute(name, item) for item in value]
        if all(isinstance(i, int | float) for i in items) or all(isinstance(i, str) for i in items):
            return items
    elif isinstance(value, SupportsIndex | np.bool_):
        return int(value)
    elif isinstance(value, float | np.floating):
        return float(value)
    raise Error(f'the attribute "{name}" takes numbers, strings or an array, not {value!r}')


def _id_set(ids: Iterable[str]) -> set[str]:
    return {ids} if isinstance(ids, str) else set(ids)


class Builder(IgnoredHints):
    """Builds an ONNX model one operator at a time. Tensors are named by string ids.

    Args:
        modelProtoOrFilename: A model to extend.
        opsets: Such as {"ai.onnx": 11}. Without it, the first use of `aiOnnx` or `aiOnnxOpsetN`
            fixes the version.
    """

    def __init__(
        self, modelProtoOrFilename: Source | None = None, opsets: Mapping[str, int] | None = None
    ) -> None:
        if modelProtoOrFilename is None:
            self._graph = _native.Builder()
        else:
            self._graph = _native.Builder(read_model(modelProtoOrFilename))
        for domain, version in (opsets or {}).items():
            if domain == "ai.onnx":
                self._graph.use_opset(version)
            elif (domain, version) not in _OTHER_OPSETS:
                raise Error(f'there is no opset {version} of "{domain}"; use "ai.onnx"')

    @property
    def aiOnnx(self) -> Opset:
        """The operators of the builder's opset."""
        return self._use_opset(self._graph.opset())

    @property
    def aiGraphcore(self) -> AiGraphcore:
        """The operators that PopART adds to ONNX's."""
        return AiGraphcore(self)

    aiGraphcoreOpset1 = aiGraphcore

    @property
    def aiBenday(self) -> AiBenday:
        """The operators that benday adds to ONNX's."""
        return AiBenday(self)

    def _use_opset(self, version: int) -> Opset:
        self._graph.use_opset(version)
        return opset_class(version)(self)

    def _add_node(
        self,
        domain: str,
        op_type: str,
        inputs: Sequence[str],
        num_outputs: SupportsIndex,
        attributes: Mapping[str, object],
        debugContext: str = "",
    ) -> list[str]:
        """Adds an operator, and returns its outputs' ids. An attribute of None is left out."""
        if not isinstance(inputs, list | tuple) or not all(isinstance(i, str) for i in inputs):
            raise Error(f"{op_type}: args takes a list of tensor ids, not {inputs!r}")
        if not isinstance(debugContext, str):
            raise Error(f"{op_type}: debugContext takes a string, not {debugContext!r}")
        given = {
            name: value._graph if isinstance(value, Builder) else _plain_attribute(name, value)
            for name, value in attributes.items()
            if value is not None
        }
        domain = "" if domain == "ai.onnx" else domain
        count = operator.index(num_outputs)
        return self._graph.add_node(domain, op_type, inputs, count, given, debugContext)

    def createSubgraphBuilder(self) -> "Builder":
        """A builder for a branch, a loop's body or a callee. It may use this one's tensors."""
        child = Builder()
        child._graph = self._graph.create_child()
        return child

    def addUntypedInputTensor(self, debugContext: str = "") -> str:
        """Adds an input to a subgraph, and leaves its type to the node that runs the subgraph."""
        return self._graph.add_untyped_input(debugContext)

    def addInputTensorFromParentGraph(self, tensorId: str) -> None:
        """Adds an input to a subgraph, with the id and type of an enclosing tensor."""
        self._graph.add_input_from_parent(tensorId)

    def addNodeAttribute(
        self, attributeName: str, attributeValue: object, nodeOutputNames: Iterable[str]
    ) -> None:
        """Gives a new attribute to the node that has these outputs."""
        value = _plain_attribute(attributeName, attributeValue)
        self._graph.add_attribute(_id_set(nodeOutputNames), attributeName, value)

    def removeNodeAttribute(self, attributeName: str, nodeOutputNames: Iterable[str]) -> None:
        self._graph.remove_attribute(_id_set(nodeOutputNames), attributeName)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Opset: ...

    def addInputTensor(self, *description: Any, **named: Any) -> str:
        """Adds an input, from `(tensorInfo, debugContext)` or `(dataType, shape, debugContext)`.

        A size of -1 leaves that axis open. An `InputSettings` is ignored.
        """
        given = [part for part in description if not isinstance(part, InputSettings)]
        named.pop("settings", None)
        if "tensorInfo" in named or (given and isinstance(given[0], TensorInfo)):
            return self._add_input(*given, **named)
        return self._add_input_of_type(*given, **named)

    def _add_input(
        self, tensorInfo: TensorInfo, debugContext: str = "", *, debugPrefix: str = ""
    ) -> str:
        dtype = np.dtype(tensorInfo.data_type_lcase())
        return self._graph.add_input(debugContext or debugPrefix, dtype, tensorInfo.shape())

    def _add_input_of_type(
        self, dataType: Any, shape: Sequence[SupportsIndex] | None = None, *name: str, **named: str
    ) -> str:
        return self._add_input(TensorInfo(dataType, shape), *name, **named)

    def addInitializedInputTensor(
        self, initVal: ArrayLike, debugContext: str = "", *, debugPrefix: str = ""
    ) -> str:
        """Adds a weight, with a copy of the array."""
        return self._graph.add_initializer(debugContext or debugPrefix, np.asarray(initVal))

    def addOutputTensor(self, outputName: str) -> None:
        self._graph.add_output(outputName)

    def reshape_const(
        self,
        aiOnnx: Opset,
        args: Sequence[str],
        shape: Sequence[SupportsIndex],
        debugContext: str = "",
    ) -> str:
        """Adds a Reshape to a constant shape."""
        sizes = aiOnnx.constant(np.array(shape, np.int64))
        return str(aiOnnx.reshape([*args, sizes], debugContext=debugContext))

    @contextlib.contextmanager
    def nameScope(self, name: str) -> Iterator[None]:
        """Prefixes the ids that are made inside it with `name/`."""
        self._graph.push_name_scope(name)
        try:
            yield
        finally:
            self._graph.pop_name_scope()

    def setGraphName(self, name: str) -> None:
        self._graph.set_graph_name(name)

    def getModelProto(self) -> bytes:
        """The model as the bytes of an ONNX file."""
        return self._graph.serialize()

    def saveModelProto(self, filename: str | os.PathLike[str]) -> None:
        self._graph.save(filename)

    def getTensorShape(self, id: str) -> list[int]:
        """The tensor's sizes, with -1 for any that is left to the call."""
        shape = self._graph.shape_of(id)
        if shape is None:
            raise Error(f'the shape of "{id}" is not known until the model is compiled')
        return shape

    def getTensorDtypeString(self, id: str) -> str:
        """NumPy's name of the tensor's element type."""
        dtype = self._graph.dtype_of(id)
        if dtype is None:
            raise Error(f'the type of "{id}" is not known until the model is compiled')
        return dtype

    def getInputTensorIds(self) -> list[str]:
        """The inputs, weights included."""
        return self._graph.input_ids()

    def getOutputTensorIds(self) -> list[str]:
        return self._graph.output_ids()

    def getValueTensorIds(self) -> list[str]:
        """The tensors that nodes compute."""
        return self._graph.value_ids()

    def getTrainableTensorIds(self) -> list[str]:
        """The floating-point weights."""
        weights = self._graph.initializer_ids()
        return [id for id in weights if (self._graph.dtype_of(id) or "").startswith("float")]

    def isInitializer(self, id: str) -> bool:
        return id in self._graph.initializer_ids()


def _opset_property(version: int) -> property:
    def operators(builder: Builder) -> Opset:
        return builder._use_opset(version)

    return property(operators, doc=f"The operators of opset {version}.")


for _version in range(6, _native.newest_opset() + 1):
    setattr(Builder, f"aiOnnxOpset{_version}", _opset_property(_version))
