"""Statistics and histogram of a dataset or a region of it: estimated at once, or exact."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.analysis.summing import bins as stats_bins
from h5studio.analysis.summing.columns import Columns
from h5studio.analysis.summing.numbers import Numbers, Sample
from h5studio.analysis.summing.records import Binning, Histogram, Stats
from h5studio.analysis.summing.tally import Repeats, Tally, distinct, tally, weighted
from h5studio.conventions.decoded import decoding_of
from h5studio.conventions.decoding import Elementwise
from h5studio.core import regions
from h5studio.core.errors import ReadError, RefusedError, blamed_on
from h5studio.core.regions import Region
from h5studio.core.source import Source


def summarize(
    source: Source, path: str, region: Region | None = None, *, column: str = "", **binning: Any
) -> Stats:
    """Exact statistics, in bounded memory. The other keywords are the fields of `Binning`."""
    return measure(Numbers(source, path, region, column, stage=True), Binning(**binning))


def estimate(
    source: Source, path: str, region: Region | None = None, *, column: str = "", **binning: Any
) -> Stats:
    """Statistics of a sample of bounded cost. They are `exact` where the sample is everything."""
    numbers = Numbers(source, path, region, column, stage=False)
    if numbers.windows == [numbers.region]:
        return measure(numbers, Binning(**binning))
    numbers = Sample(source, path, region, column, stage=False)
    numbers.is_small = False
    found = measure(numbers, Binning(**binning))
    count = found.count * numbers.count // sum(map(regions.count_of, numbers.windows))
    return replace(found, count=count, exact=False, sampled=found.count)


def measure(numbers: Numbers, binning: Binning) -> Stats:
    # Data too large to keep is read once where the histogram can come from fine cells.
    cells = 0 if binning.range or numbers.is_small else stats_bins.cells_for(binning.bins)
    decoding, coding = decoding_of(numbers.source, numbers.path), None
    with blamed_on(numbers.source.file, numbers.path):
        if decoding and decoding.no_figures:
            raise RefusedError(decoding.no_figures, advice="Choose another dataset")
        kind = decoding and decoding.stored.type
        if isinstance(decoding, Elementwise) and kind and kind.is_real and numbers.type.is_real:
            # Decoded block by block as they are summed, since few of them may be distinct.
            coding, numbers.source, numbers.type = decoding, decoding.source, kind
        found = numbers.fold(partial(_tally, coding=coding, cells=cells), Tally())
        histogram = _histogram(numbers, found, binning, coding)
    return _stats(
        numbers, found, histogram, bool(decoding and decoding.nan_is_missing and not coding)
    )


def measure_columns(table: Numbers, names: list[str], binning: Binning) -> list[Stats]:
    """As `measure` gives for each column, with each pass made for all of them."""
    columns, decoding = Columns(table, names), decoding_of(table.source, table.path)
    cells = 0 if binning.range else columns.affordable(stats_bins.cells_for(binning.bins))
    with blamed_on(table.source.file, table.path):
        tallies = columns.fold([partial(tally, cells=cells)] * len(names), [Tally()] * len(names))
        if binning.robust and not binning.range and table.count:
            columns.share_samples()
        histograms = [Histogram()] * len(names)
        uncounted: dict[int, stats_bins.Edges] = {}
        for at, (numbers, found) in enumerate(zip(columns.each, tallies, strict=True)):
            if found.finite:
                edges, spans_all = _edges(numbers, found, binning, None)
                if found.cells and spans_all:
                    histograms[at] = found.cells.histogram(edges)
                else:
                    uncounted[at] = edges
        if uncounted:
            steps = [
                partial(_count_on, edges=uncounted[at], coding=None) if at in uncounted else None
                for at in range(len(names))
            ]
            counts = columns.fold(steps, [np.zeros(1, np.int64)] * len(names))
            for at, edges in uncounted.items():
                histograms[at] = _counted(edges, counts[at], tallies[at])
    nan_is_missing = bool(decoding and decoding.nan_is_missing)
    return [
        _stats(*own, nan_is_missing) for own in zip(columns.each, tallies, histograms, strict=True)
    ]


def _stats(numbers: Numbers, found: Tally, histogram: Histogram, nan_is_missing: bool) -> Stats:
    if nan_is_missing:
        found = replace(found, count=found.count - found.nan, nan=0, missing=found.nan)
    labels = sorted(found.labels.items()) if found.labels else []
    is_float = isinstance(found.least, float)
    return Stats(
        found.count,
        found.finite,
        found.nan,
        found.inf,
        found.zeros,
        found.least,
        found.greatest,
        found.mean,
        found.std,
        histogram,
        # A float counts as a label only where values repeat, and not all of them as one.
        value_counts=() if is_float and not 1 < len(labels) <= found.finite // 4 else tuple(labels),
        fill=found.fill,
        of="magnitude" * numbers.is_complex,
        missing=found.missing,
    )


def _present(
    numbers: NDArray[Any], fills: int, coding: Elementwise | None
) -> tuple[NDArray[Any], Repeats, int]:
    """Stored numbers decoded, without those that are missing; and how many those are."""
    if coding is None:
        return numbers, fills, 0
    numbers, weights = weighted(numbers, fills)
    gone, missing = coding.missing(numbers), 0
    if gone is not None and gone.any():
        missing = int(np.count_nonzero(gone) if weights is None else weights[gone].sum())
        kept = ~gone
        numbers, weights = numbers[kept], None if weights is None else weights[kept]
    return coding.decode_present(numbers), fills if fills or weights is None else weights, missing


def _tally(numbers: NDArray[Any], fills: int, *, coding: Elementwise | None, cells: int) -> Tally:
    values, repeats, missing = _present(numbers, fills, coding)
    return replace(tally(values, repeats, cells=cells), missing=missing)


def _histogram(
    numbers: Numbers, found: Tally, binning: Binning, coding: Elementwise | None
) -> Histogram:
    if not found.finite:
        return Histogram()
    edges, spans_all = _edges(numbers, found, binning, coding)
    if found.cells and spans_all:
        return found.cells.histogram(edges)
    count_on = partial(_count_on, edges=edges, coding=coding)
    return _counted(edges, numbers.fold(count_on, np.zeros(len(edges) + 1, np.int64)), found)


def _edges(
    numbers: Numbers, found: Tally, binning: Binning, coding: Elementwise | None
) -> tuple[stats_bins.Edges, bool]:
    """With whether they were chosen to hold every value."""
    if binning.range:
        low, high = binning.range
        return stats_bins.edges_between(float(low), float(high), binning.bins), False
    ends = whole = found.least, found.greatest
    if binning.robust:
        sample = distinct(_present(numbers.sample, 1, coding)[0], 1)[0]
        ends = stats_bins.without_outliers(sample, *whole)
    return stats_bins.edges_for(*ends, binning.bins), ends == whole


def _counted(edges: stats_bins.Edges, counts: stats_bins.Counts, found: Tally) -> Histogram:
    if counts.sum() != found.finite:
        raise ReadError("it changed while it was being read", advice="Try again")
    below, *inside, above = counts.tolist()
    return Histogram(tuple(edges.tolist()), tuple(inside), below, above)


def _count_on(
    numbers: NDArray[Any], fills: int, *, edges: stats_bins.Edges, coding: Elementwise | None
) -> stats_bins.Counts:
    return stats_bins.count_on(*distinct(*_present(numbers, fills, coding)[:2]), edges)
