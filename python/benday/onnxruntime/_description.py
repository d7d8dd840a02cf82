"""What a session tells of its model: the inputs, the outputs and the metadata."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import zip_longest

from .. import _native
from .._arguments import make_options
from .._arrays import Axis
from .._native import Error
from ._options import SessionOptions

_TypeAndShape = tuple[str, list[Axis]]

# Before this version of the format, every initializer had to be listed as an input.
_FIRST_IR_WITH_DEFAULTS = 4
_NO_MODEL_VERSION = 2**63 - 1


class NodeArg:
    """An input or output. An axis is a size, a name or None. An open rank gives no axes."""

    def __init__(self, name: str, describe: Callable[[], _TypeAndShape]) -> None:
        self.name = sys.intern(name)  # A run then compares names by their addresses.
        self._describe = describe

    @property
    def type(self) -> str:
        return self._describe()[0]

    @property
    def shape(self) -> list[Axis]:
        return self._describe()[1]

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"


@dataclass
class ModelMetadata:
    producer_name: str
    domain: str
    description: str
    graph_name: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class Description:
    """The file's declarations, with the sizes that the options fix."""

    def __init__(self, file: _native.ModelFile, options: SessionOptions) -> None:
        self._file = file
        self._sizes_by_name = dict(options._sizes_by_name)
        self._sizes_by_denotation = dict(options._sizes_by_denotation)
        declared = _native.Declarations(file)
        allows_defaults = declared.ir_version >= _FIRST_IR_WITH_DEFAULTS
        self.required = {x.name: x for x in declared.inputs if not x.has_default}
        self.overridable = {x.name: x for x in declared.inputs if x.has_default and allows_defaults}
        self.outputs = declared.outputs
        version = _NO_MODEL_VERSION if declared.model_version is None else declared.model_version
        self.metadata = ModelMetadata(*declared.texts(), version, declared.metadata())

    def input_args(self, inputs: dict[str, _native.DeclaredValue]) -> list[NodeArg]:
        return [NodeArg(name, partial(self._as_declared, x)) for name, x in inputs.items()]

    def output_args(self) -> list[NodeArg]:
        return [NodeArg(y.name, partial(self._of_output, i)) for i, y in enumerate(self.outputs)]

    def fixed_shapes(self, inputs: dict[str, _native.DeclaredValue]) -> dict[str, list[Axis]]:
        """The `shapes` for a compile: of those inputs in which the options fix an open axis."""
        return {
            name: [self._size_of(axis) for axis in value.shape]
            for name, value in inputs.items()
            if value.shape and any(self._size_of(axis) != axis.size for axis in value.shape)
        }

    def _size_of(self, axis: _native.DeclaredAxis) -> int | None:
        if axis.size is not None:
            return axis.size
        by_denotation = self._sizes_by_denotation.get(axis.denotation.lower())
        return self._sizes_by_name.get(axis.name, by_denotation)

    def _as_declared(self, value: _native.DeclaredValue) -> _TypeAndShape:
        sizes = [(self._size_of(axis), axis.name or None) for axis in value.shape or []]
        return value.type, [name if size is None else size for size, name in sizes]

    def _of_output(self, index: int) -> _TypeAndShape:
        """What the file leaves open comes from the graph. Only that costs an import."""
        output = self.outputs[index]
        kind, shape = self._as_declared(output)
        is_whole = kind and output.shape is not None and all(isinstance(n, int) for n in shape)
        if is_whole or (kind and not kind.startswith("tensor")) or not self._imported:
            return kind, shape
        imported_kind, imported = self._imported[index]
        if output.shape is not None and len(shape) != len(imported):
            return kind, shape
        names = {axis.name for value in self.required.values() for axis in value.shape or []}
        return kind or imported_kind, [
            found if isinstance(found, int) or (given is None and found in names) else given
            for given, found in zip_longest(shape, imported)
        ]

    @cached_property
    def _imported(self) -> list[_TypeAndShape]:
        try:
            options = make_options(self._file, self.fixed_shapes(self.required))
            return _native.imported_outputs(self._file, options)
        except Error:  # The graph needs the sizes or values of a call.
            return []
