"""Weights that take the place of those that were compiled in, against ONNX Runtime."""

import pickle
from pathlib import Path

import numpy as np
import onnx
import pytest

import benday
from c_programs import AARCH64, ARMV7, RISCV64, call, results, run_main
from nam_files import array, wavenet
from ncnn_files import Net, flagged, raw
from support import assert_close, execute, parse, randn, run_onnxruntime

X = randn(1, 32, 12, 12)
GRAPH = """g (float[n,32,12,12] x) => (y) {
    c = Conv<pads = [1, 1, 1, 1]>(x, w, b)
    big = Resize(c, , scales)
    rows = Reshape(big, shape)
    h = MatMul(rows, v)
    square = Pow(h, exponent)
    y = Mul(square, gain) }"""


def weights(seed):
    return {
        "w": randn(32, 32, 3, 3, seed=seed) / 17,
        "b": randn(32, seed=seed),
        "scales": np.float32([1, 1, 2, 1]),
        "shape": np.array([-1, 12]),
        "v": randn(12, 5, seed=seed),
        "exponent": np.float32(2),
        "gain": np.float32(seed + 1),
    }


def network(seed, **changes):
    return parse(GRAPH, **weights(seed) | changes)


def expected(seed, x=X):
    return run_onnxruntime(network(seed), x=x)


@pytest.fixture(scope="module")
def model():
    return benday.compile(network(0), shapes={"x": X.shape}, loadable_weights=True)


def test_each_kind_of_source(model):
    onnx.save(network(1), "other.onnx")
    benday.convert("other.onnx", "other.weights")
    loose = {name: weights(1)[name].tolist() for name in ("w", "b", "v", "gain", "scales")}
    for source in network(1), "other.onnx", Path("other.weights"), weights(1), loose:
        other = model.with_weights(source)
        assert_close(other(X), expected(1))
        assert other.compilations == 1
    assert_close(model(X), expected(0))
    assert_close(other.with_weights(weights(2))(X), expected(2))
    assert_close(pickle.loads(pickle.dumps(other))(X), expected(1))


def test_sizes_that_vary_before_and_after():
    first = benday.compile(network(0), loadable_weights=True)
    first(X)
    second = first.with_weights(weights(1))
    for batch, compilations in (1, 1), (2, 2):
        x = randn(batch, 32, 12, 12)
        assert_close(second(x), expected(1, x))
        assert second.compilations == compilations


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"scales": np.float32([1, 1, 1, 2])}, '"scales" is compiled in'),
        ({"exponent": np.float32(3)}, '"exponent" is compiled in'),
        ({"shape": np.array([768, 12])}, '"shape" is compiled in'),
        ({"v": randn(12, 6)}, r'"v" is float32\[12, 5\], not float32\[12, 6\]'),
        ({"u": randn(2)}, 'no weight "u"'),
    ],
)
def test_weights_that_do_not_fit(model, changes, message):
    for source in weights(1) | changes, network(1, **changes):
        with pytest.raises(benday.Error, match=message):
            model.with_weights(source)


def test_other_refusals(model):
    with pytest.raises(benday.Error, match='"w" is missing'):
        model.with_weights({})
    with pytest.raises(benday.Error, match="other nodes"):
        model.with_weights(parse(GRAPH.replace("= Mul", "= Add"), **weights(1)))
    with pytest.raises(benday.Error, match="loadable_weights=True"):
        benday.compile(network(0)).with_weights(weights(1))
    benday.convert(network(1), "other.weights")
    Path("cut.weights").write_bytes(Path("other.weights").read_bytes()[:-5])
    with pytest.raises(benday.Error, match=r"cut\.weights: the file of weights is cut off"):
        model.with_weights("cut.weights")


def test_a_stored_file_of_weights():
    """Of formula.onnx, with all its initializers doubled."""
    inputs = Path(__file__).parents[1] / "Storage/Inputs"
    source = onnx.load(inputs / "formula.onnx")
    model = benday.compile(source, loadable_weights=True)
    for tensor in source.graph.initializer:
        doubled = 2 * onnx.numpy_helper.to_array(tensor)
        tensor.CopyFrom(onnx.numpy_helper.from_array(np.asarray(doubled), tensor.name))
    other = model.with_weights(inputs / "formula-weights-1.weights")
    assert_close(other(randn(4, 2)), run_onnxruntime(source, x=randn(4, 2)))


def test_the_first_state_of_a_stream_follows_the_weights():
    def recurrent(seed):
        shapes = {"w": (1, 12, 2), "r": (1, 12, 4), "h": (1, 1, 4)}
        graph = "g (float[steps,1,2] x) => (y) { y = GRU<hidden_size = 4>(x, w, r, , , h) }"
        return parse(graph, **{name: randn(*shape, seed=seed) for name, shape in shapes.items()})

    model = benday.compile(recurrent(0), carry=True, bounds={"steps": 3}, loadable_weights=True)
    stream, x = model.with_weights(recurrent(1)).stream(), randn(6, 1, 2)
    for _ in range(2):
        y = np.concatenate([stream(block)[0] for block in np.split(x, 2)])
        assert_close([y], run_onnxruntime(recurrent(1), x=x))
        stream.reset()


def test_ncnn():
    nets = Net(), Net()
    for seed, net in enumerate(nets):
        net.add("InnerProduct 0=7 1=1 2=84", (12,), weights=[flagged(84, seed=seed), raw(7)])
    model = benday.compile(nets[0].write("a.param"), shapes=net.shapes, loadable_weights=True)
    benday.convert(net.write("b.param"), "b.weights")
    for source in "b.param", "b.weights":
        assert_close(model.with_weights(source).run(net.feeds), net.expected())


PREPARED = "static char prepared[NET_PREPARED_BYTES] __attribute__((aligned(64)));"


@pytest.mark.parametrize("target", [(), AARCH64, ARMV7, RISCV64])
def test_from_c(target):
    for seed in 0, 1:
        onnx.save(network(seed), f"{seed}.onnx")
    onnx.save(network(1, v=randn(12, 6)), "foreign.onnx")
    onnx.save(network(1, exponent=np.float32(3)), "cubic.onnx")
    for name in "1", "foreign", "cubic":
        execute("benday", "convert", f"{name}.onnx", "-o", f"{name}.weights")
    flags = ["--shape=x=1,32,12,12", "--loadable-weights", *target, "-o", "net.o"]
    execute("benday", "compile", "0.onnx", *flags)
    for name, value in weights(2).items():
        value.tofile(name)
    listed = "".join(f'list[NET_WEIGHT_{name.upper()}] = slurp("{name}");' for name in weights(2))
    saved = """char *saved = slurp("1.weights"); int64_t bytes = (int64_t)last_size;
        CHECK(net_set_weights(context, prepared) == NET_BAD_PREPARED);
        CHECK(net_prepare_saved(prepared + 4, saved, bytes) == NET_BAD_PREPARED);
        CHECK(net_prepare_saved(prepared, saved, bytes) == 0);
        CHECK(net_set_weights(context, prepared) == 0);"""
    refused = """CHECK(net_prepare_saved(prepared, saved, bytes - 1) == NET_DAMAGED_WEIGHTS);
        saved[bytes - 99] ^= 1;
        CHECK(net_prepare_saved(prepared, saved, bytes) == NET_DAMAGED_WEIGHTS);
        saved[8] = 2;
        CHECK(net_prepare_saved(prepared, saved, bytes) == NET_UNKNOWN_WEIGHTS_VERSION);
        saved = slurp("foreign.weights");
        CHECK(net_prepare_saved(prepared, saved, last_size) == NET_FOREIGN_WEIGHTS);
        saved = slurp("cubic.weights");
        CHECK(net_prepare_saved(prepared, saved, last_size) == NET_FIXED_WEIGHT_DIFFERS);
        CHECK(net_prepare(prepared, NULL) == NET_DAMAGED_WEIGHTS);"""
    from_list = f"const void *list[NET_WEIGHTS]; {listed} CHECK(net_prepare(prepared, list) == 0);"
    back = "CHECK(net_set_weights(context, NULL) == 0);"
    for body, seed in (saved + refused, 1), (saved + from_list, 2), (saved + back, 0):
        run_main(body + call("run", [X], expected(0)), target, definitions=PREPARED)
        assert_close(results("run", expected(0)), expected(seed))


def test_another_capture():
    first, second = (wavenet(array(1, 4, 1), seed=seed) for seed in (0, 1))
    model = benday.compile(first.write(), bounds={"steps": 50}, loadable_weights=True)
    stream, x = model.with_weights(second.write("other.nam")).stream(), randn(1, 1, 60)
    blocks = [stream(block)[0] for block in np.split(x, [1, 30, 31], 2)]
    assert_close([np.concatenate(blocks, 2)], [second.play(x)])
    with pytest.raises(benday.Error, match="but the list has 3"):
        model.with_weights(second.write("short.nam", weights=[1, 2, 3]))


def test_a_capture_changes_between_two_blocks():
    first, second = (wavenet(array(1, 8, 1), seed=seed) for seed in (0, 1))
    flags = ["--shape=x=1,1,100", "--loadable-weights", "-o", "net.o"]
    execute("benday", "compile", first.write(), *flags)
    np.float32(second.weights).tofile("list")
    x = randn(1, 1, 200)
    swap = """const void *list = slurp("list");
        CHECK(net_prepare(prepared, &list) == 0 && net_set_weights(context, prepared) == 0);"""
    block = call("run", [x[..., 100:]], [x[..., 100:]])
    run_main(block + swap + block, definitions=PREPARED)
    # The old capture's history lasts for one receptive field.
    assert_close([results("run", [x[..., 100:]])[0][..., 24:]], [second.play(x)[..., 124:]])
    run_main(swap + "net_reset(context);" + block, definitions=PREPARED)
    assert_close(results("run", [x[..., 100:]]), [second.play(x[..., 100:])])
