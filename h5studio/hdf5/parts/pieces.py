"""Boxes of a tensor: which bytes each holds, and how it is described in a part."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from h5studio.core.records import Shape
from h5studio.core.regions import Region
from h5studio.core.text import shape_text
from h5studio.hdf5.parts import structures
from h5studio.hdf5.parts.header import PIECE_ATTRIBUTE
from h5studio.hdf5.parts.tensors import Ranges, StoredAttribute, Tensor

# These describe the whole tensor, and would mislead on a piece.
_NOT_ON_PIECES = (PIECE_ATTRIBUTE.encode(), b"last_index")


@dataclass(frozen=True, slots=True)
class Piece:
    """The cells from `start` up to `stop` of a tensor's grid, in C order. They form a box."""

    tensor: Tensor
    start: int
    stop: int

    @classmethod
    def whole(cls, tensor: Tensor) -> "Piece":
        return cls(tensor, 0, math.prod(tensor.grid))

    @property
    def is_whole(self) -> bool:
        return self.stop - self.start == math.prod(self.tensor.grid)

    @property
    def region(self) -> Region:
        shape, grid, chunks = self.tensor.shape or (), self.tensor.grid, self.tensor.chunks
        cell = chunks.shape if chunks else (1,) * len(shape)
        corners = _unravel(self.start, grid), _unravel(self.stop - 1, grid)
        return tuple(
            range(first * edge, min(size, (last + 1) * edge))
            for first, last, edge, size in zip(*corners, cell, shape, strict=True)
        )

    @property
    def chunk_rows(self) -> slice:
        """Its rows in the tensor's table of chunks."""
        assert self.tensor.chunks
        first, last = np.searchsorted(self.tensor.chunks.places, [self.start, self.stop])
        return slice(int(first), int(last))

    def ranges(self) -> Ranges:
        tensor = self.tensor
        if tensor.chunks:
            rows = self.chunk_rows
            return np.column_stack([tensor.chunks.offsets[rows], tensor.chunks.sizes[rows]])
        if tensor.offset is None:
            return np.empty((0, 2), np.int64)
        length = (self.stop - self.start) * tensor.itemsize
        return np.array([[tensor.offset + self.start * tensor.itemsize, length]], np.int64)

    def attributes(self) -> tuple[StoredAttribute, ...]:
        if self.is_whole:
            return self.tensor.attributes
        kept = [item for item in self.tensor.attributes if item.name not in _NOT_ON_PIECES]
        return (*kept, label(self.tensor, self.region))

    def describe(self, address: int, attributes: Sequence[bytes], append: structures.Append) -> int:
        """Write the dataset whose stored bytes lie at `address`, and give its own address."""
        tensor, index = self.tensor, structures.UNDEFINED
        if tensor.chunks:
            index = self._write_index(address, append)
        shape = tensor.shape if self.is_whole else tuple(map(len, self.region))
        return append(
            dataset_header(tensor, shape, index if tensor.chunks else address, attributes)
        )

    def _write_index(self, address: int, append: structures.Append) -> int:
        chunks, grid, rows = self.tensor.chunks, self.tensor.grid, self.chunk_rows
        assert chunks
        sizes = chunks.sizes[rows]
        entries = structures.index_entries(len(sizes), len(grid))
        entries["size"], entries["mask"] = sizes, chunks.masks[rows]
        entries["address"] = address + np.cumsum(sizes, dtype=np.int64) - sizes
        if len(sizes):
            places, corner = chunks.places[rows], _unravel(self.start, grid)
            for axis in reversed(range(len(grid))):
                places, cells = np.divmod(places, grid[axis])
                entries["origin"][:, axis] = (cells - corner[axis]) * chunks.shape[axis]
        return structures.chunk_index(entries, chunks.shape, append)


def dataset_header(
    tensor: Tensor, shape: Shape | None, address: int, attributes: Sequence[bytes]
) -> bytes:
    chunks = tensor.chunks
    if chunks:
        layout = structures.chunked_layout(address, chunks.shape, tensor.itemsize)
    elif tensor.inline is not None:
        layout = structures.compact_layout(tensor.inline)
    else:
        size = 0 if shape is None else math.prod(shape) * tensor.itemsize
        is_written = tensor.offset is not None
        layout = structures.contiguous_layout(address if is_written else structures.UNDEFINED, size)
    return structures.dataset(
        tensor.type,
        shape,
        layout,
        attributes,
        chunk=chunks.shape if chunks else None,
        filters=chunks.filters if chunks else (),
        fill=tensor.fill,
    )


def label(tensor: Tensor, region: Region) -> StoredAttribute:
    spans = ", ".join(f"{axis.start}:{axis.stop}" for axis in region)
    rest = f"[{spans}] of {shape_text(tensor.shape)}".encode()
    return structures.text_attribute(PIECE_ATTRIBUTE, b"/" + b"/".join(tensor.path) + rest)


def _unravel(place: int, grid: Shape) -> list[int]:
    cells = []
    for size in reversed(grid):
        place, cell = divmod(place, size)
        cells.append(cell)
    return cells[::-1]
