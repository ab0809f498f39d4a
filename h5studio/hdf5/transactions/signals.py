"""Putting off Python's signal handlers while HDF5 writes through a file object."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

# Those by which people, timers and cluster schedulers end a job.
_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGALRM", "SIGUSR1", "SIGUSR2", "SIGBREAK")
_SIGNALS = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]


@contextlib.contextmanager
def signals_held() -> Iterator[None]:
    """A handler would run inside the file object, where its exception fails HDF5's write."""
    handlers: dict[int, Callable[[int, FrameType | None], Any]] = {}
    arrived: dict[int, FrameType | None] = {}
    is_main = threading.current_thread() is threading.main_thread()
    try:
        with contextlib.ExitStack() as restoring:
            for number in _SIGNALS if is_main else ():
                if callable(handler := signal.getsignal(number)):
                    handlers[number] = handler
                    restoring.callback(signal.signal, number, handler)
                    signal.signal(number, arrived.__setitem__)
            yield
    finally:
        for number, frame in arrived.items():
            handlers[number](number, frame)
