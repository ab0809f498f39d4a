"""The small model files kept with the tests, and a comparison with their known hashes."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np

KEPT = Path(__file__).parent / "models"
EXPECTED = json.loads((KEPT / "expected.json").read_text())


def digest(values):
    array = np.asarray(values, object if isinstance(values, bytes) else None)
    raw = b"".join(array.flat) if array.dtype == object else array.tobytes()
    return hashlib.sha256(raw).hexdigest()


def described(source):
    """Each dataset's shape, type and hash, by its name without the leading slash."""
    return {
        node.path[1:]: [list(node.shape), node.dtype, digest(source.read(node.path))]
        for node in source.walk()
        if node.is_dataset
    }


def expected(name):
    return {tensor.lstrip("/"): facts for tensor, facts in EXPECTED[name].items()}


def copied(name, folder):
    """A copy of the folder that holds a sample, and the sample's path in it."""
    top = name.split("/")[0]
    shutil.copytree(KEPT / top, folder / top)
    return folder / name


def flip(file, offset):
    raw = bytearray(file.read_bytes())
    raw[offset] ^= 0x10
    file.write_bytes(raw)
