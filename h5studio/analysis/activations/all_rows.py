"""A model's score over all rows, what it confuses, its worst rows, and its silent units."""

import re
import time
from collections.abc import Callable
from functools import cache

import numpy as np

from h5studio.analysis.activations.feeding import Fed
from h5studio.analysis.activations.records import (
    MOST_CLASSES,
    Census,
    Confusion,
    Feed,
    Mistake,
    Silence,
    Use,
)
from h5studio.core import progress
from h5studio.core.source import Source
from h5studio.models.records import Layer
from h5studio.models.running.batches import Rows, inputs_for, probe
from h5studio.models.running.invocation import Array, Tensor
from h5studio.models.running.network import Network
from h5studio.models.running.scores import Tally

MOST_MISTAKES = 100
_REPORT_SECONDS = 0.5
_RECTIFIER = re.compile("elu|silu|swish|mish", re.I)


def run_all(model: Source, data: Source, feed: Feed) -> Census:
    """Hands out the census so far, now and then."""
    fed = Fed.of(model, data, feed)
    network, count = fed.network, len(fed.inputs[0])
    size = probe(network, fed.inputs)[1]
    judge = _Judge(fed.labels, fed.compiled, cache(fed.class_names)) if fed.labels else None
    fired: dict[Use, Array] = {}

    def outputs(given: list[Array]) -> Array:
        if not isinstance(network, Network):
            return network.measured(given)[0][feed.output]
        values = network.start(given)
        for layer, number in network.steps:
            y = network.advance((layer, number), values)[0]
            if _rectifies(layer):
                now = _fired(y, fed.channels_first[layer.name])
                before = fired.get((layer.name, number), now)
                fired[layer.name, number] = now | before
        return values[network.graph.outputs[feed.output]].values

    def census(seen: int) -> Census:
        found = {use: Silence(np.flatnonzero(~own), len(own)) for use, own in fired.items()}
        silent = found if isinstance(network, Network) else None
        return judge.census(seen, count, silent) if judge else Census(seen, count, silent)

    progress.begin("Running", count, "rows")
    due = 0.0
    for start in range(0, count, size):
        rows = range(start, min(count, start + size))
        y = outputs(inputs_for(network, fed.inputs, rows))
        if judge:
            judge.add(rows, y)
        progress.advance(len(rows))
        if rows.stop < count and time.monotonic() > due:
            progress.partial(census(rows.stop))
            due = time.monotonic() + _REPORT_SECONDS
    return census(count)


def _rectifies(layer: Layer) -> bool:
    """Only after ReLU and its kin does "above zero" mean that a unit fires."""
    if layer.kind == "TimeDistributed" and layer.wrapped:
        return _rectifies(layer.wrapped[0])
    activation = layer.options.get("activation")
    name = activation.kind if isinstance(activation, Layer) else activation or layer.kind
    return bool(_RECTIFIER.search(str(name)))


def _fired(y: Tensor, is_channels_first: bool) -> Array:
    """For each channel. Padding does not count, and NaN is not silence."""
    x = y.values[:, None] if y.values.ndim == 1 else y.values
    x = np.moveaxis(x, 1, -1) if is_channels_first else x
    if y.mask is not None and y.mask.shape == x.shape[:-1]:
        x = x[y.mask.astype(bool)]
    return np.asarray(~(x.max(tuple(range(x.ndim - 1)), initial=0) <= 0))


class _Judge:
    """As a `Tally` does, it follows every reading of the outputs until all the rows are in."""

    def __init__(self, labels: Rows, compiled: str, names: Callable[[int], list[str]]) -> None:
        self._labels, self._names, self._tally = labels, names, Tally(labels, compiled)
        self._classes: dict[str, int] = {}
        self._counts: dict[str, Array] = {}
        self._worst: dict[str, Array] = {}  # row, loss, label and answer

    def add(self, rows: range, outputs: Array) -> None:
        self._tally.add(rows, outputs)
        y, labels = outputs[:, None] if outputs.ndim == 1 else outputs, self._labels.read(rows)
        for reading, losses in self._tally.losses.items():
            classes, wanted, answers = _answers(reading, y, labels)
            self._classes[reading] = classes
            if 0 < classes <= MOST_CLASSES:
                counts = self._counts.setdefault(reading, np.zeros((classes, classes), "i8"))
                np.add.at(counts, (wanted.astype(int), answers.astype(int)), 1)
            is_wrong = (wanted != answers).any(1) | ~np.isfinite(losses)
            pair = (x[:, 0] if x.shape[1] == 1 else losses * np.nan for x in (wanted, answers))
            found = np.stack([np.arange(rows.start, rows.stop), losses, *pair], 1)[is_wrong]
            found = np.concatenate([self._worst.get(reading, found[:0]), found])
            order = np.argsort(-np.nan_to_num(found[:, 1], nan=np.inf), kind="stable")
            self._worst[reading] = found[order[:MOST_MISTAKES]]

    def census(self, seen: int, rows: int, silent: dict[Use, Silence] | None) -> Census:
        reading, unfinished = self._tally.reading, self._tally.unfinished_rows
        names = self._names(classes) if (classes := self._classes[reading]) else None

        def text(value: float) -> str:
            return "" if np.isnan(value) else names[int(value)] if names else f"{value:.6g}"

        mistakes = tuple(
            Mistake(int(row), loss, text(label), text(answer) * bool(np.isfinite(loss)))
            for row, loss, label, answer in self._worst[reading].tolist()
        )
        confusion = None
        if names and not unfinished and (counts := self._counts.get(reading)) is not None:
            used = np.flatnonzero(counts.any(0) | counts.any(1))
            confusion = Confusion([names[at] for at in used], counts[np.ix_(used, used)])
        return Census(seen, rows, silent, self._tally.score(), confusion, mistakes, unfinished)


def _answers(reading: str, y: Array, labels: Array) -> tuple[int, Array, Array]:
    """How many classes there are, if any; and the labels and the answers, flat for each row."""
    classes = 0
    if reading.startswith("class"):
        labels = labels.reshape(y.shape).argmax(-1) if labels.size == y.size else labels
        classes, y = y.shape[-1], y.argmax(-1)
    elif reading.startswith("binary"):
        labels, y = labels > 0.5, y > (0 if reading.endswith("logits") else 0.5)
        classes = 2 * (y.shape[-1] == 1)
    return classes, labels.reshape(len(y), -1), y.reshape(len(y), -1)
