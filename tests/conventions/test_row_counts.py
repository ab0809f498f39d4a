import h5py
import numpy as np
import pytest

import h5studio
from h5studio.ops import append


def shard(path, rows, **attrs):
    with h5py.File(path, "w") as file:
        if rows:
            file.create_dataset("x", data=np.full((rows, 3), rows, "f4"), maxshape=(None, 3))
        else:
            file["x"] = []
        file.attrs.update({"n_examples": rows, "bit_depth": 8, "batch_size": 8} | attrs)
    return path


@pytest.mark.parametrize("lengths", [(8, 8), (8, 5), (8, 0), (0, 8), (0, 3, 0, 5)])
def test_joined_files_count_their_rows(tmp_path, lengths):
    files = [shard(tmp_path / f"{at}.h5", rows, numRows=rows) for at, rows in enumerate(lengths)]
    h5studio.merge(files, tmp_path / "all.h5", case="concat")
    with h5py.File(tmp_path / "all.h5") as out:
        total = sum(lengths)
        expected = {"n_examples": total, "numRows": total, "bit_depth": 8, "batch_size": 8}
        assert dict(out.attrs) == expected
        assert out["x"].dtype == "f4"
        assert out["x"][:, 2].tolist() == [rows for rows in lengths for _ in range(rows)]


def test_appending_counts_on_and_names_what_may_be_a_count(tmp_path):
    file = shard(tmp_path / "a.h5", 8, n_classes=8, n_test=8)
    plan = append.plan(file, {"/x": [shard(tmp_path / "c.h5", 5)]})
    assert "n_classes" in plan.report.warnings[0]
    append.run(plan)
    with h5py.File(file) as out:
        assert out.attrs["n_examples"] == len(out["x"]) == 13
        assert {out.attrs[name] for name in ("bit_depth", "n_classes", "n_test")} == {8}


def test_the_appender_counts_too(tmp_path):
    file = shard(tmp_path / "a.h5", 8)
    with h5studio.Appender(file, "/x") as appender:
        appender.append(np.ones((4, 3), "f4"))
    with h5py.File(file) as out:
        assert out.attrs["n_examples"] == 12


def test_a_selection_counts_its_rows(tmp_path):
    h5studio.select(shard(tmp_path / "a.h5", 8), tmp_path / "b.h5", rows="2:7")
    with h5py.File(tmp_path / "b.h5") as out:
        assert (len(out["x"]), out.attrs["n_examples"], out.attrs["bit_depth"]) == (5, 5, 8)
