"""Merges that look at whole tensors first, and then go value by value: slerp and TIES."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import partial
from typing import Protocol

import numpy as np

from h5studio.core import progress, regions
from h5studio.models import Weight
from h5studio.models.pairing import Row
from h5studio.ops.averaging import arithmetic
from h5studio.ops.averaging.arithmetic import Array, Read
from h5studio.ops.averaging.fold import Fold

_BLOCK_VALUES = 1 << 16
# Beyond this cosine the arc is all but straight or, between opposites, has no one direction.
_PARALLEL = 0.9995
_DIGIT_BITS = 16
_MOST_CANDIDATES = 1 << 21


class Rule(Protocol):
    def extended(self, row: Row) -> Row:
        """With the tensors of any further models that `combine` reads."""

    def combine(self, row: Row, read: Read, total: Array) -> None: ...


def is_statistic(weight: Weight) -> bool:
    """Measured and not learned. These get the mean, which also keeps a variance positive."""
    return weight.is_variance or weight.base_role in ("moving_mean", "running_mean", "mean")


def _blocks(folds: Sequence[Fold], row: Row) -> Iterator[list[Array]]:
    first = row[0]
    whole, chunks = regions.whole(first.shape), folds[0].chunks(first.path)
    for region in regions.blocks(whole, 1, budget=_BLOCK_VALUES, chunks=chunks):
        found = (fold.read_region(w.path, region) for fold, w in zip(folds, row, strict=True))
        yield [values.reshape(-1).astype(np.float64) for values in found]
        progress.advance(regions.count_of(region))


class Slerp:
    """Shoemake's spherical interpolation (1985), with each pair of tensors as two vectors."""

    def __init__(
        self, folds: Sequence[Fold], rows: Sequence[Row], weights: Sequence[float]
    ) -> None:
        self._weights, fraction = weights, weights[1] / sum(weights)
        self._factors: dict[str, list[float]] = {}
        rows = [row for row in rows if not is_statistic(row[0]) and all(weights)]
        progress.begin("Measuring the angles", sum(row[0].count for row in rows), "values")
        for row in rows:
            if abs(cosine := _cosine(partial(_blocks, folds, row))) <= _PARALLEL:
                angle = math.acos(cosine)
                sines = (math.sin(share * angle) for share in (1 - fraction, fraction))
                self._factors[row[0].path] = [sine / math.sin(angle) for sine in sines]

    def extended(self, row: Row) -> Row:
        return row

    def combine(self, row: Row, read: Read, total: Array) -> None:
        factors = self._factors.get(row[0].same_as or row[0].path)
        arithmetic.mean(read, factors or self._weights, total)
        if factors:
            total *= sum(factors)


def _cosine(blocks: Callable[[], Iterator[list[Array]]]) -> float:
    """NaN if either tensor is zero or not finite."""

    def products(pairs: Iterator[list[Array]]) -> Array:
        each = ([np.einsum("i,i", *two) for two in ((a, a), (b, b), (a, b))] for a, b in pairs)
        return np.asarray(sum(map(np.array, each), np.zeros(3)))

    with np.errstate(all="ignore"):
        sums = products(blocks())
        if not all(1e-200 < square < 1e200 for square in sums[:2]):  # the squares may not fit
            tops = np.zeros(2)
            for pair in blocks():
                tops = np.maximum(tops, [np.abs(values).max(initial=0) for values in pair])
            sums = products([a / tops[0], b / tops[1]] for a, b in blocks())
        return float(sums[2] / np.sqrt(sums[0]) / np.sqrt(sums[1]))


class Ties:
    """Trim, elect sign and merge (Yadav et al., 2023). The last of `models` is the base.

    Each fold keeps the largest changes of its whole model, and all that equal the last of them.
    """

    def __init__(
        self,
        models: Sequence[Fold],
        rows: Sequence[Row],
        in_base: Mapping[str, Weight],
        density: float,
        scale: float,
    ) -> None:
        *folds, base = models
        self._in_base, self._scale = in_base, scale
        rows = [
            self.extended(row)
            for row in rows
            if not (is_statistic(row[0]) or row[0].copy_of or row[0].is_shadow)
        ]
        count = sum(row[0].count for row in rows)
        kept = math.ceil(Fraction(repr(density)) * count)

        def sizes(at: int) -> Iterator[Array]:
            progress.begin(f"Trimming fold {at + 1} of {len(folds)}", count, "values")
            for row in rows:
                for values, start in _blocks([folds[at], base], (row[at], row[-1])):
                    yield np.abs(_change(values, start), out=values)

        with np.errstate(all="ignore"):
            self._limits = [
                kth_largest(partial(sizes, at), kept) if kept < count else 0.0
                for at in range(len(folds))
            ]

    def extended(self, row: Row) -> Row:
        return (*row, self._in_base[row[0].path])

    def combine(self, row: Row, read: Read, total: Array) -> None:
        folds = len(self._limits)
        if is_statistic(row[0]):
            arithmetic.mean(read, (1,) * folds, total)
            return
        start = read(folds).astype(total.dtype)
        vote, up, down = np.zeros((3, len(total)), total.dtype)
        ups, downs = np.zeros((2, len(total)), np.uint16)
        for at, limit in enumerate(self._limits):
            total[:] = read(at)
            change = _change(total, start)
            change *= np.abs(change) >= limit  # NaN stays NaN
            vote += change
            up += np.maximum(change, 0)
            down += np.minimum(change, 0)
            ups += change > 0
            downs += change < 0
        up *= vote > 0
        down *= vote < 0
        up /= np.maximum(ups, 1)
        down /= np.maximum(downs, 1)
        total[:] = start + self._scale * (up + down)


def _change(values: Array, start: Array) -> Array:
    """In place. An infinity that was left as it is, as in a mask, has not changed."""
    is_same = values == start if np.isinf(start).any() else False
    values -= start
    if is_same is not False:
        values[is_same] = 0
    return values


def kth_largest(sizes: Callable[[], Iterator[Array]], rank: int) -> float:
    """Exactly, in two to four readings of float64 values without signs. The largest has rank 1.

    Such values sort as their bits do, so each reading counts one more digit of those that still
    match, until they are few enough to be sorted.
    """
    prefix, unknown = 0, 64

    def matching() -> Iterator[Array]:
        for values in sizes():
            bits = values.view(np.int64)
            yield bits if unknown == 64 else bits[bits >> unknown == prefix]

    while unknown:
        counts = np.zeros(1 << _DIGIT_BITS, np.int64)
        for bits in matching():
            np.add.at(counts, (bits >> (unknown - _DIGIT_BITS)) & (len(counts) - 1), 1)
        digit = len(counts) - 1 - int(np.searchsorted(np.cumsum(counts[::-1]), rank))
        rank -= int(counts[digit + 1 :].sum())
        prefix, unknown = prefix << _DIGIT_BITS | digit, unknown - _DIGIT_BITS
        if unknown and counts[digit] <= _MOST_CANDIDATES:
            candidates = np.concatenate(list(matching()))
            candidates.partition(-rank)
            prefix, unknown = int(candidates[-rank]), 0
    return float(np.int64(prefix).view(np.float64))
