"""The trace that `enable_profiling` asks for, in the JSON of Chrome's viewer."""

import json
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class Profile:
    """An event for each run. There is none for a node, since the code has no nodes."""

    def __init__(self, prefix: str) -> None:
        self.start_ns = time.time_ns()
        self._path = f"{prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}.json"
        self._events: list[dict[str, object]] = []

    def _microseconds(self) -> int:
        return (time.time_ns() - self.start_ns) // 1000

    @contextmanager
    def of_run(self) -> Iterator[None]:
        start = self._microseconds()
        yield
        self._events.append(
            {
                "cat": "Session",
                "name": "model_run",
                "ph": "X",
                "pid": os.getpid(),
                "tid": threading.get_native_id(),
                "ts": start,
                "dur": self._microseconds() - start,
                "args": {},
            }
        )

    def write(self) -> str:
        Path(self._path).write_text(json.dumps(self._events))
        return self._path
