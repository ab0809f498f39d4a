"""A look at a file of arrays before it is imported."""

from itertools import islice
from pathlib import Path

from h5studio.core import cells
from h5studio.core.errors import RefusedError
from h5studio.core.plans import Table
from h5studio.core.records import Node
from h5studio.core.sizes import format_size
from h5studio.core.source import Source
from h5studio.core.text import counted, shape_text
from h5studio.edits.forms import ArrayPreview
from h5studio.formats.incoming import is_csv, open_incoming

_SHOWN_ARRAYS = 1000
_SHOWN_ROWS = _SHOWN_COLUMNS = 50


def preview(file: Path, path: str | None) -> ArrayPreview | None:
    """The first values of the array at `path`, or else a list of the arrays. None for CSV."""
    if is_csv(file):
        return None
    with open_incoming(file) as source:
        found = list(islice((node for node in source.walk() if node.is_dataset), _SHOWN_ARRAYS))
        if not found:
            raise RefusedError("it holds no data", file=file, advice="Choose another file")
        arrays = tuple(node.path for node in found) if len(found) > 1 else ()
        if path or not arrays:
            node = source.dataset(path or found[0].path)
            return ArrayPreview(", ".join(_facts(node)), _first_values(source, node), arrays)
    rows = tuple((node.path, *_facts(node)) for node in found)
    summary = counted(len(found), "array") + " or more" * (len(found) == _SHOWN_ARRAYS)
    return ArrayPreview(summary, Table("Arrays", ("Array", "Shape", "Type", "Size"), rows), arrays)


def _facts(node: Node) -> tuple[str, ...]:
    return shape_text(node.shape), node.dtype or "", format_size(node.nbytes)


def _first_values(source: Source, node: Node) -> Table:
    """Of the last two axes."""
    if node.type is None or node.shape is None or not node.count:
        return Table("First values", (), ())
    columns = cells.columns(node.type)[:_SHOWN_COLUMNS]
    most = [_SHOWN_ROWS, _SHOWN_COLUMNS if len(columns) == 1 else 1][: len(node.shape)]
    most = [1] * (len(node.shape) - len(most)) + most
    region = tuple(range(min(size, top)) for size, top in zip(node.shape, most, strict=True))
    region = next(source.fitting(node.path, [region]))
    values = source.read_region(node.path, region)
    width = len(region[-1]) if len(region) > 1 else 1
    texts = [cells.texts(column.pick(values), column.type, limit=200) for column in columns]
    flat = [text for record in zip(*texts, strict=True) for text in record]
    names = tuple(column.name or str(at) for at in range(width) for column in columns)
    rows = tuple(tuple(flat[at : at + len(names)]) for at in range(0, len(flat), len(names)))
    return Table("First values", names, rows)
