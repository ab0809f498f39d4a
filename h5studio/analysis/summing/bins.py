"""Exact histograms: on given edges, or in one pass before the range is known."""

import math
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.analysis.summing.records import Histogram
from h5studio.files.buffers import page_aligned

CELLS = 1 << 16
PIECE = 1 << 18  # long enough that threads seldom wait for the interpreter lock

_CELLS_PER_BIN = 256  # the values span at least half of the cells
_LARGEST = float(np.finfo(np.float64).max)

Edges = NDArray[np.float64]
Counts = NDArray[np.int64]


def cells_for(bins: int) -> int:
    """How many cells give bins of nearly even width; 0 if too many. Fewer are counted faster."""
    return max(CELLS // 4, bins * _CELLS_PER_BIN) if bins * _CELLS_PER_BIN <= CELLS else 0


@dataclass(frozen=True, slots=True)
class Cells:
    """Counts in fine cells: cell `i` starts at `(first + i) * 2**exponent`.

    Scaling by a power of two is exact, and a cell of one grid lies wholly in one cell of any
    coarser grid. So blocks with different ranges add up with no value in the wrong cell.
    """

    exponent: int
    first: int
    counts: Counts
    most: int

    @classmethod
    def of(
        cls, values: NDArray[Any], weights: Counts | None, least: Any, greatest: Any, most: int
    ) -> "Cells":
        most = CELLS if isinstance(least, int) else most  # as `edges_for` expects
        ends = float(least), float(greatest)
        # Every edge must be a float64, and whole numbers need no cell finer than 1.
        finest = math.frexp(max(map(abs, ends)))[1] - 52 if any(ends) else -1074
        exponent = max(finest, 0 if isinstance(least, int) else -1074)
        first, last = (math.floor(Fraction(end) / Fraction(2) ** exponent) for end in ends)
        shift = _shift_to_fit(first, last, most)
        exponent, first = exponent + shift, first >> shift
        counts = np.zeros((last >> shift) - first + 1, np.int64)
        for start, cells in _cells_of(values, exponent, first):
            if weights is None:
                # Unlike add.at, this lets other threads run meanwhile.
                counts += np.bincount(cells, minlength=len(counts))
            else:
                np.add.at(counts, cells, weights[start : start + PIECE])
        return cls(exponent, first, counts, most)

    def __add__(self, other: "Cells") -> "Cells":
        exponent = max(self.exponent, other.exponent)
        ends = [end for each in (self, other) for end in each._ends_at(exponent)]
        shift = _shift_to_fit(min(ends), max(ends), self.most)
        exponent, first = exponent + shift, min(ends) >> shift
        counts = np.zeros((max(ends) >> shift) - first + 1, np.int64)
        for each in (self, other):
            low, high = each._ends_at(exponent)
            counts[low - first : high - first + 1] += each._counts_at(exponent)
        return Cells(exponent, first, counts, self.most)

    def _ends_at(self, exponent: int) -> tuple[int, int]:
        shift = exponent - self.exponent
        return self.first >> shift, (self.first + len(self.counts) - 1) >> shift

    def _counts_at(self, exponent: int) -> Counts:
        if exponent == self.exponent:
            return self.counts
        cells = (self.first + np.arange(len(self.counts))) >> min(63, exponent - self.exponent)
        counts = np.zeros(cells[-1] - cells[0] + 1, np.int64)
        np.add.at(counts, cells - cells[0], self.counts)
        return counts

    def histogram(self, edges: Edges) -> Histogram:
        """On edges that span all values. The inner ones move to the nearest edge of a cell."""
        inner = edges[1:-1]
        if self.exponent == 0 and (inner % 1 == 0.5).all() and edges[0] % 1 == 0.5:
            cuts = np.ceil(inner)  # they fall between whole numbers, and may stay
        else:
            cuts = np.unique(np.rint(np.ldexp(inner, -self.exponent)))
            with np.errstate(over="ignore"):
                inner = np.ldexp(cuts, self.exponent)
            is_inside = (edges[0] < inner) & (inner < edges[-1])
            cuts, inner = cuts[is_inside], inner[is_inside]
        before = np.r_[0, np.cumsum(self.counts)]
        places = np.clip(cuts - self.first, 0, len(self.counts)).astype(np.intp)
        counts = np.diff(np.r_[0, before[places], before[-1]])
        return Histogram(tuple(np.r_[edges[0], inner, edges[-1]].tolist()), tuple(counts.tolist()))


def _shift_to_fit(first: int, last: int, most: int) -> int:
    shift = max(0, (last - first).bit_length() - most.bit_length())
    while (last >> shift) - (first >> shift) >= most:
        shift += 1
    return shift


_scratch = threading.local()


def scratch(kind: type, slot: int = 0) -> NDArray[Any]:
    """A piece's worth of one of this thread's two buffers, which are few so as to stay in cache."""
    if not hasattr(_scratch, "buffers"):
        _scratch.buffers = [page_aligned(8 * PIECE) for _ in range(2)]
    buffer: NDArray[Any] = _scratch.buffers[slot].view(kind)[:PIECE]
    return buffer


def _cells_of(
    values: NDArray[Any], exponent: int, first: int
) -> Iterator[tuple[int, NDArray[np.intp]]]:
    stays_narrow = values.dtype == np.float32 and -127 <= exponent <= 0 and abs(first) < 1 << 24
    kind = np.float32 if stays_narrow else np.float64
    buffers = scratch(kind), scratch(np.int32, 1), scratch(np.intp)
    for start in range(0, len(values), PIECE):
        piece = values[start : start + PIECE]
        scaled, narrow, cells = (buffer[: len(piece)] for buffer in buffers)
        if exponent < -1000:
            np.ldexp(piece, -exponent, out=scaled, dtype=kind)
        else:
            np.multiply(piece, 2.0**-exponent, out=scaled, dtype=kind)
        if exponent > 0:
            # A tiny negative number underflows to zero, which lies in the next cell.
            scaled[(scaled == 0) & (piece < 0)] = -1
        np.floor(scaled, out=scaled)
        scaled -= first
        # Processors convert many floats at once to 32 bits, and only one at a time to 64.
        narrow[:] = scaled
        cells[:] = narrow
        yield start, cells


def edges_between(low: float, high: float, bins: int) -> Edges:
    """Even and strictly ascending, so fewer where floats are too coarse for that many."""
    if low == high:
        margin = max(0.5, 4 * math.ulp(low))
        low, high, bins = max(low - margin, -_LARGEST), min(high + margin, _LARGEST), 1
    if math.isinf(high - low):
        return 2 * edges_between(low / 2, high / 2, bins)
    with np.errstate(over="ignore"):
        return np.unique(np.clip(np.linspace(low, high, bins + 1), low, high))


def edges_for(least: float, greatest: float, bins: int) -> Edges:
    """For integers, every bin holds equally many of them, as it would otherwise show a comb."""
    if isinstance(least, int) and greatest - least < CELLS and abs(least) < 1 << 50:
        span = int(greatest) - least + 1
        width = -(-span // bins)
        return least - 0.5 + width * np.arange(-(-span // width) + 1.0)
    return edges_between(float(least), float(greatest), bins)


def count_on(values: NDArray[Any], weights: Counts | None, edges: Edges) -> Counts:
    """The finite values below the edges, in each bin, and above."""
    if weights is None:
        ordered = np.sort(values).astype(np.float64, copy=False)
    else:
        order = np.argsort(values)
        ordered = values[order].astype(np.float64, copy=False)
    places = np.r_[
        ordered.searchsorted(-np.inf, "right"),
        ordered.searchsorted(edges[:-1]),
        ordered.searchsorted(edges[-1], "right"),
        ordered.searchsorted(np.inf),
    ]
    before = places if weights is None else np.r_[0, np.cumsum(weights[order])][places]
    counts: Counts = np.diff(before)
    return counts


def without_outliers(sample: NDArray[Any], least: float, greatest: float) -> tuple[float, float]:
    """The range, less whatever lies over three times the spread of the middle 80% beyond it."""
    ordered = np.sort(sample[np.isfinite(sample)])
    for share in (0.1, 0.01) if len(ordered) else ():
        skipped = min(math.ceil(share * len(ordered)), (len(ordered) - 1) // 2)
        low, high = ordered[skipped].item(), ordered[-1 - skipped].item()
        if low < high:
            floor, ceiling = low - 3 * (high - low), high + 3 * (high - low)
            wide = ordered.astype(np.float64)
            kept = ordered[(wide >= float(floor)) & (wide <= float(ceiling))]
            return (
                least if least >= floor else kept[0].item(),
                greatest if greatest <= ceiling else kept[-1].item(),
            )
    return least, greatest
