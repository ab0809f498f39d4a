import json

import h5py
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from h5studio.core import cells
from h5studio.core.json_text import indented
from h5studio.core.records import Attribute, DataType, Family, Reference
from h5studio.hdf5.reading.types import describe

FLOAT = DataType("float32", Family.FLOAT, 4)
TEXT = DataType("string", Family.TEXT, 16)


def type_of(dtype):
    return describe(h5py.h5t.py_create(np.dtype(dtype), logical=True))


@pytest.mark.parametrize("kind", [np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_narrow_floats_read_back_the_same(kind):
    size = np.dtype(kind).itemsize
    values = np.arange(0, 256**size, 7 if size == 2 else 1).astype(f"u{size}").view(kind)
    with np.errstate(invalid="ignore"):
        expected = values.astype(np.float64)
    back = np.array([float(text) for text in cells.texts(values, FLOAT)]).astype(kind)
    np.testing.assert_array_equal(back.astype(np.float64), expected)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (np.float32(0.1), "0.1"),
        (np.float32(1e-7), "1e-07"),
        (np.float64(0.1) + 0.2, "0.30000000000000004"),
        (np.float16(65504), "65504.0"),
        (np.float32(-0.0), "-0.0"),
        (np.float32("nan"), "NaN"),
        (np.float64("-inf"), "-Inf"),
        (ml_dtypes.bfloat16(3.14159), "3.14"),
    ],
)
def test_float_text(value, text):
    assert cells.cell_text(value, FLOAT) == text
    assert cells.texts(np.array([value]), FLOAT) == [text]


def test_64_bit_integers_are_exact():
    values = np.array([2**64 - 1, 2**53 + 1], ">u8")
    assert cells.texts(values, type_of("u8")) == ["18446744073709551615", "9007199254740993"]
    assert cells.to_json(values, type_of("u8")) == [2**64 - 1, 2**53 + 1]


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        ("µm".encode(), "µm"),
        (b"25 \xb0C", "25 °C"),
        ("hé".encode("utf-16"), "hé"),
        (b"\x80\x02K\x01.", "\udc80\x02K\x01."),
    ],
)
def test_text_in_any_encoding(raw, text):
    assert cells.cell_text(raw, TEXT) == text
    json.dumps(cells.to_json(raw, TEXT), ensure_ascii=False).encode()


def test_a_record_is_flattened_to_columns():
    dtype = [("id", "u1"), ("at", [("xy", "f4", (2,)), ("ok", "?")]), ("wide", "u1", (100,))]
    values, type = np.array([(1, ([0.5, np.inf], True), [3] * 100)], dtype), type_of(dtype)
    table = {c.name: cells.texts(c.pick(values), c.type, limit=8) for c in cells.columns(type)}
    assert table == {
        "id": ["1"],
        "at.xy[0]": ["0.5"],
        "at.xy[1]": ["Inf"],
        "at.ok": ["True"],
        "wide": ["[3, 3, …"],
    }
    at = {"xy": [0.5, "Inf"], "ok": True}
    assert cells.to_json(values, type) == [{"id": 1, "at": at, "wide": [3] * 100}]


def test_ragged_rows_references_and_opaque_bytes():
    rows = np.empty(2, object)
    rows[:] = [np.array([1, 2], "i4"), np.array([], "i4")]
    ragged = type_of(h5py.vlen_dtype("i4"))
    assert cells.texts(rows, ragged) == ["[1, 2]", "[]"]
    assert cells.to_json(rows, ragged) == [[1, 2], []]
    references = np.array([Reference("/a", "1:3"), Reference(None), Reference(None, "broken")])
    assert cells.texts(references, type_of(h5py.ref_dtype)) == ["/a[1:3]", "(null)", "(broken)"]
    assert cells.to_json(references, type_of(h5py.ref_dtype))[:2] == ["/a[1:3]", None]
    assert cells.cell_text(np.void(b"\0\xff"), type_of("V2")) == "0x00ff"


@given(st.integers(1, 60))
def test_a_limit_cuts_the_text_and_says_so(limit):
    values = np.arange(12.0).reshape(2, 3, 2)
    whole = str(values.tolist())
    assert cells.cell_text(values, FLOAT) == whole
    assert cells.cell_text(values, FLOAT, limit=limit) == whole[: limit - 1] + "…"


def test_a_huge_attribute_costs_only_its_limit():
    value = np.broadcast_to(np.float32(1), (10**6, 10**6))
    text = cells.attribute_text(Attribute("a", value, FLOAT, value.shape), limit=100)
    assert len(text) < 200 and text.endswith("… and 999,999 more rows")


def test_json_is_indented_with_its_numbers_and_keys_untouched():
    value = b'{"a":1.10,"a":[null,28, 1e400],"s":"x,{\\"","e":{},"l":[{"n":NaN}]}'
    attribute = Attribute("config", value, TEXT, ())
    assert cells.attribute_text(attribute, pretty=False) == value.decode()
    assert cells.attribute_text(attribute).split("\n") == [
        "{",
        '  "a": 1.10,',
        '  "a": [null, 28, 1e400],',
        '  "s": "x,{\\"",',
        '  "e": {},',
        '  "l": [',
        "    {",
        '      "n": NaN',
        "    }",
        "  ]",
        "}",
    ]


JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=10,
)


@given(st.lists(JSON, max_size=3))
def test_indenting_keeps_the_meaning(value):
    assert json.loads(indented(json.dumps(value, ensure_ascii=False), 10**6)) == value


@pytest.mark.parametrize(
    "text",
    ["{'a': 1}", "[1, 2", "12", "[" * 10**5 + "]" * 10**5, '["' + '\\"' * 10**5],
    ids=["python", "cut", "number", "deep", "unended"],
)
def test_what_is_not_json_or_too_deep_stays_as_it_is(text):
    assert cells.attribute_text(Attribute("a", text.encode(), TEXT, ())) == text
