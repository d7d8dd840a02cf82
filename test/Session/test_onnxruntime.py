"""`benday.onnxruntime` against ONNX Runtime. A test that takes `ort` runs on both."""

import enum
import importlib
import json
import os
import queue
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import benday
import benday.onnxruntime as stand_in
from benday.onnxruntime._runner import Runner
from support import assert_close, execute, parse, randn

A, B, BIAS = randn(4, 3), randn(4, 3, seed=1), randn(3, seed=2)
FEED = {"a": A, "b": B}
SUM, NEGATED = A + B + BIAS, -A
MODEL = parse(
    """g (float[n,3] a, float[3] bias, float[n,3] b) => (float[n,3] sum, float[?,?] negated) {
        both = Add(a, b)
        sum = Add(both, bias)
        negated = Neg(a)
    }""",
    bias=BIAS,
)
SOURCE = MODEL.SerializeToString()


@pytest.fixture(scope="module", params=[onnxruntime, stand_in], ids=["onnxruntime", "benday"])
def ort(request):
    return request.param


@pytest.fixture(scope="module")
def errors(ort):
    return ort.capi.onnxruntime_pybind11_state


@pytest.fixture(scope="module")
def session(ort):
    return ort.InferenceSession(SOURCE, providers=["CPUExecutionProvider"])


def open_graph(ort, graph, options=None, **weights):
    return ort.InferenceSession(parse(graph, **weights).SerializeToString(), options)


def described(arguments):
    return [(argument.name, argument.type, argument.shape) for argument in arguments]


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (None, [SUM, NEGATED]),
        ([], [SUM, NEGATED]),
        (["sum", "negated"], [SUM, NEGATED]),
        (("negated", "sum"), [NEGATED, SUM]),
        (["negated"], [NEGATED]),
    ],
)
def test_run(session, names, expected):
    assert_close(session.run(names, FEED), expected)
    assert_close(session.run(output_names=names, input_feed={"b": B.tolist(), "a": A}), expected)


def test_usual_runs_go_straight_to_the_code(monkeypatch):
    session = stand_in.InferenceSession(SOURCE)
    monkeypatch.delattr(Runner, "run")
    assert_close(session.run(None, FEED), [SUM, NEGATED])
    feed = {"b": B, "a": np.asfortranarray(A)}
    assert_close(session.run(["negated"], feed, stand_in.RunOptions()), [NEGATED])


def test_initializer_that_is_an_input(session):
    for bias in BIAS * 2, BIAS * 3:
        assert_close(session.run(["sum"], FEED | {"bias": bias}), [A + B + bias])
        assert_close(session.run(["sum"], FEED), [SUM])


def test_initializer_that_decides_a_shape(ort):
    graph = "g (float[4,3] a, int64[2] to) => (float[?,?] y) { y = Reshape(a, to) }"
    session = open_graph(ort, graph, to=np.int64([2, 6]))
    assert_close(session.run(None, {"a": A, "to": np.int64([6, 2])}), [A.reshape(6, 2)])
    assert_close(session.run(None, {"a": A}), [A.reshape(2, 6)])


def test_old_files_list_every_initializer_as_an_input(ort):
    model = onnx.ModelProto.FromString(SOURCE)
    model.ir_version = 3
    session = ort.InferenceSession(model.SerializeToString())
    assert [x.name for x in session.get_inputs()] == ["a", "b"]
    assert session.get_overridable_initializers() == []


def test_declared_scalar_takes_any_shape(ort):
    session = open_graph(ort, "g (float[3] x, float k) => (float[3] y) { y = Mul(x, k) }")
    for k in np.array(2, np.float32), np.float32([3]), np.array(4, np.float32):
        assert_close(session.run(None, {"x": BIAS, "k": k}), [BIAS * k])


def test_sequences_and_optionals(ort):
    graph = """g (seq(float[3]) s, optional(float[3]) o) => (seq(float[3]) same, bool has) {
        same = Identity(s)
        has = OptionalHasElement(o)
    }"""
    session = open_graph(ort, graph)
    assert described(session.get_inputs()) == [
        ("s", "seq(tensor(float))", []),
        ("o", "optional(tensor(float))", [3]),
    ]
    same, has = session.run(None, {"s": [BIAS, -BIAS]})
    assert_close(same, [BIAS, -BIAS])
    assert not has
    assert session.run(["has"], {"s": [BIAS], "o": BIAS}) == [True]


def test_inputs_and_outputs(session):
    rows = "tensor(float)", ["n", 3]
    assert described(session.get_inputs()) == [("a", *rows), ("b", *rows)]
    assert described(session.get_outputs()) == [("sum", *rows), ("negated", *rows)]
    assert described(session.get_overridable_initializers()) == [("bias", "tensor(float)", [3])]
    assert str(session.get_inputs()[0]) == "NodeArg(name='a', type='tensor(float)', shape=['n', 3])"


def test_what_the_file_leaves_open_is_inferred(ort):
    model = parse("""g (float[n,?,3] x) => (float[n,?,width] y) {
        y = Concat<axis = 2>(x, x)
        best = ArgMax<axis = 1>(y)
    }""")
    model.graph.output.add(name="best")
    assert described(ort.InferenceSession(model.SerializeToString()).get_outputs()) == [
        ("y", "tensor(float)", ["n", None, 6]),
        ("best", "tensor(int64)", ["n", 1, 6]),
    ]


@pytest.mark.parametrize("version", [None, 7])
def test_metadata(version):
    model = onnx.ModelProto(producer_name="me", domain="org", doc_string="é", model_version=version)
    model.MergeFrom(MODEL)
    model.graph.doc_string = "Adds."
    model.metadata_props.add(key="labels", value="cat\ndog")
    ours, theirs = (
        ort.InferenceSession(model.SerializeToString()).get_modelmeta()
        for ort in (stand_in, onnxruntime)
    )
    assert vars(ours) == {name: getattr(theirs, name) for name in public(theirs)}


def test_providers(ort):
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = ort.InferenceSession(
            SOURCE, providers=[("CUDAExecutionProvider", {"device_id": 0}), "CPUExecutionProvider"]
        )
    session.set_providers(["CPUExecutionProvider"], [{}])
    assert session.get_providers() == ort.get_available_providers() == ["CPUExecutionProvider"]
    assert session.get_provider_options() == {"CPUExecutionProvider": {}}
    assert ort.get_device() == "CPU"


@pytest.mark.parametrize("name", ["SessionOptions", "RunOptions"])
def test_options_have_the_same_fields(name):
    ours, theirs = getattr(stand_in, name)(), getattr(onnxruntime, name)()
    for field in public(theirs):
        if not callable(default := getattr(theirs, field)):
            assert getattr(ours, field) == getattr(default, "value", default)
    with pytest.raises(AttributeError):
        ours.intra_op_threads = 1


def test_enums_and_exceptions_are_the_same():
    enums = [kind for kind in vars(stand_in).values() if isinstance(kind, enum.EnumType)]
    assert stand_in.GraphOptimizationLevel in enums
    for ours in enums:
        members = getattr(onnxruntime, ours.__name__).__members__
        assert dict(ours.__members__) == {name: int(value) for name, value in members.items()}
    for name, kind in vars(onnxruntime.capi.onnxruntime_pybind11_state).items():
        if isinstance(kind, type) and issubclass(kind, Exception):
            assert issubclass(getattr(stand_in.capi.onnxruntime_pybind11_state, name), benday.Error)


@pytest.mark.parametrize(("asked", "threads"), [(1, 1), (3, 3), (0, 6), (-1, 6), (64, 6)])
def test_thread_counts_are_followed(asked, threads, monkeypatch):
    compiled, compile_model = [], benday._native.compile
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(6))
    monkeypatch.setattr(
        benday._native, "compile", lambda f, o: compiled.append(o.threads) or compile_model(f, o)
    )
    options = stand_in.SessionOptions()
    options.intra_op_num_threads = asked
    stand_in.InferenceSession(SOURCE, options)
    assert compiled == [threads]


def test_options_that_change_the_model(ort):
    model = parse("g (float[n,m] a) => (float[n,m] y) { y = Add(a, w) }", w=BIAS)
    model.graph.input[0].type.tensor_type.shape.dim[1].denotation = "DATA_FEATURE"
    options, other = ort.SessionOptions(), BIAS * 5
    options.add_free_dimension_override_by_name("n", 4)
    options.add_free_dimension_override_by_denotation("DATA_FEATURE", 3)
    options.add_initializer("w", value := ort.OrtValue.ortvalue_from_numpy(other))
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    session = ort.InferenceSession(model.SerializeToString(), options)
    assert [x.shape for x in (*session.get_inputs(), *session.get_outputs())] == [[4, 3], [4, 3]]
    assert_close(session.run(None, {"a": A}), [A + value.numpy()])


def test_saved_model_and_profile(ort):
    options = ort.SessionOptions()
    options.optimized_model_filepath = "saved.onnx"
    options.enable_profiling = True
    session = ort.InferenceSession(SOURCE, sess_options=options)
    session.run(None, FEED), session.run(None, FEED)
    events = json.loads(Path(session.end_profiling()).read_text())
    assert [event["name"] for event in events].count("model_run") == 2
    assert_close(ort.InferenceSession(Path("saved.onnx")).run(None, FEED), [SUM, NEGATED])


@pytest.mark.parametrize(
    ("names", "feed"),
    [
        (["both"], FEED),
        (None, FEED | {"c": A}),
        (None, FEED | {"a": A.astype(np.float64)}),
        (None, FEED | {"a": A[0]}),
        (None, FEED | {"a": randn(4, 2)}),
        (None, FEED | {"bias": A}),
    ],
)
def test_runs_that_do_not_fit(session, errors, names, feed):
    with pytest.raises(errors.InvalidArgument):
        session.run(names, feed)


def test_other_failures_of_a_run(ort, session, errors):
    with pytest.raises(ValueError, match=r"""['"]b['"].* missing"""):
        session.run(None, {"a": A, "c": B})
    with pytest.raises((errors.Fail, errors.RuntimeException), match="Add"):
        session.run(None, {"a": A, "b": B[:2]})
    options = ort.RunOptions()
    options.terminate = True
    with pytest.raises(errors.Fail, match="terminate"):
        session.run(None, FEED, options)


def test_models_that_do_not_open(ort, errors):
    with pytest.raises(errors.NoSuchFile, match=r"absent\.onnx"):
        ort.InferenceSession("absent.onnx")
    with pytest.raises(errors.InvalidProtobuf):
        ort.InferenceSession(SOURCE[:-9])
    with pytest.raises(errors.Fail, match="Magic"):
        open_graph(ort, "g (float[n] x) => (float[n] y) { y = my.Magic(x) }")
    with pytest.raises(TypeError):
        ort.InferenceSession(MODEL)


def test_values(ort, session):
    a = A.copy()
    value = ort.OrtValue.ortvalue_from_numpy(a)
    facts = value.shape(), value.data_type(), value.element_type(), value.device_name()
    assert facts == ([4, 3], "tensor(float)", onnx.TensorProto.FLOAT, "cpu")
    assert (value.data_ptr(), value.tensor_size_in_bytes()) == (a.ctypes.data, 48)
    other = ort.OrtValue.ortvalue_from_shape_and_type([4, 3], onnx.TensorProto.FLOAT)
    other.update_inplace(B)
    assert_close(session.run(["sum"], {"a": value, "b": other}), [SUM])
    (result,) = session.run_with_ort_values(["sum"], {"a": value, "b": other})
    assert_close([result.numpy()], [SUM])
    with pytest.raises(RuntimeError, match="device"):
        ort.OrtValue.ortvalue_from_numpy(a, "cuda", 0)


def test_binding(ort, session):
    a, b, negated = A.copy(), torch.tensor(B), torch.zeros(4, 3)
    binding = session.io_binding()
    binding.bind_cpu_input("a", a)
    binding.bind_input("b", "cpu", 0, np.float32, (4, 3), b.data_ptr())
    binding.bind_output("negated", "cpu", 0, np.float32, (4, 3), negated.data_ptr())
    binding.bind_output("sum")
    session.run_with_iobinding(binding)
    first = binding.copy_outputs_to_cpu()
    a *= 2
    b *= 3
    session.run_with_iobinding(binding)
    assert_close(first, [NEGATED, SUM])
    assert_close([negated.numpy(), binding.get_outputs()[1].numpy()], [-a, a + 3 * B + BIAS])

    binding.clear_binding_outputs()
    binding.bind_ortvalue_output("sum", ort.OrtValue.ortvalue_from_numpy(A[:2].copy()))
    with pytest.raises(RuntimeError, match=r"(?i)shape"):
        session.run_with_iobinding(binding)


def test_many_threads(ort):
    session = ort.InferenceSession(SOURCE)

    def check(index):
        rows, bias = 1 + index % 4, BIAS * index
        feed = {"a": A[:rows], "b": B[:rows]} | ({"bias": bias} if index % 3 else {})
        assert_close(session.run(["sum"], feed), [(A + B + feed.get("bias", BIAS))[:rows]])

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(check, range(300)))


def test_run_async():
    session, calls = stand_in.InferenceSession(SOURCE), queue.Queue()
    session.run_async(["sum"], FEED, lambda *arguments: calls.put(arguments), "mine")
    outputs, data, problem = calls.get(timeout=60)
    assert_close(outputs, [SUM])
    assert (data, problem) == ("mine", "")
    session.run_async(["sum"], {"a": A}, lambda *arguments: calls.put(arguments), None)
    assert '"b" is missing' in calls.get(timeout=60)[2]


def test_type_helper(session):
    ours, theirs = (
        importlib.import_module(f"{ort.__name__}.transformers.io_binding_helper").TypeHelper
        for ort in (stand_in, onnxruntime)
    )
    names = "float", "double", "float16", "int64", "int32", "uint8", "bool"
    for method, arguments in {
        "ort_type_to_numpy_type": [f"tensor({name})" for name in names],
        "ort_type_to_onnx_type": [f"tensor({name})" for name in names],
        "ort_type_to_torch_type": [f"tensor({name})" for name in (*names, "bfloat16")],
        "numpy_type_to_torch_type": [np.float32, np.int64],
        "torch_type_to_numpy_type": [torch.float16, torch.bool],
        **{f"get_io_{library}_type_map": [session] for library in ("numpy", "onnx", "torch")},
    }.items():
        for argument in arguments:
            assert getattr(ours, method)(argument) == getattr(theirs, method)(argument)
    assert public(ours) == public(theirs)
    assert ours.get_input_type(session, "a") == ours.get_output_type(session, "sum")
    for helper in ours, theirs:
        with pytest.raises(ValueError, match="seq"):
            helper.ort_type_to_numpy_type("seq(tensor(float))")


def test_alias():
    Path("model.onnx").write_bytes(SOURCE)
    program = """if True:
        import importlib.util, sys, benday
        sys.modules["onnxruntime"] = benday.onnxruntime
        assert importlib.util.find_spec("onnxruntime")
        import onnxruntime.capi._pybind_state as state
        from onnxruntime import InferenceSession, __version__
        from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
        from onnxruntime.transformers.io_binding_helper import TypeHelper
        try:
            InferenceSession("model.onnx").run(["z"], {})
        except InvalidArgument as error:
            print(state.get_available_providers(), error)
        assert "onnx" not in sys.modules"""
    assert """['CPUExecutionProvider'] there is no output "z\"""" in execute(
        sys.executable, "-c", program
    )
