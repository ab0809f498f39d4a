"""Two tensors and their difference, as matrices to draw."""

import math
from dataclasses import dataclass, replace

import numpy as np

from h5studio.analysis.diff.cells import Array, same, subtract
from h5studio.analysis.diff.exports import comparable
from h5studio.analysis.diff.records import Change
from h5studio.analysis.previews.sampling import Values, at_most
from h5studio.analysis.stats import summarize
from h5studio.analysis.summing.records import Stats
from h5studio.core import regions
from h5studio.core.records import Shape
from h5studio.core.source import Source

_SIDE = 512
_BINS = 96
_BUDGET = 512 << 20  # of decoded bytes, for each of the two


@dataclass(frozen=True, slots=True)
class Pictures:
    """Some rows and columns of the matrices. Every axis but the last is folded into the rows."""

    rows: range
    columns: range
    a: Array
    b: Array
    difference: Array  # A - B, and zero where both are the same NaN or Inf

    @property
    def is_thinned(self) -> bool:
        return self.rows.step > 1 or self.columns.step > 1


def matrix_size(shape: Shape) -> tuple[int, int]:
    return math.prod(shape[:-1]), math.prod(shape[-1:])


def cell_of(shape: Shape, row: int, column: int) -> Shape:
    leading = []
    for size in reversed(shape[:-1]):
        row, index = divmod(row, size)
        leading.append(index)
    return (*reversed(leading), column)[: len(shape)]


def place_of(shape: Shape, cell: Shape) -> tuple[int, int]:
    row = 0
    for size, index in zip(shape[:-1], cell, strict=False):
        row = row * size + index
    return row, cell[-1] if cell else 0


def pictures(
    first: Source, second: Source, change: Change, rows: range, columns: range
) -> Pictures:
    """The given part, thinned to a few hundred rows and columns."""
    first, second = comparable(first, change.path, second, change.other_path)
    stored = Values.of(first, change.path), Values.of(second, change.other_path)
    sides = [replace(side, shape=change.shape) for side in stored]  # without any spare rows
    rows, columns = at_most(rows, _SIDE), at_most(columns, _SIDE)
    if len(change.shape) == 2:
        for side in sides:
            rows, columns = side.thin((rows, columns), _BUDGET)
    with np.errstate(all="ignore"):
        ours, theirs = (_matrix(side, rows, columns) for side in sides)
        b, a, difference = subtract(theirs, ours)
    difference[same(a, b)] = 0
    kind = np.float32 if max(ours.itemsize, theirs.itemsize) <= 4 else np.float64
    return Pictures(rows, columns, a.astype(kind), b.astype(kind), difference.astype(float))


def _matrix(values: Values, rows: range, columns: range) -> Array:
    shape = values.shape
    if len(shape) < 2:
        return values.read((columns,)[: len(shape)]).reshape(1, -1)
    slabs = []
    while rows:
        *outer, row, _ = cell_of(shape, rows[0], 0)
        inner = range(row, shape[-2], rows.step)[: len(rows)]
        region = (*(range(index, index + 1) for index in outer), inner, columns)
        slabs.append(values.read(region).reshape(len(inner), -1))
        rows = rows[len(inner) :]
    return np.concatenate(slabs)


def histograms(first: Source, second: Source, change: Change) -> tuple[Stats, Stats]:
    """Of all the values of A and of B, in the same bins."""
    first, second = comparable(first, change.path, second, change.other_path)
    sides = (first, change.path), (second, change.other_path)
    bins = max(6, min(_BINS, 2 * math.isqrt(change.count)))
    used = regions.whole(change.shape)
    ours, theirs = (summarize(source, path, used, bins=bins) for source, path in sides)
    ends = [end for stats in (ours, theirs) for end in (stats.min, stats.max) if end is not None]
    if not ends or min(ends) == max(ends):
        return ours, theirs
    span = min(ends), max(ends)
    ours, theirs = (summarize(source, path, used, bins=bins, range=span) for source, path in sides)
    return ours, theirs
