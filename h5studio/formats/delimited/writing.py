"""Writing a dataset, or a slice of it, as CSV in which every value is exact."""

import math
import re
from collections.abc import Callable, Iterator
from typing import Any, TextIO

from numpy.typing import NDArray

from h5studio.core import cells, progress
from h5studio.core.formulas import defused
from h5studio.core.records import DataType, Family
from h5studio.core.source import Source
from h5studio.core.text import shape_text
from h5studio.formats.delimited.layout import PLAIN_HEADER
from h5studio.formats.selected import Selected

_SHEET = (1_048_576, 16_384)  # the rows and columns that Excel and LibreOffice can open
_CELLS_AT_ONCE = 1 << 16
_NUMBERS = (Family.FLOAT, Family.INTEGER, Family.BOOL, Family.COMPLEX)
_NEEDS_QUOTES = re.compile(r'[",;|\t\r\n]|\A[\s#]|\s\Z|\A\Z')


def table_shape(selected: Selected) -> tuple[int, int]:
    if selected.type.family is Family.COMPOUND:
        return selected.count, len(cells.columns(selected.type))
    return math.prod(selected.shape[:1]), math.prod(selected.shape[1:])


def csv_notes(selected: Selected) -> list[str]:
    notes, shape = [], selected.shape
    if selected.type.family is Family.COMPOUND and len(shape) > 1:
        notes.append("Each record is a row, with the last axis changing fastest.")
    elif len(shape) > 2:
        notes.append(
            f"Each row holds {shape_text(shape[1:])} values, the last axis changing fastest."
        )
    if any(column.type.family is Family.TEXT for column in cells.columns(selected.type)):
        notes.append("Text that a spreadsheet would run as a formula gets a ' in front.")
    if any(size > most for size, most in zip(table_shape(selected), _SHEET, strict=True)):
        notes.append(
            "A spreadsheet opens only the first {:,} rows and {:,} columns.".format(*_SHEET)
        )
    return notes


def write_csv(
    stream: TextIO,
    source: Source,
    selected: Selected,
    delimiter: str,
    dates: Callable[[NDArray[Any]], list[str] | None] | None = None,
) -> None:
    """Numbers stand alone, as `numpy.loadtxt` wants them. Anything else gets a header."""
    kind, (_, width) = selected.type, table_shape(selected)
    columns = cells.columns(kind)
    runs = _runs(source, selected, max(1, _CELLS_AT_ONCE // len(columns)))
    if kind.family is Family.COMPOUND:
        stream.write(delimiter.join(_quoted(column.name) for column in columns) + "\n")
        for run in runs:
            texts = [_texts(column.pick(run), column.type) for column in columns]
            stream.writelines(delimiter.join(row) + "\n" for row in zip(*texts, strict=True))
        return
    if dates or kind.family not in _NUMBERS:
        numbered = (f"{delimiter * bool(at)}{PLAIN_HEADER} {at + 1}" for at in range(width))
        stream.writelines([PLAIN_HEADER] if width == 1 else numbered)
        stream.write("\n")
    column = 0
    for run in runs:
        pieces = [delimiter] * (2 * len(run))
        pieces[::2] = (dates and dates(run)) or _texts(run, kind)
        ends = slice(2 * (width - column) - 1, None, 2 * width)
        pieces[ends] = ["\n"] * len(pieces[ends])
        stream.write("".join(pieces))
        column = (column + len(run)) % width


def _runs(source: Source, selected: Selected, length: int) -> Iterator[NDArray[Any]]:
    for block in selected.blocks(source):
        flat = block.reshape(-1)
        for start in range(0, len(flat), length):
            yield flat[start : start + length]
            progress.advance(min(length, len(flat) - start))


def _texts(values: NDArray[Any], kind: DataType) -> list[str]:
    texts = cells.texts(values, kind)
    return texts if kind.family in _NUMBERS else list(map(_quoted, texts))


def _quoted(text: str) -> str:
    text = defused(text)
    return '"{}"'.format(text.replace('"', '""')) if _NEEDS_QUOTES.search(text) else text
