"""The visible part of a row of values, reduced so that no spike is lost."""

import time
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.analysis.previews.rulers import Ruler, read_ruler
from h5studio.analysis.previews.sampling import GLANCE, Values, at_most
from h5studio.conventions.decoded import decoding_of
from h5studio.core import progress, regions
from h5studio.core.slicing import Slicing
from h5studio.core.source import Block, Source

MOST_POINTS = 2048
_PARTIAL_SECONDS = 0.4


class Detail(Enum):
    EXACT = auto()  # every value
    SAMPLE = auto()  # evenly spaced values; what lies between them has not been read
    ENVELOPE = auto()  # the least and greatest finite value of each run; all have been read


@dataclass(frozen=True)
class Stretch:
    """A part of a slice that shows one axis."""

    slicing: Slicing
    span: range
    column: str = ""  # of a compound


@dataclass(frozen=True)
class Trace:
    detail: Detail
    positions: range  # of each value, or of the start of each run
    low: NDArray[Any]
    high: NDArray[Any]  # the same as `low` except in an envelope
    odd: NDArray[np.int64]  # how many NaN and Inf are at each position, or in each run
    ruler: Ruler | None = None
    finer_cost: int = 0  # of reading every value, where this is a sample
    errors: NDArray[Any] | None = None  # the uncertainty of each value, unless they are reduced


def read_line(source: Source, path: str, stretch: Stretch, allowance: int = GLANCE) -> Trace:
    """Every value is looked at if that costs no more than `allowance`; else this is a sample."""
    dataset = Values.of(source, path)
    region = stretch.slicing.region(stretch.span)
    cost = dataset.cost(region)
    sample = dataset.thin(stretch.slicing.region(at_most(stretch.span, MOST_POINTS)), GLANCE)
    if cost <= max(allowance, dataset.cost(sample)) and len(stretch.span) <= allowance:
        return _complete(dataset, stretch, shares=False)
    trace = _points(dataset, stretch, sample[stretch.slicing.shown[0]])
    return replace(trace, finer_cost=cost) if trace.detail is Detail.SAMPLE else trace


def scan_line(source: Source, path: str, stretch: Stretch) -> Trace:
    """Look at every value, whatever it costs, handing out the envelope as it grows."""
    dataset = Values.of(source, path)
    if len(stretch.span) <= MOST_POINTS:
        progress.begin("Reading", dataset.cost(stretch.slicing.region(stretch.span)))
    else:
        progress.begin("Scanning", len(stretch.span), "values")
    return _complete(dataset, stretch, shares=True)


def _points(dataset: Values, stretch: Stretch, positions: range) -> Trace:
    slicing = stretch.slicing
    values = dataset.read_numbers(slicing.region(positions), stretch.column).flatten()
    detail = Detail.EXACT if positions == stretch.span else Detail.SAMPLE
    odd = (~np.isfinite(values)).astype(np.int64)
    ruler = read_ruler(dataset, slicing.shown[0], positions)
    errors = _errors(dataset, slicing.region(positions)) if detail is Detail.EXACT else None
    return Trace(detail, positions, values, values, odd, ruler, errors=errors)


def _errors(dataset: Values, region: regions.Region) -> NDArray[Any] | None:
    decoding = decoding_of(dataset.source, dataset.node.path)
    if not (decoding and decoding.errors):
        return None
    errors = Values.of(dataset.source, decoding.errors)
    return (
        np.abs(errors.read(region).astype(np.float64)).ravel() if errors.element.is_real else None
    )


def _complete(dataset: Values, stretch: Stretch, *, shares: bool) -> Trace:
    if len(stretch.span) <= MOST_POINTS:
        return _points(dataset, stretch, stretch.span)
    axis = stretch.slicing.shown[0]
    region = stretch.slicing.region(stretch.span)
    envelope = _Envelope(stretch.span)
    inner: Any = (..., *regions.as_slices(region[dataset.rank :]))
    shared_at = time.monotonic()
    fill = None
    budget = dataset.block_budget(region)
    for piece in dataset.source.scan(dataset.node.path, region[: dataset.rank], budget=budget):
        if isinstance(piece, Block):
            values = dataset.numbers(piece.values[inner], stretch.column).reshape(-1)
            envelope.add((*piece.region, *region[dataset.rank :])[axis].start, values)
            progress.advance(len(values))
        else:
            fill = piece.value
            progress.advance(piece.count)
        if shares and time.monotonic() - shared_at > _PARTIAL_SECONDS:
            progress.partial(envelope.trace())
            shared_at = time.monotonic()
    if fill is not None:
        envelope.fill_in(float(dataset.numbers(np.asarray(fill)[inner], stretch.column).flat[0]))
    return replace(envelope.trace(), ruler=read_ruler(dataset, axis, envelope.starts))


class _Envelope:
    def __init__(self, span: range) -> None:
        self.starts = at_most(span, MOST_POINTS)
        self._span = span
        self._low = np.full(len(self.starts), np.nan)
        self._high = self._low.copy()
        self._odd = np.zeros(len(self.starts), np.int64)
        self._seen = np.zeros(len(self.starts), np.int64)

    def add(self, start: int, values: NDArray[Any]) -> None:
        step = self.starts.step
        first, offset = divmod(start - self._span.start, step)
        cuts = np.array([0, *range(step - offset, len(values), step)])
        runs = slice(first, first + len(cuts))
        self._seen[runs] += np.diff(cuts, append=len(values))
        low, high = np.minimum.reduceat(values, cuts), np.maximum.reduceat(values, cuts)
        if not (np.isfinite(low).all() and np.isfinite(high).all()):
            odd = ~np.isfinite(values)
            self._odd[runs] += np.add.reduceat(odd, cuts, dtype=np.int64)
            finite = np.where(odd, np.nan, values)
            low, high = np.fmin.reduceat(finite, cuts), np.fmax.reduceat(finite, cuts)
        self._low[runs] = np.fmin(self._low[runs], low)
        self._high[runs] = np.fmax(self._high[runs], high)

    def fill_in(self, value: float) -> None:
        """Whatever has not been added was never written, and has this value."""
        unseen = np.diff([*self.starts, self._span.stop]) - self._seen
        if np.isfinite(value):
            runs = unseen > 0
            self._low[runs] = np.fmin(self._low[runs], value)
            self._high[runs] = np.fmax(self._high[runs], value)
        else:
            self._odd += unseen

    def trace(self) -> Trace:
        return Trace(Detail.ENVELOPE, self.starts, self._low, self._high, self._odd)
