import pickle
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import benday
from benchmark.ranks import MPIRUN
from support import assert_close, execute, parse, randn

X, LABELS = randn(8, 10), np.array([0, 4, 2, 1, 3, 3, 0, 2])
WEIGHTS = {"w": randn(10, 7), "b": randn(7), "v": randn(7, 5)}
LAYERS = parse(
    "g (float[n,10] x) => (y) { t = Gemm(x, w, b)  h = Tanh(t)  y = MatMul(h, v) }", **WEIGHTS
)
NOISY = parse(
    """g (float[n,10] x) => (y, kept) { on = Constant<value = bool {1}>()
    n, m, v = BatchNormalization<training_mode = 1>(x, scale, shift, mean, variance)
    y, kept = Dropout(n, , on) }""",
    **{name: np.ones(10, np.float32) for name in ("scale", "shift", "mean", "variance")},
)


def test_two_ranks_match_pytorch_on_the_whole_batch():
    onnx.save(LAYERS, "m.onnx")
    onnx.save(NOISY, "noisy.onnx")
    np.savez("batch.npz", X, LABELS)
    execute(
        *MPIRUN, "-n", "2", sys.executable, "-m", "mpi4py", Path(__file__).with_name("ranks.py")
    )
    first, second = (pickle.loads(Path(f"rank{rank}").read_bytes()) for rank in range(2))

    w, b, v = weights = [torch.tensor(array, requires_grad=True) for array in WEIGHTS.values()]
    adam = torch.optim.Adam(weights, 0.01, eps=1e-6)
    for rows in slice(8), slice(8), [0, 1, 4, 5]:
        adam.zero_grad()
        scores = torch.tanh(torch.tensor(X[rows]) @ w + b) @ v
        torch.nn.functional.cross_entropy(scores, torch.tensor(LABELS[rows])).backward()
        torch.nn.utils.clip_grad_norm_(weights, 0.5)
        adam.step()
    assert_close([first["state"][name] for name in WEIGHTS], [w.detach().numpy() for w in weights])
    # Unlike Adam's step, its moments tell a sum of gradients from their mean.
    assert_close([first["state"]["Accl1___v"]], [adam.state[v]["exp_avg"].numpy()])
    np.testing.assert_equal(first["state"], second["state"])
    assert not [name for name in first["state"] if "Exchanged" in name]
    assert first["reductions"] == 4, "one for each step, and one for the refusal between them"

    wanted = ["is missing", "another rank", "different weights"]
    wanted += ["another rank", "label", "different weights"]
    for words, message in zip(wanted, first["refusals"] + second["refusals"], strict=True):
        assert words in message

    assert (first["dropped"] != second["dropped"]).any()
    np.testing.assert_equal(first["noisy"], second["noisy"])
    assert_close([first["noisy"]["mean"]], [0.9 + 0.1 * X.mean(0)])
    # One rank's NaN makes all skip the step.
    for report in first, second:
        assert all((weight == 1).all() for weight in report["skipped"].values())
        assert_close([report["resumed"]["mean"]], [first["noisy"]["mean"]])
        assert (report["resumed"]["scale"] != 1).any()


def test_what_is_no_communicator():
    with pytest.raises(benday.Error, match="comm takes"):
        benday.trainer(LAYERS, loss="mse", optimizer=benday.SGD(), comm=2)
