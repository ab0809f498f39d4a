"""Lines that hold only numbers as programs write them, which are parsed all at once."""

import struct
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from h5studio.formats.delimited.options import SPACES

_IN_NUMBERS = b"0123456789+-.eEna"  # the last two for nan
_LONGEST_WHOLE = 15  # characters; so many digits are exact in a float64
_LONGEST = 99


@dataclass(frozen=True, slots=True)
class Spelling:
    """For each column, whether any of its cells is written so."""

    fractional: NDArray[np.bool_]
    leading_zeros: NDArray[np.bool_]


def parsed(text: str, delimiter: str) -> NDArray[np.float64] | None:
    """A row for each line; None if any cell or line is of another kind."""
    if delimiter not in f",;\t|{SPACES}":
        return None
    codes = text.encode(errors="replace")
    if b"\r" in codes:
        codes = codes.replace(b"\r\n", b"\n")
    between = codes.translate(None, _IN_NUMBERS)
    if between.translate(None, f"{delimiter} \t\r\n".encode()):
        return None
    if (numbers := _as_json(codes, between, delimiter.encode())) is not None:
        return numbers
    lines = text.splitlines()
    if not lines or not lines[0].strip():
        return None
    try:
        how = None if delimiter == SPACES else delimiter
        numbers = np.loadtxt(lines, np.float64, comments=None, delimiter=how, ndmin=2)
    except ValueError:
        return None
    return numbers if len(numbers) == len(lines) and not np.isinf(numbers).any() else None


def _as_json(codes: bytes, between: bytes, delimiter: bytes) -> NDArray[np.float64] | None:
    """Several times quicker than NumPy, but it takes no nan, padding, +1, .5 or 007."""
    columns, rows = between.find(b"\n") + 1, between.count(b"\n")
    if not codes.endswith(b"\n") or between != (delimiter * (columns - 1) + b"\n") * rows:
        return None
    listed = codes.replace(delimiter, b",").replace(b"\n", b",")
    try:
        values = orjson.loads(b"[%b]" % listed[:-1])
    except orjson.JSONDecodeError:
        return None
    if not values:
        return None
    numbers = np.frombuffer(struct.Struct(f"{len(values)}d").pack(*values)).reshape(rows, columns)
    # JSON's -0 is an integer, and so loses its sign.
    return numbers if numbers.all() or b"-0," not in listed else None


def spelling_of(text: str, delimiter: str, numbers: NDArray[np.float64]) -> Spelling | None:
    """Of text that was `parsed`. None if some number may be more exact than a float64."""
    columns = numbers.shape[1]
    if (numbers != np.rint(numbers)).all():
        return Spelling(np.ones(columns, bool), np.zeros(columns, bool))
    codes = np.frombuffer(f" {text}     ".encode(), np.uint8)
    is_inside = (codes > ord(" ")) & (codes != ord(delimiter))
    starts, ends = (np.flatnonzero(is_inside[1:] != is_inside[:-1]) + 1).reshape(-1, 2).T
    is_letter = (codes > ord("9")) & is_inside
    fractional = np.logical_or.reduceat(is_letter | (codes == ord(".")), starts)
    letters = np.flatnonzero(is_letter)
    may_vanish = (codes[letters + 1] == ord("-")) & _is_digit(codes[letters + 4])
    may_vanish &= _is_digit(codes[letters + 3]) & _is_digit(codes[letters + 2])
    if may_vanish.any() or (ends - starts > np.where(fractional, _LONGEST, _LONGEST_WHOLE)).any():
        return None
    padded = (codes[starts] == ord("0")) & (ends - starts > 1) & ~fractional
    return Spelling(*np.reshape([fractional, padded], (2, -1, columns)).max(axis=1))


def _is_digit(codes: NDArray[Any]) -> NDArray[np.bool_]:
    return (codes >= ord("0")) & (codes <= ord("9"))
