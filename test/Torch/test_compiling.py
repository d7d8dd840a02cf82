"""`benday.compile` of modules and exported programs."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

import benday
from support import execute
from torch_modules import LanguageModel, assert_same, module_of


def test_an_example_of_one_step_leaves_batch_and_length_open():
    module = LanguageModel(dropout=0.5).eval()
    model = benday.compile(module, example=(torch.tensor([[3]]),))
    assert [(port.name, port.shape) for port in model.inputs] == [("tokens", (None, None))]
    for shape in (1, 1), (3, 7):
        tokens = torch.randint(0, 20, shape)
        assert_same(model(tokens), [module(tokens)])


def test_states_keywords_and_named_results():
    def forward(self, x, state, gain=1.0):
        y, (h, c) = self.lstm(x, state)
        return {"y": y * gain, "nothing": None, "last": (h, c)}

    module = module_of(forward, lstm=nn.LSTM(3, 4, batch_first=True))
    example = {"x": torch.randn(1, 2, 3), "state": tuple(torch.randn(2, 1, 1, 4)), "gain": 2.0}
    model = benday.compile(module, example=example)
    assert [port.name for port in model.inputs] == ["x", "state_0", "state_1"]
    assert [port.name for port in model.outputs] == ["y", "last_0", "last_1"]
    x, state = torch.randn(5, 6, 3), tuple(torch.randn(2, 1, 5, 4))
    expected = module(x, state, 2.0)
    assert_same(model(x, *state), [expected["y"], *expected["last"]])


def test_the_current_mode_counts():
    module, x = nn.BatchNorm1d(3), torch.randn(6, 3) + 5
    model = benday.compile(module, example=(x,))
    assert not module.running_mean.any()
    assert_same(model(x), [module(x)])


def test_a_branch_on_a_size_is_checked_in_each_call():
    module = module_of(lambda _, x: x * 2 if x.shape[0] > 4 else x * 3)
    model = benday.compile(module, example=(torch.ones(1, 2),))
    assert_same(model(x := torch.randn(4, 5)), [x * 3])
    with pytest.raises(benday.Error, match=r"x.shape\[0\] <= 4 in test_compiling.py, line"):
        model(torch.ones(5, 2))


def test_a_squeeze_keeps_the_rank_of_the_example():
    model = benday.compile(module_of(lambda _, x: x.squeeze(0).sum(0)), example=torch.ones(1, 3, 2))
    assert_same(model(x := torch.randn(1, 4, 5)), [x[0].sum(0)])
    with pytest.raises(benday.Error):
        model(torch.ones(2, 4, 5))


def test_a_buffer_that_calls_change_is_carried():
    def forward(self, x):
        self.total += x.sum(0)
        return x + self.total

    module = module_of(forward, total=nn.Buffer(torch.ones(3)))
    stream = benday.compile(module, example=(torch.ones(2, 3),)).stream()
    for rows in 2, 4:
        x = torch.randn(rows, 3)
        assert_same(stream(x), [module(x)])


def test_state_in_a_plain_member_is_warned_of():
    def forward(self, x):
        self.shown, self.hidden = self.gru(x, self.hidden)
        self.calls += 1
        return self.shown

    module = module_of(forward, gru=nn.GRU(3, 4), hidden=None, calls=0)
    with pytest.warns(UserWarning, match="Net: a call changes hidden, calls, which the next"):
        benday.compile(module, example=(torch.ones(2, 3),))
    assert (module.hidden, module.calls, hasattr(module, "shown")) == (None, 0, False)


def test_programs_and_their_files():
    module, x = nn.Sequential(nn.Linear(4, 3), nn.Tanh()), torch.randn(2, 4)
    program = torch.export.export(module, (x,))
    torch.export.save(program, "m.pt2")
    Path("m.pt2").rename("M.PT2")
    for source in program, "M.PT2":
        assert_same(benday.compile(source)(x), [module(x)])

    result = subprocess.run(["benday", "inspect", "M.PT2"], capture_output=True, text=True)
    assert result.returncode == 1
    assert "only PyTorch opens" in result.stderr
    Path("bad.pt2").write_bytes(Path("M.PT2").read_bytes()[:100])
    with pytest.raises(benday.Error, match=r"bad\.pt2: PyTorch cannot open it"):
        benday.compile("bad.pt2")


def test_refusals():
    module = nn.Linear(4, 3)
    with pytest.raises(benday.Error, match=r"Linear: .*example=\(x,\)"):
        benday.compile(module)
    with pytest.raises(benday.Error, match=r"PyTorch cannot export it: .*same reduction dim"):
        benday.compile(module, example=(torch.ones(2, 5),))
    with pytest.raises(benday.Error, match="example= is for PyTorch"):
        benday.compile("m.onnx", example=(torch.ones(2, 5),))


def test_pytorch_stays_optional():
    script = "import sys, benday; print({'torch', 'onnx'} & sys.modules.keys())"
    assert execute(sys.executable, "-c", script).strip() == "set()"
