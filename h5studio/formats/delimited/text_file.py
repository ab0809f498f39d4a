"""A delimited file as blocks of rows, any of which can be read again."""

import codecs
import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from h5studio.core import progress
from h5studio.core.encodings import WESTERN, read_text
from h5studio.core.errors import RefusedError
from h5studio.core.options import ENCODING
from h5studio.files.location import FileSpan, OpenSpan
from h5studio.formats.delimited import plain_numbers
from h5studio.formats.delimited.layout import SAMPLE_ROWS, find_layout, is_comment
from h5studio.formats.delimited.options import CsvOptions, at_line
from h5studio.formats.delimited.rows import MAX_ROW_CHARACTERS, Rows, trimmed

_BLOCK_CELLS = 1 << 17
_BLOCK_CHARACTERS = 8 << 20
_NUMBER_CHARACTERS = 1 << 18
_FIRST_CHARACTERS = 1 << 13  # the first block is read cell by cell, to learn the decimal mark
_SAMPLE_CHARACTERS = 1 << 18
_SAMPLE_BYTES = 1 << 16
_PREVIEW_SAMPLES = 512
# Western European text has no long runs of accents, and none of the pairs that UTF-8 turns into.
_NOT_WESTERN = re.compile("[^\0-\x7f]{4}|[ÂÃ][^\0-\x7fÀ-ÿ]|[\udc80-\udcff]")
_UNDECODED = re.compile("[\udc80-\udcff]")
SETTLE_ENCODING = (
    f"Name its encoding with {ENCODING}, such as cp1250, cp1251, mac-roman or shift-jis"
)


@dataclass(frozen=True, slots=True)
class Place:
    position: int
    line: int  # the last one before it


@dataclass(frozen=True, slots=True)
class RowBlock:
    start: Place
    bytes_read: int
    lines: list[int]
    rows: list[list[str]]
    gaps: list[int]  # for each row that has empty lines above it, the last of those


@dataclass(frozen=True, slots=True)
class NumberBlock:
    """Lines of plain numbers, each of which is a row."""

    start: Place
    bytes_read: int
    text: str
    numbers: NDArray[np.float64]

    def as_rows(self, delimiter: str, *, only_last: bool = False) -> RowBlock:
        lines, text = range(self.start.line + 1, self.start.line + 1 + len(self.numbers)), self.text
        if only_last:
            lines, text = lines[-1:], text.rstrip().rpartition("\n")[2]
        text = "\n".join(text.splitlines()[-len(lines) :])
        rows = [row for _, row in Rows(io.StringIO(text), delimiter)]
        return RowBlock(self.start, self.bytes_read, [*lines], rows, [])


class TextFile:
    """With `is_guess`, text that speaks against the encoding is not taken."""

    def __init__(self, file: Path, encoding: str, options: CsvOptions, *, is_guess: bool) -> None:
        self._span = FileSpan(file)
        self.stamp, self.encoding = self._span.stamp, encoding
        is_western = is_guess and encoding == WESTERN
        self._misread = _NOT_WESTERN if is_western else _UNDECODED
        self._tried = "UTF-8 or Western European" if is_western else encoding
        self.layout = find_layout(self.sample(options.header or 0), options)
        self._check_text([self.layout.header_line], [list(self.layout.header)])

    def _open(self) -> "io.TextIOWrapper[Any]":
        stream = self._span.stream(_SAMPLE_BYTES)
        return io.TextIOWrapper(stream, self.encoding, "surrogateescape", newline="")

    def sample(self, header_line: int) -> str:
        """The first lines. Those above a header that was named are left empty."""
        lines: list[str] = []
        size = filled = 0
        with self._open() as stream:
            while filled < 2 * SAMPLE_ROWS and (size < _SAMPLE_CHARACTERS or filled < 6):
                text = stream.readline(MAX_ROW_CHARACTERS)
                if "\0" in text or len(text) == MAX_ROW_CHARACTERS:
                    next(iter(Rows(io.StringIO(text), ",", len(lines))))  # refuses it
                if not text or size > 4 * MAX_ROW_CHARACTERS:
                    break
                is_above = len(lines) + 1 < header_line and "sep=" not in text[:8].lower()
                lines.append("\r\n" if is_above else text)
                size += len(lines[-1])
                filled += bool(lines[-1].strip(" \t\r\n,;"))
        return "".join(lines)

    def blocks(
        self, start: Place | None = None, most_rows: int | None = None
    ) -> Iterator[RowBlock | NumberBlock]:
        """The rows of data: no titles, comments, empty rows or repeats of the header."""
        self.stamp.verify()
        with self._open() as stream:
            place = start or self._skip_to_data(stream)
            stream.seek(place.position)
            reader = Rows(stream, self.layout.delimiter, place.line)
            while True:
                if not most_rows and (block := self._take_numbers(stream, place)):
                    yield block
                    reader.line += len(block.numbers)
                    place = Place(stream.tell(), reader.line)
                    continue
                stream.seek(place.position)
                lines, rows, gaps = self._take(reader, most_rows)
                if not rows:
                    return
                self._check_text(lines, rows)
                yield RowBlock(place, stream.buffer.tell(), lines, rows, gaps)
                place = Place(stream.tell(), reader.line)

    def _skip_to_data(self, stream: TextIO) -> Place:
        layout = self.layout
        before = (layout.header_line or layout.first_line) - 1
        for _ in range(before):
            stream.readline(MAX_ROW_CHARACTERS)
        reader = Rows(stream, layout.delimiter, before)
        if layout.header_line:
            next(iter(reader))  # a header can run over several lines
        return Place(stream.tell(), reader.line)

    def _take_numbers(self, stream: "io.TextIOWrapper[Any]", place: Place) -> NumberBlock | None:
        layout = self.layout
        is_first = place.line < layout.first_line
        text = stream.read(_FIRST_CHARACTERS if is_first else _NUMBER_CHARACTERS)
        rest = stream.readline(MAX_ROW_CHARACTERS)
        numbers = plain_numbers.parsed(text + rest, layout.delimiter)
        if numbers is None or len(rest) == MAX_ROW_CHARACTERS:
            return None
        header = plain_numbers.parsed(layout.delimiter.join(layout.header), layout.delimiter)
        if header is not None and (
            header.shape[1] != numbers.shape[1] or (numbers == header).all(axis=1).any()
        ):
            return None  # a header of numbers may be repeated among the rows
        return NumberBlock(place, stream.buffer.tell(), text + rest, numbers)

    def _take(
        self, reader: Rows, most_rows: int | None
    ) -> tuple[list[int], list[list[str]], list[int]]:
        header, delimiter = list(self.layout.header), self.layout.delimiter
        lines: list[int] = []
        rows: list[list[str]] = []
        gaps: list[int] = []
        cells, empty, limit = 0, 0, reader.characters + _BLOCK_CHARACTERS
        for line, row in reader:
            if not any(row) and not (len(row) == len(header) == 1 and reader.was_quoted):
                empty = line
                continue
            may_be_comment = len(header) != 1 and row[0][:1] == "#" and not reader.was_quoted
            if may_be_comment and is_comment(row, delimiter):
                continue
            if len(header) > 1 and row[0] == header[0] and trimmed(row) == header:
                continue
            if empty:
                gaps.append(empty)
                empty = 0
            lines.append(line)
            rows.append(row)
            cells += len(row)
            if cells >= _BLOCK_CELLS or reader.characters >= limit or len(rows) == most_rows:
                break
        return lines, rows, gaps

    def _check_text(self, lines: list[int], rows: list[list[str]]) -> None:
        if all(map(str.isascii, map("".join, rows))):
            return
        for line, row in zip(lines, rows, strict=True):
            for cell in filter(self._misread.search, row):
                raise at_line(line, cell, f"is not {self._tried} text", SETTLE_ENCODING)


def encoding_of(file: Path, *, is_preview: bool) -> str:
    """By the start, and the first place that is not ASCII. Every row is checked as it is read."""
    with OpenSpan(file) as span, span.stream() as stream:
        sample = stream.read(_SAMPLE_BYTES)
        if sample.isascii():
            progress.begin(f"Reading {file.name}", span.size)
            blocks = iter(lambda: stream.read(_SAMPLE_BYTES), b"")
            for block in itertools.islice(blocks, _PREVIEW_SAMPLES if is_preview else None):
                progress.advance(len(block))
                if not block.isascii():
                    sample += block
                    break
        sample += stream.read(_SAMPLE_BYTES)
        _, encoding = read_text(sample, is_cut=bool(stream.read(1)))
    # Where none fits, reading the rows finds the line to name.
    return codecs.lookup(encoding or "utf-8").name


def undecodable(encoding: str) -> RefusedError:
    return RefusedError(f"the file is not {encoding} text, or is cut short", advice=SETTLE_ENCODING)
