"""Choosing a chunk shape for a dataset."""

import math

from h5studio.core.records import Shape
from h5studio.core.rows import MaxShape

_ROWS_BYTES = 256 << 10
_AUTO_BYTES = 1 << 20  # the chunk cache of HDF5 before 2.0, which a chunk should fit in
# Labels are read a few hundred at a time, and their whole chunk is decoded each time.
_MOST_ROWS = 8192
_MOST_AUTO_ROWS = 65536


def for_rows(shape: Shape, maxshape: MaxShape, itemsize: int, axis: int) -> Shape:
    """Whole rows along `axis`, a few at a time; a row over a megabyte is cut into slabs."""
    limits = _limits(shape, maxshape, axis)
    row = _from_last_axis((*limits[:axis], 1, *limits[axis + 1 :]), itemsize)
    rows = min(_MOST_ROWS, max(1, _ROWS_BYTES // (math.prod(row) * itemsize)))
    # Powers of two keep the chunks of datasets that are read in step lined up.
    return (*row[:axis], min(limits[axis], 1 << (rows.bit_length() - 1)), *row[axis + 1 :])


def automatic(shape: Shape, maxshape: MaxShape, itemsize: int) -> Shape:
    """Up to a megabyte with the last axes whole, so that an image or matrix is in one piece."""
    limits = _limits(shape, maxshape, 0)
    return _from_last_axis((min(limits[0], _MOST_AUTO_ROWS), *limits[1:]), itemsize)


def _limits(shape: Shape, maxshape: MaxShape, axis: int) -> Shape:
    """How long a chunk may usefully be. Only the rows, and empty axes, are expected to grow."""
    return tuple(
        max(1, (_MOST_AUTO_ROWS if limit is None else limit) if at == axis or not size else size)
        for at, (size, limit) in enumerate(zip(shape, maxshape, strict=True))
    )


def _from_last_axis(limits: Shape, itemsize: int) -> Shape:
    chunk = [1] * len(limits)
    for axis in reversed(range(len(limits))):
        room = max(1, _AUTO_BYTES // (math.prod(chunk) * itemsize))
        pieces = -(-limits[axis] // room)
        chunk[axis] = -(-limits[axis] // pieces)  # even pieces leave no mostly empty last chunk
        if pieces > 1:
            break
    return tuple(chunk)
