import tracemalloc
from functools import partial

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import h5studio
from h5studio import RefusedError
from h5studio.hdf5.repacking import rechunking as repack_values
from h5studio.hdf5.repacking.options import COMPRESSIONS, Compression, Options, parse_chunks
from h5studio.ops import repack
from tests.hdf5.checker import losses
from tests.systems import needs_limits


@pytest.fixture
def file(tmp_path):
    return tmp_path / "in.h5"


def repacked(file, **options):
    out = file.with_name("out.h5")
    outcome = repack.run(repack.plan(file, out, Options(**options), force=True))
    return h5py.File(out), outcome.report


edges = st.tuples(st.integers(1, 9), st.integers(1, 9), st.integers(1, 9))


@given(edges, edges, edges, st.integers(0, 99), st.sampled_from(["earliest", "latest"]))
def test_any_grid_to_any_other_keeps_values_and_holes(tmp_path_factory, shape, old, new, seed, ver):
    file, chance = tmp_path_factory.mktemp("grid") / "in.h5", np.random.default_rng(seed)
    expected, written = np.full(shape, -1, ">i2"), np.zeros(shape, bool)
    old, limits = (min(old[0], shape[0]), old[1], min(old[2], shape[2])), (shape[0], None, shape[2])
    with h5py.File(file, "w", libver=ver) as out:
        dataset = out.create_dataset("x", shape, ">i2", chunks=old, maxshape=limits, fillvalue=-1)
        for where in dataset.iter_chunks():
            if chance.random() < 0.4 or seed % 4 == 0:
                dataset[where] = expected[where] = chance.integers(0, 99, expected[where].shape)
                written[where] = True
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(repack_values.regions, "BLOCK_BYTES", 64)
        patch.setattr(repack_values, "_MOST_BLOCK_BYTES", 200)
        result, _ = repacked(file, chunks=new, compression=Compression("lzf"))
    with result:
        copy = result["x"]
        assert copy.chunks == (min(new[0], shape[0]), new[1], min(new[2], shape[2]))
        assert (copy.dtype, copy.maxshape, copy.fillvalue) == (">i2", limits, -1)
        assert np.array_equal(copy[()], expected)
        assert copy.id.get_num_chunks() == sum(written[at].any() for at in copy.iter_chunks())


def test_a_huge_sparse_dataset_takes_no_time_or_room(file):
    with h5py.File(file, "w") as out:
        out.create_dataset("x", (10**12, 8), "f4", chunks=(1000, 8))[10**11] = 3
    result, _ = repacked(file, chunks="rows", compression=Compression("gzip"), floats="float16")
    with result:
        assert result["x"][10**11].tolist() == [3] * 8
        assert result["x"].id.get_num_chunks() == 1


def test_large_chunks_are_held_one_at_a_time(file):
    with h5py.File(file, "w") as out:
        shape = (4, 8, 512, 512)
        out.create_dataset(
            "x", data=np.ones(shape, "f2"), chunks=(4, 4, 512, 512), compression="lzf"
        )
    plan = repack.plan(file, file.with_name("out.h5"), Options(chunks="auto"))
    tracemalloc.start()
    try:
        repack.run(plan)
        assert tracemalloc.get_traced_memory()[1] < 1.7 * (8 << 20)
    finally:
        tracemalloc.stop()
    with h5py.File(plan.outputs[0]) as result:
        assert (result["x"].chunks, result["x"].compression) == ((1, 2, 512, 512), "lzf")
        assert (result["x"][3] == 1).all()


@pytest.mark.parametrize("name", COMPRESSIONS)
def test_each_compression_and_its_estimate(file, name):
    values = (np.random.default_rng(0).integers(0, 16, (3000, 100)) * 3).astype("i4")
    with h5py.File(file, "w") as out:
        out.create_dataset("x", data=values, compression="lzf", fletcher32=True)
    options = Options(chunks="rows", compression=Compression(name))
    plan = repack.plan(file, file.with_name("out.h5"), options, compare=True)
    repack.run(plan)
    trials = {row[0]: float(row[2].removesuffix("x")) for row in plan.report.tables[1].rows}
    assert list(trials) == list(COMPRESSIONS)
    with h5py.File(plan.outputs[0]) as result:
        assert np.array_equal(result["x"], values)
        assert result["x"].fletcher32
        ratio = values.nbytes / result["x"].id.get_storage_size()
    assert ratio == pytest.approx(trials[name], rel=0.1)
    assert (ratio > 2) == (name != "none")
    assert any("plug-in" in note for note in plan.report.notes) == (
        name in ("lz4", "zstd", "blosc")
    )


def test_narrowing_rounds_to_nearest_and_says_what_it_cost(file):
    values = np.array([1 + 2**-11 + 2**-30, 1e-9, 0, np.inf, np.nan, 65504])
    with h5py.File(file, "w") as out:
        out["x"], out["one"], out["n"], out["c"] = values.astype(">f8"), 0.25, [2**40], [1j]
    result, report = repacked(file, floats="float16")
    with result:
        assert [result[name].dtype for name in ("x", "one", "n", "c")] == [">f2", "f2", "i8", "c16"]
        np.testing.assert_array_equal(result["x"], [1 + 2**-10, 0, 0, np.inf, np.nan, 65504])
        assert result["one"][()] == 0.25
    assert dict(report.facts)["Largest rounding error"] == "0.000488"
    assert report.warnings[0].startswith("1 of 6 values other than zero were too small")


@pytest.mark.parametrize("place", [None, 0, 2_999_999])
def test_overflow_is_refused_wherever_it_lies(file, place):
    with h5py.File(file, "w") as out:
        dataset = out.create_dataset("x", (3_000_000,), "f4", fillvalue=7e4 * (place is None))
        dataset[place or 0] = 7e4 * (place is not None)
    what = "the fill value" if place is None else "the value"
    with pytest.raises(RefusedError, match=f"/x: {what} 70000.0 does not fit float16"):
        repacked(file, floats="float16")
    assert list(file.parent.iterdir()) == [file]


def test_growth_is_switched_on_and_off_for_chosen_datasets(file):
    with h5py.File(file, "w") as out:
        out["g/x"], out["y"], out["g/empty"] = np.ones((3, 4)), [1, 2], np.ones((2, 0))
        out["alias"] = out["g/x"]
    with repacked(file, growable=True, axis=-1, only=("g",))[0] as result:
        assert result["alias"] == result["g/x"]
        assert [result[n].maxshape for n in ("g/x", "y", "g/empty")] == [(3, None), (2,), (2, None)]
    file.with_name("out.h5").replace(file)
    with h5studio.Appender(file, "g/x") as out:
        out.append([5, 5, 5])
    with repacked(file, growable=False)[0] as result:
        assert result["g/x"].maxshape == (3, 5)
        assert result["g/x"][0].tolist() == [1, 1, 1, 1, 5]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chunks": (1, 2, 3)}, "3 axes, and no dataset does"),
        ({"chunks": (2, 10**10)}, "would be 160 GB"),
        ({"growable": False}, "would lose its meaning"),
        ({"growable": True, "axis": 0}, "would lose its meaning"),
        ({"chunks": "rows", "axis": 2}, "no dataset has an axis 2"),
        ({"axis": 1}, "nothing uses it"),
        ({"only": ("y",)}, "no such object"),
        ({"floats": "int8"}, "not a float type"),
    ],
)
def test_refusals(file, options, message):
    with h5py.File(file, "w") as out:
        out.create_dataset("x", (2, 4), "f8", maxshape=(2, None)).attrs["last_index"] = 1
    with pytest.raises(h5studio.Error, match=message):
        repacked(file, **options)


def test_what_cannot_be_recoded_is_copied_and_named(file):
    with h5py.File(file, "w") as out:
        h5py.h5d.create(out.id, b"time", h5py.h5t.UNIX_D32BE, h5py.h5s.create_simple((3,)))
        out.create_virtual_dataset("virtual", h5py.VirtualLayout((2,), "i8"))
        out["text"] = ["a", "b"]
    plan = repack.plan(file, file.with_name("out.h5"), Options(compression=Compression("gzip")))
    repack.run(plan)
    assert not losses(file, plan.outputs[0])
    assert all(f": /{name}." in "".join(plan.report.notes) for name in ("time", "virtual", "text"))


@needs_limits
def test_a_full_disk_leaves_nothing(file, cli):
    import resource

    with h5py.File(file, "w") as out:
        out["x"] = np.arange(500_000)
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (1_500_000, 1_500_000))
    done = cli("repack", file, "-o", file.with_name("out.h5"), "--chunks", "rows", preexec_fn=limit)
    assert (done.returncode, "Free some space" in done.stderr) == (2, True)
    assert list(file.parent.iterdir()) == [file]


def test_the_input_is_never_the_output(file):
    h5py.File(file, "w").close()
    with pytest.raises(h5studio.WriteError, match="replace an input"):
        repack.plan(file, file, Options(), force=True)


@pytest.mark.parametrize("text", ["500,28", " (500, 28) ", "500 x 28", "[5_00×28,]"])
def test_chunk_shapes_as_people_type_them(text):
    assert parse_chunks(text) == (500, 28)


@pytest.mark.parametrize("text", ["", "0,1", "-1", "1.5", "row", "1,000"])
def test_what_is_no_chunk_shape(text):
    with pytest.raises(RefusedError, match="not a chunk shape"):
        parse_chunks(text)


def test_compression_levels():
    assert Compression.parse(" GZIP=9") == Compression("gzip", 9)
    for text in ("gzip:0", "lzf:1", "rar"):
        with pytest.raises(RefusedError):
            Compression.parse(text)


def test_all_else_is_kept_in_the_awkward_files(awkward, tmp_path):
    options = Options(chunks="rows", compression=Compression("gzip"))
    for file in sorted(awkward.glob("*.h5"), key=lambda file: -len(file.suffixes)):
        if file.name != "deep_and_wide.h5":
            plan = repack.plan(file, tmp_path / file.name, options, compare=True, force=True)
            repack.run(plan)
            lost = losses(file, plan.outputs[0], storage=False)
            assert not lost, file.name


def test_a_marker_of_missing_values_is_not_rounded(file):
    with h5py.File(file, "w") as out:
        out["x"] = [1.0, -9999.0]
        out["x"].attrs.update({"_FillValue": np.nan, "missing_value": -9999})
    with pytest.raises(RefusedError, match="missing values as -9999, which float16"):
        repacked(file, floats="float16")
    with repacked(file, floats="float32")[0] as copy:
        assert copy["x"][1] == -9999


def test_the_plan_shows_that_a_lossy_filter_is_left_off(file):
    with h5py.File(file, "w") as out:
        out.create_dataset("x", data=np.arange(8.0) / 3, scaleoffset=2, compression="lzf")
    plan = repack.plan(file, file.with_name("out.h5"), Options(chunks=(2,)))
    assert "scale-offset, lzf → lzf" in plan.report.tables[0].rows[0]
    with h5py.File(repack.run(plan).outputs[0]) as result:
        assert (result["x"].scaleoffset, result["x"].compression) == (None, "lzf")
