"""NumPy's types as `DataType` records, and back."""

from functools import cache
from typing import Any

import numpy as np

from h5studio.core.records import DataType, Family, Padding

# Described by name, because importing ml_dtypes is slow and listing a file should not be.
EXTRA_FLOATS = {
    "bfloat16": (Family.FLOAT, 2),
    "float8_e4m3": (Family.FLOAT, 1),
    "float8_e4m3fn": (Family.FLOAT, 1),
    "float8_e4m3fnuz": (Family.FLOAT, 1),
    "float8_e4m3b11fnuz": (Family.FLOAT, 1),
    "float8_e5m2": (Family.FLOAT, 1),
    "float8_e5m2fnuz": (Family.FLOAT, 1),
    "float8_e8m0fnu": (Family.FLOAT, 1),
    "float6_e2m3fn": (Family.FLOAT, 1),
    "float6_e3m2fn": (Family.FLOAT, 1),
    "float4_e2m1fn": (Family.FLOAT, 1),
}
_FAMILIES = {
    "f": Family.FLOAT,
    "i": Family.INTEGER,
    "u": Family.INTEGER,
    "b": Family.BOOL,
    "c": Family.COMPLEX,
}
TEXT = DataType(
    "string", Family.TEXT, np.dtype(object).itemsize, "variable length", is_variable=True
)


def is_extra(dtype: np.dtype[Any]) -> bool:
    """Whether this is one of the short floats that NumPy itself lacks."""
    return dtype.name in EXTRA_FLOATS


def labels_of(dtype: np.dtype[Any]) -> dict[str, Any]:
    """What h5py notes on a type: an enum's names, a text's encoding."""
    return dict(dtype.metadata or ())


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name in EXTRA_FLOATS:
        import ml_dtypes

        extra: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
        return extra
    return np.dtype(object if name == TEXT.name else name)


@cache
def named_type(name: str) -> DataType:
    return (
        DataType(name, *EXTRA_FLOATS[name])
        if name in EXTRA_FLOATS
        else data_type(numpy_dtype(name))
    )


def data_type(dtype: np.dtype[Any]) -> DataType:
    """Python objects are taken to be text, as `bytes`."""
    size = dtype.itemsize
    if is_extra(dtype):
        return named_type(dtype.name)
    if dtype.names is not None:
        fields = tuple((name, data_type(dtype[name])) for name in dtype.names)
        return DataType("compound", Family.COMPOUND, size, fields=fields)
    if dtype.subdtype is not None:
        base = data_type(dtype.base)
        name = f"{base.name}[{', '.join(map(str, dtype.shape))}]"
        return DataType(name, Family.ARRAY, size, base=base, shape=dtype.shape)
    if dtype.kind == "O":
        return TEXT
    if dtype.kind == "S":
        return DataType("string", Family.TEXT, size, f"{size} bytes", padding=Padding.NULL_PADDED)
    if dtype.kind == "U":
        detail = f"{size // 4} characters, UTF-32"
        return DataType("string", Family.TEXT, size, detail, encoding="utf-32")
    name = "opaque" if dtype.kind == "V" else dtype.name
    family = _FAMILIES.get(dtype.kind, Family.OPAQUE)
    if dtype.str[0] == ">":
        return DataType(name, family, size, "big-endian", byte_order=">")
    return DataType(name, family, size)
