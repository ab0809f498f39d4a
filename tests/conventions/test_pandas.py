"""pandas and PyTables write the inputs, and judge the results."""

import datetime
import decimal
import pickle
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import tables
from pandas.testing import assert_frame_equal, assert_series_equal

import h5studio
from h5studio.conventions.decoded import decoded, decoding_of
from h5studio.ops import export
from tests.conventions.writes import append, carry_out, concat, extract, refused, repack

pytestmark = pytest.mark.filterwarnings("ignore::pandas.errors.PerformanceWarning")
FORMATS = pytest.mark.parametrize("format", ["fixed", "table"])


@pytest.fixture
def samples(tmp_path):
    return shutil.copytree(Path(__file__).parent / "files" / "pandas_frames", tmp_path / "samples")


def random_frame(seed, format, index="dates"):
    rng = np.random.default_rng(seed)
    rows = int(rng.integers(3, 40))
    words = ["".join(rng.choice([*"abcéß, "], rng.integers(1, 4 + 3 * seed))) for _ in range(rows)]
    times = pd.to_datetime(rng.integers(0, 2 * 10**9, rows), unit="s")
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=rows),
            "n": rng.integers(-99, 99, rows).astype("i4" if seed % 2 else "i8"),
            "word": [None, *words[1:]],
            "flag": rng.random(rows) < 0.5,
            "y": np.where(rng.random(rows) < 0.2, np.nan, rng.random(rows)),
            "seen": times.where(rng.random(rows) < 0.8),
            "zoned": times.tz_localize("UTC").tz_convert("Europe/Oslo"),
            "took": pd.to_timedelta(rng.integers(-(10**9), 10**9, rows), unit="ms"),
        }
    )
    if format == "table":
        labels = [f"k{each}" for each in rng.choice(300, 100, replace=False)]
        frame["kind"] = pd.Categorical([None, *rng.choice(labels, rows - 1)], sorted(labels))
    frame.index = {
        "dates": pd.date_range(f"{2001 + seed}-03-01", periods=rows, freq="6h", name="when"),
        "range": pd.RangeIndex(rows),
        "text": pd.Index(words, name="id"),
        "days": pd.Index([each.date() for each in times]),
        "months": pd.period_range(f"{2001 + seed}-03", periods=rows, freq="M"),
        "levels": pd.MultiIndex.from_arrays([words, rng.integers(0, 5, rows)], names=["a", "b"]),
    }[index]
    return frame


def stored(frame, file, format, **options):
    if format == "table":
        options.setdefault("data_columns", [c for c in ("n", "flag", "kind") if c in frame])
        options.setdefault("index", False)  # which takes most of the time
    frame.to_hdf(file, key="frame", format=format, **options)
    return file


def plain(frame):
    return frame.astype(dict.fromkeys(frame.select_dtypes("category"), object))


def exported(file, path, out):
    carry_out(export, export.plan(file, path, out))
    return out


def note(file, path):
    with h5studio.open(file) as source:
        return decoding_of(decoded(source), path).note


@pytest.mark.parametrize("name", ["table_a.h5", "fixed_a.h5"])
def test_a_frame_is_exported_by_name(samples, name):
    out = exported(samples / name, "/frame", samples / "out.csv")
    expected = plain(pd.read_hdf(samples / name))
    assert_frame_equal(pd.read_csv(out, index_col=0, parse_dates=True), expected, check_freq=False)


@FORMATS
@pytest.mark.parametrize("index", ["dates", "range", "text", "days", "months", "levels"])
def test_random_frames_read_and_join_as_in_pandas(tmp_path, format, index):
    frames = [random_frame(seed, format, index) for seed in range(3)]
    frames[2] = frames[2][frames[2].columns[::-1]]
    files = [stored(each, tmp_path / f"{at}.h5", format) for at, each in enumerate(frames)]
    concat(files, out := tmp_path / "out.h5")
    whole = pd.concat(map(pd.read_hdf, files))
    assert_frame_equal(plain(pd.read_hdf(out)), plain(whole))
    if format == "table":
        label = whole["kind"].dropna().iloc[-1]
        for where in ("n > 0", "flag == True", f"kind == '{label}'"):
            assert_frame_equal(plain(pd.read_hdf(out, where=where)), plain(whole.query(where)))
    with h5studio.open(out) as source:
        records = source.read("/frame", slice(1, None, 2), decode=True)
    if index == "days":  # pandas reads those of a table as the numbers that it stored
        whole.index = pd.concat(frames).index
    expected = plain(whole).reset_index().iloc[1::2]
    assert records.dtype.names == tuple(expected.columns)
    for name, column in expected.items():
        found = records[name]
        if found.dtype == object:
            found = [each.decode() if isinstance(each, bytes) else each for each in found]
            parse = {"M": pd.Timestamp, "m": pd.Timedelta}.get(column.dtype.kind, str)
            wanted = [None if pd.isna(each) else parse(each) for each in column]
            assert [parse(each) if each else None for each in found] == wanted
        else:
            assert found.dtype == column.dtype
            np.testing.assert_array_equal(found, column)


@FORMATS
def test_series(tmp_path, format):
    parts = [pd.Series(["a", "bb"], name="s"), pd.Series(["long one"], [7.5], name="s")]
    files = [stored(each, tmp_path / f"{at}.h5", format) for at, each in enumerate(parts)]
    concat(files, out := tmp_path / "out.h5")
    assert_series_equal(pd.read_hdf(out), pd.concat(parts))
    assert exported(out, "/frame", tmp_path / "o.csv").read_text().splitlines() == [
        *("index,s", "0.0,a", "1.0,bb", "7.5,long one")
    ]


@FORMATS
def test_odd_names_and_encodings(tmp_path, format):
    frame = pd.DataFrame([[1, "é"], [2, "ü"]], columns=[3, 5])
    file = stored(frame, tmp_path / "a.h5", format, encoding="latin-1")
    written = exported(file, "/frame", tmp_path / "a.csv")
    assert written.read_text("utf-8") == "index,3,5\n0,1,é\n1,2,ü\n"
    frame.columns = pd.MultiIndex.from_tuples([("a", "x"), ("a", "y")])
    file = stored(frame, tmp_path / "b.h5", format)
    with h5studio.open(file) as source:
        assert source.read("/frame", decode=True).dtype.names == ("index", "(a, x)", "(a, y)")


def test_objects_are_shown_and_joined(tmp_path):
    day, moment = datetime.date(2020, 2, 29), pd.Timestamp("2021-01-01 10:00")
    values = [day, decimal.Decimal("1.50"), [1, {"a": 2}], np.float32(2.5), moment, 7, None, b"x"]
    frame = pd.DataFrame({"any": values})
    file = stored(frame, tmp_path / "a.h5", "fixed")
    texts = pd.read_csv(exported(file, "/frame", tmp_path / "a.csv"), keep_default_na=False)["any"]
    assert [*texts] == [
        "2020-02-29",
        "1.50",
        "[1, {a: 2}]",
        "2.5",
        "2021-01-01T10:00:00",
        "7",
        "",
        "x",
    ]
    concat([file, stored(frame[::-1], tmp_path / "b.h5", "fixed")], out := tmp_path / "out.h5")
    assert_frame_equal(pd.read_hdf(out), pd.concat([frame, frame[::-1]]))


def test_pickled_attributes_are_spelled_out(samples):
    with h5studio.open(samples / "table_a.h5") as source:
        assert decoded(source).attrs("/frame")["index_cols"] == b"[(0, index)]"
        assert pickle.loads(source.attrs("/frame")["index_cols"]) == [(0, "index")]


@FORMATS
def test_a_missing_value_is_no_fault(tmp_path, cli, format):
    frame = pd.DataFrame({"x": [1, np.nan, 3]})
    file = stored(frame, tmp_path / "a.h5", format, data_columns=True, index=True)
    assert cli("check", file).stdout.startswith("No faults")


def test_a_pickle_is_never_run(tmp_path):
    class Maker:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    file = stored(pd.DataFrame({"any": ["a", Maker()]}), tmp_path / "a.h5", "fixed")
    with h5py.File(file, "a") as h5:
        h5["frame/axis1"].attrs["name"] = np.bytes_(pickle.dumps(Maker(), 0))
    assert "open>" in exported(file, "/frame", tmp_path / "a.csv").read_text()
    concat([file, shutil.copy(file, tmp_path / "b.h5")], tmp_path / "out.h5")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("kind", ["numbers", "table", "fixed"])
def test_samples_concatenate(samples, kind):
    files = [samples / f"{kind}_{each}.h5" for each in "ab"]
    report = concat(files, out := samples / "out.h5")
    assert not report.warnings
    whole = pd.concat(map(pd.read_hdf, files))
    assert_frame_equal(plain(pd.read_hdf(out)), whole)
    if kind != "fixed":
        assert len(pd.read_hdf(out, where="units >= 200")) == 4
        with pd.HDFStore(out) as store:
            store.append("frame", store["frame"][:1])
            assert store.get_storer("frame").nrows == 11
    if kind == "table":
        assert len(pd.read_hdf(out, where="index > '2024-02-01'")) == 4


@FORMATS
def test_a_block_widens_as_one(tmp_path, format):
    frames = [pd.DataFrame({"a": [1, 2], "b": [3, 4]}), pd.DataFrame({"a": [np.nan], "b": [5]})]
    files = [stored(each, tmp_path / f"{at}.h5", format) for at, each in enumerate(frames)]
    report = concat(files, out := tmp_path / "out.h5")
    assert_frame_equal(pd.read_hdf(out), pd.concat(frames).astype(float))
    assert "b becomes float64" in report.warnings[0]


def test_an_empty_frame_adds_nothing(tmp_path):
    frame = random_frame(0, "fixed")
    files = [stored(each, tmp_path / f"{len(each)}.h5", "fixed") for each in (frame, frame[:0])]
    concat(files, out := tmp_path / "out.h5")
    assert_frame_equal(pd.read_hdf(out), pd.read_hdf(files[0]), check_freq=False)


def test_a_frequency_that_goes_on_is_kept(tmp_path):
    whole = pd.DataFrame({"x": range(6)}, pd.date_range("2020-01-01", periods=6))
    files = [stored(whole[at : at + 3], tmp_path / f"{at}.h5", "fixed") for at in (0, 3)]
    concat(files, out := tmp_path / "out.h5")
    assert pd.read_hdf(out).index.freq == "D"


@FORMATS
@pytest.mark.parametrize(
    ("other", "match"),
    [
        ({"y": [1]}, "columns x and y"),
        ({"x": ["a"]}, "x is"),
        ({"x": [0.5]}, "9007199254740993 would change"),
        ({"x": pd.to_datetime(["2020"])}, "x is datetime"),
    ],
)
def test_frames_that_do_not_fit_are_refused(tmp_path, format, other, match):
    frames = [pd.DataFrame({"x": [2**53 + 1]}), pd.DataFrame(other)]
    files = [stored(each, tmp_path / f"{at}.h5", format) for at, each in enumerate(frames)]
    with refused(tmp_path, match):
        concat(files, tmp_path / "out.h5", on_conflict="first")


@pytest.mark.parametrize("side", ["first", "last"])
@pytest.mark.parametrize("names", [("table_c", "table_a"), ("fixed_a", "table_b")])
def test_a_conflict_keeps_one_frame_whole(samples, side, names):
    files = [samples / f"{name}.h5" for name in names]
    h5studio.merge(files, out := samples / "out.h5", on_conflict=side)
    assert_frame_equal(pd.read_hdf(out), pd.read_hdf(files[side == "last"]))
    with h5py.File(out) as ours, h5py.File(files[side == "last"]) as theirs:
        assert set(ours["frame"]) == set(theirs["frame"])


@pytest.mark.parametrize(("name", "more"), [("numbers", "b"), ("table", "c"), ("table", "d")])
def test_appended_rows_are_found(samples, name, more):
    file, other = samples / f"{name}_a.h5", samples / f"{name}_{more}.h5"
    whole = pd.concat([pd.read_hdf(file), pd.read_hdf(other)])
    append(file, "/frame/table", other)
    assert_frame_equal(plain(pd.read_hdf(file)), plain(whole))
    assert_frame_equal(
        plain(pd.read_hdf(file, where="units >= 200")), plain(whole[6:]), check_freq=False
    )
    with h5py.File(file) as h5:
        assert h5["frame/table"].attrs["NROWS"] == len(whole)


def test_appends_that_would_spoil_a_frame(samples):
    with refused(samples, "category Bern"):
        append(samples / "table_a.h5", "/frame/table", samples / "table_b.h5")
    repack(samples / "fixed_a.h5", samples / "grown.h5", growable=True)
    for name in ("fixed_a.h5", "grown.h5"):
        with refused(samples, "cannot grow alone"):
            append(samples / name, "/frame/block0_values", samples / "fixed_b.h5")


def test_edits_keep_queries_true(samples):
    file = samples / "table_a.h5"
    expected = pd.read_hdf(file)
    expected.loc[expected.index[1], "units"] = 999
    with h5studio.edit(file) as editor:
        editor.set_values("/frame/table", 1, 999, field="units")
        editor.move("/frame", "/trades")
        editor.set_attr("/trades", "author", "me")
    assert_frame_equal(pd.read_hdf(file), expected)
    assert len(pd.read_hdf(file, where="units == 999")) == 1
    with tables.open_file(file) as h5:
        assert [*h5.root.trades.table.colindexes] == ["index"]


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("table_a", lambda e: e.set_values("/frame/table", 0, 2, field="values_block_0")),
        ("table_a", lambda e: e.delete("/frame/meta")),
        ("table_a", lambda e: e.move("/frame/table", "/rows")),
        ("table_a", lambda e: e.set_attr("/frame/table", "NROWS", 2)),
        ("table_a", lambda e: e.delete_attr("/frame", "pandas_type")),
        ("fixed_a", lambda e: e.delete("/frame/block0_values")),
        ("fixed_a", lambda e: e.set_values("/frame/axis0", 0, "cost")),
    ],
)
def test_edits_that_would_spoil_a_frame(samples, name, change):
    with refused(samples, "/"), h5studio.edit(samples / f"{name}.h5") as editor:
        change(editor)


@pytest.mark.parametrize("name", ["table_a.h5", "fixed_a.h5"])
def test_repack_and_extract(samples, name):
    file = samples / name
    repack(file, samples / "packed.h5", compression="gzip", chunks="rows")
    extract(file, ["/frame/table" if "table" in name else "/frame/axis1"], samples / "part.h5")
    for out in (samples / "packed.h5", samples / "part.h5"):
        assert_frame_equal(pd.read_hdf(out), pd.read_hdf(file))
        assert "table" not in name or len(pd.read_hdf(out, where="units > 102")) == 3
        assert "pandas frame" in note(out, "/frame")
    with refused(samples, "cannot read lzf"):
        repack(file, samples / "lzf.h5", compression="lzf")


@FORMATS
@pytest.mark.parametrize("index", ["dates", "days", "levels"])
@pytest.mark.parametrize("where", ["n > 0", "n > 0 and flag and x < 0.5"])
def test_selected_rows(tmp_path, format, index, where):
    file = stored(random_frame(1, format, index), tmp_path / "a.h5", format)
    expected = pd.read_hdf(file).query(where)
    h5studio.select(file, out := tmp_path / "out.h5", where=where)
    assert_frame_equal(pd.read_hdf(out), expected)


@pytest.mark.parametrize("name", ["table_a.h5", "fixed_a.h5"])
def test_selecting_by_text_and_by_number(samples, name):
    frame = pd.read_hdf(file := samples / name)
    h5studio.select(file, out := samples / "ok.h5", where='note == "Zürich"')
    assert_frame_equal(pd.read_hdf(out), frame[frame.note == "Zürich"], check_freq=False)
    h5studio.select(file, out := samples / "some.h5", rows="1:4")
    assert_frame_equal(pd.read_hdf(out), frame[1:4], check_freq=False)
    assert "table" not in name or len(pd.read_hdf(out, where="units > 101")) == 2


def test_plain_tables(tmp_path):
    files = [tmp_path / "a.h5", tmp_path / "b.h5"]
    for at, file in enumerate(files):
        rows = np.array([(10 * at + n, b"full", True) for n in range(5)], "i4,S4,?")
        with tables.open_file(file, "w") as h5:
            h5.create_table("/", "t", rows).cols.f0.create_index()
            h5.create_earray("/", "e", tables.Int8Atom(), (2, 0)).append(np.full((2, 3), at))
    concat(files, out := tmp_path / "out.h5")
    append(files[0], "/t", files[1])
    h5studio.select(files[1], few := tmp_path / "few.h5", where="f0 > 12")
    with tables.open_file(few) as h5:
        assert len(h5.root.t.read_where("f0 > 0")) == h5.root.t.attrs.NROWS == 2
    for file in (out, files[0]):
        with tables.open_file(file) as h5:
            assert h5.root.t.read_where("(f0 > 12) & f2").tolist() == [
                (13, b"full", True),
                (14, b"full", True),
            ]
            assert h5.root.t.attrs.NROWS == 10
            assert h5.root.e.shape == (2, 6 if file == out else 3)


@pytest.mark.parametrize(
    ("name", "path", "attribute", "value"),
    [
        ("table_a", "/frame", "values_cols", np.bytes_(b"(lp0\nVgone\np1\na.")),
        ("table_a", "/frame", "non_index_axes", np.bytes_(b"(lp0\n(I1.")),
        ("table_a", "/frame", "encoding", np.bytes_(b"zlib")),
        ("table_a", "/frame/table", "units_kind", 3),
        ("fixed_a", "/frame", "nblocks", 10**12),
        ("fixed_a", "/frame", "nblocks", 2),
    ],
)
def test_a_malformed_frame_stays_a_group(samples, name, path, attribute, value):
    file = samples / f"{name}.h5"
    with h5py.File(file, "a") as h5:
        h5[path].attrs[attribute] = value
    assert "stored values" in note(file, "/frame")
    with h5studio.open(file) as source:
        assert decoded(source).node("/frame").is_group
    with refused(samples, "/frame"):
        concat([file, samples / f"{name[:-1]}b.h5"], samples / "out.h5")


def test_edited_text_may_fill_its_column_and_appended_codes_are_checked(tmp_path):
    file = tmp_path / "a.h5"
    frame = pd.DataFrame({"city": ["Oslo", "Rom"], "kind": pd.Categorical(["x", "y"])})
    frame.to_hdf(file, key="frame", format="table", data_columns=True)
    with h5studio.edit(file) as editor:
        editor.set_values("/frame/table", 1, "Bern", field="city")
        with pytest.raises(h5studio.RefusedError, match="too long"):
            editor.set_values("/frame/table", 1, "Paris", field="city")
    assert pd.read_hdf(file, "frame")["city"].tolist() == ["Oslo", "Bern"]
    with h5studio.open(file) as source:
        rows = source.read("/frame/table").copy()
    rows["kind"] = 9
    with (
        h5studio.Appender(file, "/frame/table") as out,
        pytest.raises(h5studio.RefusedError, match="2 categories"),
    ):
        out.append(rows)
