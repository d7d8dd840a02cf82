"""Builds a small network, trains it, and writes digits.onnx and the test set."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import benday

EPOCHS = 40
BATCH = 32
random = np.random.default_rng(0)


def dense(builder: benday.Builder, x: str, width: int) -> str:
    fan_in = builder.getTensorShape(x)[1]
    weight = random.normal(0, np.sqrt(2 / fan_in), (fan_in, width)).astype(np.float32)
    w = builder.addInitializedInputTensor(weight, "weight")
    b = builder.addInitializedInputTensor(np.zeros(width, np.float32), "bias")
    return builder.aiOnnx.gemm([x, w, b])


def build_network() -> bytes:
    builder = benday.Builder()
    image = builder.addInputTensor("FLOAT", [-1, 64], "image")  # Any number of 8x8 images.
    with builder.nameScope("hidden"):
        features = builder.aiOnnx.relu([dense(builder, image, 128)])
    with builder.nameScope("scores"):
        builder.addOutputTensor(dense(builder, features, 10))
    return builder.getModelProto()


images, labels = load_digits(return_X_y=True)
images = (images / 16).astype(np.float32)
train_images, test_images, train_labels, test_labels = train_test_split(
    images, labels, test_size=0.25, random_state=0
)

trainer = benday.trainer(build_network(), loss="cross-entropy", optimizer=benday.ConstSGD(0.2))
for epoch in range(1, EPOCHS + 1):
    order = random.permutation(len(train_images))
    batches = order[: len(order) // BATCH * BATCH].reshape(-1, BATCH)
    losses = [trainer(train_images[batch], train_labels[batch])[0] for batch in batches]
    if epoch % 10 == 0:
        print(f"  epoch {epoch}: loss {np.mean(losses):.4f}")

trainer.save("digits.onnx")
test_images.tofile("test-images.bin")
test_labels.astype(np.uint8).tofile("test-labels.bin")
