"""The options of a session and of a run. Most only tune ONNX Runtime, and change nothing here."""

import enum
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .._native import Error
from ._errors import InvalidArgument
from ._values import OrtValue


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class OrtExecutionProviderDevicePolicy(enum.IntEnum):
    DEFAULT = 0
    PREFER_CPU = 1
    PREFER_NPU = 2
    PREFER_GPU = 3
    MAX_PERFORMANCE = 4
    MAX_EFFICIENCY = 5
    MIN_OVERALL_POWER = 6


def _entry(entries: Mapping[str, str], key: str) -> str:
    if key not in entries:
        raise Error(f'the options have no entry "{key}"; add it first')
    return entries[key]


# With slots, a misspelt option is refused, as it is by ONNX Runtime.
@dataclass(slots=True, eq=False, kw_only=True, weakref_slot=True)
class SessionOptions:
    intra_op_num_threads: int = 0
    """The threads that work on one run. 0 stands for one on each core."""
    use_per_session_threads: bool = True
    optimized_model_filepath: str | os.PathLike[str] = ""
    """Gets a copy of the model, from which a later session can start."""
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"

    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    _entries: dict[str, str] = field(default_factory=dict, repr=False)
    _sizes_by_name: dict[str, int] = field(default_factory=dict, repr=False)
    _sizes_by_denotation: dict[str, int] = field(default_factory=dict, repr=False)
    _initializers: dict[str, OrtValue] = field(default_factory=dict, repr=False)
    _has_providers: bool = field(default=False, repr=False)

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str, /) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        self._sizes_by_name[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int, /) -> None:
        self._sizes_by_denotation[denotation.lower()] = size

    def add_initializer(self, name: str, value: OrtValue, /) -> None:
        """Replaces the data of the model's initializer of that name."""
        if name in self._initializers:
            raise InvalidArgument(f'the options already have an initializer "{name}"')
        self._initializers[name] = value

    def add_external_initializers(
        self, names: Sequence[str], values: Sequence[OrtValue], /
    ) -> None:
        for name, value in zip(names, values, strict=True):
            self.add_initializer(name, value)

    def add_provider(self, name: str, options: Mapping[str, str], /) -> None:
        self._has_providers = True

    def set_provider_selection_policy(self, policy: OrtExecutionProviderDevicePolicy, /) -> None:
        self._has_providers = True

    def has_providers(self) -> bool:
        return self._has_providers

    def register_custom_ops_library(self, path: str, /) -> None:
        """The library is not loaded. A model that needs it is refused by its operators' names."""


@dataclass(slots=True, eq=False, kw_only=True, weakref_slot=True)
class RunOptions:
    terminate: bool = False
    """Makes runs fail from now on. One that has begun goes on to its end."""
    only_execute_path_to_fetches: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    _entries: dict[str, str] = field(default_factory=dict, repr=False)

    def add_run_config_entry(self, key: str, value: str, /) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str, /) -> str:
        return _entry(self._entries, key)
