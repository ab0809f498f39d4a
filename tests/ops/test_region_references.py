"""A region reference selects the same values after its target has been joined to others."""

import ctypes

import h5py
import numpy as np
import pytest
from h5py import h5s, h5t

import h5studio
from h5studio.core.errors import RefusedError
from h5studio.hdf5.clone import library

RAGGED = h5t.vlen_create(h5t.STD_REF_DSETREG)
RECORD = np.dtype([("n", "i2"), ("pick", h5py.regionref_dtype)])


def picks_of(x):
    """Slices, points in an order of their own, an irregular shape, all and nothing."""
    spaces = [x.id.get_space() for _ in range(4)]
    spaces[0].select_elements([(3, 1), (0, 2), (1, 1)])
    spaces[1].select_hyperslab((0, 0), (2, 2))
    spaces[1].select_hyperslab((1, 1), (3, 2), op=h5py.h5s.SELECT_OR)
    spaces[2].select_none()
    made = [h5py.h5r.create(x.id, b".", h5py.h5r.DATASET_REGION, space) for space in spaces]
    picks = [x.regionref[1:3, :3], x.regionref[0:4:2, 1:4:2], *made]
    return picks[:-1] if "last_index" in x.attrs else picks


def selected(file, reference):
    dataset = file[reference].id
    space = h5py.h5r.get_region(reference, dataset)
    values = np.zeros(space.get_select_npoints(), "i8")
    dataset.read(h5py.h5s.create_simple(values.shape), space, values)
    return values.tolist()


def ragged_row(dataset):
    """h5py crashes on ragged region references, so they go by way of a plain dataset."""
    row = np.zeros(2, np.uintp)
    library.read_dataset(dataset.id.id, RAGGED.id, 0, 0, 0, row.ctypes.data)
    raw = np.frombuffer(ctypes.string_at(int(row[1]), 12 * int(row[0])), "V12")
    plain = dataset.file.create_dataset(None, raw.shape, h5py.regionref_dtype)
    plain.id.write(h5s.ALL, h5s.ALL, raw, h5t.STD_REF_DSETREG)
    return plain[()]


def shard(folder, name, start, *, dtype="i8", axis=0, spare=0):
    shape = [4, 4]
    shape[axis] += spare
    with h5py.File(folder / f"{name}.h5", "w") as file:
        values = start + np.arange(np.prod(shape)).reshape(shape)
        limits = [None if at == axis else 4 for at in range(2)]
        x = file.create_dataset("x", data=values.astype(dtype), maxshape=limits)
        if spare:
            x.attrs["last_index"] = 4
        picks = np.array(picks_of(x), h5py.regionref_dtype)
        own = file.create_group(name)
        own["picks"], own.attrs["picks"] = picks, picks
        own["records"] = np.array([(1, pick) for pick in picks], RECORD)
        raw = np.zeros(len(picks), "V12")
        own["picks"].id.read(h5s.ALL, h5s.ALL, raw, h5t.STD_REF_DSETREG)
        ragged = h5py.h5d.create(own.id, b"ragged", RAGGED, h5s.create_simple((1,)))
        row = np.array([len(raw), raw.ctypes.data], np.uintp)
        library.write_dataset(ragged.id, RAGGED.id, 0, 0, 0, row.ctypes.data)
        file["picks"] = picks[None] if axis == 0 else picks[:, None]
        return folder / f"{name}.h5", [selected(file, pick) for pick in picks]


@pytest.mark.parametrize(
    ("axis", "spare", "dtype"), [(0, 0, "i8"), (1, 0, "i2"), (0, 3, "i2"), (1, 3, "i8")]
)
def test_every_kind_of_selection_in_every_holder(tmp_path, axis, spare, dtype):
    a, first = shard(tmp_path, "a", 0, axis=axis, spare=spare)
    b, second = shard(tmp_path, "b", 100, axis=axis, spare=spare, dtype=dtype)
    with pytest.warns(UserWarning, match="Not every file has"):
        out = h5studio.merge([a, b], tmp_path / "out.h5", concat=True, axis=axis)
    with h5py.File(out, "r+") as file:
        for at, (name, wanted) in enumerate([("a", first), ("b", second)]):
            own, joined = file[name], file["picks"][()].take(at, axis)
            for picks in own["picks"], own.attrs["picks"], own["records"]["pick"], joined:
                assert [selected(file, pick) for pick in picks] == wanted
            assert [selected(file, pick) for pick in ragged_row(own["ragged"])] == wanted


def pair(folder, add):
    files = [folder / "a.h5", folder / "b.h5"]
    for at, path in enumerate(files):
        with h5py.File(path, "w") as file:
            add(file, file.create_dataset("x", data=100 * at + np.arange(10)), at)
    return files


def test_a_reference_to_spare_rows_is_refused(tmp_path):
    def add(file, x, _):
        x.attrs["last_index"] = 6
        file["picks"] = np.array([x.regionref[4:8]], h5py.regionref_dtype)

    with pytest.raises(RefusedError, match=r"a\.h5: /picks: it refers to spare rows"):
        h5studio.merge(pair(tmp_path, add), tmp_path / "out.h5", concat=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.h5", "b.h5"]


@pytest.mark.parametrize("as_attribute", [True, False])
def test_references_that_read_alike_are_not_taken_for_one(tmp_path, as_attribute):
    def add(file, x, _):
        (file.attrs if as_attribute else file)["roi"] = x.regionref[2:5]

    files = pair(tmp_path, add)
    with pytest.raises(RefusedError, match="roi"):
        h5studio.merge(files, tmp_path / "out.h5", concat=True)
    out = h5studio.merge(files, tmp_path / "out.h5", concat=True, on_conflict="last")
    with h5py.File(out) as file:
        roi = file.attrs["roi"] if as_attribute else file["roi"][()]
        assert selected(file, roi) == [102, 103, 104]


@pytest.mark.filterwarnings("ignore:Not every file has")
@pytest.mark.parametrize("options", [{"concat": True}, {"case": "union", "on_conflict": "first"}])
def test_a_virtual_dataset_never_comes_to_show_another_files_rows(tmp_path, options):
    def add(file, x, at):
        if at:
            layout = h5py.VirtualLayout((3,), "i8")
            layout[:] = h5py.VirtualSource(".", "x", (10,))[2:5]
            file.create_virtual_dataset("view", layout)

    with pytest.raises(RefusedError, match=r"b\.h5: /view: .* other values"):
        h5studio.merge(pair(tmp_path, add), tmp_path / "out.h5", **options)


@pytest.mark.filterwarnings("ignore:Not every file has")
def test_a_dataset_is_joined_under_a_name_that_only_one_file_has(tmp_path):
    def add(file, x, at):
        if not at:
            file["alias"] = x

    out = h5studio.merge(pair(tmp_path, add), tmp_path / "out.h5", concat=True)
    with h5py.File(out) as file:
        assert file["x"][()].tolist() == [*range(10), *range(100, 110)]
