"""Dead and duplicate units of a kernel, found block by block."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core.records import Family, Shape
from h5studio.core.regions import Region, shape_of
from h5studio.core.text import counted, listed
from h5studio.models import Weight
from h5studio.models.health.findings import Finding, Severity

_NEGLIGIBLE = 1e-7  # of the typical unit: below float32's resolution
_VANISHED = 1e-20
_LEAST_BITS = 64  # units described by fewer bits can be equal by chance


class Units:
    """The largest magnitude and a fingerprint of each unit's incoming weights."""

    def __init__(self, weight: Weight, axes: range) -> None:
        self._weight = weight
        self._axes = axes
        self._shape = weight.shape[axes.start : axes.stop]
        self._peaks = np.zeros(math.prod(self._shape))
        self._prints = np.zeros(len(self._peaks), np.uint64)

    def add(self, region: Region, values: NDArray[Any], magnitudes: NDArray[Any]) -> None:
        """Take a block of float32 or float64. Zeros add nothing, so they need not be given."""
        start, stop = self._axes.start, self._axes.stop
        sizes = shape_of(region)
        folded = (math.prod(sizes[:start]), math.prod(sizes[start:stop]), -1)
        units = _flat_indices(region[start:stop], self._shape)
        peaks = magnitudes.reshape(folded).max(axis=(0, 2))
        self._peaks[units] = np.maximum(self._peaks[units], peaks)
        shape = self._weight.shape
        inputs = _flat_indices(region[:start] + region[stop:], shape[:start] + shape[stop:])
        bits = values.reshape(folded).view(f"u{values.itemsize}")
        if values.itemsize == 8:
            # A sign bit at the very top would cancel in pairs.
            bits = bits ^ (bits >> np.uint64(32))
        factors = _scramble(inputs).reshape(folded[0], -1)
        self._prints[units] += np.einsum("aub,ab->u", bits, factors, dtype=np.uint64)

    def findings(self) -> Iterator[Finding]:
        weight, total = self._weight, len(self._peaks)
        usable = np.isfinite(self._peaks)
        typical = float(np.median(self._peaks[usable])) if usable.any() else 0.0
        is_dead = self._peaks <= max(_VANISHED, _NEGLIGIBLE * typical)
        dead = np.flatnonzero(is_dead)
        if len(dead):
            size = "zero" if not self._peaks[dead].any() else "vanishingly small"
            names = listed([*map(str, dead[:5]), *[""] * (len(dead) - 5)])
            message = (
                f"The incoming weights are {size} for {len(dead):,} of {total:,} units: {names}"
            )
            yield self._finding("dead-units", message, dead)
        bits = weight.count // total * weight.type.itemsize * 8
        if bits < _LEAST_BITS or weight.type.family is not Family.FLOAT:
            return
        alive = np.flatnonzero(usable & ~is_dead)
        _, firsts, kinds = np.unique(self._prints[alive], return_index=True, return_inverse=True)
        originals = alive[firsts[kinds]]
        copies = alive[originals != alive]
        if len(copies):
            message = (
                f"{counted(len(copies), 'unit')} of {total:,} with the same incoming weights as "
                f"another: unit {copies[0]} repeats unit {originals[originals != alive][0]}"
            )
            yield self._finding("duplicate-units", message, copies)

    def _finding(self, kind: str, message: str, units: NDArray[Any]) -> Finding:
        position = [0] * len(self._weight.shape)
        first = map(int, np.unravel_index(units[0], self._shape))
        position[self._axes.start : self._axes.stop] = first
        path = self._weight.path
        return Finding(path, kind, message, Severity.CAUTION, tuple(position), len(units))


def _flat_indices(region: Sequence[range], shape: Shape) -> NDArray[Any]:
    indices = np.zeros(1, np.int64)
    for axis, size in zip(region, shape, strict=True):
        indices = np.add.outer(indices * size, np.arange(axis.start, axis.stop)).ravel()
    return indices


def _scramble(indices: NDArray[Any]) -> NDArray[Any]:
    """An odd, random-looking 64-bit factor for each index."""
    mixed = indices.astype(np.uint64) + np.uint64(1)
    for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed *= np.uint64(factor)
        mixed ^= mixed >> np.uint64(29)
    return mixed | np.uint64(1)
