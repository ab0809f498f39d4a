"""The cells of a table, as exact text."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.analysis.previews.orders import Order, gather
from h5studio.analysis.previews.rulers import Ruler, read_ruler
from h5studio.analysis.previews.sampling import Values
from h5studio.core import cells, progress, regions
from h5studio.core.formulas import defused
from h5studio.core.records import DataType, Family, Reference
from h5studio.core.slicing import Slicing
from h5studio.core.source import Source

LONGEST_CELL = 300
_NUMBERS = (Family.FLOAT, Family.INTEGER, Family.BOOL)
_ROWS_OF_CELLS = 20_000


@dataclass(frozen=True)
class Rectangle:
    """Cells of a slice that shows up to two axes. The columns of a compound are its fields."""

    slicing: Slicing
    rows: range
    columns: range
    order: Order | None = None  # with one, `rows` are places in it

    def row_numbers(self) -> Sequence[int]:
        return self.order.rows(self.rows).tolist() if self.order else self.rows


@dataclass(frozen=True)
class Sheet:
    area: Rectangle
    texts: list[list[str]]  # column by column, each cut to `LONGEST_CELL`
    odd: frozenset[tuple[int, int]]  # the row and column of each NaN and Inf
    targets: dict[tuple[int, int], str]  # where references lead
    rulers: tuple[Ruler | None, ...]  # of the shown axes
    numbers: Sequence[int] = ()  # that its rows have in the file

    def text(self, row: int, column: int) -> str | None:
        rows, columns = self.area.rows, self.area.columns
        if row in rows and column in columns:
            return self.texts[column - columns.start][row - rows.start]
        return None


def fields_of(element: DataType) -> list[cells.Column]:
    return list(cells.columns(element)) if element.family is Family.COMPOUND else []


def read_sheet(source: Source, path: str, area: Rectangle) -> Sheet:
    dataset = Values.of(source, path)
    texts: list[list[str]] = [[] for _ in area.columns]
    odd, targets = set(), {}
    for rows, column, values, kind in _fitting_columns(dataset, area):
        written = cells.texts(values, kind, limit=LONGEST_CELL)
        texts[column - area.columns.start] += written
        if kind.family in (Family.FLOAT, Family.COMPLEX):
            pairs = zip(rows, written, strict=True)
            odd |= {(row, column) for row, text in pairs if "NaN" in text or "Inf" in text}
        elif kind.family in (Family.REFERENCE, Family.RAGGED, Family.ARRAY):
            for row, value in zip(rows, values, strict=True):
                if found := references_in(value, most=1):
                    targets[row, column] = found[0]
        progress.advance(0)
    spans = zip(area.slicing.shown, (area.rows, area.columns), strict=False)
    rulers = tuple(read_ruler(dataset, axis, span) for axis, span in spans)
    numbers = area.row_numbers()
    if area.order and rulers and rulers[0]:
        each = (read_ruler(dataset, area.slicing.shown[0], range(n, n + 1)) for n in numbers)
        scale = [ruler.texts[0] if ruler else "" for ruler in each]
        rulers = (Ruler(rulers[0].name, area.rows, scale, None), *rulers[1:])
    return Sheet(area, texts, frozenset(odd), targets, rulers, numbers)


def read_cell(source: Source, path: str, area: Rectangle) -> str:
    """The whole text of the first cell."""
    return cells.texts(*read_columns(Values.of(source, path), area)[0])[0]


def copy_text(source: Source, path: str, area: Rectangle, *, headers: bool = False) -> str:
    """Cells as spreadsheets exchange them, with tabs, and no text that would run as a formula."""
    dataset = Values.of(source, path)
    out = io.StringIO()
    writer = csv.writer(out, delimiter="\t", lineterminator="\n")
    if headers:
        fields = fields_of(dataset.element)
        writer.writerow(defused(fields[at].name) if fields else at for at in area.columns)
    step = max(1, _ROWS_OF_CELLS // len(area.columns))
    for start in range(0, len(area.rows), step):
        part = replace(area, rows=area.rows[start : start + step])
        columns = [
            cells.texts(values, kind)
            if kind.family in _NUMBERS
            else map(defused, cells.texts(values, kind))
            for values, kind in read_columns(dataset, part)
        ]
        writer.writerows(zip(*columns, strict=True))
    is_single = len(area.rows) == len(area.columns) == 1 and not headers
    return out.getvalue().removesuffix("\n") if is_single else out.getvalue()


def references_in(value: Any, *, most: int) -> list[str]:
    """The paths that the references in a value lead to, however they are nested in it."""
    if isinstance(value, Reference):
        return [value.path] if value.path else []
    if not isinstance(value, np.ndarray | np.void) or not value.dtype.hasobject:
        return []
    names = value.dtype.names
    found: list[str] = []
    for part in (value[name] for name in names) if names else value.flat:
        found += references_in(part, most=most - len(found))
        if len(found) >= most:
            break
    return found


def _fitting_columns(
    dataset: Values, area: Rectangle
) -> Iterator[tuple[range, int, NDArray[Any], DataType]]:
    """Stretches of each column from the top down, read as few at a time as long values require."""
    region = area.slicing.region(area.rows, area.columns)
    sizes = dataset.sizes(region)
    if area.order and sizes is not None:
        sizes = gather(dataset, region, area.slicing.shown[0], area.row_numbers(), dataset.sizes)
    if sizes is not None and sizes.size > 1 and sizes.sum() > regions.BLOCK_BYTES:
        side: Any = "rows" if len(area.rows) > 1 else "columns"
        span = getattr(area, side)
        for half in (span[: len(span) // 2], span[len(span) // 2 :]):
            yield from _fitting_columns(dataset, replace(area, **{side: half}))
    else:
        for column, found in zip(area.columns, read_columns(dataset, area), strict=True):
            yield area.rows, column, *found


def read_columns(dataset: Values, area: Rectangle) -> list[tuple[NDArray[Any], DataType]]:
    slicing = area.slicing
    region = slicing.region(area.rows, area.columns)
    if area.order:
        values = slicing.arrange(gather(dataset, region, slicing.shown[0], area.row_numbers()))
    else:
        values = slicing.arrange(dataset.read(region))
    if fields := fields_of(dataset.element):
        values = values.reshape(-1)
        return [(fields[at].pick(values), fields[at].type) for at in area.columns]
    return [(column, dataset.element) for column in values.reshape(len(area.rows), -1).T]
