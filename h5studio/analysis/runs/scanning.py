"""Reading a run from start to end, with two checkpoints open at a time."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np

from h5studio.analysis.runs import records
from h5studio.analysis.runs.judging import Judge, not_finite
from h5studio.analysis.runs.measuring import Measure, measure
from h5studio.analysis.runs.order import Run
from h5studio.analysis.runs.records import Event, Reading, Track
from h5studio.core import progress
from h5studio.core.errors import Error, ReadError
from h5studio.core.source import Source
from h5studio.core.text import listed, shape_text
from h5studio.formats.detect import open_source
from h5studio.models import Layer, Weight, read_model
from h5studio.models.keras.roles import must_be_finite

_GRAVITY = ("unreadable", "shape", "not-finite", "blow-up", "dying", "stopped")
Named = dict[tuple[str, str], tuple[Layer, Weight]]  # by the names of the layer and the role


@dataclass
class _Opened:
    at: int
    source: Source
    weights: Named
    measures: dict[int, Measure] = field(default_factory=dict)


def scan_run(run: Run) -> None:
    """Hands out a `Reading` for each checkpoint as a partial result."""
    progress.begin("Reading checkpoints", len(run.checkpoints), "checkpoints")
    for reading in readings(run):
        progress.partial(reading)
        progress.advance()


def readings(run: Run) -> Iterator[Reading]:
    scan = _Scan(run)
    try:
        for at in range(len(run.checkpoints)):
            with np.errstate(all="ignore"):
                reading = scan.read(at)
            yield reading
    finally:
        if scan.before:
            scan.before.source.close()


class _Scan:
    def __init__(self, run: Run) -> None:
        self._checkpoints = run.checkpoints
        self._tracks: list[Track] = []
        self._numbers: dict[tuple[str, str], int] = {}
        self._judge = Judge(self._tracks)
        self._first: Named = {}
        self._seen: dict[int, int] = {}  # the first checkpoint with each checksum
        self._told: set[tuple[str, str]] = set()
        self.before: _Opened | None = None

    def read(self, at: int) -> Reading:
        checkpoint, known = self._checkpoints[at], len(self._tracks)
        with ExitStack() as closing:
            try:
                progress.working_on(checkpoint.file)
                source = closing.enter_context(open_source(checkpoint.file))
                now = _Opened(at, source, self._weights_of(source))
                self._measure(now, None if checkpoint.is_aside else self.before)
            except Error as error:
                event = Event(at, "unreadable", self._explained(at, error))
                return Reading(self._tracks[known:], self._figures({}), [event])
            twin = self._seen.setdefault(hash(tuple(x.checksum for x in now.measures.values())), at)
            # `last` is often a copy, and not always of the newest.
            is_in_line = not checkpoint.is_aside and (twin == at or checkpoint.is_numbered)
            events = [*self._differences(now), *self._not_finite(now)]
            if is_in_line:
                events += self._judge.events(at, now.measures, self._steps_to(at))
            figures = self._figures(now.measures, has_change=is_in_line)
            if is_in_line:
                closing.pop_all()
                if self.before:
                    closing.enter_context(self.before.source)
                self.before, self._first = now, self._first or now.weights
        same_as, renamed = None if twin == at else twin, dict(self._renamed(now))
        return Reading(self._tracks[known:], figures, self._untold(events), same_as, renamed)

    def _renamed(self, now: _Opened) -> Iterator[tuple[int, Track]]:
        for key, (layer, weight) in now.weights.items():
            track = self._tracks[self._numbers[key]]
            own = track._replace(layer=layer.name or track.layer, path=weight.path)
            if own != track:
                yield self._numbers[key], own

    def _explained(self, at: int, error: Error) -> str:
        where = f" at {error.path}" if error.path else ""
        return f"{self._checkpoints[at].name} cannot be read{where}: {error.problem}"

    def _weights_of(self, source: Source) -> Named:
        if source.info().is_truncated:
            raise ReadError("the file is cut short")
        model = read_model(source)
        if model.missing:
            raise ReadError(f"it lacks {listed(model.missing, most=2)}")
        weights: Named = {}
        for layer in model.layers:
            for weight in layer.weights:
                if weight.problem:
                    raise ReadError(weight.problem, path=weight.path)
                is_own = weight.count and weight.type.is_real and not weight.counts_as
                if is_own and must_be_finite(weight, model.layout):
                    key = layer.name or weight.role, weight.role
                    weights[(key[0], weight.path) if key in weights else key] = layer, weight
        if not weights:
            raise ReadError("it holds no weights")
        # A run that is resumed in the same process has `dense_3` for `dense`.
        if weights.keys() != self._first.keys() and _outline(weights) == _outline(self._first):
            return dict(zip(self._first, weights.values(), strict=True))
        return weights

    def _measure(self, now: _Opened, before: _Opened | None) -> None:
        for key, (layer, weight) in now.weights.items():
            if key not in self._numbers:
                self._numbers[key] = len(self._tracks)
                is_statistic = weight.is_variance or weight.base_role.endswith("mean")
                is_statistic = is_statistic or weight.is_shadow
                self._tracks.append(Track(*key, weight.path, weight.count, is_statistic))
            earlier = None
            if before and key in before.weights and before.weights[key][1].shape == weight.shape:
                earlier = before.source, before.weights[key][1].path
            try:
                found = measure(now.source, weight, layer, earlier)
            except Error:
                # The fault may lie with the one before, which a live run can have deleted.
                found = measure(now.source, weight, layer, None)
            now.measures[self._numbers[key]] = found

    def _figures(
        self, measures: dict[int, Measure], *, has_change: bool = False
    ) -> records.Numbers:
        figures = np.full((len(self._tracks), records.SPREAD.stop), math.nan)
        for track, now in measures.items():
            figures[track, records.NORM], figures[track, records.SPREAD] = now.norm, now.spread
            if has_change and self.before and track in self.before.measures:
                figures[track, records.CHANGE] = now.change
                figures[track, records.NORM_BEFORE] = self.before.measures[track].norm
        return figures

    def _steps_to(self, at: int) -> float:
        step = self._checkpoints[at].step
        start = self._checkpoints[self.before.at].step if self.before else None
        if self._checkpoints[at].is_numbered and step is None:
            return 1
        return math.nan if step is None or start is None else step - start

    def _not_finite(self, now: _Opened) -> Iterator[Event]:
        for track, found in now.measures.items():
            layer, role = self._tracks[track][:2]
            if reason := not_finite(found, role):
                yield Event(now.at, "not-finite", reason, layer)

    def _differences(self, now: _Opened) -> Iterator[Event]:
        if self.before is None or _shapes(now.weights) == _shapes(self._first):
            return
        new, old = _shapes(now.weights), _shapes(self.before.weights)
        for key in {**old, **new}:
            layer, role = key
            if key not in new or key not in old:
                yield Event(now.at, "shape", f"{role} is {'new' if key in new else 'gone'}", layer)
            elif new[key] != old[key]:
                reason = f"{role} is {shape_text(new[key])}, and was {shape_text(old[key])}"
                yield Event(now.at, "shape", reason, layer)

    def _untold(self, events: list[Event]) -> list[Event]:
        untold = []
        for event in sorted(events, key=lambda event: _GRAVITY.index(event.kind)):
            if (event.layer, event.kind) not in self._told:
                self._told.add((event.layer, event.kind))
                untold.append(event)
        return untold


def _shapes(weights: Named) -> dict[tuple[str, str], tuple[int, ...]]:
    return {key: weight.shape for key, (_, weight) in weights.items()}


def _outline(weights: Named) -> list[object]:
    return [(weight.role, weight.shape) for _, weight in weights.values()]
