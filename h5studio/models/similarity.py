"""How alike the folds of a model are, which tells whether their mean can work."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core import progress, regions
from h5studio.core.records import Shape
from h5studio.core.regions import Region
from h5studio.core.source import Source
from h5studio.models import Weight

SAFE_COSINE = 0.75
COLLAPSE_COSINE = 0.5

# Beyond these, likeness is estimated, so that it costs little beside the averaging itself.
_SAMPLE_VALUES = 1 << 20
_SAMPLE_TENSORS = 2000
_SMALLEST_SAMPLE = 2048
_BLOCK_VALUES = 1 << 16


class Outlook(StrEnum):
    SAFE = "safe"
    DOUBTFUL = "doubtful"
    COLLAPSE = "collapse"
    UNKNOWN = "unknown"  # there are no kernels to judge by


@dataclass(frozen=True, slots=True)
class LayerLikeness:
    name: str
    spread: float  # the folds' distance from their mean over their size, as root mean squares
    lowest_cosine: float | None  # of its kernels, between any two folds
    kernel_values: int


@dataclass(frozen=True, slots=True)
class NonFinite:
    fold: int
    path: str
    kind: str  # NaN or Inf


@dataclass(frozen=True, slots=True)
class Likeness:
    """Cosines are of each kernel between two folds, weighted by the kernel's size.

    Other weights would mislead: the gammas of unrelated models have a cosine near 1.
    """

    cosines: tuple[tuple[float, ...], ...]  # fold against fold; empty without kernels
    layers: tuple[LayerLikeness, ...]
    share_read: float  # below 1, the figures are estimates
    non_finite: tuple[NonFinite, ...]  # among the values that were read

    @property
    def pairs(self) -> list[tuple[float, int, int]]:
        """The cosine and the two folds of every pair, least alike first."""
        return sorted((row[j], j, i) for i, row in enumerate(self.cosines) for j in range(i))

    @property
    def outlook(self) -> Outlook:
        return outlook_of(self.pairs[0][0]) if self.cosines else Outlook.UNKNOWN


def outlook_of(cosine: float) -> Outlook:
    if cosine < COLLAPSE_COSINE:
        return Outlook.COLLAPSE
    return Outlook.SAFE if cosine > SAFE_COSINE else Outlook.DOUBTFUL


class _Cosines:
    """A weighted mean of cosine matrices."""

    def __init__(self, folds: int) -> None:
        self._sum = np.zeros((folds, folds))
        self.values = 0

    def add(self, products: NDArray[np.float64], count: int) -> None:
        norms = np.sqrt(np.diag(products))
        if norms.any():
            safe = np.where(norms > 0, norms, 1)
            cosines = np.clip(products / safe / safe[:, None], -1, 1)
            cosines[np.outer(norms == 0, norms == 0)] = 1
            self._sum += cosines * count
            self.values += count

    def mean(self) -> NDArray[np.float64]:
        return self._sum / self.values


def measure(sources: Sequence[Source], rows: Sequence[Sequence[Weight]]) -> Likeness:
    """Compare paired tensors: each row has one weight for each source."""
    rows = [row for row in rows if row[0].count]
    total = sum(row[0].count for row in rows)
    largest = set(sorted(range(len(rows)), key=lambda at: -rows[at][0].count)[:_SAMPLE_TENSORS])
    progress.begin("Comparing the folds", len(largest), "tensors")
    overall = _Cosines(len(sources))
    by_layer: dict[str, tuple[_Cosines, NDArray[np.float64]]] = {}
    non_finite: dict[NonFinite, None] = {}
    read = 0
    for row in (row for at, row in enumerate(rows) if at in largest):
        first = row[0]
        wanted = max(_SMALLEST_SAMPLE, first.count * _SAMPLE_VALUES // total)
        products, sampled = np.zeros((len(sources), len(sources))), 0
        for region in _sample(first.shape, wanted, sources[0].chunks(first.path) is not None):
            values = _read(sources, row, region, non_finite)
            with np.errstate(all="ignore"):
                products += np.einsum("ik,jk->ij", values, values)
            sampled += values.shape[1]
        read += sampled
        empty = _Cosines(len(sources)), np.zeros_like(products)
        cosines, layer_products = by_layer.setdefault(first.layer or first.path, empty)
        if np.isfinite(products).all():
            layer_products += products * (first.count / sampled)
            if first.is_kernel:
                cosines.add(products, first.count)
                overall.add(products, first.count)
        progress.advance()
    return Likeness(
        tuple(map(tuple, overall.mean().tolist())) if overall.values else (),
        tuple(_layer(name, *sums) for name, sums in by_layer.items()),
        read / total if total else 1.0,
        tuple(non_finite),
    )


def _layer(name: str, cosines: _Cosines, products: NDArray[np.float64]) -> LayerLikeness:
    size = float(np.diag(products).mean())
    spread = max(0.0, 1 - float(products.mean()) / size) ** 0.5 if size else 0.0
    lowest = float(cosines.mean().min()) if cosines.values else None
    return LayerLikeness(name, spread, lowest, cosines.values)


def _sample(shape: Shape, wanted: int, is_chunked: bool) -> Iterator[Region]:
    """The whole tensor if it is small enough, else a few blocks spread evenly over it."""
    whole = regions.whole(shape)
    if regions.count_of(whole) <= wanted:
        yield from regions.blocks(whole, 1, budget=_BLOCK_VALUES)
        return
    # Each block of a chunked tensor costs the decoding of whole chunks.
    count = 1 if is_chunked else min(16, max(1, wanted // (4 * _SMALLEST_SAMPLE)))
    block = regions.block_shape(shape, 1, min(wanted // count, _BLOCK_VALUES))
    grid = [size // edge for size, edge in zip(shape, block, strict=True)]
    cells = int(np.prod(grid))
    for cell in sorted({cells * (2 * step + 1) // (2 * count) for step in range(count)}):
        places = map(int, np.unravel_index(cell, grid))
        yield tuple(
            range(at * edge, (at + 1) * edge) for at, edge in zip(places, block, strict=True)
        )


def _read(
    sources: Sequence[Source], row: Sequence[Weight], region: Region, found: dict[NonFinite, None]
) -> NDArray[np.float64]:
    """One line of values for each fold, with zeros wherever any fold's is not finite."""
    values = np.empty((len(sources), regions.count_of(region)))
    with np.errstate(all="ignore"):
        for fold, (source, weight) in enumerate(zip(sources, row, strict=True)):
            values[fold] = source.read_region(weight.path, region).reshape(-1)
    is_finite = np.isfinite(values)
    if not is_finite.all():
        for fold, weight in enumerate(row):
            found.update({NonFinite(fold, weight.path, k): None for k in faults_in(values[fold])})
        values[:, ~is_finite.all(axis=0)] = 0
    return values


def faults_in(values: NDArray[Any]) -> list[str]:
    """Which of NaN and Inf the values hold."""
    return [kind for kind, test in (("NaN", np.isnan), ("Inf", np.isinf)) if test(values).any()]
