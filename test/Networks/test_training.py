"""The training workloads follow PyTorch step by step, in loss and weights."""

from pathlib import Path

import pytest
import torch

import benday
from benchmark import workloads
from support import assert_close


@pytest.mark.parametrize(("size", "threads"), [(1.0, 1), (0.37, 2)])
@pytest.mark.parametrize("name", workloads.GROUPS["train"])
def test_follows_pytorch(name, size, threads):
    work = workloads.export(name, Path(), size)
    settings = {"defaultLearningRate": (0.05, False), "defaultMomentum": (0.9, True)}
    trainer = benday.trainer(
        f"{name}.onnx", loss="loss", optimizer=benday.SGD(settings), threads=threads
    )
    parameters = dict(work.module.named_parameters())
    reference = torch.optim.SGD(parameters.values(), 0.05, momentum=0.9)
    for _ in range(5):
        reference.zero_grad()
        loss = work.module(*work.inputs)
        loss.backward()
        reference.step()
        assert_close(trainer(*work.arrays()), [loss.detach().numpy()])
        weights = trainer.weights
        assert weights.keys() == parameters.keys()
        assert_close(
            [weights[key] for key in parameters], [w.detach().numpy() for w in parameters.values()]
        )


def test_memory_does_not_grow_with_the_steps():
    def resident_pages():
        return int(Path("/proc/self/statm").read_text().split()[1])

    inputs = workloads.export("train-mlp", Path(), 0.25).arrays()
    trainer = benday.trainer("train-mlp.onnx", loss="loss", optimizer=benday.Adam())
    trainer(*inputs)
    before = resident_pages()
    for _ in range(3000):
        trainer(*inputs)
    assert resident_pages() - before < 16
