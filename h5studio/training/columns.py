"""Which rows of which datasets go together, in each file."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from h5studio.conventions import fuel as splits
from h5studio.conventions.rows_in_use import RowsInUse
from h5studio.core import progress
from h5studio.core.errors import ReadError, RefusedError, blamed_on
from h5studio.core.records import Node, Shape
from h5studio.core.regions import Region
from h5studio.core.rows import Filled, axis_within
from h5studio.core.source import Source
from h5studio.core.text import counted, listed, shape_text
from h5studio.formats.detect import open_source
from h5studio.hdf5.direct_rows import DirectRows
from h5studio.training.index_lists import IndexList
from h5studio.training.order import Rows

_SAMPLED_ROWS = 8


@dataclass(frozen=True, slots=True)
class Column:
    """`count` rows of one dataset, from `start` in the dataset or else in its index list."""

    path: str
    shape: Shape
    axis: int
    chunk_rows: int | None
    dtype: np.dtype[Any]
    row_shape: Shape
    row_bytes: int
    count: int
    stored_as: str  # for noticing that the file was replaced
    start: int = 0
    index_list: IndexList | None = None

    def stored_rows(self, places: Rows) -> Rows:
        places = places + self.start
        return self.index_list.select(places) if self.index_list else places

    def direct(self, source: Source) -> DirectRows | None:
        return None if self.axis else DirectRows.of(source, self.path)

    def region(self, start: int, stop: int) -> Region:
        return _rows_region(self.shape, self.axis, start, stop)


@dataclass(frozen=True, slots=True)
class Segment:
    """The rows that one file gives."""

    file: Path
    columns: tuple[Column, ...]

    @property
    def count(self) -> int:
        return self.columns[0].count

    def narrowed(self, start: int, stop: int) -> "Segment":
        columns = [replace(c, start=c.start + start, count=stop - start) for c in self.columns]
        return Segment(self.file, tuple(columns))


@dataclass
class ColumnSet:
    segments: list[Segment] = field(default_factory=list)
    dtypes: list[np.dtype[Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def find_columns(
    files: Sequence[Path],
    datasets: Sequence[str],
    axes: Mapping[str, int],
    split: str | None,
    *,
    spare_rows: bool = False,
) -> ColumnSet:
    """Look at every file once, and refuse whatever would put the datasets out of step."""
    found = ColumnSet()
    for file in files:
        with open_source(file) as source:
            columns = _filled_columns(source, datasets, axes, found, spare_rows)
            if split is not None:
                columns = _split_columns(source, columns, split, found)
        if len({column.count for column in columns}) > 1:
            counts = [f"{column.path} has {counted(column.count, 'row')}" for column in columns]
            raise RefusedError(
                f"the datasets are not in step: {listed(counts)}",
                file=file,
                advice="Choose datasets of one length, or say which axis holds the rows",
            )
        found.segments.append(Segment(file, tuple(columns)))
    found.dtypes = [_common_dtype(found.segments, place) for place in range(len(datasets))]
    return found


def _filled_columns(
    source: Source,
    datasets: Sequence[str],
    axes: Mapping[str, int],
    found: ColumnSet,
    spare_rows: bool,
) -> list[Column]:
    columns = []
    in_use = RowsInUse(source, together=datasets, axes=axes)
    for path in datasets:
        progress.working_on(source.file, path)
        with blamed_on(source.file, path):
            column, filled = _column(source, path, axes.get(path), in_use, spare_rows)
        columns.append(column)
        if filled:
            if filled.note and not spare_rows:
                found.notes.append(f"{source.file.name}: {path}: {filled.note} They are left out.")
            if filled.warning:
                found.warnings.append(f"{source.file}: {path}: {filled.warning}")
    return columns


def _column(
    source: Source, path: str, axis: int | None, in_use: RowsInUse, spare_rows: bool
) -> tuple[Column, Filled | None]:
    node = source.dataset(path)
    shape = node.shape
    if not shape:
        raise RefusedError("it has no axis, and so no rows", advice="Choose another dataset")
    axis = None if axis is None else axis_within(axis, len(shape))
    filled = in_use.find(path, axis, default=axis or 0)
    if axis is None:
        axis = filled.axis if filled else 0
    used = tuple(map(len, filled.region)) if filled and not spare_rows else shape
    nothing = source.read_region(path, _rows_region(used, axis, 0, 0))
    row_shape = nothing.shape[:axis] + nothing.shape[axis + 1 :]
    row_bytes = math.prod(row_shape) * nothing.itemsize
    if nothing.dtype.hasobject and used[axis]:
        sampled = min(used[axis], _SAMPLED_ROWS)
        rows = (_rows_region(used, axis, row, row + 1) for row in range(sampled))
        row_bytes += sum(held_bytes(source.read_region(path, row)) for row in rows) // sampled
    chunks = source.chunks(path)
    column = Column(
        path=path,
        shape=(*used[:axis], shape[axis], *used[axis + 1 :]),
        axis=axis,
        chunk_rows=chunks[axis] if chunks else None,
        dtype=nothing.dtype.newbyteorder("=") if not nothing.dtype.isnative else nothing.dtype,
        row_shape=row_shape,
        row_bytes=max(1, row_bytes),
        count=used[axis],
        stored_as=row_text(node, axis),
    )
    return column, filled


def row_text(node: Node, axis: int) -> str:
    shape = node.shape or ()
    row = shape[:axis] + shape[axis + 1 :]
    return f"{shape_text(row)} {node.dtype}" if row else f"single {node.dtype}"


def _rows_region(shape: Shape, axis: int, start: int, stop: int) -> Region:
    return tuple(range(start, stop) if at == axis else range(size) for at, size in enumerate(shape))


def held_bytes(value: Any) -> int:
    """Roughly the memory behind variable-length values. It must not vary between Pythons."""
    if isinstance(value, np.ndarray) and value.dtype.names:
        return sum(held_bytes(value[name]) for name in value.dtype.names)
    if isinstance(value, np.ndarray):
        return sum(100 + held_bytes(v) for v in value.flat) if value.dtype == "O" else value.nbytes
    return len(value) if isinstance(value, bytes | str) else 0


def _split_columns(
    source: Source, columns: Sequence[Column], split: str, found: ColumnSet
) -> list[Column]:
    shares = splits.read_splits(source)
    lists: dict[tuple[str, int], IndexList] = {}
    chosen = []
    for column in columns:
        share = splits.share_of(source, shares, split, column.path)
        if share.index_list:
            key = (share.index_list, column.count)
            if key not in lists:
                lists[key] = IndexList(source, *key)
                if lists[key].repeats:
                    found.notes.append(
                        f"{source.file.name}: {share.index_list} lists some rows more than once. "
                        "As in Fuel, each comes once."
                    )
            chosen.append(replace(column, count=lists[key].count, index_list=lists[key]))
        elif share.index_list is None and 0 <= share.start <= share.stop <= column.count:
            chosen.append(replace(column, start=share.start, count=share.count))
        else:
            raise ReadError(
                f'the split "{split}" takes the rows {share.where}, '
                f"and the dataset holds {counted(column.count, 'row')}",
                file=source.file,
                path=column.path,
                advice="Set the splits again with `h5studio fuel`",
            )
    return chosen


def _common_dtype(segments: Sequence[Segment], place: int) -> np.dtype[Any]:
    """One type for a dataset in all files. It may widen, but never changes its kind."""
    first = segments[0].columns[place]
    dtype = first.dtype
    for segment in segments[1:]:
        column = segment.columns[place]
        widens = column.dtype.kind == dtype.kind and dtype.kind in "iufcSU"
        if column.row_shape != first.row_shape or not (widens or column.dtype == dtype):
            raise RefusedError(
                f"its rows are {shape_text(column.row_shape)} {column.dtype}, but in "
                f"{segments[0].file} they are {shape_text(first.row_shape)} {first.dtype}",
                file=segment.file,
                path=column.path,
                advice="Choose files whose rows are alike",
            )
        dtype = np.result_type(dtype, column.dtype) if widens else dtype
    return dtype


def narrow(segments: Sequence[Segment], rows: range) -> list[Segment]:
    """The segments cut to a range of their rows taken end to end, without the empty ones."""
    kept = []
    offset = 0
    for segment in segments:
        start, stop = max(0, rows.start - offset), min(segment.count, rows.stop - offset)
        if start < stop:
            kept.append(segment.narrowed(start, stop))
        offset += segment.count
    return kept
