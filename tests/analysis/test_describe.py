import subprocess
import sys

import h5py
import numpy as np
import pytest

from h5studio.analysis.describe import describe
from h5studio.formats.detect import open_source

PICTURES = np.zeros((6, 8, 8), "u1")


def described(tmp_path, contents, path):
    with h5py.File(tmp_path / "file.h5", "w") as file:
        file.update(contents)
    with open_source(tmp_path / "file.h5") as source:
        return describe(source, path)


@pytest.mark.parametrize(
    ("path", "others", "labels"),
    [
        ("/x_test", {"y_train": np.arange(6), "y_test": np.arange(6)}, "/y_test"),
        ("/images", {"ids": np.arange(6), "trainLabels": np.zeros((6, 1))}, "/trainLabels"),
        ("/images/train", {"labels/train": np.arange(6)}, "/labels/train"),
        ("/images", {"digit": np.arange(6), "weight": np.zeros(6)}, "/digit"),
        ("/images", {"one": np.arange(6), "other": np.arange(6)}, ""),
        ("/images", {"labels": np.arange(5)}, ""),
        ("/images", {"labels": h5py.SoftLink("/gone")}, ""),
    ],
)
def test_labels_are_found_only_where_they_are_unambiguous(tmp_path, path, others, labels):
    assert described(tmp_path, {path: PICTURES, **others}, path).labels == labels


def test_encoded_pictures_are_known_by_their_first_bytes(tmp_path):
    png = b"\x89PNG\r\n\x1a\n" + bytes(range(1, 90))
    for value, kind in (
        (np.frombuffer(png, "u1"), "PNG"),
        (np.void(png), "PNG"),
        (np.array([b"\xff\xd8\xff\xe0 and so on"] * 2), "JPEG"),
        (np.arange(99, dtype="u1"), ""),
    ):
        assert described(tmp_path, {"x": value}, "/x").encoded == kind


def test_a_weight_has_its_role(tmp_path):
    weights = {"layers/dense/vars/0": np.zeros((4, 3)), "layers/dense/vars/1": np.zeros(3)}
    found = described(tmp_path, weights, "/layers/dense/vars/1")
    assert (found.is_model, found.role, found.layer_class) == (True, "bias", "Dense")


def test_the_window_can_import_it_without_numpy():
    code = "import sys, h5studio.analysis.describe; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
