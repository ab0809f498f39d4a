"""Our own parsers meet damaged files: each read gives values or one of our errors."""

import contextlib
import os
import random

import numpy as np
import pytest

from h5studio.core.errors import Error
from h5studio.formats.detect import open_source
from h5studio.formats.tensorflow import table
from tests.formats.model_samples import copied

TRIALS = int(os.environ.get("H5STUDIO_FUZZ_TRIALS", "100"))


def damaged(raw, rng):
    changed = bytearray(raw)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = (
            rng.randrange(len(changed))
            if rng.random() < 0.7
            else rng.randrange(min(len(changed), 300))
        )
        match rng.randrange(8):
            case 0:
                del changed[max(at, 1) :]
            case 1:
                changed[at:at] = rng.randbytes(rng.randint(1, 4))
            case 2:
                changed[at : at + 9] = b"\xff" * 9
            case 3:
                changed[at] = rng.choice(b'\0\1\2\x7f019-,"()[]{}')
            case _:
                changed[at] ^= 1 << rng.randrange(8)
    return bytes(changed)


def fuzz(file, opened, trials=TRIALS, also=lambda source: None):
    raw, rng, refused = file.read_bytes(), random.Random(file.name), 0
    for _ in range(trials):
        file.write_bytes(damaged(raw, rng))
        try:
            with open_source(opened) as source:
                source.info()
                source.attrs()
                also(source)
                for node in source.walk():
                    if node.is_dataset and node.shape is not None:
                        with contextlib.suppress(Error):
                            corner = source.read(node.path, (slice(5),) * len(node.shape) + (...,))
                            assert np.shape(corner) == tuple(min(5, size) for size in node.shape)
        except Error as error:
            assert error.file and error.advice + error.problem
            refused += 1
    return refused


@pytest.mark.parametrize(
    "name",
    [
        "variants/mixed.safetensors",
        "variants/mlp_sharded.weights.json",
        "graphdef/frozen.pb",
        "tf1/checkpoint",
        "tf2/ckpt-1.index",
    ],
)
def test_a_damaged_file(name, tmp_path):
    file = copied(name, tmp_path)
    assert fuzz(file, file)


@pytest.mark.parametrize("name", ["tf1_partitioned/model.ckpt.index", "tf2/ckpt-1.index"])
def test_a_damaged_index_whose_checksums_hold(name, tmp_path, monkeypatch):
    monkeypatch.setattr(table, "extend_crc", lambda *_: 0)
    monkeypatch.setattr(table, "unmasked", lambda _: 0)
    file = copied(name, tmp_path)
    file.with_suffix(".meta").unlink(missing_ok=True)
    assert fuzz(file, file) < TRIALS


def test_a_damaged_saved_model(tmp_path):
    folder = copied("saved_model", tmp_path)
    assert fuzz(folder / "saved_model.pb", folder, TRIALS // 5) == 0
    assert fuzz(folder / "keras_metadata.pb", folder, TRIALS // 5) == 0


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_damaged_numpy_files(save, tmp_path):
    with open(tmp_path / "a.npz", "wb") as stream:
        save(stream, np.ones((3, 2), [("a", "f4", 2), ("b", "U2")]))
    assert fuzz(tmp_path / "a.npz", tmp_path / "a.npz")
