"""Starting, feeding and ending one child process."""

import contextlib
import os
import queue
import subprocess
import sys
import threading
from io import RawIOBase
from typing import Any, cast

from h5studio.core.errors import StoppedError, reason
from h5studio.core.options import Interface
from h5studio.files import processes
from h5studio.workers import channel
from h5studio.workers.shared_status import SharedStatus

# A full inbox blocks the child, so results cannot pile up in front of a slow consumer.
_INBOX_SIZE = 16


def _command() -> tuple[list[str], dict[str, str]]:
    environment = dict(os.environ)
    if getattr(sys, "frozen", False):
        return [sys.executable, "--worker"], environment
    # -P keeps the working folder, which may hold anyone's files, off the import path.
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
    python = processes.python_to_start(environment)
    return [python, "-P", "-m", "h5studio", "--worker"], environment


def start_reader() -> "ChildProcess":
    """It can be started before anything else is imported, and handed to a `Reader` later."""
    return ChildProcess("window", "hdf5.reading.source", "analysis.listing", "workers.open_sources")


def start_operation(name: str) -> "ChildProcess | None":
    """It loads the operation while the command is parsed. A `Worker` reports a failure to start."""
    preload = [] if name == "average" else [f"ops.{name}"]  # aligning folds needs BLAS's threads
    try:
        return ChildProcess("command", *preload)
    except StoppedError:
        return None


class ChildProcess:
    """On Linux it dies with the thread that made it, so make it in the thread that uses it."""

    def __init__(self, interface: Interface, *preload: str, background: bool = False) -> None:
        """The child imports the `preload` modules of this package while it waits for a call."""
        self.shared_status = SharedStatus.create()
        command, environment = _command()
        if preload:
            # Such a child does no algebra, and idle BLAS threads spin while its parent starts.
            environment["OPENBLAS_NUM_THREADS"] = "1"
        try:
            self._process = subprocess.Popen(
                [*command, self.shared_status.key, interface, *preload],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=None if os.environ.get("H5STUDIO_DEBUG") else subprocess.DEVNULL,
                pass_fds=self.shared_status.descriptors,
                env=environment,
                creationflags=processes.start_flags(background=background),
            )
        except OSError as error:
            self.shared_status.close()
            raise StoppedError(
                f"the working process could not be started ({reason(error)})",
                advice="Close other programs and try again",
            ) from error
        self.pid = self._process.pid
        processes.adopt(self.pid, background=background)
        self._requests = cast(RawIOBase, self._process.stdin)
        self._answers = cast(RawIOBase, self._process.stdout)
        processes.widen_pipe(self._answers.fileno())
        self._inbox: queue.Queue[channel.Frames | None] = queue.Queue(_INBOX_SIZE)
        self._ended = False
        threading.Thread(target=self._pump, name="h5studio-pump", daemon=True).start()

    def _pump(self) -> None:
        with contextlib.suppress(EOFError, OSError), self._answers:
            while True:
                self._inbox.put(channel.receive(self._answers))
        self._inbox.put(None)

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def send(self, message: Any) -> None:
        frames = channel.pack(message)
        # A dead child shows as the end of its answers.
        with contextlib.suppress(OSError):
            channel.send(self._requests, frames)

    def receive(self, timeout: float | None) -> tuple[str, Any] | None:
        """The next message, or None after the timeout. Raises `EOFError` once the child is gone."""
        try:
            frames = None if self._ended else self._inbox.get(timeout=timeout)
        except queue.Empty:
            return None
        if frames is None:
            self._ended = True
            raise EOFError
        return cast(tuple[str, Any], channel.unpack(frames))

    def kill(self) -> None:
        # Windows refuses to end a process that is already ending.
        with contextlib.suppress(PermissionError):
            self._process.kill()

    def finish(self) -> tuple[int, list[tuple[str, Any]]]:
        """End the child. Gives its exit status and the messages that it had still sent."""
        self.kill()
        unread = []
        with contextlib.suppress(EOFError):
            while message := self.receive(None):
                unread.append(message)
        self._requests.close()
        self.shared_status.close()
        return self._process.wait(), unread
