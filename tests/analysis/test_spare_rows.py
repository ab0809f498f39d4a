"""Rows past `last_index` are data to nothing that reads a file, unless they are asked for."""

import json

import h5py
import numpy as np
import pytest

import h5studio
from h5studio.analysis.checking import check
from h5studio.analysis.diff import pictures
from h5studio.analysis.diff.comparing import compare_series
from h5studio.conventions.rows_in_use import RowsInUse
from h5studio.ops import convert, export, extract, fuel
from h5studio.training import preview
from h5studio.training.loader import Loader

X = np.r_[np.arange(1.0, 13).reshape(6, 2), np.full((4, 2), np.nan)]
LABEL = np.array([1, 2, 1, 2, 1, 1, 0, 0, 0, 0])
ASKED = pytest.mark.parametrize(("spare_rows", "rows"), [(False, 6), (True, 10)])


def preallocated(file, x=X, label=LABEL):
    with h5py.File(file, "w") as h5:
        h5.create_dataset("x", data=x, maxshape=(None, 2)).attrs["last_index"] = 6
        h5["label"] = label
    return file


@pytest.fixture
def file(tmp_path):
    return preallocated(tmp_path / "a.h5")


@ASKED
def test_statistics(cli, file, spare_rows, rows):
    done = cli("stats", file, "--json", *["--spare-rows"] * spare_rows)
    label, x = json.loads(done.stdout)["datasets"]
    assert (label["count"], x["count"]) == (rows, 2 * rows)
    assert label["mean"] == pytest.approx(LABEL[:rows].mean())
    assert "the last_index of /x (6)" in label["notes"][0]
    assert ("left out" in x["notes"][0]) != spare_rows


@ASKED
def test_check(file, spare_rows, rows):
    with h5studio.open(file) as source:
        health = check(source, spare_rows=spare_rows)
    assert (health.faults, health.values, len(health.notes)) == (spare_rows, 3 * rows, 2)


@ASKED
def test_export_and_convert(file, spare_rows, rows):
    npy, npz, h5 = (file.with_name(name) for name in ("x.npy", "all.npz", "all.h5"))
    plan = export.plan(file, "/label", npy, spare_rows=spare_rows)
    export.run(plan)
    assert "4 of 10 rows" in plan.report.notes[0]
    np.testing.assert_array_equal(np.load(npy), LABEL[:rows])
    for out in (npz, h5):
        convert.run(convert.plan(file, out, spare_rows=spare_rows))
    with np.load(npz) as flat, h5py.File(h5) as kept:
        np.testing.assert_array_equal(flat["x"], X[:rows])
        np.testing.assert_array_equal(flat["label"], LABEL[:rows])
        np.testing.assert_array_equal(kept["x"], X)


@pytest.mark.parametrize(("stop", "notes"), [(6, 0), (8, 1)])
def test_a_slice_asks_for_the_rows_that_it_names(file, stop, notes):
    plan = export.plan(file, "/x", file.with_suffix(".npy"), selection=f"2:{stop}")
    np.testing.assert_array_equal(np.load(export.run(plan).outputs[0]), X[2:stop])
    assert ["included" in note for note in plan.report.notes] == [True] * notes


@ASKED
def test_batches_and_splits(file, spare_rows, rows):
    fuel.run(fuel.plan([file], ["a=0.5", "b=0.5"], spare_rows=spare_rows))
    assert {share.stop for share in fuel.existing(file)} == {rows // 2, rows}


def test_class_balance(file):
    assert preview.balance(Loader(file, "/x", "/label", 4, False, 0, None)) == {"1": 4, "2": 2}


def test_diff_looks_at_the_rows_in_use_whatever_room_follows(file):
    x = np.r_[X[:6], np.ones((9, 2))]
    x[5, 1] = 0
    other = preallocated(file.with_name("b.h5"), x, np.r_[LABEL[:6], [7] * 9])
    with h5studio.open(file) as a, h5studio.open(other) as b:
        (found,) = compare_series(a, b)
        (difference,) = found.differences
        assert (difference.path, difference.message) == ("/x", "1 of 12 values differs")
        assert [each.count for each in pictures.histograms(a, b, difference.change)] == [12, 12]
        assert len(found.notes) == 4
        (found,) = compare_series(a, b, spare_rows=True)
        assert [each.kind for each in found.differences] == ["reshaped"] * 2


def test_extract_says_when_it_leaves_the_count_behind(file):
    out = file.with_name("out.h5")
    assert "/label" in extract.plan(file, ["/label"], out).report.warnings[0]
    assert not extract.plan(file, ["/label", "/x"], out).report.warnings


def test_a_scale_of_another_axis_has_no_spare_rows(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as h5:
        h5["x"], h5["time"], h5["depth"] = np.ones((9, 9)), np.arange(9), np.arange(9)
        h5["x"].attrs["last_index"] = 4
        for axis, name in enumerate(("time", "depth")):
            h5["x"].dims[axis].attach_scale(h5[name])
    with h5studio.open(tmp_path / "a.h5") as source:
        assert (RowsInUse(source).find("/time").count, RowsInUse(source).find("/depth")) == (
            4,
            None,
        )


@pytest.mark.parametrize(
    ("shape", "written", "axis", "expected"),
    [((3, 8), 3, None, 1), ((13, 8), 8, None, 0), ((13, 8), 13, 1, 1), ((13, 8), 13, None, None)],
)
def test_a_later_axis_that_is_full_is_not_taken_for_axis_0(
    tmp_path, shape, written, axis, expected
):
    with h5py.File(tmp_path / "a.h5", "w") as h5:
        h5.create_dataset("e", shape, "f2", chunks=(1, 8))[:written] = 1
        h5["e"].attrs["last_index"] = 8
    with h5studio.open(tmp_path / "a.h5") as source:
        if expected is not None:
            assert RowsInUse(source).find("/e", axis).axis == expected
            return
        rows = RowsInUse(source)
        assert rows.trim(source.node("/e")).shape == shape
        assert "axes 0 and 1 could each hold the rows" in rows.warnings["/e"]
