"""The first rows of a CSV file as they would be read, or why they cannot be."""

from pathlib import Path

from h5studio.core import cells, regions
from h5studio.core.encodings import head_text
from h5studio.core.errors import RefusedError
from h5studio.core.numpy_types import data_type
from h5studio.core.text import printable
from h5studio.files.location import read_head
from h5studio.formats.delimited.options import CsvOptions, Preview
from h5studio.formats.delimited.source import facts
from h5studio.formats.delimited.table import read_table
from h5studio.formats.incoming import is_csv

_JUDGED_ROWS = 1000
_SHOWN_ROWS = 50
_SHOWN_COLUMNS = 50
_SHOWN_CHARACTERS = 200


def preview(file: Path, options: CsvOptions) -> Preview | None:
    """Judges by the first rows only, so it is quick at any size. None if the file is not CSV."""
    if not is_csv(file):
        return None
    try:
        table = read_table(file, options, _JUDGED_ROWS)
        values = table.read(regions.whole((min(table.shape[0], _SHOWN_ROWS), *table.shape[1:])))
    except RefusedError as error:
        lines = head_text(read_head(file, 1 << 16)).splitlines()[:_SHOWN_ROWS]
        rows = tuple(
            (str(number), line[:_SHOWN_CHARACTERS]) for number, line in enumerate(lines, 1)
        )
        return Preview(("Line", "As it stands"), rows, problem=error.explanation)
    shown = table.columns(values)[:_SHOWN_COLUMNS]
    types = [data_type(column.dtype) for _, column in shown]
    texts = [
        [printable(text, limit=_SHOWN_CHARACTERS) for text in cells.texts(column, kind)]
        for (_, column), kind in zip(shown, types, strict=True)
    ]
    return Preview(
        tuple(name for name, _ in shown),
        tuple(zip(*texts, strict=True)),
        tuple(kind.name for kind in types),
        facts(table),
        (*table.warnings, *table.notes),
    )
