"""Real exports from Hugging Face, against ONNX Runtime.

These download and export models, so they run only where BENDAY_EXPORTS names a folder to keep the
files in. The first run needs the packages transformers and timm.
"""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import benday
from benchmark.accuracy import REAL_MODEL_TOLERANCE
from support import assert_close, randn, run_onnxruntime

FOLDER = Path(os.environ.get("BENDAY_EXPORTS", "")).resolve()
pytestmark = pytest.mark.skipif(
    "BENDAY_EXPORTS" not in os.environ, reason="set BENDAY_EXPORTS to a folder for the downloads"
)


def kept(name, make):
    """The model in the folder of that name, which `make` writes unless an earlier run has."""
    folder = FOLDER / name
    if not folder.exists():
        draft = FOLDER / f"{name}.draft"
        draft.mkdir(parents=True, exist_ok=True)
        make(draft / "model.onnx")
        draft.rename(folder)
    return folder / "model.onnx"


def export(module, feeds, path, open_axes):
    import torch

    axes = dict.fromkeys(open_axes, torch.export.Dim.DYNAMIC)
    torch.onnx.export(
        module.eval(),
        tuple(map(torch.from_numpy, feeds.values())),
        path,
        input_names=list(feeds),
        dynamic_shapes=[axes] * len(feeds),
    )


def tokens(rows, length):
    """Token numbers, and a mask that leaves out the end of the last row."""
    mask = np.ones((rows, length), np.int64)
    mask[-1, -3:] = 0
    ids = np.random.default_rng(length).integers(1000, 20000, mask.shape)
    return {"input_ids": ids, "attention_mask": mask}


def compare(path, feeds):
    assert_close(
        benday.compile(path).run(feeds), run_onnxruntime(path, **feeds), REAL_MODEL_TOLERANCE
    )


def minilm(file):
    def download(path):
        from huggingface_hub import hf_hub_download

        shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}.onnx"), path)

    return kept(f"minilm-{file}", download), tokens(2, 19) | {
        "token_type_ids": np.zeros((2, 19), int)
    }


def test_minilm():
    compare(*minilm("model"))


def test_quantised_minilm():
    compare(*minilm("model_quantized"))


def test_resnet18():
    def make(path):
        import timm

        module = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True)
        export(module, {"x": randn(2, 3, 224, 224)}, path, [0])

    compare(kept("resnet18", make), {"x": randn(3, 3, 224, 224)})


def test_distilgpt2():
    def make(path):
        import torch
        import transformers

        class Logits(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.gpt = transformers.AutoModelForCausalLM.from_pretrained(
                    "distilbert/distilgpt2"
                )

            def forward(self, ids, mask):
                return self.gpt(input_ids=ids, attention_mask=mask, use_cache=False).logits

        export(Logits(), tokens(2, 8), path, [0, 1])

    compare(kept("distilgpt2", make), tokens(2, 21))


def test_whisper_encoder():
    def make(path):
        import transformers

        module = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
        export(module, {"input_features": randn(2, 80, 3000)}, path, [0])

    compare(kept("whisper-encoder", make), {"input_features": randn(1, 80, 3000)})
