"""Finds the operators that are slow, by timing each alone against ONNX Runtime."""

import re
import statistics
import time
from functools import partial
from timeit import timeit

import numpy as np
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as errors

import benday

from .operator_cases import CASES
from .operator_graphs import build

LEAST_RATIO, MOST_COMPILE_SECONDS = 0.8, 3
CALLS_IN_A_TURN = 3


def _agree(ours: np.ndarray, theirs: np.ndarray) -> bool:
    share = 1e-2 if ours.dtype == np.float16 else 1e-3
    tolerance = share * np.abs(theirs.astype(float)).max(initial=0)
    return ours.shape == theirs.shape and np.allclose(ours, theirs, 0, tolerance)


def _race(name: str, rounds: int) -> tuple[float | None, bool]:
    """Prints a row. Returns its ratio, if ONNX Runtime can run it, and whether the two agree."""
    graph = build(*CASES[name])
    start = time.perf_counter()
    model = benday.compile(graph.source, shapes=graph.shapes)
    ours = model.run(graph.feeds)
    compiling = time.perf_counter() - start
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        session = onnxruntime.InferenceSession(graph.source, options)
    except errors.NotImplemented:
        print(f"{name:64}ONNX Runtime lacks it")
        return None, True
    agrees = "Random" in name or all(map(_agree, ours, session.run(None, graph.feeds)))

    calls = partial(model.run, graph.feeds), partial(session.run, None, graph.feeds)
    turns = [
        [min(timeit(call, number=1) for _ in range(CALLS_IN_A_TURN)) for call in calls]
        for _ in range(rounds)
    ]
    own, peer = np.min(turns, axis=0) * 1e6
    faults = {
        "SLOW": peer / own < LEAST_RATIO,
        "COMPILE": compiling > MOST_COMPILE_SECONDS,
        "DIFFERS": not agrees,
    }
    cells = f"{name:64}{own:10.0f}{peer:14.0f}{peer / own:8.2f}{compiling:12.2f}"
    print(cells, *(word for word, holds in faults.items() if holds), flush=True)
    return peer / own, agrees


def report(pattern: str, rounds: int) -> int:
    """Returns how many results differ from ONNX Runtime's."""
    print(f"{'microseconds':64}{'benday':>10}{'ONNX Runtime':>14}{'ratio':>8}{'compile, s':>12}")
    results = {name: _race(name, rounds) for name in CASES if re.search(pattern, name)}
    if ratios := {name: ratio for name, (ratio, _) in results.items() if ratio}:
        worst = min(ratios, key=ratios.__getitem__)
        mean = statistics.geometric_mean(ratios.values())
        print(
            f"operators ({len(ratios)}): geometric mean {mean:.2f}, "
            f"worst {ratios[worst]:.2f} ({worst}), "
            f"{sum(ratio < LEAST_RATIO for ratio in ratios.values())} below {LEAST_RATIO}\n"
        )
    return sum(not agrees for _, agrees in results.values())
