"""A module's trainer follows PyTorch step by step."""

import copy
import pickle

import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import benday
from support import run_onnxruntime
from torch_modules import (
    LanguageModel,
    ResNet,
    Transformer,
    assert_same,
    assert_same_state,
    last_axis_cross_entropy,
    module_of,
    train_both,
)

SGD = {"optimizer": benday.SGD(lr=0.1)}


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def sentences(*shapes):
    batches = [(torch.randint(0, 20, shape), torch.randint(0, 20, shape)) for shape in shapes]
    for tokens, labels in batches[:2]:
        tokens[0, -1], labels[1, 1:] = 0, -100
    return batches


def images(*counts):
    return [(torch.randn(n, 3, 12, 12), torch.randint(0, 5, (n,))) for n in counts]


def test_a_language_model():
    module = LanguageModel()
    batches = sentences((3, 5), (3, 5), (1, 9), (2, 1))
    trainer, reference = train_both(
        module, batches, "cross-entropy", last_axis_cross_entropy, "AdamW", lr=0.01
    )
    assert sorted(trainer.trained) == sorted(dict(module.named_parameters()))
    assert trainer.compilations <= 3
    module.load_state_dict(trainer.state_dict())
    assert_same_state(trainer, module)

    trainer.save("m.onnx")
    assert [node.op_type for node in onnx.load("m.onnx").graph.node].count("LSTM") == 2
    tokens = torch.randint(0, 20, (4, 11))
    assert_same(run_onnxruntime("m.onnx", tokens=tokens.numpy()), [reference(tokens)])


def test_a_resnet():
    module = ResNet()
    module.stem[0].requires_grad_(False)
    settings = {"lr": 0.05, "momentum": 0.9, "weight_decay": 0.01, "nesterov": True}
    trainer, reference = train_both(module, images(20, 20, 1), F.cross_entropy, **settings)
    assert isinstance(trainer, benday.Trainer)
    assert "stem.0.weight" not in trainer.trained
    assert trainer.state_dict()["stem.1.num_batches_tracked"] == 3
    assert module.stem[1].num_batches_tracked == 0

    ((x, labels),) = images(3)
    expected = reference.eval()(x)
    assert_same(trainer.predict(x), [expected])
    assert_same(trainer.evaluate(x, labels), [F.cross_entropy(expected, labels), expected])
    assert_same_state(trainer, reference)
    trainer.save("m.onnx")
    assert_same(run_onnxruntime("m.onnx", image=x.numpy()), [expected])

    # The frozen weight differs too, which is compiled in.
    other = ResNet()
    other(x)
    trainer.load_state_dict(other.state_dict())
    trainer = pickle.loads(pickle.dumps(trainer))
    assert_same_state(trainer, other)
    assert_same(trainer.predict(x), [other.eval()(x)])


def test_a_transformer():
    batches = sentences((3, 5), (2, 32), (1, 1))
    trainer, _ = train_both(
        Transformer(), batches, "cross-entropy", last_axis_cross_entropy, lr=0.1, momentum=0.5
    )
    state = trainer.state_dict()
    assert not torch.equal(*(state[f"encoder.layers.{n}.norm1.weight"] for n in (0, 1)))
    with pytest.raises(benday.Error):
        trainer(*sentences((2, 33))[0])


class Dropping(nn.Module):
    """Each output has one kind of dropout."""

    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(4, 4, 2, dropout=0.5)
        self.attention = nn.MultiheadAttention(4, 2, dropout=0.5)

    def forward(self, x):
        attended = self.attention(x, x, x, need_weights=False)[0]
        plain = F.dropout(x, 0.25, self.training)
        return self.gru(x)[0], attended, plain, x * 2 if self.training else x * 3


def test_steps_are_as_in_train_and_predictions_as_in_eval():
    module, x = Dropping().eval(), torch.randn(50, 20, 4)
    trainer = benday.trainer(module, example=(x,), loss="mse", optimizer=benday.SGD(lr=0.0))
    assert not module.training
    first, second = (trainer(x, x)[1:] for _ in range(2))
    for a, b in zip(first[:3], second[:3], strict=True):
        assert np.abs(a - b).max() > 0.01
    assert np.mean(first[2] == 0) == pytest.approx(0.25, abs=0.03)
    assert_same(first[3:], [x * 2])
    assert_same(trainer.predict(x), module(x))


class Particular(nn.Module):
    """What an ONNX file loses of a backward pass, and of state."""

    def __init__(self):
        super().__init__()
        self.fc, self.teacher, self.unused = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 4)
        self.scale = nn.Parameter(torch.tensor(1.5))
        self.batch = nn.BatchNorm1d(4, track_running_stats=False, affine=False)
        self.frozen = nn.BatchNorm1d(4).eval()
        self.instance = nn.InstanceNorm1d(4, track_running_stats=True)
        self.rnn = nn.RNN(4, 2, nonlinearity="relu", bidirectional=True, batch_first=True)
        self.gru = nn.GRU(4, 4, bias=False, batch_first=True)
        self.register_buffer("average", torch.ones(4))
        self.register_buffer("offset", torch.ones(4), persistent=False)

    def forward(self, x):
        y = self.fc(x) * self.scale + self.offset
        with torch.no_grad():
            taught = self.teacher(y)
            self.average.mul_(0.9).add_(y.mean((0, 1)), alpha=0.1)
        y = y + (y.sin() - y).detach() + taught + y.data * self.average.clone()
        z = self.frozen(y.mT) + self.batch(y.mT) + self.instance(y.mT)
        return self.gru(self.rnn(z.mT)[0])[0]


def test_gradients_stop_and_buffers_change_as_in_pytorch():
    batches = [(torch.randn(3, 5, 4), torch.randn(3, 5, 4)) for _ in range(3)]
    with pytest.warns(UserWarning, match="in eval.. it changes average"):
        trainer, _ = train_both(Particular(), batches, "mse", F.mse_loss, lr=0.1, weight_decay=0.1)
    assert not [name for name in trainer.trained if name.startswith(("teacher", "unused"))]


@pytest.mark.filterwarnings("ignore:.*which predict does not")
def test_other_ways_to_keep_state():
    def forward(self, x):
        self.assigned = self.assigned * 0.5 + x.mean(0)
        self.swapped.data = self.swapped.data * 0.5 + x.mean(0)
        return self.lstm(self.cumulative(self.spectral(x)) + self.assigned + self.swapped)[0]

    module = module_of(
        forward,
        assigned=nn.Buffer(torch.ones(4)),
        swapped=nn.Buffer(torch.ones(4)),
        spectral=nn.utils.parametrizations.spectral_norm(nn.Linear(4, 4)),
        cumulative=nn.BatchNorm1d(4, momentum=None),
        lstm=nn.LSTM(4, 5, proj_size=2, bidirectional=True),
    )
    train_both(
        module, [(torch.randn(6, 4), torch.randn(6, 4)) for _ in range(3)], "mse", F.mse_loss
    )
    assert module.cumulative.momentum is None


class Rounding(torch.autograd.Function):
    forward = staticmethod(lambda _, x: x.round())
    backward = staticmethod(lambda _, gradient: gradient)


@pytest.mark.parametrize(
    ("forward", "words"),
    [
        (lambda fc, x: Rounding.apply(fc(x)), "torch.autograd.Function"),
        (lambda fc, x: (fc.weight.data.clamp_(-0.1, 0.1), fc(x))[1], "clamp_"),
        (lambda fc, x: fc(x) if x.sum() > 0 else x, "data-dependent expression"),
    ],
)
def test_what_cannot_be_followed_is_refused(forward, words):
    module = module_of(lambda self, x: forward(self.fc, x), fc=nn.Linear(4, 4))
    with pytest.raises(benday.Error, match=f"Net: PyTorch cannot export it: .*{words}"):
        benday.trainer(module, example=(torch.randn(3, 4),), loss="mse", **SGD)


WEIGHTS = torch.tensor([1.0, 2.0, 0.5, 3.0])
LABELS, SHARES = torch.tensor([1, -100, 3]), torch.arange(12.0).cos().reshape(3, 4).softmax(1)


@pytest.mark.parametrize(
    ("loss", "target"),
    [
        (nn.CrossEntropyLoss(WEIGHTS, label_smoothing=0.2), LABELS),
        (nn.CrossEntropyLoss(WEIGHTS, label_smoothing=0.1, reduction="sum"), SHARES),
        (nn.BCEWithLogitsLoss(pos_weight=WEIGHTS), SHARES),
        (lambda y, t: F.smooth_l1_loss(y[:, 0], t), SHARES[:, 0] * 3),
    ],
)
def test_losses_in_pytorch(loss, target):
    x = torch.randn(3, 5)
    train_both(nn.Linear(5, 4), [(x, target), (x[:1], target[:1])], loss)


def test_a_loss_that_reads_the_parameters():
    module, x, target = nn.Linear(5, 4), torch.randn(3, 5), torch.randn(3, 4)

    def loss(y, t):
        return F.l1_loss(y, t) + module.weight.square().sum()

    trainer = benday.trainer(module, example=(x,), loss=loss, **SGD)
    assert_same(trainer.predict(x), [module(x)])
    trainer(x, target)
    loss(module(x), target).backward()
    torch.optim.SGD(module.parameters(), lr=0.1).step()
    assert_same_state(trainer, module)


@pytest.mark.parametrize("method", ["__call__", "run", "evaluate"])
def test_results_go_to_out(method):
    module, x, target = nn.Linear(5, 4), torch.randn(3, 5), torch.randn(3, 4)
    trainer = benday.trainer(module, example=(x,), loss=F.l1_loss, **SGD)
    by_name = {port.name: array for port, array in zip(trainer.inputs, (x, target), strict=True)}
    loss = torch.zeros(())
    out = [loss] + [None] * (len(trainer.outputs) - 1)
    getattr(trainer, method)(*([by_name] if method == "run" else [x, target]), out=out)
    torch.testing.assert_close(loss, F.l1_loss(module(x), target))


def test_a_saved_program():
    module, batches = ResNet(), images(4, 2)
    shapes = ({0: torch.export.Dim.DYNAMIC},)
    program = torch.export.export(copy.deepcopy(module), batches[0][:1], dynamic_shapes=shapes)
    torch.export.save(program, "m.pt2")
    trainer, reference = train_both(
        module, batches, "cross-entropy", F.cross_entropy, source="m.pt2"
    )
    assert_same(trainer.predict(batches[0][0]), [reference.eval()(batches[0][0])])


def test_a_state_dict_that_does_not_fit_changes_nothing():
    module = nn.Sequential(nn.Linear(5, 4), nn.Linear(4, 3))
    x, target = torch.randn(3, 5), torch.randn(3, 3)
    trainer, reference = train_both(module, [(x, target)], "mse", F.mse_loss)
    good = module.state_dict()
    for bad, words in [
        ({key: good[key] for key in list(good)[:-1]}, 'lacks "1.bias"'),
        (good | {"2.bias": x}, 'unknown "2.bias"'),
        (good | {"1.weight": good["1.weight"].T}, r'"1.weight" .*\[3, 4\].*\[4, 3\]'),
    ]:
        with pytest.raises(benday.Error, match=words):
            trainer.load_state_dict(bad)
        assert_same_state(trainer, reference)
    trainer.load_state_dict(good)
    assert_same_state(trainer, module)


def test_fit_with_a_loader_and_validation():
    module = nn.Sequential(nn.Linear(5, 6), nn.BatchNorm1d(6), nn.Linear(6, 1), nn.Sigmoid())
    x, y = torch.randn(30, 5), torch.randint(0, 2, (30, 1)).float()
    data, held_out = (
        torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x[part], y[part]), batch_size=8)
        for part in (slice(20), slice(20, 30))
    )
    trainer = benday.trainer(module, example=x[:1], loss="binary-cross-entropy", **SGD)
    history = trainer.fit(data, epochs=2, validation=held_out)

    optimizer = torch.optim.SGD(module.parameters(), lr=0.1)
    for epoch in range(2):
        losses = []
        for inputs, targets in data:
            optimizer.zero_grad()
            losses.append(F.binary_cross_entropy(module.train()(inputs), targets))
            losses[-1].backward()
            optimizer.step()
        held = [F.binary_cross_entropy(module.eval()(a), b).item() for a, b in held_out]
        assert history[epoch] == pytest.approx(torch.stack(losses).mean().item(), rel=1e-4)
        assert history.validation[epoch] == pytest.approx(np.mean(held), rel=1e-4)
