"""Some of a dataset's rows in some order, as a sort or a filter leaves them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.analysis.previews.sampling import Values
from h5studio.core import progress, regions
from h5studio.core.errors import ReadError, reason
from h5studio.core.regions import Region

ROW_NUMBER = np.dtype(np.int64)
_NEAR_BYTES = 1 << 20  # rows this close are read together, with those between them
_SEARCHED_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Order:
    file: Path  # of row numbers, so that no process holds them all
    count: int
    among: int  # the rows that hold data
    condition: str = ""  # with whole paths, so that it means the same anywhere

    def rows(self, places: range) -> NDArray[Any]:
        try:
            return np.fromfile(
                self.file, ROW_NUMBER, len(places), offset=places.start * ROW_NUMBER.itemsize
            )
        except OSError as error:
            raise ReadError(
                f"the order of the rows is lost ({reason(error)})", advice="Sort or filter again"
            ) from error


def place_of(order: Order, row: int) -> int | None:
    for start in range(0, order.count, _SEARCHED_AT_ONCE):
        found = np.flatnonzero(order.rows(range(start, order.count)[:_SEARCHED_AT_ONCE]) == row)
        if len(found):
            return start + int(found[0])
        progress.advance(0)
    return None


def gather(
    dataset: Values,
    region: Region,
    axis: int,
    rows: Sequence[int] | NDArray[Any],
    read: Callable[[Region], Any] | None = None,
) -> NDArray[Any]:
    """What `read` gives for a region, with these rows in place of its span along `axis`."""
    read = read or dataset.read

    def spanning(span: range) -> Region:
        return (*region[:axis], span, *region[axis + 1 :])

    if isinstance(rows, range) or not len(rows):
        return np.asarray(read(spanning(rows if isinstance(rows, range) else range(0))))
    ascending, places = np.unique(rows, return_inverse=True)
    one = spanning(range(rows[0], rows[0] + 1))
    row_bytes = max(1, regions.count_of(one[: dataset.rank]) * dataset.itemsize)
    near = 1 if dataset.sizes(one) is not None else max(1, _NEAR_BYTES // row_bytes)
    parts = [
        read(spanning(range(group[0], group[-1] + 1))).take(group - group[0], axis)
        for group in np.split(ascending, np.flatnonzero(np.diff(ascending // near)) + 1)
    ]
    return np.asarray(np.concatenate(parts, axis, dtype=parts[0].dtype).take(places, axis))
