"""How work reports on itself.

Work is an ordinary function that calls the functions here between bounded blocks. Whoever runs it
installs a `Listener`; without one only notices are heard. Report from the thread that was called.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from h5studio.core.errors import ResultWarning
from h5studio.core.sizes import format_duration, format_size

BYTES = "bytes"


@dataclass(frozen=True, slots=True)
class Status:
    """How far the current stage has come."""

    label: str
    done: int = 0
    total: int | None = None
    unit: str = BYTES
    seconds: float = 0.0

    @property
    def fraction(self) -> float | None:
        return min(1.0, self.done / self.total) if self.total else None

    @property
    def rate(self) -> float | None:
        return self.done / self.seconds if self.done and self.seconds > 0.2 else None

    @property
    def seconds_left(self) -> float | None:
        if self.rate is None or self.total is None:
            return None
        return max(0, self.total - self.done) / self.rate

    @property
    def pace(self) -> str:
        """`61%  480 MB/s  4 s left`, as far as these are known."""
        words = [] if self.fraction is None else [f"{int(self.fraction * 100)}%"]
        if self.rate is not None:
            is_bytes = self.unit == BYTES
            amount = format_size(self.rate) if is_bytes else f"{self.rate:,.0f} {self.unit}"
            words.append(f"{amount}/s")
        if self.seconds_left:
            words.append(f"{format_duration(self.seconds_left)} left")
        return "   ".join(words)


class Listener:
    """Turns notices into warnings and ignores the rest. An override that raises ends the work."""

    def begin(self, label: str, total: int | None, unit: str) -> None:
        pass

    def advance(self, amount: int) -> None:
        pass

    def working_on(self, file: Path | str, path: str) -> None:
        pass

    def partial(self, value: object) -> None:
        pass

    def notice(self, message: str) -> None:
        warnings.warn(message, ResultWarning, stacklevel=3)

    def temporary(self, path: Path) -> None:
        pass

    def if_killed(self, file: Path, undo: Callable[[], bool]) -> None:
        pass

    def filtering(self, chunk_bytes: int) -> None:
        pass

    def committing(self) -> None:
        pass


_DEFAULT = Listener()
_listener: ContextVar[Listener] = ContextVar("listener", default=_DEFAULT)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def begin(label: str, total: int | None = None, unit: str = BYTES) -> None:
    """Start a stage, such as `Writing 12 parts`."""
    _listener.get().begin(label, total, unit)


def advance(amount: int = 1) -> None:
    """Count work done. Also proves, from inside a long HDF5 iteration, that nothing hangs."""
    _listener.get().advance(amount)


def working_on(file: Path | str, path: str = "") -> None:
    """Name what is about to be read, so that a crash or hang in HDF5 is blamed on it.

    Raises `CrashError` for an object that has been blamed before.
    """
    _listener.get().working_on(file, path)


def partial(value: object) -> None:
    """Hand out an early result, such as an estimate or a batch of search hits."""
    _listener.get().partial(value)


def notice(message: str) -> None:
    """Tell the user something beside the result, such as that a save was rolled back."""
    _listener.get().notice(message)


def temporary(path: Path) -> None:
    """Name a file, before creating it, that must go if this process is killed."""
    _listener.get().temporary(path)


def if_killed(file: Path, undo: Callable[[], bool]) -> None:
    """Name what another process must call to take back a change to `file`, if this one is killed.

    It gives False if it found nothing to take back: after `committing`, the change is then whole.
    """
    _listener.get().if_killed(file, undo)


def filtering(chunk_bytes: int) -> None:
    """Say that chunks this large will pass through a filter, which is silent while it works."""
    _listener.get().filtering(chunk_bytes)


def committing() -> None:
    """Pass the point of no return: once this returns, Cancel no longer stops the work."""
    _listener.get().committing()
