"""The summary of one block of numbers. Summaries add up exactly, so their order is irrelevant."""

import math
from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.analysis.summing.bins import CELLS, PIECE, Cells, scratch
from h5studio.core.errors import RefusedError

MAX_LABELS = 1024

_ROW = 1 << 8  # NumPy lets other threads run only during a call with over 500 rows

Weights = NDArray[np.int64] | None
# 0; or how often the numbers, which are the fill value, occur; or how often each of them does.
Repeats = int | NDArray[np.int64]


@dataclass(frozen=True, slots=True)
class Tally:
    count: int = 0
    nan: int = 0
    inf: int = 0
    zeros: int = 0
    fill: int = 0
    least: Any = None
    greatest: Any = None
    total: Fraction = Fraction(0)
    squares: Fraction = Fraction(0)
    labels: Counter[int] | None = field(default_factory=Counter)  # None once they are not labels
    cells: Cells | None = None
    missing: int = 0

    @property
    def finite(self) -> int:
        return self.count - self.nan - self.inf

    @property
    def mean(self) -> float | None:
        if not self.finite:
            return None
        return float(min(max(self.total / self.finite, self.least), self.greatest))

    @property
    def std(self) -> float | None:
        if not self.finite:
            return None
        variance = max(Fraction(0), self.squares / self.finite - (self.total / self.finite) ** 2)
        # The variance itself may lie beyond the range of a float.
        half = (variance.numerator.bit_length() - variance.denominator.bit_length()) // 2
        return math.ldexp(math.sqrt(variance / Fraction(4) ** half), half)

    def __add__(self, other: "Tally") -> "Tally":
        both = [each for each in (self, other) if each.finite]
        labels = None if self.labels is None or other.labels is None else self.labels + other.labels
        return Tally(
            self.count + other.count,
            self.nan + other.nan,
            self.inf + other.inf,
            self.zeros + other.zeros,
            self.fill + other.fill,
            min((each.least for each in both), default=None),
            max((each.greatest for each in both), default=None),
            self.total + other.total,
            self.squares + other.squares,
            labels if labels is not None and len(labels) <= MAX_LABELS else None,
            self.cells + other.cells if self.cells and other.cells else self.cells or other.cells,
            self.missing + other.missing,
        )


def tally(numbers: NDArray[Any], fills: Repeats = 0, *, cells: int = 0) -> Tally:
    """Summarise a flat array."""
    is_fill = not isinstance(fills, np.ndarray) and bool(fills)
    values, weights = distinct(numbers, fills)
    count = _count(values, weights)
    nan = inf = 0
    with np.errstate(invalid="ignore"):
        ends = (values.min(), values.max()) if count else ()
        if not np.isfinite(ends).all():
            nan = _count(values, weights, np.isnan(values))
            values, weights = _keep(values, weights, np.isfinite(values))
            inf = count - nan - _count(values, weights)
            ends = (values.min(), values.max()) if len(values) else ()
    if not ends:
        return Tally(count, nan, inf, fill=count * is_fill)
    least, greatest = (int(end) if values.dtype.kind in "iu" else float(end) + 0.0 for end in ends)
    if weights is None:
        values, weights = _as_labels(values, least, greatest)
    zeros = _count(values, weights, values == 0) if least <= 0 <= greatest else 0
    return Tally(
        count,
        nan,
        inf,
        zeros,
        count * is_fill,
        least,
        greatest,
        *_power_sums(values, weights, least, greatest),
        _labels(values, weights),
        Cells.of(values, weights, least, greatest, cells) if cells else None,
    )


def distinct(numbers: NDArray[Any], fills: Repeats) -> tuple[NDArray[Any], Weights]:
    """The numbers in a type that NumPy computes well in, with how often each occurs if known."""
    numbers, weights = weighted(numbers, fills)
    if numbers.dtype.kind in "iub":
        wide = numbers.dtype.newbyteorder("=") if numbers.itemsize > 2 else np.int32
        return numbers.astype(wide, copy=False), weights
    with np.errstate(over="ignore", invalid="ignore"):
        floats = numbers.astype(np.float32 if numbers.itemsize <= 4 else np.float64, copy=False)
    if numbers.itemsize > 8 and (np.isinf(floats) & np.isfinite(numbers)).any():
        raise RefusedError(
            "it holds numbers beyond the range of float64", advice="Look at its values instead"
        )
    return floats, weights


def weighted(numbers: NDArray[Any], fills: Repeats) -> tuple[NDArray[Any], Weights]:
    """Counting the bit patterns of a narrow type is quicker than any arithmetic on it."""
    if isinstance(fills, np.ndarray):
        return numbers, fills
    if fills or numbers.itemsize > 2 or len(numbers) <= CELLS:
        return numbers, np.full(len(numbers), fills) if fills else None
    bits = np.dtype(f"u{numbers.itemsize}")
    table = _count_patterns(numbers.view(bits))
    patterns = np.flatnonzero(table)
    return patterns.astype(bits).view(numbers.dtype), table[patterns]


def _count_patterns(bits: NDArray[Any]) -> NDArray[np.int64]:
    if bits.itemsize == 2:
        step = 2 * PIECE
        pieces = (bits[start : start + step] for start in range(0, len(bits), step))
        return sum((np.bincount(piece, minlength=1 << 16) for piece in pieces), np.zeros(1, int))
    even = len(bits) & ~1
    pairs = _count_patterns(np.ascontiguousarray(bits[:even]).view(np.uint16)).reshape(256, 256)
    table: NDArray[np.int64] = pairs.sum(0) + pairs.sum(1) + np.bincount(bits[even:], minlength=256)
    return table


def _count(values: NDArray[Any], weights: Weights, where: Any = None) -> int:
    if weights is None:
        return len(values) if where is None else int(np.count_nonzero(where))
    return int((weights if where is None else weights[where]).sum())


def _keep(values: NDArray[Any], weights: Weights, where: Any) -> tuple[NDArray[Any], Weights]:
    return values[where], None if weights is None else weights[where]


def _as_labels(values: NDArray[Any], least: Any, greatest: Any) -> tuple[NDArray[Any], Weights]:
    """Distinct values with their counts, where a glance suggests a few whole numbers."""
    if least == greatest:
        return values[:1], np.array([len(values)])
    if isinstance(least, int) and greatest - least < min(CELLS, len(values)):
        table = np.bincount((values - least).astype(np.intp, copy=False))
        present = np.flatnonzero(table)
        return present.astype(values.dtype) + least, table[present]
    if least % 1 == 0 == greatest % 1:
        glance = np.unique(values[: 2 * MAX_LABELS])
        if len(glance) <= MAX_LABELS and not (glance % 1).any():
            return np.unique(values, return_counts=True)
    return values, None


def _labels(values: NDArray[Any], weights: Weights) -> Counter[int] | None:
    if weights is None or len(values) > MAX_LABELS + 1 or (values % 1).any():
        return None
    labels: Counter[int] = Counter()
    for value, weight in zip(values.tolist(), weights.tolist(), strict=True):
        labels[int(value)] += weight
    return labels


def _power_sums(
    values: NDArray[Any], weights: Weights, least: Any, greatest: Any
) -> tuple[Fraction, Fraction]:
    """The sum and the sum of squares, accurate enough to take the variance from."""
    count = _count(values, weights)
    origin, unit = Fraction(0), Fraction(1)
    magnitude = max(abs(least), abs(greatest))
    if least == greatest:
        return count * Fraction(least), count * Fraction(least) ** 2
    if isinstance(least, int) and magnitude > 1 << 53 and (least > 0 or greatest < 0):
        values, origin = values - least, Fraction(least)
    elif not 1e-100 < magnitude < 1e100:
        exponent = math.frexp(magnitude)[1]
        values, unit = np.ldexp(values, -exponent), Fraction(2) ** exponent
    total, squares = _sums_about(values, weights, 0.0)
    if squares - total * total / count < 1e-3 * squares:
        # A small spread about a large mean would be lost to cancellation.
        centre = total / count
        total, squares = _sums_about(values, weights, centre)
        origin += Fraction(centre) * unit
    first, second = Fraction(total) * unit, Fraction(squares) * unit**2
    return first + count * origin, second + 2 * origin * first + count * origin**2


def _sums_about(values: NDArray[Any], weights: Weights, centre: float) -> tuple[float, float]:
    totals, squares = [], []
    for start in range(0, len(values), PIECE):
        piece = scratch(np.float64)[: len(values) - start]
        piece[:] = values[start : start + PIECE]
        if centre:
            piece -= centre
        weighted = piece if weights is None else piece * weights[start : start + PIECE]
        rest = len(piece) % _ROW
        if rest < len(piece):
            rows, weighted_rows = (each[rest:].reshape(-1, _ROW) for each in (piece, weighted))
            totals.append(float(np.vecdot(weighted_rows, _ONES).sum()))
            squares.append(float(np.vecdot(weighted_rows, rows).sum()))
        if rest:
            totals.append(float(weighted[:rest].sum()))
            squares.append(float(weighted[:rest] @ piece[:rest]))
    return math.fsum(totals), math.fsum(squares)


_ONES = np.ones(_ROW)
