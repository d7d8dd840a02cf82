"""Histories that lie in rings, against PyTorch on the whole clip."""

import pickle
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import benday
from c_programs import AARCH64, ARMV7, RISCV64, run_main
from support import assert_close, execute, parse, randn, refusal

pytestmark = pytest.mark.filterwarnings("error:(?s).*compiled anew")


class Causal(nn.Module):
    def __init__(self, channels, dilations, bins=None, filler=0.0, taps=3):
        super().__init__()
        conv = nn.Conv1d if bins is None else nn.Conv2d
        self.convs = nn.ModuleList(
            conv(channels, channels, taps, dilation=d if bins is None else (d, 1))
            for d in dilations
        )
        self.shape, self.filler = (2, channels, -1, *([] if bins is None else [bins])), filler

    def forward(self, x):
        for conv in self.convs:
            pads = (1, 1) * (x.dim() - 3) + ((conv.kernel_size[0] - 1) * conv.dilation[0], 0)
            x = x + conv(F.pad(x, pads, value=self.filler)).tanh()
        return x

    def clip(self, steps):
        return randn(*(steps if size < 0 else size for size in self.shape))

    def expected(self, x):
        return self(torch.from_numpy(x)).detach().numpy()

    def export(self):
        names = {"input_names": ["x"], "output_names": ["y"], "dynamic_axes": {"x": {2: "steps"}}}
        torch.onnx.export(
            self, (torch.from_numpy(self.clip(9)),), "net.onnx", dynamo=False, **names
        )
        return "net.onnx"


def play(stream, x, cuts):
    return np.concatenate([stream(block)[0] for block in np.split(x, cuts, 2)], 2)


def random_cuts(steps, most, seed=0):
    ends = np.random.default_rng(seed).integers(0, most + 1, 2 * steps).cumsum()
    return ends[ends < steps]


def count_rings(*flags):
    text = execute("benday", "compile", "net.onnx", "--emit=linalg", *flags)
    return text.count("benday.ring_of")


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    ("channels", "bins", "filler"), [(3, None, 0), (24, None, -1.5), (8, 5, 0)]
)
def test_blocks_of_any_length(channels, bins, filler, threads):
    net = Causal(channels, [1, 7, 40], bins, filler)
    model = benday.compile(net.export(), carry=True, bounds={"steps": 33}, threads=threads)
    x, stream = net.clip(700), model.stream()
    for most in 33, 1:
        assert_close([play(stream, x, random_cuts(700, most))], [net.expected(x)])
        stream.reset()
    assert count_rings("--stream", "--bound=steps=33") == 3
    assert count_rings("--carry-all", "--bound=steps=33") == 0


@pytest.mark.parametrize("channels", [1, 4, 8, 20])
def test_a_single_step_has_code_of_its_own(channels):
    net = Causal(channels, [1, 9], taps=2)
    stream, x = (
        benday.compile(net.export(), carry=True, bounds={"steps": 40}).stream(),
        net.clip(200),
    )
    assert_close([play(stream, x, [*range(70), 100, 101, 102, 140, 160])], [net.expected(x)])
    text = execute("benday", "compile", "net.onnx", "--emit=linalg", "--stream", "--bound=steps=40")
    assert "benday.versions" in text
    assert text.count("benday.ring_of") == 2


def test_the_state_keeps_its_order_wherever_the_ring_stands():
    net = Causal(16, [20])
    model = benday.compile(net.export(), carry=True, bounds={"steps": 8})
    x, stream = net.clip(200), model.stream()
    for end in range(7, 190, 7):
        stream(x[:, :, end - 7 : end])
        (history,) = stream.state.values()
        np.testing.assert_array_equal(
            history, np.pad(x, [(0, 0), (0, 0), (40, 0)])[..., end : end + 40]
        )
    other = model.stream()
    other(x[:, :, :5])
    other.set_state(stream.state)
    for each in other, pickle.loads(pickle.dumps(stream)), stream:
        assert_close(each(x[:, :, end : end + 8]), [net.expected(x)[:, :, end : end + 8]])


def test_without_hints_a_call_may_outgrow_the_rings():
    net = Causal(64, [30])
    stream, x = benday.compile(net.export(), carry=True).stream(), net.clip(200_000)
    assert_close([play(stream, x, [4, 5, 100, 101, 70_000, 199_000])], [net.expected(x)])
    assert stream.compilations == 3


def test_a_refused_call_leaves_the_ring():
    source = parse(
        """g (float[1,2,steps] x, int64[1] at) => (y) {
        z = Conv<dilations = [5], pads = [10, 0]>(x, w) t = Gather(table, at) y = Add(z, t) }""",
        w=randn(2, 2, 3),
        table=np.zeros(4, "f"),
    )
    stream, x = benday.compile(source, carry=True, bounds={"steps": 6}).stream(), randn(1, 2, 60)
    blocks = []
    for block in np.split(x, 10, 2):
        with pytest.raises(benday.Error, match="index"):
            stream(block + 9, [4])
        blocks += stream(block, [0])
    expected = F.conv1d(F.pad(torch.tensor(x), (10, 0)), torch.tensor(randn(2, 2, 3)), dilation=5)
    assert_close([np.concatenate(blocks, 2)], [expected.numpy()])


def test_a_cache_that_the_graph_slides_itself():
    source = parse(
        """g (float[steps,4] x, float[30,4] old) => (y, float[30,4] next) {
        all = Concat<axis = 0>(old, x)
        first = Constant<value_ints = [-30]>() last = Constant<value_ints = [1000]>()
        next = Slice(all, first, last)
        y = ReduceSum<keepdims = 0>(all) }"""
    )
    onnx.save(source, "net.onnx")
    stream, x = (
        benday.compile(source, carry={"next": "old"}, bounds={"steps": 4}).stream(),
        randn(99, 4),
    )
    for end in range(3, 100, 3):
        assert_close(stream(x[end - 3 : end]), [x[max(end - 33, 0) : end].sum()], 1e-4)


def blocks_in_c(first, count, steps, name="y"):
    call = "net_run(context, steps, x + steps * i * 32, y + steps * i * 32)".replace(
        "steps", str(steps)
    )
    return f"""{{ float *x = slurp("{first}"), *y = malloc(last_size);
        for (int i = 0; i < {count}; ++i) CHECK({call} == 0);
        spill("{name}", y, last_size); }}"""


def write_blocks(name, x, steps):
    np.stack(np.split(x, x.shape[2] // steps, 2)).tofile(name)


def read_blocks(name, steps):
    return np.concatenate(np.fromfile(name, "f").reshape(-1, 2, 16, steps), 2)


@pytest.mark.parametrize("target", [AARCH64, ARMV7, RISCV64], ids=str)
def test_saved_state_suits_another_cpu_and_block_size(target):
    net = Causal(16, [1, 20])
    x, expected = net.clip(170), net.expected(net.clip(170))
    execute("benday", "compile", net.export(), "--stream", "--bound=steps=7", "-o", "net.o")
    assert "NET_OFFSET_" not in Path("net.h").read_text()
    write_blocks("head", x[:, :, :70], 7)
    save = """{ static char saved[NET_SAVED_BYTES]; CHECK(net_save_state(context, saved) == 0);
        spill("state.bin", saved, sizeof saved); }"""
    run_main(blocks_in_c("head", 10, 7) + save)
    assert_close([read_blocks("y", 7)], [expected[:, :, :70]])

    execute("benday", "compile", "net.onnx", "--stream", "--bound=steps=64", *target, "-o", "net.o")
    write_blocks("tail", x[:, :, 70:], 50)
    load = """{ char *saved = slurp("state.bin"); int64_t bytes = (int64_t)last_size;
        CHECK(net_load_state(context, saved, bytes) == 0);
        CHECK(net_load_state(context, saved, bytes - 1) == NET_DAMAGED_STATE);
        saved[bytes - 9] ^= 1; CHECK(net_load_state(context, saved, bytes) == NET_DAMAGED_STATE);
        saved[8] = 2;
        CHECK(net_load_state(context, saved, bytes) == NET_UNKNOWN_STATE_VERSION); }"""
    run_main(load + blocks_in_c("tail", 2, 50), target)
    stream = benday.compile("net.onnx", carry=True).stream()
    stream.load_checkpoint("state.bin")
    assert_close([read_blocks("y", 50), *stream(x[:, :, 70:])], [expected[:, :, 70:]] * 2)


def test_a_checkpoint_from_before_the_rings():
    """Of a delay by 6 steps, after the steps 1 to 9."""
    inputs = Path(__file__).parents[1] / "Storage/Inputs"
    stream = benday.compile(inputs / "delay.onnx", carry=True, bounds={"steps": 4}).stream()
    stream.load_checkpoint(inputs / "delay-checkpoint-1.npz")
    assert_close(stream(np.zeros((1, 1, 4), "f")), [np.float32([[[4, 5, 6, 7]]])])


@pytest.mark.parametrize(("flag", "warns"), [("--carry-all", True), ("--stream", False)])
def test_copying_long_histories_is_warned_of(flag, warns):
    command = [
        "benday",
        "compile",
        Causal(8, [99]).export(),
        flag,
        "--bound=steps=4",
        "-o",
        "net.o",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert ("12672 bytes of history" in done.stderr) == warns


def test_the_two_flags_exclude_each_other():
    flags = ["--stream", "--carry-all", "--bound=steps=4", "-o", "net.o"]
    assert "give one of them" in refusal("compile", Causal(2, [1]).export(), *flags)
