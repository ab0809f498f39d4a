from decimal import Decimal

import h5py
import ml_dtypes
import numpy as np
import pytest
from h5py import h5a, h5d, h5s, h5t

from h5studio.core import cells
from h5studio.core.records import Axis, Family, Reference
from tests.formats.contract import check_contract


def write_raw(file, stored, raw):
    """The dataset `/d` and the root attribute `d`, both holding these very bytes."""
    data = np.frombuffer(raw, f"V{stored.get_size()}").copy()
    space = h5s.create_simple(data.shape)
    h5d.create(file.id, b"d", stored, space).write(h5s.ALL, h5s.ALL, data, stored)
    h5a.create(file["/"].id, b"d", stored, space).write(data, stored)


@pytest.fixture
def raw(made):
    def read(stored, data):
        source = made(lambda file: write_raw(file, stored, data))
        check_contract(source)
        type, values = source.node("/d").type, source.read("/d")
        texts = cells.texts(values, type)
        assert cells.texts(source.attrs()["d"], type) == texts
        return type, values, texts

    return read


def float_type(size, exponent, mantissa, base=h5t.IEEE_F32LE):
    stored = base.copy()
    if size > stored.get_size():
        stored.set_size(size)
        stored.set_precision(8 * size)
    stored.set_fields(exponent + mantissa, mantissa, exponent, 0, mantissa)
    stored.set_ebias(2 ** (exponent - 1) - 1)
    stored.set_precision(8 * size)
    stored.set_size(size)
    return stored


@pytest.mark.parametrize(
    ("name", "fields"),
    [("bfloat16", (2, 8, 7)), ("float8_e4m3fn", (1, 4, 3)), ("float8_e5m2", (1, 5, 2))],
)
def test_hdf5s_own_narrow_floats(raw, name, fields):
    data = np.array([1.5, -448, 0.3], getattr(ml_dtypes, name))
    type, values, texts = raw(float_type(*fields), data.tobytes())
    assert (type.name, values.dtype, texts) == (name, data.dtype, ["1.5", "-448.0", "0.3"])


def test_big_endian_bfloat16(raw):
    assert raw(float_type(2, 8, 7, h5t.IEEE_F32BE), b"\x3f\xc0")[2] == ["1.5"]


def test_an_odd_float_is_widened_without_loss(raw):
    type, values, _ = raw(float_type(3, 8, 15), np.float32(-2.75).tobytes()[1:])
    assert (type.name, values.tolist()) == ("float32", [-2.75])


def test_keras_marks_bfloat16_with_an_attribute(made):
    def fill(file):
        file["marked"] = file.create_dataset("x", data=np.frombuffer(b"\xc0\x3f", "V2"))
        file["marked"].attrs["dtype"] = "bfloat16"
        file["plain"] = np.frombuffer(b"\xc0\x3f", "V2")

    source = made(fill)
    assert source.read("/marked").astype(float).tolist() == [1.5]
    assert source.node("/plain").type.family is Family.OPAQUE


def test_quadruple_precision_is_exact(raw):
    tenth, tiny = 0x3FFB999999999999999999999999999A, 0x3FFF0000000000000000000000000001
    bits = [tenth, tiny | 1 << 127, 0x7FFF << 112, 0]
    data = b"".join(each.to_bytes(16, "little") for each in bits)
    _, values, texts = raw(float_type(16, 15, 112), data)
    assert values[0] == Decimal("0.1")
    assert texts == ["0.1", "-1.0000000000000000000000000000000002", "Inf", "0"]


def test_integers_of_odd_widths(raw):
    wide = h5t.STD_I64BE.copy()
    wide.set_size(16)
    wide.set_precision(128)
    type, values, _ = raw(wide, (-(2**100)).to_bytes(16, "big", signed=True))
    assert (type.name, values.tolist()) == ("int128", [-(2**100)])


def test_a_three_byte_integer(raw):
    narrow = h5t.STD_I32LE.copy()
    narrow.set_size(3)
    assert raw(narrow, b"\xfe\xff\xff\x01\x00\x01")[2] == ["-2", "65537"]


def test_time(raw):
    assert raw(h5t.UNIX_D32BE, (1178896298).to_bytes(4, "big"))[2] == ["1178896298"]


def test_tagged_opaque(raw):
    stored = h5t.create(h5t.OPAQUE, 8)
    stored.set_tag(b"NUMPY:O")  # taken at its word, this would make pointers of the bytes
    type, _, texts = raw(stored, bytes(range(8)))
    assert (type.detail, texts) == ('tagged "NUMPY:O"', ["0x0001020304050607"])


@pytest.mark.parametrize(
    ("stored", "dtype"), [("COMPLEX_IEEE_F16LE", "<f2"), ("COMPLEX_IEEE_F64BE", ">f8")]
)
def test_hdf5s_own_complex(raw, stored, dtype):
    assert raw(getattr(h5t, stored), np.array([1.5, -2], dtype).tobytes())[2] == ["1.5-2.0j"]


def test_an_enum_with_extreme_unnamed_and_latin1_members(raw):
    stored = h5t.enum_create(h5t.STD_I64BE)
    stored.enum_insert(b"caf\xe9", -(2**63))
    stored.enum_insert(b"one", 1)
    data = np.array([1, -(2**63), 7], ">i8").tobytes()
    assert raw(stored, data)[2] == ["one", "caf\udce9", "7"]


def test_a_record_with_a_field_that_numpy_lacks(raw):
    stored = h5t.create(h5t.COMPOUND, 8)
    stored.insert(b"w", 0, h5t.array_create(float_type(2, 8, 7), (2,)))
    stored.insert(b"t", 4, h5t.UNIX_D32LE)
    assert raw(stored, b"\xc0\x3f\x00\xc0\x09\0\0\0")[2] == ["{w: [1.5, -2.0], t: 9}"]


@pytest.mark.parametrize("dtype", ["<i4", ">i4", ">f8"])
def test_ragged_rows_in_either_byte_order(made, dtype):
    def fill(file):
        file.create_dataset("d", (2,), h5py.vlen_dtype(dtype))[1] = np.array([1, 2], dtype)

    source = made(fill)
    check_contract(source)
    assert [row.tolist() for row in source.read("/d")] == [[], [1, 2]]


def test_dates_and_text(made):
    def fill(file):
        dates = np.array(["2024-02-29T12:00"], "M8[m]")
        file["dates"] = dates.astype(h5py.opaque_dtype(dates.dtype))
        file["text"] = np.array(["日本語", ""], h5py.string_dtype())
        file.create_dataset("fixed", (2,), "S8", chunks=(1,), fillvalue=b"n/a")[0] = b"\xe9t\xe9"

    source = made(fill)
    check_contract(source)
    texts = {n.name: cells.texts(source.read(n.path), n.type) for n in source.walk()}
    assert texts == {"dates": ["2024-02-29T12:00"], "fixed": ["été", "n/a"], "text": ["日本語", ""]}
    assert source.storage("/fixed").fill == b"n/a"


def test_references_scales_and_named_types(made):
    def fill(file):
        file["types/point"] = np.dtype([("x", "f4")])
        file.create_dataset("points", (1,), file["types/point"])
        image = file.create_dataset("a/b/image", data=np.zeros((10, 10)))
        file.create_dataset("x", data=np.arange(10)).make_scale()
        image.dims[1].attach_scale(file["x"])
        image.dims[0].label = "y"
        gone = file.create_group("gone")
        file.create_dataset("refs", (4,), h5py.ref_dtype)[:3] = [image.ref, file.ref, gone.ref]
        file.attrs["region"] = image.regionref[2:5, ::3]
        del file["gone"]

    source = made(fill)
    check_contract(source)
    broken, null = Reference(None, "broken"), Reference(None)
    assert source.read("/refs").tolist() == [Reference("/a/b/image"), Reference("/"), broken, null]
    assert source.attrs()["region"] == Reference("/a/b/image", "2:5, 0:10:3")
    assert source.axes("/a/b/image") == (Axis("y"), Axis("", ("/x",)))
    assert ("Named type", "/types/point") in source.storage("/points").facts


def test_malformed_scale_attributes_are_ignored(made):
    def fill(file):
        file["d"] = np.zeros((2, 2))
        file["d"].attrs.update(DIMENSION_LIST=[1, 2], DIMENSION_LABELS="x")

    assert made(fill).axes("/d") == (Axis(), Axis())
