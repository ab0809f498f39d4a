"""A CSV file as one array. It is read once to learn its shape and types, then again on demand."""

import bisect
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core import progress, regions
from h5studio.core.encodings import WESTERN
from h5studio.core.errors import Error, RefusedError
from h5studio.core.formulas import restored
from h5studio.core.options import DECIMAL, HEADER_ROW, TEXT_COLUMN
from h5studio.core.regions import Region
from h5studio.core.text import counted, listed, printable
from h5studio.formats.delimited.column_contents import TEXT_DTYPE, ColumnContents
from h5studio.formats.delimited.column_values import convert, convert_parsed, described
from h5studio.formats.delimited.layout import SETTLE_HEADER
from h5studio.formats.delimited.numbers import choose_decimal
from h5studio.formats.delimited.options import CsvOptions, at_line
from h5studio.formats.delimited.survey import Survey, columns_of
from h5studio.formats.delimited.text_file import (
    SETTLE_ENCODING,
    NumberBlock,
    RowBlock,
    TextFile,
    encoding_of,
    undecodable,
)

_DASHES = frozenset("-–—")
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum(me)?|gesamt|average|mean):?", re.IGNORECASE)


def read_table(file: Path, options: CsvOptions, most_rows: int | None = None) -> "Table":
    encoding = options.encoding or encoding_of(file, is_preview=bool(most_rows))
    try:
        try:
            text = TextFile(file, encoding, options, is_guess=not options.encoding)
            return Table(text, options, most_rows)
        except UnicodeError:
            raise undecodable(encoding) from None
    except Error as error:
        error.file = str(file)
        raise


class Table:
    """Numbers give one type and up to two axes; any other mix gives a compound."""

    def __init__(self, text: TextFile, options: CsvOptions, most_rows: int | None) -> None:
        self.text, self._options, self._most_rows = text, options, most_rows
        self._cached: tuple[int, NDArray[Any]] | None = None
        self._survey = Survey(text, options, most_rows)
        header, found = text.layout.header, self._survey.columns
        names = [restored(name) for name in header] + [""] * (len(found) - len(header))
        self._kept = [at for at, item in enumerate(found) if names[at] or not item.is_blank]
        self.names = _unique([names[at] for at in self._kept])
        self._contents = [found[at] for at in self._kept]
        self._as_text = {self._column_named(name) for name in options.text}
        numeric = [
            column.evidence
            for at, column in enumerate(self._contents)
            if column.is_numeric and at not in self._as_text
        ]
        is_usual = text.layout.delimiter != ";"
        self.decimal = options.decimal or choose_decimal(numeric, points_are_usual=is_usual)
        wanted = options.dtype
        self.dtype = self._inferred_dtype() if wanted is None else np.dtype(wanted).base
        self._order = self._match_columns()
        is_flat = self.dtype.names is not None or len(self.names) == 1
        rows = self._survey.starts[-1]
        self.shape = (rows,) if is_flat else (rows, len(self.names))
        self._refuse_doubtful_rows()
        if wanted is not None or any(column.is_extreme for column in self._contents):
            progress.begin("Checking the values", len(self._survey.places), "blocks")
            for number in range(len(self._survey.places)):
                if not self._survey.plain.get(number):
                    self._block(number)
                progress.advance()

    def _refuse_doubtful_rows(self) -> None:
        """A dropped line puts every later row beside the wrong label; a sum is no example."""
        rows, gaps, first_gap = self.shape[0], self._survey.gaps, self._survey.first_gap
        is_double_spaced = rows > 2 and gaps >= rows - 1
        if len(self.names) == 1 and gaps and not is_double_spaced:
            raise RefusedError(
                f"line {first_gap} is empty, which in one column may be a missing value",
                advice='Remove the empty lines, or write NA (for text, "") in them',
            )
        line, row = self._survey.first_row
        marks = {cell.strip() for cell in row} - {""}
        if self.text.layout.header and len(self.names) > 1 and marks and marks <= _DASHES:
            advice = "Remove that line; or, if its values are missing, write NA for them"
            raise at_line(line, self.text.layout.delimiter.join(row), "may give units", advice)
        line, row = self._survey.last_row
        if self.dtype.names and not self._most_rows and any(self._columns_of("iuf")):
            for at, column in enumerate(self._kept):
                if _SUMMARY.fullmatch(row[column]) and at not in self._as_text:
                    advice = (
                        f"Remove that line; or, if it is data, give {TEXT_COLUMN.set_to(at + 1)}"
                    )
                    raise at_line(line, row[column], "may label a summary row", advice)

    def _column_named(self, name: str) -> int:
        if name in self.names:
            return self.names.index(name)
        if name.isdecimal() and len(name) < 9 and 1 <= int(name) <= len(self.names):
            return int(name) - 1
        raise RefusedError(
            f'there is no column "{name}"', advice=f"Choose from {listed(self.names)}"
        )

    def _label(self, at: int) -> str:
        name = printable(self.names[at], limit=40)
        return f'the column "{name}"' if self.text.layout.header else name

    def _inferred_dtype(self) -> np.dtype[Any]:
        types = [
            TEXT_DTYPE if at in self._as_text else column.dtype(self.decimal)
            for at, column in enumerate(self._contents)
        ]
        strays = [
            (*stray, at)
            for at, column in enumerate(self._contents)
            if types[at].kind in "iuf" and (stray := column.first_word or column.first_truth)
        ]
        if strays:
            line, cell, at = min(strays)
            raise at_line(
                line,
                cell,
                f"is not a number, as the rest of {self._label(at)} is",
                f"Correct it, or keep the column as text with {TEXT_COLUMN.set_to(at + 1)}. "
                f"If this is the header, give {HEADER_ROW.set_to(line)}",
            )
        kinds = {dtype.kind for dtype in types}
        if len(types) == 1 or (len(kinds) == 1 and kinds != {"O"}):
            return types[0]
        if kinds == {"i", "f"} and all(column.fits_float for column in self._contents):
            return np.dtype(np.float64)
        if kinds == {"i", "u"} and not any(column.has_negatives for column in self._contents):
            return np.dtype(np.uint64)
        return np.dtype(list(zip(self.names, types, strict=True)))

    def _match_columns(self) -> list[int]:
        """The column for each field of a compound: by name where they agree, else in order."""
        if self.dtype.names is None:
            return list(range(len(self.names)))
        fields = [name for name, _ in _leaves(np.empty(0, self.dtype))]
        for spelling in (str, str.casefold):
            have, want = [*map(spelling, self.names)], [*map(spelling, fields)]
            if sorted(have) == sorted(want) and len(set(have)) == len(have):
                places = {name: at for at, name in enumerate(have)}
                return [places[name] for name in want]
        is_shifted = any(
            name in want and name != other for name, other in zip(have, want, strict=False)
        )
        if len(have) != len(want) or is_shifted:
            raise RefusedError(
                f"its columns ({listed(self.names)}) are not the fields wanted ({listed(fields)})",
                advice="Give one column for each field, under the field's name",
            )
        return list(range(len(fields)))

    def _block(self, number: int) -> NDArray[Any]:
        if self._cached is None or self._cached[0] != number:
            block = next(self.text.blocks(self._survey.places[number], self._most_rows))
            if isinstance(block, NumberBlock):
                values = self._from_numbers(block.numbers) if number in self._survey.plain else None
                if values is None:
                    values = self._from_cells(block.as_rows(self.text.layout.delimiter))
            else:
                values = self._from_cells(block)
            self._cached = number, values
        return self._cached[1]

    def _from_numbers(self, numbers: NDArray[Any]) -> NDArray[Any] | None:
        if numbers.shape[1] != len(self._kept):
            return None
        values = np.zeros((len(numbers), *self.shape[1:]), self.dtype)
        are_whole = [not column.fractional for column in self._contents]
        parts = (
            [(values, numbers.reshape(values.shape), all(are_whole))]
            if self.dtype.names is None
            else [
                (leaf, numbers[:, at], are_whole[at])
                for (_, leaf), at in zip(_leaves(values), self._order, strict=True)
            ]
        )
        for target, wide, is_whole in parts:
            if (found := convert_parsed(wide, described(target.dtype), are_whole=is_whole)) is None:
                return None
            target[:] = found
        return values

    def _from_cells(self, block: RowBlock) -> NDArray[Any]:
        columns = columns_of(block, self._kept[-1] + 1)
        values = np.zeros((len(block.rows), *self.shape[1:]), self.dtype)
        how = replace(self._options, decimal=self.decimal)
        for (_, target), at in zip(_leaves(values), self._order, strict=True):
            cells = columns[self._kept[at]]
            target[:] = convert(block.lines, cells, target.dtype, how, self._label(at))
        return values

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_cached": None}

    def read(self, region: Region) -> NDArray[Any]:
        values = np.empty(regions.shape_of(region), self.dtype)
        rest, at = region[0], 0
        while rest:
            number = bisect.bisect_right(self._survey.starts, rest.start) - 1
            start, stop = self._survey.starts[number : number + 2]
            rows = regions.overlap(rest, start, stop)
            inside = range(rows.start - start, rows[-1] + 1 - start, rows.step)
            values[at : at + len(rows)] = self._block(number)[
                regions.as_slices((inside, *region[1:]))
            ]
            rest, at = rest[len(rows) :], at + len(rows)
        return values

    def columns(self, values: NDArray[Any]) -> list[tuple[str, NDArray[Any]]]:
        """Rows that were read, as the file's columns under their names."""
        pairs = zip(self._order, (leaf for _, leaf in _leaves(values)), strict=True)
        return [(self.names[at], leaf) for at, leaf in sorted(pairs, key=lambda pair: pair[0])]

    def _columns_of(self, kinds: str) -> Iterator[tuple[int, ColumnContents]]:
        empty = np.empty((0, *self.shape[1:]), self.dtype)
        for at, (_, leaf) in enumerate(self.columns(empty)):
            if leaf.dtype.kind in kinds:
                yield at, self._contents[at]

    @property
    def notes(self) -> tuple[str, ...]:
        notes = []
        if skipped := self.text.layout.skipped:
            title = printable(" ".join(filter(None, skipped[0][1])), limit=60)
            notes.append(
                f'Skipped {counted(len(skipped), "line")} above the table, from "{title}".'
            )
        if padded := [
            self.names[at] for at, one in self._columns_of("iuf") if one.has_leading_zeros
        ]:
            notes.append(
                f"Leading zeros are dropped in {listed(padded)}; {TEXT_COLUMN} keeps them."
            )
        if blank := sorted(set(range(self._kept[-1])) - set(self._kept)):
            notes.append(f"Skipped empty columns: {listed([str(at + 1) for at in blank])}.")
        layout, (_, row) = self.text.layout, self._survey.last_row
        is_open = not (layout.header or self._options.delimiter or self._options.decimal)
        if is_open and layout.delimiter == "," and len(row) == 2 and self._may_be_decimals:
            notes.append(
                f'"{",".join(row)}" is read as two numbers. '
                f"If it is one, give {DECIMAL.set_to('comma')}."
            )
        return tuple(notes)

    @property
    def _may_be_decimals(self) -> bool:
        """Whether the second of two columns could be the decimals of the first."""
        if len(self._contents) != 2 or self._contents[1].has_negatives:
            return False
        return all(column.dtype(self.decimal).kind in "iu" for column in self._contents)

    @property
    def warnings(self) -> tuple[str, ...]:
        warnings = []
        gaps = [column for _, column in self._columns_of("fV") if column.first_missing]
        if gaps:
            line = min(column.first_missing[0] for column in gaps if column.first_missing)
            count = counted(sum(column.missing for column in gaps), "missing value")
            warnings.append(f"{count} read as NaN, the first on line {line}.")
        if self.text.encoding == WESTERN and not self._options.encoding:
            warnings.append(
                f"It is not UTF-8, and was read as Western European. {SETTLE_ENCODING}."
            )
        layout = self.text.layout
        if layout.is_header_assumed:
            warnings.append(f"Line {layout.header_line} was taken as the header. {SETTLE_HEADER}.")
        fields = [name for name, _ in _leaves(np.empty(0, self.dtype))]
        is_renamed = {*map(str.casefold, fields)} != {*map(str.casefold, self.names)}
        if layout.header and self.dtype.names and is_renamed:
            warnings.append(
                f"Its columns ({listed(self.names)}) are not the fields ({listed(fields)}), "
                "and are taken in order."
            )
        return tuple(warnings)


def _leaves(values: NDArray[Any], name: str = "") -> Iterator[tuple[str, NDArray[Any]]]:
    """A writable view of each column, named as Export names it."""
    if values.ndim > 1:
        for index in np.ndindex(values.shape[1:]):
            label = f"{name}[{','.join(map(str, index))}]"
            yield from _leaves(values[(slice(None), *index)], label)
    elif values.dtype.names is not None:
        for field in values.dtype.names:
            yield from _leaves(values[field], f"{name}.{field}" if name else field)
    else:
        yield name, values


def _unique(names: list[str]) -> list[str]:
    taken: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        name = name or f"column {number}"
        while name in taken:
            name = f"{name}_{number}"
        taken[name] = None
    return list(taken)
