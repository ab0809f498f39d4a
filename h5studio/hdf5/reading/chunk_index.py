"""Which chunks of a dataset are written, and where they lie."""

import math
from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, Self

import numpy as np
from h5py import h5d, h5s
from numpy.typing import NDArray

from h5studio.core import progress, regions
from h5studio.core.records import Shape
from h5studio.core.regions import Region

_FEW = 64


@dataclass(frozen=True, slots=True)
class StoredChunk:
    offset: int
    size: int
    skipped: int  # one bit for each filter that was not applied


class ChunkIndex:
    """Each answer costs one walk of HDF5's index, on first use."""

    @classmethod
    def of(cls, dataset: Any) -> Self | None:
        chunks = chunks_of(dataset.get_create_plist())
        return cls(dataset, dataset.shape, chunks) if chunks else None

    def __init__(self, dataset: Any, shape: Shape, chunks: Shape) -> None:
        self._dataset = dataset
        self._shape = shape
        self._chunks = chunks
        self.total = math.prod(-(-size // edge) for size, edge in zip(shape, chunks, strict=True))

    @cached_property
    def written(self) -> int:
        return int(self._dataset.get_num_chunks())

    @cached_property
    def _is_filtered(self) -> bool:
        return bool(self._dataset.get_create_plist().get_nfilters())

    @cached_property
    def stored(self) -> dict[Shape, StoredChunk]:
        """By origin. For datasets with few chunks."""
        found: list[StoredChunk] = []
        origins = self.origins(
            lambda info: found.append(StoredChunk(info.byte_offset, info.size, info.filter_mask))
        )
        return dict(zip(map(tuple, origins.tolist()), found, strict=True))

    def written_parts(self, region: Region) -> Iterator[Region]:
        """The parts of a region that lie in written chunks, in few pieces that do not overlap."""
        if not regions.count_of(region):
            return
        if self._is_quicker_to_probe(region):
            parts = list(origins_in(region, self._chunks))
            present = [part for origin, part in parts if self._exists(np.array(origin))]
            yield from [region] if len(present) == len(parts) else present
            return
        if self.written >= self.total:
            yield region
            return
        starts, stops = self._boxes
        first, last = [axis[0] for axis in region], [axis[-1] for axis in region]
        for box in np.flatnonzero(((starts <= last) & (stops > first)).all(axis=1)):
            bounds = zip(region, starts[box].tolist(), stops[box].tolist(), strict=True)
            part = tuple(regions.overlap(*axis) for axis in bounds)
            if all(part):
                yield part

    def _is_quicker_to_probe(self, region: Region) -> bool:
        """For one slice of a large dataset, whose index would take long to walk."""
        if self.total <= 64 * _FEW or "written" in vars(self):
            return False
        return len(list(islice(origins_in(region, self._chunks), _FEW + 1))) <= _FEW

    @cached_property
    def _boxes(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        starts = self.origins(lambda info: None)
        stops = starts + self._chunks
        for axis in reversed(range(len(self._shape)) if len(starts) else ()):
            others = np.delete(np.hstack([starts, stops]), [axis, axis + len(self._shape)], axis=1)
            order = np.lexsort([starts[:, axis], *others.T])
            starts, stops, others = starts[order], stops[order], others[order]
            apart = (others[1:] != others[:-1]).any(axis=1) | (starts[1:, axis] != stops[:-1, axis])
            starts, stops = starts[np.r_[True, apart]], stops[np.r_[apart, True]]
        order = np.lexsort(starts.T[::-1])
        return starts[order], stops[order]

    def origins(self, each: Callable[[Any], None]) -> NDArray[np.int64]:
        """One row for each written chunk, in the order in which `each` got h5py's record of it."""
        flat = array("q")

        def note(info: Any) -> None:
            flat.extend(info.chunk_offset)
            each(info)
            progress.advance(0)

        self._dataset.chunk_iter(note)
        listed = np.array(flat, np.int64).reshape(-1, len(self._shape))
        return self._unscrambled(listed)

    def each(self, visit: Callable[[Shape, int], None]) -> None:
        """Call `visit` with the origin and stored size of every written chunk."""
        if not self._lone_unlimited_axis:
            self._dataset.chunk_iter(lambda info: visit(info.chunk_offset, info.size))
            return
        sizes = array("q")
        origins = self.origins(lambda info: sizes.append(info.size))
        for origin, size in zip(origins, sizes, strict=True):
            visit(tuple(origin.tolist()), size)

    @property
    def _lone_unlimited_axis(self) -> int | None:
        limits = self._dataset.get_space().get_simple_extent_dims(True)
        return limits.index(h5s.UNLIMITED) if limits.count(h5s.UNLIMITED) == 1 else None

    def _unscrambled(self, listed: NDArray[np.int64]) -> NDArray[np.int64]:
        """Mend the origins where the newest index has one unlimited axis that is not the first.

        HDF5 numbers such chunks with that axis first, but turns the numbers back into origins
        as if it had not moved.
        """
        if not (axis := self._lone_unlimited_axis) or listed[:, :axis].any():
            return listed
        # If they are scrambled, no chunk lies as far along that axis as the farthest one listed.
        if not len(listed) or self._exists(listed[listed[:, axis].argmax()]):
            return listed
        limits = self._dataset.get_space().get_simple_extent_dims(True)
        grid = [-(-limit // edge) for limit, edge in zip(limits, self._chunks, strict=True)]
        places = listed // self._chunks
        places[:, axis], leading = np.divmod(places[:, axis], math.prod(grid[:axis]))
        places[:, :axis] = np.transpose(np.unravel_index(leading, grid[:axis]))
        return places * self._chunks

    def _exists(self, origin: NDArray[np.int64]) -> bool:
        progress.advance(0)
        if (origin >= self._shape).any():
            return False
        # HDF5 gives a size for an unwritten chunk in its cache, so one that fits there is read.
        cache = self._dataset.get_access_plist().get_chunk_cache()[1]
        room = np.empty(0 if self._is_filtered else cache, np.uint8)
        try:
            self._dataset.read_direct_chunk(tuple(origin.tolist()), out=room)
        except ValueError:
            return True  # the buffer is too small for it
        except (OSError, RuntimeError):
            return False
        return True


def chunks_of(properties: Any) -> Shape | None:
    return properties.get_chunk() if properties.get_layout() == h5d.CHUNKED else None


def written_parts(dataset: Any, region: Region) -> Iterator[Region]:
    """The parts of a region that take room in the dataset's own file."""
    if index := ChunkIndex.of(dataset):
        return index.written_parts(region)
    return iter([region] if dataset.get_storage_size() else [])


def origins_in(region: Region, chunks: Shape) -> Iterator[tuple[Shape, Region]]:
    """The origin of each chunk that a region touches, with the part of the region inside it."""
    if not region:
        yield (), ()
        return
    rest, edge = region[0], chunks[0]
    while rest:
        start = rest.start - rest.start % edge
        head = regions.overlap(rest, start, start + edge)
        for origin, part in origins_in(region[1:], chunks[1:]):
            yield (start, *origin), (head, *part)
        rest = rest[len(head) :]
