"""Trains the example model, examples/lstm, and saves it. This needs TensorFlow; converting the result does not.

The model predicts the next sample of a sine wave of any frequency, at each step of a sequence of any length.
"""

from pathlib import Path

import keras
import numpy as np

rng = np.random.default_rng(0)
keras.utils.set_random_seed(0)
waves = np.sin(rng.uniform(0.1, 0.8, (2000, 1, 1)) * np.arange(41)[:, None] + rng.uniform(0, 7, (2000, 1, 1)))

wave = keras.Input((None, 1), name="wave")
model = keras.Model(wave, {"next": keras.layers.Dense(1)(keras.layers.LSTM(16, return_sequences=True)(wave))})
model.compile(keras.optimizers.Adam(0.01), "mse")
model.fit(waves[:, :-1], {"next": waves[:, 1:]}, epochs=20, verbose=0)
model.export(str(Path(__file__).with_name("lstm")))
