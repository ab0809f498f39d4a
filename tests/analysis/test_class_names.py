import h5py
import numpy as np
import pytest

from h5studio.analysis.previews.pictures import read_captions
from h5studio.formats.detect import open_source
from h5studio.training import preview
from h5studio.training.loader import Loader

PETS = ["cat", "dog", "emu"]


def write(file, labels, names=PETS, **attributes):
    with h5py.File(file, "w") as out:
        out["images"] = np.zeros((len(labels), 4, 4), "u1")
        out["labels"], out["class_names"] = labels, names
        out["images"].attrs.update(attributes)
    return file


@pytest.mark.parametrize(
    ("labels", "names", "expected"),
    [
        ([1, 2, 0], PETS, "dog emu cat"),
        ([1, 2, 3], PETS, "cat dog emu"),
        ([1.0, 2.0, 3.0], PETS, "cat dog emu"),
        ([[1], [3]], PETS, "cat emu"),
        ([2, 0], PETS, "emu cat"),
        ([1, 2], PETS, "1 2"),
        ([1, 3, 7], PETS, "1 3 7"),
        ([0, 2, 5], PETS, "0 2 5"),
        ([0, 1, 2, 3], PETS, "0 1 2 3"),
        ([0, 1, -1], PETS, "0 1 -1"),
        ([0, 1, 2, 255, -1], PETS, "cat dog emu 255 -1"),
        ([[0, 1, 0], [1, 0, 0]], PETS, "dog cat"),
        ([[0, 1, 0, 0], [0, 0, 0, 1]], PETS, "1 3"),
        ([0, 1, 2], ["crane", "dog", "crane"], "crane_(0) dog crane_(2)"),
    ],
)
def test_every_image_gets_its_own_name_or_none(tmp_path, labels, names, expected):
    expected = [word.replace("_", " ") for word in expected.split()]
    file = write(tmp_path / "set.h5", labels, names)
    with open_source(file) as source:
        alone = [
            read_captions(source, "/labels", range(n, n + 1))[0][0] for n in range(len(labels))
        ]
    assert alone == expected
    loader = Loader(file, "/images", "/labels", 8, False, 0, None)
    pages = preview.pages(loader, 0, 0)
    assert list(pages.pages[0].captions) == expected
    assert preview.balance(loader) == dict.fromkeys(expected, 1)
    assert any("are not used" in note for note in pages.notes) == expected[0].isdigit()


def test_the_zeros_of_spare_rows_are_no_class(tmp_path):
    with open_source(write(tmp_path / "set.h5", [1, 2, 3, 0, 0], last_index=3)) as source:
        assert read_captions(source, "/labels", range(3))[0] == PETS
