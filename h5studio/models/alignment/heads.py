"""Matching attention heads by their activations: their queries, their keys and what they give.

Each head has its features in an order of its own, so two heads are as alike as the best pairing
of their features.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from h5studio.core import progress
from h5studio.models.alignment.matching import assign
from h5studio.models.alignment.products import Pick, products_of
from h5studio.models.alignment.wiring import Order, Wiring
from h5studio.models.running.invocation import Array, Invocation


def features_of(use: Invocation, pick: Pick) -> Iterator[tuple[tuple[str, int], Array]]:
    """A kernel's path and its axis of heads, with a column for each feature of each head."""
    if "query/kernel" in use.weights:
        query, key, _, output = products_of(use)
        for part, product in (("query", query), ("key", key)):
            kernel = use.weights[f"{part}/kernel"].reshape(-1, product.width)
            yield (product.kernels[0], 1), product.gather(use, pick) @ kernel
        yield (output.kernels[0], 0), output.gather(use, pick)


@dataclass(frozen=True, slots=True)
class _Features:
    """Those of one head, which can trade places among themselves."""

    heads: int | None  # the place in `Wiring.units`, unless the heads keep their order
    head: int
    scores: Any  # for each head of the other fold, how each pair of features correlates


def match_heads(
    wiring: Wiring,
    correlations: Iterable[tuple[tuple[str, int], Array]],
    settled: Mapping[int, Order],
) -> dict[int, Order]:
    """The orders of the heads and of the features in each, for what `features_of` gave."""
    from scipy.optimize import linear_sum_assignment

    features: dict[int, _Features] = {}
    for (path, at), matrix in correlations:
        for place, found in _by_head(wiring, path, at, matrix):
            earlier = features[place].scores if place in features else 0
            features[place] = _Features(found.heads, found.head, earlier + found.scores)
    likeness: dict[int, Array] = {}
    for own in features.values():
        if own.heads is not None:
            table = likeness.setdefault(own.heads, np.zeros((len(own.scores),) * 2, "f4"))
            table[own.head] += [
                x[linear_sum_assignment(x, maximize=True)].sum() for x in own.scores
            ]
            progress.advance(0)
    orders = {place: assign(table)[1] for place, table in likeness.items()} | dict(settled)
    for place, own in features.items():
        partner = 0 if own.heads is None else orders[own.heads][own.head]
        orders[place] = assign(own.scores[partner])[1]
    return orders


def _by_head(wiring: Wiring, path: str, at: int, matrix: Array) -> Iterator[tuple[int, _Features]]:
    axes = [axis for axis in wiring.axes_by_path.get(path, ()) if axis.axis == at]
    outer = [axis for axis in axes if wiring.units[axis.units].circuits]
    for axis in (axis for axis in axes if not wiring.units[axis.units].circuits):
        heads, head, partners = None, 0, axis.places[None]
        for own in outer:
            for row in np.flatnonzero((own.places == axis.places[0, 0]).any(1)):
                heads, head = own.units, int(row)
                partners = own.places[:, np.searchsorted(own.places[row], axis.places)]
        scores = matrix[axis.places[None, :, None], partners[:, None]].sum(-1)
        yield axis.units, _Features(heads, head, scores)
