"""The options of commands that read CSV."""

import functools
from collections.abc import Callable
from typing import Any

import click

from h5studio.formats.delimited.options import CsvOptions

_OPTIONS = (
    click.option("--delimiter", metavar="CHAR", help="CSV: what parts cells, such as ; or tab."),
    click.option("--decimal", metavar="MARK", help="CSV: the decimal mark, point or comma."),
    click.option("--encoding", metavar="NAME", help="CSV: the encoding, such as cp1251."),
    click.option("--header-row", type=int, metavar="N", help="CSV: the header's line; 0 for none."),
    click.option(
        "--text-column", multiple=True, metavar="COLUMN", help="CSV: keep this column as text."
    ),
)


def csv_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options, and hand them to the command as `csv`."""

    @functools.wraps(command)
    def gathering(**given: Any) -> None:
        names = ("delimiter", "decimal", "encoding", "header_row", "text_column")
        command(csv=CsvOptions(*(given.pop(name) for name in names)), **given)

    return functools.reduce(lambda inner, option: option(inner), reversed(_OPTIONS), gathering)
