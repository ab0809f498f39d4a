"""A dataset's values on their way into another format: in C order, in a type that it can hold."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core import progress, regions
from h5studio.core.records import DataType, Family, Node, Shape
from h5studio.core.regions import Region
from h5studio.core.slicing import unfolded
from h5studio.core.source import Source

_LARGEST_BLOCK = 64 << 20
_OBJECT_BYTES = 1024  # allowed for each string or ragged row, whose size is not known before


class UnfitError(Exception):
    """The target cannot hold these values. The message says what they are."""


@dataclass(frozen=True, slots=True)
class Selected:
    """All or part of a dataset."""

    node: Node
    region: Region
    finish: tuple[int | slice, ...]  # as `regions.resolve` gives it

    @staticmethod
    def of(node: Node, selection: Any = ()) -> "Selected":
        assert node.shape is not None
        return Selected(node, *regions.resolve(selection, node.shape))

    def _unfolded(self) -> tuple[Shape, DataType]:
        assert self.node.type is not None
        kept = zip(self.region, self.finish, strict=True)
        return unfolded(tuple(len(axis) for axis, how in kept if how != 0), self.node.type)

    @property
    def shape(self) -> Shape:
        return self._unfolded()[0]

    @property
    def type(self) -> DataType:
        return self._unfolded()[1]

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    def dtype(self, source: Source) -> np.dtype[Any]:
        corner = tuple(range(0) for _ in self.region)
        return source.read_region(self.node.path, corner).dtype

    def blocks(self, source: Source) -> Iterator[NDArray[Any]]:
        """Joined end to end, these are the selected values in C order."""
        assert self.node.type is not None
        path, shape = self.node.path, regions.shape_of(self.region)
        itemsize = max(1, self.node.type.itemsize, _OBJECT_BYTES * _has_objects(self.node.type))
        budget = regions.BLOCK_BYTES
        if (chunks := source.chunks(path)) and self.count:
            # Whole rows of chunks, so that each chunk is not decoded for every row in it.
            slab = -(-chunks[0] // self.region[0].step) * math.prod(shape[1:]) * itemsize
            budget = min(_LARGEST_BLOCK, max(1, budget // slab) * slab)
        ways = [how if isinstance(how, slice) else slice(None) for how in self.finish]

        def stored(block: regions.Region) -> regions.Region:
            cuts = zip(self.region, ways, regions.as_slices(block), strict=True)
            return tuple(axis[way][cut][way] for axis, way, cut in cuts)

        def sizes(block: regions.Region) -> NDArray[Any] | None:
            progress.working_on(source.file, path)
            found = source.sizes(path, stored(block))
            return None if found is None else found[tuple(ways)]

        cuts = regions.blocks(regions.whole(shape), itemsize, budget=budget)
        for block in regions.fitting(cuts, sizes):
            progress.working_on(source.file, path)
            values = source.read_region(path, stored(block))
            yield values[tuple(ways)] if ways else values


def _has_objects(kind: DataType) -> bool:
    inner = [field for _, field in kind.fields] + ([kind.base] if kind.base else [])
    return kind.is_variable or kind.family is Family.REFERENCE or any(map(_has_objects, inner))
