"""The functions of the module, which tell of the process and set it up."""

import enum
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .. import _native
from ._options import SessionOptions

__all__ = [
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtMemType",
    "OrtMemoryInfo",
    "create_and_register_allocator",
    "create_and_register_allocator_v2",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "has_collective_ops",
    "preload_dlls",
    "print_debug_info",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
]

API_VERSION = "1.26.0"
"""The release of ONNX Runtime whose interface this follows."""

PROVIDER = "CPUExecutionProvider"

Providers = Sequence[str | tuple[str, Mapping[Any, Any]]]


@dataclass
class _Defaults:
    threads: int = 0
    seed: int = 0


defaults = _Defaults()


def thread_count(options: SessionOptions) -> int:
    count = options.intra_op_num_threads if options.use_per_session_threads else defaults.threads
    cores = len(os.sched_getaffinity(0))
    return min(count, cores) if count > 0 else cores


def warn_of_other_providers(providers: Providers | None) -> None:
    if isinstance(providers, str):
        providers = [providers]
    for provider in providers or []:
        name = provider if isinstance(provider, str) else provider[0]
        if name != PROVIDER:
            warnings.warn(f'benday has no provider "{name}", so it runs on the CPU', stacklevel=3)


def get_available_providers() -> list[str]:
    return [PROVIDER]


def get_all_providers() -> list[str]:
    return [PROVIDER]


def get_device() -> str:
    return "CPU"


def get_version_string() -> str:
    return API_VERSION


def get_build_info() -> str:
    return f"benday {_native.__version__}, with the interface of ONNX Runtime {API_VERSION}"


def print_debug_info() -> None:
    print(get_build_info())


def has_collective_ops() -> bool:
    return False


def set_seed(seed: int, /) -> None:
    """Starts the random numbers of the sessions that are made from now on."""
    defaults.seed = seed % 2**64


def set_global_thread_pool_sizes(
    intra_op_num_threads: int = 0, inter_op_num_threads: int = 0
) -> None:
    """For the sessions whose options turn `use_per_session_threads` off."""
    defaults.threads = intra_op_num_threads


class OrtAllocatorType(enum.IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(enum.IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


@dataclass
class OrtMemoryInfo:
    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType


class OrtArenaCfg:
    def __init__(self, *settings: object) -> None:
        """benday plans its memory as it compiles, so there is no arena to set up."""


def _ignore(*arguments: object, **keywords: object) -> None:
    """Sets up what benday does not have: a logger, telemetry, allocators or a GPU's libraries."""


create_and_register_allocator = create_and_register_allocator_v2 = preload_dlls = _ignore
disable_telemetry_events = enable_telemetry_events = _ignore
set_default_logger_severity = set_default_logger_verbosity = _ignore
