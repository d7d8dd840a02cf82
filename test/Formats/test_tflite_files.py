"""What a TFLite file is to its user: names, signatures, scales, training and other weights."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

import benday
from support import assert_close, execute, randn, refusal, run_c, run_onnxruntime
from tflite_files import FLOAT_FORMS, NONE, RELU, VALID, Graph, LiteRT, Net, check, serialized


def classifier(form, has_softmax=False):
    net = Net(form)
    x = net.input(-1, 5, 5, 2, name="image", scheme=net.new_scheme() and (0.03125, -3))
    filters, weights = net.weight(3, 2, 2, 2), net.weight(4, 48)
    inputs = x, filters, net.bias(3, x, filters)
    window = {"padding": VALID, "strideH": 1, "strideW": 1, "activation": RELU}
    features = net.op("CONV_2D", *inputs, name="features", **window)
    inputs = features, weights, net.bias(4, features, weights)
    scheme = net.new_scheme() and (0.1, 7)
    scores = net.op("FULLY_CONNECTED", *inputs, name="scores", scheme=scheme, activation=NONE)
    if has_softmax:
        net.op("SOFTMAX", scores, beta=1.0)
    return net


def test_ports_keep_their_names_layout_and_types():
    model = check(classifier("int8"), sizes=[1, 3])
    ((name, shape, dtype),) = model.inputs
    assert (name, shape, dtype) == ("image", (None, 5, 5, 2), np.int8)
    assert model.inputs[0].quantization == (0.03125, -3)
    assert model.outputs[0].name == "scores"
    assert model.outputs[0].quantization.scale == np.float32(0.1)
    assert model.outputs[0].quantization.zero_point == 7
    assert benday.compile(classifier("float").save()).inputs[0].quantization is None


def test_any_tensor_can_be_an_output():
    net = classifier("int8")
    model, feeds = benday.compile(net.save(), outputs=["features"]), net.feeds(2)
    litert = LiteRT("net.tflite", experimental_preserve_all_tensors=True)
    litert.run(feeds)
    (tensor,) = (t for t in litert.interpreter.get_tensor_details() if t["name"] == "features")
    expected = litert.interpreter.get_tensor(tensor["index"])
    np.testing.assert_allclose(1.0 * model.run(feeds)[0], expected, rtol=0, atol=1)
    assert model.outputs[0].quantization == tensor["quantization"]


def test_scales_survive_the_cache_and_pickling(monkeypatch):
    monkeypatch.delenv("BENDAY_CACHE_BYTES")
    monkeypatch.setenv("BENDAY_CACHE_DIR", str(Path("cache").resolve()))
    net = classifier("int8")
    path, feeds, shapes = net.save(), net.feeds(), {"image": (1, 5, 5, 2)}
    first = benday.compile(path, shapes=shapes)
    (entry,) = Path("cache").glob("*.benday")
    written = entry.stat().st_ino
    cached = benday.compile(path, shapes=shapes)
    assert entry.stat().st_ino == written
    for model in cached, pickle.loads(pickle.dumps(first)):
        assert model.inputs[0].quantization == (0.03125, -3)
        assert_close(model.run(feeds), first.run(feeds))
    assert pickle.loads(pickle.dumps(first.inputs[0])).quantization == (0.03125, -3)
    assert first.stream().inputs[0].quantization == (0.03125, -3)


def test_the_header_and_inspect_give_the_scales():
    path = classifier("int8").save()
    execute("benday", "compile", path, "--shape=image=1,5,5,2", "-o", "net.o")
    printed = run_c(
        r"""#include "net.h"
        #include <stdio.h>
        int main(void) {
          printf("%.9g %d ", NET_SCALE_IMAGE, NET_ZERO_POINT_IMAGE);
          printf("%.9g %d", NET_SCALE_SCORES, NET_ZERO_POINT_SCORES);
        }"""
    )
    np.testing.assert_array_equal(printed, np.float32([0.03125, -3, 0.1, 7]))
    assert "scale 0.03125, zero point -3" in execute("benday", "inspect", path)


def test_tensors_that_share_a_name_or_have_none():
    net = Net()
    x = net.input(3, name="x")
    y = net.op("EXP", net.op("NEG", x, name="y"), name="y")
    net.output(y, net.op("ABS", x, name=""), y, x, net.real_constant([1.0, 2.0]))
    names = [port.name for port in check(net).outputs]
    assert names[:2] == ["y", "tensor"]
    assert len({*names, "x"}) == 6


def two_signatures():
    net = Net()
    x = net.input(3, name="encode_x:0")
    net.sign("encode", net, {"x": x}, {"code": net.op("EXP", x, name="Call:0")})
    second = Graph(net)
    code = second.input(2, name="decode_code:0")
    a, b = second.op("NEG", code), second.op("SQUARE", code)
    second.output(a, b)
    net.sign("decode", second, {"code": code}, {"square": b, "negative": a})
    return net


@pytest.mark.parametrize("signature", ["encode", "decode"])
def test_a_signature_is_chosen_by_name(signature):
    path = two_signatures().save()
    runner = LiteRT(path).interpreter.get_signature_runner(signature)
    feeds = {name: randn(*port["shape"]) for name, port in runner.get_input_details().items()}
    expected = runner(**feeds)
    model = benday.compile(path, signature=signature)
    names = [port.name for port in model.outputs]
    assert sorted(names) == sorted(expected)
    assert_close(model.run(feeds), [expected[name] for name in names])
    execute("benday", "convert", path, f"--signature={signature}", "-o", "net.onnx")
    assert_close(run_onnxruntime("net.onnx", **feeds), [expected[name] for name in names])


def test_without_a_signature_the_first_subgraph_runs():
    model = check(two_signatures())
    assert [port.name for port in model.inputs + model.outputs] == ["encode_x:0", "Call:0"]


def test_a_signature_that_is_not_there():
    path = two_signatures().save()
    message = refusal("inspect", path, "--signature=train")
    assert 'no signature "train"; choose from "encode", "decode"' in message
    benday.convert(path, "net.onnx")
    with pytest.raises(benday.Error, match=r"only a \.tflite file has signatures"):
        benday.compile("net.onnx", signature="encode")


def test_weights_that_follow_the_flatbuffer():
    """So converters write a model of over 2 GB."""
    net = classifier("float")
    net.content()
    tail = b""
    for buffer in net.model.buffers[1:]:
        buffer.offset, buffer.size = 4096 + len(tail), len(buffer.data)
        tail, buffer.data = tail + buffer.data.tobytes(), None
    Path("long.tflite").write_bytes(serialized(net.model).ljust(4096, b"\0") + tail)
    feeds = net.feeds()
    expected = LiteRT(classifier("float").save()).run(feeds)
    assert_close(benday.compile("long.tflite").run(feeds), expected)


@pytest.mark.parametrize("form", FLOAT_FORMS)
def test_a_float_file_trains_as_in_pytorch(form):
    net = classifier(form, has_softmax=True)
    trainer = benday.trainer(net.save(), loss="cross-entropy", optimizer=benday.ConstSGD(0.1))
    before = {n: torch.tensor(w).float().requires_grad_() for n, w in trainer.weights.items()}
    by_shape = {tuple(w.shape): w for w in before.values()}
    assert sorted(by_shape) == [(3,), (3, 2, 2, 2), (4,), (4, 48)]
    x, labels = randn(6, 5, 5, 2), np.arange(6) % 4
    filters = by_shape[3, 2, 2, 2].permute(0, 3, 1, 2)
    features = torch.conv2d(torch.tensor(x).permute(0, 3, 1, 2), filters, by_shape[3,]).relu()
    scores = features.permute(0, 2, 3, 1).flatten(1) @ by_shape[4, 48].T + by_shape[4,]
    assert_close([scores.softmax(1).detach().numpy()], LiteRT("net.tflite").run({"image": x}))
    torch.nn.functional.cross_entropy(scores, torch.tensor(labels)).backward()

    trainer(x, labels)
    for name, after in trainer.weights.items():
        expected = (before[name] - 0.1 * before[name].grad).detach().numpy().astype(after.dtype)
        assert_close([after], [expected], max(np.finfo(after.dtype).eps, 1e-5))
    trainer.save("trained.onnx")
    assert_close(run_onnxruntime("trained.onnx", image=x), trainer.predict(x))


def test_another_files_weights_load():
    net, other = classifier("float"), classifier("float")
    other.model.buffers[1].data = np.frombuffer(randn(3, 2, 2, 2).tobytes(), "u1")
    model = benday.compile(net.save(), loadable_weights=True).with_weights(other.save("b.tflite"))
    feeds = net.feeds()
    assert_close(model.run(feeds), LiteRT("b.tflite").run(feeds))
