"""HDF5's types: what they are called, and how their values become NumPy arrays."""

import io
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import h5py
import numpy as np
from h5py import h5t
from numpy.typing import NDArray

from h5studio.core.numpy_types import EXTRA_FLOATS
from h5studio.core.records import DataType, Family, Padding, Reference
from h5studio.core.text import decode

Resolve = Callable[[Any], Reference]
Finish = Callable[[NDArray[Any], Resolve], NDArray[Any]]

MAX_NESTING = 64

# By size, exponent bits, mantissa bits and exponent bias.
_FLOATS = {
    (1, 4, 3, 7): "float8_e4m3fn",
    (1, 5, 2, 15): "float8_e5m2",
    (2, 8, 7, 127): "bfloat16",
    (2, 5, 10, 15): "float16",
    (4, 8, 23, 127): "float32",
    (8, 11, 52, 1023): "float64",
}
_ML_FLOATS = {name: size for name, (_, size) in EXTRA_FLOATS.items()}
_PADDING = {h5t.STR_NULLTERM: Padding.NULL_TERMINATED, h5t.STR_NULLPAD: Padding.NULL_PADDED}


@dataclass(frozen=True, slots=True)
class Reading:
    """HDF5 fills an array of `dtype` as the type `memory`; `finish` turns that into values."""

    type: DataType
    dtype: np.dtype[Any]
    memory: Any
    finish: Finish | None = None
    problem: str = ""

    def values(self, filled: NDArray[Any], resolve: Resolve) -> NDArray[Any]:
        return self.finish(filled, resolve) if self.finish else filled


def describe(type_id: Any, marked: str = "") -> DataType:
    """`marked` is a dataset's `dtype` attribute, with which Keras names an opaque type."""
    return reading(type_id, marked).type


def reading(type_id: Any, marked: str = "") -> Reading:
    if type_id.detect_class(h5t.VLEN) or type_id.detect_class(h5t.REFERENCE):
        return _reading(type_id, 0)  # their encoded form is tied to the file
    if _ML_FLOATS.get(marked) == type_id.get_size() and type_id.get_class() == h5t.OPAQUE:
        named = _ml_float(type_id.copy(), marked, "<", "stored as opaque bytes")
        return replace(named, type=replace(named.type, is_marked=True))
    return _cached_reading(type_id.encode())


@lru_cache(maxsize=256)
def _cached_reading(encoded: bytes) -> Reading:
    return _reading(h5t.decode(encoded), 0)


def _reading(stored: Any, depth: int) -> Reading:
    kind = stored.get_class()
    if kind not in _READERS:
        return _unreadable(stored, "unknown", f"its type is of an unknown class ({kind})")
    if depth > MAX_NESTING:
        return _unreadable(stored, "nested", f"its type is nested over {MAX_NESTING} deep")
    found = _READERS[kind](stored.copy(), depth + 1)
    if found.dtype.str[0] == ">":
        return replace(found, type=replace(found.type, byte_order=">"))
    return found


def _unreadable(stored: Any, name: str, problem: str) -> Reading:
    size = stored.get_size()
    return Reading(DataType(name, Family.OPAQUE, size), np.dtype(f"V{size}"), stored, None, problem)


def _order(stored: Any) -> str:
    # h5py has no `get_order` for time types. The lowest bit of the class's flags says it for all.
    return ">" if stored.encode()[3] & 1 else "<"


def _number_detail(stored: Any, *more: str) -> str:
    big = stored.get_size() > 1 and _order(stored) == ">"
    return ", ".join(filter(None, ["big-endian" * big, *more]))


def _integer(stored: Any, depth: int) -> Reading:
    size, bits = stored.get_size(), stored.get_precision()
    letter = "i" if stored.get_sign() == h5t.SGN_2 else "u"
    detail = _number_detail(stored, f"{bits} bits used" * (bits != 8 * size))
    if bits > 64:
        name = f"{'u' * (letter == 'u')}int{8 * size}"
        from h5studio.hdf5.reading import oversized_numbers  # rare, and slow to import

        described = DataType(name, Family.OPAQUE, size, detail, has_odd_bits=bits != 8 * size)
        return Reading(
            described, np.dtype(f"V{size}"), stored, _each(oversized_numbers.integers(stored))
        )
    dtype = np.dtype(f"{_order(stored)}{letter}{min(8, 1 << (size - 1).bit_length())}")
    is_odd = bits != 8 * size
    described = DataType(dtype.name, Family.INTEGER, dtype.itemsize, detail, has_odd_bits=is_odd)
    return Reading(described, dtype, h5t.py_create(dtype))


def _bits(stored: Any, letter: str, meaning: str) -> Reading:
    size = stored.get_size()
    if size not in (1, 2, 4, 8):
        return Reading(DataType(meaning, Family.OPAQUE, size), np.dtype(f"V{size}"), stored)
    dtype = np.dtype(f"{_order(stored)}{letter}{size}")
    detail = _number_detail(stored, meaning)
    return Reading(DataType(dtype.name, Family.INTEGER, size, detail), dtype, stored)


def _float(stored: Any, depth: int) -> Reading:
    size, order, detail = stored.get_size(), _order(stored), _number_detail(stored)
    sign, exponent_at, exponent, mantissa_at, mantissa = stored.get_fields()
    name = _FLOATS.get((size, exponent, mantissa, stored.get_ebias()), "")
    is_packed = (sign, exponent_at, mantissa_at) == (8 * size - 1, mantissa, 0)
    if name in _ML_FLOATS and is_packed:
        return _ml_float(stored, name, order, detail)
    if is_odd := not (name and is_packed):
        detail = _number_detail(stored, f"{exponent}-bit exponent", f"{mantissa}-bit mantissa")
        longest = np.finfo(np.longdouble)
        stated = stored.get_norm() == h5t.NORM_NONE  # the leading 1 is stored, as on the x87
        if exponent <= 8 and mantissa <= 23 and size <= 4:
            name = "float32"
        elif exponent <= 11 and mantissa <= 52:
            name = "float64"
        elif exponent <= longest.nexp and mantissa - stated <= longest.nmant:
            name, order = "longdouble", "="
        else:
            from h5studio.hdf5.reading import oversized_numbers

            described = DataType(f"float{8 * size}", Family.OPAQUE, size, detail, has_odd_bits=True)
            return Reading(
                described, np.dtype(f"V{size}"), stored, _each(oversized_numbers.floats(stored))
            )
    dtype = np.dtype(name).newbyteorder(order)  # type: ignore[arg-type]
    described = DataType(dtype.name, Family.FLOAT, dtype.itemsize, detail, has_odd_bits=is_odd)
    return Reading(described, dtype, h5t.py_create(dtype))


def _ml_float(stored: Any, name: str, order: str, detail: str) -> Reading:
    def finish(filled: NDArray[Any], resolve: Resolve) -> NDArray[Any]:
        import ml_dtypes  # slow to import, and not needed to describe a type

        native = filled.astype(filled.dtype.newbyteorder("="), copy=False)
        return np.asarray(native.view(getattr(ml_dtypes, name)))

    size = _ML_FLOATS[name]
    described = DataType(name, Family.FLOAT, size, detail)
    return Reading(described, np.dtype(f"{order}u{size}"), stored, finish)


def _complex(stored: Any, depth: int) -> Reading:
    part = _float(stored.get_super(), depth)
    if part.type.family is not Family.FLOAT or part.finish:
        return _unreadable(stored, "complex", f"NumPy has no complex type of {part.type.name}")
    native = {8: h5t.NATIVE_DOUBLE_COMPLEX, 16: h5t.NATIVE_LDOUBLE_COMPLEX}
    memory = native.get(part.dtype.itemsize, h5t.NATIVE_FLOAT_COMPLEX)
    dtype = np.dtype(f"c{memory.get_size()}")
    detail = ", ".join(filter(None, [part.type.detail, f"HDF5's own complex of {part.type.name}"]))
    described = replace(part.type, name=dtype.name, family=Family.COMPLEX, detail=detail)
    return Reading(replace(described, itemsize=dtype.itemsize), dtype, memory)


def _string(stored: Any, depth: int) -> Reading:
    encoding = "utf-8" if stored.get_cset() == h5t.CSET_UTF8 else "ascii"
    if stored.is_variable_str():
        detail = f"{encoding.upper()}, variable length"
        described = DataType("string", Family.TEXT, 16, detail, encoding=encoding, is_variable=True)
        return Reading(described, h5py.string_dtype(encoding), h5t.PYTHON_OBJECT)
    size, padding = stored.get_size(), _PADDING.get(stored.get_strpad(), Padding.SPACE_PADDED)
    name, detail = f"string[{size}]", f"{encoding.upper()}, {padding}"
    dtype = h5py.string_dtype(encoding, size)
    described = DataType(name, Family.TEXT, size, detail, encoding=encoding, padding=padding)
    return Reading(described, dtype, h5t.py_create(dtype))


def _opaque(stored: Any, depth: int) -> Reading:
    size, tag = stored.get_size(), decode(stored.get_tag())
    described = DataType(f"opaque[{size}]", Family.OPAQUE, size, f'tagged "{tag}"' if tag else "")
    dtype = np.dtype(f"V{size}")
    # h5py keeps NumPy's dates and durations like this. No other tag is trusted to name a type.
    if size == 8 and tag.startswith(("NUMPY:<M8", "NUMPY:<m8", "NUMPY:>M8", "NUMPY:>m8")):
        dtype = np.dtype(tag.removeprefix("NUMPY:"))
        described = replace(described, name=dtype.name)
    return Reading(described, dtype, stored)


def _enum(stored: Any, depth: int) -> Reading:
    base = _integer(stored.get_super(), depth)
    if base.finish or base.dtype.itemsize != stored.get_size():
        return _unreadable(stored, "enum", f"it is an enum of {stored.get_size()}-byte integers")
    count, size = stored.get_nmembers(), stored.get_size()
    # The values end the encoded type. `get_member_value` clips those beyond int64.
    encoded = stored.encode()
    numbers = np.frombuffer(encoded[len(encoded) - count * size :], base.dtype).tolist()
    members = tuple((decode(stored.get_member_name(i)), numbers[i]) for i in range(count))
    if size == 1 and sorted(members) == [("FALSE", 0), ("TRUE", 1)]:
        return Reading(DataType("bool", Family.BOOL, 1), np.dtype(bool), stored)
    members = tuple(sorted(members, key=lambda member: member[1]))
    detail = ", ".join(filter(None, [f"of {base.type.name}", base.type.detail]))
    described = DataType("enum", Family.ENUM, size, detail, enum=members, base=base.type)
    return Reading(described, h5py.enum_dtype(dict(members), base.dtype), stored)


def _reference(stored: Any, depth: int) -> Reading:
    if stored == h5t.STD_REF_OBJ:
        name, dtype = "reference", h5py.ref_dtype
    elif stored == h5t.STD_REF_DSETREG:
        name, dtype = "region reference", h5py.regionref_dtype
    else:
        return _unreadable(stored, "reference", "h5py cannot read the references of HDF5 1.12")

    def finish(filled: NDArray[Any], resolve: Resolve) -> NDArray[Any]:
        return _map(resolve, filled)

    described = DataType(name, Family.REFERENCE, stored.get_size())
    return Reading(described, dtype, h5t.PYTHON_OBJECT, finish)


def _array(stored: Any, depth: int) -> Reading:
    base, edges = _reading(stored.get_super(), depth), stored.get_array_dims()
    element = base.type.base if base.type.family is Family.ARRAY else base.type
    assert element is not None
    shape = (*edges, *base.type.shape)
    name = f"{element.name}[{', '.join(map(str, shape))}]"
    size = math.prod(shape) * element.itemsize
    described = DataType(name, Family.ARRAY, size, element.detail, base=element, shape=shape)
    dtype = np.dtype((base.dtype.base, shape))
    return Reading(
        described, dtype, h5t.array_create(base.memory, edges), base.finish, base.problem
    )


def _ragged(stored: Any, depth: int) -> Reading:
    base = _reading(stored.get_super(), depth)
    name = f"ragged {base.type.name}"
    described = DataType(name, Family.RAGGED, 16, base=base.type, is_variable=True)

    def finish_row(row: Any, resolve: Resolve) -> NDArray[Any]:
        if row is None:
            row = np.zeros(0, base.dtype)
        elif row.dtype.kind != base.dtype.base.kind:
            return np.asarray(row)  # h5py has widened a float that NumPy lacks
        elif row.dtype.isnative and not base.dtype.isnative and _mislabels_rows():
            row = row.view(row.dtype.newbyteorder())
        return base.values(row, resolve)

    def finish(filled: NDArray[Any], resolve: Resolve) -> NDArray[Any]:
        return _map(lambda row: finish_row(row, resolve), filled)

    return Reading(described, h5py.vlen_dtype(base.dtype), h5t.PYTHON_OBJECT, finish, base.problem)


@lru_cache(maxsize=1)
def _mislabels_rows() -> bool:
    """Whether h5py hands out ragged rows of the other byte order unswapped, as 3.16 does."""
    swapped = np.dtype("i4").newbyteorder()
    with h5py.File(io.BytesIO(), "w") as file:
        rows = file.create_dataset("rows", (1,), h5py.vlen_dtype(swapped))
        rows[0] = np.array([1, 1], swapped)
        return bool(rows[0][0] != 1)


def _compound(stored: Any, depth: int) -> Reading:
    indices = range(stored.get_nmembers())
    raw_names = [stored.get_member_name(index) for index in indices]
    names = [decode(name) for name in raw_names]
    members = [_reading(stored.get_member_type(index), depth) for index in indices]
    offsets, size = [stored.get_member_offset(index) for index in indices], stored.get_size()
    sizes = [member.dtype.itemsize for member in members]
    if any(sizes[index] > stored.get_member_type(index).get_size() for index in indices):
        offsets, size = [sum(sizes[:index]) for index in indices], sum(sizes)
    memory = h5t.create(h5t.COMPOUND, size)
    for name, offset, member in zip(raw_names, offsets, members, strict=True):
        memory.insert(name, offset, member.memory)
    formats = [member.dtype for member in members]
    is_pair = names == ["r", "i"] and formats[0] == formats[1] and formats[0].kind == "f"
    if is_pair and offsets == [0, sizes[0]] and size == 2 * sizes[0] >= 8:
        dtype = np.dtype(f"{formats[0].byteorder}c{size}")
        described = replace(members[0].type, name=dtype.name, family=Family.COMPLEX, itemsize=size)
        return Reading(described, dtype, memory)

    def finish(filled: NDArray[Any], resolve: Resolve) -> NDArray[Any]:
        columns = {n: m.values(filled[n], resolve) for n, m in zip(names, members, strict=True)}
        layout = [(n, column.dtype, column.shape[filled.ndim :]) for n, column in columns.items()]
        finished = np.empty(filled.shape, layout)
        for name, column in columns.items():
            finished[name] = column
        return finished

    fields = tuple((name, member.type) for name, member in zip(names, members, strict=True))
    return Reading(
        DataType("compound", Family.COMPOUND, stored.get_size(), fields=fields),
        np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": size}),
        memory,
        finish if any(member.finish for member in members) else None,
        next((member.problem for member in members if member.problem), ""),
    )


def _each(convert: Callable[[bytes], object]) -> Finish:
    return lambda filled, resolve: _map(lambda item: convert(item.tobytes()), filled)


def _map(convert: Callable[[Any], object], values: NDArray[Any]) -> NDArray[Any]:
    return np.fromiter(map(convert, values.flat), object, values.size).reshape(values.shape)


_READERS: dict[int, Callable[[Any, int], Reading]] = {
    h5t.INTEGER: _integer,
    h5t.BITFIELD: lambda stored, depth: _bits(stored, "u", "bit field"),
    h5t.TIME: lambda stored, depth: _bits(stored, "i", "HDF5 time"),
    h5t.FLOAT: _float,
    h5t.STRING: _string,
    h5t.OPAQUE: _opaque,
    h5t.ENUM: _enum,
    h5t.REFERENCE: _reference,
    h5t.ARRAY: _array,
    h5t.VLEN: _ragged,
    h5t.COMPOUND: _compound,
}
if hasattr(h5t, "COMPLEX"):  # h5py can be built on an HDF5 older than 2.0
    _READERS[h5t.COMPLEX] = _complex
