"""Activation matching: the order of each fold's units that correlates best with the first's."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from h5studio.core import progress
from h5studio.models.alignment.heads import features_of, match_heads
from h5studio.models.alignment.matching import assign, by_unit
from h5studio.models.alignment.sample import Sample
from h5studio.models.alignment.wiring import Order, Wiring
from h5studio.models.records import Port
from h5studio.models.running.invocation import Array
from h5studio.models.running.network import Network

_HELD_VALUES = 40_000_000  # of one fold's activations
_PLACES = (256, 16_384)  # the least and the most that are taken from each tensor
_TIE_BREAK = 1e-3
_Heads = tuple[Port, tuple[str, int]]  # a call of an attention layer, a kernel and its axis


def correlate(
    networks: Iterable[Network], wiring: Wiring, sample: Sample
) -> list[dict[int, Order]]:
    """For each fold, the orders of the units that activations show. Holds two folds at a time."""
    each = iter(networks)
    first = next(each)
    goals, head_goals = _activations(first, wiring, sample)
    seen = sorted({probe.units for probe in wiring.probes if probe.port in goals})
    found = []
    for network in each:
        (own, heads), orders = _activations(network, wiring, sample), {}
        for place in seen:
            scores = _tie_break(first, network, wiring, place)
            for probe in wiring.probes:
                if probe.units == place and probe.port in goals:
                    a, b = (_standardized(x[probe.port], probe.places) for x in (goals, own))
                    scores += a @ b.T
            orders[place] = assign(np.nan_to_num(scores))[1]
        correlations = ((key[1], _correlation(head_goals[key], heads[key])) for key in heads)
        found.append(match_heads(wiring, correlations, orders))
    return [{place: np.arange(len(order)) for place, order in found[0].items()}, *found]


def _activations(
    network: Network, wiring: Wiring, sample: Sample
) -> tuple[dict[Port, Array], dict[_Heads, Array]]:
    """Of probed tensors and of heads: a row for each of some places, a column for each channel."""
    axes = {probe.port: probe.axis for probe in wiring.probes}
    of_heads = [x for x in wiring.axes if wiring.units[x.units].circuits and x.weight.is_kernel]
    width = sum(x.places.size for x in wiring.probes) + sum(x.places.size for x in of_heads)
    wanted = int(np.clip(_HELD_VALUES // max(1, width), *_PLACES))
    parts: dict[Port, list[Array]] = {}
    heads: dict[_Heads, list[Array]] = {}
    progress.begin(f"Matching the activations of {network.file.name}", sample.count, "rows")
    for batch, inputs in enumerate(sample.batches):
        values, pick = network.start(inputs), partial(sample.pick, batch, wanted)
        for layer, call in network.steps:
            with np.errstate(all="ignore"):
                for kernel, features in features_of(network.bind((layer, call), values), pick):
                    heads.setdefault((Port(layer.name, call), kernel), []).append(features)
            for at, tensor in enumerate(network.advance((layer, call), values)):
                if (port := Port(layer.name, call, at)) in axes:
                    channels = np.moveaxis(tensor.values, axes[port], -1)
                    parts.setdefault(port, []).append(pick(channels, channels.ndim - 1))
        progress.advance(len(inputs[0]))
    return _joined(parts), _joined(heads)


def _joined(parts: dict[Any, list[Array]]) -> dict[Any, Array]:
    return {key: np.concatenate(parts.pop(key), dtype="f4") for key in list(parts)}


def _correlation(first: Array, second: Array) -> Any:
    columns = np.arange(first.shape[1])[:, None]
    return _standardized(first, columns) @ _standardized(second, columns).T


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
