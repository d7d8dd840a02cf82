"""The arrays of other libraries as arguments, and calls that write into the caller's arrays."""

import array
import sys
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
import torch

import benday
from support import assert_close, parse, randn

A, B = randn(4, 3), randn(4, 3, seed=1)
WEIGHT = randn(3, 3, seed=2)


class OnlyDLPack:
    def __init__(self, source):
        self.__dlpack__ = source.__dlpack__
        self.__dlpack_device__ = source.__dlpack_device__


def empty():
    return np.full((4, 3), np.nan, np.float32)


@pytest.fixture(scope="module")
def model():
    """Its second output needs `a` after the first is written, and reads it in another order."""
    return benday.compile(
        parse("""g (float[4,3] a, float[4,3] b) => (float[4,3] sum, float[4,3] flipped) {
            sum = Add(a, b)
            order = Constant<value = int64[4] {3, 2, 1, 0}>()
            flipped = Gather(a, order)
        }""")
    )


@pytest.fixture(scope="module")
def running_sum():
    graph = """g (float[4,3] x, float[4,3] old) => (float[4,3] y, float[4,3] new) {
        new = Add(x, old)
        y = Neg(new)
    }"""
    return benday.compile(parse(graph), carry={"new": "old"})


@pytest.mark.parametrize(
    "wrap",
    [
        OnlyDLPack,
        lambda a: OnlyDLPack(torch.tensor(a.T.copy()).T),
        lambda a: torch.tensor(a, requires_grad=True) * 1,
        lambda a: torch.nn.Parameter(torch.tensor(a).double()),
        lambda a: torch.complex(torch.tensor(B), torch.tensor(-a)).conj().imag,  # Negated lazily.
    ],
)
def test_arrays_of_other_libraries(model, wrap):
    assert_close(model(wrap(A), B), [A + B, A[::-1]])


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn"])
def test_narrow_floats_for_a_float_model(model, name, monkeypatch):
    narrow = A.astype(getattr(ml_dtypes, name))
    rounded = narrow.astype(np.float32)
    assert_close(model(narrow, B), [rounded + B, rounded[::-1]])
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)  # PyTorch's users need not have it.
    tensor = torch.tensor(A, requires_grad=True).to(getattr(torch, name))
    assert_close(model(tensor, B), [rounded + B, rounded[::-1]])


def test_bfloat16_model():
    model = benday.compile(parse("g (bfloat16[4,3] x) => (bfloat16[4,3] y) { y = Neg(x) }"))
    x = torch.tensor(A).bfloat16()
    for given in x, x.T.contiguous().T, x.half(), A.astype(ml_dtypes.bfloat16):
        y = torch.zeros(4, 3, dtype=torch.bfloat16)
        model(given, out=[y])
        assert torch.equal(y, -x)


def test_tensor_without_memory_on_the_cpu(model):
    with pytest.raises(benday.Error, match=r'input "a" is not an array: .*meta'):
        model(torch.empty(4, 3, device="meta"), B)


def test_out_is_written_and_returned(model):
    y, z = empty(), torch.zeros(4, 3)
    first, second = model(A, B, out=[y, z])
    assert first is y
    assert second is z
    assert_close([y, z.numpy()], [A + B, A[::-1]])
    assert_close(model.run({"b": A, "a": B}, out=(None, OnlyDLPack(y)))[:1], [A + B])
    assert_close([y], [B[::-1]])


def test_out_may_be_unaligned(model):
    y = np.frombuffer(bytearray(49), np.float32, offset=1).reshape(4, 3)
    model(A, B, out=[y, None])
    assert_close([y], [A + B])


def test_out_is_written_without_a_copy():
    model = benday.compile(parse("g (float[n] x) => (float[n] y) { y = Neg(x) }"))
    x = randn(100_000)
    y = array.array("f", bytes(x.nbytes))
    model(x)
    tracemalloc.start()
    model(x, out=[y])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 10
    assert_close([np.asarray(y)], [-x])


@pytest.mark.parametrize("shift", [0, 1, 3])
@pytest.mark.parametrize("position", [0, 1])
def test_out_may_overlap_an_input(model, shift, position):
    memory = np.concatenate([A, B])
    out = [empty(), empty()]
    out[position] = memory[shift : shift + 4]
    model(memory[:4], B, out=out)
    assert_close(out, [A + B, A[::-1]])


@pytest.mark.parametrize(
    ("out", "cause"),
    [
        (empty(), 'a list with an array, or None, for each of these outputs: "y"'),
        ([], "for each of these outputs"),
        ([np.empty((3, 4), np.float32)], r'out\[0\], for the output "y", has the shape .*3.*4'),
        ([np.empty((4, 3))], "is float64, but the output is float32"),
        ([np.empty((4, 3), ">f4")], "is >f4, but the output is float32"),
        ([np.frombuffer(bytes(48), np.float32).reshape(4, 3)], "is read-only"),
        ([OnlyDLPack(np.frombuffer(bytes(48), np.float32).reshape(4, 3))], "is read-only"),
        ([np.empty((3, 4), np.float32).T], "is not dense"),
        ([torch.zeros(1, 3).expand(4, 3)], "is not dense"),
        ([torch.zeros(4, 3, requires_grad=True)], "requires a gradient"),
        ([A.tolist()], "is not an array that can be written"),
    ],
)
def test_out_that_does_not_fit_leaves_the_state(running_sum, out, cause):
    stream, y = running_sum.stream(), empty()
    stream(A)
    with pytest.raises(benday.Error, match=cause):
        stream(A, out=out)
    stream(B, out=[y])
    assert_close([y], [-(A + B)])


def test_outputs_may_not_share_memory(model):
    memory = np.zeros((7, 3), np.float32)
    with pytest.raises(benday.Error, match=r"shares memory with out\[0\]"):
        model(A, B, out=[memory[:4], memory[3:]])


def test_out_for_a_shape_that_the_data_decides():
    model = benday.compile(
        parse("""g (float[4] x) => (float[4] y, int64[1,n] places) {
            y = Neg(x)
            places = NonZero(x)
        }""")
    )
    x, y, places = np.float32([0, 5, 0, 7]), np.zeros(4, np.float32), np.zeros((1, 2), np.int64)
    model(x, out=[y, places])
    with pytest.raises(benday.Error, match='"places", has the shape'):
        model(x + 1, out=[y, places])
    assert_close([y, places], [-x, np.int64([[1, 3]])])
    with pytest.raises(benday.Error, match="the data decides the output's shape; pass None"):
        model.stream()(x, out=[y, places])
    model.stream()(x + 1, out=[y, None])
    assert_close([y], [-(x + 1)])


def test_out_of_a_model_in_parts():
    model = benday.compile(
        parse("""g (seq(float[4,3]) s) => (float[8,3] y, seq(float[4,3]) same) {
            y = ConcatFromSequence<axis = 0>(s)
            same = Identity(s)
        }""")
    )
    y = np.empty((8, 3), np.float32)
    model([A, torch.tensor(B, requires_grad=True)], out=[y, None])
    assert_close([y], [np.concatenate([A, B])])
    with pytest.raises(benday.Error, match="the output is not a tensor"):
        model([A, B], out=[None, y])


def test_trainer():
    graph = parse("g (float[4,3] x) => (float[4,3] y) { y = MatMul(x, w) }", w=WEIGHT)
    trainer = benday.trainer(graph, loss="mse", optimizer=benday.ConstSGD(0.1))
    x, loss, y = torch.tensor(A, requires_grad=True), torch.zeros(()), empty()
    trainer(x, OnlyDLPack(B), out=[loss, y])
    assert_close([loss.numpy(), y], [np.mean((A @ WEIGHT - B) ** 2), A @ WEIGHT])
    trainer.predict(x, out=[y])
    assert_close([y], [A @ (WEIGHT - 0.1 * A.T @ (A @ WEIGHT - B) * 2 / B.size)])
    trainer.set_state({"w": torch.nn.Parameter(torch.tensor(WEIGHT))})
    assert trainer.fit((x, B), batch_size=4) == pytest.approx([loss.item()])
