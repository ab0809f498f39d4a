"""Operations on random files give what NumPy gives on their models."""

from dataclasses import replace

import h5py
import numpy as np
import pytest

import h5studio
from h5studio.files.stamps import Stamp
from h5studio.hdf5.repacking.options import Compression, Options
from h5studio.ops import compact, convert, extract, repack
from tests.random_files import NUMBERS, assert_holds, pick, random_columns, seeds, write

pytestmark = pytest.mark.parametrize("seed", seeds(6))
WIDER = {"|u1": "i2", "<i2": ">i4", "<f2": "f4", "<f4": ">f8", "|S5": "S9"}


def assert_links(path, first):
    with h5py.File(path) as file:
        assert file["hard"] == file[first] == file[file.attrs["first"]]
        assert file.get("soft", getlink=True).path == first


@pytest.mark.filterwarnings("ignore::h5studio.ResultWarning")
def test_concatenation(tmp_path, seed):
    rng = np.random.default_rng(seed)
    columns, axis = random_columns(rng), pick(rng, [0, 0, -1])
    files = [tmp_path / f"{at}.h5" for at in range(rng.integers(2, 5))]
    models, rows = [], int(rng.integers(1, 40))
    for file in files:
        spare = 0 if axis else pick(rng, [0, 0, 1, 20])
        rows = rows if axis else pick(rng, [0, 8, 16, int(rng.integers(1, 40))])
        own = [
            replace(one, dtype=np.dtype(WIDER[one.dtype.str]))
            if one.dtype.str in WIDER and rng.random() < 0.2
            else one
            for one in columns
        ]
        model = write(file, own, rng, rows=rows, spare=spare, links=True)
        models.append({path: values[:rows] for path, values in model.items()})
    out = h5studio.merge(files, tmp_path / "out.h5", concat=True, axis=axis)
    assert_holds(out, {at: np.concatenate([one[at] for one in models], axis) for at in models[0]})
    assert_links(out, columns[0].path)


@pytest.mark.filterwarnings("ignore::h5studio.ResultWarning")
def test_region_references_through_concatenation_repack_and_extract(tmp_path, seed):
    rng = np.random.default_rng(seed)
    columns, files = random_columns(rng, 2, NUMBERS), [tmp_path / f"{at}.h5" for at in range(3)]
    expected = []
    for file in files:
        rows = int(rng.integers(2, 40))
        model = write(file, columns, rng, rows=rows, spare=pick(rng, [0, 5]))
        with h5py.File(file, "a") as f:
            picks = f.create_dataset("refs/picks", (len(columns),), h5py.regionref_dtype)
            for at, column in enumerate(columns):
                chosen = np.s_[int(rng.integers(rows)) : rows : pick(rng, [1, 3])]
                picks[at] = f[column.path].regionref[chosen]
                expected.append(model[column.path][chosen].ravel().tolist())
    joined, packed, taken = (tmp_path / f"{name}.h5" for name in ("joined", "packed", "taken"))
    h5studio.merge(files, joined, concat=True, axis=0)
    repack.run(repack.plan(joined, packed, Options(chunks="rows")))
    extract.run(extract.plan(packed, ["/refs/picks"], taken))
    for out in joined, packed, taken:
        with h5py.File(out) as f:
            assert [f[ref][ref].ravel().tolist() for ref in f["refs/picks"]] == expected


def test_union(tmp_path, seed):
    rng = np.random.default_rng(seed)
    first, files = random_columns(rng), [tmp_path / f"{at}.h5" for at in range(2)]
    one = write(files[0], first, rng, spare=seed % 3, links=True)
    two = write(files[1], random_columns(rng, prefix=pick(rng, ["", "other"])), rng)
    side = pick(rng, ["first", "group"])
    out = h5studio.merge(files, tmp_path / "out.h5", case="union", on_conflict=side)
    if side == "group":
        assert_holds(out, {f"{n}{at}": v for n, m in enumerate([one, two]) for at, v in m.items()})
    else:
        assert_holds(out, two | one)
        assert_links(out, first[0].path)


def test_repack(tmp_path, seed):
    rng = np.random.default_rng(seed)
    columns, file, out = random_columns(rng), tmp_path / "in.h5", tmp_path / "out.h5"
    model = write(file, columns, rng, links=True)
    options = Options(
        chunks=pick(rng, [None, "rows", "auto", (3,) * model["/hard"].ndim]),
        compression=pick(rng, [None, *map(Compression, ["none", "gzip", "lzf"])]),
        floats=pick(rng, [None, "float16", "float32"]),  # which hold the models' whole numbers
        growable=pick(rng, [None, True, False]),
    )
    repack.run(repack.plan(file, out, options))
    assert_holds(out, model)
    assert_links(out, columns[0].path)


def test_extract_and_compact(tmp_path, seed):
    rng = np.random.default_rng(seed)
    columns, file, out = random_columns(rng), tmp_path / "in.h5", tmp_path / "out.h5"
    model = write(file, columns, rng, spare=seed % 3, links=True)
    chosen = ["/soft", *(one.path for one in columns if rng.random() < 0.5)]
    extract.run(extract.plan(file, chosen, out))
    assert_holds(out, {path: model[path] for path in chosen})
    compact.compact(file, Stamp.of(file))
    assert_holds(file, model)
    assert_links(file, columns[0].path)


@pytest.mark.filterwarnings("ignore::h5studio.ResultWarning")
def test_convert_and_average(tmp_path, seed):
    rng = np.random.default_rng(seed)
    columns = random_columns(rng, dtypes=[one for one in NUMBERS if one.kind == "f"])
    files = [tmp_path / "a.h5", tmp_path / "b.h5"]
    one, two = (write(file, columns, rng, rows=9) for file in files)
    out = h5studio.average(files, tmp_path / "mean.h5")
    assert_holds(out, {path: (one[path] + two[path]) / 2 for path in one})
    convert.run(convert.plan(files[0], tmp_path / "a.npz"))
    with np.load(tmp_path / "a.npz") as arrays:
        assert {f"/{name}": values.tolist() for name, values in arrays.items()} == {
            path: values.tolist() for path, values in one.items()
        }
