"""The numbers in a dataset, as flat blocks to be summarised."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from h5studio.analysis.summing import bins
from h5studio.analysis.summing import sample as stats_sample
from h5studio.analysis.summing.tally import Tally
from h5studio.core import cells, progress, regions
from h5studio.core.errors import RefusedError
from h5studio.core.records import DataType, Family
from h5studio.core.regions import Region
from h5studio.core.source import Block, Fill, Source
from h5studio.core.text import listed
from h5studio.files.buffers import recycle_large_blocks

_LONG_SAMPLE_BYTES = 16 << 20  # of values of variable length
_SMALL = 1 << 20  # so few elements are held in memory between two passes
_HELPERS = min(3, max(1, (os.cpu_count() or 1) - 1))

Sum = TypeVar("Sum", Tally, bins.Counts)
# Summarises flat numbers. Its second argument is 0, or how often these, the fill value, occur.
Step = Callable[[NDArray[Any], int], Sum]
Piece = tuple[NDArray[Any], int]


def can_summarize(type: DataType | None) -> bool:
    return type is not None and bool(numeric_columns(type))


def numeric_columns(type: DataType) -> list[str]:
    """The columns that hold numbers. A type without fields has one at most, named ``."""
    return [column.name for column in cells.columns(type) if _number_type(column.type)]


def _number_type(type: DataType) -> DataType | None:
    while type.base and type.family in (Family.ARRAY, Family.RAGGED):
        type = type.base
    return type if type.is_real or type.family is Family.COMPLEX else None


class Numbers:
    """The numbers in a region of a dataset, or of one of its columns."""

    def __init__(
        self, source: Source, path: str, region: Region | None, column: str | None, *, stage: bool
    ) -> None:
        node = source.dataset(path)
        assert node.type is not None
        self.source, self.path, self.type = source, node.path, node.type
        self.column = self._choose(column)
        whole = (range(0),) if node.shape is None else regions.whole(node.shape)
        self.region = whole if region is None else region
        self.count = regions.count_of(self.region)
        self.is_small = self.count * self.type.itemsize <= 4 * _SMALL and self.count <= _SMALL
        self._stage = stage
        self.passes = 0
        if self.count >= 1 << 63:
            raise self._refusal("it has more elements than 64 bits can count", "Choose a slice")

    def _choose(self, name: str | None) -> cells.Column:
        numeric = [each for each in cells.columns(self.type) if _number_type(each.type)]
        if not numeric:
            problem = f"values of the type {self.type.name} are not numbers"
            raise self._refusal(problem, "Look at its values instead")
        for column in numeric:
            if column.name == (name or ""):
                return column
        names = listed([column.name or "its only one" for column in numeric])
        problem = f'it has no numeric column "{name}"' if name else "it has columns"
        raise self._refusal(problem, f"Choose from {names}")

    def _refusal(self, problem: str, advice: str) -> RefusedError:
        return RefusedError(problem, file=self.source.file, path=self.path, advice=advice)

    @property
    def is_complex(self) -> bool:
        number = _number_type(self.column.type)
        return number is not None and number.family is Family.COMPLEX

    def fold(self, step: Step[Sum], start: Sum) -> Sum:
        """Add up `step` over every block."""
        self.passes += 1
        if self.is_small and not self.has_rows:
            return sum((step(*piece) for piece in self._kept), start)
        recycle_large_blocks()
        pending: deque[Future[Sum]] = deque()
        with ThreadPoolExecutor(_HELPERS) as pool:
            for piece in self.pieces(self.reported(self.scan(self.region))):
                while pending and pending[0].done():
                    start = start + pending.popleft().result()
                if len(pending) < 2 * _HELPERS:
                    pending.append(pool.submit(step, *piece))
                else:
                    # Quicker than waiting, and the block is still in this processor's cache.
                    start = start + step(*piece)
            return sum((future.result() for future in pending), start)

    @property
    def has_rows(self) -> bool:
        """Whether each element is a row of any length, so that their count says little."""
        type: DataType | None = self.column.type
        while type and type.family is Family.ARRAY:
            type = type.base
        return type is not None and type.family is Family.RAGGED

    @cached_property
    def _kept(self) -> list[Piece]:
        return list(self.pieces(self.reported(self.scan(self.region))))

    def scan(self, region: Region) -> Iterable[Block | Fill]:
        return self.source.scan(self.path, region) if self.count else ()

    def reported(self, blocks: Iterable[Block | Fill]) -> Iterator[Block | Fill]:
        size = self.type.itemsize
        self.begin(self.count * size)
        for block in blocks:
            if isinstance(block, Fill):
                self.begin((self.count - block.count) * size)
            else:
                progress.advance(regions.count_of(block.region) * size)
            yield block

    def begin(self, size: int) -> None:
        if self._stage:
            progress.begin("Counting bins" if self.passes > 1 else "Summarising", size)

    def pieces(self, blocks: Iterable[Block | Fill]) -> Iterator[Piece]:
        for block in blocks:
            if isinstance(block, Block):
                yield self.flat(block.values), 0
            elif self.column.type.family is Family.RAGGED and not self.column.steps:
                yield self._flattened(np.asarray(block.value)), block.count
            else:
                yield self.flat(np.asarray(block.value)), block.count

    def flat(self, values: NDArray[Any]) -> NDArray[Any]:
        numbers = self._flattened(self.column.pick(values))
        # A view of a record would keep the long values in its other fields alive.
        return numbers.copy() if values.dtype.names and values.dtype.hasobject else numbers

    def _flattened(self, values: NDArray[Any]) -> NDArray[Any]:
        if values.dtype == object:
            rows = [self._flattened(row) for row in values.flat if row is not None and len(row)]
            return np.concatenate(rows) if rows else np.zeros(0)
        if values.dtype.kind == "c":
            with np.errstate(over="ignore"):
                values = np.asarray(np.abs(values.astype(np.promote_types(values.dtype, complex))))
        return values.ravel("K")  # any order will do, and this one spares a transposed block a copy

    @cached_property
    def windows(self) -> list[Region]:
        if not self.count:
            return [self.region]
        itemsize = max(self.type.itemsize, 4096 * self.has_rows)
        found = stats_sample.windows(self.region, itemsize, self.source.chunks(self.path))
        share = _LONG_SAMPLE_BYTES // len(found)
        found = [next(self.source.fitting(self.path, [window], share)) for window in found]
        # A window is never less than one element, and each of those may be large.
        while len(found) > 1 and sum(map(self._size_of, found)) > _LONG_SAMPLE_BYTES:
            found = found[::2]
        return found

    def _size_of(self, window: Region) -> int:
        sizes = self.source.sizes(self.path, window)
        return 0 if sizes is None else int(sizes.sum())

    @cached_property
    def sample(self) -> NDArray[Any]:
        if self.is_small and not self.has_rows and len(self._kept) == 1:
            return self._kept[0][0]
        read = (self.source.read_region(self.path, window) for window in self.windows)
        return np.concatenate([self.flat(values) for values in read])


class Sample(Numbers):
    """The same, of which only a sample is ever read."""

    def fold(self, step: Step[Sum], start: Sum) -> Sum:
        return start + step(self.sample, 0)
