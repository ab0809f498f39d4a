"""Small files in Keras's layouts, written with h5py alone."""

import json

import h5py
import numpy as np

from h5studio.formats.detect import open_source
from h5studio.models import read_model


def model_of(file):
    with open_source(file) as source:
        return read_model(source)


def dense(name, inputs, units, seed=0):
    random = np.random.default_rng(seed)
    return {
        f"{name}/kernel:0": random.normal(0, 0.2, (inputs, units)).astype("f4"),
        f"{name}/bias:0": random.normal(0, 0.05, units).astype("f4"),
    }


def batch_norm(name, units, seed=0):
    random = np.random.default_rng(seed)
    roles = ("gamma", "beta", "moving_mean", "moving_variance")
    return {f"{name}/{role}:0": random.uniform(0.5, 1.5, units).astype("f4") for role in roles}


def mlp(first=0, sizes=(6, 8, 8, 8, 3), seed=0):
    """Layers named as Keras names them when `first` layers were made before."""
    names = [f"dense_{n}" if n else "dense" for n in range(first, first + len(sizes) - 1)]
    return {
        name: dense(name, sizes[place], sizes[place + 1], seed * 100 + place)
        for place, name in enumerate(names)
    }


def write_legacy(file, layers, *, config=None, optimizer=None):
    """`layers` maps each layer's name to its weights. With `config` it is a whole model."""
    with h5py.File(file, "w") as out:
        root = out if config is None else out.create_group("model_weights")
        root.attrs["layer_names"] = np.array(list(layers), "S")
        root.attrs["backend"] = "tensorflow"
        if config is not None:
            out.attrs["model_config"] = json.dumps(config)
        groups = [(root.create_group(name), weights) for name, weights in layers.items()]
        if optimizer:
            groups.append((out.create_group("optimizer_weights"), optimizer))
        for group, weights in groups:
            group.attrs["weight_names"] = np.array(list(weights), "S") if weights else np.zeros(0)
            for name, values in weights.items():
                group[name] = values
    return file


def write_v3(file, layers, names=None):
    """`layers` maps paths such as `layers/dense` to lists of arrays."""
    with h5py.File(file, "w") as out:
        out.create_group("vars")
        for path, arrays in layers.items():
            variables = out.create_group(f"{path}/vars")
            if names and path in names:
                variables.attrs["name"] = names[path]
            for number, values in enumerate(arrays):
                variables[str(number)] = values
    return file


def as_v3(layers):
    return {
        "layers/dense" + f"_{place}" * bool(place): list(weights.values())
        for place, weights in enumerate(layers.values())
    }


def sequential(names, name="sequential"):
    layers = [
        {"class_name": "Dense", "config": {"name": item, "use_bias": True}}
        if isinstance(item, str)
        else item
        for item in names
    ]
    return {"class_name": "Sequential", "config": {"name": name, "layers": layers}}


def write_plain(file, datasets, **options):
    with h5py.File(file, "w") as out:
        for path, values in datasets.items():
            out.create_dataset(path, data=values, **options)
    return file


def bury(file, target):
    """Copy each top group into a new group of its own name, as hand-written merges do."""
    with h5py.File(file) as original, h5py.File(target, "w") as out:
        for name in original:
            original.copy(name, out.create_group(name))
    return target
