"""One rank of test_ranks.py. It writes its trainer's state, and what it was refused for."""

import pickle
from pathlib import Path

import numpy as np
from mpi4py import MPI

import benday


class CountingComm(MPI.Intracomm):
    reductions = 0

    def Allreduce(self, *arguments):
        self.reductions += 1
        super().Allreduce(*arguments)


def refusal(action, *arguments, **options):
    try:
        action(*arguments, **options)
    except benday.Error as error:
        return str(error)
    return ""


comm = CountingComm(MPI.COMM_WORLD)
rank = comm.Get_rank()
x, labels = (np.split(array, 2)[rank] for array in np.load("batch.npz").values())
clipped = [benday.ClipNormSettings.clipAllWeights(0.5)]
adam = benday.Adam({"defaultLearningRate": (0.01, False)}, clip_norm_settings=clipped)
options = {"loss": "cross-entropy", "optimizer": adam, "comm": comm}

trainer = benday.trainer("m.onnx", **options)
refusals = [refusal(trainer, *(x, labels)[: 1 + rank])]
trainer(x, labels)
refusals.append(refusal(trainer, x, labels + 100 * rank))
trainer.run({"x": x, "target": labels})
trainer.fit([(x[:2], labels[:2])])
report = {"state": trainer.state, "reductions": comm.reductions}
refusals.append(refusal(benday.trainer, ["m.onnx", "noisy.onnx"][rank], **options))

noisy = benday.trainer("noisy.onnx", **options)
report["dropped"] = noisy(x, labels)[2]
report["noisy"] = noisy.weights

skipping = benday.trainer("noisy.onnx", skip_non_finite=True, **options)
skipping(x * [1, np.nan][rank], labels)
report["skipped"] = skipping.weights
skipping(x, labels)
report["resumed"] = skipping.weights
Path(f"rank{rank}").write_bytes(pickle.dumps(report | {"refusals": refusals}))
