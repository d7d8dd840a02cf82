import re
import shutil
import sys
import wave
from pathlib import Path

import numpy as np
import pytest

from nam_files import array, wavenet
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


@pytest.mark.parametrize("channels", [8, 4])
def test_amplifier(channels):
    """The second capture takes over only if it is of the same architecture."""
    first, second = wavenet(array(1, 8, 1)), wavenet(array(1, channels, 1), seed=1)
    samples = (8000 * np.sin(np.arange(4000) ** 1.2 / 40)).astype("<i2")
    with wave.open("in.wav", "wb") as file:
        file.setparams((1, 2, 48000, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    captures = first.write("first.nam"), second.write("second.nam")
    execute(ROOT / "docs/examples/streaming/amp.sh", *captures, "in.wav", "out.wav")
    with wave.open("out.wav") as file:
        played = np.frombuffer(file.readframes(4000), "<i2")
    x = samples[None, None] / 32768
    for capture, part in (
        (first, slice(2000)),
        (second if channels == 8 else first, slice(2024, None)),
    ):
        np.testing.assert_allclose(played[part], 32768 * capture.play(x)[0, 0, part], atol=0.6)


def test_sentences():
    shutil.copytree(ROOT / "docs/examples/sentences", ".", dirs_exist_ok=True)
    page = (ROOT / "docs/sizes.md").read_text()
    quoted, commands = (re.search(rf"```{kind}\n(.*?)```", page, re.S)[1] for kind in ("c", "sh"))
    assert "".join(quoted.split()) in "".join(Path("embed.c").read_text().split())
    lines = execute("bash", "-euc", commands).splitlines()
    for line, sentence in zip(lines, re.findall(r'"(.*?)"', commands), strict=True):
        expected = run_onnxruntime("encoder.onnx", ids=np.array([list(sentence.encode())]))
        assert_close([np.array([line.split()], np.float32)], expected)


def run_page(page):
    """Runs each block of code on a page of docs/, unless it quotes a file of the example."""
    sources = [path.read_text() for path in (ROOT / "docs/examples/device").glob("*.*")]
    output = ""
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S):
        if language == "sh":
            output += execute("bash", "-euc", code.replace(" && ", "; "))
        elif not any("".join(code.split()) in "".join(source.split()) for source in sources):
            assert language in ("python", "text"), f"no file of the example has {code}"
            if language == "python":
                output += execute(sys.executable, "-c", code)
    return output


def test_deployment(monkeypatch):
    shutil.copytree(ROOT / "docs/examples/device", ".", dirs_exist_ok=True)
    # What MPI needs for two ranks on one machine, whoever the user and however few the cores.
    for setting in [
        "OMPI_ALLOW_RUN_AS_ROOT=1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
        "OMPI_MCA_btl=self,sm",
        "OMPI_MCA_pml=ob1",
        "PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe",
    ]:
        monkeypatch.setenv(*setting.split("="))
    # A page may use the files that an earlier one has made.
    pages = "deployment", "targets", "cmake", "c-threads", "c-training", "pickles", "mpi"
    output = "".join(run_page(ROOT / f"docs/{page}.md") for page in pages)

    assert re.search(r"[1-9]\d* tasks gave the same results", output)
    untuned, tuned, resumed, final = map(float, re.findall(r"error \w+: ([\d.]+)", output))
    assert untuned > 0.3
    assert max(tuned, resumed, final) < 0.05
    wave = np.sin(1 + 0.7 * np.arange(17, dtype=np.float32)).reshape(1, 17, 1)
    (forecast,) = run_onnxruntime("tuned.onnx", past=wave[:, :16])
    assert abs(forecast - wave[:, 16]) < 0.05
    first, last = map(float, re.search(r"fell from ([\d.]+) to ([\d.]+)", output).groups())
    assert last < first / 5

    assert "one call" in run_page(ROOT / "docs/profiling.md")
    assert "after fusion" in Path("graph.dot").read_text()
