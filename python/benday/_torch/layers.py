"""PyTorch's functions that its exporter would unroll or change, in terms that it keeps.

Each has the parameters of the function that it stands for, and returns NotImplemented where the
exporter's own translation is right.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .._native import Error
from .members import CumulativeAverage


def stop_gradient(x: Tensor) -> Tensor:
    return torch.onnx.ops.symbolic(
        "ai.graphcore::Detach", [x], dtype=x.dtype, shape=x.shape, version=1
    ).detach()


def _recurrent(
    operator: str,
    gates: Sequence[int],
    attributes: dict[str, Any],
    x: Tensor,
    hidden: Tensor | Sequence[Tensor],
    weights: Sequence[Tensor],
    has_biases: bool,
    layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Tensor, ...]:
    """`gates` are PyTorch's numbers for them, in ONNX's order."""
    states = [hidden] if isinstance(hidden, Tensor) else hidden
    directions, units = 1 + bidirectional, states[-1].shape[-1]
    if isinstance(has_biases, Sequence):
        raise Error("a PackedSequence cannot be exported; pad the batch, and mask the loss")
    is_projected = states[0].shape[-1] != units
    count = (4 if has_biases else 2) + is_projected
    attributes = {
        name: value * directions if name == "activations" else value
        for name, value in attributes.items()
    }
    attributes["direction"] = "bidirectional" if bidirectional else "forward"
    attributes["hidden_size"] = int(units)

    def packed(layer: int, *parts: int) -> Tensor:
        def pieces(direction: int) -> list[Tensor]:
            own = [weights[(layer * directions + direction) * count + part] for part in parts]
            return [whole[gate * units : (gate + 1) * units] for whole in own for gate in gates]

        return torch.stack([torch.cat(pieces(direction)) for direction in range(directions)])

    x = x.transpose(0, 1) if batch_first else x
    finals = []
    for layer in range(layers):
        if layer > 0 and train and dropout > 0:
            x = torch.dropout(x, dropout, True)
        first = [state[layer * directions : (layer + 1) * directions] for state in states]
        bias = packed(layer, 2, 3) if has_biases else None
        inputs = [x, packed(layer, 0), packed(layer, 1), bias, None, *first]
        if is_projected:
            own = weights[layer * directions * count : (layer + 1) * directions * count]
            inputs += [None, None, torch.stack(own[count - 1 :: count])]
        steps, batch = x.shape[:2]
        y, *last = torch.onnx.ops.symbolic_multi_out(
            f"ai.benday::{operator}" if is_projected else operator,
            inputs,
            attributes,
            dtypes=[x.dtype] * (1 + len(states)),
            shapes=[(steps, directions, batch, first[0].shape[-1]), *(s.shape for s in first)],
            version=1 if is_projected else None,
        )
        x = torch.cat(y.unbind(1), -1)
        finals.append(last)
    return x.transpose(0, 1) if batch_first else x, *map(torch.cat, zip(*finals, strict=True))


def _move_statistics(
    running: tuple[Tensor, Tensor], mean: Tensor, variance: Tensor, count: Any, momentum: float
) -> None:
    count = torch.scalar_tensor(count, dtype=variance.dtype)
    unbiased = variance * (count / (count - 1).clamp(min=1))
    share = momentum.as_tensor(mean) if isinstance(momentum, CumulativeAverage) else momentum
    for statistic, new in zip(running, (mean, unbiased), strict=True):
        statistic.copy_((1 - share) * statistic + share * stop_gradient(new))


def batch_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Tensor:
    if not training:
        return NotImplemented
    channels = input.shape[1]
    ones, zeros = input.new_ones(channels), input.new_zeros(channels)
    # With no momentum, ONNX's running statistics are those of the batch.
    y, mean, variance = torch.onnx.ops.symbolic_multi_out(
        "BatchNormalization",
        [input, ones if weight is None else weight, zeros if bias is None else bias, zeros, ones],
        {"epsilon": float(eps), "momentum": 0.0, "training_mode": 1},
        dtypes=[input.dtype] * 3,
        shapes=[input.shape, [channels], [channels]],
    )
    if running_mean is not None and running_var is not None:
        count = input.numel() // channels
        _move_statistics((running_mean, running_var), mean, variance, count, momentum)
    return y


def instance_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    use_input_stats: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Tensor:
    if running_mean is None or running_var is None:
        return NotImplemented
    if not use_input_stats:
        return functional.batch_norm(input, running_mean, running_var, weight, bias, eps=eps)
    rows = input.flatten(2)
    variance, mean = torch.var_mean(rows, 2, correction=0)
    running = running_mean, running_var
    _move_statistics(running, mean.mean(0), variance.mean(0), rows.shape[2], momentum)
    return functional.instance_norm(input, weight=weight, bias=bias, eps=eps)


def _decomposed_batch_norm(*arguments: Any) -> Tensor:
    if arguments[-3]:
        raise Error("its batch norms are decomposed; give the program before run_decompositions")
    return NotImplemented


def embedding(
    weight: Tensor,
    indices: Tensor,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    if not weight.requires_grad or (padding_idx < 0 and not scale_grad_by_freq):
        return NotImplemented
    if scale_grad_by_freq:
        raise Error("an embedding with scale_grad_by_freq cannot be trained; turn that off")
    rows = torch.embedding(weight, indices)
    return torch.where((indices == padding_idx)[..., None], stop_gradient(rows), rows)


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """The exporter's dropout in attention is never on."""
    if dropout_p == 0:
        return NotImplemented
    if enable_gqa:
        key, value = (x.repeat_interleave(query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    scores = query @ key.transpose(-1, -2) * (query.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        attn_mask = torch.arange(query.shape[-2])[:, None] >= torch.arange(key.shape[-2])
    if attn_mask is None:
        return torch.dropout(scores.softmax(-1), dropout_p, True) @ value
    is_hidden = ~attn_mask if attn_mask.dtype == torch.bool else attn_mask == -torch.inf
    if attn_mask.dtype != torch.bool:
        scores = scores + attn_mask
    # A row that sees nothing gives zeros.
    is_blind = is_hidden.all(-1, keepdim=True)
    weights = scores.masked_fill(is_hidden, -torch.inf).masked_fill(is_blind, 0).softmax(-1)
    return torch.dropout(weights.masked_fill(is_blind, 0), dropout_p, True) @ value


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: int = 1,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
) -> Tensor:
    """The exporter ignores smoothing, and takes every target for labels."""
    if label_smoothing == 0 and not target.is_floating_point():
        return NotImplemented
    axis = min(1, input.dim() - 1)
    losses = -input.log_softmax(axis).movedim(axis, -1)
    classes = losses.shape[-1]
    weights = losses.new_ones(classes) if weight is None else weight
    if target.is_floating_point():
        shares = target.movedim(axis, -1) * (1 - label_smoothing) + label_smoothing / classes
        each = (losses * weights * shares).sum(-1)
        total = each.numel()
    else:
        counts = target != ignore_index
        labels = torch.where(counts, target, 0)
        own = (losses * weights).gather(-1, labels[..., None])[..., 0]
        each = (1 - label_smoothing) * own + label_smoothing * (losses * weights).mean(-1)
        each = torch.where(counts, each, 0)
        total = torch.where(counts, weights[labels], 0).sum()
    return (each, each.sum() / total, each.sum())[reduction]


REPLACEMENTS: dict[str, Callable[..., Any]] = {
    "lstm": partial(_recurrent, "LSTM", (0, 3, 1, 2), {}),
    "gru": partial(_recurrent, "GRU", (1, 0, 2), {"linear_before_reset": 1}),
    "rnn_tanh": partial(_recurrent, "RNN", (0,), {}),
    "rnn_relu": partial(_recurrent, "RNN", (0,), {"activations": ["Relu"]}),
    "batch_norm": batch_norm,
    "native_batch_norm": _decomposed_batch_norm,
    "_native_batch_norm_legit": _decomposed_batch_norm,
    "_native_batch_norm_legit_functional": _decomposed_batch_norm,
    "instance_norm": instance_norm,
    "embedding": embedding,
    "scaled_dot_product_attention": attention,
    "cross_entropy_loss": cross_entropy,
}
