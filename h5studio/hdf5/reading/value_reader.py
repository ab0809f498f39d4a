"""Reading a dataset's values: any region, or all of it block by block."""

import math
import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np
from h5py import h5d, h5p, h5s
from numpy.typing import NDArray

from h5studio.core import progress, regions
from h5studio.core.errors import ReadError
from h5studio.core.records import Shape
from h5studio.core.regions import Region, positions
from h5studio.core.source import Block, Fill
from h5studio.files.buffers import page_aligned, recycle_large_blocks
from h5studio.hdf5.reading import external_values, lengths, types
from h5studio.hdf5.reading.chunk_index import ChunkIndex, origins_in
from h5studio.hdf5.reading.dataset import Header
from h5studio.hdf5.reading.decoding import Codec, LargeChunk, UndecodedError
from h5studio.hdf5.reading.links import Place, Resolver

LARGE_CHUNK = 16 << 20  # from here on, a chunk is decoded only as far as needed
_CACHE = 8 << 20
_SMALL_CHUNK = 32 << 10  # below this, HDF5 decodes faster than a loop in Python hands out work
_CHUNKS_PER_READ = 1024  # HDF5 spends kilobytes on each chunk that one read touches
_THREADS = min(4, os.cpu_count() or 1)


def _access_settings(header: Header) -> Any:
    settings = h5p.create(h5p.DATASET_ACCESS)
    # HDF5 reads part of an unfiltered chunk only if the chunk does not fit in the cache.
    cache = max(_CACHE, header.chunk_size) if header.filters else 1 << 20
    settings.set_chunk_cache(2003, cache, 0.75)
    if header.is_external:
        folder = external_values.external_folder(header.file, header.creation)
        settings.set_efile_prefix(os.fsencode(folder))
    return settings


class Values:
    def __init__(
        self,
        path: str,
        header: Header,
        resolver: Resolver,
        resolve: types.Resolve,
        place: Place | None,
    ) -> None:
        """Without a `place`, the dataset is opened with the settings that suit it."""
        self._open = partial(
            resolver.open, path, access=None if place else _access_settings(header)
        )
        place = place or self._open()
        # While it is open with a folder for its external files, nobody can open it without.
        self._held = None if header.is_external else place
        self.header = header
        self.shape = header.shape or ()
        self.index = ChunkIndex(place.id, self.shape, header.chunks) if header.chunks else None
        is_virtual = header.layout == h5d.VIRTUAL
        self.sources = (
            external_values.VirtualSources(place, header.creation, resolver) if is_virtual else None
        )
        self._open_sources = 0
        self._resolve = resolve
        self._dtype = header.reading.dtype
        self._large: LargeChunk | None = None

    @property
    def place(self) -> Place:
        return self._held or self._open()

    def read(self, region: Region) -> NDArray[Any]:
        return self.finish(self._fetch(region))

    def sizes(self, region: Region) -> NDArray[Any] | None:
        if not (self._dtype.hasobject and regions.count_of(region)):
            return None
        pieces = _pieces(region, self.header.chunks) if self.header.chunks else [region]
        out = np.zeros(regions.shape_of(region), np.int64)
        for piece in self._virtual_pieces(region, self.sources) if self.sources else pieces:
            if (found := lengths.sizes(self.place.id, piece)) is None:
                return None
            out[positions(piece, region)] = found
        return out

    def scan(self, region: Region, budget: int) -> Iterator[Block | Fill]:
        unwritten = regions.count_of(region) - sum(map(regions.count_of, self.written(region)))
        if unwritten:
            yield Fill(unwritten, self._fill_value(region))
        itemsize = max(self.header.itemsize, regions.OBJECT_BYTES * self._dtype.hasobject)
        blocks = (
            block
            for part in self.written(region)
            for block in regions.blocks(part, itemsize, budget=budget, chunks=self.header.chunks)
        )
        if self._offset is not None:
            filled = self._scan_contiguous(blocks)
        elif self._codec and _SMALL_CHUNK <= self.header.chunk_size < LARGE_CHUNK:
            filled = self._scan_on_threads(blocks, self._codec)
        else:
            # A checksum ends each chunk. It is worth reaching unless the region is a small slice.
            verify = (
                region == regions.whole(self.shape)
                or regions.count_of(region) * itemsize >= LARGE_CHUNK
            )
            filled = self._scan_in_turn(blocks, itemsize, budget, verify=verify)
        for block, values in filled:
            if regions.count_of(block) * itemsize <= budget:
                yield Block(block, self.finish(values))
                continue
            for part in regions.blocks(block, itemsize, budget=budget):
                yield Block(part, self.finish(values[positions(part, block)] if part else values))

    def written(self, region: Region) -> Iterator[Region]:
        if self.index is not None:
            yield from self.index.written_parts(region)
        elif regions.count_of(region) and not self._is_unallocated:
            yield region

    @cached_property
    def stored_bytes(self) -> int:
        return int(self.place.id.get_storage_size())

    @cached_property
    def _is_unallocated(self) -> bool:
        return self.header.is_plain and not self.stored_bytes

    @cached_property
    def _offset(self) -> int | None:
        """Where the values lie in the file, if they lie there just as NumPy holds them."""
        header = self.header
        if not (header.is_plain and header.is_verbatim and header.file.is_on_disk):
            return None
        is_whole = self.stored_bytes == header.size > 0
        return int(self.place.id.get_offset()) if is_whole else None

    @cached_property
    def _codec(self) -> Codec | None:
        header = self.header
        if header.chunks and header.is_verbatim and not self._dtype.shape:
            return Codec.of(header.filters, header.chunks, self._dtype)
        return None

    def finish(self, filled: NDArray[Any]) -> NDArray[Any]:
        self.header.file.check_whole()
        return self.header.reading.values(filled, self._resolve)

    def _fill_value(self, region: Region) -> Any:
        """Read an unwritten element, found by halving; h5py cannot give most types' fill value."""
        while regions.count_of(region) > 1:
            axis = max(range(len(region)), key=lambda each: len(region[each]))
            first, second = regions.halves(region, axis)
            is_full = sum(map(regions.count_of, self.written(first))) == regions.count_of(first)
            region = second if is_full else first
        return self.read(region)[(0,) * len(region)]

    def _fetch(self, region: Region, *, verify: bool = False) -> NDArray[Any]:
        if not regions.count_of(region):
            return np.zeros(regions.shape_of(region), self._dtype)
        if self.header.filters:
            progress.filtering(self.header.chunk_size)
        if self.sources:
            return self._fetch_virtual(region, self.sources)
        if self.index is None or self.header.chunks is None:
            return self._fetch_through_hdf5(region)
        if self._codec and self.header.chunk_size >= LARGE_CHUNK and self.header.file.is_on_disk:
            return self._fetch_from_large_chunks(region, self._codec, self.index, verify)
        touched, _ = _reach(region, self.header.chunks)
        if touched > 4 * _CHUNKS_PER_READ and self.index.written < self.index.total:
            return self._fetch_sparse(region, self.header.chunks)
        pieces = list(_pieces(region, self.header.chunks))
        if len(pieces) == 1:
            return self._fetch_through_hdf5(region)
        out = np.zeros(regions.shape_of(region), self._dtype)
        for piece in pieces:
            out[positions(piece, region)] = self._fetch_through_hdf5(piece)
        return out

    def _fetch_virtual(
        self, region: Region, sources: external_values.VirtualSources
    ) -> NDArray[Any]:
        out = np.zeros(regions.shape_of(region), self._dtype)
        for piece in self._virtual_pieces(region, sources):
            out[positions(piece, region)] = self._fetch_through_hdf5(piece)
        return out

    def _virtual_pieces(
        self, region: Region, sources: external_values.VirtualSources
    ) -> Iterator[Region]:
        if problem := sources.problem(region):
            raise ReadError(problem)
        for piece, file_count in sources.pieces(region):
            self._open_sources += file_count
            if self._open_sources > external_values.MAX_OPEN_SOURCES:
                self._held = None  # closes them
                self._held, self._open_sources = self._open(), file_count
            yield piece

    def _fetch_sparse(self, region: Region, chunks: Shape) -> NDArray[Any]:
        out = np.zeros(regions.shape_of(region), self._dtype)
        unwritten = np.ones(regions.shape_of(region), bool)
        for part in self.written(region):
            unwritten[positions(part, region)] = False
            for piece in _pieces(part, chunks):
                out[positions(piece, region)] = self._fetch_through_hdf5(piece)
        if unwritten.any():
            first = np.unravel_index(unwritten.argmax(), unwritten.shape)
            cell = tuple(axis[at : at + 1] for axis, at in zip(region, first, strict=True))
            where = unwritten.reshape(unwritten.shape + (1,) * len(self._dtype.shape))
            np.copyto(out, self._fetch_through_hdf5(cell), where=where)
        return out

    def _fetch_through_hdf5(self, region: Region) -> NDArray[Any]:
        progress.advance(0)
        out = np.zeros(regions.shape_of(region), self._dtype)
        stored = wanted = h5s.ALL
        if region:
            stored, wanted = self.place.id.get_space(), h5s.create_simple(regions.shape_of(region))
            external_values.select(stored, region)
        self.place.id.read(wanted, stored, out, self.header.reading.memory)
        return out

    def _fetch_from_large_chunks(
        self, region: Region, codec: Codec, index: ChunkIndex, verify: bool
    ) -> NDArray[Any]:
        out = np.zeros(regions.shape_of(region), self._dtype)
        for origin, part in origins_in(region, codec.chunks):
            target, inside = out[positions(part, region)], _inside(part, origin)
            stored = index.stored.get(origin)
            if stored is None:
                self._large = None
            elif self._large is None or self._large.stored != stored:
                self._large = LargeChunk(codec, stored, self.header.file.read_into)
            try:
                if self._large:
                    needed = codec.size if verify else codec.bytes_needed(inside)
                    codec.copy(self._large.decoded(needed), inside, target)
                    continue
            except BaseException as error:
                self._large = None  # it may have stopped anywhere
                if not isinstance(error, UndecodedError):
                    raise
            target[...] = self._fetch_through_hdf5(part)
        return out

    def _scan_in_turn(
        self, blocks: Iterator[Region], itemsize: int, budget: int, *, verify: bool
    ) -> Iterator[tuple[Region, NDArray[Any]]]:
        for block in blocks:
            parts = regions.blocks(block, itemsize, budget=budget)
            for part in regions.fitting(parts, self.sizes, budget):
                yield part, self._fetch(part, verify=verify)

    def _scan_contiguous(self, blocks: Iterator[Region]) -> Iterator[tuple[Region, NDArray[Any]]]:
        assert self._offset is not None
        recycle_large_blocks()
        for block in blocks:
            if (first := regions.run_start(block, self.shape)) is None:
                yield block, self._fetch(block)
                continue
            run = page_aligned(regions.count_of(block) * self.header.itemsize)
            self.header.file.read_into(self._offset + first * self.header.itemsize, run)
            yield block, np.ndarray(regions.shape_of(block), self._dtype, run)

    def _scan_on_threads(
        self, blocks: Iterator[Region], codec: Codec
    ) -> Iterator[tuple[Region, NDArray[Any]]]:
        def decode(block: Region, stored: list[tuple[int, bytes]]) -> NDArray[Any]:
            out = np.empty(regions.shape_of(block), self._dtype)
            for (origin, part), chunk in zip(origins_in(block, codec.chunks), stored, strict=True):
                codec.copy(codec.decode(*chunk), _inside(part, origin), out[positions(part, block)])
            return out

        def oldest() -> tuple[Region, NDArray[Any]]:
            block, future = pending.popleft()
            with suppress(UndecodedError):
                if future is not None:
                    return block, future.result()
            return block, self._fetch(block)

        pending: deque[tuple[Region, Future[NDArray[Any]] | None]] = deque()
        with ThreadPoolExecutor(_THREADS) as pool:
            for block in blocks:
                stored = self._stored_chunks(block, codec)
                pending.append((block, pool.submit(decode, block, stored) if stored else None))
                if len(pending) > _THREADS or len(pending) * codec.size > 2 * LARGE_CHUNK:
                    yield oldest()
            while pending:
                yield oldest()

    def _stored_chunks(self, block: Region, codec: Codec) -> list[tuple[int, bytes]]:
        """Nothing where HDF5 should read the block: a thin one would need all its chunks held."""
        touched, _ = _reach(block, codec.chunks)
        if touched * codec.size <= LARGE_CHUNK:
            with suppress(OSError, RuntimeError):
                origins = origins_in(block, codec.chunks)
                return [self.place.id.read_direct_chunk(origin) for origin, _ in origins]
        return []


def _inside(part: Region, origin: Shape) -> tuple[slice, ...]:
    return regions.as_slices(regions.inside(part, origin))


def _spans(region: Region, chunks: Shape) -> list[int]:
    return [a[-1] // edge - a[0] // edge + 1 for a, edge in zip(region, chunks, strict=True)]


def _reach(region: Region, chunks: Shape) -> tuple[int, int]:
    """How many chunks a region touches, and how many lie within its bounds."""
    spans = _spans(region, chunks)
    return math.prod(map(min, spans, regions.shape_of(region))), math.prod(spans)


def _pieces(region: Region, chunks: Shape) -> Iterator[Region]:
    """Cut a region so that each read is cheap: HDF5 visits every chunk within a read's bounds."""
    touched, bounded = _reach(region, chunks)
    if touched <= _CHUNKS_PER_READ and bounded <= 64 * touched:
        yield region
        return
    spans = _spans(region, chunks)
    axis = spans.index(max(spans))
    middle = (region[axis][0] // chunks[axis] + spans[axis] // 2) * chunks[axis]
    for half in regions.halves(region, axis, len(regions.overlap(region[axis], 0, middle))):
        yield from _pieces(half, chunks)
