"""What a scan of a run finds, and the same gathered by layer."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

SAMPLE = 8192  # a larger tensor's percentiles are estimated from about this many values
PERCENTILES = (0, 5, 25, 50, 75, 95, 100)
# The columns of `Reading.figures`. A figure that cannot be given is NaN.
NORM, CHANGE, NORM_BEFORE, SPREAD = 0, 1, 2, slice(3, 3 + len(PERCENTILES))
Numbers = NDArray[np.float64]


class Track(NamedTuple):
    """One weight, followed through the run."""

    layer: str
    role: str
    path: str
    size: int
    is_statistic: bool  # measured or averaged, and not learned


class Event(NamedTuple):
    checkpoint: int
    kind: str  # unreadable, shape, not-finite, blow-up, dying or stopped
    reason: str
    layer: str = ""

    @property
    def is_fault(self) -> bool:
        """The others can be meant, as when a layer is frozen."""
        return self.kind not in ("dying", "stopped")

    @property
    def text(self) -> str:
        return f"{self.layer}: {self.reason}" if self.layer else self.reason


@dataclass(frozen=True)
class Reading:
    """Of one checkpoint."""

    new_tracks: Sequence[Track]
    figures: Numbers  # a row for each track so far
    events: Sequence[Event]  # the gravest first; each kind is told once for a layer
    same_as: int | None = None  # an earlier checkpoint with the same weights
    renamed: Mapping[int, Track] = field(default_factory=dict)  # those that it calls otherwise


@dataclass
class Timeline:
    length: int
    tracks: list[Track] = field(default_factory=list)
    layers: dict[str, list[int]] = field(default_factory=dict)  # their tracks, in model order
    readings: list[Reading] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    _figures: Numbers = field(default_factory=lambda: np.empty((0, 0, SPREAD.stop)))

    @property
    def is_complete(self) -> bool:
        return len(self.readings) == self.length

    def add(self, reading: Reading) -> None:
        for track in reading.new_tracks:
            self.layers.setdefault(track.layer, []).append(len(self.tracks))
            self.tracks.append(track)
        if reading.new_tracks:
            known = self._figures
            self._figures = np.full((len(self.tracks), self.length, SPREAD.stop), np.nan)
            self._figures[: len(known), : known.shape[1]] = known
        if self.tracks:
            self._figures[:, len(self.readings)] = reading.figures
        is_as_before = self.readings and self.readings[-1].renamed == reading.renamed
        renamed = self.readings[-1].renamed if is_as_before else reading.renamed  # kept once
        self.readings.append(Reading((), np.empty(0), reading.events, reading.same_as, renamed))
        self.events += reading.events

    def renamed_in(self, checkpoint: int | None) -> Mapping[int, Track]:
        if checkpoint is None or checkpoint >= len(self.readings):
            return {}
        return self.readings[checkpoint].renamed

    def learned(self, tracks: Iterable[int]) -> list[int]:
        """Without moving statistics, unless there is nothing else."""
        given = list(tracks)
        return [at for at in given if not self.tracks[at].is_statistic] or given

    def norms(self, tracks: Sequence[int]) -> Numbers:
        return self._together(tracks, NORM)

    def changes(self, tracks: Sequence[int]) -> Numbers:
        """The norm of the difference from the checkpoint before, as a share of that one's norm."""
        change, before = self._together(tracks, CHANGE), self._together(tracks, NORM_BEFORE)
        with np.errstate(all="ignore"):
            return np.where(change == 0, 0.0, change / np.where(before > 0, before, np.nan))

    def spread(self, track: int) -> Numbers:
        """For each checkpoint, the percentiles of the finite values."""
        return self._figures[track, :, SPREAD]

    def _together(self, tracks: Sequence[int], column: int) -> Numbers:
        together: Numbers = np.hypot.reduce(self._figures[list(tracks), :, column], axis=0)
        return together
