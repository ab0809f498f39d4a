from pathlib import Path

import h5py
import numpy as np
import pytest

from h5studio import Batches, RefusedError
from h5studio.conventions.fuel import splits_table
from h5studio.hdf5.merging.conflicts import OnConflict
from h5studio.ops import fuel
from h5studio.ops.split_requests import name_from_file, parse_request, resolve


def read_as_fuel_does(file):
    """Every pair of split and source, from the published layout and plain h5py."""
    with h5py.File(file) as source:
        table = source.attrs["split"]
        fields = ("split", "source", "start", "stop", "indices", "available", "comment")
        assert table.dtype.names == fields
        assert [table.dtype[name].kind for name in fields] == list("SSiiObS")
        assert h5py.check_ref_dtype(table.dtype["indices"]) is h5py.Reference
        assert all(row["available"] and not row["indices"] for row in table)
        assert set(table["comment"]) == {b"."}
        assert len(table) == len(set(table["split"])) * len(set(table["source"]))
        return {
            (row["split"].decode(), row["source"].decode()): (row["start"], row["stop"])
            for row in table
        }


def test_splits_cover_the_datasets_that_are_in_step(numbered):
    file = numbered(100)
    with h5py.File(file, "r+") as out:
        out["names"], out["shapes"] = ["cat", "dog"], np.ones(100)
        out["shapes"].make_scale("shapes")
        out["images"].dims[0].attach_scale(out["shapes"])
    plan = fuel.plan([file], ["entraîné=0:90", "test=90:"])
    assert "/names" in plan.report.notes[0]
    fuel.run(plan)
    assert read_as_fuel_does(file) == {
        ("entraîné", "images"): (0, 90),
        ("entraîné", "label"): (0, 90),
        ("test", "images"): (90, 100),
        ("test", "label"): (90, 100),
    }
    assert Batches(file, "label", split="test")[0].tolist() == list(range(90, 100))


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["a=0.7", "b=0.2", "c=0.1"], [(0, 701), (701, 901), (901, 1001)]),
        (["a=1/3", "b=1/3", "c=1/3"], [(0, 334), (334, 667), (667, 1001)]),
        (["a = 80 %", "b=0,2"], [(0, 801), (801, 1001)]),
        (["a=:-100", "b=[-100:]"], [(0, 901), (901, 1001)]),
        (["a=1_000:1,001"], [(1000, 1001)]),
        (["a=1:101", "b=10%"], [(1, 101), (101, 201)]),
    ],
)
def test_ranges_and_shares_as_people_type_them(texts, expected):
    found = resolve([parse_request(text) for text in texts], [1001])
    assert [(rows.start, rows.stop) for rows in found.values()] == expected


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["=0:1"], "no usable name"),
        (["a=900"], "neither a range nor a share"),
        (["a=0-9"], "neither a range nor a share"),
        (["a=0:9:2"], "neither a range nor a share"),
        (["a=0:101"], "there are 100 rows"),
        (["a=0.8", "b=0.3"], "80:110"),
        (["a=9:3"], "no rows"),
        (["a=0.001"], "no rows"),
        (["a=0:1", "a=1:2"], "given twice"),
        (["a=0:1", "b"], '"b" has no rows given'),
        ([], "no split is given"),
    ],
)
def test_bad_splits_are_refused(numbered, texts, message):
    with pytest.raises(RefusedError, match=message):
        fuel.plan([numbered(100)], texts)


def test_overlaps_are_warned_of_and_gaps_noted(numbered):
    report = fuel.plan([numbered(100)], ["train=0:60", "test=50:90"]).report
    assert report.warnings == ("The splits train and test share 10 rows.",)
    assert "In no split: 10 rows." in report.notes


def test_shares_stop_at_last_index_and_a_copy_leaves_the_original(numbered, tmp_path):
    file, out = numbered(100), tmp_path / "new" / "copy.h5"
    with h5py.File(file, "r+") as made:
        made["images"].attrs["last_index"] = 40
    before = file.read_bytes()
    fuel.run(fuel.plan([file], ["a=0.5", "b=0.5"], out=out))
    assert read_as_fuel_does(out)["b", "label"] == (20, 40)
    assert file.read_bytes() == before


def test_files_are_joined_with_a_split_for_each(numbered, tmp_path):
    sizes = {"train_0.h5": (0, 30), "train_1.h5": (30, 25), "MNIST-Test.h5": (55, 7)}
    files = [numbered(rows, first=first, name=name) for name, (first, rows) in sizes.items()]
    for file in files:
        with h5py.File(file, "r+") as made:
            made.attrs["split"] = made.attrs["origin"] = file.name
    out = tmp_path / "all.h5"
    with pytest.raises(RefusedError, match=r"disagree about .*origin"):
        fuel.plan(files, [], out=out)
    fuel.run(fuel.plan(files, [], out=out, on_conflict=OnConflict.FIRST))
    found = read_as_fuel_does(out)
    assert (found["train", "images"], found["test", "label"]) == ((0, 55), (55, 62))
    [(images, label)] = Batches(out, ["images", "label"], split="test")
    assert images[:, 0, 0].tolist() == label.tolist() == list(range(55, 62))
    with pytest.raises(RefusedError, match="not next to each other"):
        fuel.plan(files, ["a", "b", "a"], out=out, on_conflict=OnConflict.LAST, force=True)
    assert name_from_file(Path("latest.h5")) == "latest"


def test_existing_splits_are_readable_and_kept_unless_replaced(numbered):
    file = numbered(10)
    layout = [("split", "S5"), ("source", "S6"), ("start", "i8"), ("stop", "i8")]
    layout += [("indices", h5py.ref_dtype), ("available", "?"), ("comment", "S4")]
    with h5py.File(file, "r+") as out:
        out["odd"], null = [1, 3, 5], h5py.Reference()
        rows = [("train", name, -1, -1, out["odd"].ref, 1, ".") for name in ("images", "label")]
        rows += [("test", "images", 6, 10, null, 1, "hard"), ("test", "label", 0, 0, null, 0, ".")]
        out.attrs["split"] = np.array(rows, layout)
    assert splits_table(fuel.existing(file)).rows == (
        ("train", "listed in /odd", "3", "images, label", ""),
        ("test", "6:10", "4", "images", "hard"),
    )
    with pytest.raises(RefusedError, match=r"has the splits train .* and test \(6:10\)"):
        fuel.plan([file], ["a=1"])
    fuel.run(fuel.plan([file], ["a=1"], sources=["label"], force=True))
    assert read_as_fuel_does(file) == {("a", "label"): (0, 10)}
