"""The permutations that leave a model's outputs unchanged: which units, along which axes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.models.records import Port, Weight

Order = NDArray[np.intp]
Labels = NDArray[np.intp]  # for each place along an axis, the unit that it belongs to
Moves = Sequence[tuple[int, Order]]  # axes, each with the indices to take along it
Reordering = Mapping[str, Moves]  # by path

MAX_UNITS = 8192
_TIED = "its units are tied to an input, or to a layer that is not aligned"


def moved(values: NDArray[Any], moves: Moves) -> NDArray[Any]:
    """Indices longer than their axis run over the next too, as over heads and their features."""
    for axis, indices in moves:
        merged = values.reshape(*values.shape[:axis], len(indices), -1)
        values = merged.take(indices, axis).reshape(values.shape)
    return values


def stored_path(weight: Weight) -> str:
    """The same for every name and copy of a shared tensor."""
    return weight.counts_as or weight.path


@dataclass(frozen=True, slots=True)
class Units:
    """Hidden units, channels or heads whose order is free."""

    layers: tuple[str, ...]  # that make them
    count: int
    # Of heads: pairs of kernels whose product does not depend on the order within a head.
    circuits: tuple[tuple[Weight, Weight], ...] = ()


@dataclass(frozen=True, slots=True)
class Axis:
    """Where some units lie along an axis of a weight."""

    weight: Weight
    axis: int
    length: int
    units: int  # the place in `Wiring.units`
    places: Order  # a row for each unit. It has several after Flatten, or one for each gate

    def move(self, order: Order) -> tuple[int, Order]:
        indices = np.arange(self.length)
        indices[self.places] = self.places[order]
        return self.axis, indices


@dataclass(frozen=True, slots=True)
class Probe:
    """Where activations show some units: in a tensor that a later layer mixes."""

    port: Port
    axis: int
    units: int
    places: Order


@dataclass(frozen=True)
class Wiring:
    units: tuple[Units, ...]
    axes: tuple[Axis, ...]  # the order of heads comes before the order within each
    probes: tuple[Probe, ...]
    unaligned: tuple[tuple[str, str], ...]  # layers, each with the reason

    @cached_property
    def axes_by_path(self) -> dict[str, list[Axis]]:
        found: dict[str, list[Axis]] = {}
        for axis in self.axes:
            found.setdefault(stored_path(axis.weight), []).append(axis)
        return found

    def moves(
        self, weight: Weight, orders: Sequence[Order], skip: Axis | None = None
    ) -> dict[int, Order]:
        """The indices for each axis that puts the units in these orders, except at `skip`."""
        found: dict[int, Order] = {}
        for axis in self.axes_by_path.get(stored_path(weight), ()):
            if axis is not skip:
                at, indices = axis.move(orders[axis.units])
                found[at] = found[at][indices] if at in found else indices
        return found


class Ledger:
    """Gives every unit a label, and notes which must move together and which not at all.

    Units can then trade places if they come from the same layers, equally often from each.
    """

    def __init__(self) -> None:
        self._count = 0
        self._batches: list[tuple[str, Labels]] = []
        self._ties: list[tuple[Labels, Labels]] = []
        self._pins: list[tuple[Labels, str]] = []
        self._listed: dict[tuple[str, int, int], tuple[Weight, Labels]] = {}
        self._frozen: dict[str, str] = {}
        self._seen: dict[Port, tuple[int, Labels]] = {}
        self._circuits: dict[int, tuple[tuple[Weight, Weight], ...]] = {}
        self._unfollowed: dict[str, str] = {}

    def fresh(
        self, layer: str, count: int, circuits: tuple[tuple[Weight, Weight], ...] = ()
    ) -> Labels:
        labels = np.arange(self._count, self._count + count)
        self._circuits[self._count] = circuits
        self._count += count
        self._batches.append((layer, labels))
        return labels

    def fixed(self, count: int) -> Labels:
        labels = self.fresh("", count)
        self.pin(labels, _TIED)
        return labels

    def maker(self, labels: Labels) -> str:
        return next(layer for layer, own in self._batches if labels[0] in own) or "an input"

    def confine(self, labels: Labels) -> None:
        """These units may trade places only among themselves."""
        self._batches.append(("", labels))

    def tie(self, first: Labels, second: Labels) -> None:
        if len(first) != len(second):
            raise ValueError("the lengths differ")
        self._ties.append((first, second))

    def pin(self, labels: Labels, why: str) -> None:
        """Without a reason, as for a model's outputs, the user is not told."""
        self._pins.append((labels, why))

    def freeze(self, layer: str, weights: Sequence[Weight], why: str) -> None:
        self._frozen.update(dict.fromkeys(map(stored_path, weights), why))
        if weights:
            self._unfollowed.setdefault(layer, why)

    def note(self, weight: Weight, axis: int, labels: Labels, level: int = 0) -> None:
        """An axis runs over these units. A shared weight thereby ties those of all its uses."""
        key = (stored_path(weight), range(len(weight.shape))[axis], level)
        if key in self._listed:
            self.tie(self._listed[key][1], labels)
        else:
            self._listed[key] = weight, labels

    def watch(self, port: Port, axis: int, labels: Labels) -> None:
        self._seen[port] = axis, labels

    def wiring(self) -> Wiring:
        roots = self._roots()
        kinds = np.zeros(self._count, np.intp)
        used = 1
        for _, labels in self._batches:
            members, counts = np.unique(roots[labels], return_counts=True)
            _, parts = np.unique(kinds[members] * (len(labels) + 1) + counts, return_inverse=True)
            kinds[members], used = used + parts, used + len(members)
        reasons = self._reasons(roots, kinds)
        free = np.setdiff1d(roots, list(reasons))
        _, first, inverse, sizes = np.unique(kinds[free], True, True, True)
        # In the order of the layers, and without units that have no other to trade with.
        kept = [kind for kind in np.argsort(first) if sizes[kind] > 1]
        numbers, groups = np.full(len(sizes), -1), np.full(self._count, -1)
        numbers[kept] = range(len(kept))
        groups[free] = numbers[inverse]

        def spread(labels: Labels) -> Iterator[tuple[int, Order]]:
            own = roots[labels]
            for group in np.setdiff1d(groups[own], [-1]):
                places = np.flatnonzero(groups[own] == group)
                places = places[np.argsort(own[places], kind="stable")]
                yield int(group), places.reshape(sizes[kept[group]], -1)

        makers: list[dict[str, None]] = [{} for _ in kept]
        circuits: list[dict[tuple[Weight, Weight], None]] = [{} for _ in kept]
        unaligned = dict(self._unfollowed)
        for layer, labels in self._batches:
            if layer and len(labels) > 1:
                for group, _ in spread(labels):
                    makers[group][layer] = None
                    circuits[group] |= dict.fromkeys(self._circuits[labels[0]])
                if why := next(filter(None, map(reasons.get, roots[labels].tolist())), ""):
                    unaligned.setdefault(layer, why)
        listed = sorted(self._listed.items(), key=lambda item: item[0][2])
        return Wiring(
            tuple(
                Units(tuple(layers), int(sizes[kind]), tuple(pairs))
                for layers, kind, pairs in zip(makers, kept, circuits, strict=True)
            ),
            tuple(
                Axis(weight, axis, len(labels), *found)
                for (_, axis, _), (weight, labels) in listed
                for found in spread(labels)
            ),
            tuple(
                Probe(port, axis, *found)
                for port, (axis, labels) in self._seen.items()
                for found in spread(labels)
            ),
            tuple(unaligned.items()),
        )

    def _roots(self) -> Labels:
        """For each label, the lowest that it is tied to."""
        roots = np.arange(self._count)
        while any((roots[a] != roots[b]).any() for a, b in self._ties):
            for a, b in self._ties:
                ends = roots[a], roots[b]
                np.minimum.at(roots, np.maximum(*ends), np.minimum(*ends))
            while (roots != roots[roots]).any():
                roots = roots[roots]
        return roots

    def _reasons(self, roots: Labels, kinds: Labels) -> dict[int, str]:
        """Why each unit that cannot move cannot. The most telling reason wins."""
        pins = [*self._pins]
        for (path, _, _), (_, labels) in self._listed.items():
            if path in self._frozen:
                pins.append((labels, self._frozen[path]))
        distinct = np.unique(roots)
        for kind, size in zip(*np.unique(kinds[distinct], return_counts=True), strict=True):
            if size > MAX_UNITS:
                why = f"it has {size:,} units, and the limit is {MAX_UNITS:,}"
                pins.insert(0, (distinct[kinds[distinct] == kind], why))
        reasons: dict[int, str] = {}
        for labels, why in sorted(pins, key=lambda pin: {_TIED: -1, "": 1}.get(pin[1], 0)):
            reasons.update(dict.fromkeys(roots[labels].tolist(), why))
        return reasons
