"""The cells of one column, spelt as `fit` reads them."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core.fit import MisfitError, fit, misfit
from h5studio.core.formulas import restored
from h5studio.core.numpy_types import data_type, labels_of
from h5studio.core.options import LOSSY, TEXT_COLUMN
from h5studio.core.records import DataType, Family
from h5studio.formats.delimited.numbers import MISSING, TRUTH, plain
from h5studio.formats.delimited.options import CsvOptions, at_line

_ORDINARY = {mark: re.compile(f"[-+0-9eE{mark}\n]*+") for mark in ".,"}
_MAY_VANISH = re.compile("[eE]-[0-9]{3}|0{99}")


def convert(
    lines: Sequence[int], cells: Sequence[str], dtype: np.dtype[Any], how: CsvOptions, column: str
) -> NDArray[Any]:
    type, decimal = described(dtype), how.decimal or "."
    with contextlib.suppress(MisfitError):
        if (values := _convert_ordinary(cells, type, decimal)) is not None:
            return values
        return fit([_spelt(cell, type, decimal) for cell in cells], type, lossy=how.lossy)
    values = np.empty(len(cells), dtype)
    for index, cell in enumerate(cells):
        try:
            values[index] = fit(_spelt(cell, type, decimal), type, lossy=how.lossy)[()]
        except MisfitError as error:
            advice = "Correct the cell"
            if how.dtype is None:
                advice += f"; or keep its column as text with {TEXT_COLUMN}"
            elif error.is_loss:
                advice += f"; or allow that with {LOSSY}"
            raise at_line(lines[index], cell, f"in {column} {error.fault}", advice) from None
    return values


def described(dtype: np.dtype[Any]) -> DataType:
    type, label = data_type(dtype), labels_of(dtype)
    if "enum" in label:
        return replace(type, family=Family.ENUM, enum=tuple(label["enum"].items()), base=type)
    is_ascii = label.get("vlen") is bytes or label.get("h5py_encoding") == "ascii"
    return replace(type, encoding="ascii") if is_ascii else type


def _convert_ordinary(cells: Sequence[str], type: DataType, decimal: str) -> NDArray[Any] | None:
    """A whole block at once; None if any cell needs a closer look."""
    joined = "\n".join(cells)
    if type.family not in (Family.INTEGER, Family.FLOAT) or not _ORDINARY[decimal].fullmatch(
        joined
    ):
        return None
    if decimal == ",":
        cells = [cell.replace(",", ".") for cell in cells]
    with contextlib.suppress(ValueError, OverflowError, MisfitError):
        if type.family is Family.INTEGER:
            return fit(np.array(list(map(int, cells)), np.int64), type)
        wide = np.array(list(map(float, cells)))
        if wide.all() or not _MAY_VANISH.search(joined):
            return convert_parsed(wide, type, are_whole=False)
    return None


def convert_parsed(wide: NDArray[Any], type: DataType, *, are_whole: bool) -> NDArray[Any] | None:
    """None if the way in which a cell was written could matter, or one does not fit."""
    with contextlib.suppress(MisfitError):
        if type.family is Family.INTEGER and are_whole:
            return fit(wide.astype(np.int64), type)
        if type.family is Family.FLOAT and type.itemsize <= 8:
            values = fit(wide, type)
            is_doubtful = (np.abs(wide) >= 1 << 53) | ((values != wide) & (wide == np.rint(wide)))
            return None if is_doubtful.any() else values
    return None


def _spelt(cell: str, type: DataType, decimal: str) -> str:
    if type.family is Family.TEXT or restored(cell) in dict(type.enum):
        return restored(cell)
    word = cell.strip()
    if word.lower() in MISSING:
        if type.family is not Family.FLOAT:
            misfit(cell, f"is a missing value, which {type.name} cannot hold")
        return "nan"
    if word.lower() in TRUTH:
        return str(int(TRUTH[word.lower()]))
    number = plain(word, decimal)
    if number is None and type.family in (Family.FLOAT, Family.INTEGER):
        misfit(cell, "is not a number")
    return number or word.replace(decimal, ".")
