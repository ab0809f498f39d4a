from pathlib import Path

import h5py
import numpy as np
import pytest

import h5studio
from h5studio import RefusedError
from h5studio.core import regions
from h5studio.formats.delimited.options import CsvOptions
from h5studio.ops import append
from tests.systems import WINDOWS


@pytest.fixture
def file(tmp_path):
    return tmp_path / "data.h5"


@pytest.fixture
def saved(tmp_path):
    def save(content, name=None):
        path = tmp_path / (name or ("rows.csv" if isinstance(content, str) else "rows.npy"))
        path.write_text(content) if isinstance(content, str) else np.save(path, content)
        return path

    return save


def make(file, *args, **options):
    with h5py.File(file, "a") as out:
        out.create_dataset("x", *args, **options)


def appended(file, *data, **options):
    append.run(append.plan(file, {"x": data}, **options))
    with h5py.File(file) as result:
        return result["x"][()]


def test_several_files_of_one_row_or_many_along_the_growable_axis(file, saved, monkeypatch):
    monkeypatch.setattr(regions, "BLOCK_BYTES", 100)
    values = np.arange(2 * 12 * 3).reshape(2, 12, 3)
    make(file, data=values[:, :1].astype("f2"), maxshape=(2, None, 3))
    many, one = saved(np.asfortranarray(values[:, 1:11]), "many.npy"), saved(values[:, 11])
    assert np.array_equal(appended(file, many, one), values)


def test_a_new_file_from_whole_arrays_or_single_rows(file, saved):
    image = saved(np.ones((4, 5), "u1"))
    assert appended(file, image, image, one_row=True).shape == (2, 4, 5)
    file.unlink()
    assert appended(file, image, image, axis=1).shape == (4, 10)


def test_hdf5_data_is_found_by_name_and_cut_at_last_index(file, tmp_path):
    shard = tmp_path / ("ab.h5" if WINDOWS else "a:b.h5")
    with h5py.File(shard, "w") as out:
        out["x"], out["g/other"] = [1, 2, 0, 0], [7]
        out["x"].attrs["last_index"] = 2
    assert appended(file, shard, f"{shard}:/g/other").tolist() == [1, 2, 7]
    assert appended(file, file).tolist() == [1, 2, 7] * 2
    assert appended(file, Path(f"{shard}:/g/other"))[-2:].tolist() == [7, 7]
    with pytest.raises(RefusedError, match=f"several datasets.*{shard.name}:/NAME"):
        append.plan(file, {"y": [shard]})


@pytest.mark.parametrize(
    ("shape", "dtype", "text", "expected"),
    [
        ((0, 2), "f4", "a;b\n0,1;2\n", np.float32([[0.1, 2]])),
        ((0,), "i8", "9223372036854775807\n1\n", [2**63 - 1, 1]),
        ((0, 1), "u1", "1\n2\n", [[1], [2]]),
        ((0, 2, 2), "u1", "1,2,3,4\n5,6,7,8\n", np.arange(1, 9).reshape(2, 2, 2)),
        ((2, 0), "u1", "1,2\n3,4\n5,6\n", [[1, 3, 5], [2, 4, 6]]),
        ((0,), h5py.string_dtype(), "name\ncat\ndog\n", [b"cat", b"dog"]),
        (
            (0,),
            [("n", "u1"), ("s", "S3")],
            "s,n\ncat,3\n",
            np.array([(3, "cat")], "u1,S3").tolist(),
        ),
    ],
)
def test_each_line_of_csv_is_a_row(file, saved, shape, dtype, text, expected):
    make(file, shape, dtype, maxshape=[size or None for size in shape])
    csv = CsvOptions(header=1) if text[0].isalpha() else CsvOptions(header=0, decimal=".")
    result = appended(file, saved(text), csv=csv).tolist()
    assert result == (expected.tolist() if isinstance(expected, np.ndarray) else expected)


def test_columns_in_another_order_are_matched_by_name(file, saved):
    first, swapped = saved("a,b,c\n1,2,3\n", "1.csv"), saved("C,a,b\n6,4,5\n", "2.csv")
    assert appended(file, first, swapped).tolist() == [[1, 2, 3], [4, 5, 6]]
    assert appended(file, swapped)[2].tolist() == [4, 5, 6]
    [warning] = append.plan(file, {"x": [saved("a,b,z\n1,2,3\n")]}).report.warnings
    assert "(a, b and z) are not the dataset's (a, b and c)" in warning


def test_csv_makes_a_dataset_of_records_and_rounds_only_when_asked(file, saved):
    assert appended(file, saved("name,n\ncat,3\n")).tolist() == [(b"cat", 3)]
    file.unlink()
    make(file, (0,), "u1", maxshape=(None,))
    with pytest.raises(RefusedError, match="line 2"):
        appended(file, saved("1\n2.6\n"))
    assert appended(file, saved("1\n2.6\n"), lossy=True).tolist() == [1, 3]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (np.r_[np.zeros(2**20), 0.5, 0].reshape(-1, 2), "rows.npy: 0.5 would be rounded"),
        (np.zeros((3, 3)), r"Give \(2,\) for one row, or \(N, 2\) for N rows"),
        (np.zeros((10**6, 2), "u1"), r"data.h5: /x: it cannot grow past 600,000 rows"),
        (np.zeros((0, 2)), "no rows"),
        ("1,2,3\n4,5,6\n", "3 columns, and a row of /x has 2 values"),
    ],
)
def test_the_plan_refuses_and_the_file_is_untouched(file, saved, content, message):
    make(file, (0, 2), "u1", maxshape=(600_000, 2))
    before = file.read_bytes(), file.stat().st_mtime_ns
    with pytest.raises(RefusedError, match=message):
        append.plan(file, {"x": [saved(content)]})
    assert (file.read_bytes(), file.stat().st_mtime_ns) == before


def test_datasets_in_step_need_equally_many_rows(file, saved):
    with pytest.raises(RefusedError, match="2 rows for /x and 1 row for /y"):
        append.plan(file, {"x": [saved([1, 2])], "y": [saved([1], "y.npy")]})


def test_a_failure_part_way_appends_nothing(file, saved, tmp_path):
    shard = tmp_path / "shard.h5"
    make(file, data=[1], maxshape=(None,), chunks=(8192,))
    make(shard, data=np.arange(10**6), compression="gzip")
    with h5py.File(shard) as source:
        last = source["x"].id.get_chunk_info(source["x"].id.get_num_chunks() - 1)
    with shard.open("r+b") as raw:
        raw.seek(last.byte_offset)
        raw.write(bytes(9))
    before = file.read_bytes()
    with pytest.raises(h5studio.ReadError, match=r"shard\.h5"):
        appended(file, saved([2]), shard)
    assert file.read_bytes() == before


def test_a_file_changed_after_the_plan_is_left_alone(file, saved):
    for _ in range(2):
        plan = append.plan(file, {"x": [saved([9])]})
        with h5studio.Appender(file, "x") as out:
            out.append(1)
        with pytest.raises(h5studio.Error, match="changed"):
            append.run(plan)
    assert h5studio.Batches(file, "x")[0].tolist() == [1, 1]
