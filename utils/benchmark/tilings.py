"""Checks the cost model: each kernel's tiling against those that it found the next cheapest."""

import json
import re
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from . import workloads

RANKS = 8
TURNS, RETRIALS = 2, 5
SECONDS = 0.25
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


Profile = tuple[dict[Site, Timing], float]


def _least(profiles: list[Profile], sites: list[Site]) -> float:
    return sum(min(sums[site].microseconds for sums, _ in profiles) for site in sites)


def _race(path: Path, flags: list[str], ranks: list[int], turns: int) -> dict[int, list[Profile]]:
    profiles: dict[int, list[Profile]] = {rank: [] for rank in ranks}
    for rank in ranks * turns:
        profiles[rank].append(_profile(path, [*flags, f"--machine=tiling_rank={rank + 1}"]))
    return profiles


def _check(path: Path, flags: list[str]) -> None:
    first = _race(path, flags, list(range(RANKS)), TURNS)
    whole = min(time for _, time in first[0])
    # Sites with the same loops at every rank are one kernel, in several layers.
    kernels: dict[tuple[str, ...], list[Site]] = {}
    for site in first[0][0][0]:
        kernels.setdefault(tuple(each[0][0][site].loops for each in first.values()), []).append(
            site
        )
    rivals = {}
    for loops, sites in kernels.items():
        times = [_least(each, sites) for each in first.values()]
        if times[0] >= LEAST_SHARE * whole:
            rivals[loops] = loops.index(loops[times.index(min(times))])

    # The fastest of several is partly the luckiest, so only a new race counts.
    second = _race(path, flags, sorted({0, *rivals.values()}), RETRIALS)
    lost, lines = 0.0, []
    for loops, rival in rivals.items():
        own, other = (_least(second[rank], kernels[loops]) for rank in (0, rival))
        lost += max(own - other, 0)
        if (loss := own / other - 1) > NOTABLE_LOSS:
            lines += [
                f"  {loops[0]}, {own / whole:.0%} of the time, loses {loss:.0%} to {loops[rival]}"
            ]
    summary = (
        f"{path.stem}: {len(rivals)} kernels, whose best tilings would save {lost / whole:.1%}"
    )
    print(summary, *lines, sep="\n", flush=True)


def report(folder: Path, size: float, pattern: str, changes: list[str]) -> None:
    for group, names in workloads.GROUPS.items():
        flags = [f"--machine={change}" for change in changes]
        if group == "train":
            flags += ["--loss=loss", "--optimizer=adam", "--learning-rate=0.001"]
        for name in filter(re.compile(pattern).search, names):
            workloads.export(name, folder, size)
            _check(folder / f"{name}.onnx", flags)
