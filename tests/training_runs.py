"""Small training runs, with a fault put in where a test wants one."""

import numpy as np
from safetensors.numpy import save_file


def states(count=8, fault=lambda at, now, before: None):
    rng = np.random.default_rng(0)
    shapes = {"hidden.weight": (40, 30), "hidden.bias": (40,), "out.weight": (10, 40)}
    now = {name: rng.normal(0, 0.1, shape).astype("f4") for name, shape in shapes.items()}
    now["hidden.bias"][:] = 0
    found = [now]
    for at in range(1, count):
        before = now
        now = {k: v + rng.normal(0, 0.01, v.shape).astype("f4") for k, v in before.items()}
        fault(at, now, before)
        found.append(now)
    return found


def write_run(folder, weights, names=None):
    folder.mkdir(exist_ok=True)
    names = names or [f"epoch{at + 1}.safetensors" for at in range(len(weights))]
    for name, tensors in zip(names, weights, strict=False):
        (folder / name).parent.mkdir(exist_ok=True)
        save_file(tensors, folder / name)
    return folder
