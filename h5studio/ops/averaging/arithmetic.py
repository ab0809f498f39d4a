"""Combining the folds' values in float64, and rounding the result once."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core.numpy_types import is_extra

Array = NDArray[Any]
Read = Callable[[int], Array]  # gives a fold's values, which the next call may overwrite

# Up to here a sorting network, which works on whole blocks, beats sorting value by value.
_NETWORK_FOLDS = 16


def mean(read: Read, weights: Sequence[float], total: Array) -> None:
    """Put the weighted mean into `total`. A fold without weight is not read, lest it hold NaN."""
    counted = [(fold, weight) for fold, weight in enumerate(weights) if weight]
    for place, (fold, weight) in enumerate(counted):
        term = read(fold)
        if weight != 1:
            term = term.astype(total.dtype)
            term *= weight
        elif term.dtype.kind != "f":
            term = term.astype(np.float32)  # which holds every type that NumPy lacks
        if place:
            total += term
        else:
            total[:] = term
    total /= sum(weights)


def median(read: Read, folds: int, total: Array) -> bool:
    """Put the median into `total`. True if every value was finite, which a median can hide."""
    rows = [read(fold).copy() for fold in range(folds)]
    exact = np.float32 if all(row.itemsize <= 4 for row in rows) else total.dtype
    rows = [row.astype(exact, copy=False) for row in rows]
    is_finite = all(np.isfinite(row).all() for row in rows)
    if folds > _NETWORK_FOLDS:
        table = np.sort(np.stack(rows, axis=1))
        table[np.isnan(table[:, -1])] = np.nan
        rows = list(table.T)
    else:
        spare = np.empty_like(rows[0])
        for step in range(folds):
            for at in range(step % 2, folds - 1, 2):
                np.minimum(rows[at], rows[at + 1], out=spare)
                np.maximum(rows[at], rows[at + 1], out=rows[at + 1])
                rows[at], spare = spare, rows[at]
    total[:] = rows[folds // 2]
    if folds % 2 == 0:
        total += rows[folds // 2 - 1]
        total /= 2
    return is_finite


def round_into(out: Array, exact: Array) -> None:
    """Round to the nearest value of `out`'s type, ties to even."""
    if not is_extra(out.dtype):
        np.copyto(out, exact, casting="unsafe")
        return
    # ml_dtypes goes through float32, and so rounds twice. That is harmless if the first step
    # rounds to odd: towards zero, with the last bit set where anything was cut off.
    single = exact.astype(np.float32)
    bits = single.view(np.uint32)
    # Only a value whose last bits have become zero can have been moved onto a tie.
    doubtful = (bits.astype(np.uint16) << 1 == 0) & (single != exact)
    if doubtful.any():
        is_larger = np.abs(single[doubtful]) > np.abs(exact[doubtful])
        bits[doubtful] = (bits[doubtful] - is_larger) | 1
    np.copyto(out, single, casting="unsafe")
