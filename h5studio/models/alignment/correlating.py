"""Activation matching: the order of each fold's units that correlates best with the first's."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from h5studio.core import progress
from h5studio.models.alignment.matching import assign, by_unit
from h5studio.models.alignment.sample import Sample
from h5studio.models.alignment.wiring import Order, Wiring
from h5studio.models.records import Port
from h5studio.models.running.invocation import Array
from h5studio.models.running.network import Network

_HELD_VALUES = 40_000_000  # of one fold's activations
_PLACES = (256, 16_384)  # the least and the most that are taken from each tensor
_TIE_BREAK = 1e-3


def correlate(
    networks: Iterable[Network], wiring: Wiring, sample: Sample
) -> list[dict[int, Order]]:
    """For each fold, the orders of the units that activations show. Holds two folds at a time."""
    each = iter(networks)
    first = next(each)
    goals = _activations(first, wiring, sample)
    seen = sorted({probe.units for probe in wiring.probes if probe.port in goals})
    found = [{place: np.arange(wiring.units[place].count) for place in seen}]
    for network in each:
        own, orders = _activations(network, wiring, sample), {}
        for place in seen:
            scores = _tie_break(first, network, wiring, place)
            for probe in wiring.probes:
                if probe.units == place and probe.port in goals:
                    a, b = (_standardized(x[probe.port], probe.places) for x in (goals, own))
                    scores += a @ b.T
            orders[place] = assign(np.nan_to_num(scores))[1]
        found.append(orders)
    return found


def _activations(network: Network, wiring: Wiring, sample: Sample) -> dict[Port, Array]:
    """Of each probed tensor, a row for each of some places and a column for each channel."""
    axes = {probe.port: probe.axis for probe in wiring.probes}
    wanted = int(np.clip(_HELD_VALUES // sum(p.places.size for p in wiring.probes), *_PLACES))
    parts: dict[Port, list[Array]] = {}
    progress.begin(f"Matching the activations of {network.file.name}", sample.count, "rows")
    for batch, inputs in enumerate(sample.batches):
        for (layer, call), outputs in network.trace(inputs):
            for at, tensor in enumerate(outputs):
                if (port := Port(layer.name, call, at)) in axes:
                    values = np.moveaxis(tensor.values, axes[port], -1)
                    picked = sample.pick(batch, wanted, values, values.ndim - 1)
                    parts.setdefault(port, []).append(picked.astype("f4", copy=False))
        progress.advance(len(inputs[0]))
    return {port: np.concatenate(parts.pop(port)) for port in list(parts)}


def _standardized(values: Array, places: Order) -> Any:
    """A line of length one for each unit, or of zeros if it never changes."""
    with np.errstate(all="ignore"):
        own = values.T[places]
        lines = (own - own.mean(-1, np.float64, keepdims=True).astype("f4")).reshape(len(own), -1)
        lengths = np.linalg.norm(lines, axis=1, keepdims=True)
        return np.nan_to_num(lines / lengths, posinf=0, neginf=0)


def _tie_break(first: Network, other: Network, wiring: Wiring, place: int) -> Array:
    """Units that never fire on these rows are told apart by their biases and scales."""
    count = wiring.units[place].count
    scores = np.zeros((count, count), "f4")
    axes = [a for a in wiring.axes if a.units == place and len(a.weight.shape) == 1]
    if axes := [axis for axis in axes if axis.weight.path in first.weights]:
        a, b = (
            np.concatenate([by_unit(x.weights[axis.weight.path], axis) for axis in axes], 1)
            for x in (first, other)
        )
        with np.errstate(all="ignore"):
            centre, spread = a.mean(0), a.std(0) + 1e-12
            scores += ((a - centre) / spread) @ np.clip((b - centre) / spread, -9, 9).T / a.shape[1]
    return scores * _TIE_BREAK
