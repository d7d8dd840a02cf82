import os
from pathlib import Path

import numpy as np
import onnx
import pytest

import benday
from support import assert_close, converted, parse, randn, refusal

X, W = randn(2, 30), randn(30, 20)


def product():
    return parse("g (float[2,30] x) => (float[2,20] y) { y = MatMul(x, w) }", w=W)


def save_with_external_data(folder):
    """The weight lies behind another, at an offset."""
    model = product()
    model.graph.initializer.insert(0, onnx.numpy_helper.from_array(randn(7), "unused"))
    Path(folder).mkdir()
    path = f"{folder}/net.onnx"
    onnx.save(model, path, save_as_external_data=True, location="net.data", size_threshold=0)
    return path


def test_every_kind_of_source():
    model = product()
    onnx.save(model, "net.onnx")
    Path("NET.ONNXTXT").write_text(onnx.printer.to_text(model))
    for source in "net.onnx", Path("net.onnx"), "NET.ONNXTXT", model, model.SerializeToString():
        assert_close(benday.compile(source)(X), [X @ W])


@pytest.mark.parametrize("dtype", [*map(np.dtype, "efdbhilBHIL?")], ids=str)
def test_data_in_typed_fields(dtype):
    values = np.array([0, 1, 100, -3]).astype(dtype)
    code = onnx.helper.np_dtype_to_tensor_dtype(values.dtype)
    name = onnx.TensorProto.DataType.Name(code).lower()
    model = parse(f"g ({name}[4] x) => ({name}[8] y) {{ y = Concat<axis=0>(x, w) }}")
    model.graph.initializer.append(onnx.helper.make_tensor("w", code, [4], values))
    assert_close(benday.compile(model)(values), [np.tile(values, 2)], 0)


def test_external_data_is_found_beside_the_model():
    assert_close(benday.compile(save_with_external_data("elsewhere"))(X), [X @ W])


def test_external_data_that_is_missing_or_cut_off():
    path = save_with_external_data("folder")
    os.truncate("folder/net.data", 100)
    with pytest.raises(benday.Error, match=r'"w".*net\.data.*cut off'):
        benday.compile(path)
    os.remove("folder/net.data")
    with pytest.raises(benday.Error, match=r'"w".*net\.data.*beside the model'):
        benday.compile(path)
    with pytest.raises(benday.Error, match="path, not its bytes"):
        benday.compile(Path(path).read_bytes())


def test_external_data_stays_inside_the_folder():
    model = onnx.load(save_with_external_data("folder"), load_external_data=False)
    os.rename("folder/net.data", "net.data")
    model.graph.initializer[1].external_data[0].value = "../net.data"
    Path("folder/net.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(benday.Error, match="not inside the model's folder"):
        benday.compile("folder/net.onnx")


@pytest.mark.parametrize("location", ["link.data", "up/net.data", "sub/../../net.data", "absolute"])
def test_no_path_leads_external_data_out_of_the_folder(location):
    model = onnx.load(save_with_external_data("folder"), load_external_data=False)
    os.rename("folder/net.data", "net.data")
    os.symlink("../net.data", "folder/link.data")
    os.symlink("..", "folder/up")
    location = os.path.abspath("net.data") if location == "absolute" else location
    model.graph.initializer[1].external_data[0].value = location
    Path("folder/net.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(benday.Error, match="not inside the model's folder"):
        benday.compile("folder/net.onnx")


def test_a_model_and_its_data_may_link_to_one_store():
    save_with_external_data("store")
    os.mkdir("view")
    for name in "net.onnx", "net.data":
        os.symlink(f"../store/{name}", f"view/{name}")
    assert_close(benday.compile("view/net.onnx")(X), [X @ W])


def test_data_that_does_not_fill_its_shape():
    model = product()
    model.graph.initializer[0].raw_data = W.tobytes()[:-4]
    with pytest.raises(benday.Error, match=r'"w".*2396 bytes.*float32\[30, 20\]'):
        benday.compile(model)


def test_initializers_are_not_inputs():
    model = benday.compile(
        parse("g (float[2,30] x, float[30,20] w) => (y) { y = MatMul(x, w) }", w=W)
    )
    assert [port.name for port in model.inputs] == ["x"]


def test_local_functions_are_inlined():
    model = parse("""
        g (float[2,30] x) => (float[2,30] y) { t = my.Square(x)  y = my.Square(t) }
        <domain: "my", opset_import: ["": 17]> Square (a) => (b) { b = Mul(a, a) }""")
    assert_close(benday.compile(model)(X), [X**4])


def test_recursive_function_is_refused():
    model = parse("""
        g (float[2] x) => (float[2] y) { y = my.Again(x) }
        <domain: "my", opset_import: ["my": 1]> Again (a) => (b) { b = my.Again(a) }""")
    with pytest.raises(benday.Error, match="Again"):
        benday.compile(model)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (None, "No such file"),
        (b"", "empty"),
        (b"not a network\n", "not an ONNX model"),
        (product().SerializeToString()[:1000], "cut off"),
    ],
    ids=["missing", "empty", "text", "cut"],
)
def test_unreadable_file(contents, cause):
    if contents is not None:
        Path("net.onnx").write_bytes(contents)
    with pytest.raises(benday.Error, match=rf"^net\.onnx: .*{cause}") as raised:
        benday.compile("net.onnx")
    assert refusal("compile", "net.onnx", "-o", "net.o") == f"error: {raised.value}\n"


def test_a_cut_anywhere_before_the_opsets_is_refused():
    model = parse("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    del model.opset_import[1:]
    whole = model.SerializeToString()
    for length in range(len(whole)):
        with pytest.raises(benday.Error):
            benday.compile(whole[:length])


@pytest.mark.parametrize("seed", range(4))
def test_nodes_in_any_order(seed):
    """ONNX Runtime's converter to float16, for one, appends its casts to the graph."""
    model = parse(
        """g (float[2,30] x, bool c) => (float[2,20] y) {
            p = MatMul(x, w) a = Tanh(p) b = Neg(p)
            chosen = If(c) <
                then_branch = t () => (float[2,20] v) { u = Exp(a) v = Mul(u, b) },
                else_branch = e () => (float[2,20] z) { z = Identity(b) }>
            y = Add(chosen, a) }""",
        w=W,
    )
    graphs = model.graph.node[3].attribute[0].g, model.graph
    for graph in graphs:
        places = iter(np.random.default_rng(seed).permutation(len(graph.node)))
        graph.node.sort(key=lambda _, places=places: -next(places))
    onnx.save(model, "net.onnx")
    p = X @ W
    assert_close(benday.compile("net.onnx")(X, True), [np.exp(np.tanh(p)) * -p + np.tanh(p)])
    assert_close(benday.compile(converted("net.onnx"))(X, False), [np.tanh(p) - p])
