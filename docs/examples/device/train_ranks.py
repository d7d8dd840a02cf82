"""Trains the forecaster on waves of many speeds, with a share of them on each MPI rank."""

import numpy as np
from mpi4py import MPI

import benday

comm = MPI.COMM_WORLD
random = np.random.default_rng(comm.rank)
speeds, phases = random.uniform(0.1, 0.9, (512, 1, 1)), random.uniform(0, 2 * np.pi, (512, 1, 1))
waves = np.sin(phases + speeds * np.arange(17)[:, None]).astype(np.float32)

adam = benday.Adam({"defaultLearningRate": (0.01, True)})
trainer = benday.trainer("forecaster.keras", loss="mse", optimizer=adam, comm=comm)
losses = trainer.fit((waves[:, :-1], waves[:, -1]), epochs=8, batch_size=16)
if comm.rank == 0:
    trainer.save("trained.onnx")
    print(f"the loss fell from {losses[0]:.4f} to {losses[-1]:.4f}")
