"""Each refusal and rounding at its very edge, through the functions that users call."""

import csv
import os
import platform
import shutil
import zlib

import h5py
import numpy as np
import pytest
import xxhash
from safetensors.numpy import save_file

import h5studio
from tests.samples import DEMO
from tests.systems import needs_replacing

NO_SUCH_PROCESS = 999_999_999


def saved(file, **datasets):
    with h5py.File(file, "w") as out:
        out.update(datasets)
    return file


def stored(file, path):
    with h5py.File(file) as opened:
        return opened[path][()]


def read(file, path):
    with h5studio.open(file) as source:
        return source.read(path)


def flip(file, offset):
    content = bytearray(file.read_bytes())
    content[offset] ^= 1
    file.write_bytes(content)


def checksum(text):
    return f"{zlib.crc32(os.fsencode(text)):08x}"


@needs_replacing
def test_an_input_replaced_by_one_of_its_size_and_date_is_noticed(tmp_path):
    file, source = saved(tmp_path / "a.h5", x=1), saved(tmp_path / "source.h5", y=[1, 2])
    other, state = saved(tmp_path / "other.h5", y=[3, 4]), source.stat()
    os.utime(other, ns=(state.st_atime_ns, state.st_mtime_ns))
    before = file.read_bytes()
    with pytest.raises(h5studio.Error, match="changed"), h5studio.edit(file) as edited:
        edited.copy("/y", "/y", file=source)
        os.replace(other, source)
    assert file.read_bytes() == before


def test_a_temporary_file_of_another_computer_is_not_cleared_away(tmp_path):
    ours, theirs = (
        tmp_path / f".h5studio-{checksum(host)}-{NO_SUCH_PROCESS}-00000000.partial"
        for host in (platform.node(), f"not {platform.node()}")
    )
    ours.touch()
    theirs.touch()
    h5studio.split(DEMO / "shared_fold0.h5", parts=2, out_dir=tmp_path)
    assert (ours.exists(), theirs.exists()) == (False, True)


def test_a_writer_on_another_computer_keeps_its_lock(tmp_path, monkeypatch):
    def unsupported(*_, **__):
        raise OSError("this file system has no locks")

    file, host = saved(tmp_path / "a.h5", x=1), checksum(f"not {platform.node()}")
    lock = tmp_path / f".h5studio-{checksum('a.h5')}-{host}-{NO_SUCH_PROCESS}-00000000.lock"
    lock.touch()
    monkeypatch.setattr("h5studio.files.locks._lock", unsupported)
    with pytest.raises(h5studio.WriteError, match=lock.name), h5studio.edit(file) as edited:
        edited.set_attr("/", "note", 1)
    assert lock.exists()


def test_force_keeps_a_part_of_another_file_with_the_same_stem(tmp_path):
    for name in "model.h5", "model.hdf5":
        shutil.copy(DEMO / "shared_fold0.h5", tmp_path / name)
    first = h5studio.split(tmp_path / "model.h5", parts=3, out_dir=tmp_path / "parts")
    moved = first[0].rename(tmp_path / "kept")
    second = h5studio.split(tmp_path / "model.hdf5", parts=2, out_dir=tmp_path / "parts")
    theirs = moved.rename(second[0].with_name(second[0].name.replace("of02", "of03")))
    h5studio.split(tmp_path / "model.hdf5", parts=2, out_dir=tmp_path / "parts", force=True)
    assert theirs.exists()


@pytest.fixture
def parts(tmp_path):
    return h5studio.split(DEMO / "shared_fold0.h5", parts=2, out_dir=tmp_path / "parts")


def test_a_part_changed_along_with_its_own_checksums_is_refused(parts, tmp_path):
    content = bytearray(parts[0].read_bytes())
    content[len(content) // 2] ^= 1
    content[176:192] = xxhash.xxh3_128_digest(content[200:])
    content[192:200] = xxhash.xxh3_64_digest(content[:192])
    parts[0].write_bytes(content)
    with pytest.raises(h5studio.ReadError, match="not those that Split recorded"):
        h5studio.merge(parts, tmp_path / "out.h5")


def test_a_part_with_a_byte_too_many_is_told_by_its_size(parts, tmp_path):
    content = parts[1].read_bytes()
    parts[1].write_bytes(content + b"\n")
    with pytest.raises(h5studio.ReadError, match=f"bytes instead of {len(content):,}"):
        h5studio.merge(parts, tmp_path / "out.h5")


def test_a_tensor_that_is_one_byte_short_is_listed_as_damaged(tmp_path):
    file = tmp_path / "a.safetensors"
    save_file({"w": np.ones(2, "u1")}, file)
    os.truncate(file, file.stat().st_size - 1)
    with h5studio.open(file) as source:
        [tensor] = [node for node in source.walk() if node.path == "/w"]
    assert "ends too early" in tensor.problem


def test_a_file_written_over_while_it_is_open_is_not_read(tmp_path):
    file = tmp_path / "a.safetensors"
    save_file({"a": np.zeros(4), "b": np.ones(4)}, file)
    os.utime(file, (0, 0))
    with h5studio.open(file) as source:
        save_file({"b": np.ones(4), "c": np.zeros(4)}, file)
        with pytest.raises(h5studio.ReadError, match="has changed"):
            source.read("/b")


def test_a_tensor_of_exactly_4_mib_is_checked_by_any_read(tmp_path):
    file = tmp_path / "a.npz"
    np.savez(file, w=np.zeros(4 << 20, "u1"))
    flip(file, 3 << 20)
    with h5studio.open(file) as source, pytest.raises(h5studio.ReadError, match="checksum"):
        source.read("/w", 0)


def test_a_larger_one_is_checked_by_the_read_that_completes_it(tmp_path):
    file = tmp_path / "a.npz"
    np.savez(file, w=np.zeros(5 << 20, "u1"))
    flip(file, 3 << 20)
    with pytest.raises(h5studio.ReadError, match="checksum"):
        read(file, "/w")


@pytest.mark.parametrize(
    ("value", "problem"),
    [("1e-400", "would become 0"), (2**53 + 1, "would be rounded")],
)
def test_a_value_that_float64_would_change_is_refused(tmp_path, value, problem):
    file = saved(tmp_path / "a.h5", x=np.ones(1))
    with h5studio.edit(file) as edited, pytest.raises(h5studio.RefusedError, match=problem):
        edited.set_values("/x", 0, value)


def folds(folder, kernels):
    return [
        saved(folder / f"{number}.h5", **{"dense/kernel": kernel})
        for number, kernel in enumerate(kernels)
    ]


def test_a_median_keeps_every_bit_of_float64(tmp_path):
    kernels = [np.full((2, 2), 1 + step * 2.0**-40) for step in (3, 1, 2)]
    out = h5studio.average(folds(tmp_path, kernels), tmp_path / "out.h5", method="median")
    assert np.array_equal(stored(out, "dense/kernel"), np.median(kernels, axis=0))


def test_a_median_of_many_folds_does_not_hide_a_nan(tmp_path):
    kernels = np.ones((17, 2, 2), "f4")
    kernels[5, 0, 1] = np.nan
    with pytest.warns(h5studio.ResultWarning):
        out = h5studio.average(folds(tmp_path, kernels), tmp_path / "out.h5", method="median")
    assert np.isnan(stored(out, "dense/kernel")).tolist() == [[False, True], [False, False]]


@pytest.mark.parametrize(
    ("second", "problem"),
    [
        ({"dense/kernel": np.ones((2, 2)), "dense/bias": np.ones(2)}, "no counterpart"),
        ({"dense/kernel": np.ones((2, 2), "i8")}, "has the type int64"),
    ],
)
def test_a_later_fold_with_more_or_other_tensors_is_refused(tmp_path, second, problem):
    files = [*folds(tmp_path, [np.ones((2, 2))]), saved(tmp_path / "b.h5", **second)]
    with pytest.raises(h5studio.RefusedError, match=problem):
        h5studio.average(files, tmp_path / "out.h5")


def test_a_formula_behind_white_space_is_exported_as_text(tmp_path, cli):
    file = saved(tmp_path / "a.h5", text=[" =1+1", "\u00a0@SUM(A1)", " plain"])
    cli("export", file, "/text", "-o", tmp_path / "a.csv", check=True)
    with open(tmp_path / "a.csv", encoding="utf-8-sig", newline="") as stream:
        assert [*csv.reader(stream)][1:] == [["' =1+1"], ["'\u00a0@SUM(A1)"], [" plain"]]


def test_batches_do_not_take_a_longer_file_of_the_same_name_for_an_append(tmp_path):
    file = saved(tmp_path / "a.h5", x=np.arange(10))
    batches = h5studio.Batches(file, "x")
    os.replace(saved(tmp_path / "b.h5", x=np.arange(20)), file)
    with pytest.raises(h5studio.ReadError, match="was replaced"):
        list(batches)
