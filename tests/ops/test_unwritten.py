"""What was never written reads the same after an operation, whatever lay in its place."""

import h5py
import numpy as np
import pytest

import h5studio
from h5studio.hdf5.repacking.options import Options
from h5studio.ops import fuel, repack


def shards(folder, unwritten, **options):
    """Compressed chunks that straddle two shards are written twice, which frees dirty space."""
    rng, files, labels = np.random.default_rng(0), [], []
    for at, rows in enumerate((500, 10, 101)):
        files.append(folder / f"{at}.h5")
        with h5py.File(files[-1], "w") as f:
            images = rng.integers(1, 255, (rows, 8, 8), "u1")
            f.create_dataset(
                "images", data=images, chunks=(64, 8, 8), maxshape=(None, 8, 8), compression="gzip"
            )
            label = f.create_dataset("label", (rows,), "u1", **options)
            if at not in unwritten:
                label[:] = 7
            labels.append(label[()])
    return files, np.concatenate(labels).tolist()


@pytest.mark.parametrize("unwritten", [{0}, {1}, {0, 1, 2}])
@pytest.mark.parametrize("chunks", [None, (8,), (10,)])
@pytest.mark.parametrize(("fill", "time"), [(None, "ifset"), (9, "ifset"), (9, "never")])
def test_concatenation(tmp_path, unwritten, chunks, fill, time):
    files, labels = shards(tmp_path, unwritten, chunks=chunks, fillvalue=fill, fill_time=time)
    with h5py.File(h5studio.merge(files, tmp_path / "out.h5", concat=True)) as out:
        assert out["label"][()].tolist() == labels


def test_fuel(tmp_path):
    files, _ = shards(tmp_path, {1})
    fuel.run(fuel.plan(files, [], out=tmp_path / "out.h5"))
    with h5py.File(tmp_path / "out.h5") as out:
        assert out["label"][()].tolist() == [7] * 500 + [0] * 10 + [7] * 101


@pytest.mark.filterwarnings("ignore:.*rows")
def test_each_shard_keeps_its_own_fill_text_and_huge_emptiness_takes_no_room(tmp_path):
    for name in "ab":
        with h5py.File(tmp_path / f"{name}.h5", "w") as f:
            f.create_dataset("text", (2,), h5py.string_dtype(), fillvalue=name)
            f.create_dataset("huge", (10**9,), "u1")
    out = h5studio.merge([tmp_path / "a.h5", tmp_path / "b.h5"], tmp_path / "o.h5", concat=True)
    with h5py.File(out) as f:
        assert f["text"][()].tolist() == [b"a", b"a", b"b", b"b"]
    assert out.stat().st_size < 10**5


@pytest.mark.parametrize("options", [{}, {"chunks": (64,), "fill_time": "never"}])
def test_appending_leaves_the_spare_rows_blank(tmp_path, options):
    with h5py.File(tmp_path / "a.h5", "w", fs_strategy="fsm", fs_persist=True) as f:
        f.create_dataset("label", (500,), "u1", **options).attrs["last_index"] = 0
        f["litter"], f["stop"] = np.full(30_000, 0xA5, "u1"), np.ones(3000)
        del f["litter"]
    with h5studio.Appender(tmp_path / "a.h5", "label") as appender:
        appender.append(np.full(3, 7, "u1"))
    with h5py.File(tmp_path / "a.h5") as f:
        assert f["label"][()].tolist() == [7] * 3 + [0] * 497


@pytest.mark.parametrize("options", [{}, {"fillvalue": 9}, {"fill_time": "never"}])
def test_new_chunks_hold_the_fill_value_around_what_was_written(tmp_path, options):
    images = np.random.default_rng(0).integers(1, 255, (3000, 8, 8), "u1")
    with h5py.File(tmp_path / "a.h5", "w") as f:
        f.create_dataset("a", data=images, chunks=(64, 8, 8), compression="gzip")
        f.create_dataset("label", (3000,), "u1", chunks=(10,), **options)[1500:1510] = 7
    repack.run(repack.plan(tmp_path / "a.h5", tmp_path / "out.h5", Options(chunks="auto")))
    fill = [options.get("fillvalue", 0)]
    with h5py.File(tmp_path / "out.h5") as f:
        assert f["label"].chunks != (10,)
        assert f["label"][()].tolist() == fill * 1500 + [7] * 10 + fill * 1490


def test_an_only_chunk_that_is_never_filled_keeps_its_values(tmp_path):
    a, b, values = tmp_path / "a.h5", tmp_path / "b.h5", np.arange(1.0, 17)
    for file, factor in (a, 1), (b, 3):
        with h5py.File(file, "w", libver="latest") as f:
            f.create_dataset("flat", data=values * factor, fill_time="never")
            x = f.create_dataset("x", data=values * factor, chunks=(16,), fill_time="never")
            f.create_dataset("refs", (1,), h5py.ref_dtype, chunks=(1,), fill_time="never")[0] = (
                x.ref
            )
    repack.run(repack.plan(a, tmp_path / "packed.h5", Options(chunks=(16,))))
    h5studio.average([a, b], tmp_path / "mean.h5")
    for name, factor in ("packed.h5", 1), ("mean.h5", 2):
        with h5py.File(tmp_path / name) as f:
            assert f["flat"][()].tolist() == f["x"][()].tolist() == [*values * factor]
            assert f[f["refs"][0]].name == "/x"


@pytest.mark.parametrize("rows", [16, 300_000])
def test_an_only_chunk_that_is_never_filled_takes_appended_rows(tmp_path, rows):
    with h5py.File(tmp_path / "a.h5", "w", libver="latest") as f:
        f.create_dataset("x", (rows,), "f8", chunks=(rows,), fill_time="never")
        f["x"].attrs["last_index"] = 0
    with h5studio.Appender(tmp_path / "a.h5", "x") as appender:
        appender.append(np.ones(3))
    with h5py.File(tmp_path / "a.h5") as f:
        assert f["x"][:4].tolist() == [1, 1, 1, 0]
