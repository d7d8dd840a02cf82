"""Recurrent networks against themselves: what ragged batches, length and silence cost."""

import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import onnx
import torch
from torch import nn

import benday

from .accuracy import assert_close
from .timing import time_interleaved

SEQUENCES, SHORTEST, LONGEST = 32, 5, 200
Call = Callable[[], object]


@dataclass
class Comparison:
    """Two calls, and how many steps each takes."""

    call: Call
    steps: int
    baseline: Call
    baseline_steps: int


def _export(module: nn.Module, x: torch.Tensor) -> bytes:
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module, (x,), file, dynamo=False, opset_version=17,
            input_names=["x"], dynamic_axes={"x": {0: "steps"}},
        )  # fmt: skip
    return file.getvalue()


def _lengths() -> np.ndarray:
    lengths = np.linspace(SHORTEST, LONGEST, SEQUENCES).round().astype(np.int64)
    return np.random.default_rng(0).permutation(lengths)


def _against_dense(lstm: nn.LSTM, call: Call) -> Comparison:
    x = torch.randn(round(_lengths().mean()), SEQUENCES, lstm.input_size)
    dense = benday.compile(_export(lstm, x), shapes={"x": x.shape})
    return Comparison(call, _lengths().sum(), partial(dense, x.numpy()), len(x) * SEQUENCES)


def padded(hidden: int) -> Comparison:
    """An LSTM with `sequence_lens`."""
    lstm = nn.LSTM(hidden, hidden).requires_grad_(False)
    x, lengths = torch.randn(LONGEST, SEQUENCES, hidden), _lengths()
    source = onnx.load_from_string(_export(lstm, x))
    port = onnx.helper.make_tensor_value_info("lengths", onnx.TensorProto.INT32, [SEQUENCES])
    source.graph.input.append(port)
    next(node for node in source.graph.node if node.op_type == "LSTM").input[4] = "lengths"
    call = partial(benday.compile(source), x.numpy(), lengths.astype(np.int32))
    expected = nn.utils.rnn.pad_sequence([lstm(x[:n, row])[0] for row, n in enumerate(lengths)])
    assert_close(call()[:1], [expected.numpy()])
    return _against_dense(lstm, call)


def back_to_back(hidden: int) -> Comparison:
    """A product and then LodLSTM, which together do what an LSTM does."""
    lstm = nn.LSTM(hidden, hidden).requires_grad_(False)
    lengths = _lengths()
    x = torch.randn(lengths.sum(), hidden)
    builder = benday.Builder()

    def weights(matrix: torch.Tensor) -> str:
        i, f, g, o = matrix.chunk(4)
        return builder.addInitializedInputTensor(torch.cat([g, i, f, o]).T.numpy().copy())

    rows = builder.addInputTensor("FLOAT", x.shape)
    operands = [
        builder.aiOnnx.matmul([rows, weights(lstm.weight_ih_l0)]),
        builder.addInputTensor("INT64", [SEQUENCES + 1]),
        weights(lstm.weight_hh_l0),
        weights((lstm.bias_ih_l0 + lstm.bias_hh_l0)[:, None]),
    ]
    builder.addOutputTensor(builder.aiBenday.lodlstm(operands)[0])
    call = partial(benday.compile(builder.getModelProto()), x.numpy(), np.cumsum([0, *lengths]))
    assert_close(call(), [torch.cat([lstm(part)[0] for part in x.split(list(lengths))]).numpy()])
    return _against_dense(lstm, call)


def _audio_model(hidden: int, bound: int) -> benday.Model:
    # Without a bias, the state decays towards zero in silence, through the denormal numbers.
    source = _export(nn.LSTM(1, hidden // 4, bias=False), torch.zeros(2, 1, 1))
    return benday.compile(source, shapes={"x": (f"steps:{bound}", 1, 1)}, carry=True)


def _noise(steps: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((steps, 1, 1), np.float32)


def long(hidden: int) -> Comparison:
    model = _audio_model(hidden, 100_000)
    return Comparison(partial(model, _noise(100_000)), 100_000, partial(model, _noise(1000)), 1000)


def silence(hidden: int) -> Comparison:
    steps, model = 1_000_000, _audio_model(hidden, 1000)

    def play(chunk: np.ndarray) -> None:
        stream = model.stream()
        stream(_noise(100))
        for _ in range(steps // len(chunk)):
            stream(chunk)

    return Comparison(partial(play, 0 * _noise(1000)), steps, partial(play, _noise(1000)), steps)


COMPARISONS = {
    "ragged-padded": padded,
    "ragged-lod": back_to_back,
    "long-sequence": long,
    "silence": silence,
}


def nanoseconds_per_step(name: str, size: float, rounds: int) -> tuple[float, float]:
    """Of the call and of its baseline."""
    torch.manual_seed(0)
    pair = COMPARISONS[name](4 * max(1, round(32 * size)))
    ours, baseline = time_interleaved([pair.call, pair.baseline], rounds, threads=1)
    return ours / pair.steps * 1e9, baseline / pair.baseline_steps * 1e9
