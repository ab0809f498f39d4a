"""What a person can say about a CSV file where its content does not settle it, and is shown."""

import codecs
from dataclasses import dataclass
from typing import Any

from h5studio.core.errors import RefusedError
from h5studio.core.text import printable

SPACES = " "  # as a delimiter: any run of spaces and tabs
DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": SPACES}
DECIMALS = {"point": ".", "comma": ","}


@dataclass(frozen=True, slots=True)
class CsvOptions:
    """None means that it is worked out from the file."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: int | None = None  # the number of the header's line, or 0 if there is none
    text: tuple[str, ...] = ()  # columns to keep as text, by name or by number from 1
    dtype: Any = None  # the NumPy type wanted; a value that does not fit it is refused
    lossy: bool = False  # as for `fit`
    names: tuple[str, ...] = ()  # what the dataset that takes the rows calls itself and its columns

    def __post_init__(self) -> None:
        if self.delimiter is not None:
            delimiter = {**DELIMITERS, "\\t": "\t"}.get(self.delimiter.lower(), self.delimiter)
            if len(delimiter) != 1 or delimiter in '"\r\n':
                raise _refused(self.delimiter, "a delimiter", "one character, or tab or space")
            object.__setattr__(self, "delimiter", delimiter)
        if self.decimal is not None:
            decimal = DECIMALS.get(self.decimal.lower(), self.decimal)
            if decimal not in DECIMALS.values():
                raise _refused(self.decimal, "a decimal mark", "point or comma")
            object.__setattr__(self, "decimal", decimal)
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except (LookupError, ValueError):
                raise _refused(self.encoding, "an encoding", "one like utf-8 or cp1251") from None
            object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name)
        if self.header is not None and self.header < 0:
            raise _refused(self.header, "a line number", "a number from 1, or 0 for no header")


@dataclass(frozen=True, slots=True)
class Preview:
    """With a `problem`, the rows are the file's first lines as they stand."""

    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    types: tuple[str, ...] = ()
    facts: tuple[tuple[str, str], ...] = ()
    remarks: tuple[str, ...] = ()
    problem: str = ""


def _refused(value: object, what: str, wanted: str) -> RefusedError:
    return RefusedError(f'"{value}" is not {what}', advice=f"Give {wanted}")


def at_line(line: int, value: str, problem: str, advice: str) -> RefusedError:
    return RefusedError(f'line {line}: "{printable(value, limit=60)}" {problem}', advice=advice)
