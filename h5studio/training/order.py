"""The order of one epoch, as a function from position to row.

No order keeps a list of all rows, and none draws on a random generator, whose stream could change
with NumPy's version: each is computed from a key, wherever it is asked.
"""

import bisect
import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.int64]

_ROUNDS = 6


def epoch_key(seed: int, epoch: int) -> int:
    return int.from_bytes(hashlib.blake2b(f"{seed} {epoch}".encode(), digest_size=8).digest())


def _scramble(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's finaliser. It is one to one, so distinct values never tie."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def _keys(key: int, numbers: Rows) -> NDArray[np.uint64]:
    return _scramble(numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(key))


def permute(values: Rows, size: int, keys: NDArray[np.uint64], *, undo: bool = False) -> Rows:
    """Where each value goes in the permutation of `range(size)` chosen by its key.

    A Feistel network permutes a power of four; a value that lands outside goes through again.
    """
    bits = max(3, ((size - 1).bit_length() + 1) // 2)
    half, mask = np.uint64(bits), np.uint64((1 << bits) - 1)
    steps = [np.uint64(step << 56) for step in range(_ROUNDS)][:: -1 if undo else 1]
    result = values.astype(np.uint64)
    pending = np.arange(len(result))
    while len(pending):
        left, right, key = result[pending] >> half, result[pending] & mask, keys[pending]
        for step in steps:
            left, right = right, left ^ (_scramble((right + step) ^ key) & mask)
        result[pending] = (right << half) | left
        pending = pending[result[pending] >= size]
    return result.astype(np.int64)


class Stored:
    """Rows as they lie in the files. `phase` is how far into a span the first row falls."""

    def __init__(self, span_rows: int, phase: int) -> None:
        self._span_rows = span_rows
        self._phase = phase

    def rows(self, start: int, stop: int) -> Rows:
        """The rows at these positions."""
        return np.arange(start, stop, dtype=np.int64)

    def span(self, position: int) -> range:
        """The positions, around this one, whose rows are cheapest to read together."""
        start = position - (position + self._phase) % self._span_rows
        return range(max(0, start), start + self._span_rows)


class Exact(Stored):
    """Any row may come at any position."""

    def __init__(self, count: int, span_rows: int, key: int) -> None:
        super().__init__(span_rows, 0)
        self._count = count
        self._key = key

    def rows(self, start: int, stop: int) -> Rows:
        keys = np.full(stop - start, self._key, np.uint64)
        return permute(super().rows(start, stop), self._count, keys)


class Mixed:
    """Rows are cut into runs on the chunk grid, and shuffled within windows of many runs.

    The runs are dealt into `width` zones of neighbours, and a window takes one run at random
    from each zone. So every window samples the whole data evenly, even if it is sorted by class.
    """

    def __init__(
        self, lengths: Sequence[int], phases: Sequence[int], run_rows: int, width: int, key: int
    ) -> None:
        """Each file gives a number of rows, which begin `phase` rows into a run."""
        self._lengths = np.array(lengths, np.int64)
        self._phases = np.array(phases, np.int64) % run_rows
        self._run_rows = run_rows
        self._key = key
        runs = -(-(self._phases + self._lengths) // run_rows)
        self._first_rows = np.cumsum(self._lengths) - self._lengths
        self._first_runs = np.cumsum(runs) - runs
        self._windows = -(-int(runs.sum()) // width)
        self._full_zones, self._last_zone = divmod(int(runs.sum()), self._windows)

        # Only a file's first and last run can be short; they shift all later windows.
        ends = np.unique(np.concatenate([self._first_runs, self._first_runs + runs - 1]))
        starts, stops = self._bounds(ends)
        windows = self._deal(*np.divmod(ends, self._windows), undo=True)
        by_window = np.argsort(windows)
        self._short_windows = windows[by_window]
        self._shortfall = np.cumsum([0, *(run_rows - (stops - starts))[by_window]])

    def _deal(self, zones: Rows, places: Rows, *, undo: bool = False) -> Rows:
        """The place in each zone that goes to a window; with `undo`, the window of a place."""
        dealt = np.empty_like(places)
        is_full = zones < self._full_zones
        for chosen, size in ((is_full, self._windows), (~is_full, self._last_zone)):
            dealt[chosen] = permute(
                places[chosen], size, _keys(self._key, zones[chosen]), undo=undo
            )
        return dealt

    def _bounds(self, runs: Rows) -> tuple[Rows, Rows]:
        files = np.searchsorted(self._first_runs, runs, side="right") - 1
        starts = (runs - self._first_runs[files]) * self._run_rows - self._phases[files]
        stops = np.minimum(starts + self._run_rows, self._lengths[files])
        return np.maximum(starts, 0) + self._first_rows[files], stops + self._first_rows[files]

    def _start(self, window: int) -> int:
        runs = window * self._full_zones + min(window, self._last_zone)
        shortfall = self._shortfall[np.searchsorted(self._short_windows, window)]
        return runs * self._run_rows - int(shortfall)

    def _window_at(self, position: int) -> int:
        return bisect.bisect_right(range(self._windows), position, key=self._start) - 1

    def _window_rows(self, window: int) -> Rows:
        zones = np.arange(self._full_zones + (window < self._last_zone))
        runs = zones * self._windows + self._deal(zones, np.full_like(zones, window))
        starts, stops = self._bounds(runs)
        sizes = stops - starts
        rows: Rows = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
        return rows[np.argsort(_keys(~self._key % 2**64, rows))]

    def rows(self, start: int, stop: int) -> Rows:
        first, last = self._window_at(start), self._window_at(stop - 1)
        rows = np.concatenate([self._window_rows(window) for window in range(first, last + 1)])
        return rows[start - self._start(first) : stop - self._start(first)]

    def span(self, position: int) -> range:
        window = self._window_at(position)
        return range(self._start(window), self._start(window + 1))


Order = Stored | Mixed
