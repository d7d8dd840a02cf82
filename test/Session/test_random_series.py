"""Each call draws new random numbers, and a seed repeats their series."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import benday
from c_programs import call, results, run_main
from support import execute, parse

X = np.ones(16, np.float32)
NOISE = "g (float[n] x) => (float[n] y) { y = RandomNormalLike(x) }"
IN_PARTS = """g (float[n] x) => (y) {
    at = NonZero(x)  f = Cast<to = 1>(at)  y = RandomNormalLike(f) }"""


def series(call, count=3):
    return np.concatenate([call(X)[0].ravel() for _ in range(count)])


@pytest.mark.parametrize("graph", [NOISE, IN_PARTS], ids=["whole", "in parts"])
def test_a_seed_repeats_the_series(graph):
    first, again, other = (series(benday.compile(parse(graph), seed=s)) for s in (7, 7, 2**64 - 1))
    np.testing.assert_array_equal(first, again)
    assert len({*first, *other}) == 2 * first.size


def test_no_two_calls_draw_the_same_on_any_thread_or_shape():
    model = benday.compile(parse(NOISE))
    with ThreadPoolExecutor(4) as pool:
        draws = pool.map(lambda index: model(X[: 8 + index % 2])[0][:8].tobytes(), range(2000))
        assert len(set(draws)) == 2000


@pytest.mark.parametrize("shapes", [None, {"x": X.shape}])
def test_a_stream_starts_the_series_of_its_seed(shapes):
    expected = series(benday.compile(parse(NOISE), seed=5))
    model = benday.compile(parse(NOISE), shapes=shapes, seed=5)
    np.testing.assert_array_equal(series(model.stream()), expected)
    other = benday.compile(parse(NOISE), shapes=shapes)
    np.testing.assert_array_equal(series(other.stream(seed=5)), expected)
    assert not {*series(model.stream(seed=6))} & {*expected}


def test_the_command_line_and_c_draw_what_python_does():
    expected = series(benday.compile(parse(NOISE), seed=5), 2)
    onnx.save(parse(NOISE), "m.onnx")
    np.savez("in.npz", x=X)
    execute("benday", "run", "m.onnx", "--inputs=in.npz", "-o", "out.npz", "--seed=5")
    np.testing.assert_array_equal(np.load("out.npz")["y"], expected[:16])
    execute("benday", "compile", "m.onnx", "-o", "net.o", "--shape=x=16", "--seed=5")
    run_main(2 * call("run", [X], [X]))
    np.testing.assert_array_equal(results("run", [X])[0], expected[16:])


def test_a_trainer_drops_out_by_its_seed():
    graph = """g (float[16] x) => (float[16] y) { h = Mul(x, w)
        on = Constant<value = bool {1}>()  y = Dropout(h, "", on) }"""

    def masks(seed):
        options = {"loss": "mse", "optimizer": benday.ConstSGD(0), "seed": seed}
        trainer = benday.trainer(parse(graph, w=X), **options)
        return series(lambda x: trainer(x, x)[1:]).tolist()

    assert masks(1) == masks(1) != masks(2)


@pytest.mark.parametrize("seed", [-1, 2**64, 0.5, "7"])
def test_what_is_no_seed(seed):
    with pytest.raises(benday.Error, match="a seed is an integer"):
        benday.compile(parse(NOISE), seed=seed)
