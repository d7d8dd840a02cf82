from pathlib import Path

import numpy as np
import onnx
import pytest

from support import assert_close, execute, parse, randn, refusal

X = randn(2, 3, 4)
RUN = "run", "net.onnx", "--inputs", "in.npz", "-o", "out.npz"


@pytest.fixture(autouse=True)
def _network(_in_scratch_folder):
    onnx.save(
        parse('g (float[2,3,4] "a/x:0") => ("b/y") { "b/y" = Identity("a/x:0") }'), "net.onnx"
    )


@pytest.mark.parametrize(
    ("save", "array"),
    [
        (np.savez, X),
        (np.savez_compressed, X),
        (np.savez, np.asfortranarray(X)),
        (np.savez, X.astype(">f4")),
    ],
    ids=["plain", "compressed", "column-major", "big-endian"],
)
def test_round_trip(save, array):
    save("in.npz", **{"a/x:0": array})
    execute("benday", *RUN)
    with np.load("out.npz") as outputs:
        assert_close([outputs["b/y"]], [X], 0)


@pytest.mark.parametrize("array", [np.array(True), np.arange(3), np.zeros((0, 2), np.float16)])
def test_other_types_and_ranks(array):
    model = parse("g (float x) => (y) { y = Identity(x) }")
    code = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    model.graph.input[0].CopyFrom(onnx.helper.make_tensor_value_info("x", code, array.shape))
    onnx.save(model, "net.onnx")
    np.savez("in.npz", x=array)
    execute("benday", *RUN)
    with np.load("out.npz") as outputs:
        assert_close([outputs["y"]], [array], 0)


def test_damaged_archives():
    np.savez("in.npz", **{"a/x:0": X})
    whole = Path("in.npz").read_bytes()
    for damaged in b"", whole[:-30], whole.replace(X.tobytes(), bytes(X.nbytes)):
        Path("in.npz").write_bytes(damaged)
        assert refusal(*RUN).startswith("error: in.npz: ")


def test_arrays_that_do_not_fit():
    for arrays, cause in [
        ({"other": X}, '"a/x:0" is missing'),
        ({"a/x:0": X.astype(np.float64)}, "is float64, but the model takes float32"),
        ({"a/x:0": X[0]}, "has the shape [3, 4]"),
        ({"a/x:0": X.astype(np.complex64)}, "c8 is not supported"),
    ]:
        np.savez("in.npz", **arrays)
        assert cause in refusal(*RUN)
