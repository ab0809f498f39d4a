"""Working out from its first lines how a table is laid out: delimiter, title and header."""

import contextlib
import io
import itertools
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from h5studio.core.errors import RefusedError
from h5studio.core.options import DECIMAL, DELIMITER, HEADER_ROW
from h5studio.formats.delimited.numbers import MARKS, MISSING, TRUTH, is_number, plain
from h5studio.formats.delimited.options import DELIMITERS, SPACES, CsvOptions, at_line
from h5studio.formats.delimited.rows import Row, Rows, trimmed

SAMPLE_ROWS = 200
_SAMPLE_COLUMNS = 64
_DECLARED = re.compile(r'\ufeff*"?sep=(.)"?[,;\t ]*[\r\n]', re.IGNORECASE)
_COMMENT = re.compile(r"#+(\s|$)")
_COMPLEX = re.compile(r"\(?-?(?:[0-9][0-9.e+-]*|nan|inf)[+-](?:[0-9.e+-]+|nan|inf)j\)?", re.I)
_NO_HEADER = HEADER_ROW.set_to(0)
SETTLE_HEADER = f"Give the header's line with {HEADER_ROW}, or {_NO_HEADER} if there is none"
_HEADING = re.compile(
    r"([a-z]+[ _])?((file|class|user)?(name|path)|label|class(es)?|category|id|text|title|file"
    r"|description|caption|comment|sentence|word|tag|type|key|value|date|time|city|country)s?",
    re.IGNORECASE,
)
PLAIN_HEADER = "value"  # what Export writes above one column of text


@dataclass(frozen=True, slots=True)
class Layout:
    delimiter: str
    header: tuple[str, ...]  # empty if there is none
    header_line: int
    first_line: int  # of the data
    skipped: tuple[Row, ...]  # titles above it
    is_header_assumed: bool = False


def find_layout(sample: str, options: CsvOptions) -> Layout:
    declared = _DECLARED.match(sample)
    delimiter = options.delimiter or (declared[1] if declared else _find_delimiter(sample, options))
    rows = _parse(sample, delimiter, after=max(bool(declared), (options.header or 0) - 1))
    if not rows:
        where = f" from line {options.header} on" if options.header else ""
        raise RefusedError(f"the file has no rows{where}", advice="Check that it was saved whole")
    if options.header:
        if rows[0][0] != options.header:
            raise RefusedError(f"line {options.header} is empty", advice=SETTLE_HEADER)
        return Layout(delimiter, _names(rows[0][1], delimiter), rows[0][0], rows[0][0] + 1, ())
    if options.header == 0:
        return _find_header(rows, delimiter, is_absent=True)
    return _judged(_find_header(rows, delimiter, is_absent=False), rows, options)


def _judged(layout: Layout, rows: list[Row], options: CsvOptions) -> Layout:
    """Where the types of the cells do not tell a header from data, its words must."""
    if layout.header and not layout.is_header_assumed:
        return layout
    (line, cells), *below = [r for r in rows if r[0] >= (layout.header_line or layout.first_line)]
    names = _names(cells, layout.delimiter)
    fields = np.dtype(options.dtype).names or () if options.dtype is not None else ()
    known = {name.casefold() for name in (*options.names, *fields)}
    words = [name for name in names if _is_word(name)]
    is_known = len(set(names)) == len(names) and all(name.casefold() in known for name in names)
    headings = sum(word.casefold() in known or bool(_HEADING.fullmatch(word)) for word in words)
    is_worded = bool(words) and headings * 2 >= len(words)
    if is_known and (layout.header or len(names) > 1):
        return Layout(layout.delimiter, names, line, line + 1, layout.skipped)
    if layout.header and (is_worded or not below):
        return layout
    # In `train,0.5` above `train,0.7`, the word is a value.
    is_value = any(cell in words for _, row in below for cell in row)
    if not layout.header and not (is_worded and (len(words) == len(names) or not is_value)):
        return layout
    advice = f"If it is the header, give {HEADER_ROW.set_to(line)}; if it is data, {_NO_HEADER}"
    problem = "is ambiguous: it may be the header, or the first row of data"
    raise at_line(line, layout.delimiter.join(names), problem, advice)


def _parse(sample: str, delimiter: str, after: int = 0) -> list[Row]:
    rows: list[Row] = []
    # The sample may end inside a quoted cell; a real fault is reported when all is read.
    with contextlib.suppress(RefusedError):
        every = Rows(io.StringIO(sample, newline=""), delimiter)
        filled = (row for row in every if row[0] > after and any(row[1]))
        rows.extend(itertools.islice(filled, SAMPLE_ROWS))
    return rows


def is_comment(cells: list[str], delimiter: str) -> bool:
    """`#N/A` and `#ff0000` are values, so a space has to follow the sign."""
    return bool(_COMMENT.match(cells[0])) and (delimiter == SPACES or not any(cells[1:]))


def _usual_width(rows: list[Row]) -> int:
    widths = Counter(len(cells) for _, cells in rows if len(trimmed(cells)) > 1)
    lone = sum(len(cells) == 1 for _, cells in rows[len(rows) // 2 :])
    if not widths or lone * 2 > len(rows) - len(rows) // 2:
        return 1
    return max(widths, key=lambda width: (widths[width], width))


def _find_delimiter(sample: str, options: CsvOptions) -> str:
    scores: dict[str, tuple[int, int, int]] = {}
    after = (options.header or 1) - 1
    for delimiter in DELIMITERS.values():
        if delimiter not in sample:
            continue
        rows = [row for row in _parse(sample, delimiter, after) if not _COMMENT.match(row[1][0])]
        width = _usual_width(rows)
        fitting = [cells for _, cells in rows if len(cells) == width]
        cells = [cell for row in fitting[-20:] for cell in row[:_SAMPLE_COLUMNS] if cell]
        numbers = sum(map(is_number, cells))
        is_table = width > 1 or any(len(cells) > 1 and not cells[-1] for _, cells in rows[-1:])
        if is_table and (delimiter != SPACES or (all(map(is_number, rows[-1][1])) and width > 1)):
            # A title may happen to fit a wrong delimiter, so only the lower rows count in full.
            lower = rows[len(rows) // 2 :]
            fit = sum(len(cells) == width for _, cells in lower) if width > 1 else len(lower)
            scores[delimiter] = (round(fit * 4 / len(lower)), numbers, len(fitting))
    best = max(scores, key=lambda delimiter: scores[delimiter], default=",")
    return _unless_one_column(sample, best, options) if best in (",", SPACES) else best


def _unless_one_column(sample: str, delimiter: str, options: CsvOptions) -> str:
    """`1,5` is two cells or one number. It is two unless something speaks for one."""
    lines = [(line, cells[0]) for line, cells in _parse(sample, ";", (options.header or 1) - 1)]
    marks = (options.decimal,) if options.decimal else MARKS
    is_whole = [any(plain(text, mark) is not None for mark in marks) for _, text in lines]
    start = is_whole.index(True) if any(is_whole) else len(lines)
    body = lines[start:]
    split = [(line, text) for line, text in body if delimiter in text]
    if not split or not all(is_whole[start:]) or (start and delimiter in lines[start - 1][1]):
        return delimiter
    if options.decimal == "," and delimiter == ",":
        return ";"
    is_uneven = len({text.count(delimiter) for _, text in body}) > 1
    has_padding = any(re.search(f"{delimiter}0[0-9]", text) for _, text in split)
    if not (start or is_uneven or has_padding):
        return delimiter
    if options.decimal or is_uneven:
        return ";"
    name = "comma" if delimiter == "," else "space"
    advice = (
        f"For cells, give {DELIMITER.set_to(name)}; "
        f"for one number, {DECIMAL.set_to('comma')} or {DECIMAL.set_to('point')}"
    )
    raise at_line(*split[0], "is ambiguous: it may be one number or several cells", advice)


def _names(cells: list[str], delimiter: str) -> tuple[str, ...]:
    """NumPy's `savetxt` writes its header as a comment."""
    if delimiter == SPACES and cells[0] == "#":
        return tuple(cells[1:])
    return tuple(trimmed([cells[0].removeprefix("# "), *cells[1:]]))


def _is_value(cell: str) -> bool:
    return is_number(cell) or cell.lower() in TRUTH or bool(_COMPLEX.fullmatch(cell[:100]))


def _is_word(cell: str) -> bool:
    return cell.lower() not in MISSING and not _is_value(cell)


def _find_header(rows: list[Row], delimiter: str, *, is_absent: bool) -> Layout:
    width = _usual_width(rows)
    lower = [cells for _, cells in rows[len(rows) // 2 :] if len(cells) >= width][-20:]
    used = {index for cells in lower for index, cell in enumerate(cells) if cell}
    last = [cells for cells in lower if not is_comment(cells, delimiter)] or [rows[-1][1]]
    numeric = [
        index
        for index in sorted(used)[:_SAMPLE_COLUMNS]
        if (column := [cells[index] for cells in last if index < len(cells)])
        and sum(map(_is_value, column)) >= max(1, sum(map(_is_word, column)))
    ]

    def is_full(cells: list[str]) -> bool:
        names = _names(cells, delimiter)
        is_wide = sum(map(bool, names)) > len(used) / 2 or (len(names) == 2 and not names[0])
        return is_wide and (delimiter != SPACES or len(names) == width)

    def count(cells: list[str], test: Callable[[str], bool]) -> int:
        return sum(test(cells[index]) for index in numeric if index < len(cells))

    if not numeric:
        start = next((at for at, (_, cells) in enumerate(rows) if is_full(cells)), 0)
        return _text_layout(rows, start, delimiter, is_absent)
    start = next(
        (
            at
            for at, (_, cells) in enumerate(rows)
            if count(cells, _is_value) and not is_comment(cells, delimiter)
            if not (count(cells, _is_word) and sum(map(bool, cells)) <= len(used) / 2)
        ),
        0,
    )
    worded = [row for row in rows if is_full(row[1]) and count(row[1], _is_word)]
    headers = [row for row in worded if row[0] < rows[start][0]]
    if not headers and not is_absent:
        # Lines like `Run:,7,,` can stand above the header, but no row that is filled to the end.
        partial = itertools.takewhile(lambda row: len(trimmed(row[1])) <= max(used), rows[start:])
        after = start + len(list(partial))
        headers = [
            row for row in rows[after:][:1] if row in worded and not count(row[1], _is_value)
        ]
    if is_absent:
        first = headers[0][0] if headers and width > 1 else rows[start][0]
        return Layout(delimiter, (), 0, first, tuple(row for row in rows if row[0] < first))
    if not headers and _counts_columns(rows[start][1], rows[start + 1 :]):
        headers = [rows[start]]
    if not headers:
        while start and len(rows[start - 1][1]) >= width and _has_gaps(rows[start - 1][1], numeric):
            start -= 1
        return Layout(delimiter, (), 0, rows[start][0], tuple(rows[:start]))
    line, cells = headers[-1]
    filled = sum(map(bool, cells))
    rivals = [other for number, other in headers if number == line - 1 and other[0][:1] != "#"]
    if filled > 1 and any(sum(map(bool, other)) >= filled for other in rivals):
        problem = f"is a second line of words, so the header may be line {line - 1} or {line}"
        raise at_line(line, delimiter.join(cells), problem, f"Keep one of them. {SETTLE_HEADER}")
    above = tuple(row for row in rows if row[0] < line)
    return Layout(delimiter, _names(cells, delimiter), line, line + 1, above)


def _has_gaps(cells: list[str], numeric: list[int]) -> bool:
    """Whether this is a row of data whose numbers are all marked as missing."""
    marks = [cells[index] for index in numeric if index < len(cells)]
    return any(marks) and not any(map(_is_word, marks))


def _counts_columns(cells: list[str], below: list[Row]) -> bool:
    """Whether the first row is the `0,1,2` that pandas writes above unnamed columns."""
    names = trimmed(cells)
    counted = names[1:] if not names[0] else names
    if counted != [str(index) for index in range(len(counted))] or not below:
        return False
    if not names[0]:
        return all(row[0] for _, row in below)
    if len(names) > 1 and all("." in cell for _, row in below[:20] for cell in trimmed(row)):
        problem = "is ambiguous: it may be data, or the numbers of the columns"
        raise at_line(below[0][0] - 1, ",".join(names), problem, SETTLE_HEADER)
    return False


def _text_layout(rows: list[Row], start: int, delimiter: str, is_absent: bool) -> Layout:
    """With no numbers to go by, the first row is the header unless its words recur below."""
    line, cells = rows[start]
    recurs = any(
        row != cells and any(a and a == b for a, b in zip(cells, row, strict=False))
        for _, row in rows[start + 1 :]
    ) or (len(trimmed(cells)) == 1 and any(row == cells for _, row in rows[start + 1 :]))
    is_plain = trimmed(cells) == [PLAIN_HEADER]
    if is_absent or (recurs and not is_plain):
        return Layout(delimiter, (), 0, line, tuple(rows[:start]))
    names = _names(cells, delimiter)
    return Layout(delimiter, names, line, line + 1, tuple(rows[:start]), not is_plain)
