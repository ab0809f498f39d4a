"""A header is not data, data is not a header, and columns go by their names."""

import h5py
import numpy as np
import pytest

import h5studio
from h5studio.core.errors import RefusedError
from h5studio.edits import table
from h5studio.edits.pending import overlay
from h5studio.formats.delimited.options import CsvOptions
from h5studio.formats.delimited.source import open_csv
from h5studio.gui.intents import Cells
from tests.core.test_fit import command


@pytest.fixture
def read(tmp_path):
    def read_text(text, encoding="utf-8", **options):
        (tmp_path / "a.csv").write_text(text, encoding)
        return open_csv(tmp_path / "a.csv", CsvOptions(**options)).read("/table").tolist()

    return read_text


@pytest.fixture
def file(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as new:
        years = new.create_dataset("years", (2, 2), "f8", maxshape=(None, 2))
        years.attrs["columns"] = ["2019", "2020"]
        new.create_dataset("xy", (2, 2), "f8", maxshape=(None, 2)).attrs["columns"] = ["x", "y"]
        new.create_dataset("pets", (2,), [("pet", "S8"), ("owner", "S8")], maxshape=(None,))
    return tmp_path / "a.h5"


@pytest.mark.parametrize(
    "text",
    ["cat\ndog\n", "Bo,Rome\nAl,Oslo\n", "name,2019\nBo,1.5\n", "label,text\na,text\nb,c\n"],
)
def test_a_first_row_that_may_be_either_is_asked_about(read, text):
    with pytest.raises(RefusedError, match="header_row=1; if it is data, header_row=0"):
        read(text)
    assert len(read(text, header=0)) == text.count("\n") == len(read(text, header=1)) + 1


def test_words_that_settle_it(read):
    assert read("name,city\nBo,Rome\n") == [(b"Bo", b"Rome")]
    assert read("cat,1\ndog,2\n") == [(b"cat", 1), (b"dog", 2)]
    assert read("text,1\nimage,2\ntext,3\n")[0] == (b"text", 1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_an_accent_far_below_the_header(read, encoding):
    rows = read("n,word\n" + f"1,{'a' * 999}\n" * 300 + "2,café\n", encoding)
    assert (len(rows), rows[-1]) == (301, (2, "café".encode()))


@pytest.mark.parametrize(
    ("path", "text", "row"),
    [
        ("/xy", "Y,x\n2,1\n", [1, 2]),
        ("/years", "2020,2019\n2,1\n", [1, 2]),
        ("/pets", "owner,pet\nBo,cat\n", (b"cat", b"Bo")),
    ],
)
def test_append_and_paste_go_by_name(file, path, text, row):
    with h5studio.open(file) as source:
        corner = Cells((range(1),), 0) if path == "/pets" else Cells((range(1), range(1)), 0, 1)
        step = table.paste(source, path, corner, text.replace(",", "\t"))
        assert overlay(source, [step]).read(path).tolist() == [row, source.read(path).tolist()[1]]
    file.with_name("rows.csv").write_text(text)
    command("append", file, path, file.with_name("rows.csv"))
    with h5py.File(file) as saved:
        assert saved[path][2:].tolist() == [row]


def test_columns_of_another_hdf5_file_go_by_name(file):
    with h5py.File(file.with_name("b.h5"), "w") as other:
        other.create_dataset("xy", data=np.array([[2.0, 1]])).attrs["columns"] = ["y", "x"]
    command("append", file, "/xy", file.with_name("b.h5"))
    with h5py.File(file) as saved:
        assert saved["xy"][2:].tolist() == [[1, 2]]


def test_a_column_never_lands_under_the_name_of_another(file):
    file.with_name("rows.csv").write_text("y,z\n1,2\n")
    with pytest.raises(RefusedError, match="are not the dataset"):
        command("append", file, "/xy", file.with_name("rows.csv"))
