"""Exports a small, untrained sentence encoder whose tokens are bytes."""

import torch
from torch import nn


class Encoder(nn.Module):
    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.words = nn.Embedding(256, width)
        self.places = nn.Parameter(torch.randn(1, 512, width))
        self.qkv = nn.Linear(width, 3 * width)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        x = self.words(ids) + self.places[:, : ids.shape[1]]
        q, k, v = self.qkv(x).chunk(3, -1)
        return (x + torch.softmax(q @ k.transpose(1, 2) / 6, -1) @ v).mean(1)


torch.manual_seed(0)
torch.onnx.export(
    Encoder(),
    (torch.zeros(2, 5, dtype=torch.int64),),
    "encoder.onnx",
    dynamo=False,
    input_names=["ids"],
    output_names=["embedding"],
    dynamic_axes={"ids": {0: "batch", 1: "steps"}},
)
