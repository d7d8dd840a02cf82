"""Models from Hugging Face, as downloaded or exported, each with requests of varying sizes.

They are kept in the folder that BENDAY_EXPORTS names. Making them needs the package transformers.
"""

import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch

FOLDER = Path(os.environ.get("BENDAY_EXPORTS", "")).resolve()
Feeds = dict[str, np.ndarray]
Requests = tuple[Path, list[Feeds]]


def kept(name: str, make: Callable[[Path], object]) -> Path:
    """The model in the folder of that name, which `make` writes unless an earlier run has."""
    folder = FOLDER / name
    if not folder.exists():
        draft = FOLDER / f"{name}.draft"
        draft.mkdir(parents=True, exist_ok=True)
        make(draft / "model.onnx")
        draft.rename(folder)
    return folder / "model.onnx"


def downloaded(name: str, repository: str, file: str) -> Path:
    def download(path: Path) -> None:
        from huggingface_hub import hf_hub_download

        shutil.copy(hf_hub_download(repository, file), path)

    return kept(name, download)


def export(module: torch.nn.Module, feeds: Feeds, path: Path, open_axes: list[list[int]]) -> None:
    torch.onnx.export(
        module.eval(),
        tuple(map(torch.from_numpy, feeds.values())),
        path,
        input_names=list(feeds),
        dynamic_shapes=[dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in open_axes],
    )


def tokens(rows: int, length: int) -> Feeds:
    """Token numbers, and a mask that leaves out the end of the last row."""
    mask = np.ones((rows, length), np.int64)
    mask[-1, -3:] = 0
    ids = np.random.default_rng(length).integers(1000, 20000, mask.shape)
    return {"input_ids": ids, "attention_mask": mask}


def minilm(file: str = "model") -> Requests:
    path = downloaded(f"minilm-{file}", "Xenova/all-MiniLM-L6-v2", f"onnx/{file}.onnx")
    sizes = zip(
        [1, 1, 2, 1, 4, 1, 8] * 2, np.geomspace(6, 128, 14)[np.arange(14) * 5 % 14], strict=True
    )
    requests = [tokens(rows, round(length)) for rows, length in sizes]
    return path, [r | {"token_type_ids": np.zeros_like(r["input_ids"])} for r in requests]


def _generation(heads: int, layers: int) -> Iterator[Feeds]:
    """The calls for three prompts and eight tokens after each, with caches of random numbers."""
    rng = np.random.default_rng(0)
    for prompt in 5, 23, 70:
        for past, steps in (0, prompt), *((prompt + done, 1) for done in range(8)):
            yield {
                "ids": rng.integers(1000, 20000, (1, steps)),
                "past": rng.standard_normal((2 * layers, 1, heads, past, 64), np.float32),
            }


def _one_input_for_each_cache(feeds: Feeds) -> Feeds:
    return {"ids": feeds["ids"]} | {f"past{i}": each for i, each in enumerate(feeds["past"])}


def _export_decoder(
    step: Callable[..., object], owner: torch.nn.Module, feeds: Feeds, path: Path
) -> None:
    """`step` takes the ids, a cache of transformers', and the inputs that follow the caches."""
    from transformers import DynamicCache

    count = sum(name.startswith("past") for name in feeds)

    class Decoder(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.owner = owner

        def forward(self, *inputs: torch.Tensor) -> tuple[object, ...]:
            cache = DynamicCache()
            for layer in range(count // 2):
                cache.update(inputs[1 + 2 * layer], inputs[2 + 2 * layer], layer)
            logits = step(inputs[0], cache, *inputs[1 + count :])
            return logits, *(each for layer in cache.layers for each in (layer.keys, layer.values))

    steps, past = torch.export.Dim("steps", max=400), torch.export.Dim("past", max=400)
    axes = [{1: steps} if name == "ids" else {2: past} if "past" in name else {} for name in feeds]
    torch.onnx.export(
        Decoder().eval(),
        tuple(map(torch.from_numpy, feeds.values())),
        path,
        input_names=list(feeds),
        output_names=["logits", *(f"present{index}" for index in range(count))],
        dynamic_shapes=(tuple(axes),),
    )


def distilgpt2() -> Requests:
    requests = [_one_input_for_each_cache(feeds) for feeds in _generation(heads=12, layers=6)]

    def make(path: Path) -> None:
        from transformers import AutoModelForCausalLM

        gpt = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
        example = requests[1] | {"ids": requests[0]["ids"][:, :3]}
        _export_decoder(
            lambda ids, cache: gpt(ids, past_key_values=cache).logits, gpt, example, path
        )

    return kept("distilgpt2-with-cache", make), requests


def whisper_decoder() -> Requests:
    """The keys and values of the audio are inputs, as in exports for the steps after the first."""
    rng = np.random.default_rng(1)
    audio = {f"audio{i}": rng.standard_normal((1, 6, 1500, 64), np.float32) for i in range(8)}
    requests = [
        _one_input_for_each_cache(feeds) | audio for feeds in _generation(heads=6, layers=4)
    ]

    def make(path: Path) -> None:
        from transformers import DynamicCache, EncoderDecoderCache, WhisperForConditionalGeneration

        whisper = WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")

        def step(ids: torch.Tensor, cache: DynamicCache, *heard: torch.Tensor) -> torch.Tensor:
            cross = DynamicCache()
            for layer in range(len(heard) // 2):
                cross.update(heard[2 * layer], heard[2 * layer + 1], layer)
            hidden = whisper.model.decoder(
                ids,
                encoder_hidden_states=torch.zeros(1, 1500, 384),
                past_key_values=EncoderDecoderCache(cache, cross),
            )
            return whisper.proj_out(hidden.last_hidden_state)

        _export_decoder(step, whisper, requests[1] | {"ids": requests[0]["ids"][:, :3]}, path)

    return kept("whisper-decoder", make), requests


def piper() -> Requests:
    """Without noise, so that two runtimes give the same speech."""
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    rng = np.random.default_rng(0)
    return downloaded("piper", "rhasspy/piper-voices", voice), [
        {
            "input": rng.integers(1, 120, (1, length)),
            "input_lengths": np.array([length]),
            "scales": np.float32([0, 1, 0]),
        }
        for length in (41, 15, 87, 29, 60)
    ]


CATALOGUE: dict[str, Callable[[], Requests]] = {
    "minilm": minilm,
    "distilgpt2": distilgpt2,
    "whisper-decoder": whisper_decoder,
    "piper": piper,
}
NAMES = list(CATALOGUE) if "BENDAY_EXPORTS" in os.environ else []
