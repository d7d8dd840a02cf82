"""Inputs on which other compilers have gone wrong, with values from the specification."""

import numpy as np
import onnx
import pytest
import torch

import benday
from support import assert_close, parse, randn, run_onnxruntime

MIN, MAX = -(2**63), 2**63 - 1
NAN, INF = float("nan"), float("inf")
LARGEST = float(np.finfo(np.float32).max)
FIVE = [0, 1, 2, 3, 4]
SIGNAL = [[[1, 2, 3, 4, 5]]]


def tensor(values):
    """Floats, except that a tuple stands for int64 values."""
    if isinstance(values, np.ndarray):
        return values
    return np.array(values, np.int64 if isinstance(values, tuple) else np.float32)


def node_model(op, x, *constants, outputs=("y",), opset=21, **attributes):
    names = ["" if values is None else f"c{index}" for index, values in enumerate(constants)]
    kind = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(op, ["x", *names], outputs, **attributes)],
        "g",
        [onnx.helper.make_tensor_value_info("x", kind, x.shape)],
        [onnx.helper.make_tensor_value_info(name, kind, None) for name in outputs],
        [
            onnx.numpy_helper.from_array(tensor(values), name)
            for name, values in zip(names, constants, strict=True)
            if name
        ],
    )
    opsets = [onnx.helper.make_opsetid("", opset)]
    return onnx.helper.make_model(graph, ir_version=10, opset_imports=opsets)


def run(op, x, *constants, **attributes):
    return benday.compile(node_model(op, tensor(x), *constants, **attributes))(tensor(x))


def ones(*shape):
    return np.ones(shape, np.float32)


CASES = [
    ("Slice", [FIVE, (4,), (0,), (0,), (-2,)], {}, [4, 2]),
    ("Slice", [FIVE, (-1,), (MIN,), (0,), (-1,)], {}, [4, 3, 2, 1, 0]),
    ("Slice", [FIVE, (3,), (1,)], {}, []),
    ("Slice", [FIVE, (-1,), (MAX,), (0,), (-1,)], {}, []),
    ("Slice", [FIVE, (-9,), (MIN,), (0,), (-1,)], {}, [0]),
    ("Pad", [[1, 2, 3, 4], (-1, 2), 9], {}, [2, 3, 4, 9, 9]),
    ("Reshape", [ones(2, 3, 4), (0, -1)], {}, ones(2, 12)),
    ("Reshape", [ones(2, 0), (0, 2)], {"allowzero": 1}, ones(0, 2)),
    ("Expand", [[[1], [2], [3]], (1, 4)], {}, ones(3, 4) * [[1], [2], [3]]),
    ("Gather", [FIVE, np.array(-1)], {}, 4),
    ("ReduceSum", [[1, 2]], {}, [3]),
    ("ReduceSum", [[1, 2]], {"noop_with_empty_axes": 1}, [1, 2]),
    ("Softmax", [0 * ones(1, 2, 2)], {"opset": 13}, ones(1, 2, 2) / 2),
    ("Gather", [FIVE, (-1, -5)], {}, [4, 0]),
    ("Softmax", [0 * ones(1, 2, 2)], {"opset": 12}, ones(1, 2, 2) / 4),
    ("Conv", [SIGNAL, ones(1, 1, 2)], {"auto_pad": "SAME_UPPER"}, [[[3, 5, 7, 9, 5]]]),
    ("Conv", [SIGNAL, ones(1, 1, 2)], {"auto_pad": "SAME_LOWER"}, [[[1, 3, 5, 7, 9]]]),
    (
        "Conv",
        [SIGNAL, ones(1, 1, 3)],
        {"auto_pad": "SAME_UPPER", "dilations": [2]},
        [[[4, 6, 9, 6, 8]]],
    ),
    (
        "AveragePool",
        [SIGNAL],
        {"kernel_shape": [2], "strides": [2], "ceil_mode": 1, "count_include_pad": 1},
        [[[1.5, 3.5, 5]]],
    ),
    (
        "MaxPool",
        [[[[1, 2, 3, 4]]]],
        {"kernel_shape": [1], "strides": [2], "ceil_mode": 1},
        [[[1, 3]]],
    ),
    (
        "ConvTranspose",
        [[[[1, 2]]], ones(1, 1, 3)],
        {"strides": [2], "pads": [1, 1], "output_padding": [1]},
        [[[1, 3, 2, 2]]],
    ),
    (
        "ConvTranspose",
        [[[[1, 2]]], ones(1, 1, 3)],
        {"strides": [2], "auto_pad": "SAME_UPPER"},
        [[[1, 1, 3, 2]]],
    ),
    ("ConvTranspose", [[[[1], [2], [3], [4]]], ones(4, 1, 2)], {"group": 2}, [[[3, 3], [7, 7]]]),
    ("Resize", [[1, 2, 3], None, [2.5]], {"mode": "linear"}, [1, 1.1, 1.5, 1.9, 2.3, 2.7, 3]),
    ("Resize", [[1, 2, 3, 4], None, [0.5]], {}, [1, 3]),
    ("Resize", [[1, 2, 3, 4], None, [0.5]], {"nearest_mode": "round_prefer_ceil"}, [2, 4]),
    *((op, [[NAN]], {}, [NAN]) for op in ("Relu", "HardSigmoid", "Softplus", "Elu", "Sign")),
    ("Clip", [[NAN], 0, 1], {}, [NAN]),
    ("ReduceMax", [[2, NAN]], {}, [NAN]),
    ("MaxPool", [[[[2, NAN, 1]]]], {"kernel_shape": [2]}, [[[NAN, NAN]]]),
    *((op, [[NAN, 1] * 19, [1, NAN] * 19], {}, [NAN] * 38) for op in ("Max", "Min")),
    # Long enough for whole vectors and a tail.
    ("Sigmoid", [[-INF, -100, 100, INF] * 11], {}, [0, 0, 1, 1] * 11),
    ("Tanh", [[-INF, -100, 100, INF] * 11], {}, [-1, -1, 1, 1] * 11),
    ("Softplus", [[100]], {}, [100]),
    ("LogSoftmax", [[0, -200]], {}, [0, -200]),
    ("ReduceLogSumExp", [[100, 100]], {}, [100.69315]),
    (
        "LayerNormalization",
        [[40000, 40001, 40002, 40003], ones(4)],
        {},
        [-1.3416, -0.4472, 0.4472, 1.3416],
    ),
    ("Round", [[0.5, 1.5, 2.5]], {}, [0, 2, 2]),
    ("Mod", [(-7,), (2,)], {"fmod": 1}, [-1]),
    ("Div", [(-7,), (2,)], {}, [-3]),
    ("Mod", [(-7,), (2,)], {}, [1]),
    ("Pow", [(3, -1, 2), (39, 101, -1)], {}, [3**39, -1, 0]),
    ("Gemm", [[[1]], [[3]], [5]], {"alpha": 2.0, "beta": 0.5}, [[8.5]]),
    ("Cast", [np.array([1 + 2**-11 + 2**-40])], {"to": 10}, [1 + 2**-10]),
    ("Gemm", [[[1, 2]], [[3], [4]], [NAN]], {"beta": 0.0}, [[11]]),
    ("Clip", [[-INF, INF]], {"opset": 6}, [-LARGEST, LARGEST]),
    ("Clip", [[-1, INF]], {"opset": 10, "min": 0.0}, [0, LARGEST]),
    ("OneHot", [(-1, 1), 2, [0, 1]], {"opset": 9}, [[0, 0], [0, 1]]),
    ("OneHot", [(-1, 1), 2, [0, 1]], {"opset": 11}, [[0, 1], [0, 1]]),
    # Their definitions end in "otherwise 0".
    *((op, [[NAN]], {}, [0]) for op in ("ThresholdedRelu", "Shrink")),
    # A step on the way would overflow or underflow.
    ("ReduceL2", [[3e30, 4e30]], {}, [5e30]),
    ("LpNormalization", [[[3e30, 4e30], [3e-30, 4e-30]]], {}, [[0.6, 0.8]] * 2),
    ("LpPool", [[[[2e20, 0]]]], {"kernel_shape": [2], "p": 3}, [[[2e20]]]),
    ("GlobalLpPool", [[[[3e30, 4e30]]]], {}, [[[5e30]]]),
]


@pytest.mark.parametrize(("op", "inputs", "attributes", "expected"), CASES)
def test_value(op, inputs, attributes, expected):
    (y,) = run(op, *inputs, **attributes)
    assert y.shape == np.shape(expected)
    np.testing.assert_allclose(y, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("op", ["Sinh", "Cosh", "Asinh", "Acosh", "Atanh", "Asin", "Acos"])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_functions_over_their_whole_range(op, dtype):
    info = np.finfo(dtype)
    sizes = [
        0,
        1e-30,
        1e-4,
        0.5,
        1 - info.eps,
        1,
        1 + info.eps,
        2,
        30,
        89,
        710,
        1e20,
        info.max,
        INF,
    ]
    x = np.array([*sizes, *np.negative(sizes), NAN], dtype)
    exact = getattr(np, op.lower().replace("a", "arc", op[0] == "A"))(x.astype("d")).astype(dtype)
    np.testing.assert_allclose(run(op, x)[0], exact, rtol=16 * info.eps)


@pytest.mark.parametrize(
    ("opset", "to", "expected"),
    [
        (21, "FLOAT8E4M3FNUZ", [NAN, NAN, 240]),
        (23, "FLOAT8E5M2FNUZ", [NAN, NAN, 57344]),
        (24, "FLOAT8E4M3FNUZ", [240, -240, 240]),
        (21, "FLOAT8E4M3FN", [448, -448, 448]),
    ],
)
def test_infinity_as_a_float_of_8_bits(opset, to, expected):
    x, code = [INF, -INF, 1e9], getattr(onnx.TensorProto, to)
    zero = np.zeros((), onnx.helper.tensor_dtype_to_np_dtype(code))
    for (y,) in (
        run("Cast", x, to=code, opset=opset),
        run("QuantizeLinear", x, 1, zero, opset=opset),
    ):
        np.testing.assert_array_equal(y.astype("f"), expected)


@pytest.mark.parametrize("size", [(1, 1, 3, 4), (2, 3, 1, 5), (1, 2, 2, 1, 3)])
@pytest.mark.parametrize("corners", [0, 1])
@pytest.mark.filterwarnings("ignore:Since version")
def test_affine_grid_with_axes_of_one(size, corners):
    theta = randn(size[0], len(size) - 2, len(size) - 1)
    expected = torch.nn.functional.affine_grid(torch.tensor(theta), size, bool(corners))
    assert_close(run("AffineGrid", theta, size, align_corners=corners), [expected.numpy()])


def test_unpooling_puts_each_element_where_max_pool_found_it():
    source = parse(
        """g (float[1,2,5,5] x) => (y) { size = Shape(x)
            best, places = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)
            y = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(best, places, size) }"""
    )
    source.producer_name = "tf2onnx"
    x = randn(1, 2, 5, 5)
    pooled = torch.nn.functional.max_pool2d(torch.tensor(x), 2, return_indices=True)
    expected = torch.nn.functional.max_unpool2d(*pooled, 2, output_size=x.shape).numpy()
    assert_close(benday.compile(source)(x) + run_onnxruntime(source, x=x), [expected] * 2)


def test_a_region_outside_the_image_reads_no_pixel():
    (y,) = run("RoiAlign", NAN * ones(1, 1, 3, 3), [[9, 9, 12, 12]], (0,))
    assert y.item() == 0


F = torch.nn.functional
SINGULAR = [
    ("Asin(x)", torch.asin, [-1, 0, 1]),
    ("Acos(x)", torch.acos, [-1, 0, 1]),
    ("Acosh(x)", torch.acosh, [1, 2, 1e10]),
    ("Sinh(x)", torch.sinh, [-80, 0, 80]),
    ("Cosh(x)", torch.cosh, [-80, 0, 80]),
    ("HardSwish(x)", F.hardswish, [-3, 0, 3]),
    ("HardSigmoid<alpha = 0.16666667>(x)", F.hardsigmoid, [-3, 0, 3]),
    ("ReduceL2(x)", torch.linalg.vector_norm, [0, 0, 0]),
    ("GlobalLpPool(x)", lambda x: F.lp_pool1d(x, 2, 3), [0, 0, 0]),
    ("LpPool<p = 4, kernel_shape = [3]>(x)", lambda x: F.lp_pool1d(x, 4, 3), [0, 0, 0]),
    ("ai.graphcore.Atan2(x, x)", lambda x: torch.atan2(x, x), [0, 0, 0]),
]


@pytest.mark.parametrize(("call", "function", "points"), SINGULAR, ids=[c[0] for c in SINGULAR])
def test_gradients_at_singular_points(call, function, points):
    source = parse(f"g (float[1,1,3] x) => (loss) {{ y = {call} loss = ReduceSum(y) }}")
    source.opset_import.append(onnx.helper.make_opsetid("ai.graphcore", 1))
    x = torch.tensor(tensor([[points]]), requires_grad=True)
    function(x).sum().backward()
    gradient = benday.compile(source, loss="loss", wrt=["x"])(tensor([[points]]))[-1]
    np.testing.assert_allclose(gradient, x.grad, rtol=1e-5)


@pytest.mark.parametrize(
    "rows",
    [[[0, 1, 2], [0, 3, 5], [0, 4, 1]], [[1, 2, 3], [2, 4, 1], [4, 8, 7]], [[1, 2, 4]] * 3],
    ids=["first column", "second column", "rank 1"],
)
def test_the_gradient_of_a_singular_determinant_is_the_cofactors(rows):
    x = tensor(rows)
    source = parse("g (float[3,3] x) => (loss) { loss = Det(x) }")
    value, gradient = benday.compile(source, loss="loss", wrt=["x"])(x)
    assert value == 0
    cofactors = np.cross(np.roll(x, -1, 0), np.roll(x, -2, 0))
    np.testing.assert_allclose(gradient, cofactors, atol=1e-5)


def test_an_uneven_split_ends_short():
    parts = run("Split", ones(7), outputs=("a", "b", "c"), num_outputs=3)
    assert [len(part) for part in parts] == [3, 3, 1]


@pytest.mark.parametrize("op", ["Relu", "Clip", "HardSigmoid", "ReduceMax", "ReduceMin", "MaxPool"])
def test_nan_passes_in_any_position(op):
    x = np.where(np.eye(37), NAN, ones(37, 37))[:, None]
    operands = {"Clip": [0, 1], "ReduceMax": [(2,)], "ReduceMin": [(2,)]}.get(op, [])
    (y,) = run(op, x, *operands, **({"kernel_shape": [37]} if op == "MaxPool" else {}))
    assert np.isnan(y).sum(axis=(1, 2)).tolist() == [1] * 37


@pytest.mark.parametrize(("op", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_no_steps_leave_the_state_as_it_was(op, gates):
    operands = ones(1, gates, 1), ones(1, gates, 1), None, None, [[[0.5]]]
    y, h = run(op, ones(0, 1, 1), *operands, outputs=("y", "h"))
    assert (y.shape, h.item()) == ((0, 1, 1, 1), 0.5)


@pytest.mark.parametrize(
    ("weights", "cell", "attributes", "expected"),
    [
        ([1, 2, 3, 4], 1, {}, {"c": 1.68314, "h": 0.82202}),
        ([1, 2, 3, 4], 1, {"input_forget": 1}, {"c": 0.99951}),
        ([9, 9, 9, 9], 10, {"clip": 1.0}, {"c": 7.86736, "h": 0.73106}),
    ],
)
def test_gates_of_an_lstm(weights, cell, attributes, expected):
    operands = tensor(weights).reshape(1, 4, 1), 0 * ones(1, 4, 1), None, None, None, [[[cell]]]
    _, h, c = run("LSTM", ones(1, 1, 1), *operands, outputs=("y", "h", "c"), **attributes)
    for name, value in expected.items():
        assert {"h": h, "c": c}[name].item() == pytest.approx(value, abs=1e-5)


def test_a_gru_uses_the_activations_it_is_given():
    operands = ones(1, 1, 1), ones(1, 3, 1), 0 * ones(1, 3, 1)
    (y,) = run("GRU", *operands, activations=["HardSigmoid", "Tanh"])
    assert y.item() == pytest.approx(0.22848, abs=1e-5)


def test_a_decaying_state_reaches_zero_and_the_caller_keeps_its_denormals():
    source = parse("g (float h) => (float next) { next = Mul(h, k) }", k=np.float32(0.9))
    stream = benday.compile(source, carry={"next": "h"}).stream()
    stream.set_state({"h": tensor(1)})
    for _ in range(835):
        stream()
    assert stream.state["h"].tobytes() == bytes(4)
    assert (tensor(2e-38) * tensor(0.01)).tobytes() != bytes(4)


def test_declared_output_shapes_are_hints_and_unnamed_outputs_are_absent():
    source = parse(
        "g (float[2,1,1] x) => (float[a,b,a] h) { y, h = RNN(x, w, w) }", w=0 * ones(1, 1, 1)
    )
    source.graph.node[0].output[0] = ""
    assert_close(benday.compile(source)(ones(2, 1, 1)), [0 * ones(1, 1, 1)])


@pytest.mark.parametrize(("trips", "rows"), [(0, []), (1, [2])])
def test_a_loop_too_short_to_stop_early_is_one_piece_of_code(trips, rows):
    source = parse(
        """g (float x) => (y, each) {
            y, each = Loop(trips, go, x) <body = b (int64 i, bool c, float s) => (more, t, u) {
                t = Add(s, s) u = Identity(t) more = Less(t, x) }> }""",
        trips=np.int64(trips),
        go=np.True_,
    )
    assert benday.compile(source, loss="y", wrt=["x"])(tensor(1))[1].tolist() == rows


@pytest.mark.parametrize(
    ("direction", "length", "steps", "last"),
    [
        ("forward", 2, [1.5, 3.5, 0], 3.5),
        ("reverse", 3, [6.5, 5.5, 3.5], 6.5),
        ("reverse", 2, [3.5, 2.5, 0], 3.5),
        ("forward", 0, [0, 0, 0], 0.5),
    ],
)
def test_sequence_lengths(direction, length, steps, last):
    operands = ones(1, 1, 1), ones(1, 1, 1), None, np.array([length], np.int32), [[[0.5]]]
    options = {"outputs": ("y", "h"), "activations": ["Relu"], "direction": direction}
    y, h = run("RNN", [[[1]], [[2]], [[3]]], *operands, **options)
    assert (y.ravel().tolist(), h.item()) == (steps, last)


@pytest.mark.parametrize(
    ("op", "gates", "attributes"),
    [
        ("LSTM", 4, {"input_forget": 1}),
        ("LSTM", 4, {"clip": 0.7}),
        ("GRU", 3, {"linear_before_reset": 1}),
        (
            "GRU",
            3,
            {
                "activations": ["HardSigmoid", "Tanh", "Sigmoid", "LeakyRelu"],
                "activation_alpha": [0.3, 0.1],
                "activation_beta": [0.4],
            },
        ),
    ],
)
def test_recurrent_attributes(op, gates, attributes):
    x, h = randn(4, 3, 6), randn(2, 3, 5)
    lengths = np.array([4, 1, 3], np.int32)
    operands = randn(2, gates * 5, 6), randn(2, gates * 5, 5), randn(2, gates * 10), lengths
    options = {"outputs": ("y", "h"), "direction": "bidirectional", "hidden_size": 5, **attributes}
    y, last = run_onnxruntime(node_model(op, x, *operands, h, **options), x=x)
    assert_close(run(op, x, *operands, h, **options), [y, last])
    batch_first = run(op, x.swapaxes(0, 1), *operands, h.swapaxes(0, 1), layout=1, **options)
    assert_close(batch_first, [y.transpose(2, 0, 1, 3), last.swapaxes(0, 1)])


@pytest.mark.parametrize("limit", [3, 1000])
def test_loop_that_may_stop_early(limit):
    source = parse(
        """g (float x, float limit) => (float y) {
            trips = Constant<value_int = 5>() go = Constant<value = bool {1}>()
            y = Loop(trips, go, x) <body = b (int64 i, bool c, float s) => (bool more, float t) {
                t = Add(s, s) more = Less(t, limit) }> }"""
    )
    assert benday.compile(source)(tensor(1), tensor(limit)) == [4 if limit == 3 else 32]


@pytest.mark.parametrize("trips", ['""', "most", "count"])
def test_loop_without_a_known_trip_count(trips):
    source = parse(
        f"""g (float x, float limit, int64 count) => (float y) {{
            most = Constant<value_int = {MAX}>() go = Less(x, limit)
            y = Loop({trips}, go, x) <body = b (int64 i, bool c, float s) => (bool more, float t) {{
                step = Cast<to = 1>(i) grown = Add(s, x) t = Max(grown, step) more = Less(t, limit)
            }}> }}"""
    )
    model = benday.compile(source, loss="y", wrt=["x"])
    for limit, count in (0, 5), (7, 9), (7, 0), (140_000, 10**6), (1000, 300):
        made = max(limit - 1, 0) // 2
        made = min(made, count) if trips == "count" else made
        assert model(tensor(2), tensor(limit), np.int64(count)) == [2 + 2 * made, 1 + made]


def test_loop_that_never_ends_fails():
    source = parse(
        """g (bool go, float x) => (float y) { y = Loop("", go, x) <body =
            b (int64 i, bool c, float s) => (bool more, float t) {
                t = Neg(s) more = Identity(c) }> }"""
    )
    with pytest.raises(benday.Error, match="has not ended after 16777216 trips"):
        benday.compile(source)(np.True_, tensor(1))


def test_scan_of_opset_8_stops_at_each_length():
    source = parse(
        """g (int64[2] lengths, float[2,1] start, float[2,3,1] x)
            => (float[2,1] last, float[2,3,1] y) {
            last, y = Scan(lengths, start, x) <num_scan_inputs = 1, directions = [1], body =
                b (float[1] s, float[1] v) => (float[1] t, float[1] u) {
                    t = Add(s, v) u = Identity(t) }> }"""
    )
    source.opset_import[0].version = 8
    x = tensor([[[1], [2], [3]], [[4], [5], [6]]])
    last, y = benday.compile(source)(tensor((3, 2)), ones(2, 1), x)
    assert (last.ravel().tolist(), y.ravel().tolist()) == ([7, 10], [4, 6, 7, 6, 10, 0])


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
def test_weighted_ngrams(mode):
    x = np.array([[1, 2, 1, 2, 3], [3, 1, 3, 2, 2]])
    options = {"min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 1, "mode": mode}
    options |= {"pool_int64s": [1, 3, 1, 2, 3, 2], "ngram_counts": [0, 2]}
    options |= {"ngram_indexes": [2, 0, 3, 1], "weights": [0.5, 2.0, 3.0, 7.0]}
    source = node_model("TfIdfVectorizer", x, **options)
    source.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    assert_close(benday.compile(source)(x), run_onnxruntime(source, x=x))


# Inside the image, partly outside, far larger than it, and smaller than an element.
REGIONS = tensor([[1, 2, 11, 9], [-7, 5, 8, 25], [-150, -90, 170, 120], [4.2, 4.4, 4.6, 4.8]])


@pytest.mark.parametrize("opset", [10, 16])
@pytest.mark.parametrize("samples", [0, 2])
@pytest.mark.parametrize("mode", ["avg", "max"])
def test_roi_align(mode, samples, opset):
    x, operands = randn(2, 3, 8, 7), (REGIONS, (1, 0, 1, 0))
    options = {"mode": mode, "sampling_ratio": samples, "opset": opset, "spatial_scale": 0.5}
    options |= {"output_height": 3, "output_width": 2}
    expected = run_onnxruntime(node_model("RoiAlign", x, *operands, **options), x=x)
    assert_close(run("RoiAlign", x, *operands, **options), expected)


def test_max_roi_pool():
    x, regions = randn(2, 3, 8, 7), np.hstack([tensor([[1], [0], [1], [0]]), REGIONS])
    options = {"pooled_shape": [4, 2], "spatial_scale": 0.5}
    expected = run_onnxruntime(node_model("MaxRoiPool", x, regions, **options), x=x)
    assert_close(run("MaxRoiPool", x, regions, **options), expected)


def test_gradient_of_roi_align_is_its_adjoint():
    source = parse(
        """g (float[2,1,4,3] x) => (float loss) {
            y = RoiAlign<output_height = 2>(x, regions, images)
            loss = ReduceSum<keepdims = 0>(y) }""",
        regions=REGIONS / 3,
        images=np.array([1, 0, 1, 0]),
    )
    units = np.eye(24, dtype=np.float32).reshape(24, 2, 1, 4, 3)
    expected = np.reshape([run_onnxruntime(source, x=unit) for unit in units], (2, 1, 4, 3))
    assert_close(benday.compile(source, loss="loss", wrt=["x"])(units[0])[1:], [expected])


def test_shape_arithmetic_follows_the_run_time_extent():
    source = parse(
        """g (float[n,6] x) => (float[n,2,3] y) {
            zero = Constant<value_ints = [0]>() one = Constant<value_ints = [1]>()
            rest = Constant<value_ints = [-1, 3]>() open = Constant<value_int = -1>()
            wide = Shape(x) narrow = Cast<to = 6>(wide) first = Slice(narrow, zero, one)
            rows = Cast<to = 7>(first) shape = Concat<axis = 0>(rows, rest)
            isOpen = Equal(shape, open) sizes = Where(isOpen, one, shape)
            ones = ConstantOfShape<value = float[1] {1}>(sizes)
            parts = Reshape(x, shape) y = Add(parts, ones) }"""
    )
    model = benday.compile(source, shapes={"x": ("rows:8", 6)})
    assert_close(model(randn(5, 6)), [randn(5, 6).reshape(5, 2, 3) + 1])


def test_a_long_product_of_bytes_is_exact():
    a = np.random.default_rng(0).integers(250, 256, (9, 3001), np.uint8)
    b = np.random.default_rng(1).integers(-128, -120, (3001, 17), np.int8)
    graph = "g (uint8[9,3001] a) => (y) { y = MatMulInteger(a, b, low, high) }"
    (y,) = benday.compile(parse(graph, b=b, low=np.uint8(0), high=np.int8(127)))(a)
    np.testing.assert_array_equal(y, a.astype(int) @ (b.astype(int) - 127))


@pytest.mark.parametrize(
    ("shape", "axes", "given"),
    [
        ((1, 3, 1080, 1920), [2, 3], None),
        ((100_000, 64), [0], None),
        ((100_000, 64), [0], {"x": ("steps:200000", 64)}),
    ],
)
def test_the_mean_of_very_many_equal_values(shape, axes, given):
    """Each addition rounds the same way, so in float32 the errors would add up."""
    source = parse(f"g (float[] x) => (y) {{ y = ReduceMean<axes = {axes}>(x) }}")
    (y,) = benday.compile(source, shapes=given)(np.full(shape, 0.1, np.float32))
    np.testing.assert_allclose(y, 0.1, rtol=1e-6)


def test_a_sequence_is_not_reversed_along_its_batch():
    source = parse(
        "g (float[4,4] x, int64[4] n) => (y) { y = ReverseSequence<batch_axis = 0>(x, n) }"
    )
    with pytest.raises(benday.Error, match="name one axis twice"):
        benday.compile(source)
