"""Times digits.onnx from Python, in benday and in ONNX Runtime, on one thread."""

import timeit

import numpy as np
import onnxruntime

import benday

CALLS = 5000
image = np.fromfile("test-images.bin", np.float32, count=64).reshape(1, 8, 8)
feeds = {"image": image}

model = benday.compile("digits.onnx")
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
options.log_severity_level = 3
session = onnxruntime.InferenceSession("digits.onnx", options)
np.testing.assert_allclose(model(image), session.run(None, feeds), atol=1e-4)

for name, call in [
    ("benday from Python", lambda: model(image)),
    ("ONNX Runtime from Python", lambda: session.run(None, feeds)),
]:
    seconds = min(timeit.repeat(call, number=CALLS)) / CALLS
    print(f"  {name:26}{seconds * 1e6:6.2f} us")
