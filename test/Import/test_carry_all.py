"""`carry=True`: a model that was exported for whole sequences, fed in chunks."""

import io
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import benday
from recurrent_reference import layer
from support import assert_close, execute, parse, randn, run_c

CUTS = [3, 4, 4, 6, 15]
OPEN_TIME = {"X": {0: "steps"}}


def swap(x):
    return x.transpose(1, 2)


class Net(nn.Module):
    """Takes [batch, steps, 4]. `formula` gets the layers and the input."""

    def __init__(self, formula):
        super().__init__()
        torch.manual_seed(0)
        self.formula = formula
        self.lstm, self.gru = nn.LSTM(4, 4, 2, batch_first=True), nn.GRU(4, 4, batch_first=True)
        self.dense, self.norm = nn.Linear(4, 4), nn.LayerNorm(4)
        self.valid, self.same = nn.Conv1d(4, 4, 3), nn.Conv1d(4, 4, 3, padding=1)
        self.full = nn.Conv1d(4, 4, 3, padding=8, dilation=4, groups=2)
        self.strided, self.image = nn.Conv1d(4, 4, 4, stride=2), nn.Conv2d(1, 3, (2, 3), 1, (0, 1))
        self.h0 = nn.Parameter(torch.randn(1, 2, 4))

    def forward(self, x):
        return self.formula(self, x)

    def causal(self, x):
        return swap(self.valid(nn.functional.pad(swap(x), (2, 0))))

    def chomped(self, x):
        return swap(self.full(swap(x))[..., :-8])

    def spectral(self, x):
        return self.image(nn.functional.pad(x[:, None], (0, 0, 1, 0))).sum(1)

    def halved(self, x):
        return swap(self.strided(nn.functional.pad(swap(x), (2, 0))))

    def export(self):
        file = io.BytesIO()
        torch.onnx.export(
            self, (torch.zeros(2, 8, 4),), file, dynamo=False, opset_version=17,
            input_names=["x"], dynamic_axes={"x": {1: "steps"}},
        )  # fmt: skip
        return file.getvalue()

    def whole(self, x):
        return self(torch.tensor(x)).detach().numpy()


STREAMABLE = {
    "stack": lambda m, x: m.dense(m.gru(m.norm(m.lstm(x)[0]) + x)[0]).softmax(-1),
    "learned-start": lambda m, x: m.gru(x, m.h0)[0],
    "causal": lambda m, x: m.chomped(m.lstm(m.causal(x).relu())[0]),
    "no-loop": lambda m, x: x + m.causal(m.chomped(x).tanh()),
    "image": lambda m, x: m.gru(m.spectral(x))[0],
    "running-sum": lambda m, x: m.gru(x.cumsum(1))[0],
    "position": lambda m, x: m.gru(x + torch.arange(x.shape[1])[:, None] / 8)[0],
}
pytestmark = pytest.mark.filterwarnings("ignore")  # The exporter has much to say.


@pytest.mark.parametrize("name", STREAMABLE)
@pytest.mark.parametrize("steps", [None, "steps:24"])
def test_chunks_give_what_the_whole_gives(name, steps):
    net, x = Net(STREAMABLE[name]), randn(2, 24, 4)
    model = benday.compile(net.export(), carry=True, shapes={"x": (2, steps, 4)})
    assert steps is None or model.outputs[0].shape[1] == steps
    stream = model.stream()
    for _ in range(2):
        chunks = [stream(chunk)[0] for chunk in np.split(x, CUTS, axis=1)]
        assert_close([np.concatenate(chunks, 1)], [net.whole(x)])
        stream.reset()
    assert_close(model(x), [net.whole(x)])


@pytest.mark.parametrize(
    ("formula", "cuts"),
    [
        (lambda m, x: m.gru(m.halved(x))[0], [2, 6, 8]),
        (lambda m, x: m.dense(m.gru(x)[0].flatten(0, 1)).reshape(2, -1, 4), CUTS[:2]),
        (lambda m, x: m.gru(nn.functional.pad(x, (0, 0, 2, 0), value=3.0)[:, :-2])[0], CUTS[:2]),
    ],
    ids=["stride", "merged-axes", "delay"],
)
def test_what_needs_fixed_chunks(formula, cuts):
    net, x = Net(formula), randn(2, 12, 4)
    stream = benday.compile(net.export(), carry=True).stream()
    chunks = [stream(chunk)[0] for chunk in np.split(x, cuts, axis=1)]
    assert_close([np.concatenate(chunks, 1)], [net.whole(x)])


def test_a_chunk_must_be_a_multiple_of_the_stride():
    stream = benday.compile(Net(lambda m, x: m.gru(m.halved(x))[0]).export(), carry=True).stream()
    with pytest.raises(benday.Error, match=r"strided/Conv.*moves by 2 steps"):
        stream(randn(2, 5, 4))


@pytest.mark.parametrize("steps", [None, "steps:12"])
def test_a_head_on_the_last_step(steps):
    net, x = Net(lambda m, x: m.dense(m.lstm(x)[0][:, -1]) + m.gru(x)[1][0]), randn(2, 12, 4)
    stream = benday.compile(net.export(), carry=True, shapes={"x": (2, steps, 4)}).stream()
    stream(x[:, :7])
    assert_close(stream(x[:, 7:]), [net.whole(x)])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda m, x: m.full(swap(m.gru(x)[0])), "full/Conv.*adds time steps"),
        (lambda m, x: m.gru(swap(m.same(swap(x))))[1], "same/Conv.*not causal"),
        (lambda m, x: m.gru(x)[0].softmax(1), "Softmax.*mixes time steps"),
        (lambda m, x: m.gru(x - x.mean(1, True))[0], "ReduceMean.*mixes time steps"),
        (lambda m, x: m.gru(x.flip(1))[0], "Slice.*mixes time steps"),
        (lambda m, x: m.gru(x)[0] @ swap(x), "MatMul.*mixes time steps"),
        (lambda m, x: m.gru(x)[0][:, 0], "Gather"),
        (lambda m, x: m.gru(x + x[:, -1:])[0], "from the last one"),
        (lambda m, x: m.dense(x), "no recurrent layer"),
    ],
)
@pytest.mark.parametrize("steps", [None, 1, 6, "steps:6"])
def test_what_mixes_steps_is_refused_by_name(formula, message, steps):
    with pytest.raises(benday.Error, match=message):
        benday.compile(Net(formula).export(), carry=True, shapes={"x": (2, steps, 4)})


def test_layers_that_cannot_be_carried():
    with pytest.raises(benday.Error, match=r'"rnn".*bidirectional'):
        benday.compile(layer("GRU", 2, 3, 1, 2, direction="bidirectional").model(), carry=True)
    source = layer("GRU", 2, 3, 1, 2, extras=["initial_h"]).model(("X", "initial_h"), OPEN_TIME)
    with pytest.raises(benday.Error, match=r'"rnn".*initial state.*carry=\{output: input\}'):
        benday.compile(source, carry=True)
    both = """g (float[3,1,2] x) => (y) {
        a = RNN(x, w, w) b = RNN<direction = "reverse">(x, w, w) y = Add(a, b) }"""
    with pytest.raises(benday.Error, match=r'"b".*against the direction of node "a"'):
        benday.compile(parse(both, w=randn(1, 2, 2)), carry=True)


@pytest.mark.parametrize(
    ("features", "steps", "hidden"),
    [(4, 4, 1), (8, 2, 2), (16, 8, 7), (17, 8, 8), (19, 15, 8), (2, 5, 17), (2, 5, 99)],
)
def test_a_reverse_layer_takes_the_last_chunk_first(features, steps, hidden):
    extras = "B", "initial_h", "initial_c"
    node = layer("LSTM", features, steps, 1, hidden, extras=extras, direction="reverse")
    shapes = {"X": ("steps:16", 1, features)}
    stream = benday.compile(node.model(open_axes=OPEN_TIME), carry=True, shapes=shapes).stream()
    early, late = np.array_split(node.operands["X"], 2)
    second, (first, *states) = stream(late)[0], stream(early)
    assert_close([np.concatenate([first, second]), *states], node.expected()[0])


def test_masked_steps_repeat_the_output_of_the_chunk_before():
    node = layer("GRU", 3, 8, 4, 5, extras=("mask", "initial_h"), masked_output="last")
    source = node.model(("X", "mask"), OPEN_TIME | {"mask": {0: "steps"}})
    stream = benday.compile(source, carry=True).stream()
    pairs = zip(*(np.split(node.operands[name], 4) for name in ("X", "mask")), strict=True)
    assert_close([np.concatenate([stream(*pair)[0] for pair in pairs])], node.expected()[0][:1])


def test_a_stateful_layer_is_always_carried():
    node = layer("LSTM", 3, 6, 2, 5, extras=("initial_c",), stateful=1)
    stream = benday.compile(node.model(open_axes=OPEN_TIME)).stream()
    chunks = [stream(chunk)[0] for chunk in np.split(node.operands["X"], 2)]
    assert_close([np.concatenate(chunks), *reversed(stream.state.values())], node.expected()[0])


@pytest.mark.parametrize("steps", [None, "steps:8"])
def test_state_is_read_saved_and_restored(steps):
    net, x = Net(STREAMABLE["causal"]), randn(2, 16, 4)
    model = benday.compile(net.export(), carry=True, shapes={"x": (2, steps, 4)})
    stream, given, loaded = model.stream(), model.stream(), model.stream()
    stream(x[:, :8])
    stream.save_checkpoint("middle.npz")
    given.set_state(stream.state)
    loaded.load_checkpoint("middle.npz")
    for each in stream, given, loaded:
        assert_close(each(x[:, 8:]), [net.whole(x)[:, 8:]])
    stream.reset()
    stream.save_checkpoint("start.npz")
    loaded.load_checkpoint("start.npz")
    assert_close(loaded(x[:, :8]), [net.whole(x)[:, :8]])


def test_a_refused_call_leaves_the_state_alone():
    node = layer("GRU", 3, 4, 3, 5, sequence_lens=[4, 4, 4])
    source = node.model(("X", "sequence_lens"), OPEN_TIME)
    stream = benday.compile(source, carry=True, shapes={"X": ("steps:4", 3, 3)}).stream()
    stream(randn(4, 3, 3), [4, 1, 2])
    before = stream.state
    for steps, lengths in (2, [2, 3, 1]), (2, [1, -1, 1]), (5, [1, 1, 1]):
        with pytest.raises(benday.Error, match=r"sequence length|at most 4"):
            stream(randn(steps, 3, 3), lengths)
        np.testing.assert_equal(stream.state, before)


def test_a_stream_does_not_grow():
    def resident_pages():
        return int(Path("/proc/self/statm").read_text().split()[1])

    shapes = {"x": (2, "steps:64", 4)}
    stream = benday.compile(Net(STREAMABLE["causal"]).export(), carry=True, shapes=shapes).stream()
    x = randn(2, 64, 4)
    stream(x)
    before = resident_pages()
    for count in range(30_000):
        stream(x[:, : count % 65])
    assert resident_pages() - before < 64


def test_many_streams_on_many_threads():
    net = Net(STREAMABLE["causal"])
    model = benday.compile(net.export(), carry=True, shapes={"x": (2, "steps:3", 4)})
    signals = [randn(2, 300, 4, seed=seed) for seed in range(8)]

    def listen(x):
        stream = model.stream()
        return np.concatenate([stream(chunk)[0] for chunk in np.split(x, 100, axis=1)], 1)

    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(listen, signals)), [net.whole(x) for x in signals])


@pytest.mark.parametrize("steps", [5, "steps:8"])
def test_a_trainer_truncates_backpropagation(steps):
    net = Net(lambda m, x: m.dense(m.gru(m.causal(x), m.h0)[0]))
    shapes = {"x": (2, steps, 4)}
    options = {"loss": "mse", "optimizer": benday.ConstSGD(0.5), "carry": True, "shapes": shapes}
    trainer = benday.trainer(net.export(), **options)
    optimizer = torch.optim.SGD(net.parameters(), 0.5)
    h, history = net.h0, torch.zeros(2, 2, 4)
    for seed in range(4):
        x, target = randn(2, 5, 4, seed=seed), randn(2, 5, 4, seed=seed + 9)
        history = torch.cat([history[:, -2:], torch.tensor(x)], 1)
        y, h = net.gru(swap(net.valid(swap(history))), h)
        loss = nn.functional.mse_loss(net.dense(y), torch.tensor(target))
        assert_close(trainer(x, target)[:1], [loss.detach().numpy()])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        h = h.detach()
    assert_close([trainer.weights["h0"]], [net.h0.detach().numpy()])


def test_code_does_not_grow_with_the_bound():
    onnx.save(layer("LSTM", 8, 1, 2, 16).model(open_axes=OPEN_TIME), "net.onnx")
    flags = "compile", "net.onnx", "--emit=asm", "-o", "-", "--shape"
    short, long = (
        execute("benday", *flags, f"X=steps:{n},2,8").count("\n") for n in (10**3, 10**6)
    )
    assert long < 1.1 * short


def test_from_c():
    net, x = Net(STREAMABLE["causal"]), randn(1, 9, 4)
    source = onnx.load_from_string(net.export())
    source.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    onnx.save(source, "net.onnx")
    execute("benday", "compile", "net.onnx", "-o", "net.o", "--carry-all", "--shape=x=1,steps:5,4")
    printed = run_c(
        f"""#include "net.h"
        #include <stdio.h>
        #include <string.h>
        static char context[NET_CONTEXT_BYTES] __attribute__((aligned(64))), saved[NET_STATE_BYTES];
        static const float x[] = {{{", ".join(map(str, x.flat))}}};
        int main(void) {{
          float y[36];
          if (net_init(context) || net_run(context, 5, x + 4, y)) return 1;
          net_reset(context);
          if (net_run(context, 1, x, y) || net_run(context, 0, NULL, NULL)) return 2;
          if (net_run(context, 6, x, y) != NET_BAD_EXTENT || net_run(context, 3, x + 4, y + 4))
            return 3;
          memcpy(saved, context + NET_STATE_OFFSET, sizeof saved);
          memset(context, 1, sizeof context);
          if (net_init(context)) return 4;
          memcpy(context + NET_STATE_OFFSET, saved, sizeof saved);
          if (net_run(context, 5, x + 16, y + 16)) return 5;
          for (int i = 0; i < 36; ++i) printf("%.9g ", y[i]);
          return 0;
        }}""",
        "net.o",
    )
    assert_close([printed], [net.whole(x).ravel()])


@pytest.mark.parametrize("name", ["same", "causal", "chomped", "spectral"])
def test_convolutions_along_the_extent_without_a_stream(name):
    net = Net((lambda m, x: swap(m.same(swap(x)))) if name == "same" else getattr(Net, name))
    model = benday.compile(net.export(), shapes={"x": (2, "steps:20", 4)}, loss="mse", wrt=["x"])
    assert model.outputs[-1].shape == (2, "steps:20", 4)
    for steps in 1, 20:
        x = torch.tensor(randn(2, steps, 4), requires_grad=True)
        y = net(x)
        y.square().mean().backward()
        actual = model(x.detach().numpy(), np.zeros(y.shape))
        assert_close(actual[1:], [y.detach().numpy(), x.grad.numpy()])
