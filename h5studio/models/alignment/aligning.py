"""Reordering hidden units so that independently trained folds match. Outputs do not change."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from h5studio.core.errors import RefusedError
from h5studio.core.source import Source
from h5studio.models.alignment.architecture import WITHOUT_ALIGN, Architecture
from h5studio.models.alignment.correlating import correlate
from h5studio.models.alignment.matching import check_size, match
from h5studio.models.alignment.sample import Sample
from h5studio.models.alignment.tracing import wiring_of
from h5studio.models.alignment.wiring import Moves, Order, Reordering, Wiring
from h5studio.models.pairing import Row
from h5studio.models.running.network import Network
from h5studio.models.running.preparing import prepared
from h5studio.models.running.refusals import custom_classes

_MOST_REASONS = 3


@dataclass(frozen=True, slots=True)
class Alignment:
    reorderings: tuple[Reordering, ...]  # one for each fold; the first is empty
    layers: tuple[str, ...]  # whose units were matched
    unaligned: tuple[tuple[str, str], ...]  # layers whose units were not, each with the reason
    is_assumed: bool  # the files have no graph, so a chain was assumed


def trace(architecture: Architecture, sources: Sequence[Source]) -> Wiring:
    """The units that can be reordered. Reads no values."""
    model = architecture.model
    wiring = wiring_of(prepared(model.graph, architecture.keras), custom_classes(model.config))
    if not wiring.units:
        reasons = list(dict.fromkeys(why for _, why in wiring.unaligned))[:_MOST_REASONS]
        raise RefusedError(
            f"there is nothing to align: {'; '.join(reasons) or 'the model has no hidden units'}",
            file=model.file,
            advice=WITHOUT_ALIGN,
        )
    check_size(wiring, sources)
    return wiring


def align(
    architecture: Architecture,
    sources: Sequence[Source],
    rows: Sequence[Row],
    networks: Iterable[Network] = (),
    sample: Sample | None = None,
) -> Alignment:
    """By the activations of the folds' `networks` on a `sample`, or else by their weights."""
    wiring, settled = trace(architecture, sources), []
    if sample:
        settled = correlate(networks, wiring, sample)
    orders = match(sources, {row[0].path: row for row in rows}, wiring, settled)
    return Alignment(
        tuple(_reordering(wiring, rows, fold, orders) for fold in range(len(sources))),
        tuple(dict.fromkeys(layer for units in wiring.units for layer in units.layers)),
        wiring.unaligned,
        architecture.is_assumed,
    )


def _reordering(
    wiring: Wiring, rows: Sequence[Row], fold: int, orders: Sequence[Sequence[Order]]
) -> dict[str, Moves]:
    """Into the fold's new order, and from there as the first fold goes back to its own."""
    found: dict[str, Moves] = {}
    for row in rows:
        own, first = (wiring.moves(row[0], orders[at]) for at in (fold, 0))
        moves = [(axis, indices[np.argsort(first[axis])]) for axis, indices in own.items()]
        if moves := [move for move in moves if (np.diff(move[1]) != 1).any()]:
            found[row[fold].path] = moves
    return found
