"""The first reading of a CSV file: what its columns hold, and where its blocks start."""

import itertools
from collections.abc import Sequence

import numpy as np

from h5studio.core import progress
from h5studio.core.errors import RefusedError
from h5studio.core.options import DELIMITER, HEADER_ROW
from h5studio.core.text import counted
from h5studio.formats.delimited.column_contents import ColumnContents
from h5studio.formats.delimited.column_values import convert_parsed, described
from h5studio.formats.delimited.layout import SETTLE_HEADER
from h5studio.formats.delimited.numbers import MARKS
from h5studio.formats.delimited.options import CsvOptions, at_line
from h5studio.formats.delimited.plain_numbers import spelling_of
from h5studio.formats.delimited.rows import trimmed
from h5studio.formats.delimited.text_file import NumberBlock, Place, RowBlock, TextFile

MAX_COLUMNS = 1_000_000


class Survey:
    def __init__(self, text: TextFile, options: CsvOptions, most_rows: int | None) -> None:
        self._text, self._options = text, options
        self.starts = [0]  # the first row of each block, and then the number of rows
        self.places: list[Place] = []
        self.columns: list[ColumnContents] = []
        self.gaps, self.first_gap = 0, 0
        self.plain: dict[int, bool] = {}  # blocks of plain numbers: are they known to fit?
        self._read(most_rows)

    def _read(self, most_rows: int | None) -> None:
        marks = (self._options.decimal,) if self._options.decimal else MARKS
        progress.begin(f"Reading {self._text.stamp.file.name}", self._text.stamp.size)
        done = 0
        shortest: tuple[int, int, list[str]] | None = None
        blocks = self._text.blocks(most_rows=most_rows)
        for block in itertools.islice(blocks, 1 if most_rows else None):
            count = len(block.rows if isinstance(block, RowBlock) else block.numbers)
            is_surveyed = isinstance(block, NumberBlock) and self._add_numbers(block)
            if isinstance(block, NumberBlock):
                block = block.as_rows(self._text.layout.delimiter, only_last=is_surveyed)
            if not is_surveyed:
                width = self._width(block)
                self.columns += [ColumnContents(marks) for _ in range(width - len(self.columns))]
                for survey, cells in zip(self.columns, columns_of(block, width), strict=True):
                    survey.add(block.lines, cells)
            row = min(block.rows, key=len)
            if shortest is None or len(row) < shortest[0]:
                shortest = len(row), block.lines[block.rows.index(row)], row
            self.gaps += len(block.gaps)
            self.first_gap = self.first_gap or next(iter(block.gaps), 0)
            if not self.places:
                self.first_row = block.lines[0], block.rows[0]
            self.places.append(block.start)
            self.starts.append(self.starts[-1] + count)
            progress.advance(block.bytes_read - done)
            done = block.bytes_read
            self.last_row = block.lines[-1], block.rows[-1]
        if shortest is None:
            raise RefusedError("there are no rows below the header", advice=SETTLE_HEADER)
        if shortest[0] < len(self.columns):
            raise self._uneven(shortest[1], shortest[2], len(self.columns))

    def _add_numbers(self, block: NumberBlock) -> bool:
        """False, having done nothing, where the cells might tell more than their values do."""
        rows, width = block.numbers.shape
        if width != len(self.columns) or self._options.text:
            return False
        spelling = spelling_of(block.text, self._text.layout.delimiter, block.numbers)
        if spelling is None or not all(one.is_numeric and not one.words for one in self.columns):
            return False
        is_whole = not spelling.fractional.any()
        has_point = any("." in survey.evidence.only for survey in self.columns)
        if not (is_whole or has_point):
            return False
        traits = spelling.fractional, spelling.leading_zeros, (block.numbers < 0).any(axis=0)
        for survey, own in zip(self.columns, np.transpose(traits).tolist(), strict=True):
            survey.add_numbers(rows, *own)
        wanted = (
            None if self._options.dtype is None else described(np.dtype(self._options.dtype).base)
        )
        values = wanted and convert_parsed(block.numbers, wanted, are_whole=is_whole)
        self.plain[len(self.places)] = values is not None
        return True

    def _width(self, block: RowBlock) -> int:
        """The header, or else the first row, says how many cells a row has."""
        width = len(self.columns) or len(self._text.layout.header)
        room = len(block.rows[0]) if not self.places else width
        if max(map(len, block.rows)) > width:
            for line, row in zip(block.lines, block.rows, strict=True):
                filled = len(trimmed(row))
                if filled > width and (filled > room or self._text.layout.header):
                    raise self._uneven(line, trimmed(row), width or room)
                width = max(width, filled)
        if width > MAX_COLUMNS:
            problem = f"its number of columns is beyond the limit of {MAX_COLUMNS:,}"
            raise RefusedError(problem, advice="Save data this wide as .npy")
        return width

    def _uneven(self, line: int, row: list[str], width: int) -> RefusedError:
        return at_line(
            line,
            self._text.layout.delimiter.join(row),
            f"has {counted(len(row), 'cell')}, where the table has {counted(width, 'column')}",
            f"Mend or remove that line; or, if the layout was misread, give {DELIMITER} or "
            f"{HEADER_ROW}",
        )


def columns_of(block: RowBlock, width: int) -> list[Sequence[str]]:
    found = itertools.islice(itertools.zip_longest(*block.rows, fillvalue=""), width)
    columns: list[Sequence[str]] = list(found)
    return columns + [[""] * len(block.rows)] * (width - len(columns))
