import re

from support import ROOT, execute


def test_digits():
    output = execute(ROOT / "docs/examples/digits/run.sh")
    assert float(re.search(r"Test accuracy: ([\d.]+)%", output)[1]) > 95
    assert "ONNX Runtime" in output
