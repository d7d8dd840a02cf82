"""What a model compiles as the sizes of its calls change, and what it does with bad ones."""

import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import torch

import benday
from benchmark import varying_workloads
from support import assert_close, execute, parse, randn, run_onnxruntime

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ATTENTION = """g (float[batch,steps,8] x) => (y) {
    q = MatMul(x, w)
    k = Transpose<perm = [0, 2, 1]>(x)
    scores = MatMul(q, k)
    shares = Softmax(scores)
    y = MatMul(shares, x) }"""
# A transform has other stages for each length.
SPECTRUM = "g (float[1,n,1] x) => (y) { [transform] y = DFT(x) }"


def attention():
    return parse(ATTENTION, w=randn(8, 8) / 8)


def call_all(model, source, shapes):
    counts = []
    for shape in shapes:
        assert_close(model(randn(*shape)), run_onnxruntime(source, x=randn(*shape)))
        counts.append(model.compilations)
    return counts


def test_axes_open_as_they_vary_and_then_all_at_once():
    source = attention()
    sizes = (2, 5), (2, 5), (2, 6), (2, 900), (3, 7), (1, 1), (40, 3), (2, 5), (1, 2000)
    counts = call_all(benday.compile(source), source, [(*each, 8) for each in sizes])
    assert counts == [1, 1, 2, 2, 3, 3, 3, 3, 3]


@pytest.mark.parametrize(
    "hints",
    [
        {"shapes": {"x": ("rows:4", "length:70", 8)}},
        {"bounds": {"batch": 4, "steps": 70}},
        {"shapes": {"x": ("rows:4", None, 8)}, "bounds": {"steps": 70}},
    ],
)
def test_bounds_make_one_compile(hints):
    source = attention()
    model = benday.compile(source, **hints)
    assert model.compilations == 1
    assert call_all(model, source, [(4, 70, 8), (1, 1, 8), (3, 17, 8)]) == [1, 1, 1]
    with pytest.raises(benday.Error, match=r"71.*(length|steps). is at most 70"):
        model(randn(1, 71, 8))


@pytest.mark.parametrize(
    ("hints", "cause"),
    [
        ({"bounds": {"step": 5}}, 'no size "step" to bound; the named axes are "batch", "steps"'),
        ({"bounds": {"steps": 0}}, 'the bound of "steps" is 0'),
        ({"bounds": {"steps": 2**40}}, "give a number from 1 to"),
        ({"bounds": {"steps": "5"}}, "a name and a whole number"),
        ({"bounds": ["steps"]}, "takes a dict"),
        ({"shapes": {"x": ("n:4", "n:5", 8)}}, 'the size "n" has the bounds 4 and 5'),
    ],
)
def test_bad_hints(hints, cause):
    with pytest.raises(benday.Error, match=cause):
        benday.compile(attention(), **hints)


@pytest.mark.parametrize("name", varying_workloads.catalogue())
def test_mixed_traffic_compiles_at_most_three_times(name, tmp_path):
    work = varying_workloads.export(name, tmp_path, size=0.25)
    path = tmp_path / f"{name}.onnx"
    model = benday.compile(path)
    for arrays in work.traffic(8):
        feeds = dict(zip(work.inputs, arrays, strict=True))
        assert_close(model.run(feeds), run_onnxruntime(path, **feeds))
    assert model.compilations <= 3


def test_threads_that_bring_new_sizes_share_the_compiles():
    source = attention()
    model = benday.compile(source)
    inputs = [randn(1 + turn % 3, 1 + turn * 7 % 40, 8) for turn in range(60)]
    with ThreadPoolExecutor(4) as pool:
        for x, outputs in zip(inputs, pool.map(model, inputs), strict=True):
            assert_close(outputs, run_onnxruntime(source, x=x))
    assert model.compilations <= 3


def test_what_compiles_for_each_shape_warns_once_and_keeps_few_variants():
    def loaded():
        with open("/proc/self/maps") as maps:
            return len({line.split()[4] for line in maps if "memfd:benday" in line})

    model, before = benday.compile(parse(SPECTRUM)), loaded()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for length in range(1, 25):
            exact = np.fft.fft(randn(1, length, 1), axis=1)
            assert_close(
                model(randn(1, length, 1)), [np.dstack([exact.real, exact.imag]).astype("f")]
            )
    (warning,) = caught
    assert 'node "transform" (DFT' in str(warning.message)
    assert "compiled anew for each shape" in str(warning.message)
    assert model.compilations == 24
    assert loaded() - before <= 16


def test_a_value_that_decides_a_size_is_compiled_in_until_it_changes():
    graph = "g (float[3,1] x, int64[2] sizes) => (y) { y = Expand(x, sizes) }"
    model, x = benday.compile(parse(graph)), randn(3, 1)
    for columns in 2, 2, 5, 1, 300, 0:
        assert_close(model(x, [3, columns]), [np.broadcast_to(x, (3, columns))])
    assert model.compilations == 2


def test_a_size_of_one_is_broadcast_though_earlier_calls_agreed():
    model = benday.compile(parse("g (float[n,3] a, float[m,3] b) => (y) { y = Sub(a, b) }"))
    for rows, others in (4, 4), (5, 5), (6, 1), (7, 1), (9, 9):
        a, b = randn(rows, 3), randn(others, 3, seed=1)
        assert_close(model(a, b), [a - b])
    assert model.compilations == 3


@pytest.mark.parametrize("bounds", [None, {"n": 50, "m": 50}])
def test_sizes_that_disagree_or_are_too_short_are_named(bounds):
    source = parse(
        """g (float[1,2,n] a, float[1,2,m] b) => (y) {
            [join] sum = Add(a, b) [slide] y = Conv(sum, w) }""",
        w=randn(3, 2, 5),
    )
    model = benday.compile(source, bounds=bounds)

    def check(length):
        feeds = {"a": randn(1, 2, length), "b": randn(1, 2, length, seed=1)}
        assert_close(model.run(feeds), run_onnxruntime(source, **feeds))

    check(9)
    check(12)
    with pytest.raises(benday.Error, match=r'(?s)"join".*(n|m) is (7|8)'):
        model(randn(1, 2, 7), randn(1, 2, 8))
    with pytest.raises(benday.Error, match=r'(?s)"slide".*window.*n is 4'):
        model(randn(1, 2, 4), randn(1, 2, 4))
    check(5)


def test_arithmetic_on_sizes_cannot_overflow():
    source = parse("""g (float[n] x) => (y) {
        n = Shape(x) all = Concat<axis = 0>(n, n, n, n, n)
        ones = ConstantOfShape<value = float[1] {1}>(all) noisy = Sin(ones)
        mixed = Softmax<axis = 0>(noisy) y = ReduceSum<keepdims = 0>(mixed) }""")
    model = benday.compile(source)
    for length in 2, 3, 4:
        assert_close(model(randn(length)), [np.float32(length**4)])
    # The fifth power of this is 2 ** 65, which would wrap round to 0.
    with pytest.raises(benday.Error, match=r"n is 8192: a size does not fit 64 bits"):
        model(randn(2**13))
    assert_close(model(randn(5)), [np.float32(5**4)])


def test_batches_of_any_size_and_length_train_without_compiling():
    torch.manual_seed(0)

    class Tagger(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = torch.nn.Conv1d(3, 8, 3, stride=2, padding=1)
            self.gru, self.head = torch.nn.GRU(8, 8, batch_first=True), torch.nn.Linear(8, 2)

        def forward(self, x):
            return self.head(self.gru(self.conv(x).tanh().transpose(1, 2))[0].mean(1))

    net = Tagger()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        axes = {"x": {0: "batch", 2: "steps"}}
        torch.onnx.export(
            net, (torch.zeros(1, 3, 5),), "net.onnx", dynamo=False, input_names=["x"],
            dynamic_axes=axes, do_constant_folding=False,
        )  # fmt: skip
    adam = benday.Adam({"defaultLearningRate": (0.01, False)})
    trainer = benday.trainer("net.onnx", loss="mse", optimizer=adam)
    optimizer = torch.optim.Adam(net.parameters(), 0.01, eps=1e-6)
    for batch, steps in (8, 20), (8, 31), (8, 12), (3, 17), (8, 64), (1, 1), (20, 6), (8, 20):
        x, target = randn(batch, 3, steps), randn(batch, 2)
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(net(torch.tensor(x)), torch.tensor(target))
        loss.backward()
        optimizer.step()
        assert_close(trainer(x, target)[:1], [loss.detach().numpy()])
    assert_close([trainer.weights["conv.weight"]], [net.conv.weight.detach().numpy()])
    assert trainer.compilations == 3


@pytest.mark.parametrize(("kind", "copies"), [("compile", 1), ("trainer", 3)])
def test_later_variants_add_no_copy_of_the_weights(kind, copies):
    """A trainer with Adam has two moments for each weight."""
    weights = randn(2048, 4096)
    onnx.save(parse("g (float[a,b,2048] x) => (float y) { y = MatMul(x, w) }", w=weights), "m.onnx")
    script = f"""if True:
        import benday, ctypes, numpy as np
        def resident():
            ctypes.CDLL(None).malloc_trim(0)
            return int(open("/proc/self/statm").read().split()[1]) * 4096
        training = {{"loss": "mse", "optimizer": benday.Adam()}} if {copies} > 1 else {{}}
        model = benday.{kind}("m.onnx", **training)
        for a, b in (1, 2), (1, 3), (2, 3), (3, 1), (1, 2):
            model(*[np.ones((a, b, width), "f") for width in (2048, 4096)][: len(model.inputs)])
            print(resident())
        assert model.compilations == 3"""
    first, *later = map(int, execute(sys.executable, "-c", script).split())
    assert max(later) - first < weights.nbytes * copies * 0.75
