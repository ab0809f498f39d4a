"""Everything that commands print. Text from files cannot steer the terminal."""

import io
import os
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from h5studio.core.errors import Error, UnexpectedError
from h5studio.core.text import printable
from h5studio.files import session

if TYPE_CHECKING:
    from h5studio.core.plans import Report

# One very long cell does not push the other rows' columns off the screen.
_WIDEST_COLUMN = 80


class OutputClosed(Exception):
    """Raised in place of BrokenPipeError, which click would turn into exit status 1."""


def prepare_streams() -> None:
    encoding = None if os.environ.get("PYTHONIOENCODING") else session.STREAM_ENCODING
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def out(text: str = "") -> None:
    """A result or a note, on standard output."""
    _write(printable(text, keep_lines=True))


def _write(line: str, *, end: str = "\n", flush: bool = False) -> None:
    try:
        print(line, end=end, flush=flush)
    except OSError as error:
        if session.is_closed_pipe(error):
            raise OutputClosed from None
        raise


def flush() -> None:
    _write("", end="", flush=True)


def say(text: str) -> None:
    """Progress and other remarks, on standard error."""
    print(printable(text, keep_lines=True), file=sys.stderr, flush=True)


def warn(text: str) -> None:
    """Say that the result may be wrong or useless."""
    say(f"warning: {text}")


def fail(error: Error) -> None:
    say(f"error: {error}")
    if isinstance(error, UnexpectedError) and os.environ.get("H5STUDIO_DEBUG"):
        say(error.details)


def as_json(value: Any) -> str:
    """Strict JSON in ASCII. NaN and Inf must have been turned into something else."""
    import json

    return json.dumps(value, allow_nan=False)


def print_json(value: Any) -> None:
    _write(as_json(value))


def print_rows(rows: Iterable[Sequence[str]], *, indent: str = "") -> None:
    """Rows in aligned columns."""
    cells = [[printable(cell) for cell in row] for row in rows]
    columns = zip(*cells, strict=False)
    widths = [min(_WIDEST_COLUMN, max(map(len, column))) for column in columns]
    for row in cells:
        padded = (cell.ljust(width) for cell, width in zip(row, widths, strict=False))
        _write((indent + "  ".join([*padded, *row[len(widths) :]])).rstrip())


def print_report(report: "Report") -> None:
    out(printable(report.headline))
    print_rows(((f"{label}:", text) for label, text in report.facts), indent="  ")
    for table in report.tables:
        out(f"\n{table.title}")
        print_rows([table.columns, *table.rows], indent="  ")
    if report.tables:
        out()
    for note in report.notes:
        out(note)
    if report.warnings:
        flush()
    for warning in report.warnings:
        warn(warning)
