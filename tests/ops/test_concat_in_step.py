import h5py
import numpy as np
import pytest

import h5studio
from h5studio.ops import fuel, merge
from h5studio.ops.merging.records import Case, Choices


def shards(folder, *contents):
    """Each dataset is given as its length, or as its length and its last_index."""
    files = [folder / f"{name}.h5" for name in "abc"[: len(contents)]]
    for number, (file, content) in enumerate(zip(files, contents, strict=True)):
        with h5py.File(file, "w") as h5:
            for path, size in content.items():
                length, *count = np.atleast_1d(size)
                h5[path] = 100 * number + np.arange(length)
                if count:
                    h5[path].attrs["last_index"] = count[0]
    return files


def report(files):
    return merge.plan(files, files[0].with_name("out.h5"), Choices(Case.CONCAT)).report


@pytest.mark.parametrize(("spare_rows", "rows"), [(False, 6), (True, 10)])
def test_one_last_index_serves_the_datasets_beside_it(tmp_path, spare_rows, rows):
    files = shards(tmp_path, *[{"images": (10, 6), "label": 10}] * 2)
    assert "/label (as /images)" in " ".join(report(files).notes)
    h5studio.merge(files, tmp_path / "m.h5", concat=True, spare_rows=spare_rows)
    fuel.run(fuel.plan(files, [], out=tmp_path / "f.h5", spare_rows=spare_rows))
    for name in ("m.h5", "f.h5"):
        with h5py.File(tmp_path / name) as h5:
            expected = [*range(rows), *range(100, 100 + rows)]
            assert h5["images"][:].tolist() == h5["label"][:].tolist() == expected
            assert (h5["images"].attrs["last_index"], dict(h5["label"].attrs)) == (2 * rows, {})


@pytest.mark.parametrize(
    ("contents", "advice"),
    [
        ([{"u": (9, 6), "v": (9, 5)}, {"u": (9, 4), "v": (9, 4)}], "6 rows of /u and 5 of /v"),
        ([{"x": (9, 6), "y": (9, 5)}, {"x": (9, 4), "y": (9, 3)}], "6 rows of /x and 5 of /y"),
        ([{"x": 6, "label": 5}, {"x": 4, "label": 4}], "5 rows of /label and 6 of /x"),
        ([{"u": 3, "v": 3}, {"u": 4}, {"u": 5, "v": 5}], r"b\.h5 has no /v"),
        ([{"g/u": (9, 6), "h/v": 9}] * 2, "give both the same last_index"),
        ([{"u": (9, 6), "v": (9, 5), "w": 9}] * 2, "Give it a last_index of its own"),
    ],
)
def test_rows_that_go_together_are_never_shifted(tmp_path, contents, advice):
    with pytest.raises(h5studio.RefusedError, match=advice):
        report(shards(tmp_path, *contents))


@pytest.mark.parametrize(
    ("contents", "warning"),
    [
        ([{"u": 6, "v": 2}, {"u": 4, "v": 4}], "/u would start at 6, those of /v at 2"),
        ([{"u": (9, 6), "v": (9, 6)}, {"u": (9, 4), "v": (9, 3)}], "/u has 4 rows in use"),
        ([{"u": 3, "v": 3}, {"u": 5, "v": 5}, {"u": 4}], "Not every file has /v"),
        ([{"u": 6, "v": 2}, {"u": 7, "v": 3}], ""),
    ],
)
def test_what_may_be_chance_is_warned_of(tmp_path, contents, warning):
    warnings = report(shards(tmp_path, *contents)).warnings
    assert [warning in text for text in warnings] == [True] * bool(warning)


def test_names_tell_whose_count_applies(tmp_path):
    content = {"x_train": (9, 6), "x_test": (9, 2), "y_train": 9, "y_test": 9}
    (joined,) = report(shards(tmp_path, content, content)).tables
    lengths = {path: text for path, _, text, _ in joined.rows}
    assert (lengths["/y_train"], lengths["/y_test"]) == ("6 + 6", "2 + 2")
