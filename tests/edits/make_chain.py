"""Writes chain.keras beside this file. It needs Keras 3."""

from pathlib import Path

import keras

x = given = keras.Input((3,), name="x")
for name, units in {"first": 4, "middle": 4, "last": 2}.items():
    x = keras.layers.Dense(units, name=name)(x)
model = keras.Model(given, x)
model.compile("sgd", {"last": "mse"})
model.save(Path(__file__).with_name("chain.keras"))
