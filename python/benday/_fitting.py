"""A trainer's loop over data."""

import math
import os
import shutil
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from numbers import Integral
from typing import Any

from numpy.typing import ArrayLike

from ._arrays import as_array
from ._native import Error

Batch = Sequence[ArrayLike] | Mapping[str, ArrayLike]
"""The inputs of one step, in order or by name."""


class _StatusLine:
    """A line of standard error that is drawn over and over. Off a terminal it stays empty."""

    _PAUSE_SECONDS = 0.1

    def __init__(self) -> None:
        self._is_on = bool(sys.stderr and sys.stderr.isatty()) and os.getenv("TERM") != "dumb"
        self._drawn_at = -math.inf

    def is_due(self) -> bool:
        return self._is_on and time.monotonic() - self._drawn_at > self._PAUSE_SECONDS

    def draw(self, text: str, end: str = "") -> None:
        if self._is_on:
            width = shutil.get_terminal_size().columns - 1
            print(f"\r{text[:width]}\033[K", end=end, file=sys.stderr, flush=True)
            self._drawn_at = time.monotonic()


def _require_count(name: str, value: object) -> None:
    if not isinstance(value, Integral) or int(value) < 1:
        raise Error(f"{name} takes a count of at least 1, not {value!r}")


def _cut_into_batches(data: object, batch_size: int) -> list[Batch]:
    _require_count("batch_size", batch_size)
    if not isinstance(data, Mapping | tuple | list):
        raise Error("with batch_size, fit takes a tuple or a dict of one array for each input")
    given = data.values() if isinstance(data, Mapping) else data
    arrays = [x if hasattr(x, "shape") else as_array(x, "a part of the data") for x in given]
    lengths = {tuple(array.shape[:1]) for array in arrays}
    if len(lengths) != 1 or () in lengths:
        shapes = ", ".join(str(tuple(array.shape)) for array in arrays)
        raise Error(
            f"batch_size cuts the first axis, which the arrays must share, but are {shapes}"
        )
    batches: list[Batch] = []
    for start in range(0, len(arrays[0]), batch_size):
        parts = [array[start : start + batch_size] for array in arrays]
        batches.append(dict(zip(data, parts, strict=True)) if isinstance(data, Mapping) else parts)
    return batches


def _batches_of(data: object, epochs: int, batch_size: int | None) -> Iterable[object]:
    batches = data if batch_size is None else _cut_into_batches(data, batch_size)
    if not isinstance(batches, Iterable):
        raise Error(f"fit takes a list of batches, not {type(data).__name__}")
    if epochs > 1 and isinstance(batches, Iterator):
        raise Error("an iterator lasts for one epoch; give fit a list, or a DataLoader")
    return batches


class History(list[float]):
    """For each epoch, the mean of its steps' losses."""

    def __init__(self) -> None:
        self.validation: list[float] = []
        """After each epoch, the mean of the validation batches' losses, if `fit` was given any."""


class Fitting:
    """`fit`, for a class that has a trainer's other members."""

    def fit(
        self: Any,
        data: Iterable[Batch] | Batch,
        epochs: int = 1,
        batch_size: int | None = None,
        *,
        validation: Iterable[Batch] | Batch | None = None,
    ) -> History:
        """Takes a step for each batch of `data`, `epochs` times over. A terminal shows progress.

        Args:
            data: Batches, such as a list or a `DataLoader`. Each is a tuple of the inputs, or a
                dict of them. With `batch_size` it is one such batch, which holds all examples.
            batch_size: Cuts `data` along its first axis, in order.
            validation: More data in the same form, to `evaluate` after each epoch.

        Returns:
            For each epoch, the mean of its steps' losses. With `skip_non_finite`, that is of the
            finite ones. Its member `validation` lists the mean losses on that data.
        """
        _require_count("epochs", epochs)
        batches = _batches_of(data, epochs, batch_size)
        held_out = None if validation is None else _batches_of(validation, epochs, batch_size)
        position = self._position_of_loss()
        of_steps = f"/{len(batches)}" if isinstance(batches, Sized) else ""
        line = _StatusLine()
        skips = self._skips_non_finite()

        def mean(total: float, count: int) -> float:
            return total / count if count else math.nan

        def status(epoch: int, steps: int, loss: float) -> str:
            return f"epoch {epoch}/{epochs}, step {steps}{of_steps}: loss {loss:.4g}"

        means = History()
        for epoch in range(1, epochs + 1):
            total, counted, steps = 0.0, 0, 0
            for steps, batch in enumerate(batches, 1):
                loss = self._step_on(batch)[position].item()
                if math.isfinite(loss) or not skips:
                    total, counted = total + loss, counted + 1
                if line.is_due():
                    line.draw(status(epoch, steps, mean(total, counted)))
            if steps == 0:
                raise Error("the data for fit has no batches")
            means.append(mean(total, counted))
            report = status(epoch, steps, means[-1])
            if held_out is not None:
                losses = [self.evaluate(*self._in_order(b))[position].item() for b in held_out]
                if not losses:
                    raise Error("the validation data for fit has no batches")
                means.validation.append(mean(sum(losses), len(losses)))
                report += f", validation {means.validation[-1]:.4g}"
            line.draw(report, end="\n")
        return means

    def _step_on(self: Any, batch: object) -> Any:
        return self.run(batch) if isinstance(batch, Mapping) else self(*self._in_order(batch))

    def _in_order(self: Any, batch: object) -> Sequence[ArrayLike]:
        if isinstance(batch, tuple | list):
            return batch
        if not isinstance(batch, Mapping):
            raise Error(
                f"a batch is a tuple or a dict of the inputs, not {type(batch).__name__}; "
                "to have whole arrays cut into batches, give batch_size="
            )
        names = [port.name for port in self.inputs]
        if set(batch) != set(names):
            raise Error(f"a batch has the inputs {names}, not {list(batch)}")
        return [batch[name] for name in names]

    def _position_of_loss(self: Any) -> int:
        if self._has_target():
            return 0
        loss, names = self._loss(), [output.name for output in self.outputs]
        if loss not in names:
            raise Error(f'fit reports the loss "{loss}", which is no output; add it to outputs=')
        return names.index(loss)
