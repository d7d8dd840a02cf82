"""ncnn files as users have them: their spellings, their faults, and every use of a model."""

import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import benday
from ncnn_files import Net, flagged, raw
from support import assert_close, execute, randn, refusal, run_onnxruntime


def classifier():
    net = Net()
    x = net.add(
        "Convolution 0=4 1=3 5=1 6=72 9=2 -23310=1,0.25", (2, 5, 6), weights=[flagged(72), raw(4)]
    )
    x = net.add('Reshape 6="*(0w,0h),0c"', x)
    net.add("InnerProduct 0=3 2=144", x, weights=[flagged(144)])
    return net


def edit(path, change):
    Path(path).write_bytes(change(Path(path).read_bytes()))


SPELLINGS = {
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
    "cr": lambda text: text.replace(b"\n", b"\r"),
    "byte-order mark": lambda text: b"\xef\xbb\xbf" + text,
    "tabs": lambda text: text.replace(b" ", b"\t"),
    "blank lines": lambda text: b"\n" + text.replace(b"\n", b" \n\n"),
    "no last line end": bytes.rstrip,
    "spaces in quotes": lambda text: text.replace(b",0h),", b", 0h),\t"),
    "exponent": lambda text: text.replace(b"0.25", b"+2.5E-01"),
    "integer as a float": lambda text: text.replace(b"1=3", b"1=3.0"),
    "too many blobs": lambda text: text.replace(b"4 4\n", b"4 99\n"),
    "hints": lambda text: text.replace(b"2=144", b"2=144 -23330=4,1,3,1,1 31=1"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings(spelling):
    net = classifier()
    expected, plain = net.expected(), Path("net.param").read_bytes()
    edit("net.param", SPELLINGS[spelling])
    assert Path("net.param").read_bytes() != plain
    assert_close(benday.compile("net.param").run(net.feeds), expected)


def test_a_locale_with_decimal_commas():
    Path("commas").write_text(
        'LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3\nEND LC_NUMERIC\n'
    )
    # It warns of the categories that are left out, and writes the locale all the same.
    subprocess.run(["localedef", "-c", "-i", "commas", "./xx_XX"], capture_output=True, check=False)
    net = classifier()
    expected = net.expected()
    np.save("x.npy", net.feeds["in0"])
    script = """if True:
        import locale, numpy, benday
        locale.setlocale(locale.LC_NUMERIC, "xx_XX")
        assert locale.str(0.5) == "0,5"
        numpy.save("y.npy", benday.compile("net.param")(numpy.load("x.npy"))[0])"""
    execute("env", f"LOCPATH={Path.cwd()}", sys.executable, "-c", script)
    assert_close([np.load("y.npy")], expected)


def test_extensions_in_capitals():
    net = classifier()
    expected = net.expected()
    Path("net.param").rename("NET.PARAM")
    Path("net.bin").rename("NET.BIN")
    assert_close(benday.compile("NET.PARAM").run(net.feeds), expected)


def test_an_integer_for_a_float_counts_by_its_value():
    net = Net()
    net.add("Clip 0=-1 1=1", 3 * randn(9))
    assert_close(benday.compile(net.write()).run(net.feeds), [net.feeds["in0"].clip(-1, 1)])


def test_encodings_of_weights():
    net = Net()
    halves = (randn(15) * np.logspace(-7, 1, 15)).astype(np.float16)
    for record in [
        struct.pack("<I", 0x01306B47) + halves.tobytes() + bytes(2),
        struct.pack("<I", 0x0002C056) + raw(15),
        struct.pack("<I", 1) + raw(256) + bytes(range(0, 255, 17)) + bytes(1),
        struct.pack("<I", 0x01348B83) + randn(15).view("u2")[1::2].tobytes() + bytes(2),
    ]:
        net.add("InnerProduct 0=15 2=15", (1,), weights=[record])
    net.check()
    np.testing.assert_array_equal(benday.compile("net.param")(*[[1]] * 4)[0], halves)


@pytest.mark.parametrize(
    ("sizes", "shape"),
    [
        ("0=5", (5,)),
        ("0=5 1=4 2=0", (4, 5)),
        ("0=5 1=4 2=3 -23330=4,1,9,1,1", (3, 4, 5)),
        ("0=5 1=4 11=2 2=3", (3, 2, 4, 5)),
        ("-23330=4,3,5,4,3", (3, 4, 5)),
        ("-23330=5,4,5,4,2,3", (3, 2, 4, 5)),
        ("0=-1 1=4", (4, None)),
        ("", None),
    ],
)
def test_shapes_of_inputs(sizes, shape):
    net = Net()
    net.add("ReLU", net.input((1,), sizes))
    assert benday.compile(net.write()).inputs[0].shape == shape
    x = randn(2, 7)
    assert_close(benday.compile("net.param", shapes={"in0": x.shape})(x), [x.clip(0)])


def test_one_layer_for_several_inputs():
    Path("net.param").write_text("7767517 2 3 Input both 0 2 a b BinaryOp sub 2 1 a b y 0=1")
    a, b = randn(3), randn(3, seed=1)
    assert_close(benday.compile("net.param")(a, b), [a - b])


def test_each_call_may_bring_another_rank():
    net = Net()
    net.add("InnerProduct 0=3 2=18", (6,), weights=[flagged(18)])
    model = benday.compile(net.write())
    for shape in [(6,), (2, 6), (2, 3), (1, 1, 6)]:
        assert_close(model(randn(*shape)), net.expected({"in0": randn(*shape)}))


def test_a_size_that_is_left_to_run_time():
    net = Net()
    x = net.add("InnerProduct 0=6 2=24 9=1", (5, 4), weights=[flagged(24)])
    x = net.add("Reshape 0=3 1=2 2=-1", net.add("LayerNorm 2=0", x))
    net.add("Reduction 1=0 3=0, 5=1", net.add("Softmax 0=2 1=1", x))
    execute("benday", "compile", net.write(), "--shape", "in0=steps:9,4", "-o", "net.o")
    assert "NET_MAX_EXTENT 9" in Path("net.h").read_text()
    model = benday.compile("net.param", shapes={"in0": ("steps:9", 4)})
    for x in [randn(1, 4), randn(9, 4)]:
        assert_close(model(x), net.expected({"in0": x}))


def test_a_layer_that_needs_that_size_gets_a_variant():
    net = Net()
    net.add("BinaryOp", (3, 4), (4,))
    shapes = ["--shape", "in0=steps:9,4", "--shape", "in1=4"]
    assert 'layer "layer2" (BinaryOp)' in refusal("compile", net.write(), *shapes, "-o", "net.o")
    model = benday.compile("net.param", shapes={"in0": ("steps:9", 4)})
    for steps in [3, 4]:
        feeds = net.feeds | {"in0": randn(steps, 4)}
        assert_close(model.run(feeds), net.expected(feeds))


def test_any_blob_may_be_an_output():
    net = classifier()
    net.sources = {"layer1.0": ""}
    assert_close(benday.compile(net.write(), outputs=["layer1.0"]).run(net.feeds), net.expected())


def test_command_line():
    net = classifier()
    expected = net.expected()
    np.savez("in.npz", **net.feeds)
    execute("benday", "run", "net.param", "--inputs", "in.npz", "-o", "out.npz")
    assert_close([np.load("out.npz")["layer3.0"]], expected)
    assert "overwrite" in refusal("run", "net.param", "--inputs", "in.npz", "-o", "net.bin")

    assert 'shape of input "in0" open' in refusal("compile", "net.param", "-o", "net.o")
    assert 'no input "x"' in refusal("compile", "net.param", "--shape", "x=1", "-o", "net.o")
    report = execute("benday", "inspect", "net.param")
    assert all(part in report for part in ["InnerProduct  1", "220 in 3 tensors", "--shape in0="])
    report = execute("benday", "inspect", "net.param", "--shape", "in0=2,5,6")
    assert "FLOPs: 2,016" in report


def test_training():
    net = classifier()
    trainer = benday.trainer(net.write(), loss="mse", optimizer=benday.ConstSGD(0.01))
    weights = {name: torch.tensor(w, requires_grad=True) for name, w in trainer.weights.items()}
    assert list(weights) == ["layer1/weight", "layer1/bias", "layer3/weight"]
    kernel, bias, matrix = weights.values()
    optimizer = torch.optim.SGD(weights.values(), 0.01)
    x, target = net.feeds["in0"], randn(3)

    def predict():
        features = torch.nn.functional.conv2d(torch.tensor(x), kernel, bias)
        return matrix @ torch.nn.functional.leaky_relu(features, 0.25).flatten()

    assert_close([predict().detach().numpy()], net.expected())
    for _ in range(3):
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(predict(), torch.tensor(target))
        loss.backward()
        optimizer.step()
        assert_close(trainer(x, target)[:1], [loss.detach().numpy()])
    assert_close(list(trainer.weights.values()), [w.detach().numpy() for w in weights.values()])

    with pytest.raises(benday.Error, match="writes ONNX"):
        trainer.save("net.param")
    trainer.save("trained.onnx")
    onnx.checker.check_model("trained.onnx", full_check=True)
    assert_close(run_onnxruntime("trained.onnx", in0=x), [predict().detach().numpy()])


def test_a_session():
    net = classifier()
    shapes = benday.InputShapeInfo()
    shapes.add("in0", benday.TensorInfo("FLOAT", [2, 5, 6]))
    session = benday.InferenceSession(
        net.write(),
        benday.DataFlow(1, ["layer3.0"]),
        benday.DeviceManager().createCpuDevice(),
        inputShapeInfo=shapes,
    )
    session.prepareDevice()
    anchors = session.initAnchorArrays()
    session.run(benday.PyStepIO(net.feeds, anchors))
    assert_close([anchors["layer3.0"]], net.expected())


def test_unsupported_layers_come_in_one_list():
    net = Net()
    faults = {
        "Mystery 0=1": "no such type",
        "Convolution 0=1 1=1 6=1 8=2 18=1.0": "int8",
        "Convolution1D 0=1 1=1 6=1 8=2": "int8",
        "Cast 0=1 1=3": "between float32 and float16",
        "Einsum 0=105,106,45,62,106,105": "goes on in order",
        "GroupNorm 0=3 1=4": "do not divide",
        "Yolov3DetectionOutput 1=1 4=1.0,2.0 5=1.0, 6=8.0,": "picks the anchor 1",
        "LSTM 0=1 1=4 8=2": "int8",
        "Gemm 18=2": "int8",
        "Embed 0=1 1=1 3=1 18=2": "int8",
        "ReLU 7=1": "parameter 7=1 is not supported",
        "Reshape 0=1 12=0": "parameter 12=0 is not supported",
        'Reshape 6="frob(0w)"': '"frob"',
        'Reshape 6="*(1w,2)"': '"1w"',
        "Softmax 0=1": "1=1",
        "Reduction 1=0 3=1,": "5=1",
        "UnaryOp 0=28": "from 0 to 27",
        "ReLU 0=0,5": "a point before any decimals",
        "Convolution 0=2 1=3 6=19": "a multiple of 18",
        "Convolution 0=1 1=1 6=1 9=3 10=0,": "parameter 10",
        "Convolution 0=1 1=1 3=0 6=1": "parameter 3 is 0",
        "BinaryOp": "should have 2",
    }
    for layer in faults:
        net.add(layer, (1,))
    lines = refusal("compile", net.write(), "-o", "net.o").splitlines()
    assert "net.param" in lines[0]
    for index, (line, (layer, cause)) in enumerate(zip(lines[1:], faults.items(), strict=True)):
        assert f'"layer{2 * index + 1}" ({layer.split()[0]})' in line
        assert cause in line


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("net.bin", lambda data: data[:-1], r'"layer3".*net\.bin is too short'),
        ("net.bin", lambda data: b"", r'"layer1".*net\.bin is too short'),
        ("net.bin", lambda data: data + bytes(4), r"net\.bin is too long"),
        ("net.bin", lambda data: struct.pack("<I", 0x000D4B38) + data[4:], "int8"),
        ("net.param", lambda text: b"", "7767517"),
        ("net.param", lambda text: Path("net.bin").read_bytes(), "7767517"),
        ("net.param", lambda text: text[: text.index(b"Inner")], "announces 4 layers but holds 3"),
        ("net.param", lambda text: text[: text.index(b" layer3")], "cut off"),
        ("net.param", lambda text: text.replace(b"0.25", b"0,25"), "a point before any decimals"),
        ("net.param", lambda text: text.replace(b"1 in0 layer", b"1 x layer"), 'the blob "x"'),
        ("net.param", lambda text: text.replace(b"layer3.0", b"in0"), "written twice"),
        ("net.param", lambda text: text.replace(b"5=1", b"55=1"), '"55=1" is no parameter'),
        ("net.param", lambda text: text.rstrip() + b' 9="1', "parameter 9"),
        # Counts that would take gigabytes if they were believed.
        ("net.param", lambda text: text.replace(b"4 4\n", b"2000000000 4\n"), "but holds 4"),
        ("net.param", lambda text: text.replace(b"layer3 1", b"layer3 2000000000"), "cut off"),
        ("net.param", lambda text: text.replace(b"-23310=1", b"-23310=2000000000"), "its length"),
        ("net.param", lambda text: text.replace(b"2=144", b"2=2100000000"), "too short"),
    ],
)
def test_damaged_files(file, change, message):
    classifier().write()
    edit(file, change)
    with pytest.raises(benday.Error, match=rf"(?s)^net\.param: .*{message}"):
        benday.compile("net.param")


def test_weights_that_are_missing_or_alone():
    classifier().write()
    assert "give net.param" in refusal("inspect", "net.bin")
    Path("net.bin").unlink()
    assert "net.bin, which is missing" in refusal("inspect", "net.param")


@pytest.mark.parametrize(
    ("layer", "shapes", "message"),
    [
        ("Convolution 0=1 1=1 6=1", [(2, 3, 3)], "for 1 channels"),
        ("InnerProduct 0=1 2=1", [(2, 3)], "for 1 elements"),
        ("BinaryOp", [(2, 3, 4), (3, 4)], "do not match"),
        ("Concat 0=3", [(2, 3)], "no axis 3"),
        ("Reshape 0=4 1=-1", [(2, 3)], "cannot be reshaped"),
        ('Reshape 6="/(0w,0)"', [(2, 3)], "no size"),
        ("Pooling 1=5", [(1, 3, 3)], "window spans 5"),
        ("Pooling 7=1 8=2000000000", [(1, 3, 3)], "would have 2000000000"),
        ("Interp 0=1 1=1e30 2=nan", [(1, 3, 3)], "would have"),
        ("Padding 0=2000000000", [(1, 3, 3)], "too large"),
        ("Crop 9=2, 10=1, 11=0,", [(3,)], "no elements"),
        ("ExpandDims 3=0,1", [(2, 3, 4)], "5 axes"),
    ],
)
def test_shapes_that_do_not_fit(layer, shapes, message):
    net = Net()
    net.add(layer, *shapes, weights=[flagged(1)] * layer.endswith(("6=1", "2=1")))
    with pytest.raises(benday.Error, match=rf'^net\.param: layer "layer\d" .*({message})'):
        benday.compile(net.write(), shapes=net.shapes)


def test_ids_are_not_floats():
    net = Net()
    net.add("Embed 0=1 1=1 3=1", net.add("ReLU", (3,)), weights=[flagged(1)])
    with pytest.raises(benday.Error, match=r'"layer1".*int32 ids'):
        benday.compile(net.write())
