"""The host's copy of a PopART session's weights and optimizer state, under PopART's ids."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _native
from .._native import Error
from ._builder import TensorInfo
from ._dataflow import readable, reservedStepPrefix, writable

Arrays = dict[str, NDArray[Any]]

_MOMENTS = ("Accl___", "Accl1___", "Accl2___", "Accl3___")
# benday counts the steps once, under the bare prefix. PopART has a float32 count for each weight.
_STEP = reservedStepPrefix()


class HostWeights:
    """It starts from the model's initializers, and hands `stream` the optimizer state in those."""

    def __init__(self, file: _native.ModelFile, stream: _native.Trainer, are_constant: bool):
        self._stream = stream
        self._are_constant = are_constant
        self._arrays = _native.initializers(file)
        stored = {id: array for id, array in self._arrays.items() if _is_optimizer_state(id)}
        self._arrays |= self._running()
        if stored:
            self.take_from_model(stored)
            self.upload()

    def __contains__(self, id: str) -> bool:
        return id in self._arrays

    def info(self, id: str) -> TensorInfo:
        if id not in self._arrays:
            raise Error(f'there is no weight "{id}"; the weights are {list(self._arrays)}')
        return TensorInfo(self._arrays[id])

    def _running(self) -> Arrays:
        """What the compiled code can change, as it is now."""
        state = self._stream.state
        running = {id: x for id, x in state.items() if id in self or id.startswith(_MOMENTS)}
        if _STEP in state:
            weights = [id.removeprefix("Accl1___") for id in state if id.startswith("Accl1___")]
            running |= {_STEP + id: state[_STEP].astype(np.float32) for id in weights}
        return running

    def latest(self) -> Arrays:
        return self._arrays | self._running()

    def download(self) -> None:
        self._arrays = self.latest()

    def upload(self) -> None:
        state = {id: self._arrays[id] for id in self._running()}
        counts = {state.pop(id).item() for id in list(state) if id.startswith(_STEP)}
        # A weight that is new to a run has no count of its own to keep.
        if len(counts - {0}) > 1:
            raise Error(
                f"the weights have taken {sorted(counts)} steps, and benday keeps one count for "
                f'all; give every "{_STEP}" tensor the same value'
            )
        if counts:
            state[_STEP] = np.array(max(counts), np.float64)
        self._stream.set_state(state)

    def read_into(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        for id, array in arrays.items():
            writable(f'the array for the weight "{id}"', array, self.info(id))
        for id, array in arrays.items():
            array[...] = self._arrays[id].reshape(array.shape)

    def write(self, given: Mapping[str, ArrayLike]) -> None:
        arrays = {
            id: readable(f'the array for the weight "{id}"', array, self.info(id)).copy()
            for id, array in given.items()
        }
        running = self._running()
        for id, array in arrays.items():
            if id in running or np.array_equal(array, self._arrays[id], equal_nan=True):
                continue
            if array.dtype.kind != "f":
                raise Error(f'"{id}" is {array.dtype}, so it is compiled in; make it an input')
            if self._are_constant:
                raise Error(
                    f'the weight "{id}" is compiled in; set the option constantWeights to False'
                )
        self._arrays |= arrays

    def take_from_model(self, initializers: Arrays) -> None:
        """As `write`, but shapes must agree, and the optimizer's state may be of another type."""
        arrays = dict(initializers)
        for id, array in initializers.items():
            info = self.info(id)
            if list(array.shape) != info.shape():
                raise Error(
                    f'the model\'s "{id}" has the shape {list(array.shape)}, but the session needs '
                    f"{info.shape()}; give a model of the same network and optimizer"
                )
            if _is_optimizer_state(id):
                arrays[id] = array.astype(info.data_type_lcase())
        self.write(arrays)


def _is_optimizer_state(id: str) -> bool:
    return id.startswith((*_MOMENTS, _STEP))
