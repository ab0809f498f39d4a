"""Exact text and strict JSON for the values that a `Source` gives.

Text comes back as stored, control characters and all: make it `printable` where it is shown.
"""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core.encodings import read_text
from h5studio.core.json_text import indented
from h5studio.core.records import Attribute, DataType, Family, Reference
from h5studio.core.text import counted, json_text

MAX_ARRAY_COLUMNS = 64  # a larger array inside a record stays one column
ATTRIBUTE_LIMIT = 1_000_000  # characters

_NON_FINITE = {"nan": "NaN", "inf": "Inf", "-inf": "-Inf"}


@dataclass(frozen=True, slots=True)
class Column:
    """One leaf of a compound type, such as `position.xyz[1]`. Other types have one, unnamed."""

    name: str
    type: DataType
    steps: tuple[str | tuple[int, ...], ...] = ()

    def pick(self, values: NDArray[Any]) -> NDArray[Any]:
        for step in self.steps:
            index: Any = step if isinstance(step, str) else (..., *step)
            values = values[index]
        return values


def columns(type: DataType) -> list[Column]:
    """An array type that is no field is not spread out: `read` gives it as further axes."""
    if type.family is Family.ARRAY and type.base:
        return columns(type.base)
    return _leaves(Column("", type))


def _leaves(column: Column) -> list[Column]:
    name, type, steps = column.name, column.type, column.steps
    if type.family is Family.COMPOUND:
        inner = [
            Column(f"{name}.{field}" if steps else field, field_type, (*steps, field))
            for field, field_type in type.fields
        ]
    elif type.family is Family.ARRAY and type.base and math.prod(type.shape) <= MAX_ARRAY_COLUMNS:
        inner = [
            Column(f"{name}[{','.join(map(str, index))}]", type.base, (*steps, index))
            for index in np.ndindex(type.shape)
        ]
    else:
        return [column]
    return [leaf for each in inner for leaf in _leaves(each)]


def decode_text(raw: bytes | str) -> str:
    """UTF-8, which HDF5 prescribes, or else what the bytes most likely are."""
    if isinstance(raw, str):
        return raw
    try:
        return raw.decode()
    except UnicodeDecodeError:
        text, encoding = read_text(bytes(raw))
    # Binary data, such as a pickle or a picture, keeps its bytes for `printable` to spell out.
    is_binary = not encoding or any(char < "\t" or "\r" < char < " " for char in text[:4096])
    return raw.decode("utf-8", "surrogateescape") if is_binary else text


def float_text(value: Any) -> str:
    """The shortest text that reads back as the same number in the value's own type.

    A whole number keeps its own digits: the float16 65504 is not shown as 65500.
    """
    if isinstance(value, np.longdouble):
        text = str(value)
    elif isinstance(value, float) or (float(value).is_integer() and abs(float(value)) < 1e16):
        text = repr(float(value))
    elif isinstance(value, np.floating):
        text = repr(float(str(value)))
    else:
        text = _narrow_float_text(value.__class__, value.tobytes())
    return _NON_FINITE.get(text, text)


@lru_cache(maxsize=1 << 16)
def _narrow_float_text(kind: Any, raw: bytes) -> str:
    """bfloat16 and 8-bit floats."""
    exact = float(np.frombuffer(raw, kind)[0])
    if math.isfinite(exact):
        for digits in range(9):
            guess = float(f"{exact:.{digits}e}")
            with np.errstate(over="ignore"):
                if float(kind(guess)) == exact:
                    return repr(guess)
    return repr(exact)


def _complex_text(value: Any) -> str:
    imaginary = float_text(value.imag)
    return f"{float_text(value.real)}{'' if imaginary[0] == '-' else '+'}{imaginary}j"


def _reference_text(value: Reference) -> str:
    if value.path is None:
        return f"({value.region})" if value.region else "(null)"
    return f"{value.path}[{value.region}]" if value.region else value.path


def _opaque_text(value: Any) -> str:
    if isinstance(value, bytes | np.void):
        return "0x" + (value if isinstance(value, bytes) else value.tobytes()).hex()
    if isinstance(value, Decimal):
        return f"{value:g}" if value.is_finite() else float_text(float(value))
    return str(value)


def _writer(type: DataType) -> Callable[[Any], str]:
    match type.family:
        case Family.FLOAT:
            return float_text
        case Family.INTEGER:
            return lambda value: str(int(value))
        case Family.BOOL:
            return lambda value: "True" if value else "False"
        case Family.ENUM:
            names = {number: name for name, number in type.enum}
            return lambda value: names.get(int(value), str(int(value)))
        case Family.COMPLEX:
            return _complex_text
        case Family.TEXT:
            return lambda value: decode_text(value or b"")
        case Family.REFERENCE:
            return _reference_text
        case Family.OPAQUE:
            return _opaque_text
        case _:
            return lambda value: cell_text(value, type)


def cell_text(value: Any, type: DataType, *, limit: int | None = None) -> str:
    """One element, or an array of them in brackets. Text beyond `limit` characters ends in `…`."""
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value[()]
    if type.family is Family.TEXT and not isinstance(value, np.ndarray):
        text = decode_text(value or b"")
    else:
        text = _nested_text(value, type, math.inf if limit is None else limit)
    return text if limit is None or len(text) <= limit else text[: max(0, limit - 1)] + "…"


def _nested_text(value: Any, type: DataType, room: float) -> str:
    """It stops a little past `room`, however large the value is."""
    if value is None:
        return "null"
    inner = _element_type(value, type)
    if inner is not None:
        items = (("", item, inner) for item in value)
    elif type.family is Family.COMPOUND:
        items = ((f"{name}: ", value[name], field) for name, field in type.fields)
    elif type.family is Family.TEXT:
        return json.dumps(decode_text(value), ensure_ascii=False)
    else:
        return _writer(type)(value)
    written = []
    for label, item, item_type in items:
        if room < 0:
            break
        written.append(label + _nested_text(item, item_type, room))
        room -= len(written[-1]) + 2 * (len(written) > 1)
    return ("[{}]" if inner else "{{{}}}").format(", ".join(written))


def _element_type(value: Any, type: DataType) -> DataType | None:
    """The type with which to read what an array holds; None if `value` is no array."""
    if not isinstance(value, np.ndarray):
        return None
    if type.base and type.family is Family.ARRAY:
        return type.base
    if type.base and type.family is Family.RAGGED:
        holds_rows = value.dtype == object and value.size and isinstance(value.flat[0], np.ndarray)
        return type if holds_rows else type.base
    return type


def texts(values: NDArray[Any], type: DataType, *, limit: int | None = None) -> list[str]:
    """The text of every element, in C order. An array type's own axes stay within one text."""
    if type.family is Family.ARRAY:
        return [cell_text(item, type, limit=limit) for item in values.reshape(-1, *type.shape)]
    flat = values.ravel()
    if type.family is Family.INTEGER or (type.family is Family.FLOAT and flat.dtype == float):
        written = list(map(repr if flat.dtype.kind in "iuf" else _writer(type), flat.tolist()))
        return [_NON_FINITE.get(text, text) for text in written]
    if limit is not None and not type.is_real:
        return [cell_text(item, type, limit=limit) for item in flat]
    return list(map(_writer(type), flat))


def attribute_text(
    attribute: Attribute, *, pretty: bool = True, limit: int = ATTRIBUTE_LIMIT
) -> str:
    """The value, or why there is none. `pretty` indents JSON, and gives long lists a line a row."""
    value, type = attribute.value, attribute.type
    if attribute.problem:
        return attribute.problem
    if value is None:
        return "null"
    text = cell_text(value, type, limit=limit)
    if not pretty:
        return text
    if type.family is Family.TEXT and np.size(value) == 1:
        return (
            indented(decode_text(np.ravel(value)[0] if attribute.shape else value), limit) or text
        )
    inner = _element_type(value, type)
    if inner is None or len(text) <= 80 or (inner.is_real and value.ndim == 1):
        return text
    lines: list[str] = []
    for item in value:
        if limit <= 0:
            lines.append(f"… and {counted(len(value) - len(lines), 'more row')}")
            break
        lines.append(cell_text(item, inner, limit=limit))
        limit -= len(lines[-1]) + 1
    return "\n".join(lines)


def to_json(value: Any, type: DataType) -> Any:
    """Lists, objects, numbers and strings. NaN and infinities are the strings of `float_text`."""
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value[()]
    if value is None:
        return None
    inner = _element_type(value, type)
    if inner is not None:
        if inner.family in (Family.INTEGER, Family.BOOL) and value.dtype.kind in "iub":
            return value.tolist()
        return [to_json(item, inner) for item in value]
    match type.family:
        case Family.FLOAT:
            return _json_float(value)
        case Family.INTEGER:
            return int(value)
        case Family.BOOL:
            return bool(value)
        case Family.COMPLEX:
            return {"real": _json_float(value.real), "imag": _json_float(value.imag)}
        case Family.COMPOUND:
            return {json_text(name): to_json(value[name], field) for name, field in type.fields}
        case Family.REFERENCE if value == Reference(None):
            return None
        case Family.OPAQUE if isinstance(value, int) and not isinstance(value, np.generic):
            return value
        case _:
            return json_text(_writer(type)(value))


def _json_float(value: Any) -> float | str:
    # The stored number itself, not its shortest text, which a reader would take as float64.
    number = float(value)
    return number if math.isfinite(number) and number == value else float_text(value)
