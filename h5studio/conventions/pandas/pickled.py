"""The pickles that PyTables keeps in attributes and in object columns, parsed as data."""

import io
import math
import pickle
import struct
from contextlib import suppress
from datetime import date, datetime
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from h5studio.conventions.decoding import MalformedError
from h5studio.conventions.frames import Array, objects
from h5studio.core.records import Shape
from h5studio.core.source import Source
from h5studio.core.text import decode
from h5studio.files.spans import DamageError
from h5studio.formats.pytorch import pickles
from h5studio.formats.pytorch.pickles import Built, LimitError, Name

NONE = np.bytes_(b"N.")
_DEEPEST, _MOST_ITEMS = 3, 20

# A table is read a screenful at a time, and a pickle only whole.
_parsed: WeakKeyDictionary[Source, dict[tuple[str, Any], Array]] = WeakKeyDictionary()


def _loads(raw: bytes) -> Any:
    try:
        return pickles.load(io.BytesIO(raw), lambda _: None)
    except LimitError as error:
        raise MalformedError("{} is over {}".format(*error.args)) from None
    except DamageError as error:
        raise MalformedError(str(error)) from None


def attribute(value: Any) -> Any:
    """As PyTables reads one: text that ends in a full stop is tried as a pickle."""
    if isinstance(value, bytes) and value.endswith(b"."):
        with suppress(MalformedError):
            return _loads(value)
    return decode(value) if isinstance(value, bytes) else value


def word(text: str) -> Array:
    """An attribute that PyTables reads as `str`, which it does only if it is marked as UTF-8."""
    return np.array(text.encode(), np.dtype(f"S{len(text)}", metadata={"h5py_encoding": "utf-8"}))


def mapping(value: Any) -> dict[Any, Any]:
    pairs = value.pairs if isinstance(value, Built) else ()
    return {key: item for key, item in pairs if isinstance(key, str | int)}


def class_name(value: Any) -> str:
    return value.maker.name if isinstance(value, Built) and isinstance(value.maker, Name) else ""


def read_objects(source: Source, path: str) -> Array:
    """The elements of a pickled NumPy array, in its shape."""
    node, known = source.dataset(path), _parsed.setdefault(source, {})
    if (path, node.identity) not in known:
        array = _loads(source.read(path, 0).tobytes()) if node.shape == (1,) else None
        match array:
            case Built(state=(_, tuple(shape), _, _, list(items))) if all(
                type(size) is int and size >= 0 for size in shape
            ) and math.prod(shape) == len(items):
                known[path, node.identity] = objects(items).reshape(shape)
            case _:
                raise MalformedError(f"{path} is not a pickled array of objects")
    return known[path, node.identity]


class _PlainArray:
    def __init__(self, items: list[Any], shape: Shape) -> None:
        self._state = 1, shape, np.dtype(object), False, items

    def __reduce__(self) -> tuple[Any, ...]:
        return np.ndarray, ((0,),), self._state


def dump_objects(items: list[Any], shape: Shape) -> bytes:
    """The pickle of such an array, under names that both NumPy 1 and 2 know."""
    if set(map(type, items)) <= {str, bytes, int, float, bool, type(None)}:
        return pickle.dumps(_PlainArray(items, shape), 4)  # many times quicker
    dtype = Built(Name("numpy", "dtype"), ("O8", False, True))
    dtype.state = (3, "|", None, None, None, -1, -1, 63)
    array = Built(Name("numpy", "ndarray"), ((0,),))
    array.state = (1, shape, dtype, False, items)
    try:
        return pickles.dumps(array, lambda _: None, 4)
    except (RecursionError, pickle.PicklingError):
        raise MalformedError("its pickled objects are nested too deeply") from None


def cell(value: Any) -> str:
    """The text of one element, which is empty where pandas sees a missing value."""
    if type(value) is str:
        return value
    text = shown(value)
    is_missing = text in ("None", "nan", "NaT") or (isinstance(value, Name) and value.name == "NA")
    return "" if is_missing and not isinstance(value, bytes) else text


def shown(value: Any, depth: int = 0) -> str:
    if isinstance(value, bytes | str):
        return decode(value)
    if isinstance(value, int) and value.bit_length() > 4096:
        return "<int>"
    if isinstance(value, Name):
        return f"<{value}>"
    if not isinstance(value, list | tuple | Built):
        return str(value)
    if depth > _DEEPEST:
        return "…"
    if isinstance(value, Built) and value.maker is not None:
        with suppress(ValueError, TypeError, LookupError, AttributeError, OverflowError):
            return _known(value)
        return f"<{value.maker if isinstance(value.maker, Name) else 'object'}>"
    items = value.pairs if isinstance(value, Built) else value
    texts = [
        ": ".join(shown(part, depth + 1) for part in (item if isinstance(value, Built) else [item]))
        for item in items[:_MOST_ITEMS]
    ]
    ends = "{}" if isinstance(value, Built) else "[]" if isinstance(value, list) else "()"
    return ends[0] + ", ".join(texts + ["…"] * (len(items) > _MOST_ITEMS)) + ends[1]


def _bytes(value: Any) -> bytes:
    """Protocol 0 spells bytes as a call that encodes text."""
    value = value.args[0] if class_name(value) == "encode" else value
    return value if isinstance(value, bytes) else str.encode(value, "latin-1")


def _known(value: Built) -> str:
    match class_name(value), value.args:
        case "Decimal", (str(digits),):
            return digits
        case "__nat_unpickle" | "_nat_unpickle", _:
            return "NaT"
        case "date", (raw,):
            raw = _bytes(raw)
            return date(raw[0] << 8 | raw[1], raw[2], raw[3]).isoformat()
        case "datetime", (raw,) if len(raw := _bytes(raw)) == 10:
            year, month, day, hour, minute, second = struct.unpack(">H5B", raw[:7])
            fraction = int.from_bytes(raw[7:])
            return datetime(year, month & 127, day, hour, minute, second, fraction).isoformat()
        case "_unpickle_timestamp", (int(ticks), _, zone, *unit):
            name = {7: "s", 8: "ms", 9: "us", 10: "ns"}[unit[0] if unit else 10]
            text = str(np.array(ticks).astype(f"M8[{name}]").astype("M8[ns]"))
            return text.removesuffix(".000000000") + "Z" * (zone is not None)
        case "scalar", (Built(args=(str(code), *_), state=(_, "<" | "|", *_)), raw):
            if code in ("b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"):
                return str(np.frombuffer(_bytes(raw), code)[0])
            if code.startswith("U"):
                return _bytes(raw).decode("utf-32-le").rstrip("\0")
    raise LookupError
