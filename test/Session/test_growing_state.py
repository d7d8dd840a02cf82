"""A carried tensor that grows, such as a cache of keys and values."""

import pickle
import re

import numpy as np
import onnx
import pytest

import benday
from benchmark import varying_workloads
from c_programs import run_main
from support import assert_close, execute, parse, randn, run_onnxruntime

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ATTENTION = """g (float[1,2,steps,4] x, float[1,2,past,4] keys, float[1,2,past,4] values)
    => (y, more_keys, more_values) {
    k = Tanh(x) v = Sin(x)
    more_keys = Concat<axis = 2>(keys, k)
    more_values = Concat<axis = 2>(values, v)
    columns = Transpose<perm = [0, 1, 3, 2]>(more_keys)
    scores = MatMul(x, columns)
    shares = Softmax(scores)
    y = MatMul(shares, more_values) }"""
CARRY = {"more_keys": "keys", "more_values": "values"}


class ByHand:
    """Passes the cache back to ONNX Runtime."""

    def __init__(self, graph=ATTENTION):
        self.source = parse(graph)
        self.state = dict.fromkeys(CARRY.values(), np.zeros((1, 2, 0, 4), np.float32))

    def __call__(self, x):
        y, *state = run_onnxruntime(self.source, x=x, **self.state)
        self.state = dict(zip(self.state, state, strict=True))
        return [y]


def assert_same_steps(stream, peer, *lengths):
    for seed, length in enumerate(lengths):
        x = randn(1, 2, length, 4, seed=seed)
        assert_close(stream(x), peer(x))
    assert stream.state.keys() == peer.state.keys()
    assert_close([stream.state[name] for name in peer.state], list(peer.state.values()))


@pytest.mark.parametrize(("bounds", "compiles"), [(None, 2), ({"past": 900, "steps": 600}, 1)])
def test_a_prompt_and_then_single_steps(bounds, compiles):
    model = benday.compile(parse(ATTENTION), carry=CARRY, bounds=bounds)
    assert [port.name for port in (*model.inputs, *model.outputs)] == ["x", "y"]
    stream, other = model.stream(), model.stream()
    assert_same_steps(stream, ByHand(), 5, *[1] * 40, 600, 1)
    assert_same_steps(other, ByHand(), 1, 2)
    stream.reset()
    assert_same_steps(stream, ByHand(), 3, 1)
    assert model.compilations == compiles


def test_the_history_is_not_copied():
    """Only the kernels of the attention itself run along the past."""
    onnx.save(parse(ATTENTION), "net.onnx")
    flags = [
        "--shape=x=1,2,1,4",
        "--bound=past=500",
        *(f"--carry={o}={i}" for o, i in CARRY.items()),
    ]
    execute("benday", "compile", "net.onnx", "-o", "net.o", *flags)
    with open("net.h") as header:
        text = header.read()
    context, state = (
        int(re.search(rf"NET_{n}_BYTES (\d+)", text)[1]) for n in ("CONTEXT", "STATE")
    )
    one_cache = 500 * 2 * 4 * 4
    assert state >= 2 * one_cache
    assert context - state < one_cache
    graph = execute("benday", "compile", "net.onnx", "--emit=benday", *flags)
    assert graph.count(" appends ") == 2


def test_a_full_cache_refuses_and_stays_as_it_was():
    stream = benday.compile(parse(ATTENTION), carry=CARRY, bounds={"past": 8, "steps": 8}).stream()
    peer = ByHand()
    assert_same_steps(stream, peer, 4, 2)
    with pytest.raises(benday.Error, match=r'"keys" to hold it; reset the stream, or give "past"'):
        stream(randn(1, 2, 3, 4))
    assert_same_steps(stream, peer, 2)


def test_state_is_read_set_and_stored_in_the_models_layout():
    model, peer = benday.compile(parse(ATTENTION), carry=CARRY), ByHand()
    stream = model.stream()
    peer.state = {"keys": randn(1, 2, 7, 4), "values": randn(1, 2, 7, 4, seed=1)}
    stream.set_state(peer.state)
    assert_same_steps(stream, peer, 1, 2)

    stream.save_checkpoint("cache.npz")
    stored, loaded = peer.state, model.stream()
    loaded.load_checkpoint("cache.npz")
    for copy in loaded, pickle.loads(pickle.dumps(stream)):
        peer.state = stored
        assert_same_steps(copy, peer, 1)

    # As after a guess that is taken back.
    peer.state = {name: array[:, :, :3] for name, array in stored.items()}
    stream.set_state(peer.state)
    assert_same_steps(stream, peer, 1)


def test_states_that_do_not_fit():
    stream = benday.compile(parse(ATTENTION), carry=CARRY, bounds={"past": 8, "steps": 2}).stream()
    peer = ByHand()
    assert_same_steps(stream, peer, 2)
    for shape in (1, 2, 9, 4), (1, 3, 2, 4), (2, 4):
        with pytest.raises(benday.Error, match='"keys"'):
            stream.set_state({"keys": randn(*shape)})
    assert_same_steps(stream, peer, 1)
    stream.set_state({"keys": randn(1, 2, 5, 4)})
    with pytest.raises(benday.Error, match="not as long as the other states"):
        stream(randn(1, 2, 1, 4))


def test_a_window_that_slides():
    graph = ATTENTION.replace(
        "more_keys = Concat<axis = 2>(keys, k)",
        """first = Constant<value_ints = [-6]>() last = Constant<value_ints = [9999999999]>()
        axis = Constant<value_ints = [2]>()
        all_keys = Concat<axis = 2>(keys, k) more_keys = Slice(all_keys, first, last, axis)""",
    ).replace(
        "more_values = Concat<axis = 2>(values, v)",
        "longer = Concat<axis = 2>(values, v) more_values = Slice(longer, first, last, axis)",
    )
    stream = benday.compile(parse(graph), carry=CARRY).stream()
    assert_same_steps(stream, ByHand(graph), 2, 1, 1, 3, 1, 1, 9, 1)


def test_a_language_model(tmp_path):
    work = varying_workloads.export("decoder", tmp_path, size=0.25)
    path = tmp_path / "decoder.onnx"
    names = list(work.inputs)[1:]
    presents = [output.name for output in onnx.load(path).graph.output[1:]]
    model = benday.compile(path, carry=dict(zip(presents, names, strict=True)))
    stream, rng = model.stream(), np.random.default_rng(0)
    cache = work.arrays({"steps": 1, "past": 0}, rng)[1:]
    for steps in 9, *[1] * 30:
        ids = rng.integers(0, 500, (1, steps))
        logits, *cache = run_onnxruntime(path, ids=ids, **dict(zip(names, cache, strict=True)))
        assert_close(stream(ids), [logits])
    assert model.compilations == 2


def test_from_c():
    onnx.save(parse(ATTENTION), "net.onnx")
    flags = ["--bound=steps=2", "--bound=past=5", *(f"--carry={o}={i}" for o, i in CARRY.items())]
    execute("benday", "compile", "net.onnx", "-o", "net.o", *flags)
    randn(1, 2, 2, 4).tofile("x")
    run_main("""float *x = slurp("x"), y[NET_ELEMENTS_Y];
        CHECK(net_run(context, 2, x, y) == 0 && net_run(context, 2, x, y) == 0);
        CHECK(net_run(context, 2, x, y) != 0);
        CHECK(net_run(context, 1, x, y) == 0);
        spill("y", y, 8 * sizeof *y);
        net_reset(context);
        CHECK(net_run(context, 2, x, y) == 0);""")
    peer, x = ByHand(), randn(1, 2, 2, 4)
    expected = [peer(each) for each in (x, x, x.ravel()[:8].reshape(1, 2, 1, 4))][-1]
    assert_close([np.fromfile("y", np.float32).reshape(1, 2, 1, 4)], expected)
