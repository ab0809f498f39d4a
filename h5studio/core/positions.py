"""Where in a dataset a cell of a block lies."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core.records import Shape
from h5studio.core.regions import Region, shape_of


def locate(region: Region, index: int) -> Shape:
    """The position of the cell that comes `index`th in a region."""
    offsets = np.unravel_index(index, shape_of(region)) if region else ()
    return tuple(axis[int(offset)] for axis, offset in zip(region, offsets, strict=True))


def per_cell(mask: NDArray[Any], rank: int) -> NDArray[Any]:
    """Reduce the further axes that an array type adds to a mask."""
    return np.asarray(mask).any(axis=tuple(range(rank, np.ndim(mask))))  # type: ignore[return-value]


def earliest(first: Shape | None, second: Shape | None) -> Shape | None:
    """Blocks come in the order of the disk, so a later one may hold an earlier cell."""
    return min((place for place in (first, second) if place is not None), default=None)
