"""PyTorch modules of the kinds that people train, and a comparison of steps with PyTorch's."""

import copy

import torch
from torch import nn
from torch.nn import functional as F

import benday
from support import assert_close


def module_of(forward, **members):
    module = type("Net", (nn.Module,), {"forward": forward})()
    for name, member in members.items():
        setattr(module, name, member)
    return module


class LanguageModel(nn.Module):
    def __init__(self, dropout=0.0):
        super().__init__()
        self.embedding = nn.Embedding(20, 12, padding_idx=0)
        self.lstm = nn.LSTM(12, 12, num_layers=2, batch_first=True, dropout=dropout)
        self.head = nn.Linear(12, 20)
        self.head.weight = self.embedding.weight

    def forward(self, tokens):
        return self.head(self.lstm(self.embedding(tokens))[0])


class ResNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1, bias=False), nn.BatchNorm2d(8))
        self.block = nn.Sequential(
            nn.Conv2d(8, 8, 3, 1, 1, bias=False), nn.BatchNorm2d(8, momentum=0.3)
        )
        self.fc = nn.Linear(8, 5)

    def forward(self, image):
        x = F.relu(self.stem(image), inplace=True)
        y = self.block(x)
        y += x
        return self.fc(F.adaptive_avg_pool2d(y.relu(), 1).flatten(1))


class Transformer(nn.Module):
    """Its two layers start out equal, as copies of one."""

    def __init__(self, dropout=0.0):
        super().__init__()
        self.embedding = nn.Embedding(20, 16)
        self.register_buffer("positions", torch.randn(32, 16))
        layer = nn.TransformerEncoderLayer(16, 2, 24, dropout, "gelu", batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.head = nn.Linear(16, 20)

    def forward(self, tokens):
        x = self.embedding(tokens) + self.positions[: tokens.shape[1]]
        return self.head(self.encoder(x))


def last_axis_cross_entropy(scores, labels):
    return F.cross_entropy(scores.flatten(0, -2), labels.flatten())


def assert_same(actual, expected, tolerance=1e-4):
    expected = [tensor.detach().numpy() for tensor in expected]
    assert_close([torch.as_tensor(each).numpy() for each in actual], expected, tolerance)


def assert_same_state(trainer, module):
    found, expected = trainer.state_dict(), module.state_dict()
    assert list(found) == list(expected)
    assert_same(found.values(), expected.values())


def train_both(module, batches, loss, torch_loss=None, optimizer="SGD", source=None, **settings):
    """Returns the trainer and PyTorch's copy of `module`, after checking each step of the two."""
    settings = settings or {"lr": 0.1}
    reference = copy.deepcopy(module)
    trainer = benday.trainer(
        source or module,
        example=None if source else batches[0][:-1],
        loss=loss,
        optimizer=getattr(benday, optimizer)(**settings),
    )
    steps = getattr(torch.optim, optimizer)(reference.parameters(), **settings)
    for *inputs, target in batches:
        steps.zero_grad()
        expected = (torch_loss or loss)(reference(*inputs), target)
        expected.backward()
        steps.step()
        assert_same(trainer(*inputs, target)[:1], [expected])
    assert_same_state(trainer, reference)
    return trainer, reference
