"""Packages from PyPI that use ONNX Runtime, run as they are on it and on `benday.onnxruntime`.

Run it as `python utils/benchmark/packages.py [PACKAGE...]`, with BENDAY_EXPORTS naming a folder for
the downloads. docs/onnxruntime.md says what to install. Each run has a process of its own.
"""

import importlib
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

FOLDER = Path(os.environ.get("BENDAY_EXPORTS", "")).resolve()
SENTENCES = [
    "Alexa.",
    "What will the weather be like in the mountains tomorrow?",
    "A compiler knows the weights before the first call.",
    "Hey Jarvis.",
    "Bring an umbrella, a warm coat and something to read on the long way home.",
    "The train leaves at half past nine.",
]
RATE = 16000

Requests = list[Callable[[], Any]]
"""What a package is asked, once it has been set up."""


def _download(repository: str, file: str) -> str:
    path = FOLDER / repository / file
    if not path.exists():
        from huggingface_hub import hf_hub_download

        hf_hub_download(repository, file, local_dir=FOLDER / repository)
    return str(path)


def _voice_path() -> str:
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    _download("rhasspy/piper-voices", f"{voice}.json")
    return _download("rhasspy/piper-voices", voice)


def _encoder_folder() -> str:
    for file in "config", "tokenizer", "tokenizer_config", "special_tokens_map":
        _download("Xenova/all-MiniLM-L6-v2", f"{file}.json")
    return str(Path(_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")).parent.parent)


def _speech() -> list[np.ndarray]:
    """The sentences as Piper says them on ONNX Runtime, with a second of silence at both ends."""
    path = FOLDER / "speech.npz"
    if not path.exists():
        from scipy.signal import resample_poly

        clips = [resample_poly(say(), RATE, 22050) for say in piper_tts()]
        np.savez(path, *(np.pad(clip, RATE).astype(np.float32) for clip in clips))
    return list(np.load(path).values())


def piper_tts() -> Requests:
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(_voice_path())
    without_noise = SynthesisConfig(noise_scale=0, noise_w_scale=0)

    def say(text: str) -> np.ndarray:
        return np.concatenate([x.audio_float_array for x in voice.synthesize(text, without_noise)])

    return [lambda text=text: say(text) for text in SENTENCES]


def silero_vad() -> Requests:
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    model = load_silero_vad(onnx=True)

    def listen(clip: torch.Tensor) -> object:
        spans = [[span["start"], span["end"]] for span in get_speech_timestamps(clip, model)]
        return spans, model.audio_forward(clip, RATE).numpy()

    return [lambda clip=clip: listen(torch.from_numpy(clip)) for clip in _speech()]


def openwakeword() -> Requests:
    from openwakeword import Model

    np.random.seed(0)  # It starts from the features of noise.
    model = Model()

    def listen(clip: np.ndarray) -> np.ndarray:
        frames = (clip[: len(clip) // 1280 * 1280] * 30000).astype(np.int16).reshape(-1, 1280)
        return np.float32([list(model.predict(frame).values()) for frame in frames])

    return [lambda clip=clip: listen(clip) for clip in _speech()]


def rapidocr_onnxruntime() -> Requests:
    from PIL import Image, ImageDraw, ImageFont
    from rapidocr_onnxruntime import RapidOCR

    engine = RapidOCR()

    def page(lines: list[str]) -> np.ndarray:
        image = Image.new("RGB", (960, 560 + 60 * len(lines)), "white")
        font = ImageFont.load_default(24)
        ImageDraw.Draw(image).text((30, 30), "\n".join(lines), "black", font, spacing=30)
        return np.asarray(image)

    def read(image: np.ndarray) -> object:
        return [(text, np.float32(score)) for _, text, score in engine(image)[0]]

    return [lambda x=page(SENTENCES[:count]): read(x) for count in (2, 6, 3, 5)]  # noqa: B008


def magika() -> Requests:
    from magika import Magika

    detector = Magika()

    def identify(content: bytes) -> object:
        result = detector.identify_bytes(content)
        return str(result.output.label), np.float32(result.score)

    root = Path(__file__).parents[2]
    files = "README.md", "CMakeLists.txt", "pyproject.toml", "utils/env", "docs/ratios.svg"
    return [lambda file=file: identify((root / file).read_bytes()) for file in files]


def fastembed() -> Requests:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    name = "Xenova/all-MiniLM-L6-v2"
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), dim=384)
    encoder = TextEmbedding(name, specific_model_path=_encoder_folder())
    batches = SENTENCES[:1], SENTENCES[1:2], SENTENCES, SENTENCES[2:] * 4
    return [lambda texts=texts: np.float32(list(encoder.embed(texts))) for texts in batches]


PACKAGES = {
    make.__name__: make
    for make in (silero_vad, openwakeword, piper_tts, rapidocr_onnxruntime, magika, fastembed)
}


class Outcome(NamedTuple):
    results: list[Any]
    first_seconds: float
    """From the package's set-up to its first result."""
    all_seconds: float
    """Likewise to its last, so with every compile."""
    again_seconds: float
    """The least that all the requests take once more."""
    loaded_onnxruntime: bool


def _serve(name: str) -> Outcome:
    importlib.import_module({"piper_tts": "piper"}.get(name, name))
    start = time.perf_counter()
    first, *others = PACKAGES[name]()
    results = [first()]
    first_seconds = time.perf_counter() - start
    results += [request() for request in others]
    ends = [time.perf_counter()]
    for _ in range(3):
        for request in first, *others:
            request()
        ends.append(time.perf_counter())
    is_loaded = "onnxruntime_pybind11_state" in Path("/proc/self/maps").read_text()
    return Outcome(results, first_seconds, ends[0] - start, min(np.diff(ends)), is_loaded)


def run(name: str, runtime: str, cache: Path) -> Outcome:
    """`runtime` is "onnxruntime" or "benday". `cache` is the folder for benday's compiled code."""
    _speech(), _voice_path(), _encoder_folder()
    with tempfile.NamedTemporaryFile() as file:
        command = [sys.executable, __file__, "--serve", name, runtime, file.name]
        settings = {"BENDAY_CACHE_DIR": str(cache), "BENDAY_CACHE_BYTES": ""}
        subprocess.run(command, env=os.environ | settings, check=True)
        return Outcome(*pickle.load(file))


def _report(names: list[str]) -> None:
    print(f"{'seconds':44}{'first result':>14}{'all requests':>14}{'all again':>14}")
    for name in names:
        with tempfile.TemporaryDirectory() as cache:
            for title in "onnxruntime", "benday", "benday, from its cache":
                times = run(name, title.partition(",")[0], Path(cache))[1:4]
                print(f"{name:22}{title:22}" + "".join(f"{t:14.3f}" for t in times), flush=True)


if __name__ == "__main__":
    del sys.path[0]  # The files beside this one would hide packages of their names.
    if sys.argv[1:2] == ["--serve"]:
        package, runtime, path = sys.argv[2:]
        if runtime == "benday":
            import benday.onnxruntime

            sys.modules["onnxruntime"] = benday.onnxruntime
        Path(path).write_bytes(pickle.dumps(tuple(_serve(package))))
    else:
        _report(sys.argv[1:] or list(PACKAGES))
