"""Copying a dataset's values in bounded blocks: as stored chunks where possible."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5s, h5t, h5z

from h5studio.core import progress, regions
from h5studio.core.errors import RefusedError
from h5studio.core.records import Shape
from h5studio.core.regions import Region
from h5studio.hdf5.clone import library
from h5studio.hdf5.clone.elements import Bytes, Element, buffer_for, element_of
from h5studio.hdf5.reading import lengths
from h5studio.hdf5.reading.chunk_index import ChunkIndex, chunks_of, written_parts
from h5studio.hdf5.reading.external_values import select
from h5studio.hdf5.reading.filters import announce_filtering

Translate = Callable[[Element, Bytes], None]


class Transfer:
    """The values of one dataset on their way into another: all, or the leading `shape` of them.

    Chunks go over undecoded where type, chunks, filters and offset line up. HDF5 converts between
    differing types, so check first that nothing is lost by that.
    """

    def __init__(
        self, source: Any, target: Any, offset: Shape | None = None, shape: Shape | None = None
    ) -> None:
        self._source, self._target = source, target
        self._shape: Shape | None = source.shape if shape is None else shape
        self._offset = offset or (0,) * source.rank
        self._from, self._to = source.get_create_plist(), target.get_create_plist()
        self._index = ChunkIndex.of(source)
        self._type = source.get_type()
        self._element = element_of(self._type)

    def run(self, translate: Translate | None = None) -> None:
        if self._shape is None or 0 in self._shape:
            return
        announce_filtering(self._source, self._target)
        if self._index and self._chunks_line_up():
            self._copy_chunks(self._index, self._shape)
            return
        self._require_filters()
        stored, count = self._source.get_storage_size(), math.prod(self._shape)
        for region in lengths.fitting(self._source, self._regions(self._shape)):
            self._copy_region(region, translate)
            progress.advance(stored * regions.count_of(region) // count)

    def _chunks_line_up(self) -> bool:
        chunks = chunks_of(self._from)
        return (
            chunks is not None
            and self._element.is_plain
            and chunks == chunks_of(self._to)
            and not any(start % edge for start, edge in zip(self._offset, chunks, strict=True))
            and self._type.equal(self._target.get_type())
            and library.filters_of(self._from) == library.filters_of(self._to)
            and (not self._is_sparse() or self._may_stay_unwritten())
        )

    def _copy_chunks(self, index: ChunkIndex, shape: Shape) -> None:
        chunks = self._from.get_chunk()
        read, write = self._source.read_direct_chunk, self._target.write_direct_chunk
        ends = [start + size for start, size in zip(self._offset, shape, strict=True)]
        # A chunk that sticks out must not bring its padding where the target has room for values.
        pads_alike = self._same_fill()
        stored_whole = [
            size if end == room and size == full and pads_alike else size - size % edge
            for size, edge, end, room, full in zip(
                shape, chunks, ends, self._target.shape, self._source.shape, strict=True
            )
        ]
        as_it_lies = not any(self._offset) and tuple(stored_whole) == self._source.shape
        buffer = bytearray()
        unreported = 0

        def copy(origin: Shape, size: int) -> None:
            nonlocal buffer, unreported
            if as_it_lies or all(map(int.__lt__, origin, stored_whole)):
                if size > len(buffer):
                    buffer = bytearray(size)
                skipped_filters, data = read(origin, out=buffer)
                at = origin if as_it_lies else tuple(map(int.__add__, origin, self._offset))
                write(at, data, skipped_filters)
            elif all(map(int.__lt__, origin, shape)):
                self._require_filters()
                self._copy_region(box(origin, chunks, shape), None)
            unreported += size
            if unreported >= 1 << 18:
                progress.advance(unreported)
                unreported = 0

        index.each(copy)
        progress.advance(unreported)

    def _regions(self, shape: Shape) -> Iterator[Region]:
        """What must be decoded and written. Unwritten parts stay so if they read the same."""
        size = self._element.size
        grid = chunks_of(self._to) or chunks_of(self._from)
        wanted: Iterator[Region] = iter([regions.whole(shape)])
        if self._is_sparse() and self._may_stay_unwritten():
            wanted = written_parts(self._source, regions.whole(shape))
        for region in wanted:
            # Cuts fall on the target's chunks, so that none is encoded twice.
            placed = _shifted(region, self._offset)
            for block in regions.blocks(placed, size, chunks=grid):
                yield _shifted(block, tuple(-start for start in self._offset))

    def _is_sparse(self) -> bool:
        if self._index:
            return self._index.written < self._index.total
        in_file = self._from.get_layout() == h5d.CONTIGUOUS and not self._from.get_external_count()
        return in_file and not self._source.get_storage_size()

    def _may_stay_unwritten(self) -> bool:
        """HDF5 gives room to a whole chunk or contiguous dataset at once, and may not clear it."""
        is_twin = self._source.shape == self._target.shape
        is_twin = is_twin and chunks_of(self._from) == chunks_of(self._to)
        return self._same_fill() and (is_twin or fills_new_room(self._to))

    def _same_fill(self) -> bool:
        if self._element.is_plain:
            return fill_bytes(self._from, self._type) == fill_bytes(self._to, self._type)
        if self._type.get_class() == h5t.STRING:
            return bool(
                h5py.Dataset(self._source).fillvalue == h5py.Dataset(self._target).fillvalue
            )
        chosen = [
            p.fill_value_defined() == h5d.FILL_VALUE_USER_DEFINED for p in (self._from, self._to)
        ]
        return not any(chosen) or (all(chosen) and self._source.shape == self._target.shape)

    def _require_filters(self) -> None:
        for number, _, _ in (*library.filters_of(self._from), *library.filters_of(self._to)):
            if not h5z.filter_avail(number):
                raise RefusedError(
                    f"its values must be decoded for this, but filter {number} is not installed",
                    advice="Install that filter and name its folder in HDF5_PLUGIN_PATH",
                )

    def _copy_region(self, region: Region, translate: Translate | None) -> None:
        with region_values(self._source, self._type, self._element, region) as values:
            if translate:
                translate(self._element, values)
            memory, space = spaces(self._target, _shifted(region, self._offset))
            library.write_dataset(
                self._target.id, self._type.id, memory.id, space.id, 0, values.ctypes.data
            )


@contextmanager
def region_values(dataset: Any, type_id: Any, element: Element, region: Region) -> Iterator[Bytes]:
    with buffer_for(type_id, element, regions.count_of(region)) as values:
        memory, space = spaces(dataset, region)
        library.read_dataset(dataset.id, type_id.id, memory.id, space.id, 0, values.ctypes.data)
        yield values


def fills_new_room(properties: Any) -> bool:
    """Whether the first write leaves its neighbours reading as before, and not as old bytes."""
    time, state = properties.get_fill_time(), properties.fill_value_defined()
    if time == h5d.FILL_TIME_NEVER or state == h5d.FILL_VALUE_UNDEFINED:
        return False
    is_asked = time == h5d.FILL_TIME_ALLOC or state == h5d.FILL_VALUE_USER_DEFINED
    return is_asked or chunks_of(properties) is not None


def fill_bytes(properties: Any, type_id: Any) -> bytes:
    """What an unwritten value reads as, for a type without variable lengths."""
    value = np.zeros(type_id.get_size(), np.uint8)
    is_used = properties.get_fill_time() != h5d.FILL_TIME_NEVER
    if is_used and properties.fill_value_defined() == h5d.FILL_VALUE_USER_DEFINED:
        library.get_fill_value(properties.id, type_id.id, value.ctypes.data)
    return value.tobytes()


def box(origin: Shape, chunks: Shape, shape: Shape) -> Region:
    """The region of one chunk, as far as it lies within `shape`."""
    edges = zip(origin, chunks, shape, strict=True)
    return tuple(range(start, min(start + edge, size)) for start, edge, size in edges)


def _shifted(region: Region, offset: Shape) -> Region:
    moves = zip(region, offset, strict=True)
    return tuple(range(axis.start + move, axis.stop + move) for axis, move in moves)


def spaces(dataset: Any, region: Region) -> tuple[Any, Any]:
    """The memory and file dataspaces for reading or writing a region."""
    space = dataset.get_space()
    if not region:
        return h5s.create(h5s.SCALAR), space
    select(space, region)
    return h5s.create_simple(regions.shape_of(region)), space
