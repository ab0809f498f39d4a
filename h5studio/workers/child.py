"""The child process: makes the calls it is sent, and reports on them."""

import contextlib
import gc
import importlib
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from io import FileIO
from pathlib import Path
from typing import Any, cast

from h5studio.core import options, progress
from h5studio.core.errors import CrashError, Error, RefusedError, UnexpectedError, reason
from h5studio.files import processes
from h5studio.files.traffic import traffic
from h5studio.workers import channel
from h5studio.workers.shared_status import SharedStatus

_REPORT_EVERY = 0.1
_BEAT_EVERY = 0.5


class _Abandoned(BaseException):
    """Nobody wants the answer any more."""


class _Relay(progress.Listener):
    def __init__(self, inbox: FileIO, outbox: FileIO, shared_status: SharedStatus) -> None:
        self._inbox, self._outbox, self._shared_status = inbox, outbox, shared_status
        self.blamed: dict[tuple[str, str], CrashError] = {}
        self._stage: tuple[str, int | None, str] | None = None
        self._done = 0
        self._began = self._reported = self._counted = 0.0

    def reset(
        self, blamed: dict[tuple[str, str], CrashError], allowed: frozenset[str] | None
    ) -> None:
        traffic.restart(allowed)
        self.blamed, self._stage = blamed, None
        self._shared_status.place, self._shared_status.chunk_bytes = ("", ""), 0

    def send(self, kind: str, value: Any) -> None:
        channel.send(self._outbox, channel.pack((kind, value)))

    def report_traffic(self) -> None:
        self._counted = time.monotonic()
        if counts := traffic.report():
            self.send("fetched", counts)

    def begin(self, label: str, total: int | None, unit: str) -> None:
        traffic.announced = (total or 0) if unit == progress.BYTES else 0
        self._stage, self._done, self._began = (label, total, unit), 0, time.monotonic()
        self._reported = 0.0
        self.advance(0)

    def advance(self, amount: int) -> None:
        self._done += int(amount)
        self._shared_status.beat()
        if self._shared_status.abandoned:
            raise _Abandoned
        now = time.monotonic()
        if now - self._counted >= _REPORT_EVERY:
            self.report_traffic()
        if self._stage and now - self._reported >= _REPORT_EVERY:
            self._reported = now
            label, total, unit = self._stage
            self.send("status", progress.Status(label, self._done, total, unit, now - self._began))

    def working_on(self, file: Path | str, path: str) -> None:
        place = (os.fspath(file), path)
        if place in self.blamed:
            raise self.blamed[place].with_traceback(None)
        self._shared_status.place = place
        self._shared_status.beat()

    def partial(self, value: object) -> None:
        self.send("partial", value)

    def notice(self, message: str) -> None:
        self.send("notice", message)

    def temporary(self, path: Path) -> None:
        self.send("temporary", path)

    def if_killed(self, file: Path, undo: Callable[[], bool]) -> None:
        self.send("undo", (file, undo))

    def filtering(self, chunk_bytes: int) -> None:
        self._shared_status.chunk_bytes = max(self._shared_status.chunk_bytes, chunk_bytes)

    def committing(self) -> None:
        self.send("committing", None)
        # The parent either answers, and then leaves us alone, or kills us.
        channel.receive(self._inbox)


def serve(status_key: str, interface: str, *preload: str) -> None:
    options.speak_for(cast(options.Interface, interface))
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    inbox, outbox = FileIO(os.dup(0), "rb"), FileIO(os.dup(1), "wb")
    # Filter plug-ins print to standard output, which would corrupt the channel.
    os.dup2(2, 1)
    shared_status = SharedStatus(status_key)
    processes.die_with_parent()  # where it cannot, `_keep_beating` does it
    threading.Thread(target=_keep_beating, args=(shared_status, os.getppid()), daemon=True).start()
    # A failure comes again with the first call that needs the module, and is then reported.
    with contextlib.suppress(Exception):
        import_ahead(*preload)
    relay = _Relay(inbox, outbox, shared_status)
    with contextlib.suppress(EOFError, BrokenPipeError), progress.listening(relay):
        while True:
            relay.reset(*channel.unpack(channel.receive(inbox)))
            answer = _answer(channel.receive(inbox), shared_status)
            relay.report_traffic()
            channel.send(outbox, answer)
            del answer
            if open_sources := sys.modules.get("h5studio.workers.open_sources"):
                open_sources.trim()
    # Closing a damaged file can hang or crash, and there is nothing left to flush.
    os._exit(0)


def import_ahead(*modules: str) -> None:
    """Import modules of this package before the first question that needs them."""
    # Imports make many objects and no garbage, so collecting meanwhile only costs time.
    gc.disable()
    try:
        for module in modules:
            importlib.import_module(f"h5studio.{module}")
    finally:
        gc.freeze()
        gc.enable()


def _answer(request: channel.Frames, shared_status: SharedStatus) -> channel.Frames:
    try:
        return channel.pack(("result", channel.unpack(request)()))
    except _Abandoned:
        return channel.pack(("abandoned", None))
    except Error as error:
        return channel.pack(("error", error))
    except Exception as error:
        return channel.pack(("error", _explain(error, *shared_status.place)))


def _explain(error: Exception, file: str, path: str) -> Error:
    if isinstance(error, MemoryError):
        return RefusedError(
            "there is not enough memory for this",
            file=file or None,
            path=path,
            advice="Close other programs, or choose a smaller part of the data",
        )
    fault = UnexpectedError(
        f"an unexpected {type(error).__name__} stopped the work ({reason(error)})",
        file=file or None,
        path=path,
        advice="If other programs can read the file, please report this",
    )
    fault.details = "".join(traceback.format_exception(error))
    return fault


def _keep_beating(shared_status: SharedStatus, parent: int) -> None:
    while processes.is_parent_alive(parent):
        # This call waits for h5py's lock, so the beat stops while one HDF5 call goes on and on.
        if version := getattr(sys.modules.get("h5py.h5"), "get_libversion", None):
            version()
        shared_status.beat()
        time.sleep(_BEAT_EVERY)
    os._exit(1)
