"""Each update rule against PyTorch's, or where PyTorch lacks it against its formula."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import optim

import benday
from benday import SGD, Adam, AdamMode, Adaptive, AdaptiveMode, ClipNormSettings, WeightDecayMode
from support import assert_close, parse, randn

W, B = randn(6, 4), randn(4)
MODEL = parse("g (float[5,6] x) => (float[5,4] y) { y = Gemm(x, w, b) }", w=W, b=B)
L2 = WeightDecayMode.L2Regularization


def values(is_constant=True, **settings):
    plain = ("nesterov", "lossScaling")
    return {
        key if key in plain else f"default{key}": (value, is_constant)
        for key, value in settings.items()
    }


def batch(step):
    return randn(5, 6, seed=step), randn(5, 4, seed=step + 100)


def trainer_with(optimizer, model=MODEL):
    return benday.trainer(model, loss="mse", optimizer=optimizer)


def follow(optimizer, make_reference, before_step=None):
    """Checks six steps. `before_step` gets the step, the trainer and PyTorch's optimizer."""
    trainer = trainer_with(optimizer)
    w, b = (torch.tensor(array, requires_grad=True) for array in (W, B))
    reference = make_reference([w, b])
    for step in range(6):
        x, target = batch(step)
        reference.zero_grad()
        torch.nn.functional.mse_loss(torch.tensor(x) @ w + b, torch.tensor(target)).backward()
        if before_step:
            before_step(step, trainer, reference)
        reference.step()
        trainer(x, target)
        assert_close(list(trainer.weights.values()), [w.detach().numpy(), b.detach().numpy()], 1e-5)


class ByFormula(optim.Optimizer):
    """Adam's relatives that PyTorch lacks, with PopART's defaults."""

    def __init__(self, weights, corrected, trusted, decay=0.0, largest=10.0):
        super().__init__(weights, {})
        self.options = corrected, trusted, decay, largest

    @torch.no_grad()
    def step(self):
        corrected, trusted, decay, largest = self.options
        for w in self.param_groups[0]["params"]:
            m, v, t = self.state[w].get("all", (0, 0, 0))
            m, v, t = 0.9 * m + 0.1 * w.grad, 0.999 * v + 0.001 * w.grad**2, t + 1
            self.state[w]["all"] = m, v, t
            if corrected:
                m, v = m / (1 - 0.9**t), v / (1 - 0.999**t)
            x = m / (v.sqrt() + 1e-6) + decay * w
            w -= 0.1 * x * (w.norm().clamp(max=largest) / x.norm() if trusted else 1)


def damped_sgd(weights):
    """PopART damps the first step too, as PyTorch does once it has a velocity."""
    reference = optim.SGD(weights, 0.1, 0.9, 0.2, 0.01)
    for w in weights:
        reference.state[w]["momentum_buffer"] = torch.zeros_like(w)
    return reference


RULES = {
    "sgd": (SGD, {"WeightDecay": 0.1}, partial(optim.SGD, lr=0.1, weight_decay=0.1)),
    "momentum": (
        SGD,
        {"Momentum": 0.9, "Dampening": 0.2, "WeightDecay": 0.01, "VelocityScaling": 4},
        damped_sgd,
    ),
    "nesterov": (
        SGD,
        {"Momentum": 0.9, "nesterov": 1, "lossScaling": 128},
        partial(optim.SGD, lr=0.1, momentum=0.9, nesterov=True),
    ),
    "adamw": (Adam, {"WeightDecay": 0.1}, partial(optim.AdamW, lr=0.1, eps=1e-6, weight_decay=0.1)),
    "adam-l2": (
        partial(Adam, weight_decay_mode=L2),
        {"WeightDecay": 0.1, "Beta1": 0.8, "Beta2": 0.9},
        partial(optim.Adam, lr=0.1, betas=(0.8, 0.9), eps=1e-6, weight_decay=0.1),
    ),
    "adamax": (
        partial(Adam, mode=AdamMode.AdaMax),
        {"Eps": 1e-9},
        partial(optim.Adamax, lr=0.1, eps=1e-9),
    ),
    "adam-no-bias": (
        partial(Adam, mode=AdamMode.AdamNoBias),
        {},
        partial(ByFormula, corrected=False, trusted=False),
    ),
    "lamb": (
        partial(Adam, mode=AdamMode.Lamb),
        {"WeightDecay": 0.1, "MaxWeightNorm": 3},
        partial(ByFormula, corrected=True, trusted=True, decay=0.1, largest=3),
    ),
    "lamb-no-bias": (
        partial(Adam, mode=AdamMode.LambNoBias),
        {},
        partial(ByFormula, corrected=False, trusted=True),
    ),
    "rmsprop": (
        partial(Adaptive, weight_decay_mode=L2),
        {"Momentum": 0.5, "WeightDecay": 0.1},
        partial(optim.RMSprop, eps=1e-6, momentum=0.5, weight_decay=0.1),
    ),
    "centered": (
        partial(Adaptive, mode=AdaptiveMode.CenteredRMSProp),
        {"Alpha": 0.9},
        partial(optim.RMSprop, alpha=0.9, eps=1e-6, centered=True),
    ),
    "adagrad": (partial(Adaptive, mode=AdaptiveMode.AdaGrad), {}, partial(optim.Adagrad, eps=1e-6)),
    "adadelta": (
        partial(Adaptive, mode=AdaptiveMode.AdaDelta),
        {"LearningRate": 5},
        partial(optim.Adadelta, lr=5, rho=0.99),
    ),
}


@pytest.mark.parametrize("is_constant", [True, False])
@pytest.mark.parametrize("rule", RULES)
def test_rule(rule, is_constant):
    make, settings, reference = RULES[rule]
    follow(make(values(is_constant, **settings)), reference)


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("SGD", {"momentum": 0.9}),
        ("SGD", {"lr": 0.1, "momentum": 0.5, "weight_decay": 0.1, "nesterov": True}),
        ("Adam", {"weight_decay": 0.5}),
        ("Adam", {"lr": 0.1, "betas": (0.5, 0.9), "eps": 0.01}),
        ("AdamW", {}),
        ("AdamW", {"lr": 0.1, "weight_decay": 0.5}),
    ],
)
def test_pytorchs_keywords(name, keywords):
    follow(getattr(benday, name)(**keywords), partial(getattr(optim, name), **keywords))


def test_keywords_that_pytorch_would_refuse():
    for make, words in [
        (partial(SGD, nesterov=True), "needs a momentum"),
        (partial(Adam, betas=0.9), "two numbers"),
        (partial(Adam, values(Eps=0.1), lr=0.1), "give one"),
    ]:
        with pytest.raises(benday.Error, match=words):
            make()


def test_settings_of_one_weight_and_new_values():
    def optimizer(rate):
        result = SGD(values(False, LearningRate=rate))
        result.insertSpecific("b", {"learningRate": (2 * rate, False), "momentum": (0.5, True)})
        return result

    def reference(weights):
        return optim.SGD([{"params": weights[:1]}, {"params": weights[1:], "momentum": 0.5}])

    def schedule(step, trainer, reference):
        rate = 0.1 / (1 + step)
        trainer.set_optimizer(optimizer(rate))
        reference.param_groups[0]["lr"], reference.param_groups[1]["lr"] = rate, 2 * rate

    follow(optimizer(1.0), reference, schedule)


@pytest.mark.parametrize("largest", [0.1, 100])
@pytest.mark.parametrize("count", [1, 2])
def test_clipping(count, largest):
    def clip(step, trainer, reference):
        torch.nn.utils.clip_grad_norm_(reference.param_groups[0]["params"][:count], largest)

    limit = ClipNormSettings(["w"] if count == 1 else None, largest)
    optimizer = benday.ConstSGD(0.5, loss_scaling=8, clip_norm_settings=[limit])
    follow(optimizer, partial(optim.SGD, lr=0.5), clip)


def test_float16_weights_have_float32_moments():
    half = [array.astype(np.float16) for array in (W, B, *batch(0))]
    graph = "g (float16[5,6] x) => (float16[5,4] y) { y = Gemm(x, w, b) }"
    trainer = trainer_with(Adam(), parse(graph, w=half[0], b=half[1]))
    trainer(*half[2:])
    assert trainer.state["Accl2___w"].dtype == np.float32
    # Adam's first step is the learning rate, whatever the gradient.
    np.testing.assert_allclose(np.abs(trainer.weights["w"] - half[0]), 0.1, atol=2e-3)


@pytest.mark.parametrize("rows", [5, "n"], ids=["fixed", "open"])
def test_a_run_resumes_from_its_checkpoint(rows):
    model = parse(f"g (float[{rows},6] x) => (float[{rows},4] y) {{ y = Gemm(x, w, b) }}", w=W, b=B)
    first, second = (trainer_with(Adam(values(False, LearningRate=r)), model) for r in (0.1, 0.5))
    for step in range(3):
        first(*batch(step))
    first.save_checkpoint("run.npz")
    second.load_checkpoint("run.npz")
    np.testing.assert_equal(second.weights, first.weights)
    for step in range(3, 6):
        np.testing.assert_equal(second(*batch(step)), first(*batch(step)))
    np.testing.assert_equal(second.state, first.state)


def test_a_checkpoint_of_format_1_opens():
    """Written out here, so that the format cannot change unnoticed."""
    state = {"w": 2 * W, "b": 2 * B, "Step___": np.float64(7), "Setting___eps": np.float64(0.5)}
    for prefix in "Accl1___", "Accl2___":
        state |= {prefix + "w": W**2, prefix + "b": B**2}
    np.savez("old.npz", **state, **{"benday.checkpoint_version": np.int64(1)})
    trainer = trainer_with(Adam(values(False, Eps=1e-6)))
    trainer.load_checkpoint("old.npz")
    np.testing.assert_equal(trainer.state, state)


def test_a_wrong_checkpoint_changes_nothing():
    trainer = trainer_with(Adam())
    before = trainer.state
    trainer_with(SGD()).save_checkpoint("sgd.npz")
    version = {"benday.checkpoint_version": np.int64(1)}
    np.savez("plain.npz", **before)
    np.savez("newer.npz", **before, **dict.fromkeys(version, np.int64(2)))
    np.savez("shape.npz", **(before | {"b": B + 1, "w": W.T}), **version)
    Path("cut.npz").write_bytes(Path("sgd.npz").read_bytes()[:100])
    causes = {"sgd": "is missing", "plain": "no checkpoint", "newer": "format 2", "shape": '"w"'}
    for name, cause in (causes | {"cut": "", "absent": ""}).items():
        with pytest.raises(benday.Error, match=f"{name}.npz: .*{cause}"):
            trainer.load_checkpoint(f"{name}.npz")
    np.testing.assert_equal(trainer.state, before)


def test_refusals():
    with pytest.raises(benday.Error, match="defaultBeta1"):
        SGD(values(Beta1=0.9))
    with pytest.raises(benday.Error, match=r"beta2 is 1.*below 1"):
        Adam(values(Beta2=1))
    with pytest.raises(benday.Error, match="isConst"):
        Adam({"defaultEps": 0.1})
    stranger = SGD()
    stranger.insertSpecific("v", {"momentum": (0.5, True)})
    with pytest.raises(benday.Error, match='"v", which is not a trained weight'):
        trainer_with(stranger)

    trainer = trainer_with(SGD(values(False, Momentum=0.5)))
    with pytest.raises(benday.Error, match="learningRate is constant"):
        trainer.set_optimizer(SGD(values(LearningRate=0.5)))
    with pytest.raises(benday.Error, match="class"):
        trainer.set_optimizer(Adam())


def test_a_refused_step_changes_nothing():
    trainer = benday.trainer(MODEL, loss="cross-entropy", optimizer=Adam())
    trainer(randn(5, 6), np.arange(5) % 4)
    before = trainer.state
    with pytest.raises(benday.Error):
        trainer(randn(5, 6), np.arange(5))
    np.testing.assert_equal(trainer.state, before)


def test_parameters_that_the_exporter_merged_are_reported():
    graph = "g (float[5,4] x) => (float[5,4] y) { c = Identity(b) h = Add(x, b) y = Mul(h, c) }"
    with pytest.warns(UserWarning, match='"b" stands for several parameters'):
        trainer_with(SGD(), parse(graph, b=B))
