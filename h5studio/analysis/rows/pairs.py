"""Two columns of a file, to plot against each other."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.analysis.previews.sampling import at_most
from h5studio.analysis.rows.filtering import Column, find_column, single_column
from h5studio.conventions.rows_in_use import RowsInUse
from h5studio.core import cells, conditions, paths, progress
from h5studio.core.conditions import Name, spelled
from h5studio.core.errors import Error, RefusedError
from h5studio.core.records import Node
from h5studio.core.source import Source

MOST_POINTS = 20_000
_MOST_OFFERED = 100  # of one dataset; the others can be typed
_MOST_SEARCHED = 300


@dataclass(frozen=True)
class Points:
    x: NDArray[np.float64]
    y: NDArray[np.float64]
    rows: NDArray[Any]  # of each point
    texts: tuple[list[str], list[str]]  # the exact values
    read: range  # the rows that were looked at, of all those that hold data


def plottable_names(source: Source, path: str) -> tuple[list[str], list[str]]:
    """The dataset's own columns, and those of its neighbours that have as many rows."""
    own, group = source.dataset(path), paths.parent(path)
    others: list[str] = []
    for name in sorted(source.names(group, _MOST_SEARCHED)):
        with suppress(Error):
            node = source.dataset(paths.join(group, name))
            if node.path != path and (node.shape or ())[:1] == (own.shape or ())[:1]:
                others += _names(node, name)[:10]
        progress.advance(0)
    return _names(own, "" if own.type and own.type.fields else own.name), others


def _names(node: Node, prefix: str) -> list[str]:
    if not (node.shape and node.type):
        return []
    row = () if node.type.fields else Column(node).layout[0]
    if len(row) > 1 and max(row[1:]) > 1:
        return []
    names = []
    for leaf in cells.columns(node.type):
        fields = [step for step in leaf.steps if isinstance(step, str)]
        within = tuple(at for step in leaf.steps if isinstance(step, tuple) for at in step)
        text = spelled(".".join(filter(None, [prefix, *fields])))
        if leaf.type.is_real and not (fields and node.shape[1:]):
            places = islice(np.ndindex(row), _MOST_OFFERED) if set(row) - {1} else [within]
            names += [str(Name(text, place)) for place in places]
    return names[:_MOST_OFFERED]


def read_points(source: Source, path: str, x: str, y: str) -> Points:
    """Evenly spaced rows where there are too many. An empty name stands for the row's number."""
    columns = [_column(source, path, text) if text else None for text in (x, y)]
    named = [column for column in columns if column] or [Column(source.dataset(path))]
    counts = [_rows_in_use(source, column) for column in named]
    if len(set(counts)) > 1:
        raise RefusedError(
            f"{x} has {counts[0]:,} rows, and {y} has {counts[1]:,}",
            advice="Choose two with as many rows",
        )
    rows = at_most(range(counts[0]), MOST_POINTS)
    numbers = np.arange(rows.start, rows.stop, rows.step)
    progress.begin("Reading", len(rows) * len(named), "rows")
    read = [_read(source, column, rows) if column else numbers for column in columns]
    with np.errstate(over="ignore"):
        xs, ys = (values.astype(np.float64) for values in read)
    kept = np.isfinite(xs) & np.isfinite(ys)
    across, up = (
        cells.texts(values[kept], column.layout[1]) if column else [*map(str, values[kept])]
        for values, column in zip(read, columns, strict=True)
    )
    return Points(xs[kept], ys[kept], numbers[kept], (across, up), rows)


def _column(source: Source, near: str, text: str) -> Column:
    name = Name(text)
    with suppress(Error):
        name = parsed if isinstance(parsed := conditions.parse(text), Name) else name
    column = single_column(name, find_column(source, name.text, near))
    if not column.layout[1].is_real:
        raise RefusedError(
            f"{text} holds values of the type {column.layout[1].name}", advice="Choose numbers"
        )
    return column


def _rows_in_use(source: Source, column: Column) -> int:
    filled, _, _ = RowsInUse(source).remarks(column.path)
    return filled.count if filled and filled.axis == 0 else column.length


def _read(source: Source, column: Column, rows: range) -> NDArray[Any]:
    parts = []
    for run in [*column.runs(source, rows)] or [rows]:
        parts.append(column.read(source, run).copy())
        progress.advance(len(run))
    return np.concatenate(parts)
