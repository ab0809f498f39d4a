import h5py
import numpy as np
import pytest

from h5studio.core.errors import Error
from h5studio.formats.incoming import choose_dataset, open_incoming

ROWS = [[1, 2], [3, 4]]


def test_every_kind_of_data_opens_by_its_content(tmp_path):
    np.save(tmp_path / "a.npy", ROWS)
    np.savez(tmp_path / "b.npz", rows=ROWS)
    (tmp_path / "c.npy").write_text("x;y\n1;2\n3;4\n", "utf-16")
    with h5py.File(tmp_path / "d.csv", "w") as file:
        file["group/rows"] = ROWS
    for path in tmp_path.iterdir():
        with open_incoming(path) as source:
            assert source.read(choose_dataset(source).path).tolist() == ROWS


def test_one_of_several_datasets_must_be_named(tmp_path):
    np.savez(tmp_path / "a.npz", x=ROWS, y=[1])
    with open_incoming(tmp_path / "a.npz") as source:
        with pytest.raises(Error, match="/x, /y"):
            choose_dataset(source)
        assert choose_dataset(source, "y").shape == (1,)


@pytest.mark.parametrize(
    ("raw", "words"),
    [
        (b"PK\3\4" + bytes(26) + b"[Content_Types].xml", "Save the sheet as CSV"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"<!DOCTYPE html><html>", "web page"),
        (b"", "empty"),
    ],
)
def test_what_is_no_table_is_called_what_it_is(raw, words, tmp_path):
    (tmp_path / "a.csv").write_bytes(raw)
    with pytest.raises(Error, match=words):
        open_incoming(tmp_path / "a.csv")
