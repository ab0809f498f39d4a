"""Edits as the window asks for them, from typed and pasted text."""

from dataclasses import replace

import h5py
import numpy as np
import pytest

import h5studio
from h5studio.edits import preview, requests, save, table
from h5studio.edits.forms import TEXT, TEXT_LIST, Cells
from h5studio.edits.pending import Pending
from h5studio.files.stamps import Stamp
from tests.hdf5.checker import losses

RECORD = [("name", "S8"), ("n", "i8"), ("xy", "f4", (2,))]


@pytest.fixture
def file(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as h5:
        h5["cube"] = np.zeros((2, 3, 4))
        h5["line"] = np.zeros(4, "u1")
        h5["records"] = np.zeros(3, RECORD)
        h5.create_dataset("vectors", (3,), np.dtype(("i4", (2,))))
        h5.attrs["config"] = '{"a": [1e-07, {"b": "x, y"}], "c": {}}'
    with Pending(h5studio.open(tmp_path / "a.h5")) as pending:
        yield pending


def cell(*index, rows=None, across=None, columns=()):
    return Cells(tuple(range(at, at + 1) for at in index), rows, across, columns)


def after(file, step, path):
    file.close()
    save.save(file.file, [step], Stamp.of(file.file))
    with h5py.File(file.file) as h5:
        return h5[path][()] if path in h5 else h5.attrs[path]


@pytest.mark.parametrize(
    "text", ["1.5\t2\n3\t-4000\n", "1,5\t2\r\n3\t-4.000,0\r\n\r\n", '"1.5"\t 2\n3\t"-4,000.0"']
)
@pytest.mark.parametrize("is_turned", [False, True])
def test_a_block_from_a_spreadsheet(file, text, is_turned):
    rows, across = (2, 1) if is_turned else (1, 2)
    step = table.paste(file, "/cube", cell(1, 1, 2, rows=rows, across=across), text)
    block, expected = np.array([[1.5, 2], [3, -4000]]), np.zeros((2, 3, 4))
    expected[1, 1:, 2:] = block.T if is_turned else block
    assert np.array_equal(after(file, step, "cube"), expected)


def test_a_block_across_fields(file):
    at = cell(1, rows=0, columns=("name",))
    step = table.paste(file, "/records", at, "1,5\t9007199254740993\t0,5\nb\t2\t1")
    values = after(file, step, "records")
    assert values["name"].tolist() == [b"", b"1,5", b"b"]
    assert values["n"].tolist() == [0, 2**53 + 1, 2]
    assert values["xy"].tolist() == [[0, 0], [0.5, 0], [1, 0]]


def test_a_block_into_an_array_type(file):
    step = table.paste(file, "/vectors", cell(1, 0, rows=0, across=1), "1\t2\n3\t4")
    assert after(file, step, "vectors").tolist() == [[0, 0], [1, 2], [3, 4]]


def test_a_row_goes_down_a_column_and_one_value_fills(file):
    file.apply(table.paste(file, "/line", cell(1, rows=0), "1\t2\t3"))
    file.apply(table.paste(file, "/line", Cells((range(2),), 0), "9\n"))
    assert file.read("/line").tolist() == [9, 9, 2, 3]


def test_one_field_of_a_selection(file):
    chosen = Cells((range(1, 3),), 0, None, ("xy[1]",))
    file.apply(table.fill(file, "/records", chosen, "1,25", ","))
    file.apply(table.scale(file, "/records", None, "-2"))
    assert file.read("/records")["xy"].tolist() == [[0, 0], [0, -2.5], [0, -2.5]]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("1\n300\n2", "in row 2, column 1 of the block, 300 does not fit"),
        ("1\n\n2", "row 2, column 1 of the block, an empty value"),
        ("1\t2\n3\t4", "2 × 2 cells, but from here there is room for 4 × 1"),
        ("", "an empty value"),
    ],
)
def test_a_block_that_does_not_fit(file, text, reason):
    with pytest.raises(h5studio.RefusedError, match=reason):
        table.paste(file, "/line", cell(0, rows=0), text)


@pytest.mark.parametrize(
    ("type", "text", "expected"),
    [
        (TEXT, " [1] \n", " [1] \n"),
        (TEXT_LIST, "a b\nc", ["a b", "c"]),
        (TEXT_LIST, '["a,", b]', ["a,", "b"]),
        ("float64", "0,5", 0.5),
        ("int64", "[[1 2]\n [3, 4]]", [[1, 2], [3, 4]]),
        ("bool", "[True, false]", [True, False]),
    ],
)
def test_a_typed_attribute(file, type, text, expected):
    step = requests.submit_attribute(file, "/", None, "new", text, type)
    assert np.asarray(after(file, step, "new")).tolist() == expected


@pytest.mark.parametrize("text", ["[1, 2", "1]", "[1)", '["a]', "[" * 99, "{a}", "1, 2, 3"])
def test_a_malformed_attribute(file, text):
    with pytest.raises(h5studio.RefusedError):
        requests.submit_attribute(file, "/", None, "new", text, "int64")


def test_json_is_shown_indented_and_stored_as_it_was(file):
    form = requests.attribute_form(file, "/", "config")
    assert form.text.count("\n") > 4
    with pytest.raises(h5studio.RefusedError, match="line 2"):
        requests.submit_attribute(file, "/", form, "config", form.text.replace('"a"', "a"), None)
    step = requests.submit_attribute(file, "/", form, "c", form.text.replace('"a"', '"z"'), None)
    assert after(file, step, "c") == '{"z": [1e-07, {"b": "x, y"}], "c": {}}'


def test_what_the_dialog_shows_reads_back_as_the_same_value(awkward, tmp_path):
    original, steps = awkward / "attrs_every_type.h5", []
    with h5studio.open(original) as source:
        for path in ["/", *(node.path for node in source.walk())]:
            for item in source.attributes(path):
                form = requests.attribute_form(source, path, item.name)
                if not form.problem and item.shape is not None:
                    old = replace(form, text="")
                    steps.append(
                        requests.submit_attribute(source, path, old, item.name, form.text, None)
                    )
    assert len(steps) > 15
    save.save_as(original, steps, tmp_path / "b.h5")
    assert losses(original, tmp_path / "b.h5") == []


@pytest.mark.parametrize("text", ["2 × 3", "(2, 3)", "2x3"])
def test_a_typed_shape(file, text):
    assert after(file, requests.new_dataset(file, "/n", text, "int8"), "n").shape == (2, 3)


def test_a_preview_of_arrays(tmp_path):
    np.savez(tmp_path / "a.npz", a=np.arange(12).reshape(2, 2, 3), b=np.zeros(2, RECORD))
    assert preview.preview(tmp_path / "a.npz", None).arrays == ("/a", "/b")
    assert preview.preview(tmp_path / "a.npz", "/a").table.rows == (
        ("0", "1", "2"),
        ("3", "4", "5"),
    )
    assert preview.preview(tmp_path / "a.npz", "/b").table.columns == (
        "name",
        "n",
        "xy[0]",
        "xy[1]",
    )
