"""What Split knows about a file's datasets. These records need no HDF5 library."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from h5studio.core.records import Shape
from h5studio.core.regions import chunk_grid

Names = tuple[bytes, ...]  # a path, one name per level
Ranges = NDArray[np.int64]  # rows of (offset, length) in the original


@dataclass(frozen=True, slots=True)
class StoredAttribute:
    name: bytes
    type: bytes  # an HDF5 datatype message
    shape: Shape | None
    values: bytes = b""
    strings: tuple[bytes, ...] = ()  # in place of `values`, for variable-length text


@dataclass(frozen=True, slots=True)
class Filter:
    number: int
    flags: int
    parameters: tuple[int, ...]
    name: bytes


@dataclass(frozen=True, slots=True)
class Chunks:
    """The written chunks of a dataset, in C order."""

    shape: Shape
    places: NDArray[np.int64]  # flat positions in the grid of chunks
    offsets: NDArray[np.int64]
    sizes: NDArray[np.uint32]
    masks: NDArray[np.uint32]  # filters that were skipped
    filters: tuple[Filter, ...]


@dataclass(frozen=True, slots=True)
class Tensor:
    """A dataset whose stored bytes mean the same in any file."""

    path: Names
    type: bytes  # an HDF5 datatype message
    itemsize: int
    shape: Shape | None
    attributes: tuple[StoredAttribute, ...] = ()
    offset: int | None = None  # of contiguous values
    chunks: Chunks | None = None
    inline: bytes | None = None  # the values of a compact dataset
    fill: bytes = b""  # the value of unwritten elements

    @property
    def grid(self) -> Shape:
        """The shape, counted in the units at which it can be cut: chunks, or else elements."""
        shape = self.shape or ()
        return chunk_grid(shape, self.chunks.shape) if self.chunks else shape


@dataclass(frozen=True, slots=True)
class Inventory:
    tensors: tuple[Tensor, ...] = ()
    group_attributes: dict[Names, tuple[StoredAttribute, ...]] = field(default_factory=dict)
    unshown: int = 0  # datasets that were seen but cannot be placed
    complete: bool = True  # False where there were too many objects to look at


def joined(ranges: Ranges) -> Ranges:
    """The same bytes in the same order, with each range that continues the last joined to it."""
    if len(ranges) < 2:
        return ranges
    breaks = np.flatnonzero(ranges[1:, 0] != ranges[:-1, 0] + ranges[:-1, 1]) + 1
    firsts = np.concatenate([[0], breaks])
    return np.column_stack([ranges[firsts, 0], np.add.reduceat(ranges[:, 1], firsts)])


def stacked(tables: list[Ranges]) -> Ranges:
    return np.concatenate([np.empty((0, 2), np.int64), *tables])
