"""Making calls in a supervised child process. Each ends in a result, an error or `Cancelled`."""

import contextlib
import errno
import shutil
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Self, cast

from h5studio.core import progress
from h5studio.core.errors import CrashError, StoppedError, UnreportedError
from h5studio.core.options import Interface
from h5studio.core.progress import Status
from h5studio.files import processes
from h5studio.files.output import remove_leftovers, write_failure
from h5studio.workers.calls import Call, Result
from h5studio.workers.process import ChildProcess
from h5studio.workers.watchdog import Watchdog

_POLL_SECONDS = 0.25
# Trying again after a hang stops here, so that a command on a damaged file ends within 20 s.
_PATIENCE_SECONDS = 8.0
_DAMAGED = "The file is probably damaged here: get it again, or restore it from a backup"
_FULL_BELOW_BYTES = 1 << 16

Blamed = dict[tuple[str, str], CrashError]


class Cancelled(Exception):
    """The call was stopped, and its temporary files are gone."""


def _ignore(*_: Any) -> None:
    pass


class _Silence(progress.Listener):
    def notice(self, message: str) -> None:
        pass


class Observer(NamedTuple):
    status: Callable[[Status], None] = _ignore
    partial: Callable[[Any], None] = _ignore
    notice: Callable[[str], None] = _ignore
    restart: Callable[[], None] = _ignore  # partial results will now come again from the start
    fetched: Callable[[dict[str, int]], None] = _ignore  # more bytes, by URL
    allowed: frozenset[str] | None = None  # the URLs that may be read whole; None is all


class Worker:
    """One thread calls `run`; any thread may call `cancel` and `abandon`."""

    def __init__(
        self,
        *,
        interface: Interface = "command",
        background: bool = False,
        blamed: Blamed | None = None,
        child: ChildProcess | None = None,
    ) -> None:
        self.blamed: Blamed = {} if blamed is None else blamed
        self._interface, self._background = interface, background
        self._child = child
        self._lock = threading.Lock()
        self._cancelled = False
        self._forget_writes()

    def _forget_writes(self) -> None:
        self._committing = False
        self._temporaries: list[Path] = []
        self._undo: tuple[Path, Callable[[], bool]] | None = None

    def _start(self) -> ChildProcess:
        if self._child and not self._child.is_running:
            self.close()
        child = self._child or ChildProcess(self._interface, background=self._background)
        with self._lock:
            self._child = child
            if self._cancelled:
                child.kill()
        return child

    def run(
        self, call: Call[Result], observer: Observer | None = None, *, survive: bool = False
    ) -> Result:
        """With `survive`, a call that only reads is made again without an object that broke it."""
        observer = observer or Observer()
        first_crash: float | None = None
        while True:
            try:
                return self._attempt(call, observer)
            except CrashError as crash:
                first_crash = first_crash or time.monotonic()
                place = (crash.file or "", crash.path)
                if not survive or not crash.file or place in self.blamed:
                    raise
                self.blamed[place] = crash
                if time.monotonic() - first_crash > _PATIENCE_SECONDS:
                    raise
                observer.restart()

    def _attempt(self, call: Call[Result], observer: Observer) -> Result:
        child = self._start()
        child.shared_status.abandoned = False
        try:
            try:
                child.send((dict(self.blamed), observer.allowed))
                child.send(call)
                kind, value = self._follow(child, observer)
            except KeyboardInterrupt:
                if not self._committing:
                    raise
                kind, value = self._follow(child, observer)
        except BaseException:
            self.close()
            raise
        self._forget_writes()
        if kind == "abandoned":
            raise Cancelled
        if kind == "error":
            raise value
        return cast(Result, value)

    def _follow(self, child: ChildProcess, observer: Observer) -> tuple[str, Any]:
        watchdog = Watchdog(child.pid, child.shared_status)
        while True:
            try:
                message = child.receive(_POLL_SECONDS)
            except EOFError:
                raise self._failure(child, None) from None
            match message:
                case None:
                    if verdict := watchdog.verdict():
                        raise self._failure(child, verdict)
                case ("status", status):
                    observer.status(status)
                case ("partial", value):
                    observer.partial(value)
                case ("notice", text):
                    observer.notice(text)
                case ("fetched", counts):
                    observer.fetched(counts)
                case ("temporary", path):
                    self._temporaries.append(path)
                case ("undo", undo):
                    self._undo = undo
                case ("committing", _):
                    with self._lock:
                        self._committing = not self._cancelled
                    if self._committing:
                        child.send(None)
                case (kind, value):
                    return kind, value

    def _failure(self, child: ChildProcess, verdict: str | None) -> Exception:
        file, path = child.shared_status.place
        was_writing = bool(self._temporaries or self._undo)
        full = self._full_folder()
        status = self.close()
        if self._cancelled:
            return Cancelled()
        nothing = "Nothing was written. " * was_writing
        during = f" while it read {file}" if file else ""
        if verdict == "asleep":
            return StoppedError(
                f"the working process got no answer from the disk or the network{during}",
                advice=f"{nothing}Check that the file can be reached, and try again",
            )
        if not verdict and processes.was_ended_from_outside(status):
            return StoppedError(
                f"the system ended the working process{during}, perhaps for lack of memory",
                advice=f"{nothing}Close other programs and try again",
            )
        if full:
            # HDF5 can crash after a failed write.
            return write_failure(OSError(errno.ENOSPC, ""), full)
        problem = "HDF5 stopped responding while reading this"
        if not verdict:
            problem = f"HDF5 crashed while reading this (status {status})"
        return CrashError(problem, file=file or None, path=path, advice=nothing + _DAMAGED)

    def _full_folder(self) -> Path | None:
        for folder in {path.parent for path in self._temporaries}:
            with contextlib.suppress(OSError):
                if shutil.disk_usage(folder).free < _FULL_BELOW_BYTES:
                    return folder
        return None

    def cancel(self) -> bool:
        """Stop this call and all later ones. False if it is already putting its result in place."""
        with self._lock:
            if self._committing:
                return False
            self._cancelled = True
            if self._child:
                self._child.kill()
            return True

    def abandon(self) -> None:
        """Let the current call stop at its next progress report, keeping the process."""
        with self._lock:
            if self._child:
                self._child.shared_status.abandoned = True

    def close(self) -> int:
        """End the child and take back what it had half done. Gives its exit status."""
        with self._lock:
            child, self._child = self._child, None
        if child is None:
            return 0
        status, unread = child.finish()
        self._temporaries += [value for kind, value in unread if kind == "temporary"]
        undos = [self._undo, *(value for kind, value in unread if kind == "undo")]
        file, undo = undos[-1] or (None, lambda: True)
        try:
            with progress.listening(_Silence()):
                is_whole = not undo() and self._committing
        finally:
            remove_leftovers(self._temporaries)
            self._forget_writes()
        if is_whole:
            raise UnreportedError(
                "the working process was ended just as it finished, but everything was written",
                file=file,
                advice="There is no need to do it again",
            )
        return status

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
