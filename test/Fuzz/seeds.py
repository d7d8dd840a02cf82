"""Writes the first inputs of each fuzzer into the working folder, in the form its source states."""

import io
import struct
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np


def npz() -> Iterator[bytes]:
    for dtype in "<f4", ">f8", "<f2", "u1", ">i2", "<i8", "?", "V2":
        for shape, order in ((), "C"), ((2, 3), "C"), ((3, 1, 2), "F"), ((0, 2), "F"):
            np.save(file := io.BytesIO(), np.zeros(shape, dtype, order))
            yield file.getvalue()
    for save in np.savez, np.savez_compressed:
        save(file := io.BytesIO(), a=np.ones(3), b=np.eye(2, dtype=np.int32))
        yield file.getvalue()


def onnx() -> Iterator[bytes]:
    """ONNX's own tests, with the inputs that may decide a shape made constant."""
    import onnx

    for path in sorted(Path(onnx.__file__).parent.glob("backend/test/data/node/*/model.onnx")):
        model = onnx.load(path)
        for index, value in enumerate(model.graph.input):
            if index > 0 and value.type.HasField("tensor_type"):
                tensor = onnx.load_tensor(path.parent / f"test_data_set_0/input_{index}.pb")
                tensor.name = value.name
                if np.prod(tensor.dims) <= 8:
                    model.graph.initializer.append(tensor)
        if model.ByteSize() < 3000:
            yield model.SerializeToString()


# A layer, its number of inputs, and the sizes of its weights: negative for those without a flag.
NCNN_LAYERS = [
    ("Convolution 0=2 1=3 2=1 3=1 4=1 5=1 6=36 9=2 -23310=1,0.1", 1, [36, -2]),
    ("ConvolutionDepthWise 0=2 1=3 4=-233 6=18 7=2", 1, [18]),
    ("Deconvolution 0=2 1=2 3=2 6=16 18=1", 1, [16]),
    ("InnerProduct 0=1 1=1 2=32", 1, [32, -1]),
    ("BatchNorm 0=2 1=0.001", 1, [-2] * 4),
    ("LayerNorm 0=4 2=1", 1, [-4] * 2),
    ("GroupNorm 0=1 1=2 3=1", 1, [-2] * 2),
    ("Scale 0=2 1=1", 1, [-2] * 2),
    ("PReLU 0=2", 1, [-2]),
    ("Pooling 0=1 1=2 2=2 3=1 5=0", 1, []),
    ("Pooling 0=0 7=1 8=3 18=3", 1, []),
    ("Interp 0=2 1=2.0 2=1.5 6=1", 1, []),
    ('Reshape 6="*(0w,0h),-1"', 1, []),
    ("Reshape 0=-1 1=2", 1, []),
    ("Permute 0=3", 1, []),
    ("Padding 0=1 1=1 2=1 3=1 4=2", 1, []),
    ("Crop -23309=1,1 -23310=1,3 -23311=1,1", 1, []),
    ("Crop 0=1 1=1 3=2 4=2 5=1", 1, []),
    ("Slice -23300=1,-233 1=1", 1, []),
    ("Reduction 0=3 1=0 -23303=1,1 4=1 5=1", 1, []),
    ("PixelShuffle 0=1", 1, []),
    ("Unfold 1=2 3=2 4=1", 1, []),
    ("Fold 1=2 20=3", 1, []),
    ("Tile 2=2,1", 1, []),
    ("GroupNorm 0=2 1=2 3=0", 1, []),
    ("PriorBox 0=3.0, 2=2.0, 9=8 10=8", 1, []),
    ("CopyTo 0=1", 2, []),
    ("Einsum 0=105,107,44,107,106,45,62,105,106", 2, []),
    ("MultiHeadAttention 0=4 1=2 2=16", 1, [16, -4] * 4),
    ("ShuffleChannel 0=2", 1, []),
    ("Softmax 0=1 1=1", 1, []),
    ("UnaryOp 0=4", 1, []),
    ("BinaryOp 0=2", 2, []),
    ("Eltwise 0=1 -23301=2,1.0,2.0", 2, []),
    ("Concat 0=1", 2, []),
    ("MatMul 0=1", 2, []),
    ("Gemm 2=1 3=1", 2, []),
    ("Embed 0=2 1=3 3=6", 1, [6]),
    ("LSTM 0=1 1=16 2=0", 1, [16, 4, 4]),
    ("GRU 0=1 1=24 2=2", 1, [24, 8, 6]),
    ("RNN 0=1 1=4 2=1", 1, [4, 1, 1]),
]


def ncnn() -> Iterator[bytes]:
    for layer, count, sizes in NCNN_LAYERS:
        kind, parameters = layer.split(" ", 1)
        names = "ab"[:count]
        weights = b"".join(bytes(4 * (n > 0)) + struct.pack("<f", 1) * abs(n) for n in sizes)
        for shape in "0=4 1=4", "0=4 1=4 2=2":
            lines = [
                f"7767517\n{count + 1} {count + 1}",
                *(f"Input {name} 0 1 {name} {shape}" for name in names),
                f"{kind} layer {count} 1 {' '.join(names)} y {parameters}\n\0",
            ]
            yield "\n".join(lines).encode() + weights


def keras() -> Iterator[bytes]:
    import keras
    from keras import layers

    inner = keras.Sequential([keras.Input((4, 2)), layers.Dense(2, "gelu"), layers.PReLU()])
    cases = [
        ((6, 6, 2), [layers.Conv2D(2, 3, padding="same"), layers.BatchNormalization()]),
        ((6, 6, 2), [layers.SeparableConv2D(2, 2), layers.AveragePooling2D(2), layers.Flatten()]),
        ((3, 3, 2), [layers.Conv2DTranspose(2, 2, 2), layers.UpSampling2D(), layers.Cropping2D(1)]),
        ((4, 2), [layers.ZeroPadding1D(), layers.Permute((2, 1)), layers.Reshape((-1, 3))]),
        ((4, 2), [layers.Masking(), layers.Bidirectional(layers.LSTM(2)), layers.RepeatVector(2)]),
        ((4, 2), [layers.TimeDistributed(layers.Dense(2)), layers.GRU(2, go_backwards=True)]),
        ((4,), [layers.Embedding(5, 2, mask_zero=True), layers.LayerNormalization()]),
        ((4, 2), [inner, inner, layers.GroupNormalization(1), layers.GlobalMaxPooling1D()]),
        ((4, 2), [lambda x: layers.MultiHeadAttention(2, 2)(x, x)]),
        ((4, 2), [lambda x: layers.Concatenate(1)([x, x]), lambda x: layers.Dot(1)([x, x])]),
        ((4, 2), [lambda x: keras.ops.mean(x[:, 1:3] * 2, axis=1)]),
    ]
    Path("archives").mkdir(exist_ok=True)
    for index, (shape, steps) in enumerate(cases):
        x = y = keras.Input(shape)
        for step in steps:
            y = step(y)
        letter = chr(ord("a") + index)
        keras.Model(x, y).save(path := f"archives/{letter}.keras")
        with zipfile.ZipFile(path) as archive:
            yield from (f"{letter}{v}".encode() + archive.read("config.json") for v in (2, 3))


def nam() -> Iterator[bytes]:
    sys.path.append(str(Path(__file__).parents[1]))
    from nam_files import samples

    for capture in samples().values():
        yield Path(capture.write(weights=[0.5] * len(capture.weights))).read_bytes()


def tflite() -> Iterator[bytes]:
    """The files that the reader's tests write."""
    tests = sorted(Path(__file__).parents[1].glob("Formats/test_tflite_*.py"))
    subprocess.run(["pytest", "-q", "--basetemp=written", *tests], check=True)
    yield from {path.read_bytes() for path in Path("written").glob("*/net.tflite")}


if __name__ == "__main__":
    (name,) = sys.argv[1:]
    Path("corpus").mkdir(exist_ok=True)
    seeds = {"npz": npz, "onnx": onnx, "nam": nam, "ncnn": ncnn, "keras": keras, "tflite": tflite}[
        name
    ]
    for number, seed in enumerate(seeds()):
        Path(f"corpus/seed{number}").write_bytes(seed)
