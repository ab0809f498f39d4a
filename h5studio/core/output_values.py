"""Values on their way into a new file, one bounded block at a time."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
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
