"""Lines of delimited text as rows of cells.

The standard `csv` module does not say which cells were quoted, which decides whether their
spaces count, and its limit on a cell's size can only be changed for the whole process.
"""

import functools
import re
from collections.abc import Iterator
from typing import TextIO

from h5studio.core.errors import RefusedError
from h5studio.core.options import ENCODING
from h5studio.formats.delimited.options import SPACES, at_line

MAX_ROW_CHARACTERS = 16 << 20
_CLOSE_QUOTE = 'Close the quote, or write a quote within a cell as ""'

Row = tuple[int, list[str]]  # the number of its first line, and its cells


class Rows:
    """Reads line by line, so that the stream's position is always that of the next row."""

    def __init__(self, stream: TextIO, delimiter: str, line: int = 0) -> None:
        self._stream, self._delimiter = stream, delimiter
        self.line = line  # the last one read
        self.characters = 0
        self.was_quoted = False  # whether the last row had quotes

    def __iter__(self) -> Iterator[Row]:
        while text := self._next_line():
            start = self.line
            text = text.lstrip("\ufeff")
            self.was_quoted = '"' in text
            if self.was_quoted:
                yield start, self._split_quoted(text)
            elif self._delimiter == SPACES:
                yield start, re.split("[ \t]+", text.strip(" \t\r\n\x1a"))
            else:
                yield start, list(map(str.strip, text.rstrip("\x1a").split(self._delimiter)))

    def _next_line(self) -> str:
        text = self._stream.readline(MAX_ROW_CHARACTERS)
        self.line += bool(text)
        self.characters += len(text)
        if len(text) == MAX_ROW_CHARACTERS:
            raise RefusedError(
                f"line {self.line} is beyond the limit of {MAX_ROW_CHARACTERS:,} characters",
                advice="Save data this wide as .npy",
            )
        if "\0" in text:
            raise RefusedError(
                f"line {self.line} has zero bytes, so this is not text in the encoding tried",
                advice=f"Save it as CSV, or name its encoding with {ENCODING}",
            )
        return text

    def _split_quoted(self, text: str) -> list[str]:
        opening, quoted, bare = _patterns(self._delimiter)
        at, cells = 0, []
        if self._delimiter == SPACES:
            text = text.lstrip(" \t")
        while True:
            match = quoted.match(text, at)
            if not match and (unclosed := opening.fullmatch(text, at)):
                start, shown = self.line, unclosed[0].strip()
                text, at = text[at:] + self._until_closed(start, shown), 0
                match = quoted.match(text)
                if not match:
                    problem = f"opens a quote that runs into line {self.line}"
                    raise at_line(start, shown, problem, _CLOSE_QUOTE)
            if match:
                cells.append(match[1].replace('""', '"'))
            else:
                match = bare.match(text, at)
                assert match
                cells.append(match[1].strip())
            if not match[2]:
                return cells
            at = match.end()

    def _until_closed(self, start: int, shown: str) -> str:
        lines, size = [], 0
        while size < MAX_ROW_CHARACTERS and (text := self._next_line()):
            lines.append(text)
            size += len(text)
            if '"' in text.replace('""', ""):
                return "".join(lines)
        raise at_line(start, shown, "opens a quote that is never closed", _CLOSE_QUOTE)


@functools.cache
def _patterns(delimiter: str) -> tuple[re.Pattern[str], ...]:
    stop = " \t" if delimiter == SPACES else re.escape(delimiter)
    blank = "" if delimiter == SPACES else f"[^\\S\\r\\n{stop}]*+"
    end = r"(?:[ \t]*[\r\n]*\Z|([ \t]+))" if delimiter == SPACES else rf"(?:({stop})|[\r\n]*\Z)"
    inside = '(?:[^"]++|"")*+'
    patterns = (f'{blank}"{inside}', f'{blank}"({inside})"{blank}{end}', f"([^{stop}]*+){end}")
    return tuple(map(re.compile, patterns))


def trimmed(cells: list[str]) -> list[str]:
    """Without the empty cells at its end, which spreadsheets add freely."""
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]
