"""`IOBinding`: the inputs and outputs of a run, named ahead of it."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from numpy.typing import NDArray

from ._description import NodeArg
from ._errors import InvalidArgument
from ._values import ElementType, OrtValue, array_at, content_of, require_cpu


class _Session(Protocol):
    def get_inputs(self) -> Iterable[NodeArg]: ...
    def get_overridable_initializers(self) -> Iterable[NodeArg]: ...


class IOBinding:
    """Holds its arrays without a copy, so a run sees what has been written to them since."""

    def __init__(self, session: _Session) -> None:
        inputs = *session.get_inputs(), *session.get_overridable_initializers()
        self._input_names = {argument.name for argument in inputs}
        self._inputs: dict[str, Any] = {}
        self._destinations: dict[str, NDArray[Any] | None] = {}
        self._results: dict[str, Any] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        if name not in self._input_names:
            raise InvalidArgument(
                f'there is no input "{name}" to bind; the inputs are {sorted(self._input_names)}'
            )
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, content_of(ortvalue))

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        require_cpu(device_type)
        self.bind_cpu_input(name, array_at(buffer_ptr, element_type, shape))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without a `buffer_ptr`, each run makes a new array for the output."""
        require_cpu(device_type)
        if buffer_ptr is None:
            self._destinations[name] = self._results[name] = None
        elif element_type is None or shape is None:
            raise ValueError(f'the buffer for "{name}" needs an element_type and a shape')
        else:
            self.bind_ortvalue_output(name, OrtValue(array_at(buffer_ptr, element_type, shape)))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._destinations[name] = self._results[name] = ortvalue.numpy()

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were first bound."""
        return [OrtValue(result) for result in self._results.values()]

    def copy_outputs_to_cpu(self) -> list[Any]:
        return copy.deepcopy(list(self._results.values()))

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._destinations.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """There is no device to wait for."""

    def synchronize_outputs(self) -> None:
        """There is no device to wait for."""
