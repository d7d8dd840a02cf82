"""Traffic whose sizes change with each call, and what leaving sizes to run time costs."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import benday

from . import downloads, varying_workloads
from .accuracy import REAL_MODEL_TOLERANCE, TOLERANCE, assert_close
from .contests import Contest, open_onnxruntime
from .timing import time_interleaved

NAMES = list(varying_workloads.catalogue())
CALLS = 24


def _series(path: Path, feeds: list[downloads.Feeds], threads: int, tolerance: float) -> Contest:
    """One call of the contest is all of `feeds`. benday gets no hints."""
    session = open_onnxruntime(path, threads)
    start = time.perf_counter()
    model = benday.compile(path, threads=threads)
    results = [model.run(feed) for feed in feeds]
    seconds = time.perf_counter() - start
    for feed, outputs in zip(feeds, results, strict=True):
        assert_close(outputs, session.run(None, feed), tolerance)

    def serve(run: Callable[[dict[str, np.ndarray]], object]) -> None:
        for feed in feeds:
            run(feed)

    peers = {"ONNX Runtime": [partial(serve, partial(session.run, None))]}
    return Contest(partial(serve, model.run), peers, seconds, None, model.compilations)


def contest(name: str, folder: Path, size: float, threads: int) -> Contest:
    work = varying_workloads.export(name, folder, size)
    feeds = [dict(zip(work.inputs, arrays, strict=True)) for arrays in work.traffic(CALLS)]
    return _series(folder / f"{name}.onnx", feeds, threads, TOLERANCE)


def downloaded_contest(name: str, threads: int) -> Contest:
    return _series(*downloads.CATALOGUE[name](), threads, REAL_MODEL_TOLERANCE)


def _timed_compile(
    path: Path, arrays: list[np.ndarray], **options: object
) -> tuple[benday.Model, float]:
    """With the first call, for which a compile may wait, less the time of a later one."""
    start = time.perf_counter()
    model = benday.compile(path, **options)
    model(*arrays)
    first = time.perf_counter()
    model(*arrays)
    return model, first - start - (time.perf_counter() - first)


def report_open_sizes(
    folder: Path, size: float, rounds: int, print_row: Callable[..., None]
) -> None:
    """Code for fixed sizes against one compile whose bounds are the greatest sizes."""
    print_row("microseconds", "sizes", "fixed", "open", "fixed/open", "compile, x")
    ratios = []
    for name in NAMES:
        work = varying_workloads.export(name, folder, size)
        if not work.ranges:
            continue
        path = folder / f"{name}.onnx"
        bounds = {key: high for key, (_, high) in work.ranges.items()}
        greatest = work.arrays(bounds, np.random.default_rng(0))
        general, open_seconds = _timed_compile(path, greatest, bounds=bounds)
        for share in 0.25, 0.6, 1:
            sizes = {
                key: round(low * (high / low) ** share) for key, (low, high) in work.ranges.items()
            }
            arrays = work.arrays(sizes, np.random.default_rng(0))
            shapes = {key: array.shape for key, array in zip(work.inputs, arrays, strict=True)}
            special, seconds = _timed_compile(path, arrays, shapes=shapes)
            assert_close(general(*arrays), special(*arrays))
            calls = [partial(special, *arrays), partial(general, *arrays)]
            fixed, left_open = time_interleaved(calls, rounds, 1)
            ratios.append(fixed / left_open)
            print_row(
                name,
                "x".join(map(str, sizes.values())),
                f"{fixed * 1e6:,.1f}",
                f"{left_open * 1e6:,.1f}",
                f"{ratios[-1]:.2f}",
                f"{open_seconds / seconds:.2f}",
            )
    mean = statistics.geometric_mean(ratios)
    print(f"open-sizes: geometric mean {mean:.2f}, worst {min(ratios):.2f}\n")
