"""Sending a growing file to the disk while it is written, so that syncing it is quick."""

import contextlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path

_PERIOD_SECONDS = 0.02
_STEP_BYTES = 4 << 20


class WriteBehind:
    """From a thread, so that the writer neither knows of it nor waits for it."""

    def __init__(self) -> None:
        # The system reports a failed write only to the first who syncs, which may be this thread.
        self.failure: OSError | None = None
        self._files: list[Path] = []
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="h5studio-writes", daemon=True)

    def follow(self, file: Path) -> None:
        """`file` is written next, and those before it are complete."""
        self._files.append(file)
        if len(self._files) == 1 and hasattr(os, "posix_fadvise"):
            self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        if self._thread.ident:
            self._thread.join()

    def _run(self) -> None:
        current, sent = 0, 0
        try:
            while not self._stopped.wait(_PERIOD_SECONDS):
                while current < len(self._files) - 1 and not self._stopped.is_set():
                    _send(self._files[current], unless_under=sent + _STEP_BYTES // 4)
                    current, sent = current + 1, 0
                sent = _send(self._files[current], unless_under=sent + _STEP_BYTES) or sent
        except OSError as error:
            self.failure = error


@contextlib.contextmanager
def written_behind(file: Path) -> Iterator[None]:
    behind = WriteBehind()
    behind.follow(file)
    try:
        yield
    finally:
        behind.stop()
    if behind.failure:
        raise behind.failure


def _send(file: Path, *, unless_under: int) -> int:
    """Write a file out, and give the room that it takes; 0 if that is too little yet."""
    try:
        descriptor = os.open(file, os.O_RDONLY)
    except OSError:
        return 0
    try:
        # Not its length, which can run ahead of what has been written.
        size = os.fstat(descriptor).st_blocks * 512
        if size < unless_under:
            return 0
        os.fdatasync(descriptor)
        # Using these pages again is quicker than taking fresh ones, and evicts nobody's cache.
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        return size
    finally:
        os.close(descriptor)
