"""Real exports from Hugging Face, against ONNX Runtime.

These download and export models, so they run only where BENDAY_EXPORTS names a folder to keep the
files in. The first run needs the packages transformers and timm.
"""

import os

import numpy as np
import pytest

import benday
from benchmark import downloads
from benchmark.accuracy import REAL_MODEL_TOLERANCE
from benchmark.contests import open_onnxruntime
from benchmark.downloads import export, kept, tokens
from support import assert_close, randn, run_onnxruntime

pytestmark = pytest.mark.skipif(
    "BENDAY_EXPORTS" not in os.environ, reason="set BENDAY_EXPORTS to a folder for the downloads"
)


def compare(path, feeds):
    assert_close(
        benday.compile(path).run(feeds), run_onnxruntime(path, **feeds), REAL_MODEL_TOLERANCE
    )


@pytest.mark.filterwarnings("error:(?s).*compiled anew")
@pytest.mark.parametrize("name", downloads.CATALOGUE)
def test_requests_of_varying_sizes(name):
    path, requests = downloads.CATALOGUE[name]()
    model, session = benday.compile(path), open_onnxruntime(path, threads=1)
    for feeds in requests:
        assert_close(model.run(feeds), session.run(None, feeds), REAL_MODEL_TOLERANCE)
    assert model.compilations <= 3


def test_distilgpt2_with_its_cache_carried():
    path, requests = downloads.distilgpt2()
    cache = {name: array for name, array in requests[0].items() if name != "ids"}
    pairs = {name.replace("past", "present"): name for name in cache}
    stream, session = benday.compile(path, carry=pairs).stream(), open_onnxruntime(path, threads=1)
    for feeds in requests[:9]:
        logits, *longer = session.run(None, cache | {"ids": feeds["ids"]})
        cache = dict(zip(cache, longer, strict=True))
        assert_close(stream(feeds["ids"]), [logits], REAL_MODEL_TOLERANCE)
    assert stream.compilations == 2


def test_quantised_minilm():
    path, _ = downloads.minilm("model_quantized")
    compare(path, tokens(2, 19) | {"token_type_ids": np.zeros((2, 19), int)})


def test_resnet18():
    def make(path):
        import timm

        module = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True)
        export(module, {"x": randn(2, 3, 224, 224)}, path, [[0]])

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

        export(Logits(), tokens(2, 8), path, [[0, 1]] * 2)

    compare(kept("distilgpt2", make), tokens(2, 21))


def test_whisper_encoder():
    def make(path):
        import transformers

        module = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
        export(module, {"input_features": randn(2, 80, 3000)}, path, [[0]])

    compare(kept("whisper-encoder", make), {"input_features": randn(1, 80, 3000)})


def test_minilm_trains_as_a_module():
    import torch
    import transformers

    from torch_modules import train_both

    module = transformers.AutoModelForSequenceClassification.from_pretrained(
        "sentence-transformers/all-MiniLM-L6-v2",
        hidden_dropout_prob=0.0,
        attention_probs_dropout_prob=0.0,
    )
    batches = [
        (*map(torch.tensor, tokens(rows, steps).values()), torch.arange(rows) % 2)
        for rows, steps in [(2, 9), (3, 12)]
    ]

    def loss(output, labels):
        return torch.nn.functional.cross_entropy(output.logits, labels)

    trainer, _ = train_both(module, batches, "cross-entropy", loss, lr=0.01)
    assert len(trainer.trained) == len(list(module.parameters()))
