"""A small network of two layers, with rows for it and what NumPy makes of them."""

import json

import h5py
import numpy as np

X = np.random.default_rng(0).normal(size=(300, 4)).astype("f4")
Y = np.random.default_rng(1).integers(3, size=300)
NAMES = ["ant", "bee", "<b>cat"]


def write_classifier(file, units=3, activation="softmax"):
    """Gives its hidden layer and its outputs for `X`. Hidden unit 2 never fires."""
    random = np.random.default_rng(2)
    first, second = (random.normal(size=size).astype("f4") for size in ((4, 6), (6, units)))
    first[:, 2] = 0
    layers = [
        {"name": "hidden", "units": 6, "activation": "relu", "batch_input_shape": [None, 4]},
        {"name": "out", "units": units, "activation": activation},
    ]
    entries = [{"class_name": "Dense", "config": {**x, "use_bias": False}} for x in layers]
    with h5py.File(file, "w") as model:
        config = json.dumps({"class_name": "Sequential", "config": entries})
        model.attrs.update(keras_version="2.2.0", model_config=config)
        for name, kernel in (("hidden", first), ("out", second)):
            model[f"model_weights/{name}/{name}/kernel:0"] = kernel
            model[f"model_weights/{name}"].attrs["weight_names"] = [f"{name}/kernel:0"]
        model["model_weights"].attrs["layer_names"] = ["hidden", "out"]
    hidden = np.maximum(X.astype("f8") @ first, 0)
    y = hidden @ second
    if activation == "softmax":
        y = np.exp(y) / np.exp(y).sum(1, keepdims=True)
    return hidden, 1 / (1 + np.exp(-y)) if activation == "sigmoid" else y


def write_rows(file, x=X, y=Y):
    with h5py.File(file, "w") as data:
        data["x"], data["y"], data["class_names"] = x, y, NAMES
    return file
