import tracemalloc
from decimal import Decimal

import h5py
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import h5studio
from h5studio.core import regions
from h5studio.core.source import Block
from h5studio.edits import value_edits as values
from h5studio.edits.pending import Pending
from h5studio.hdf5.transactions.file import GuardedFile
from tests.edits.contents import plain, seen

COLOURS = h5py.enum_dtype({"RED": 0, "Green": 5}, "i1")
RECORD = np.dtype(
    [
        ("id", ">u8"),
        ("name", h5py.string_dtype()),
        ("to", h5py.ref_dtype),
        ("at", [("xy", "f4", (2,)), ("colour", COLOURS)]),
        ("pairs", [("a", "i2"), ("b", "f8")], (2,)),
    ]
)


def custom(kind):
    if kind == "12 bits":
        type_id = h5py.h5t.STD_I16LE.copy()
        type_id.set_precision(12)
    else:
        type_id = h5py.h5t.C_S1.copy()
        type_id.set_size(4)
    return h5py.Datatype(type_id)


def file_of(tmp_path, dtype, shape=(3,), **options):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        if dtype == "bfloat16":
            file.create_dataset("x", shape, "V2").attrs["dtype"] = dtype
        else:
            dtype = custom(dtype) if dtype in ("12 bits", "terminated") else dtype
            file.create_dataset("x", shape, dtype, **options)
    return tmp_path / "a.h5"


def saved(path, edit):
    """The values after an edit, which must be the same before and after the save."""
    with h5studio.edit(path) as file:
        edit(file)
        pending = seen(file)
    with h5studio.open(path) as source:
        assert seen(source) == pending
    with h5py.File(path) as file:
        return file["x"][()]


@pytest.mark.parametrize(
    ("dtype", "given", "expected"),
    [
        ("u8", 2**64 - 1, 2**64 - 1),
        (">i8", "9007199254740993", 2**53 + 1),
        ("i8", Decimal("-9223372036854775808"), -(2**63)),
        ("i2", " 1e3 ", 1000),
        ("i2", "−\uff17", -7),
        ("i2", np.float32(4), 4),
        ("f2", 65504, 65504),
        ("f4", "0.1", np.float32(0.1)),
        ("f8", "-∞", -np.inf),
        ("c8", "1.5 - 2i", 1.5 - 2j),
        ("?", "TRUE", True),
        (COLOURS, "green", 5),
        (COLOURS, 5, 5),
        ("S4", "four", b"four"),
        ("terminated", "one", b"one"),
        (h5py.string_dtype(), "é\n", "é\n".encode()),
        (h5py.vlen_dtype("i4"), [1, 2], [1, 2]),
        (h5py.vlen_dtype(">i2"), [257, 514], [257, 514]),
        ("12 bits", -2048, -2048),
        ("bfloat16", 1.5, np.array(1.5, ml_dtypes.bfloat16).view("V2")),
        (np.dtype(("f4", (2,))), [1, 2], [1.0, 2.0]),
        ([("a", "i1"), ("b", "S2")], (1, "x"), (1, b"x")),
        ([("a", "i1"), ("b", "S2")], {"b": "x", "a": 1}, (1, b"x")),
    ],
)
def test_a_value_that_fits(tmp_path, dtype, given, expected):
    path = file_of(tmp_path, dtype)
    with h5py.File(path) as file:
        before, type_before = file["x"][()], file["x"].id.get_type().encode()
    after = saved(path, lambda file: file.set_values("/x", 1, given))
    assert (
        np.asarray(after[1]).tolist()
        == np.asarray(expected, after[1:].dtype if isinstance(expected, tuple) else None).tolist()
    )
    assert plain(after[::2]) == plain(before[::2])
    with h5py.File(path) as file:
        assert file["x"].id.get_type().encode() == type_before


@pytest.mark.parametrize(
    ("dtype", "given", "reason"),
    [
        ("u1", -1, "-1 does not fit uint8, which holds 0 to 255"),
        ("u1", np.array([1, 2, 256]), "256 does not fit"),
        ("i8", 2**63, "does not fit int64"),
        ("i8", np.float64(2**63), "does not fit int64"),
        ("i8", np.uint64(2**63), "does not fit int64"),
        ("i8", "1e999999999", "does not fit int64"),
        ("i4", 1.5, "not a whole number"),
        ("i4", np.array([1, np.nan, 2]), "not a whole number"),
        ("i4", "10²", "not a number"),
        ("f2", 1e6, "does not fit float16, whose largest value is 65504"),
        ("f2", 1e-10, "would become 0"),
        ("c8", 1e-50, "would become 0"),
        ("f8", "1e400", "does not fit float64"),
        ("f8", 10**400, "does not fit float64"),
        ("bfloat16", 1e39, "does not fit bfloat16"),
        ("f4", 1j, "not a real number"),
        ("f4", np.array(1j), "not a real number"),
        ("f4", None, "not a number"),
        ("f4", "", "an empty value is not a number"),
        ("f4", [1, 2], r"shape \(2,\), and the selection has \(3,\)"),
        ("f4", [1, [2, 3], 4], "rows differ"),
        ("?", 2, "none of true"),
        (COLOURS, "blue", "none of RED and Green"),
        (COLOURS, 3, r"none of RED \(0\) and Green \(5\)"),
        ("S4", "fives", "takes 5 bytes of 4"),
        (h5py.string_dtype(length=4), "ééé", "takes 6 bytes of 4"),
        ("terminated", "four", "takes 4 bytes of 3"),
        ("S4", "é", "not ASCII"),
        ("S4", 5, "not text"),
        (h5py.string_dtype(), "a\0b", "zero byte"),
        ("12 bits", 2048, "the 12 bits"),
        (h5py.ref_dtype, 0, "cannot be edited"),
        ([("a", "i1"), ("b", "S2")], (300, "x"), "in the field a, 300"),
        ([("a", "i1"), ("b", "S2")], 1, "the fields a and b"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_value_that_does_not_fit(tmp_path, dtype, given, reason):
    path = file_of(tmp_path, dtype)
    old = path.read_bytes()
    with h5studio.edit(path) as file, pytest.raises(h5studio.RefusedError, match=reason) as raised:
        file.set_values("/x", ..., given)
    assert str(raised.value).startswith(f"{path}: /x: ")
    assert path.read_bytes() == old


def test_large_integers_stay_exact_among_floats(tmp_path):
    edit = lambda file: file.set_values("/x", np.s_[::-1], [2**62 + 1, 2.0, 3])  # noqa: E731
    assert saved(file_of(tmp_path, "i8"), edit).tolist() == [3, 2, 2**62 + 1]


def test_a_scalar(tmp_path):
    def edit(file):
        file.set_values("/x", (), 6)
        file.scale("/x", ..., 0.5)

    assert saved(file_of(tmp_path, "i4", ()), edit) == 3
    assert saved(file_of(tmp_path, "f4", ()), edit) == 3


def test_fields_change_alone(tmp_path):
    path = file_of(tmp_path, RECORD)
    with h5py.File(path, "r+") as file:
        for row in range(3):
            file["x"][row] = (row, f"n{row}", file["x"].ref, ([1, 2], 0), [(1, 2), (3, 4)])

    def edit(file):
        file.set_values("/x", 0, 2**64 - 1, field="id")
        file.set_values("/x", 1, "renamed", field="name")
        file.set_values("/x", np.s_[1:], "Green", field=("at", "colour"))
        file.scale("/x", 2, 0.5, field="at")
        file.set_values("/x", 0, [7, 8], field=("pairs", "a"))
        with pytest.raises(h5studio.RefusedError, match="no field nope"):
            file.set_values("/x", 0, 1, field="nope")

    after = saved(path, edit)
    assert after["id"].tolist() == [2**64 - 1, 1, 2]
    assert after["name"].tolist() == [b"n0", b"renamed", b"n2"]
    assert after["at"]["colour"].tolist() == [0, 5, 5]
    assert after["at"]["xy"].tolist() == [[1, 2], [1, 2], [0.5, 1]]
    assert after["pairs"].tolist() == [[(7, 2), (8, 4)], [(1, 2), (3, 4)], [(1, 2), (3, 4)]]
    with h5py.File(path) as file:
        assert [file[reference].name for reference in file["x"]["to"]] == ["/x"] * 3


@pytest.mark.parametrize(
    ("dtype", "start", "factor", "expected"),
    [
        ("i8", 2**61 + 1, 3, 3 * (2**61 + 1)),
        ("i1", 64, -2, -128),
        ("u8", 2**64 - 6, 0.1, (2**64 - 6) // 10),
        ("i1", 100, 0.001, "not a whole number"),
        ("i4", 7, 0.5, "7 × 0.5 is not a whole number"),
        ("u1", 1, -1, "-1 does not fit uint8"),
        ("f2", 1000, 100, "does not fit float16"),
        ("f8", 1e300, 1e10, "does not fit float64"),
        ("12 bits", 2000, 2, "the 12 bits"),
        ("f4", 1, float("nan"), "no factor"),
        ("S3", "a", 2, "not numbers"),
    ],
)
def test_scaling_is_exact_or_refused(tmp_path, dtype, start, factor, expected):
    def edit(file):
        file.set_values("/x", 1, start)
        file.scale("/x", ..., factor)

    if isinstance(expected, str):
        with pytest.raises(h5studio.RefusedError, match=expected):
            saved(file_of(tmp_path, dtype), edit)
    else:
        assert saved(file_of(tmp_path, dtype), edit).tolist() == [0, expected, 0]


@pytest.mark.parametrize("dtype", ["f2", ">f8", "bfloat16"])
def test_replacing_nan_and_inf(tmp_path, dtype):
    path = file_of(tmp_path, dtype, (4,))

    def edit(file):
        file.set_values("/x", ..., [np.nan, np.inf, -np.inf, 3])
        file.replace_non_finite("/x", nan=0, posinf=8)
        file.scale("/x", ..., 2)

    after = saved(path, edit)
    after = after.view(ml_dtypes.bfloat16) if dtype == "bfloat16" else after
    assert after.astype(float).tolist() == [0, 16, -np.inf, 6]


def test_a_huge_sparse_dataset_stays_sparse(tmp_path):
    path = file_of(tmp_path, "f4", (10**6, 10**6), chunks=(100, 100))
    with h5py.File(path, "r+") as file:
        file["x"][5, 5] = np.nan
    with h5studio.edit(path) as file:
        file.set_values("/x", np.s_[999_999, 123_456], 3)
        file.replace_non_finite("/x", nan=1)
        file.scale("/x", ..., 2)
    assert path.stat().st_size < 10**6
    with h5py.File(path) as file:
        assert (file["x"][5, 5], file["x"][999_999, 123_456], file["x"][7, 7]) == (2, 6, 0)
    old = path.read_bytes()
    with pytest.raises(h5studio.WriteError, match="needs 4 TB"), h5studio.edit(path) as file:
        file.set_values("/x", ..., 1)
        assert file.read("/x", np.s_[-1, -1]) == 1
    assert path.read_bytes() == old


def test_memory_does_not_grow_with_the_dataset(tmp_path):
    path = file_of(tmp_path, "f8", (12, 10**6))
    tracemalloc.start()
    with h5studio.edit(path) as file:
        file.set_values("/x", ..., 2)
        file.scale("/x", ..., 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 48e6
    with h5py.File(path) as file:
        assert (file["x"][:, ::9999] == 6).all()


@pytest.mark.parametrize("chunks", [None, (1000, 4)])
def test_a_column_is_not_written_value_by_value(tmp_path, monkeypatch, chunks):
    path = file_of(tmp_path, "i4", (5000, 6), chunks=chunks, data=np.ones((5000, 6)))
    calls, write = [], GuardedFile.write
    monkeypatch.setattr(GuardedFile, "write", lambda *args: calls.append(1) or write(*args))
    after = saved(path, lambda file: file.set_values("/x", np.s_[1::2, 4], 7))
    assert (after[1::2, 4] == 7).all()
    assert after.sum() == 30_000 + 2500 * 6
    assert len(calls) < 50


def test_freed_space_does_not_show_in_new_values(tmp_path):
    path = file_of(tmp_path, "i8", (5000,))
    with h5py.File(path, "r+") as file:
        file["old"] = np.full(9000, -1)
        file["last"] = np.ones(9000)

    def edit(file):
        file.delete("/old")
        file.set_values("/x", 0, 1)

    assert saved(path, edit).sum() == 1


def test_values_that_lie_elsewhere_or_would_be_spoilt(tmp_path):
    other = file_of(tmp_path, "f4")
    old, path = other.read_bytes(), tmp_path / "b.h5"
    with h5py.File(path, "w") as file:
        file["x"] = np.zeros(3)
        file["link"] = h5py.ExternalLink("a.h5", "/")
        layout = h5py.VirtualLayout((3,), "f4")
        layout[:] = h5py.VirtualSource("a.h5", "x", (3,))
        file.create_virtual_dataset("virtual", layout)
        file.create_dataset("raw", data=[1, 2], external=str(tmp_path / "raw.bin"))
        file.create_dataset("lossy", data=[1.0, 2.0], scaleoffset=2)
        file["null"] = h5py.Empty("f4")
    reasons = {"link/x": "external link", "virtual": "virtual", "raw": "external files"}
    with h5studio.edit(path) as file:
        for name, reason in {**reasons, "lossy": "with loss", "null": "null"}.items():
            with pytest.raises(h5studio.RefusedError, match=reason):
                file.set_values(name, 0, 1)
        for edit in (file.delete, file.create_group, lambda at: file.set_attr(at, "a", 1)):
            with pytest.raises(h5studio.RefusedError, match="external link"):
                edit("/link/x")
        file.set_attr("/virtual", "note", "allowed")
        file.move("/link", "/moved")
        assert file.read("/moved/x").dtype == "f4"
    assert other.read_bytes() == old


RANGES = st.builds(range, st.integers(0, 30), st.integers(0, 60), st.integers(1, 7))


@given(RANGES, RANGES)
def test_intersection(a, b):
    shared = regions.intersection((a,), (b,))
    assert list(shared[0] if shared else ()) == sorted(set(a) & set(b))


SLICES = st.builds(slice, st.integers(0, 20), st.integers(20, 40), st.integers(1, 3))


@given(st.lists(st.tuples(SLICES, SLICES, st.integers(1, 4)), max_size=4), SLICES)
def test_a_scan_gives_each_edited_value_once(tmp_path_factory, edits, rows):
    path = file_of(tmp_path_factory.mktemp("scan"), "i8", (40, 40), chunks=(6, 6), fillvalue=1)
    with h5py.File(path, "r+") as file:
        file["x"][3:9, 20:] = np.arange(20)
        expected = file["x"][()]
    with Pending(h5studio.open(path)) as pending:
        for *at, number in edits:
            make = values.scale if number % 2 else values.set_values
            pending.apply(make(pending, "/x", tuple(at), number))
            expected[*at] = expected[*at] * number if number % 2 else number
        found = []
        for piece in pending.scan("/x", (range(40)[rows], range(40)), budget=300):
            if isinstance(piece, Block):
                assert np.array_equal(piece.values, expected[np.ix_(*piece.region)])
                found += piece.values.ravel().tolist()
            else:
                assert not found
                found += [piece.value] * piece.count
    assert sorted(found) == sorted(expected[rows].flat)


@pytest.mark.parametrize("options", [{"chunks": (5000,)}, {"fillvalue": 7}, {}])
def test_deleted_values_do_not_show_in_a_dataset_that_is_never_filled(tmp_path, options):
    with h5py.File(tmp_path / "a.h5", "w") as out:
        out["old"] = np.ones(10_000)
        out.create_dataset("x", (10_000,), "f8", fill_time="never", **options)
        out["tail"] = np.arange(1000)
    with h5studio.edit(tmp_path / "a.h5") as file:
        file.delete("/old")
        file.set_values("/x", 3, 5)
    with h5py.File(tmp_path / "a.h5") as saved:
        assert saved["x"][:].sum() == 5
