"""Reordering hidden units so that independently trained folds match. Outputs do not change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from h5studio.core.source import Source
from h5studio.models import Model
from h5studio.models.alignment.chain import find_chain
from h5studio.models.alignment.matching import check_size, match
from h5studio.models.alignment.units import Wiring, wiring_of
from h5studio.models.pairing import Row

# For each tensor, the axes to reorder, each with the indices to take along it.
Reordering = Mapping[str, Sequence[tuple[int, NDArray[np.intp]]]]


@dataclass(frozen=True, slots=True)
class Alignment:
    reorderings: tuple[Reordering, ...]  # one for each fold; the first is empty
    layers: tuple[str, ...]  # whose units were matched
    is_assumed: bool  # the files have no graph, so a chain was assumed
    has_statistics: bool  # moving statistics, which fit neither a mixture nor its new activations


def trace(
    sources: Sequence[Source], models: Sequence[Model], rows: Sequence[Row], like: Path | None
) -> tuple[Wiring, bool]:
    """The units that can be reordered, and whether that rests on an assumption. Reads no values."""
    chain = find_chain(models, rows, like)
    wiring = wiring_of(chain)
    check_size(wiring, sources)
    return wiring, chain.is_assumed


def align(
    sources: Sequence[Source], models: Sequence[Model], rows: Sequence[Row], like: Path | None
) -> Alignment:
    wiring, is_assumed = trace(sources, models, rows, like)
    by_path = {row[0].path: row for row in rows}
    reorderings = []
    for fold, orders in enumerate(match(sources, by_path, wiring)):
        moves: dict[str, list[tuple[int, NDArray[np.intp]]]] = {}
        for axis in wiring.axes:
            order = orders[axis.units]
            if (order != np.arange(len(order))).any():
                path = by_path[axis.weight.path][fold].path
                moves.setdefault(path, []).append((axis.axis, axis.indices(order)))
        reorderings.append(moves)
    return Alignment(
        tuple(reorderings),
        tuple(units.layer for units in wiring.units),
        is_assumed,
        any(axis.weight.base_role == "moving_variance" for axis in wiring.axes),
    )
