"""A model's layers, and then the statistics of each of its tensors."""

import math
import time
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.analysis.summing.bins import count_on, edges_for
from h5studio.analysis.summing.tally import Tally, distinct, tally
from h5studio.core import progress
from h5studio.core.errors import Error, FetchError
from h5studio.core.source import Block, Source
from h5studio.models import Model, Weight, read_model
from h5studio.models.quantized import RealValues

BINS = 128
_BATCH_SECONDS = 0.1
_SAMPLE = 1 << 16
_ROW = 1 << 10


@dataclass(frozen=True, slots=True)
class Summary:
    """Of every value; `min` to `std` are over the finite ones."""

    count: int
    nan: int
    inf: int
    zeros: int
    min: float | None
    max: float | None
    mean: float | None
    std: float | None
    edges: NDArray[np.float64]
    counts: NDArray[np.int64]
    is_sampled: bool  # the histogram counts evenly spaced values, not all


# By path: the statistics, or why there are none.
Summaries = dict[str, Summary | str]


@dataclass
class Overview:
    model: Model
    summaries: Summaries = field(default_factory=dict)

    def stats(self, weight: Weight) -> Summary | None:
        found = self.summaries.get(weight.same_as or weight.path)
        return found if isinstance(found, Summary) else None

    def problem(self, weight: Weight) -> str:
        found = self.summaries.get(weight.same_as or weight.path)
        return found if isinstance(found, str) else ""


def survey(source: Source) -> Overview:
    """Hands out an `Overview` before any value is read, and then batches of `Summaries`."""
    progress.begin("Listing layers")
    model = read_model(source)
    progress.partial(Overview(model))
    tensors = [tensor for tensor in model.tensors if tensor.type.is_real and not tensor.same_as]
    progress.begin("Reading weights", sum(tensor.nbytes for tensor in tensors))
    overview = Overview(model)
    batch: Summaries = {}
    due = time.monotonic()
    for tensor in tensors:
        batch[tensor.path] = overview.summaries[tensor.path] = _summary(source, tensor)
        if time.monotonic() >= due:
            progress.partial(batch)
            batch, due = {}, time.monotonic() + _BATCH_SECONDS
    return overview


def _summary(source: Source, tensor: Weight) -> Summary | str:
    try:
        progress.working_on(source.file, tensor.path)
        return _summarize(RealValues(source) if source.scaling(tensor.path) else source, tensor)
    except FetchError:
        raise
    except Error as error:
        return error.explanation


def _summarize(source: Source, tensor: Weight) -> Summary:
    """Binning every value would take longer than all the rest, for much the same picture."""
    step = 1 + (tensor.count - 1) // _SAMPLE if tensor.count else 1
    # A step in tune with an axis would always pick the same few columns.
    while math.gcd(step, tensor.count) > 1:
        step += 1
    found, samples, fills = Tally(), [], []
    for piece in source.scan(tensor.path):
        if isinstance(piece, Block):
            numbers = piece.values.reshape(-1)
            samples.append(numbers[-found.count % step :: step].copy())
            found += _quick_tally(numbers) or tally(numbers)
            progress.advance(numbers.size * tensor.type.itemsize)
        else:
            numbers = np.asarray(piece.value).reshape(-1)
            fills.append((numbers, -(-piece.count // step)))
            found += tally(numbers, piece.count)
            progress.advance(numbers.nbytes * piece.count)
    edges, counts = np.zeros(0), np.zeros(0, np.int64)
    if found.finite:
        edges = edges_for(found.least, found.greatest, BINS)
        parts = [(np.concatenate(samples), 0), *fills] if samples else fills
        counts = np.sum([count_on(*distinct(*part), edges) for part in parts], axis=0)[1:-1]
        # The sample may have missed the extremes, but their bins are known not to be empty.
        ends = np.searchsorted(edges[1:-1], [float(found.least), float(found.greatest)], "right")
        counts[ends] = np.maximum(counts[ends], 1)
    figures = found.least, found.greatest, found.mean, found.std
    return Summary(
        found.count, found.nan, found.inf, found.zeros, *figures, edges, counts, step > 1
    )


def _quick_tally(numbers: NDArray[Any]) -> Tally | None:
    """For a large block of ordinary float32 weights: short sums need no float64 copy."""
    if numbers.dtype != np.float32 or len(numbers) < _SAMPLE:
        return None
    least, greatest = float(numbers.min()), float(numbers.max())
    if not (-1e15 < least < -1e-15 and 1e-15 < greatest < 1e15):
        return None
    rest = len(numbers) % _ROW
    head, rows = numbers[:rest].astype(np.float64), numbers[rest:].reshape(-1, _ROW)
    total = np.vecdot(rows, np.ones(_ROW, np.float32)).sum(dtype=np.float64) + head.sum()
    squares = np.vecdot(rows, rows).sum(dtype=np.float64) + head @ head
    if total * total > 0.5 * len(numbers) * squares:
        return None  # the variance would be a small difference of large sums
    zeros = int(np.count_nonzero(numbers == 0))
    return Tally(
        len(numbers),
        0,
        0,
        zeros,
        0,
        least,
        greatest,
        Fraction(total),
        Fraction(squares),
        labels=None,
    )
