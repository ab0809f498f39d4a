"""Whether cells are equal, for every type. NaN equals NaN, and integers are never rounded."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.analysis.diff.records import Tolerance
from h5studio.core.positions import per_cell
from h5studio.core.text import encode

Array = NDArray[Any]


def is_number(values: Array) -> bool:
    return (
        values.dtype.kind in "biufc" or "float" in values.dtype.name or "int" in values.dtype.name
    )


def identical(a: Array, b: Array) -> bool:
    """Whether two blocks have the same bytes. False says nothing about their values."""
    if a.dtype != b.dtype or a.dtype.hasobject or a.shape != b.shape or not a.itemsize:
        return False
    word = np.uint64 if a.nbytes % 8 == 0 else np.uint8
    ours, theirs = (np.ascontiguousarray(x).reshape(-1).view(np.uint8).view(word) for x in (a, b))
    return bool((ours == theirs).all())


def subtract(a: Array, b: Array) -> tuple[Array, Array, Array]:
    """A and B as wide floats, and B - A, which is zero only where they are equal."""
    (a_high, a_low), (b_high, b_low) = _widened(a), _widened(b)
    if a_low is None and b_low is None:
        return a_high, b_high, b_high - a_high
    a_rest, b_rest = (0.0 if low is None else low for low in (a_low, b_low))
    return a_high + a_rest, b_high + b_rest, (b_high - a_high) + (b_rest - a_rest)


def _widened(values: Array) -> tuple[Array, Array | None]:
    """A 64-bit integer needs two floats to be held exactly."""
    if values.dtype.kind in "iu" and values.itemsize == 8:
        low = np.fmod(values, 2048)
        return (values - low).astype(np.float64), low.astype(np.float64)
    is_inexact = values.dtype.kind in "fc" and values.itemsize >= 8
    return values.astype(np.result_type(values.dtype, "f8") if is_inexact else "f8"), None


def beyond(a: Array, b: Array, gaps: Array, tolerance: Tolerance) -> Array:
    """Which cells differ, given the magnitudes of their differences."""
    limit = tolerance.absolute + tolerance.relative * np.abs(a) if tolerance.relative else None
    mask: Array = gaps > (tolerance.absolute if limit is None else limit)
    odd = ~np.isfinite(gaps)
    if odd.any():
        mask[odd] = ~(same(a[odd].real, b[odd].real) & same(a[odd].imag, b[odd].imag))
    return mask


def same(a: Array, b: Array) -> Array:
    mask: Array = (a == b) | (np.isnan(a) & np.isnan(b))
    return mask


def unequal(a: Array, b: Array, rank: int, tolerance: Tolerance) -> Array:
    """Which cells differ, for arrays of any type whose first `rank` axes number the cells."""
    cells = a.shape[:rank]
    if a.shape != b.shape or set(a.dtype.names or ()) != set(b.dtype.names or ()):
        return np.ones(cells, bool)
    if a.dtype.names is not None:
        mask = np.zeros(cells, bool)
        for name in a.dtype.names:
            mask |= unequal(a[name], b[name], rank, tolerance)
        return mask
    if is_number(a) and is_number(b):
        wide_a, wide_b, deltas = subtract(a.reshape(-1), b.reshape(-1))
        mask = beyond(wide_a, wide_b, np.abs(deltas), tolerance)
    elif a.dtype == b.dtype and a.dtype.kind in "SUV":
        mask = a != b
    elif a.dtype.kind == b.dtype.kind and a.dtype.kind in "mM":
        mask = (a != b) & ~(np.isnat(a) & np.isnat(b))
    else:
        pairs = zip(a.reshape(-1).tolist(), b.reshape(-1).tolist(), strict=True)
        mask = np.array([_items_differ(x, y, tolerance) for x, y in pairs], bool)
    return per_cell(np.reshape(mask, a.shape), rank)


def _items_differ(a: Any, b: Any, tolerance: Tolerance) -> bool:
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return bool(unequal(np.asarray(a), np.asarray(b), 0, tolerance))
    return bool(
        (encode(a) if isinstance(a, str) else a) != (encode(b) if isinstance(b, str) else b)
    )
