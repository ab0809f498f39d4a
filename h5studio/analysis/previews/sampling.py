"""Reading part of a dataset at a known cost.

Cost is counted in bytes decoded, since touching one value of a chunk costs the whole chunk.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from h5studio.analysis.previews.pixels import plottable
from h5studio.core import cells, progress, regions
from h5studio.core.errors import RefusedError
from h5studio.core.records import DataType, Node, Shape
from h5studio.core.regions import Region
from h5studio.core.slicing import unfolded
from h5studio.core.source import Source

GLANCE = 6 << 20  # what a first picture may cost
PATIENCE = 96 << 20  # what the reader may spend; more than this is for a job

_PAGE = 64 << 10  # contiguous data comes off the disk in pieces of about this size
_SEEK = 24 << 10  # finding a chunk takes about as long as decoding this much
_STEP = 16 << 20  # between progress reports, which is when a stale request is dropped


@dataclass(frozen=True, slots=True)
class Values:
    """One dataset of an open file."""

    source: Source
    node: Node
    shape: Shape
    element: DataType
    chunks: Shape | None

    @classmethod
    def of(cls, source: Source, path: str) -> Self:
        node = source.dataset(path)
        if node.shape is None or node.type is None:
            raise RefusedError("it holds no values", file=source.file, path=path, advice="Reload")
        return cls(source, node, *unfolded(node.shape, node.type), source.chunks(node.path))

    @property
    def rank(self) -> int:
        """How many of the axes are the dataset's own."""
        return len(self.node.shape or ())

    @property
    def itemsize(self) -> int:
        return self.node.type.itemsize if self.node.type else 1

    def cost(self, region: Region) -> int:
        unit = self._unit()
        return math.prod(_touched(region, unit)) * (math.prod(unit) * self.itemsize + _SEEK)

    def thin(self, region: Region, budget: int) -> Region:
        """Widen the steps of a region until reading it costs no more than `budget`."""
        unit = self._unit()
        spans = list(region)
        while self.cost(tuple(spans)) > budget:
            touched = _touched(tuple(spans), unit)
            if math.prod(touched) <= 4:
                break
            axis = touched.index(max(touched))
            spans[axis] = at_most(spans[axis], touched[axis] * 3 // 4)
        return tuple(spans)

    def read(
        self, region: Region, keep: Callable[[NDArray[Any]], NDArray[Any]] = np.asarray
    ) -> NDArray[Any]:
        """A region that fits in memory, however much must be decoded to get it.

        It need fit only once `keep` has reduced each element, which it does a block at a time.
        """
        outer = self._outer(region)
        inner: Any = (..., *regions.as_slices(region[self.rank :]))
        cost = self.cost(region)
        if not regions.count_of(outer):
            return keep(self.source.read_region(self.node.path, outer)[inner])
        cuts = iter([outer])
        if cost > _STEP:
            budget = self.block_budget(region)
            cuts = regions.blocks(outer, self.itemsize, budget=budget, chunks=self.chunks)
        whole: NDArray[Any] | None = None
        for block in self.source.fitting(self.node.path, cuts):
            values = keep(self.source.read_region(self.node.path, block)[inner])
            if block == outer:
                progress.advance(cost)
                return values
            if whole is None:
                whole = np.empty(regions.shape_of(region), values.dtype)
            whole[regions.positions(block, outer)] = values
            progress.advance(cost * regions.count_of(block) // regions.count_of(outer))
        assert whole is not None
        return whole

    def sizes(self, region: Region) -> NDArray[Any] | None:
        return self.source.sizes(self.node.path, self._outer(region))

    def _outer(self, region: Region) -> Region:
        if len(region) != len(self.shape) or any(
            span and span[-1] >= size for span, size in zip(region, self.shape, strict=True)
        ):
            raise self._changed()
        return region[: self.rank]

    def read_numbers(self, region: Region, column: str) -> NDArray[Any]:
        return self.read(region, lambda values: self.numbers(values, column))

    def read_texts(self, region: Region, limit: int) -> NDArray[Any]:
        """The start of each element's text."""

        def shortened(values: NDArray[Any]) -> NDArray[Any]:
            texts = cells.texts(values, self.element, limit=limit + 1)
            return np.array([text[:limit] for text in texts], object).reshape(values.shape)

        return self.read(region, shortened)

    def block_budget(self, region: Region) -> int:
        """The bytes of a region that can be read between two progress reports."""
        size = regions.count_of(region[: self.rank]) * self.itemsize
        return max(1, min(regions.BLOCK_BYTES, size * _STEP // self.cost(region)))

    def numbers(self, values: NDArray[Any], column: str) -> NDArray[Any]:
        """What to plot of values that were read: all of them, or one column of a compound."""
        if column:
            chosen = [each for each in cells.columns(self.element) if each.name == column]
            if not chosen:
                raise self._changed()
            values = chosen[0].pick(values)
        return plottable(values)

    def _changed(self) -> RefusedError:
        return RefusedError(
            "its shape or type has changed",
            file=self.source.file,
            path=self.node.path,
            advice="Reload the file",
        )

    def _unit(self) -> Shape:
        return self.chunks or regions.block_shape(self.node.shape or (), self.itemsize, _PAGE)


def at_most(span: range, count: int) -> range:
    """Evenly spaced members of a span, no more than `count`. They end where the span does."""
    return range(span.start, span.stop, span.step * max(1, -(-len(span) // max(1, count))))


def _touched(region: Region, unit: Shape) -> list[int]:
    return [
        min(len(span), span[-1] // edge - span[0] // edge + 1) if span else 0
        for span, edge in zip(region, unit, strict=False)
    ]
