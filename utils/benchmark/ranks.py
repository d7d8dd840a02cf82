"""Times a training step on two MPI ranks, with half a batch each, against one with all of it.

Run it as `utils/env python utils/benchmark/ranks.py`. It starts the ranks itself.
"""

import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np

import benday

# Ranks on this machine, through shared memory, whoever the user and however few the cores.
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe"]
MPIRUN += ["--mca", "btl", "self,sm", "--mca", "pml", "ob1"]

WIDTHS = [32, 128, 256, 512, 1024, 2048]
BATCHES = [32, 256]
LAYERS, ROUNDS = 3, 9


def perceptron(width: int) -> bytes:
    random = np.random.default_rng(0)
    builder = benday.Builder(opsets={"ai.onnx": 11})
    x = builder.addInputTensor("FLOAT", [-1, width], "x")
    for _ in range(LAYERS):
        weight = random.normal(0, width**-0.5, (width, width)).astype(np.float32)
        product = builder.aiOnnx.matmul([x, builder.addInitializedInputTensor(weight)])
        x = builder.aiOnnx.relu([product])
    builder.addOutputTensor(x)
    return builder.getModelProto()


def main() -> None:
    from mpi4py import MPI

    comm = MPI.COMM_WORLD

    def median_seconds(actions: list[Callable[[], object]], calls: int) -> list[float]:
        """As rank 0 sees them. The actions take turns, so a slow spell falls on all alike."""
        samples: list[list[float]] = [[] for _ in actions]
        for _ in range(ROUNDS):
            for action, times in zip(actions, samples, strict=True):
                # An idle rank naps, since one that spins may slow the other.
                arrival = comm.Ibarrier()
                while not arrival.Test():
                    time.sleep(1e-3)
                action()
                start = time.perf_counter()
                for _ in range(calls):
                    action()
                times.append((time.perf_counter() - start) / calls)
        return [statistics.median(times) for times in samples]

    def report(*cells: object) -> None:
        if comm.rank == 0:
            print("".join(f"{cell:>14}" for cell in cells), flush=True)

    report("batch", "weights", "one rank, µs", "two ranks", "all-reduce", "speed-up", "its share")
    for batch in BATCHES:
        for width in WIDTHS:
            weights = LAYERS * width**2
            x = np.random.default_rng(0).standard_normal((batch, width), np.float32)
            half = np.split(x, 2)[comm.rank]
            adam = benday.Adam({"defaultLearningRate": (1e-4, True)})
            make = partial(benday.trainer, perceptron(width), loss="mse", optimizer=adam)
            actions = [
                partial(make(), x, x) if comm.rank == 0 else lambda: None,
                partial(make(comm=comm), half, half),
                partial(comm.Allreduce, MPI.IN_PLACE, np.zeros(weights, np.float32)),
            ]
            one, two, exchange = median_seconds(
                actions, calls=1 + 10**8 // (weights * batch + 10**5)
            )
            times = (f"{seconds * 1e6:,.0f}" for seconds in (one, two, exchange))
            report(batch, f"{weights:,}", *times, f"{one / two:.2f}", f"{exchange / two:.0%}")


if __name__ == "__main__":
    os.environ["BENDAY_CACHE_BYTES"] = "0"
    if "OMPI_COMM_WORLD_SIZE" not in os.environ:
        os.execvp(MPIRUN[0], [*MPIRUN, "-n", "2", sys.executable, "-m", "mpi4py", __file__])
    main()
