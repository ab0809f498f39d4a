"""Select, judged by NumPy and h5py."""

import h5py
import numpy as np
import pytest

import h5studio
from h5studio.analysis.rows import duplicates
from h5studio.core import regions, row_sets
from h5studio.ops import fuel, select


@pytest.fixture(autouse=True)
def small_blocks(tmp_path, monkeypatch):
    """So that a few rows cross every boundary."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(regions, "BLOCK_BYTES", 600)
    monkeypatch.setattr(row_sets, "_STRIDE", 13)
    monkeypatch.setattr(duplicates, "_BIN_BYTES", 1000)


def write(**datasets):
    with h5py.File("a.h5", "w") as file:
        file.update({name.replace("__", "/"): values for name, values in datasets.items()})


def selected(**options):
    with h5py.File(h5studio.select("a.h5", "out.h5", force=True, **options)) as file:
        found = {}
        file.visititems(lambda n, o: found.update({n: o[()]} if hasattr(o, "shape") else {}))
        return found


@pytest.mark.parametrize("seed", range(8))
def test_random_files(seed, monkeypatch):
    random = np.random.default_rng(seed)
    if seed % 2:
        monkeypatch.setattr(duplicates, "xxh3_64_intdigest", lambda key: len(key) + sum(key) % 3)
    count = int(random.integers(30, 150))
    ragged = np.empty(count, h5py.vlen_dtype("i2"))
    ragged[:] = [np.arange(n, dtype="i2") for n in random.integers(0, 5, count)]
    data = {
        "images": random.choice([0.0, -0.0, np.nan, 1], (count, 2, 2)).astype(">f4"),
        "wide": random.integers(0, 255, (count, 30, 31), "u1"),
        "label": random.integers(0, 5, count),
        "meta/weight": random.random(count),
        "meta/deep/name": np.array([b"n%d" % (n % 40) for n in range(count)], h5py.string_dtype()),
        "ragged": ragged,
        "table": np.array([(n, n / 2) for n in range(count)], "i2,f8"),
    }
    with h5py.File("a.h5", "w") as file:
        for name, values in data.items():
            chunks = tuple(int(random.integers(1, size + 1)) for size in values.shape)
            layout = {"chunks": chunks, "compression": "gzip"} if random.random() < 0.5 else {}
            file.create_dataset(name, data=values, **layout).attrs["unit"] = name
        file["mean"], file["again"] = np.ones(7), file["label"]
        file.attrs["n_examples"] = count
    start, step, key = (
        int(random.integers(10)),
        seed % 3 + 1,
        ("images", "ragged", "name")[seed % 3],
    )
    found = selected(where="label != 3 and weight > 0.2", rows=f"{start}:-2:{step}", unique=key)
    rows = np.arange(count)[start:-2:step]
    rows = rows[(data["label"][rows] != 3) & (data["meta/weight"][rows] > 0.2)]
    texts = [
        str(v if key == "name" else v + 0) for v in data.get(key, data["meta/deep/name"])[rows]
    ]
    rows = rows[np.sort(np.unique(texts, return_index=True)[1])]
    with h5py.File("out.h5") as file:
        for name, values in data.items():
            assert (file[name].dtype, file[name].attrs["unit"]) == (values.dtype, name)
            if values.dtype.hasobject:
                assert [*map(bytes, found[name if name in found else "again"])] == [
                    *map(bytes, values[rows])
                ]
            else:
                assert file[name][()].tobytes() == values[rows].tobytes()
        assert file["again"] == file["label"]
        assert (file["mean"].shape, file.attrs["n_examples"]) == ((7,), len(rows))


def test_spare_rows_along_a_later_axis():
    embeds = np.arange(3 * 20 * 50).reshape(3, 20, 50)
    with h5py.File("a.h5", "w") as file:
        made = file.create_dataset("embeds", data=embeds, maxshape=(3, None, 50), chunks=(2, 3, 50))
        made.attrs["last_index"] = np.int32(12)
        file["meta/label"] = np.arange(20) % 2
    for spare_rows, end in ((False, 12), (True, 20)):
        found = selected(where="label == 1", spare_rows=spare_rows)
        assert np.array_equal(found["embeds"], embeds[:, 1:end:2])
        with h5py.File("out.h5") as file:
            assert file["embeds"].attrs["last_index"] == len(found["meta/label"]) == end // 2
            assert file["embeds"].maxshape == (3, None, 50)


def test_references_regions_and_scales():
    write(x=np.arange(36).reshape(6, 6), label=np.arange(6), columns=np.arange(6))
    with h5py.File("a.h5", "a") as file:
        x = file["x"]
        file["columns"].make_scale()
        x.dims[1].attach_scale(file["columns"])
        owners = [file.create_group(f"g{n}").ref for n in range(6)]
        file.create_dataset("owner", data=owners, dtype=h5py.ref_dtype)
        parts = [x.regionref[n, 1:3] for n in range(6)]
        file.create_dataset("part", data=parts, dtype=h5py.regionref_dtype)
        file.attrs["late"] = x.regionref[2:]
    selected(where="label in (1, 4, 5)")
    with h5py.File("out.h5") as file:
        x = file["x"]
        assert [file[ref].name for ref in file["owner"]] == ["/g1", "/g4", "/g5"]
        assert [x[ref].ravel().tolist() for ref in file["part"]] == [[7, 8], [25, 26], [31, 32]]
        assert x[file.attrs["late"]][:, 0].tolist() == [24, 30]
        assert x.dims[1][0].shape == (6,)


@pytest.mark.parametrize("name", ["offsets", "lengths", "row_ends"])
def test_rows_that_lie_end_to_end(name):
    lengths = np.arange(30) % 4
    rows = [np.full(length, at) for at, length in enumerate(lengths)]

    def column(sizes):
        return {"offsets": np.r_[0, sizes.cumsum()], "lengths": sizes, "row_ends": sizes.cumsum()}[
            name
        ]

    write(tokens=np.concatenate(rows), label=np.arange(30) % 3, **{name: column(lengths)})
    found = selected(where="label == 1")
    assert np.array_equal(found["tokens"], np.concatenate(rows[1::3]))
    assert np.array_equal(found[name], column(lengths[1::3]))


def test_what_only_happens_to_be_as_long():
    names, three = ["a", "b", "c"], np.arange(3)
    write(train__y=three, train__x=np.eye(3), test__y=three, class_names=names, other=three)
    with pytest.raises(h5studio.RefusedError, match="could be any of"):
        selected(where="y > 0")
    with pytest.warns(h5studio.ResultWarning, match="names of classes"):
        found = selected(where="train/y > 0", keep="other")
    assert {name for name, values in found.items() if len(values) == 2} == {"train/y", "train/x"}


def test_columns_named_for_sets_stay_in_step():
    write(train_loss=[3.0, 2, 1], val_loss=[4.0, 3, 2], is_test=[0, 0, 1])
    found = selected(where="train_loss < 3")
    assert (found["val_loss"].tolist(), found["is_test"].tolist()) == ([3, 2], [0, 1])


def test_fuel_splits_are_renumbered():
    write(x=np.arange(20), y=np.arange(20) % 2)
    fuel.run(fuel.plan(["a.h5"], ["train=0:15", "test=15:20"]))
    with h5py.File("a.h5", "a") as file:
        file["listed"] = [2, 3, 17]
        table = file.attrs["split"]
        table["indices"][2:] = file["listed"].ref
        file.attrs["split"] = table
    selected(where="y == 1")
    for split, right in (("train", [*range(1, 15, 2)]), ("test", [3, 17])):
        assert h5studio.Batches("out.h5", "x", split=split)[0].tolist() == right


@pytest.mark.parametrize("options", [{"folds": 3}, {"divide": {"a": 0.7, "b": 0.2, "c": 0.1}}])
def test_dividing(options):
    label = np.random.default_rng(0).choice(3, 200, p=[0.6, 0.3, 0.1])
    write(x=np.arange(200), label=label)

    def dealt(seed):
        files = h5studio.select("a.h5", "o.h5", stratify="label", seed=seed, force=True, **options)
        return [h5studio.Batches(file, "x", batch_size=200)[0].tolist() for file in files]

    sets = dealt(1)
    assert sorted(row for rows in sets for row in rows) == [*range(200)]
    for rows, share in zip(sets, [*options.get("divide", {}).values()] or [1 / 3] * 3, strict=True):
        assert np.abs(np.bincount(label[rows]) - share * np.bincount(label)).max() < 1
        assert abs(len(rows) - 200 * share) <= 1
    assert dealt(1) == sets != dealt(2)


def test_no_row_passes():
    write(x=np.ones((4, 2)), y=np.arange(4))
    with pytest.warns(h5studio.ResultWarning, match="No row passes"):
        assert selected(where="y > 9")["x"].shape == (0, 2)


def test_refusals_write_nothing(tmp_path):
    with h5py.File("far.h5", "w") as file:
        file["z"] = np.arange(4)
    write(y=np.arange(4), short=[1, 2], far=h5py.ExternalLink("far.h5", "/z"))
    for words, options in {
        "nothing says": {},
        "not a range": {"rows": "1:2,3", "keep": "far"},
        "has 2 rows": {"where": "y > short"},
        "another file": {"rows": "1:"},
        "come to 110": {"divide": "a=60%, b=50%"},
        "plain name": {"divide": "../a=60%"},
        "would get none": {"folds": 5, "keep": "far"},
    }.items():
        with pytest.raises(h5studio.RefusedError, match=words):
            selected(**options)
    assert len([*tmp_path.iterdir()]) == 2


def test_the_plan_has_a_line_for_each_dataset(tmp_path):
    write(x=np.ones((4, 2)), mean=np.ones(2))
    (table,) = select.plan(tmp_path / "a.h5", tmp_path / "o.h5", rows="1:").report.tables
    assert table.rows == (("/mean", "2", "2", "copied"), ("/x", "4 × 2", "3 × 2", "rows selected"))


def test_rows_that_lie_in_other_files_are_read_into_the_result():
    with h5py.File("far.h5", "w") as file:
        file["z"] = np.arange(8).reshape(4, 2)
    write(y=np.arange(4))
    with h5py.File("a.h5", "a") as file:
        layout = h5py.VirtualLayout((4, 2), "i8")
        layout[:] = h5py.VirtualSource("far.h5", "z", (4, 2))
        file.create_virtual_dataset("virtual", layout)
        file.create_dataset("raw", data=np.arange(4) + 5, external=[("raw.bin", 0, 32)])
    found = selected(where="y in (1, 3)")
    assert (found["virtual"].tolist(), found["raw"].tolist()) == ([[2, 3], [6, 7]], [6, 8])
    assert np.fromfile("raw.bin", "i8").tolist() == [5, 6, 7, 8]


@pytest.mark.parametrize("dtype", ["?", "i1", ">i4", "u8", "f2", ">f8"])
def test_unique_numbers_keep_the_first_of_each(dtype, monkeypatch):
    monkeypatch.setattr(duplicates, "_BIN_BYTES", 1024)
    values = np.random.default_rng(0).integers(-40, 40, 500).astype(dtype)
    if values.dtype.kind == "f":
        values[:4] = np.nan, -np.nan, 0.0, -0.0
    with h5py.File("numbers.h5", "w") as file:
        file.update(key=values, row=np.arange(500))
    h5studio.select("numbers.h5", "firsts.h5", unique="key")
    with h5py.File("firsts.h5") as file:
        assert file["row"][()].tolist() == sorted(np.unique(values, return_index=True)[1])
