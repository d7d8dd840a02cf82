"""Trains a Keras LSTM to foretell the next sample of a slow wave, as a factory might."""

import keras
import numpy as np

STEPS = 16
keras.utils.set_random_seed(0)
model = keras.Sequential(
    [keras.Input((STEPS, 1), name="past"), keras.layers.LSTM(48), keras.layers.Dense(1)]
)
waves = np.sin(np.random.uniform(0, 2 * np.pi, (640, 1, 1)) + 0.2 * np.arange(STEPS + 1)[:, None])
model.compile(keras.optimizers.Adam(0.01), "mse")
model.fit(waves[:, :-1], waves[:, -1], epochs=2, verbose=0)
model.save("forecaster.keras")
