"""Times the first `benday.compile` of a new process, with an empty cache and with a filled one.

Run it as `utils/env python utils/benchmark/cached_load.py`. The cache is a temporary one.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import workloads

PROGRAM = """
import sys, time, benday
start = time.perf_counter()
benday.compile(sys.argv[1])
print(time.perf_counter() - start)
"""


def milliseconds(model: Path) -> float:
    cache = {"BENDAY_CACHE_DIR": str(model.parent / "cache"), "BENDAY_CACHE_BYTES": ""}
    command = [sys.executable, "-c", PROGRAM, model]
    return 1e3 * float(subprocess.check_output(command, env=os.environ | cache))


if __name__ == "__main__":
    print(f"{'milliseconds':16}{'compiled':>10}{'cached':>10}")
    with tempfile.TemporaryDirectory() as folder:
        for name in [*workloads.GROUPS["small"], "resnet18"]:
            workloads.export(name, Path(folder))
            cold, *cached = (milliseconds(Path(folder, f"{name}.onnx")) for _ in range(6))
            print(f"{name:16}{cold:10.0f}{statistics.median(cached):10.1f}", flush=True)
