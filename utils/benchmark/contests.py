"""For each network: benday's call, checked against a reference, and its peers' calls."""

import copy
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import torch
import torch._inductor.config
from torch.utils.flop_counter import FlopCounterMode

import benday

from . import optional_peers, real_models, workloads
from .accuracy import REAL_MODEL_TOLERANCE, TOLERANCE, assert_close

Call = Callable[[], object]
LEARNING_RATE = 1e-3
EPSILON = 1e-6


@dataclass
class Contest:
    call: Call
    peers: dict[str, list[Call]]
    """Each peer has a call for each of its settings, of which the fastest counts."""
    compile_seconds: float
    flops: int | None
    compilations: int = 1
    remark: str = ""


def open_onnxruntime(path: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _onnxruntime_calls(path: Path, feeds: dict[str, np.ndarray], threads: int) -> list[Call]:
    session = open_onnxruntime(path, threads)
    names = [output.name for output in session.get_outputs()]
    binding = session.io_binding()
    for name, array in feeds.items():
        binding.bind_cpu_input(name, array)
    for name in names:
        binding.bind_output(name)
    return [partial(session.run, names, feeds), partial(session.run_with_iobinding, binding)]


def _pytorch_calls(work: workloads.Workload) -> list[Call]:
    module = work.module.requires_grad_(False)
    calls: list[Call] = [partial(module, *work.inputs)]
    if work.inputs[0].ndim == 4:
        layout = {"memory_format": torch.channels_last}
        calls.append(partial(copy.deepcopy(module).to(**layout), work.inputs[0].to(**layout)))
    return calls


def _count_flops(path: Path, feeds: dict[str, np.ndarray]) -> int | None:
    flags = []
    for name, array in feeds.items():
        if array.ndim == 0:
            flags += ["--const", f"{name}={array}"]
        else:
            flags += ["--shape", f"{name}={','.join(map(str, array.shape))}"]
    report = subprocess.check_output(["benday", "inspect", path, *flags], text=True)
    found = re.search(r"^FLOPs: ([\d,]+)", report, re.MULTILINE)
    return int(found[1].replace(",", "")) if found else None


def _inference(
    path: Path,
    feeds: dict[str, np.ndarray],
    expected: list[np.ndarray],
    tolerance: float,
    threads: int,
    others: list[str],
) -> Contest:
    start = time.perf_counter()
    model = benday.compile(path, threads=threads)
    outputs = model.run(feeds)  # The first call compiles, if the file leaves shapes open.
    seconds = time.perf_counter() - start
    assert_close(outputs, expected, tolerance)
    peers = {"ONNX Runtime": _onnxruntime_calls(path, feeds, threads)}
    peers |= optional_peers.calls(path, feeds, expected, threads, others)
    return Contest(partial(model, *feeds.values()), peers, seconds, _count_flops(path, feeds))


def real_model(name: str, threads: int, others: list[str]) -> Contest:
    model = real_models.load(name)
    return _inference(
        model.path, model.inputs, model.outputs, REAL_MODEL_TOLERANCE, threads, others
    )


def inference(name: str, folder: Path, size: float, threads: int, others: list[str]) -> Contest:
    work = workloads.export(name, folder, size)
    feeds = {f"x{i}": array for i, array in enumerate(work.arrays())}
    contest = _inference(
        folder / f"{name}.onnx", feeds, work.reference(), TOLERANCE, threads, others
    )
    contest.peers["PyTorch"] = _pytorch_calls(work)
    return contest


def _pytorch_step(
    work: workloads.Workload, *, fused: bool, compiled: bool = False
) -> Callable[[], torch.Tensor]:
    """A training step on its own copy of the weights."""
    module = copy.deepcopy(work.module)
    optimizer = torch.optim.Adam(module.parameters(), LEARNING_RATE, eps=EPSILON, fused=fused)
    forward = torch.compile(module) if compiled else module

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        loss = forward(*work.inputs)
        loss.backward()
        optimizer.step()
        return loss

    return step


def _check_steps(trainer: benday.Trainer, work: workloads.Workload) -> None:
    """Each of ten updates must lead to the loss that PyTorch's does, from the same weights.

    Left to themselves the two would part for good once two values of a pool's window lie within
    rounding of each other, and each takes another for the largest.
    """
    module = copy.deepcopy(work.module)
    optimizer = torch.optim.Adam(module.parameters(), LEARNING_RATE, eps=EPSILON)
    for _ in range(11):
        expected = module(*work.inputs).detach().numpy()
        module.load_state_dict({name: torch.tensor(w) for name, w in trainer.weights.items()})
        assert_close(trainer(*work.arrays()), [expected])
        optimizer.zero_grad()
        module(*work.inputs).backward()
        optimizer.step()


def _let_torch_compile(folder: Path) -> None:
    """Makes up for two things that torch.compile expects of a toolchain, and ours lacks."""
    # Its clang adds linker flags to every command, and then refuses to precompile a header.
    torch._inductor.config.cpp_cache_precompile_headers = False
    # It has OpenMP's library, but not under the name that -lgomp looks for.
    if not (link := folder / "libgomp.so").exists():
        link.symlink_to(Path(sys.prefix) / "lib" / "libgomp.so.1")
    os.environ["LIBRARY_PATH"] = str(folder)


def training(name: str, folder: Path, size: float, threads: int) -> Contest:
    _let_torch_compile(folder)
    work = workloads.export(name, folder, size)
    optimizer = benday.Adam(
        {"defaultLearningRate": (LEARNING_RATE, False), "defaultEps": (EPSILON, True)}
    )
    start = time.perf_counter()
    trainer = benday.trainer(
        folder / f"{name}.onnx", loss="loss", optimizer=optimizer, threads=threads
    )
    seconds = time.perf_counter() - start

    _check_steps(trainer, work)
    step, reference = partial(trainer, *work.arrays()), _pytorch_step(work, fused=False)
    # The counter does not see into oneDNN's LSTM.
    with torch.backends.mkldnn.flags(enabled=False), FlopCounterMode(display=False) as counter:
        reference()
    peers: dict[str, list[Call]] = {
        "PyTorch": [reference, _pytorch_step(work, fused=True)],
        "torch.compile": [_pytorch_step(work, fused=True, compiled=True)],
    }
    return Contest(step, peers, seconds, counter.get_total_flops())
