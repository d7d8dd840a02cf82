"""Trains a denoiser on an endless signal, then streams a noisy tone through it in chunks."""

from pathlib import Path

import numpy as np

import benday

CHANNELS, TAPS, HIDDEN = 8, 9, 24
BATCH, CHUNK = 16, 64
random = np.random.default_rng(0)


def build_network() -> bytes:
    """A causal convolution and a GRU, written for whole clips of [steps, batch, 1]."""
    builder = benday.Builder(opsets={"ai.onnx": 11})
    op = builder.aiOnnx

    def weight(*shape: int) -> str:
        values = random.normal(0, shape[-1] ** -0.5, shape).astype(np.float32)
        return builder.addInitializedInputTensor(values)

    noisy = builder.addInputTensor("FLOAT", [-1, -1, 1], "noisy")
    x = op.transpose([noisy], perm=[1, 2, 0])
    x = op.conv([x, weight(CHANNELS, 1, TAPS)], pads=[TAPS - 1, 0])
    x = op.transpose([x], perm=[2, 0, 1])
    (x,) = op.gru([x, weight(1, 3 * HIDDEN, CHANNELS), weight(1, 3 * HIDDEN, HIDDEN)], 1)
    builder.addOutputTensor(op.matmul([op.squeeze([x], axes=[1]), weight(HIDDEN, 1)]))
    return builder.getModelProto()


def tones(steps: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """With noise, and without."""
    clean = np.sin(np.arange(steps)[:, None, None] * random.uniform(0.05, 0.3, (count, 1)))
    return np.float32([clean + random.normal(0, 0.4, clean.shape), clean])


# The state passes from each chunk to the next, and the gradients stop there.
adam = benday.Adam({"defaultLearningRate": (5e-3, True)})
trainer = benday.trainer(build_network(), loss="mse", optimizer=adam, carry=True)
for _ in range(100):
    trainer.reset()
    for noisy, clean in zip(*(np.split(x, 8) for x in tones(8 * CHUNK, BATCH)), strict=True):
        trainer(noisy, clean)
trainer.save("denoiser.onnx")

# One compile serves chunks of any length up to the bound.
model = benday.compile("denoiser.onnx", shapes={"noisy": ("steps:256", 1, 1)}, carry=True)
stream = model.stream()
noisy, clean = tones(4000, 1)
cuts = np.cumsum(random.integers(50, 257, 80))
result = np.concatenate([stream(chunk)[0] for chunk in np.split(noisy, cuts[cuts < len(noisy)])])

gain = 10 * np.log10(np.mean((noisy - clean) ** 2) / np.mean((result - clean) ** 2))
print(f"The noise falls by {gain:.1f} dB. The stream keeps {', '.join(stream.state)}.")
Path("noisy.f32").write_bytes(noisy.tobytes())
Path("from-python.f32").write_bytes(result.tobytes())
