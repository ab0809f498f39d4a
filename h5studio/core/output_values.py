"""Values on their way into a new file, one bounded block at a time."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core import paths, progress
from h5studio.core.errors import ReadError
from h5studio.core.records import Shape
from h5studio.core.regions import Region

PlacedBlocks = Iterable[tuple[str, Region, NDArray[Any]]]  # path, region and values


@dataclass(frozen=True, slots=True)
class OutputTensor:
    """`blocks()` gives arrays which, flattened and joined, are the values in C order."""

    path: str
    shape: Shape
    dtype: np.dtype[Any]
    blocks: Callable[[], Iterable[NDArray[Any]]]

    @property
    def name(self) -> str:
        return self.path.removeprefix("/")

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def flat_blocks(self, dtype: np.dtype[Any]) -> Iterator[NDArray[Any]]:
        """The values in this type. A wrong number of them would corrupt the file, so it fails."""
        left = math.prod(self.shape)
        for block in self.blocks():
            flat = np.ascontiguousarray(block, dtype).reshape(-1)
            left -= flat.size
            if left < 0:
                break
            yield flat
            progress.advance(flat.size * self.dtype.itemsize)
        if left:
            raise ReadError("its values do not fit its shape", path=self.path, advice="Try again")


@dataclass(frozen=True, slots=True)
class Alterations:
    """How a copy of a file differs from it."""

    dropped: frozenset[str] = frozenset()  # with all below them
    replaced: Sequence[str] = ()
    # For some of `replaced`, their new values in that order, on each one's grid of chunks.
    blocks: Callable[[Sequence[str]], PlacedBlocks] = lambda _: ()
    keeps_documents: bool = True  # a model's configuration, where it lay beside the weights
    is_plain: bool = False  # pickled objects become data, so that loading it runs no code
    renamed: Mapping[str, str] = field(default_factory=dict)  # with all below them

    def values(self, path: str) -> Iterator[NDArray[Any]]:
        """The new values of one tensor that has no chunks, and so in C order."""
        return (values for _, _, values in self.blocks([path]))

    def new_path(self, path: str) -> str:
        moved = next((up for up in paths.lineage(path) if up in self.renamed), None)
        return path if moved is None else self.renamed[moved] + path[len(moved) :]

    def drops(self, path: str) -> bool:
        return bool(self.dropped) and not self.dropped.isdisjoint(paths.lineage(path))


class Turns:
    """New values for a writer that takes one tensor at a time, and has no chunks.

    Tensors that are read in the order in which they were named come from one stream, so that
    the next ones can be computed meanwhile.
    """

    def __init__(self, alterations: Alterations) -> None:
        self._alterations = alterations
        self._waiting: deque[str] = deque()
        self._stream: Iterator[tuple[str, Region, NDArray[Any]]] | None = None
        self._next: tuple[str, Region, NDArray[Any]] | None = None

    def blocks_of(self, path: str) -> Callable[[], Iterator[NDArray[Any]]]:
        """Name each tensor once, and all before any is read."""
        self._waiting.append(path)
        return partial(self._values, path)

    def _values(self, path: str) -> Iterator[NDArray[Any]]:
        if not self._waiting or self._waiting[0] != path:
            yield from self._alterations.values(path)
            return
        if self._stream is None:
            self._stream = iter(self._alterations.blocks(list(self._waiting)))
            self._next = next(self._stream, None)
        while self._next and self._next[0] == path:
            yield self._next[2]
            self._next = next(self._stream, None)
        self._waiting.popleft()
