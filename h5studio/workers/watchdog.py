"""Telling a hang from slow work."""

import time
from typing import Literal, NamedTuple

from h5studio.files import processes
from h5studio.workers.shared_status import SharedStatus

# Counting processor time keeps a busy computer from making slow work look hung.
SPINNING_SECONDS = 5.0
# Longer than a disk takes to spin up, or a network to come back.
SLEEPING_SECONDS = 120.0
_SLOWEST_FILTER_BYTES_A_SECOND = 500_000
_IDLE_SHARE = 0.02
# Decoding a huge chunk shows only as memory being filled. No chunk needs more than the limit.
_GROWTH_STEP = 8 << 20
_GROWTH_LIMIT = 10 << 30
_LOOK_EVERY = 0.5


class _Reading(NamedTuple):
    processor: float
    transferred: int
    resident: int
    is_held_up: bool  # by the disk, or by whoever suspended it
    wants_processor: bool


class Watchdog:
    """A child hangs when it has no heartbeat, moves no data and fills no memory."""

    def __init__(self, pid: int, shared_status: SharedStatus) -> None:
        self._pid = pid
        self._shared_status = shared_status
        self._beats = shared_status.beats
        self._looked = time.monotonic()
        self._baseline: _Reading | None = None
        self._asleep = 0.0

    def verdict(self) -> Literal["spinning", "asleep"] | None:
        now = time.monotonic()
        if now - self._looked < _LOOK_EVERY:
            return None
        # A long gap means that this process was suspended too.
        gap, self._looked = min(now - self._looked, 2 * _LOOK_EVERY), now
        if self._shared_status.beats != self._beats:
            self._beats, self._baseline = self._shared_status.beats, None
            return None
        reading, baseline = self._read(), self._baseline
        if reading is None or baseline is None or _has_advanced(baseline, reading):
            self._baseline, self._asleep = reading, 0.0
            return None
        spun = reading.processor - baseline.processor
        if spun >= max(
            SPINNING_SECONDS, self._shared_status.chunk_bytes / _SLOWEST_FILTER_BYTES_A_SECOND
        ):
            return "spinning"
        self._asleep += 0 if reading.wants_processor else gap
        is_idle = spun <= _IDLE_SHARE * self._asleep
        return "asleep" if self._asleep >= SLEEPING_SECONDS and is_idle else None

    def _read(self) -> _Reading | None:
        import psutil

        try:
            process = psutil.Process(self._pid)
            try:
                counters = process.io_counters()
                transferred = counters.read_count + counters.write_count
            except (AttributeError, ValueError, RuntimeError, OSError, psutil.AccessDenied):
                transferred = 0
            status = process.status()
            return _Reading(
                sum(process.cpu_times()[:2]),
                transferred,
                process.memory_info().rss,
                status in (psutil.STATUS_DISK_SLEEP, psutil.STATUS_STOPPED),
                processes.SHOWS_WHO_WAITS and status == psutil.STATUS_RUNNING,
            )
        except psutil.Error:
            return None


def _has_advanced(before: _Reading, after: _Reading) -> bool:
    return (
        after.is_held_up
        or after.transferred != before.transferred
        or before.resident + _GROWTH_STEP < after.resident < _GROWTH_LIMIT
    )
