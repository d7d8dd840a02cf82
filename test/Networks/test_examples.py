import re

import numpy as np

from support import ROOT, assert_close, execute, run_onnxruntime


def test_digits():
    output = execute(ROOT / "docs/examples/digits/run.sh")
    assert float(re.search(r"Test accuracy: ([\d.]+)%", output)[1]) > 95
    assert "ONNX Runtime" in output


def test_streaming():
    output = execute(ROOT / "docs/examples/streaming/run.sh")
    assert float(re.search(r"falls by ([\d.]+) dB", output)[1]) > 5
    noisy, *results = (
        np.fromfile(f"{name}.f32", np.float32).reshape(-1, 1, 1)
        for name in ("noisy", "from-python", "from-c")
    )
    assert_close(results, 2 * run_onnxruntime("denoiser.onnx", noisy=noisy))
