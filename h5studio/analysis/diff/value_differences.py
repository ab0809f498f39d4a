"""Measuring how the values of two datasets of one shape differ."""

import math
from dataclasses import replace

import numpy as np

from h5studio.analysis.diff.cells import Array, beyond, identical, is_number, subtract, unequal
from h5studio.analysis.diff.pieces import Piece, Side, pieces
from h5studio.analysis.diff.records import Change, Tolerance
from h5studio.core import progress
from h5studio.core.positions import earliest
from h5studio.core.records import Shape

_RUN = 1 << 13  # cells worked on at once, few enough for their float64 copies to stay in cache


def measure(a: Side, b: Side, blank: Change, tolerance: Tolerance, *, with_norm: bool) -> Change:
    """Fill in `blank`. Identical bytes need no arithmetic, unless the norm is wanted."""
    assert a.node.type is not None
    itemsize = a.node.type.itemsize
    reported = 0
    if not with_norm:
        for piece in pieces(a, b):
            if not identical(piece.a, piece.b):
                break
            reported += piece.count
            progress.advance(piece.count * itemsize)
        else:
            return replace(blank, largest=0.0, distance=0.0) if blank.is_real else blank
    tally = _Tally(tolerance)
    with np.errstate(all="ignore"):
        for piece in pieces(a, b):
            tally.add(piece)
            progress.advance(max(0, piece.count - reported) * itemsize)
            reported = max(0, reported - piece.count)
    return tally.fill_in(blank)


class _Tally:
    def __init__(self, tolerance: Tolerance) -> None:
        self._tolerance = tolerance
        self._is_numeric = False
        self._differing = 0
        self._nonfinite = 0
        self._first: Shape | None = None
        self._largest = 0.0
        self._largest_at: Shape | None = None
        self._norms = [0.0, 0.0, 0.0]  # of A, B and B - A
        self._cosine = 0.0

    def add(self, piece: Piece) -> None:
        if piece.a.ndim == piece.b.ndim == 1 and is_number(piece.a) and is_number(piece.b):
            self._is_numeric = True
            for start in range(0, len(piece.a), _RUN):
                self._add_numbers(piece, start)
        else:
            self._count(unequal(piece.a, piece.b, 1, self._tolerance), piece, 0)

    def _count(self, mask: Array, piece: Piece, start: int) -> None:
        if found := int(np.count_nonzero(mask)):
            self._differing += found * piece.repeats
            position = piece.position(start + int(mask.argmax()))
            # Unwritten cells come last and have no position, which leaves the first unknown.
            self._first = None if position is None else earliest(self._first, position)

    def _add_numbers(self, piece: Piece, start: int) -> None:
        a, b, deltas = subtract(piece.a[start : start + _RUN], piece.b[start : start + _RUN])
        gaps = np.abs(deltas)
        mask = beyond(a, b, gaps, self._tolerance)
        self._count(mask, piece, start)
        index = int(gaps.argmax())
        if not np.isfinite(gaps[index]):
            odd = ~(np.isfinite(a) & np.isfinite(b))
            self._nonfinite += int(np.count_nonzero(mask & odd)) * piece.repeats
            a[odd] = b[odd] = gaps[odd] = 0
            gaps_or_inf = np.where(mask & odd, math.inf, gaps)
            index = int(gaps_or_inf.argmax())
            largest = float(gaps_or_inf[index])
        else:
            largest = float(gaps[index])
        if largest > self._largest:
            self._largest, self._largest_at = largest, piece.position(start + index)
        weight = math.sqrt(piece.repeats)
        norms = [_norm(values) for values in (a, b, gaps)]
        before = self._norms
        after = [math.hypot(old, new * weight) for old, new in zip(before, norms, strict=True)]
        self._norms = after
        # Norms and cosine are kept in place of sums of squares, which overflow in float64.
        if after[0] and after[1]:
            self._cosine *= (before[0] / after[0]) * (before[1] / after[1])
            self._cosine += float(np.vdot(a / after[0], b).real) / after[1] * piece.repeats

    def fill_in(self, blank: Change) -> Change:
        change = replace(blank, differing=self._differing, first=self._first)
        if not self._is_numeric:
            return change
        ours, theirs, distance = self._norms
        has_angle = bool(ours and theirs) and math.isfinite(self._cosine)
        return replace(
            change,
            nonfinite=self._nonfinite,
            largest=self._largest,
            largest_at=self._largest_at,
            norm=ours,
            distance=distance,
            cosine=min(1.0, max(-1.0, self._cosine)) if has_angle else None,
        )


def _norm(values: Array) -> float:
    squares = float(np.vdot(values, values).real)
    if 1e-280 < squares < math.inf:
        return math.sqrt(squares)
    scale = np.abs(values).max()
    return float(scale * np.linalg.norm(values / scale) if 0 < scale < math.inf else scale)
