"""The trainer."""

from . import _native
from ._fitting import Fitting


class Trainer(_native.Trainer, Fitting):
    """A call is one training step, and returns the outputs from before the update."""

    __module__ = "benday"

    def _of_file(self, file: _native.ModelFile) -> "Trainer":
        """A new one with the same options."""
        return Trainer(_native.compile(file, self._options()))
