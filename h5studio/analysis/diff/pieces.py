"""Reading two datasets of one shape side by side, in bounded blocks."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from h5studio.analysis.diff.cells import Array, unequal
from h5studio.analysis.diff.records import Tolerance
from h5studio.core import progress, regions
from h5studio.core.positions import locate
from h5studio.core.records import Node, Shape
from h5studio.core.regions import Region
from h5studio.core.source import Block, Fill, Source

_BLOCK_BYTES = 1 << 20
_LARGEST_BLOCK = 32 << 20


@dataclass(frozen=True, slots=True)
class Side:
    source: Source
    node: Node

    def scan(self) -> Iterator[Block | Fill]:
        used = regions.whole(self.node.shape or ())  # the node leaves out any spare rows
        return self.source.scan(self.node.path, used, budget=_BLOCK_BYTES)

    def fitting(self, blocks: Iterable[Region]) -> Iterator[Region]:
        if self.node.type and self.node.type.is_real:  # whose size never varies
            yield from blocks
            return
        for block in blocks:
            progress.working_on(self.source.file, self.node.path)
            yield from self.source.fitting(self.node.path, [block])

    def read(self, region: Region) -> Array:
        progress.working_on(self.source.file, self.node.path)
        return _flat(self.source.read_region(self.node.path, region), region)


@dataclass(frozen=True, slots=True)
class Piece:
    """The same cells of both datasets, along the first axis."""

    a: Array
    b: Array
    region: Region | None = None  # None for cells that neither file has written
    indices: Array | None = None  # of these cells in the region, if they are not all of it
    repeats: int = 1

    @property
    def count(self) -> int:
        return len(self.a) * self.repeats

    def position(self, index: int) -> Shape | None:
        if self.region is None:
            return None
        return locate(self.region, index if self.indices is None else int(self.indices[index]))


def pieces(a: Side, b: Side) -> Iterator[Piece]:
    """Every cell once. Large stretches that neither file has written are not read."""
    assert a.node.shape is not None and a.node.type is not None and b.node.type is not None
    fill = _fill_of_sparse(a)
    if fill is not None:
        yield from _sparse(a, b, fill)
        return
    itemsize = max(a.node.type.itemsize, b.node.type.itemsize)
    whole = regions.whole(a.node.shape)
    ours, theirs = _Follower(a), _Follower(b)
    chunks = _common_chunks(a, b, itemsize)
    cuts = regions.blocks(whole, itemsize, budget=_BLOCK_BYTES, chunks=chunks)
    for region in b.fitting(a.fitting(cuts)):
        yield Piece(ours.read(region), theirs.read(region), region)


class _Follower:
    """Scanning is the quicker way to read, so use it for as long as its blocks are those wanted."""

    def __init__(self, side: Side) -> None:
        self._side = side
        self._scan = side.scan()

    def read(self, region: Region) -> Array:
        progress.working_on(self._side.source.file, self._side.node.path)
        block = next(self._scan, None)
        if isinstance(block, Block) and block.region == region:
            return _flat(block.values, region)
        self._scan = iter(())
        return self._side.read(region)


def _flat(values: Array, region: Region) -> Array:
    return values.reshape(regions.count_of(region), *values.shape[len(region) :])


def _common_chunks(a: Side, b: Side, itemsize: int) -> Shape | None:
    ours, theirs = (side.source.chunks(side.node.path) for side in (a, b))
    if ours and theirs:
        both = tuple(map(max, ours, theirs))
        return both if math.prod(both) * itemsize <= _LARGEST_BLOCK else ours
    return ours or theirs


def _fill_of_sparse(side: Side) -> Array | None:
    """The value of the unwritten cells, as one cell, if they are most of a large dataset."""
    if side.node.nbytes <= _LARGEST_BLOCK:
        return None
    storage = side.source.storage(side.node.path)
    if storage.chunks and storage.chunks_written is not None:
        is_sparse = storage.chunks_written * math.prod(storage.chunks) * 2 < side.node.count
    else:
        is_sparse = storage.stored_bytes == 0 and storage.layout == "contiguous"
    for piece in side.scan() if is_sparse else ():
        progress.advance(0)
        if isinstance(piece, Fill):
            return _one_cell(piece)
    return None


def _one_cell(fill: Fill) -> Array:
    is_numpy = isinstance(fill.value, np.ndarray | np.generic | int | float | complex)
    return np.asarray(fill.value)[np.newaxis] if is_numpy else np.array([fill.value], object)


def _sparse(a: Side, b: Side, fill: Array) -> Iterator[Piece]:
    """First the cells of A that are not its fill value, then B's written cells where A's are."""

    def is_fill(values: Array) -> Array:
        return ~unequal(values, np.broadcast_to(fill, values.shape), 1, Tolerance())

    left = a.node.count
    other_fill = None
    for side, other in ((a, b), (b, a)):
        for block in side.scan():
            if isinstance(block, Fill):
                other_fill = _one_cell(block)
                continue
            for part in other.fitting([block.region]):
                values = _flat(block.values, part) if part == block.region else side.read(part)
                ours, theirs = (values, b.read(part)) if side is a else (a.read(part), values)
                indices = np.flatnonzero(is_fill(ours) == (side is b))
                left -= len(indices)
                yield Piece(ours[indices], theirs[indices], part, indices)
    if left and other_fill is not None:
        yield Piece(fill, other_fill, repeats=left)
