"""Lines that hold only numbers as programs write them, which NumPy's parser takes all at once."""

from dataclasses import dataclass
from typing import Any

import numpy as np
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
    between = f"{delimiter} \t\r\n".encode()
    if delimiter not in f",;\t|{SPACES}" or text.encode(errors="replace").translate(
        None, _IN_NUMBERS + between
    ):
        return None
    lines = text.splitlines()
    if not lines or not lines[0].strip():
        return None
    try:
        how = None if delimiter == SPACES else delimiter
        numbers = np.loadtxt(lines, np.float64, comments=None, delimiter=how, ndmin=2)
    except ValueError:
        return None
    return numbers if len(numbers) == len(lines) and not np.isinf(numbers).any() else None


def spelling_of(text: str, delimiter: str, columns: int) -> Spelling | None:
    """Of text that was `parsed`. None if some number may be more exact than a float64."""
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
