"""Keras and PyTorch load what the editor saves. Name a Python that has each in the environment."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

import h5studio
from tests.samples import PROJECT

pytestmark = [pytest.mark.optin, pytest.mark.filterwarnings("ignore::h5studio.ResultWarning")]

KERAS = """
import keras, numpy as np, subprocess, sys
from keras.layers import Add, Dense, Dropout
inner = keras.Sequential([keras.Input((4,)), Dense(4, name="a"), Dense(4, name="b")], name="inner")
given = keras.Input((4,))
x = Dense(4, name="first")(given)
x = Add()([Dense(4, name="left")(x), inner(x)])
model = keras.Model(given, Dense(2, name="last")(Dense(4, name="gone")(Dropout(0.1)(x))))
model.compile("adam", "mse")
model.fit(np.ones((2, 4)), np.ones((2, 2)), verbose=0)
model.save("m.keras")
subprocess.run([sys.argv[1], "-c", sys.argv[2]], check=True)
edited = keras.models.load_model("m.keras")
assert [layer.name for layer in edited.get_layer("trunk").layers] == ["c"]
left, last = model.get_layer("left"), model.get_layer("last")
x = model.get_layer("first")(data := np.random.rand(3, 4))
np.testing.assert_allclose(edited(data), last(left(x) + inner.get_layer("b")(x)), atol=1e-6)
assert edited.layers[-1].name == "head"
"""
KERAS_EDITS = """
import h5studio
with h5studio.edit("m.keras") as file:
    file.rename("inner/b", "c")
    file.rename("inner", "trunk")
    file.rename("last", "head")
    for path in ("dense_2", "dropout", "sequential/layers/dense"):
        file.delete(f"/layers/{path}", update_keras=True)
"""
TORCH = """
import torch
for name in ("types.pt", "types_legacy.pth"):
    old, new = (torch.load(f"{f}/{name}", weights_only=True) for f in ("pytorch", "edited"))
    assert list(new) == [key.replace("embed", "words") for key in old]
    assert new["words.weight"].data_ptr() == new["head.weight"].data_ptr()
    old["head.weight"][0] = 5
    torch.testing.assert_close(list(new.values()), list(old.values()), rtol=0, atol=0)
old, new = (torch.load(f"{f}/training.ckpt", weights_only=True) for f in ("pytorch", "edited"))
assert list(new) == [key for key in old if key != "optimizer"]
assert new["scheduler"] == old["scheduler"]
"""


def python_with(library):
    return os.environ.get(name := f"H5STUDIO_{library}_PYTHON") or pytest.skip(f"{name} is not set")


def test_keras(tmp_path):
    ours = os.environ | {"PYTHONPATH": str(PROJECT)}
    command = [python_with("KERAS"), "-c", KERAS, sys.executable, KERAS_EDITS]
    subprocess.run(command, check=True, cwd=tmp_path, env=ours, timeout=600)


def test_pytorch(tmp_path):
    python = python_with("TORCH")
    with zipfile.ZipFile(PROJECT / "tests/formats/pytorch/samples.zip") as archive:
        archive.extractall(tmp_path)
    edited = shutil.copytree(tmp_path / "pytorch", tmp_path / "edited")
    for name in ("types.pt", "types_legacy.pth"):
        with h5studio.edit(edited / name) as file:
            file.set_values("/head.weight", 0, 5)
            file.rename("embed", "words")
    with h5studio.edit(edited / "training.ckpt") as file:
        file.delete("/optimizer")
    subprocess.run([python, "-c", TORCH], check=True, cwd=tmp_path, timeout=600)
