import h5py
import numpy as np
import pytest

from h5studio import Appender, RefusedError, ResultWarning
from h5studio.ops import append


@pytest.fixture
def file(tmp_path):
    with h5py.File(tmp_path / "set.h5", "w") as out:
        out.create_dataset("images", data=np.ones((10, 4), "u1"), maxshape=(None, 4))
        out.create_dataset("label", data=np.ones(10, "i8"), maxshape=(None,))
        out["names"], out["test/label"], out["wide"] = [1, 2], np.ones(10), np.ones((2, 10))
        out["hard"], out["soft"] = out["images"], h5py.SoftLink("/images")
        out["broken"] = h5py.SoftLink("/gone")
    np.save(tmp_path / "images.npy", np.ones((5, 4), "u1"))
    np.save(tmp_path / "label.npy", np.arange(5))
    return tmp_path / "set.h5"


def warnings_of(file, *names):
    return append.plan(file, {n: [file.with_name(f"{n}.npy")] for n in names}).report.warnings


def test_a_dataset_that_is_left_behind_is_named(file):
    (warning,) = warnings_of(file, "images")
    assert warning.startswith("/label has 10 rows") and "--with /label DATA" in warning
    with pytest.warns(ResultWarning, match=r"\['/images', '/label'\]"):
        Appender(file, "images").close()
    assert not warnings_of(file, "images", "label")


def test_a_scale_of_the_rows_goes_with_them_wherever_it_lies(file):
    with h5py.File(file, "r+") as out:
        out["test/label"].make_scale()
        out["images"].dims[0].attach_scale(out["test/label"])
    assert "--with /test/label DATA" in warnings_of(file, "images", "label")[0]


def test_rows_are_counted_up_to_last_index(file):
    with h5py.File(file, "r+") as out:
        out["images"].attrs["last_index"] = 6
    assert warnings_of(file, "images")[0].startswith("/label has 6 rows")
    before = file.read_bytes()
    for attempt in (lambda: warnings_of(file, "label"), lambda: Appender(file, "label")):
        with pytest.raises(RefusedError, match="last_index of its own: 6"):
            attempt()
    assert file.read_bytes() == before


@pytest.mark.parametrize("added", [3, 5])
@pytest.mark.parametrize("blank", [0, -1])
def test_labels_follow_the_last_index_of_their_images(file, added, blank):
    with h5py.File(file, "r+") as out:
        out["images"].attrs["last_index"] = 6
        out["label"][6:] = blank
    data = {"images": [file.with_name("images.npy")], "label": [file.with_name("label.npy")]}
    np.save(data["images"][0], np.full((added, 4), 7, "u1"))
    np.save(data["label"][0], np.full(added, 7))
    append.run(append.plan(file, data))
    with Appender(file, ["label", "images"]) as out:
        out.append_row(8, [8] * 4)
    with h5py.File(file) as h5:
        expected = [1] * 6 + [7] * added + [8]
        assert h5["images"].attrs["last_index"] == len(expected)
        assert h5["label"][:].tolist() == h5["images"][:, 0].tolist() == expected


def test_values_in_the_rows_that_only_seem_spare_are_not_written_over(file):
    with h5py.File(file, "r+") as out:
        out["images"].attrs["last_index"] = 6
    with pytest.raises(RefusedError, match="yet hold values"):
        warnings_of(file, "images", "label")
