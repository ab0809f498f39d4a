"""netCDF4 and xarray judge what is read and written."""

import json
import shutil
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray

import h5studio
from h5studio.analysis import stats
from h5studio.analysis.checking import check
from h5studio.analysis.showing import show
from h5studio.conventions.decoded import decoded
from h5studio.conventions.table import labelled_axes
from h5studio.core.errors import RefusedError
from h5studio.hdf5.repacking.options import Options
from h5studio.ops import append, convert, export, extract, repack

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:(netCDF4|xarray|tests)")
SAMPLES = Path(__file__).parent / "cf"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text())


@pytest.fixture(autouse=True)
def _samples(tmp_path, monkeypatch):
    shutil.copytree(SAMPLES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def theirs(file, name):
    with netCDF4.Dataset(file) as nc:
        return np.ma.filled(nc[name][:].astype(float), np.nan)


def assert_joined(out, files):
    for name in ("tas", "time", "time_bnds"):
        values = []
        for file in (out, *files):
            times = xarray.coders.CFDatetimeCoder(use_cftime=True)
            with xarray.open_dataset(file, decode_times=times) as opened:
                values.append(opened[name].values)
        np.testing.assert_array_equal(values[0], np.concatenate(values[1:]))
    netCDF4.Dataset(out, "a").close()


def random_file(file, seed, *, rows=5):
    rng = np.random.default_rng(seed)
    kind, unit = rng.choice(["i2", "i4", "u2", "f4", "f8"]), rng.choice(["days", "hours"])
    with netCDF4.Dataset(file, "w") as nc:
        for name, size in {"x": 3, "time": None, "ends": 2}.items():
            nc.createDimension(name, size)
        time = nc.createVariable("time", rng.choice(["i4", "f8"]), ("time",))
        epoch = f"{unit} since {1900 + seed}-01-01"
        time.setncatts({"units": epoch, "calendar": "360_day", "bounds": "time_bnds"})
        time[:] = np.arange(rows) * 3
        nc.createVariable("time_bnds", "f8", ("time", "ends"))[:] = time[:][:, None] + [0, 3]
        fill = rng.choice([None, 9999])
        tas = nc.createVariable("tas", kind, ("time", "x"), fill_value=fill)
        if kind[0] != "f":
            tas.setncatts({"scale_factor": rng.uniform(0.05, 1), "add_offset": rng.uniform(0, 9)})
        gone = rng.random((rows, 3)) < 0.2 * bool(fill)
        tas[:] = np.ma.array(rng.uniform(10, 300, (rows, 3)), mask=gone)
    return file


@pytest.mark.parametrize("key", [key for key in EXPECTED if "time" not in key])
def test_the_samples_have_their_physical_figures(key):
    file, path = key.split(":")
    with h5studio.open(file) as source:
        found = stats.summarize(decoded(source), path)
    assert {name: getattr(found, name) for name in EXPECTED[key]} == pytest.approx(EXPECTED[key])


@pytest.mark.parametrize("seed", range(6))
def test_random_files_read_as_netcdf4_reads_them(seed):
    file = random_file("a.nc", seed, rows=30_000)
    right = theirs(file, "tas")
    with h5studio.open(file) as source:
        np.testing.assert_array_equal(source.read("/tas", decode=True), right)
        found = stats.summarize(decoded(source), "/tas", robust=seed % 2)
    assert (found.missing, found.nan) == (np.isnan(right).sum(), 0)
    assert (found.mean, found.std) == pytest.approx((np.nanmean(right), np.nanstd(right)))


def test_dates_axes_and_export():
    with h5studio.open("packed.nc") as source:
        shown = show(decoded(source), "/time", None, as_json=True)
        assert [axis.label for axis in labelled_axes(source, "/tas")] == ["time", "lat", "lon"]
        assert source.read("/tas").dtype == np.int16
    assert shown.json["dates"] == EXPECTED["packed.nc:/time"]
    export.run(export.plan("packed.nc", "/tas", "tas.npy"))
    np.testing.assert_array_equal(np.load("tas.npy"), theirs("packed.nc", "tas"))


def test_commands_leave_out_dimensions_and_missing_values(cli):
    found = json.loads(cli("stats", "gaps.nc", "--json").stdout)
    assert {each["path"]: each["missing"] for each in found["datasets"]} == {"/rain": 4, "/snow": 4}
    raw = json.loads(cli("stats", "gaps.nc", "/snow", "--raw", "--json").stdout)
    assert raw["datasets"][0]["min"] == -9999
    with h5studio.open("gaps.nc") as source:
        assert not check(source).findings


def test_characters_and_a_malformed_scale():
    with netCDF4.Dataset("packed.nc", "a") as nc:
        nc["tas"].scale_factor = "a quarter"
        nc.createDimension("letters", 4)
        nc.createVariable("name", "S1", ("bnds", "letters"))[:] = [[*"Oslo"], [*"Rom", ""]]
    with h5studio.open("packed.nc") as source:
        assert source.read("/name", decode=True).tolist() == ["Oslo", "Rom"]
        assert source.read("/tas", decode=True).dtype == np.int16
        assert "scale_factor" in show(decoded(source), "/tas", None, as_json=True).notes[-1]


@pytest.mark.parametrize("other", ["next.nc", "other_epoch.nc", "other_packing.nc"])
def test_samples_join_and_append(other):
    h5studio.merge(["first.nc", other], "out.nc", concat=True)
    assert_joined("out.nc", ["first.nc", other])
    assert theirs("out.nc", "land").shape == (3, 4)
    shutil.copy("first.nc", "grown.nc")
    append.run(append.plan("grown.nc", {path: [other] for path in ("tas", "time", "time_bnds")}))
    assert_joined("grown.nc", ["first.nc", other])


@pytest.mark.parametrize("seed", range(0, 24, 3))
def test_random_files_join(seed):
    files = [random_file(f"{at}.nc", seed + at) for at in range(3)]
    h5studio.merge(files, "out.nc", concat=True)
    assert_joined("out.nc", files)


def test_what_would_spoil_a_file_is_refused():
    before = Path("first.nc").read_bytes()
    with pytest.raises(RefusedError, match="W m-2"):
        append.plan("first.nc", {path: ["other_quantity.nc"] for path in ("tas", "time")})
    with pytest.raises(RefusedError, match="no time"):
        append.plan("first.nc", {"tas": ["next.nc"]})
    with pytest.raises(RefusedError, match="W m-2"):
        h5studio.merge(["first.nc", "other_quantity.nc"], "o.nc", concat=True, on_conflict="first")
    with pytest.warns(h5studio.ResultWarning, match="/time runs backwards"):
        h5studio.merge(["first.nc", "overlap.nc"], "out.nc", concat=True)
    assert Path("first.nc").read_bytes() == before


def test_repack_and_extract():
    repack.run(repack.plan("gaps.nc", "narrow.nc", Options(floats="float32")))
    with netCDF4.Dataset("narrow.nc") as nc:
        assert nc["snow"].valid_min.dtype == nc["snow"].getncattr("_FillValue").dtype == "f4"
    np.testing.assert_allclose(theirs("narrow.nc", "snow"), theirs("gaps.nc", "snow"), 1e-6)
    extract.run(extract.plan(Path("first.nc"), ["/tas"], Path("tas.nc")))
    assert_joined("tas.nc", ["first.nc"])


def test_edits_are_stored_encoded():
    with h5studio.edit("packed.nc") as file:
        file.set_values("/tas", (0, 0, slice(2)), [300.25, np.nan], decode=True)
        file.create_group("/notes")
        with pytest.raises(RefusedError, match="does not fit"):
            file.set_values("/tas", 0, 1e6, decode=True)
        with pytest.raises(RefusedError, match="lose its dimension"):
            file.delete("/lat")
    np.testing.assert_array_equal(theirs("packed.nc", "tas")[0, 0, :2], [300.25, np.nan])
    netCDF4.Dataset("packed.nc", "a").close()


def timed(file, start, step, name="t"):
    """As xarray stores times: whole numbers, in units and from an epoch of its own choosing."""
    steps = np.arange(3) * np.timedelta64(*step)
    times = (np.datetime64(start, "ns") + steps).astype("M8[ns]")
    seen = np.where([True, False, True], times, np.datetime64("NaT"))
    values = {name: np.arange(3.0), "lag": steps.astype("m8[ns]"), "seen": seen}
    data = xarray.Dataset({key: ("time", each) for key, each in values.items()}, {"time": times})
    data.to_netcdf(file)
    return data


@pytest.mark.parametrize(
    ("first", "second"),
    [((1, "D"), (1, "h")), ((6, "h"), (20, "m")), ((1001, "ns"), (7, "ns")), ((1, "D"), (3, "us"))],
)
def test_joined_times_are_exact(first, second):
    parts = [timed("a.nc", "2020-01-01", first), timed("b.nc", "2021-05-01T03:20:07", second)]
    h5studio.merge(["a.nc", "b.nc"], "out.nc", concat=True)
    found = xarray.load_dataset("out.nc", decode_timedelta=True)
    xarray.testing.assert_equal(found, xarray.concat(parts, "time"))


def test_a_union_gives_no_variable_the_dates_of_another():
    parts = [timed("a.nc", "2020-01-01", (1, "D")), timed("b.nc", "2020-01-01", (1, "D"), "u")]
    h5studio.merge(["a.nc", "b.nc"], "out.nc")
    xarray.testing.assert_equal(xarray.load_dataset("out.nc").u, parts[1].u)
    timed("c.nc", "2030-01-01", (1, "D"), "u")
    with pytest.raises(RefusedError, match="cannot share it"):
        h5studio.merge(["a.nc", "c.nc"], "other.nc", on_conflict="first")


def test_the_appender_packs_floats_and_names_only_records():
    before = theirs("first.nc", "tas")
    with h5studio.open("first.nc") as source:
        stored = source.read("/tas", 0)
    with h5studio.Appender("first.nc", ["tas", "time", "time_bnds"]) as out:  # with no warning
        out.append_row(before[0], 3, [3, 4])
        out.append_row(stored, 4, [4, 5])
        with pytest.raises(RefusedError, match="unclear"):
            out.append_row(np.full((3, 4), 280), 5, [5, 6])
    np.testing.assert_array_equal(theirs("first.nc", "tas"), [*before, before[0], before[0]])
    with pytest.warns(h5studio.ResultWarning, match="/time_bnds has"):
        h5studio.Appender("first.nc", ["tas", "time"]).close()


def test_csv_has_dates_and_npz_warns_of_stored_values():
    export.run(export.plan("packed.nc", "/time", "time.csv"))
    assert Path("time.csv").read_text().split()[1:] == EXPECTED["packed.nc:/time"]
    export.run(export.plan("packed.nc", "/time", "raw.csv", raw=True))
    assert np.loadtxt("raw.csv").tolist() == [57, 58, 59, 60]
    (warning,) = convert.plan("packed.nc", "out.npz").report.warnings
    assert "as stored" in warning and "/tas" in warning


def records(file, names=("a", "b")):
    with netCDF4.Dataset(file, "w") as nc:
        nc.createDimension("record", None)
        nc.createVariable("full", "f8", ("record",))[:] = np.arange(6)
        nc.createVariable("short", "i2", ("record",))[:3] = [10, 11, 12]
        kind = nc.createEnumType("u1", "kinds", {name: at for at, name in enumerate(names)})
        nc.createVariable("kind", kind, ("record",), fill_value=0)[:] = np.ones(6, "u1")
    return file


def test_a_variable_that_was_not_written_to_the_end_is_selected_in_step():
    h5studio.select(records("a.nc"), "out.nc", where="full != 1 and full != 4")
    assert theirs("out.nc", "full").tolist() == [0, 2, 3, 5]
    np.testing.assert_array_equal(theirs("out.nc", "short"), [10, 12, np.nan, np.nan])
    with pytest.raises(RefusedError, match="would keep its records"):
        h5studio.select("a.nc", "other.nc", where="short > 10")


def test_other_enums_and_a_dimension_used_twice_are_refused():
    files = [records("a.nc"), records("b.nc", "ba")]
    with pytest.raises(RefusedError, match="other names"):
        h5studio.merge(files, "out.nc", concat=True, on_conflict="first")
    with netCDF4.Dataset("a.nc", "a") as nc:
        nc.createVariable("distance", "f4", ("record", "record"))[:6, :6] = np.eye(6)
    shutil.copy("a.nc", "b.nc")
    with pytest.raises(RefusedError, match="twice"):
        h5studio.merge(files, "out.nc", concat=True)
    with pytest.raises(RefusedError, match="twice"):
        h5studio.select("a.nc", "out.nc", rows="1:3")
