"""Networks that were exported for a whole clip and are not plainly causal, against PyTorch."""

import io
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import benday
from c_programs import call, results, run_main
from support import assert_close, execute, parse, randn, refusal, run_onnxruntime

pytestmark = pytest.mark.filterwarnings("ignore")  # The exporter has much to say.


class Net(nn.Module):
    """Takes [2, 4, steps]. `formula` calls `m(Layer, ...)` for each of its layers."""

    def __init__(self, formula):
        super().__init__()
        torch.manual_seed(0)
        self.formula, self.layers = formula, nn.ModuleList()
        self.whole(randn(2, 4, 48))

    def layer(self, kind, *arguments, **options):
        self.count += 1
        if self.count > len(self.layers):
            self.layers.append(kind(*arguments, **options))
        return self.layers[self.count - 1]

    def forward(self, x):
        self.count = 0
        return self.formula(self.layer, x)

    def whole(self, x):
        y = self(torch.tensor(x))
        return [each.detach().numpy() for each in (y if isinstance(y, tuple) else [y])]

    def export(self, axes=None, opset=17):
        file = io.BytesIO()
        torch.onnx.export(
            self.eval(), (torch.zeros(2, 4, 48),), file, dynamo=False, opset_version=opset,
            input_names=["x"], dynamic_axes={"x": {2: "steps"} if axes is None else axes},
        )  # fmt: skip
        return file.getvalue()


def conv(m, x, taps, before=0, after=0, **options):
    x = F.pad(x, (before, after)) if before or after else x
    return m(nn.Conv1d, x.shape[1], 4, taps, **options)(x).tanh()


def gru(m, x):
    return m(nn.GRU, 4, 4)(x.permute(2, 0, 1))[0].permute(1, 2, 0)


def up(m, x, taps, stride, **options):
    return m(nn.ConvTranspose1d, 4, 4, taps, stride, **options)(x)


def cropped_residuals(m, x, padding):
    dry = y = F.pad(x, (padding, 0)) if padding else x
    skip = 0
    for dilation in 1, 2, 7:
        z = conv(m, y, 3, dilation=dilation)
        z = z + conv(m, dry, 1)[:, :, -z.shape[2] :]
        skip = z if dilation == 1 else z + skip[:, :, -z.shape[2] :]
        y = conv(m, z, 1) + y[:, :, -z.shape[2] :]
    return skip


def dual_path(m, x):
    bands = m(nn.Linear, 4, 15)(x.transpose(1, 2)).reshape(-1, 5, 3)
    bands = m(nn.GRU, 3, 2, batch_first=True, bidirectional=True)(bands)[0]
    rows = bands.reshape(2, -1, 5, 4).transpose(1, 2).reshape(10, -1, 4)
    rows = m(nn.LSTM, 4, 4, batch_first=True)(rows)[0]
    return rows.reshape(2, 5, -1, 4).sum(1).transpose(1, 2)


def along_frequency(m, x):
    y = m(nn.Conv2d, 1, 3, (1, 3))(F.pad(x[:, None], (2, 0)))
    return m(nn.ConvTranspose2d, 3, 1, (3, 1), (2, 1))(y)[:, 0]


def codec(m, x):
    z = gru(m, conv(m, conv(m, x, 4, 2, stride=2), 6, 3, stride=3))
    return up(m, up(m, z, 6, 3)[..., :-3].tanh(), 4, 2)[..., :-2]


def stacked(m, x):
    frames = x.transpose(1, 2).reshape(2, -1, 12).transpose(1, 2)
    return conv(m, frames, 2, 1)


def unfolded(x, size, stride):
    return F.unfold(F.pad(x, (size - stride, 0))[:, None], (4, size), stride=(1, stride))


def attend(m, x, mask=None):
    q, k, v = m(nn.Linear, 4, 12)(x.transpose(1, 2)).reshape(2, -1, 3, 2, 2).permute(2, 0, 3, 1, 4)
    y = F.scaled_dot_product_attention(q, k, v, mask, is_causal=mask is None)
    return x + y.transpose(2, 3).reshape(2, 4, -1)


def distances(x):
    steps = torch.arange(x.shape[2])
    return steps[:, None] - steps


def by_einsum(m, x):
    scores = torch.einsum("bcj,bci->bij", x, conv(m, x, 1)).masked_fill(distances(x) < 0, -math.inf)
    return torch.einsum("bij,bcj->bic", scores.softmax(-1), x).transpose(1, 2)


class Tables(nn.Module):
    """A position for each step and a stored mask, as small language models have them."""

    def __init__(self, most):
        super().__init__()
        self.positions = nn.Embedding(most, 4)
        self.register_buffer("mask", torch.ones(1, most, most).tril())

    def forward(self, x):
        steps = x.shape[2]
        y = x.transpose(1, 2) + self.positions(torch.arange(steps))
        scores = (y @ y.transpose(1, 2) / 2).masked_fill(
            self.mask[:, :steps, :steps] == 0, -math.inf
        )
        return (scores.softmax(-1) @ y).transpose(1, 2)


# Each with its delay, and the steps of which a chunk must be a multiple.
NETS = {
    "dual-path": (dual_path, 0, 1),
    "dual-path-ahead": (lambda m, x: dual_path(m, conv(m, x, 3, padding=1)), 1, 1),
    "along-frequency": (along_frequency, 0, 1),
    "codec": (codec, 0, 6),
    "upsampled": (lambda m, x: conv(m, F.interpolate(gru(m, x), scale_factor=3), 3, 2), 0, 1),
    "pooled": (lambda m, x: gru(m, F.avg_pool1d(F.max_pool1d(x, 2), 2)), 0, 4),
    "stacked": (stacked, 0, 3),
    "unfolded": (lambda m, x: conv(m, unfolded(x, 4, 2), 2, 1), 0, 2),
    "unfolded-in-place": (lambda m, x: gru(m, unfolded(x, 1, 1)), 0, 1),
    "padded-once": (lambda m, x: cropped_residuals(m, x, 20), 0, 1),
    "padded-once-twice": (
        lambda m, x: cropped_residuals(m, gru(m, cropped_residuals(m, x, 20)), 20),
        0,
        1,
    ),
    "padded-too-little": (lambda m, x: cropped_residuals(m, x, 15), 5, 1),
    "zeros-in-front": (lambda m, x: conv(m, torch.cat([torch.zeros(2, 4, 2), x], 2), 3), 0, 1),
    "unpadded": (lambda m, x: gru(m, cropped_residuals(m, x, 0)), 20, 1),
    "same": (lambda m, x: x + gru(m, conv(m, conv(m, x, 5, padding=2), 3, 3, 3, dilation=3)), 5, 1),
    "shifted": (lambda m, x: gru(m, conv(m, F.pad(x, (-2, 2)), 3, 2)), 2, 1),
    "difference": (lambda m, x: gru(m, x[..., 1:] - x[..., :-1]), 1, 1),
    "every-other": (lambda m, x: gru(m, x[..., 1::2] * x[..., ::2]), 0, 2),
    "strided-ahead": (lambda m, x: conv(m, conv(m, x, 3, padding=1), 5, stride=2, padding=2), 1, 2),
    "vocoder": (lambda m, x: conv(m, up(m, x, 8, 4, padding=2), 3, padding=1), 3, 1),
    "mean-ahead": (lambda m, x: F.avg_pool1d(gru(m, x), 5, 1, 2, count_include_pad=False), 2, 1),
    "two-outputs": (lambda m, x: (conv(m, x, 3, padding=1), gru(m, x[..., ::2])), 2, 2),
    "running-mean": (lambda m, x: x.cumsum(2) / (1 + torch.arange(x.shape[2])), 0, 1),
    "attention": (lambda m, x: attend(m, attend(m, x)), 0, 1),
    "attention-ahead": (lambda m, x: attend(m, attend(m, conv(m, x, 5, padding=2))), 2, 1),
    "attention-window": (lambda m, x: attend(m, x, (distances(x) >= 0) & (distances(x) < 7)), 0, 1),
    "attention-slope": (
        lambda m, x: attend(m, x, (distances(x) / -4).masked_fill(distances(x) < 0, -1e9)),
        0,
        1,
    ),
    "attention-tables": (lambda m, x: m(Tables, 128)(x), 0, 1),
    "attention-einsum": (by_einsum, 0, 1),
}


def play(stream, x, cuts):
    parts = zip(*(stream(chunk) for chunk in np.split(x, cuts, 2)), strict=True)
    return [np.concatenate(each, 2) for each in parts]


def assert_lags(got, whole, delay):
    for y, wanted in zip(got, whole, strict=True):
        lag = delay * y.shape[2] // got[0].shape[2]
        assert not y[..., :lag].any()
        assert_close([y[..., lag:]], [wanted[..., : y.shape[2] - lag]])


@pytest.mark.parametrize("name", NETS)
@pytest.mark.parametrize("steps", [None, "steps:48", "hop"])
def test_chunks_give_the_whole_run_with_a_delay(name, steps):
    formula, delay, hop = NETS[name]
    net, x = Net(formula), randn(2, 4, 96)
    shapes = {"x": (2, 4, hop if steps == "hop" else steps)}
    model = benday.compile(net.export(), carry=True, shapes=shapes)
    assert model.delay == delay
    cuts = 96 // hop if steps == "hop" else [*(hop * np.array([1, 1, 2, 5, 6])), 48]
    stream = model.stream()
    for _ in range(2):
        assert_lags(play(stream, x, cuts), net.whole(x), delay)
        stream.reset()
    assert model.compilations == 1 or steps is None


@pytest.mark.parametrize("name", ["dual-path", "same", "padded-once", "unpadded", "codec"])
def test_a_file_of_fixed_length(name):
    formula, delay, _ = NETS[name]
    net, x = Net(formula), randn(2, 4, 144)
    model = benday.compile(net.export({}), carry=True)
    assert_lags(play(model.stream(), x, 3), net.whole(x), delay)


@pytest.mark.parametrize("name", ["padded-once", "same", "attention", "attention-window"])
def test_state_moves_to_another_stream(name):
    net, x = Net(NETS[name][0]), randn(2, 4, 60)
    model = benday.compile(net.export(), carry=True, bounds={"steps": 30})
    first, second = model.stream(), model.stream()
    (head,) = first(x[..., :30])
    first.save_checkpoint("middle.npz")
    second(x[..., 50:])
    second.load_checkpoint("middle.npz")
    assert_lags([np.concatenate([head, *second(x[..., 30:])], 2)], net.whole(x), model.delay)


def test_a_clip_that_is_padded_once_keeps_one_history_and_works_on_new_steps():
    Path("net.onnx").write_bytes(Net(NETS["padded-once"][0]).export())
    stream = benday.compile("net.onnx", carry=True, bounds={"steps": 8}).stream()
    stream(randn(2, 4, 3))
    assert {name: array.shape for name, array in stream.state.items()} == {
        "/Pad/history": (2, 4, 20)
    }
    text = execute("benday", "compile", "net.onnx", "--stream", "--bound=steps=8", "--emit=linalg")
    assert text.count("benday.ring_of") == 3


def test_a_window_of_attention_keeps_no_more_than_it_sees():
    stream = benday.compile(Net(NETS["attention-window"][0]).export(), carry=True).stream()
    stream(randn(2, 4, 50))
    assert sorted(array.size for array in stream.state.values()) == [1, 48, 48]


def test_a_stream_that_outruns_its_positions():
    stream = benday.compile(Net(NETS["attention-tables"][0]).export(), carry=True).stream()
    stream(randn(2, 4, 128))
    with pytest.raises(benday.Error, match=r"128"):
        stream(randn(2, 4, 1))


@pytest.mark.parametrize("flag", ["--stream", "--carry-all"])
@pytest.mark.parametrize("name", ["same", "codec", "attention", "padded-once"])
def test_from_c(name, flag):
    formula, delay, _ = NETS[name]
    net, x = Net(formula), randn(2, 4, 24)
    Path("net.onnx").write_bytes(net.export())
    flags = ["--shape=x=2,4,12", "--bound=past=64", flag, "-o", "net.o"]
    execute("benday", "compile", "net.onnx", *flags)
    x[..., :12].tofile("first")
    first = f'CHECK(NET_DELAY == {delay} && net_run(context, slurp("first"), malloc(999)) == 0);'
    run_main(first + call("run", [x[..., 12:]], [x[..., 12:]]))
    assert_close(results("run", [x[..., 12:]]), [net.whole(x)[0][..., 12 - delay : 24 - delay]])


def test_attention_needs_a_bound_in_c():
    Path("net.onnx").write_bytes(Net(NETS["attention"][0]).export())
    message = refusal("compile", "net.onnx", "--stream", "--bound=steps=8", "-o", "net.o")
    assert "--bound past=" in message


def test_a_chunk_that_is_no_multiple_of_the_strides():
    stream = benday.compile(Net(codec).export(), carry=True, bounds={"steps": 12}).stream()
    with pytest.raises(benday.Error, match="moves by 6 steps"):
        stream(randn(2, 4, 8))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda m, x: attend(m, gru(m, x), distances(x) >= -1), "MatMul.*mixes time steps"),
        (lambda m, x: gru(m, x)[..., : x.shape[2] // 2], "Slice.*drops time steps"),
        (lambda m, x: gru(m, x)[..., -5:], "Slice.*depends on the length|drops time steps"),
        (lambda m, x: conv(m, x, 3, padding=1) / x.shape[2], "Div.*depends on the length"),
        (lambda m, x: gru(m, x) + (x.shape[2] - torch.arange(x.shape[2])), "depends on the length"),
        (lambda m, x: gru(m, x).reshape(2, -1, 4), "Reshape.*(mixes time steps|moves by 4)"),
        (lambda m, x: conv(m, x, 3, padding=1).mean(2), "ReduceMean.*mixes time steps"),
        (lambda m, x: gru(m, conv(m, x, 3, padding=1))[..., -1], "Conv.*not causal"),
        (lambda m, x: gru(m, F.pad(x, (2, 0), "reflect"))[..., 2:], "Pad"),
        (lambda m, x: conv(m, F.pad(x, (2, 0), "replicate"), 3), "Pad"),
        (lambda m, x: gru(m, F.interpolate(x, scale_factor=2, mode="linear")), "Resize"),
    ],
)
@pytest.mark.parametrize("steps", [None, 6, "steps:6"])
def test_a_refusal_names_the_node(formula, message, steps):
    with pytest.raises(benday.Error, match=message):
        benday.compile(Net(formula).export(), carry=True, shapes={"x": (2, 4, steps)})


def test_a_trainer_cannot_lag():
    with pytest.raises(benday.Error, match=r"Conv.*not causal"):
        benday.compile(Net(NETS["same"][0]).export(), carry=True, loss="mse")


STEP = "fed = MatMul(h, w) sum = Add(row, fed) next = Tanh(sum) out = Identity(next)"
TRIPS = "size = Shape(x) trips = Gather(size, zero)"
LOOPS = {
    "scan": f"""last, y = Scan(start, x) <num_scan_inputs = 1, body =
        b (float[4] h, float[4] row) => (float[4] next, float[4] out) {{ {STEP} }}>""",
    "loop": f"""{TRIPS} last, y = Loop(trips, yes, start) <body =
        b (int64 i, bool go, float[4] h) => (bool again, float[4] next, float[4] out) {{
        again = Identity(go) row = Gather(x, i) {STEP} }}>""",
    "while": f"""{TRIPS} t, most, last, y = Loop(endless, yes, zero, trips, start) <body =
        b (int64 i, bool go, int64 now, int64 end, float[4] h)
        => (bool again, int64 then, int64 same, float[4] next, float[4] out) {{
        then = Add(now, one) again = Less(then, end) same = Identity(end)
        row = Gather(x, now) {STEP} }}>""",
}


@pytest.mark.parametrize("kind", LOOPS)
@pytest.mark.parametrize(("declared", "steps"), [("T", None), ("T", "T:3"), ("T", 3), (3, 3)])
def test_a_layer_that_a_converter_wrote_as_a_loop(kind, declared, steps):
    def source(length):
        numbers = {"zero": 0, "one": 1, "endless": 2**62, "yes": True}
        numbers = {name: np.array(value) for name, value in numbers.items()}
        graph = f"g (float[{length},4] x) => (y, last) {{ {LOOPS[kind]} }}"
        return parse(graph, w=randn(4, 4) / 2, start=randn(4), **numbers)

    x = randn(12, 4)
    stream = benday.compile(source(declared), carry=True, shapes={"x": (steps, 4)}).stream()
    ys, lasts = zip(*(stream(chunk) for chunk in np.split(x, 4)), strict=True)
    assert_close([np.concatenate(ys), lasts[-1]], run_onnxruntime(source("T"), x=x))


@pytest.mark.parametrize("seed", range(40))
def test_random_windows(seed):
    """Each at its own rate, and with any padding that adds no steps."""
    random = np.random.default_rng(seed)
    plan = [(random.integers(5), *random.integers(1, 4, 3), random.random(2)) for _ in range(4)]
    hop = math.prod(stride for kind, _, _, stride, _ in plan if kind == 0)

    def formula(m, x):
        for kind, taps, dilation, stride, shares in plan:
            reach = (taps - 1) * dilation
            before, after = np.diff([0, *np.sort(np.round(shares * reach).astype(int))]).tolist()
            if kind == 0:
                x = conv(m, x, int(taps), before, after, dilation=int(dilation), stride=int(stride))
            elif kind == 1:
                y = conv(m, x, int(taps), before, dilation=int(dilation))
                x = y + x[..., after : after + y.shape[2]] if after else y + x[..., -y.shape[2] :]
            elif kind == 2:
                x = up(m, x, int(stride + 2 * dilation), int(stride), padding=int(dilation))
            else:
                x = (
                    gru(m, x)
                    if kind == 3
                    else F.pad(x, (int(taps), 0), value=2.0)[..., : -int(taps)]
                )
        return conv(m, x, 2, 1)

    net, x = Net(formula), randn(2, 4, 40 * hop)
    model = benday.compile(net.export(), carry=True, bounds={"steps": 30 * hop})
    got = play(model.stream(), x, hop * np.array([1, 2, 2, 5, 12]))
    assert model.delay < got[0].shape[2] // 2
    assert_lags(got, net.whole(x), model.delay)
