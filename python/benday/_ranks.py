"""Training on several MPI ranks, each with its own batches."""

import hashlib
import threading
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NoReturn, Protocol, runtime_checkable

from numpy.typing import NDArray

from . import _native
from ._arrays import ArrayIn, Destinations
from ._native import Error
from ._trainer import Trainer

Arrays = list[NDArray[Any]]


@runtime_checkable
class Communicator(Protocol):
    """What benday uses of `mpi4py.MPI.Comm`, so that it need not import mpi4py."""

    def Get_rank(self) -> int: ...
    def Get_size(self) -> int: ...
    def Allreduce(self, sendbuf: Any, recvbuf: Any, /) -> None: ...
    def allgather(self, sendobj: Any, /) -> list[Any]: ...


def _require_equal_weights(file: _native.ModelFile, comm: Communicator) -> None:
    digest = hashlib.sha256()
    for array in file.stored_floats():
        digest.update(array.tobytes())
    if len(set(comm.allgather(digest.digest()))) > 1:
        raise Error("the ranks' models have different weights; give every rank the same file")


class RankTrainer(Trainer):
    """A step applies the mean of all ranks' gradients. Its outputs are this rank's own."""

    def __init__(self, file: _native.ModelFile, options: _native.Options, comm: Communicator):
        if not isinstance(comm, Communicator):
            raise Error(f"comm takes a communicator of mpi4py, as MPI.COMM_WORLD, not {comm!r}")
        from mpi4py import MPI

        _require_equal_weights(file, comm)
        options.set_ranks(comm.Get_rank(), comm.Get_size())
        super().__init__(_native.compile(file, options))
        self._comm = comm
        self._add_up = partial(comm.Allreduce, MPI.IN_PLACE)
        self._has_started = False
        self._lock = threading.Lock()

    def __call__(self, *inputs: ArrayIn, out: Destinations = None) -> Arrays:
        return self._step(partial(super().__call__, *inputs, out=out))

    def run(self, inputs: Mapping[str, ArrayIn], *, out: Destinations = None) -> Arrays:
        return self._step(partial(super().run, inputs, out=out))

    def _of_file(self, file: _native.ModelFile) -> Trainer:
        return RankTrainer(file, self._options(), self._comm)

    def __reduce__(self) -> NoReturn:
        raise Error("a trainer with comm= belongs to its process; use save_checkpoint")

    def _step(self, find_gradients: Callable[[], Arrays]) -> Arrays:
        with self._lock:
            try:
                outputs = find_gradients()
            except Error:
                self._exchange(is_refused=True)  # Or else the others would wait for ever.
                raise
            if not self._exchange(is_refused=False):
                raise Error("another rank has refused its batch, so no weight has changed")
            self._update()
            return outputs

    def _exchange(self, is_refused: bool) -> bool:
        """Adds up the gradients, and tells whether every rank had some."""
        # A rank that is refused before its first compile has no buffer to take part with.
        if not self._has_started and any(self._comm.allgather(is_refused)):
            return False
        self._has_started = True
        buffer = self._exchanged()
        buffer[0] = is_refused
        self._add_up(buffer)
        return bool(buffer[0] == 0)
