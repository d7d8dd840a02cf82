"""The element types that NumPy lacks, against ml_dtypes."""

import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper

import benday
from support import assert_close, execute, parse, randn

FLOATS = (
    "bfloat16",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float4_e2m1fn",
)


def cast(x, dtype, **attributes):
    to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return benday.backend.run_node(
        helper.make_node("Cast", ["x"], ["y"], to=to, **attributes), [x]
    )[0]


def every_value(name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    return np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=f"u{dtype.itemsize}").view(dtype)


def assert_same(actual, expected):
    """Equal to the sign of zero, but any NaN will do."""
    assert actual.dtype == expected.dtype
    a, b = actual.astype("f"), expected.astype("f")
    np.testing.assert_array_equal(a, b)
    np.testing.assert_array_equal(np.signbit(a[a == 0]), np.signbit(b[a == 0]))


@pytest.mark.parametrize("name", [*FLOATS, "float8_e8m0fnu"])
def test_every_code(name):
    codes = every_value(name)
    assert_same(cast(codes, "f"), codes.astype("f"))
    assert_same(cast(codes.astype("f"), codes.dtype, saturate=0), codes)


@pytest.mark.parametrize("name", FLOATS)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_rounding_on_and_beside_every_tie(name):
    codes = every_value(name)
    values = np.unique(codes.astype("f").astype("d"))
    values = values[np.isfinite(values)]
    values = np.concatenate([[2 * values[0] - values[1]], values, [2 * values[-1] - values[-2]]])
    ties = ((values[1:] + values[:-1]) / 2).astype("f")
    x = np.concatenate([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), ties * 3])
    assert_same(cast(x, codes.dtype, saturate=0), x.astype(codes.dtype))

    # A few constants are folded and never reach the code.
    few = x[:: len(x) // 50 + 1]
    to = helper.np_dtype_to_tensor_dtype(codes.dtype)
    folded = parse(f"g () => (y) {{ y = Cast<to = {to}, saturate = 0>(x) }}", x=few)
    assert_same(benday.compile(folded)()[0], few.astype(codes.dtype))


@pytest.mark.parametrize("name", ["int4", "uint4", "int2", "uint2"])
@pytest.mark.parametrize("count", [7, 1001])
def test_packed_weights(name, count):
    w = (np.arange(count) * 7 // 3).astype(getattr(ml_dtypes, name))
    source = parse(
        "g (float scale) => (y, same) { y = DequantizeLinear(w, scale) same = Identity(w) }", w=w
    )
    y, same = benday.compile(source)(0.5)
    np.testing.assert_array_equal(y, w.astype("f") / 2)
    assert (same.dtype, same.tobytes()) == (w.dtype, w.tobytes())


def test_a_network_in_bfloat16_sums_in_float32():
    x, w = (randn(*shape).astype(ml_dtypes.bfloat16) for shape in [(5, 3000), (3000, 21)])
    source = parse("g (bfloat16[5,3000] x) => (h, y) { h = MatMul(x, w) y = ReduceMean(x) }", w=w)
    expected = x.astype("d") @ w.astype("d"), x.astype("d").mean(keepdims=True)
    # A float32 argument is converted.
    for actual, wanted in zip(benday.compile(source)(x.astype("f")), expected, strict=True):
        assert actual.dtype == x.dtype
        np.testing.assert_allclose(actual.astype("d"), wanted, rtol=2**-8, atol=1e-4)


def test_without_ml_dtypes_only_the_signature_is_limited():
    inner = "g (float[3] x) => (y) { h = Cast<to = 16>(x) y = Cast<to = 1>(h) }"
    onnx.save(parse(inner), "net.onnx")
    script = """
import sys
sys.modules["ml_dtypes"] = sys.modules["onnx"] = None
import benday
print(*benday.backend.run_model("net.onnx", [[1, 257, 259]])[0])
try:
    benday.compile("net.onnx", outputs=["h"])([1, 2, 3])
except benday.Error as error:
    print(error)"""
    values, message = execute(sys.executable, "-c", script).splitlines()
    assert_close([np.array(values.split(), "f")], [np.float32([1, 256, 260])])
    assert "install the package ml_dtypes" in message


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("rows", [1, 7, 8, 37])
def test_a_product_of_narrow_floats_is_rounded_once(dtype, rows):
    """The sums of these small integers are exact in float32, and not in the narrow type."""
    rng = np.random.default_rng(rows)
    x, w = rng.integers(0, 8, (3, rows, 700)), rng.integers(0, 8, (700, 19))
    feeds = {"x": x.astype(dtype), "turned": x.swapaxes(1, 2).astype(dtype)}
    name = np.dtype(dtype).name
    source = parse(
        f"""g ({name}[3,{rows},700] x, {name}[3,700,{rows}] turned) => (y, z) {{
            y = MatMul(x, w) z = Conv(turned, filters) }}""",
        w=w.astype(dtype),
        filters=w.T[..., None].astype(dtype),
    )
    y, z = benday.compile(source).run(feeds)
    assert_same(y, (x @ w).astype("f").astype(dtype))
    assert_same(z, (x @ w).swapaxes(1, 2).astype("f").astype(dtype))
