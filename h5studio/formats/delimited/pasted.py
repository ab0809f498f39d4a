"""A block of cells pasted from a spreadsheet."""

import io

from h5studio.core.errors import RefusedError
from h5studio.core.formulas import restored
from h5studio.formats.delimited.numbers import (
    UNSURE,
    Evidence,
    TwoReadingsError,
    choose_decimal,
    plain,
    readings_of,
)
from h5studio.formats.delimited.rows import Rows


def parse_pasted(text: str, *, numbers: bool = True, decimal: str | None = None) -> list[list[str]]:
    """Rows of equal length. With `numbers`, each number is respelt as Python writes it.

    `decimal` is the person's answer, which settles `1,234` where no other cell does. With
    `UNSURE`, `1.234` needs an answer too.
    """
    try:
        rows = [cells for _, cells in Rows(io.StringIO(text, newline=""), "\t")]
    except RefusedError:
        # Spreadsheets leave a lone quote in a cell as it is.
        rows = [[cell.strip() for cell in line.split("\t")] for line in text.splitlines()]
    while len(rows) > 1 and not any(rows[-1]):
        rows.pop()
    width = max(map(len, rows), default=0)
    rows = [[restored(cell) for cell in row] + [""] * (width - len(row)) for row in rows]
    if not numbers:
        return rows
    evidence = Evidence()
    for line, row in enumerate(rows, 1):
        for cell in row:
            evidence.note(line, cell, readings_of(cell))
    try:
        is_open = decimal in (".", ",") and not evidence.only
        is_usual = decimal != UNSURE
        mark = (
            decimal
            if decimal and is_open
            else choose_decimal([evidence], points_are_usual=is_usual)
        )
    except RefusedError as error:
        error.advice = "Copy the numbers with one kind of decimal mark and none for thousands"
        if isinstance(error, TwoReadingsError):
            error.is_typed = True
        raise
    return [[plain(cell, mark) or cell for cell in row] for row in rows]
