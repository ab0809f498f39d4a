"""A residual network of any depth in the layout of Keras 2, with made-up weights."""

import json

import h5py
import numpy as np


def write_residual(file, blocks, *, width=16, seed=0):
    """It has 7 layers to a block, 2 more in the first block, and 4 around the blocks."""
    random, layers, weights = np.random.default_rng(seed), [], {}

    def add(kind, name, sources, held=None, **options):
        inbound = [[[source, 0, 0, {}] for source in sources]] if sources else []
        config = {"name": name, **options}
        layers.append(
            {"class_name": kind, "name": name, "config": config, "inbound_nodes": inbound}
        )
        weights[name] = held or {}
        return name

    def conv(name, source, inputs, size=3):
        shape = size, size, inputs, 2 * width
        kernel = random.standard_t(random.integers(5, 40), shape) / np.sqrt(size * size * inputs)
        options = {"filters": 2 * width, "kernel_size": [size, size], "padding": "same"}
        return add("Conv2D", name, [source], {"kernel": kernel}, use_bias=False, **options)

    def norm(name, source):
        centres = {"gamma": 1, "beta": 0, "moving_mean": 0, "moving_variance": 1}
        held = {role: random.normal(centre, 0.1, 2 * width) for role, centre in centres.items()}
        return add("BatchNormalization", name, [source], held, axis=[3])

    last = add("InputLayer", "image", [], batch_input_shape=[None, 32, 32, 3])
    last, inputs = add("Rescaling", "rescale", [last], scale=1 / 255), 3
    for number in range(1, blocks + 1):
        block = f"block{number}"
        main = norm(f"{block}_norm_a", conv(f"{block}_conv_a", last, inputs))
        main = add("ReLU", f"{block}_relu", [main])
        main = norm(f"{block}_norm_b", conv(f"{block}_conv_b", main, 2 * width))
        if number == 1:
            last = norm(f"{block}_skip_norm", conv(f"{block}_skip", last, inputs, size=1))
        last = add("ReLU", f"{block}_out", [add("Add", f"{block}_add", [main, last])])
        inputs = 2 * width
    last = add("GlobalAveragePooling2D", "pool", [last])
    held = {"kernel": random.normal(0, 0.2, (inputs, 10)), "bias": random.normal(0, 0.1, 10)}
    add("Dense", "logits", [last], held, units=10)

    ends = {"input_layers": [["image", 0, 0]], "output_layers": [["logits", 0, 0]]}
    config = {"class_name": "Functional", "config": {"name": "resnet", "layers": layers, **ends}}
    with h5py.File(file, "w") as out:
        out.attrs["model_config"] = json.dumps(config)
        root = out.create_group("model_weights")
        root.attrs["layer_names"] = list(weights)
        for name, held in weights.items():
            group = root.create_group(name)
            group.attrs["weight_names"] = [f"{name}/{role}:0" for role in held]
            for role, values in held.items():
                group[f"{name}/{role}:0"] = values.astype("f4")
    return file
