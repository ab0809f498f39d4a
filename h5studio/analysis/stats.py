"""Statistics and histogram of a dataset or a region of it: estimated at once, or exact."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.analysis.summing import bins as stats_bins
from h5studio.analysis.summing.numbers import Numbers, Sample
from h5studio.analysis.summing.records import Binning, Histogram, Stats
from h5studio.analysis.summing.tally import Tally, distinct, tally
from h5studio.core import regions
from h5studio.core.errors import ReadError, blamed_on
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
    with blamed_on(numbers.source.file, numbers.path):
        found = numbers.fold(partial(tally, cells=cells), Tally())
        histogram = _histogram(numbers, found, binning)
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
    )


def _histogram(numbers: Numbers, found: Tally, binning: Binning) -> Histogram:
    if not found.finite:
        return Histogram()
    ends = whole = found.least, found.greatest
    if binning.range:
        low, high = binning.range
        edges = stats_bins.edges_between(float(low), float(high), binning.bins)
    else:
        if binning.robust:
            ends = stats_bins.without_outliers(distinct(numbers.sample, 1)[0], *whole)
        edges = stats_bins.edges_for(*ends, binning.bins)
        if found.cells and ends == whole:
            return found.cells.histogram(edges)
    counts = numbers.fold(partial(_count_on, edges=edges), np.zeros(len(edges) + 1, np.int64))
    if counts.sum() != found.finite:
        raise ReadError("it changed while it was being read", advice="Try again")
    below, *inside, above = counts.tolist()
    return Histogram(tuple(edges.tolist()), tuple(inside), below, above)


def _count_on(numbers: NDArray[Any], fills: int, *, edges: stats_bins.Edges) -> stats_bins.Counts:
    return stats_bins.count_on(*distinct(numbers, fills), edges)
