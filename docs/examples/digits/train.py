"""Builds and trains an LSTM that reads a digit row by row; writes digits.onnx and the test set."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import benday

EPOCHS = 40
BATCH = 32
HIDDEN = 48
random = np.random.default_rng(0)


def build_network() -> bytes:
    builder = benday.Builder()
    op = builder.aiOnnx

    def weight(name: str, *shape: int) -> str:
        values = random.normal(0, shape[-1] ** -0.5, shape).astype(np.float32)
        return builder.addInitializedInputTensor(values, name)

    image = builder.addInputTensor("FLOAT", [-1, 8, 8], "image")  # Any number of images.
    rows = op.transpose([image], perm=[1, 0, 2])
    with builder.nameScope("lstm"):
        gates = 4 * HIDDEN
        weights = weight("W", 1, gates, 8), weight("R", 1, gates, HIDDEN), weight("B", 1, 2 * gates)
        _, last = op.lstm([rows, *weights], 2)
    with builder.nameScope("scores"):
        features = op.squeeze([last], axes=[0])
        builder.addOutputTensor(op.gemm([features, weight("W", HIDDEN, 10), weight("B", 10)]))
    return builder.getModelProto()


images, labels = load_digits(return_X_y=True)
images = (images / 16).astype(np.float32).reshape(-1, 8, 8)
train_images, test_images, train_labels, test_labels = train_test_split(
    images, labels, test_size=0.25, random_state=0
)

adam = benday.Adam({"defaultLearningRate": (0.01, True)})
trainer = benday.trainer(build_network(), loss="cross-entropy", optimizer=adam)
for epoch in range(1, EPOCHS + 1):
    order = random.permutation(len(train_images))
    batches = order[: len(order) // BATCH * BATCH].reshape(-1, BATCH)
    losses = [trainer(train_images[batch], train_labels[batch])[0] for batch in batches]
    if epoch % 10 == 0:
        print(f"  epoch {epoch}: loss {np.mean(losses):.4f}")

trainer.save("digits.onnx")
test_images.tofile("test-images.bin")
test_labels.astype(np.uint8).tofile("test-labels.bin")
