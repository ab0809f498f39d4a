"""When a weight's course is no longer that of sound training."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from h5studio.analysis.runs.measuring import Measure
from h5studio.analysis.runs.records import Event, Track
from h5studio.core.text import counted

_LEAP = 10  # times the norm, or the recent pace
_SWELL = 1.4  # times the norm, where the pace leaps too
_DIVERGED = 1e3
_STOPPED = 1e-5  # of what a layer's pace once was beside the fastest layer's
# The least relative change that is surely no rounding, by the bytes of a value.
_MOVING = {1: math.inf, 2: 1e-2, 4: 1e-4, 8: 1e-4}


def not_finite(now: Measure, role: str) -> str:
    kinds = ((now.nan, "NaN value"), (now.inf, "infinite value"))
    found = [counted(count, noun) for count, noun in kinds if count]
    return f"{' and '.join(found)} in {role}" if found else ""


class Judge:
    """Is shown the checkpoints in order."""

    def __init__(self, tracks: Sequence[Track]) -> None:
        self._tracks = tracks
        self._first: dict[int, Measure] = {}
        self._last: dict[int, Measure] = {}
        self._paces: dict[int, list[float]] = defaultdict(list)
        self._fewest_still: dict[int, int] = {}
        self._best_shares: dict[str, float] = {}
        self._was_moving = False

    def events(self, at: int, measures: Mapping[int, Measure], steps: float) -> Iterator[Event]:
        """`steps` lie between this checkpoint and the one before."""
        learned = {
            track: now
            for track, now in measures.items()
            if now.weight.is_averageable and not self._tracks[track].is_statistic
        }
        for track, now in learned.items():
            layer, role = self._tracks[track][:2]
            if reason := self._blow_up(track, now, role, steps):
                yield Event(at, "blow-up", reason, layer)
            if reason := self._dying(track, now, role):
                yield Event(at, "dying", reason, layer)
            if math.isfinite(now.norm):
                self._first.setdefault(track, now)
                self._last[track] = now
        yield from self._stops(at, learned)

    def _blow_up(self, track: int, now: Measure, role: str, steps: float) -> str:
        is_kernel = now.weight.is_kernel
        if is_kernel and now.typical > _DIVERGED and track not in self._first:
            # A regression with one output has weights as large as its targets.
            is_column = now.weight.count == max(now.weight.shape)
            return "" if is_column else f"the values of {role} are already about ±{now.typical:.2g}"
        if (last := self._last.get(track)) is None:
            return ""
        # Biases and adapters start at zero, so growth says nothing until the values are large.
        large = 1 if is_kernel else 30
        first, paces, pace = self._first[track], self._paces[track], now.change / steps
        has_leapt = now.norm > _LEAP * last.norm and now.typical > large
        is_warming_up = len(paces) > 1 and paces[-1] > 1.5 * max(paces[:-1])
        is_surge = len(paces) > 1 and not is_warming_up and pace > _LEAP * max(paces[-2:])
        if pace > 0:
            paces.append(pace)
        if has_leapt or (is_kernel and is_surge and now.norm > _SWELL * last.norm > 0):
            return f"the norm of {role} leapt from {last.norm:.3g} to {now.norm:.3g}"
        if now.norm > _LEAP**2 * first.norm and now.typical > _LEAP * large:
            return f"the norm of {role} has grown from {first.norm:.3g} to {now.norm:.3g}"
        return ""

    def _dying(self, track: int, now: Measure, role: str) -> str:
        last = self._last.get(track)
        if not now.units or last is None or last.units != now.units:
            return ""
        if now.vanished - last.vanished >= max(2, now.units / 10):
            return f"the weights of {now.vanished:,} of {now.units:,} units in {role} went to zero"
        if not _is_moving(now):
            return ""
        # A unit that never fires gets no gradient. Sound networks have some, and gain a few more.
        fewest = self._fewest_still[track] = min(
            now.still, self._fewest_still.get(track, now.still)
        )
        if now.still - fewest >= max(3, now.units / 3):
            return f"{now.still:,} of {now.units:,} units in {role} no longer learn"
        return ""

    def _stops(self, at: int, learned: Mapping[int, Measure]) -> Iterator[Event]:
        layers: dict[str, list[Measure]] = defaultdict(list)
        for track, now in learned.items():
            layers[self._tracks[track].layer].append(now)
        paces = {name: _pace(own) for name, own in layers.items()}
        moving = {name for name, own in layers.items() if _is_moving(*own)}
        if self._was_moving and layers and all(pace == 0 for pace in paces.values()):
            yield Event(at, "stopped", "no weight has changed since the checkpoint before")
        self._was_moving = bool(moving)
        # As the learning rate runs out, all layers slow down together. That is no fault.
        if fastest := max((paces[name] for name in moving), default=0):
            for name, pace in paces.items():
                best = self._best_shares.get(name, 0)
                if pace / fastest < _STOPPED * best:
                    how = "all but stopped" if pace else "stopped"
                    reason = f"the weights {how} changing while other layers go on"
                    yield Event(at, "stopped", reason, name)
                elif name in moving:
                    self._best_shares[name] = max(best, pace / fastest)


def _pace(measures: Sequence[Measure]) -> float:
    """The change of some weights as a share of their norm."""
    norm = math.hypot(*(now.norm for now in measures))
    return math.hypot(*(now.change for now in measures)) / norm if norm else 0.0


def _is_moving(*measures: Measure) -> bool:
    return _pace(measures) > _MOVING.get(measures[0].weight.type.itemsize, math.inf)
