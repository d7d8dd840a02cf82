"""Checks the cost model: each kernel's tiling against those that it found the next cheapest."""

import json
import re
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from . import workloads

RANKS = 8
TURNS = 2
SECONDS = 0.5
LEAST_SHARE = 0.02
"""Of its network's time. A smaller kernel gets too few samples."""
NOTABLE_LOSS = 0.1

Site = tuple[str, int]
"""A node, and which of its sums. Copies that pack come and go with the tiling."""


@dataclass(order=True)
class Timing:
    microseconds: float
    loops: str


def _profile(path: Path, flags: list[str]) -> tuple[dict[Site, Timing], float]:
    trace = path.with_suffix(".json")
    command = ["benday", "profile", str(path), f"--seconds={SECONDS}", f"--trace={trace}", *flags]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    events = json.loads(trace.read_text())["traceEvents"]
    seen: Counter[str] = Counter()
    sums = {}
    for event in events:
        if "sum" in (loops := event["args"]["loops"]):
            seen[event["name"]] += 1
            sums[event["name"], seen[event["name"]]] = Timing(event["dur"], loops.split(" ", 1)[1])
    return sums, sum(event["dur"] for event in events)


def _check(path: Path, flags: list[str]) -> None:
    ranks = [[*flags, f"--machine=tiling_rank={rank + 1}"] for rank in range(RANKS)]
    turns = [[_profile(path, each) for each in ranks] for _ in range(TURNS)]
    # Sites with the same loops at every rank are one kernel, in several layers.
    kernels: dict[tuple[str, ...], list[float]] = {}
    for site in turns[0][0][0]:
        best = [min(turn[rank][0][site] for turn in turns) for rank in range(RANKS)]
        times = kernels.setdefault(tuple(each.loops for each in best), [0.0] * RANKS)
        times[:] = [time + each.microseconds for time, each in zip(times, best, strict=True)]

    whole = min(turn[0][1] for turn in turns)
    judged = {loops: times for loops, times in kernels.items() if times[0] >= LEAST_SHARE * whole}
    lost = sum(times[0] - min(times) for times in judged.values())
    print(f"{path.stem}: {len(judged)} kernels, whose best tilings would save {lost / whole:.1%}")
    for loops, times in judged.items():
        if times[0] > (1 + NOTABLE_LOSS) * min(times) and loops[0] != (
            better := loops[times.index(min(times))]
        ):
            loss, share = times[0] / min(times) - 1, times[0] / whole
            print(
                f"  {loops[0]}, {share:.0%} of the time, loses {loss:.0%} to {better}", flush=True
            )


def report(folder: Path, size: float, pattern: str, changes: list[str]) -> None:
    for group, names in workloads.GROUPS.items():
        flags = [f"--machine={change}" for change in changes]
        if group == "train":
            flags += ["--loss=loss", "--optimizer=adam", "--learning-rate=0.001"]
        for name in filter(re.compile(pattern).search, names):
            workloads.export(name, folder, size)
            _check(folder / f"{name}.onnx", flags)
