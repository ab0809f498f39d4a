"""One pass over a weight, beside the same weight in the checkpoint before."""

import math
import zlib
from dataclasses import dataclass
from string import ascii_letters

import numpy as np

from h5studio.analysis.runs.records import PERCENTILES, SAMPLE, Numbers
from h5studio.core import progress, regions
from h5studio.core.source import Source
from h5studio.models import Layer, Weight
from h5studio.models.axes import unit_axes

_BLOCK_VALUES = 1 << 18
_VANISHED = 1e-6  # of the norm of a large unit
_STILL = 1e-3  # of the change of the liveliest unit


@dataclass
class Measure:
    weight: Weight
    norm: float = math.nan
    change: float = math.nan
    spread: Numbers | float = math.nan
    nan: int = 0
    inf: int = 0
    checksum: int = 0
    units: int = 0
    vanished: int = 0  # units whose incoming weights are as good as zero
    still: int = 0  # units whose incoming weights have as good as not moved

    @property
    def typical(self) -> float:
        """The root mean square."""
        return self.norm / math.sqrt(self.weight.count)


def measure(
    source: Source, weight: Weight, layer: Layer, earlier: tuple[Source, str] | None
) -> Measure:
    found = Measure(weight)
    axes = unit_axes(weight, layer) if weight.is_kernel and weight.is_averageable else None
    kept = list(axes or ())
    every = ascii_letters[: len(weight.shape)]
    squaring = f"{every},{every}->{''.join(every[axis] for axis in kept)}"
    squares, moves = np.zeros((2, *(weight.shape[axis] for axis in kept), 1))
    low, high, samples = math.inf, -math.inf, []
    size = weight.type.itemsize
    whole, chunks = regions.whole(weight.shape), source.chunks(weight.path)
    for region in regions.blocks(whole, size, budget=_BLOCK_VALUES * size, chunks=chunks):
        stored = np.asarray(source.read_region(weight.path, region), order="C")
        found.checksum = zlib.crc32(stored.reshape(-1).view(np.uint8).data, found.checksum)
        values = stored.astype(np.float64)
        place = tuple(slice(region[axis].start, region[axis].stop) for axis in kept)
        summed = np.einsum(squaring, values, values)
        squares[place] += summed[..., None]
        finite = values.reshape(-1)
        if not np.isfinite(summed).all():
            found.nan += int(np.isnan(finite).sum())
            found.inf += int(np.isinf(finite).sum())
            finite = finite[np.isfinite(finite)]
        if finite.size:
            low, high = min(low, finite.min()), max(high, finite.max())
            samples.append(_sample(finite, weight.count))
        if earlier:
            values -= earlier[0].read_region(earlier[1], region).astype(np.float64)
            moves[place] += np.einsum(squaring, values, values)[..., None]
        progress.advance(0)
    if samples:
        found.spread = np.percentile(np.concatenate(samples), PERCENTILES)
        found.spread[[0, -1]] = low, high
    if not (found.nan or found.inf):
        found.norm = math.sqrt(squares.sum())
        found.change = math.sqrt(moves.sum()) if earlier else math.nan
        if kept:
            found.units = squares.size
            found.vanished = int((squares <= _VANISHED**2 * np.quantile(squares, 0.9)).sum())
            found.still = int((moves <= _STILL**2 * moves.max()).sum())
    return found


def _sample(values: Numbers, total: int) -> Numbers:
    """At random, since a stride could meet only some of the columns."""
    if total <= SAMPLE:
        return values.copy()
    count = math.ceil(SAMPLE * values.size / total)
    return values[np.random.default_rng(0).integers(values.size, size=count)]
