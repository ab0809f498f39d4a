import csv

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from h5studio.core import regions
from h5studio.core.errors import Error, RefusedError
from h5studio.formats.delimited import writing
from h5studio.formats.delimited.options import CsvOptions
from h5studio.formats.detect import open_source
from h5studio.formats.incoming import open_incoming
from h5studio.ops import export
from tests.formats.model_samples import KEPT

CUBE = np.arange(6 * 7 * 5, dtype="i2").reshape(6, 7, 5)
TEXTS = ["=1+1", "-2+3", "@a", "'=b", 'say "hi", twice', " pad ", "", "two\nlines", "#1", "é"]


@pytest.fixture
def exported(tmp_path):
    def write(values, ending, selection=(), **options):
        with h5py.File(tmp_path / "a.h5", "w") as file:
            file.create_dataset("x", data=values, **options)
        out = tmp_path / f"x{ending}"
        export.run(export.plan(tmp_path / "a.h5", "/x", out, selection=selection, force=True))
        return out

    return write


def rows(file, delimiter=","):
    with open(file, newline="", encoding="utf-8") as stream:
        return list(csv.reader(stream, delimiter=delimiter))


@given(st.tuples(*(st.slices(size) | st.integers(-size, size - 1) for size in CUBE.shape)))
def test_any_slice_in_small_blocks(exported, monkeypatch, selection):
    monkeypatch.setattr(regions, "BLOCK_BYTES", 24)
    monkeypatch.setattr(writing, "_CELLS_AT_ONCE", 7)
    wanted = CUBE[selection]
    np.testing.assert_array_equal(np.load(exported(CUBE, ".npy", selection)), wanted, strict=True)
    table = (
        wanted.reshape(len(np.atleast_1d(wanted)), -1).astype(str).tolist() if wanted.size else []
    )
    assert rows(exported(CUBE, ".csv", selection, chunks=(2, 3, 5))) == table


@pytest.mark.parametrize(
    "values",
    [
        np.array([[2**64 - 1, 0], [5, 2**53 + 1]], "u8"),
        np.array([-(2**63), 2**63 - 1]),
        np.array([[0.1, 1 / 3, 5e-324, -0.0], [np.nan, np.inf, -np.inf, 1.7976931348623157e308]]),
        np.random.default_rng(0).normal(size=(40, 3)).astype("f4") ** 21,
        np.arange(0x7C00, dtype="u2").view("f2")[::7],
        np.array([1.234, 2.345]),
        np.array([[1, 500], [2, 250]]),
        np.array([[0.0, 1.0], [0.5, 1.5]]),
        np.array([True, False]),
        np.array([[1 + 2j, -0.5j], [3, 4]], "c8"),
        np.array([(1, (0.5, 2), b"ab")] * 2, [("id", "u1"), ("at", "f4", 2), ("tag", "S4")]),
    ],
    ids=lambda values: str(values.dtype),
)
@pytest.mark.parametrize("ending", [".csv", ".tsv"])
def test_csv_reads_back_bit_for_bit(exported, values, ending):
    with open_incoming(exported(values, ending), CsvOptions(dtype=values.dtype)) as source:
        assert source.read("/table").tobytes() == values.tobytes()


def test_numbers_load_with_numpy(exported):
    values = np.array([[0.1, np.nan], [-np.inf, 1e-30]], "f4")
    np.testing.assert_array_equal(np.loadtxt(exported(values, ".csv"), "f4", delimiter=","), values)


def test_text_is_never_a_formula_and_reads_back(exported):
    out = exported(TEXTS, ".csv")
    assert [row[0] for row in rows(out)] == [
        "value",
        *(f"'{text}" for text in TEXTS[:4]),
        *TEXTS[4:],
    ]
    assert [text.decode() for text in open_incoming(out).read("/table")] == TEXTS
    assert [text.decode() for text in np.load(exported(TEXTS, ".npy"))] == TEXTS


def test_records_get_a_header(exported):
    kind = h5py.enum_dtype({"=cat": 1}, "i1")
    dtype = [("=name", h5py.string_dtype()), ("in", [("kind", kind)])]
    values = np.array([("Zoë", (1,))], dtype)
    assert rows(exported(values, ".csv")) == [["'=name", "in.kind"], ["Zoë", "'=cat"]]
    assert np.load(exported(values, ".npy")).tolist() == [("Zoë".encode(), (1,))]


def test_ragged_rows_go_to_csv_only(exported):
    values = np.array([np.array([1, 2]), np.array([3])], h5py.vlen_dtype("i8"))
    assert rows(exported(values, ".csv")) == [["value"], ["[1, 2]"], ["[3]"]]
    with pytest.raises(RefusedError, match=r"varying length\. Export it as CSV"):
        exported(values, ".npy")


def test_an_open_source_of_another_format(tmp_path):
    with open_source(KEPT / "variants/mixed.safetensors") as source:
        plan = export.plan(source, "kernel.bfloat16", tmp_path / "a.npy", selection="2, ::-1")
        export.run(plan, source)
        wanted = source.read("/kernel.bfloat16")[2, ::-1].astype("f4")
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), wanted, strict=True)
    assert "widened to float32" in plan.report.notes[0]


@pytest.mark.parametrize(
    ("path", "out", "selection", "words"),
    [
        ("/hidden", "a.csv", "", "group"),
        ("/nothing", "a.csv", "", "no such object"),
        ("/hidden/bias", "a.xlsx", "", r"\.npy, \.csv"),
        ("/hidden/bias", "a.csv", "9", "/hidden/bias: index 9 is outside"),
    ],
)
def test_refusals(path, out, selection, words, tmp_path):
    with pytest.raises(Error, match=words):
        export.plan(KEPT / "tf1", path, tmp_path / out, selection=selection)
