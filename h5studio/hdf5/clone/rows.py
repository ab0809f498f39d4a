"""Copying some rows of a dataset, byte for byte, and moving regions along with them."""

import math
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from h5py import h5s

from h5studio.core import progress, regions
from h5studio.core.regions import Region
from h5studio.core.row_sets import RowSet
from h5studio.hdf5.clone import library
from h5studio.hdf5.clone.elements import Bytes, element_of
from h5studio.hdf5.clone.value_copy import Translate, region_values, spaces
from h5studio.hdf5.reading import lengths
from h5studio.hdf5.reading.chunk_index import chunks_of
from h5studio.hdf5.reading.filters import announce_filtering


class Kept(NamedTuple):
    axis: int
    rows: RowSet


def copy_rows(source: Any, target: Any, kept: Kept, translate: Translate | None = None) -> None:
    if 0 in target.shape:
        return
    announce_filtering(source, target)
    axis, shape = kept.axis, [*source.shape]
    shape[axis] = kept.rows.length
    element = element_of(source.get_type())
    size = element.size if element.is_plain else max(element.size, regions.OBJECT_BYTES)
    chunks = chunks_of(source.get_create_plist())
    edges = regions.block_shape(tuple(shape), size, regions.BLOCK_BYTES, chunks)
    cuts = [
        [range(start, min(length, start + edge)) for start in range(0, length, edge)]
        for length, edge in zip(shape, edges, strict=True)
    ]
    runs = cuts[axis]
    cuts[axis] = runs[:1]
    for first in product(*cuts):
        strip = _Strip(source, target, axis, first)
        for run in runs:
            if (mask := kept.rows.mask(run)).any():
                if element.is_plain:
                    strip.gather(run, mask)
                else:
                    strip.pass_on(run, mask, translate)
        strip.flush()


class _Strip:
    """All the rows of one range of the other axes. It is written in whole chunks."""

    def __init__(self, source: Any, target: Any, axis: int, first: Region) -> None:
        self._source, self._target, self._axis, self._first = source, target, axis, first
        self._type = source.get_type()
        self._element = element_of(self._type)
        self._written = self._held = 0
        self._room = len(first[axis])
        self._buffer = np.empty((*regions.shape_of(first), self._element.size), np.uint8)

    def _at(self, rows: range, region: Region | None = None) -> Region:
        region = region or self._first
        return (*region[: self._axis], rows, *region[self._axis + 1 :])

    def _rows_of(self, values: Bytes, start: int, stop: int) -> Bytes:
        return values[(slice(None),) * self._axis + (slice(start, stop),)]

    def gather(self, run: range, mask: Any) -> None:
        places = np.flatnonzero(mask)
        region = self._at(run[places[0] : places[-1] + 1])
        places -= places[0]
        with region_values(self._source, self._type, self._element, region) as flat:
            values = flat.reshape(*regions.shape_of(region), -1)
            while len(places):
                some, places = np.split(places, [self._room - self._held])
                out = self._rows_of(self._buffer, self._held, self._held + len(some))
                values.take(some, self._axis, out, "clip")
                self._held += len(some)
                if self._held == self._room:
                    self.flush()

    def flush(self) -> None:
        if self._held:
            rows = range(self._written, self._written + self._held)
            self._write(self._at(rows), self._rows_of(self._buffer, 0, self._held))
            self._written, self._held = rows.stop, 0

    def pass_on(self, run: range, mask: Any, translate: Translate | None) -> None:
        """Values that point into memory must be written before HDF5 frees it."""
        before = self._written + np.concatenate([[0], mask.cumsum()])
        for region in lengths.fitting(self._source, [self._at(run)]):
            start, stop = region[self._axis].start - run.start, region[self._axis].stop - run.start
            if rows := range(before[start], before[stop]):
                with region_values(self._source, self._type, self._element, region) as flat:
                    values = flat.reshape(*regions.shape_of(region), -1)
                    values = np.ascontiguousarray(values.compress(mask[start:stop], self._axis))
                    if translate:
                        translate(self._element, values.reshape(-1, self._element.size))
                    self._write(self._at(rows, region), values)
        self._written = int(before[-1])

    def _write(self, region: Region, values: Bytes) -> None:
        values = np.ascontiguousarray(values)
        memory, space = spaces(self._target, region)
        library.write_dataset(
            self._target.id, self._type.id, memory.id, space.id, 0, values.ctypes.data
        )
        progress.advance(math.prod(values.shape))


def narrowed(region: Any, space: Any, kept: Kept) -> Any:
    """What is left of `region`, in the dataset of `space` that has only the kept rows."""
    (axis, rows), kind = kept, region.get_select_type()
    if kind == h5s.SEL_ALL:
        return space
    space.select_none()
    if kind == h5s.SEL_POINTS:
        points = region.get_select_elem_pointlist().astype(np.int64)
        points = points[points[:, axis] < rows.length]
        points = points[rows.holds(points[:, axis])]
        points[:, axis] = rows.before(points[:, axis])
        if len(points):
            space.select_elements(points)
    elif region.get_select_npoints():
        corners = region.get_select_hyper_blocklist().astype(np.int64)
        corners[:, 1] += 1
        corners[:, :, axis] = rows.before(corners[:, :, axis].ravel()).reshape(-1, 2)
        for first, end in corners:
            if (end > first).all():
                ones = (1,) * len(first)
                space.select_hyperslab(tuple(first), ones, None, tuple(end - first), h5s.SELECT_OR)
    return space
