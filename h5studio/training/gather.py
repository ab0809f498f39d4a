"""Reading any set of rows, in any order, while decoding each chunk once."""

import itertools
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core import progress, regions
from h5studio.core.errors import ReadError
from h5studio.core.source import Source
from h5studio.formats.detect import open_source
from h5studio.training.columns import Column, Segment, row_text
from h5studio.training.order import Rows
from h5studio.training.unchanged import Witness

Arrays = tuple[NDArray[Any], ...]

# In a contiguous dataset, reading over a gap this long is quicker than starting another read.
_GAP_BYTES = 64 << 10
_SAMPLE_BYTES = 8 << 20  # of each dataset, over all files


class Gatherer:
    """It opens files only while it reads, so it can be pickled or forked at any time."""

    def __init__(
        self,
        segments: Sequence[Segment],
        dtypes: Sequence[np.dtype[Any]],
        read_bytes: int,
        *,
        watch: bool = True,
    ) -> None:
        """No single read is larger than `read_bytes`, unless one row is.

        With `watch`, it raises once a file no longer holds the rows that it holds now.
        """
        self._segments = segments
        self._dtypes = dtypes
        self._read_bytes = read_bytes
        self._edges = np.cumsum([0, *(segment.count for segment in segments)])
        self._witnesses = [
            Witness(each, _SAMPLE_BYTES // len(segments)) for each in segments if watch
        ]

    def room_for(self, count: int) -> Arrays:
        shapes = [(count, *column.row_shape) for column in self._segments[0].columns]
        return tuple(map(np.empty, shapes, self._dtypes))

    def gather(self, rows: Rows, stop: threading.Event | None = None, room: Arrays = ()) -> Arrays:
        """One array for each dataset, with the rows on axis 0. Unfinished if `stop` gets set."""
        stop = stop or threading.Event()
        arrays = tuple(array[: len(rows)] for array in room or self.room_for(len(rows)))
        for source, number, column, stored, places in self._visits(rows):
            self._fill(source, column, stored, arrays[number], places, stop)
            if stop.is_set():
                break
        return arrays

    @property
    def is_variable(self) -> bool:
        return any(dtype.hasobject for dtype in self._dtypes)

    def sizes(self, rows: Rows) -> Rows:
        """The bytes that each row will take, in all datasets together."""
        found = np.full(len(rows), sum(array.nbytes for array in self.room_for(1)))
        for source, _, column, stored, places in self._visits(rows) if self.is_variable else ():
            for taken in self._stretches(column, stored) if column.dtype.hasobject else ():
                near = stored[taken]
                found[places[taken]] += _row_sizes(source, column, near)[near - near[0]]
        return found

    def _visits(self, rows: Rows) -> Iterator[tuple[Source, int, Column, Rows, Rows]]:
        """Each dataset of each file, with its stored rows in order and their places in `rows`."""
        places = np.argsort(rows)
        ascending = rows[places]
        cuts = np.searchsorted(ascending, self._edges)
        for number in np.flatnonzero(np.diff(cuts)).tolist():
            segment, inside = self._segments[number], slice(cuts[number], cuts[number + 1])
            with open_source(segment.file) as source:
                for place, column in enumerate(segment.columns):
                    stored = column.stored_rows(ascending[inside] - self._edges[number])
                    progress.working_on(source.file, column.path)
                    _check_still_there(source, column, int(stored[-1]))
                    yield source, place, column, stored, places[inside]
            if self._witnesses:
                self._witnesses[number].verify()

    def _fill(
        self,
        source: Source,
        column: Column,
        rows: Rows,
        out: NDArray[Any],
        places: Rows,
        stop: threading.Event,
    ) -> None:
        if direct := column.direct(source):
            left = direct.place(rows, out, places, self._read_bytes, stop)
            del direct  # HDF5 opens a dataset with other settings only once it is closed
            rows, places = rows[left], places[left]
            progress.advance((len(left) - len(rows)) * column.row_bytes)
        if len(rows) and not stop.is_set():
            for taken, values in self._read(source, column, rows):
                out[places[taken]] = values
                if stop.is_set():
                    return

    def _stretches(self, column: Column, rows: Rows) -> Iterator[slice]:
        """Rows that are near enough to be read in one go, with those between them."""
        unit = column.chunk_rows or max(1, _GAP_BYTES // column.row_bytes)
        most = max(1, regions.BLOCK_BYTES // (unit * column.row_bytes)) * unit
        most = max(1, min(most, self._read_bytes // column.row_bytes))
        apart = np.diff(rows // unit) > 1 if column.chunk_rows else np.diff(rows) > unit
        cuts = np.flatnonzero(apart | (np.diff(rows // most) > 0)) + 1
        return itertools.starmap(slice, itertools.pairwise([0, *cuts.tolist(), len(rows)]))

    def _read(
        self, source: Source, column: Column, rows: Rows
    ) -> Iterator[tuple[slice, NDArray[Any]]]:
        edges = [0]
        for taken in self._stretches(column, rows):
            if column.dtype.hasobject and len(near := rows[taken]) > 1:
                ends = [
                    near[0] + run.stop for run in regions.runs(_row_sizes(source, column, near))
                ]
                edges += np.unique(rows.searchsorted(ends)).tolist()
            else:
                edges.append(taken.stop)
        for begin, end in itertools.pairwise(edges):
            first, last = int(rows[begin]), int(rows[end - 1])
            values = source.read_region(column.path, column.region(first, last + 1))
            if column.axis:
                values = np.moveaxis(values, column.axis, 0)
            is_dense = last - first == end - begin - 1
            yield slice(begin, end), values if is_dense else values[rows[begin:end] - first]
            progress.advance(values.nbytes)


def _row_sizes(source: Source, column: Column, rows: Rows) -> Rows:
    """The bytes behind every row from the first of these to the last."""
    first, stop = int(rows[0]), int(rows[-1]) + 1
    sizes = source.sizes(column.path, column.region(first, stop))
    if sizes is None:
        return np.full(stop - first, column.row_bytes)
    summed: Rows = np.moveaxis(sizes, column.axis, 0).reshape(stop - first, -1).sum(axis=1)
    return summed


def _check_still_there(source: Source, column: Column, last_row: int) -> None:
    node = source.dataset(column.path)
    shape = node.shape or ()
    if (now := row_text(node, column.axis)) != column.stored_as:
        change = f"its rows have changed from {column.stored_as} to {now}"
    elif len(shape) != len(column.shape) or shape[column.axis] <= last_row:
        change = "the dataset has shrunk"
    else:
        return
    raise ReadError(
        f"{change} since the batches were set up",
        file=source.file,
        path=column.path,
        advice="Make a new Batches",
    )
