"""What both of PyTorch's exporters write, against PyTorch and ONNX Runtime."""

import warnings

import pytest
import torch
from torch import nn

import benday
from benchmark import workloads
from support import assert_close, run_onnxruntime


def convolutions():
    network = nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(8, 8, 3, stride=2, groups=8),
        nn.Hardswish(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(8, 5),
    )
    network(torch.randn(4, 3, 12, 12))  # For running statistics.
    return network


def recurrent(cell, **options):
    return lambda: workloads.Sequence(cell, 6, 10, 4, batch_first=True, **options)


def encoder():
    layer = nn.TransformerEncoderLayer(16, 4, 24, activation="gelu", batch_first=True)
    return nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)


# The module, the shape that it is exported with, and the other shapes that the file must take.
NETWORKS = {
    "mlp, open batch": (lambda: workloads.mlp(7, 20, 3), (2, 7), [(1, 7), (9, 7)]),
    "cnn": (convolutions, (2, 3, 12, 12), []),
    "cnn, open image": (convolutions, (2, 3, 12, 12), [(3, 3, 17, 14)]),
    "lstm": (recurrent(nn.LSTM, num_layers=2, bidirectional=True), (2, 5, 6), []),
    "lstm, open batch": (recurrent(nn.LSTM), (2, 5, 6), [(1, 5, 6), (7, 5, 6)]),
    "gru": (recurrent(nn.GRU, num_layers=2), (2, 5, 6), []),
    "gru, open steps": (recurrent(nn.GRU), (2, 5, 6), [(2, 1, 6), (2, 9, 6)]),
    "encoder": (encoder, (2, 5, 16), []),
    "encoder, open batch": (encoder, (2, 5, 16), [(3, 5, 16)]),
    "encoder, open axes": (encoder, (2, 5, 16), [(3, 11, 16)]),
}
# The current exporter cannot leave the steps of a recurrent layer open, nor the old one those of
# attention.
CASES = [
    *(
        (name, "dynamo")
        for name in NETWORKS
        if name not in ("gru, open steps", "encoder, open batch")
    ),
    *((name, "torchscript") for name in NETWORKS if name != "encoder, open axes"),
]


def export(network, x, open_axes, dynamo):
    if dynamo:
        options = {"dynamic_shapes": [dict.fromkeys(open_axes, torch.export.Dim.DYNAMIC)]}
    else:
        options = {"dynamic_axes": {"x": {axis: f"axis{axis}" for axis in open_axes}}}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network, (x,), "m.onnx", input_names=["x"], dynamo=dynamo, verbose=False, **options
        )


@pytest.mark.parametrize(("name", "exporter"), CASES)
def test_inference(name, exporter):
    torch.manual_seed(0)
    build, first, others = NETWORKS[name]
    network = build().eval()
    open_axes = [axis for axis, size in enumerate(first) if any(s[axis] != size for s in others)]
    export(network, torch.randn(first), open_axes, dynamo=exporter == "dynamo")
    model = benday.compile("m.onnx")
    for x in map(torch.randn, [first, *others]):
        results = model(x.numpy())
        assert_close(results, [network(x).detach().numpy()])
        assert_close(results, run_onnxruntime("m.onnx", x=x.numpy()))
