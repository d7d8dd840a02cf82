"""What a run through `benday.onnxruntime` adds to the plain call of the same compiled model."""

from collections.abc import Callable
from timeit import Timer

import numpy as np
import onnx
import onnxruntime

import benday.onnxruntime

TURN_CALLS = 200
TURNS_IN_A_ROUND = 100


def _negations(count: int) -> bytes:
    """A model with next to no arithmetic, and with `count` inputs and outputs."""
    inputs, outputs = (", ".join(f"float[4] {x}{i}" for i in range(count)) for x in "xy")
    nodes = " ".join(f"y{i} = Neg(x{i})" for i in range(count))
    header = '<ir_version: 8, opset_import: ["": 17]>'
    model = onnx.parser.parse_model(f"{header} g ({inputs}) => ({outputs}) {{ {nodes} }}")
    return model.SerializeToString()


def _least_microseconds(statements: list[str], scope: dict[str, object], rounds: int) -> np.ndarray:
    """They take short turns, and the fastest of each counts, so other work does not."""
    timers = [Timer(statement, globals=scope) for statement in statements]
    turns = [[t.timeit(TURN_CALLS) for t in timers] for _ in range(rounds * TURNS_IN_A_ROUND)]
    return np.min(turns, axis=0) / TURN_CALLS * 1e6


def report(rounds: int, print_row: Callable[..., None]) -> None:
    print_row("session.run, us", "plain call", "all outputs", "by name", "the last", "ONNX Runtime")
    for count in 1, 3, 10, 30:
        source = _negations(count)
        session = benday.onnxruntime.InferenceSession(source)
        feed = {f"x{i}": np.ones(4, np.float32) for i in range(count)}
        names = [output.name for output in session.get_outputs()]
        scope = {
            "model": session.benday_model,
            "session": session,
            "peer": onnxruntime.InferenceSession(source),
            "arrays": tuple(feed.values()),
            "feed": feed,
            "names": names,
            "last": names[-1:],
        }
        runs = [f"session.run({outputs}, feed)" for outputs in ("None", "names", "last")]
        plain, *ours, theirs = _least_microseconds(
            ["model(*arrays)", *runs, "peer.run(None, feed)"], scope, rounds
        )
        added = (f"{time - plain:+.2f}" for time in ours)
        print_row(f"{count} in, {count} out", f"{plain:.2f}", *added, f"{theirs:.2f}")
