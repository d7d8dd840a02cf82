"""A sound file of a format that benday does not read is named, and not called damaged."""

import gzip
import json
import os
import pickle
import struct
from pathlib import Path

import h5py
import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import benday
from support import assert_close, parse, randn, refusal

LAYER = torch.nn.Linear(2, 2)
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + 64 * b"0" + b"\nsize 9000\n"


def product():
    return parse("g (float[2,30] x) => (float[2,20] y) { y = MatMul(x, w) }", w=randn(30, 20))


def field(number, payload):
    """A short string or message, as Protocol Buffers store it."""
    return bytes([number << 3 | 2, len(payload)]) + payload


def holding(contents):
    return lambda path: Path(path).write_bytes(contents)


def safetensors():
    header = json.dumps({"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}}).encode()
    return struct.pack("<Q", len(header)) + header + bytes(4)


def save_for_onnxruntime(path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = path
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    onnxruntime.InferenceSession(product().SerializeToString(), options)


def save_in_old_form(path):
    torch.save(LAYER.state_dict(), path, _use_new_zipfile_serialization=False)


# These are known by their contents, whatever their names.
MARKED = {
    "weights.pth": (lambda path: torch.save(LAYER.state_dict(), path), "PyTorch.*onnx.export"),
    "old.pt": (save_in_old_form, "PyTorch.*onnx.export"),
    "script.pt": (lambda path: torch.jit.trace(LAYER, torch.ones(2)).save(path), "TorchScript"),
    "model.safetensors": (holding(safetensors()), "safetensors.*onnx.export"),
    "frozen.pb": (
        holding(field(1, field(1, b"x") + field(2, b"Placeholder"))),
        "TensorFlow.*tf2onnx",
    ),
    "model.fb": (holding(b"\x1c\0\0\0TFL3" + bytes(40)), r"TensorFlow Lite.*\.tflite"),
    "model.gguf": (holding(b"GGUF\3\0\0\0" + bytes(16)), "GGUF"),
    "model.ort": (save_for_onnxruntime, r"ONNX Runtime.*\.onnx"),
    "x.npy": (lambda path: np.save(path, randn(3)), "NumPy"),
    "x.npz": (lambda path: np.savez(path, x=randn(3)), "NumPy"),
    "forest.pkl": (holding(pickle.dumps({"trees": []})), "pickle"),
    "net.onnx.gz": (holding(gzip.compress(product().SerializeToString())), "unpack it"),
    "weights.hdf": (lambda path: h5py.File(path, "w").close(), r"HDF5.*\.h5"),
    "layers.txt": (holding(b"7767517\n1 1\nInput x 0 1 x\n"), r"ncnn.*\.param"),
    "net.txt": (holding(onnx.printer.to_text(product()).encode()), r"\.onnxtxt"),
    "download": (holding(b"\n<!DOCTYPE html>\n<html>"), "web page"),
    "large.onnx": (holding(POINTER), "Git LFS.*git lfs pull"),
}
UNMARKED = {
    "net.caffemodel": (holding(field(1, b"LeNet")), "Caffe.*caffe2ncnn"),
    "NET.MLMODEL": (holding(b"\x08\x04" + field(2, field(1, field(1, b"x")))), "Core ML"),
    "graph.pb": (holding(field(1, field(1, b"w") + field(2, b"Const"))), "TensorFlow"),
}


def refused(source, cause):
    with pytest.raises(benday.Error, match=cause) as caught:
        benday.compile(source)
    assert "damaged" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("path", MARKED | UNMARKED)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_format_is_named(path):
    save, cause = (MARKED | UNMARKED)[path]
    save(path)
    message = refused(path, f"^{path}: .*{cause}")
    assert refusal("inspect", path) == f"error: {message}\n"
    if path in MARKED:
        refused(Path(path).read_bytes(), cause)
        refused(Path(path).rename("misnamed.onnx"), cause)


@pytest.mark.parametrize("path", ["net.h5", "net.keras", "net.param", "net.onnxtxt", "net.tflite"])
def test_a_pointer_in_place_of_any_format(path):
    Path(path).write_bytes(POINTER)
    refused(path, f"^{path}: this is a Git LFS pointer")


def test_a_pointer_in_place_of_the_weights():
    onnx.save(product(), "net.onnx", save_as_external_data=True, location="net.bin")
    Path("net.param").write_text("7767517\n1 1\nInput x 0 1 x\n")
    Path("net.bin").write_bytes(POINTER)
    for path in "net.onnx", "net.param":
        refused(path, r"net\.bin: this is a Git LFS pointer")


def test_a_file_too_large_for_onnx():
    Path("llm.gguf").write_bytes(b"GGUF")
    os.truncate("llm.gguf", 2**40)
    refused("llm.gguf", "GGUF")


def test_a_package_of_core_ml():
    Path("net.mlpackage/Data/com.apple.CoreML").mkdir(parents=True)
    refused("net.mlpackage", "Core ML")


def test_an_onnx_model_may_have_the_extension_of_another_format():
    whole = product().SerializeToString()
    Path("net.pb").write_bytes(whole)
    assert_close(benday.compile("net.pb")(randn(2, 30)), [randn(2, 30) @ randn(30, 20)])
    Path("net.pb").write_bytes(whole[:1000])
    assert "cut off" in refusal("inspect", "net.pb")
