"""Times calls against each other, and the machine against itself."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from timeit import Timer

BURST_SECONDS = 0.02


def measure_peak(folder: Path) -> float:
    """One core's float32 FLOP/s."""
    program = folder / "peak"
    flags = ["-O2", "-march=native", "-ffp-contract=fast"]
    source = Path(__file__).with_name("peak.c")
    subprocess.run([os.environ["CC"], *flags, source, "-o", program], check=True)
    return float(subprocess.check_output([program]))


def _await_idle_threads() -> None:
    """Pools spin for a while after their work, which would slow whoever is timed next."""
    nap = 0.02
    for _ in range(100):
        before = time.process_time()
        time.sleep(nap)
        if time.process_time() - before < nap / 4:
            return
    raise RuntimeError("some thread never stops spinning, so the times would not be fair")


def _burst_length(timer: Timer) -> int:
    """How many calls fill a burst. This also warms them up."""
    timer.timeit(2)
    calls = 1
    while timer.timeit(calls) < BURST_SECONDS:
        calls *= 2
    return calls


def time_interleaved(
    calls: Sequence[Callable[[], object]], rounds: int, threads: int
) -> list[float]:
    """The median seconds of each call. They take turns, so a slow spell falls on all alike."""
    timers = [Timer(call) for call in calls]
    lengths = [_burst_length(timer) for timer in timers]
    samples: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for timer, length, times in zip(timers, lengths, samples, strict=True):
            if threads > 1:
                _await_idle_threads()
            timer.timeit(1 + length // 8)  # Refills the caches and wakes the threads.
            times.append(timer.timeit(length) / length)
    return [statistics.median(times) for times in samples]
