"""From the names and values of a run to the call of a compiled model."""

import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from .. import _native
from .._arguments import make_options
from .._native import Error
from ._description import Description
from ._errors import InvalidArgument, MissingInput, RunFailure
from ._values import content_of

Feed = Mapping[str, Any]


def picker(keys: Sequence[Any]) -> Callable[[Any], tuple[Any, ...]]:
    """As `itemgetter`, but it gives a tuple for any number of keys."""
    if len(keys) == 1:
        key = keys[0]
        return lambda values: (values[key],)
    return itemgetter(*keys) if keys else lambda values: ()


class Route(NamedTuple):
    """A model, and how to get its arguments from a feed that has just those."""

    model: _native.Model
    input_count: int
    pick_inputs: Callable[[Feed], tuple[Any, ...]]


class _Loosened(NamedTuple):
    """The inputs that a run takes more loosely than `benday.compile` would."""

    fed_initializers: frozenset[str] = frozenset()
    shaped_scalars: frozenset[str] = frozenset()
    """ONNX Runtime checks no shape against a declared scalar, and programs rely on that."""


class Runner:
    """Initializers are compiled in, so each set of them that a run feeds gets a model."""

    def __init__(
        self, file: _native.ModelFile, description: Description, threads: int, seed: int
    ) -> None:
        self._file, self._description = file, description
        self._threads, self._seed = threads, seed
        self._inputs = description.required | description.overridable
        self._scalars = [name for name, value in self._inputs.items() if value.shape == []]
        self._routes: dict[_Loosened, tuple[Route, dict[str, Any]]] = {}
        self._lock = threading.Lock()
        self._keys = {i: y.keys for i, y in enumerate(description.outputs) if y.keys}
        self.output_names = [sys.intern(output.name) for output in description.outputs]
        self.positions = {name: index for index, name in enumerate(self.output_names)}
        self.gives_maps = bool(self._keys)
        self.latest, _ = self._route_for(_Loosened())

    def run(self, names: Sequence[str], feed: Feed, destinations: Feed) -> list[Any]:
        """The named outputs. Those with one of `destinations` are written into it."""
        positions = self._positions_of(names)
        self._check_names(feed)
        feed = {name: content_of(value) for name, value in feed.items()}
        loosened = _Loosened(
            frozenset(feed.keys() & self._description.overridable.keys()),
            frozenset(name for name in self._scalars if np.ndim(feed.get(name, 0)) > 0),
        )
        try:
            route, types = self._route_for(loosened)
            self.latest = route
            _check_types(feed, types)
            out: list[Any] = [None] * len(self.output_names)
            for name, array in destinations.items():
                out[self.positions[name]] = array
            values: list[Any] = [feed.get(name) for name in types]
            results: list[Any] = route.model(*values, out=out)
        except InvalidArgument:
            raise
        except Error as error:
            raise RunFailure(*error.args) from None
        for index, keys in self._keys.items():
            rows = results[index].reshape(-1, len(keys)).tolist()
            results[index] = [dict(zip(keys, row, strict=True)) for row in rows]
        return [results[index] for index in positions]

    def _positions_of(self, names: Sequence[str]) -> list[int]:
        if isinstance(names, str):
            raise TypeError(f"the outputs' names come in a list, as [{names!r}]")
        for name in names:
            if name not in self.positions:
                raise InvalidArgument(
                    f'there is no output "{name}"; the outputs are {self.output_names}'
                )
        return [self.positions[name] for name in names]

    def _check_names(self, feed: Feed) -> None:
        for name, value in self._description.required.items():
            if name not in feed and not value.type.startswith("optional"):
                raise MissingInput(f'the input "{name}" is missing; the feed has {list(feed)}')
        for name, value in feed.items():
            if name not in self._inputs and value is not None:
                raise InvalidArgument(
                    f'there is no input "{name}"; the inputs are {list(self._description.required)}'
                )

    def _route_for(self, loosened: _Loosened) -> tuple[Route, dict[str, Any]]:
        """With the type of each of the model's inputs, in their order."""
        if loosened not in self._routes:
            with self._lock:
                if loosened not in self._routes:
                    model = self._compile(loosened)
                    types = {sys.intern(port.name): port.dtype for port in model.inputs}
                    self._routes[loosened] = Route(model, len(types), picker(list(types))), types
        return self._routes[loosened]

    def _compile(self, loosened: _Loosened) -> _native.Model:
        file = _native.with_looser_inputs(self._file, *loosened) if any(loosened) else self._file
        fed = {name: self._inputs[name] for name in loosened.fed_initializers}
        shapes = self._description.fixed_shapes(self._description.required | fed)
        options = make_options(file, shapes, threads=self._threads, seed=self._seed)
        return _native.compile(file, options)


def _check_types(feed: Feed, types: Mapping[str, Any]) -> None:
    """ONNX Runtime converts lists, but no array."""
    for name, dtype in types.items():
        if isinstance(value := feed.get(name), np.ndarray) and value.dtype != dtype:
            raise InvalidArgument(
                f'the input "{name}" is {value.dtype}, but the model takes {dtype}; convert it'
            )
