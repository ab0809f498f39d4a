"""A file read and written by position, with calls that every system has."""

import contextlib
import errno
import io
import itertools
import os
import sys
import threading
import time
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from h5studio.core.errors import LOCK_VIOLATION, SHARING_VIOLATION, is_in_use

if sys.platform == "win32":
    from h5studio.files import win32
else:
    import fcntl

Bytes = bytes | bytearray | memoryview
# Whether a file that is open anywhere cannot be replaced.
OPEN_FILES_ARE_PINNED = sys.platform == "win32"
NOT_IN_NAMES = frozenset('<>:"|?*' if sys.platform == "win32" else "")
# Long enough for a virus scanner, or our own reader, to let go of a file.
PATIENCE_SECONDS = 5.0
_opened: "weakref.WeakValueDictionary[int, RawFile]" = weakref.WeakValueDictionary()


class RawFile:
    def __init__(self, path: Path, flags: int = os.O_RDWR, mode: int = 0o666) -> None:
        self.path = path
        self._position = threading.Lock()
        if sys.platform == "win32":
            self.descriptor = win32.open_file(path, flags)
        else:
            self.descriptor = os.open(path, flags, mode)
        try:
            self._reader = io.FileIO(self.descriptor, "r")
        except OSError:
            os.close(self.descriptor)
            raise
        _opened[id(self)] = self

    @classmethod
    def create(cls, path: Path, mode: int = 0o666) -> "RawFile":
        return cls(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)

    @property
    def closed(self) -> bool:
        return self._reader.closed

    def state(self) -> os.stat_result:
        return os.fstat(self.descriptor)

    def lasting_name(self) -> Path | None:
        """A path that leads to it while it is open, even once it is deleted or replaced."""
        name = Path(f"/proc/{os.getpid()}/fd/{self.descriptor}")
        return name if sys.platform == "linux" else None

    def read_into(self, offset: int, buffer: memoryview) -> int:
        """Fill the buffer, or as much of it as the file reaches. Any thread may call this."""
        done = 0
        while done < len(buffer) and (count := self._read_once(offset + done, buffer[done:])):
            done += count
        return done

    def read_runs(self, offsets: Iterable[int], length: int, out: memoryview) -> bool:
        """Fill `out` with `length` bytes from each offset. False if the file ends too soon."""
        for offset, at in zip(offsets, itertools.count(0, length)):
            run = out[at : at + length]
            if self._read_once(offset, run) != length and self.read_into(offset, run) < length:
                return False
        return True

    def _read_once(self, offset: int, buffer: memoryview) -> int | None:
        if hasattr(os, "preadv"):
            return os.preadv(self._reader.fileno(), [buffer], offset)
        with self._position:
            self._reader.seek(offset)
            try:
                return self._reader.readinto(buffer)
            except PermissionError:
                # It was opened for reading, so only a lock, such as HDF5's, can be in the way.
                raise _in_use(self.path, LOCK_VIOLATION) from None

    def read(self, offset: int, size: int) -> bytearray:
        buffer = bytearray(size)
        with memoryview(buffer) as view:
            count = self.read_into(offset, view)
        return buffer if count == size else buffer[:count]

    def write(self, offset: int, data: Bytes) -> None:
        self._reader.seek(offset)
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(self.descriptor, rest) :]

    def resize(self, size: int) -> None:
        os.ftruncate(self.descriptor, size)

    def sync(self) -> None:
        sync_descriptor(self.descriptor)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._reader.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def held_open() -> set[Path]:
    return {raw.path for ref in _opened.valuerefs() if (raw := ref()) and not raw.closed}


def sync_descriptor(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform != "win32" and hasattr(fcntl, "F_FULLFSYNC"):
        # On macOS, fsync stops at the drive's cache. Not every file system offers more.
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        except OSError as error:
            if error.errno in (errno.EIO, errno.ENOSPC):
                raise


def replace(source: Path, target: Path) -> None:
    """`os.replace`. On Windows it waits a little for whoever has either file open."""
    if sys.platform == "win32":
        _replace_when_free(source, target)
    else:
        os.replace(source, target)


def _replace_when_free(source: Path, target: Path) -> None:
    deadline, before, is_explained = time.monotonic() + PATIENCE_SECONDS, _version(target), True
    while True:
        try:
            os.replace(source, target)
            return
        except PermissionError as error:
            # An open target gives the same code as a forbidden one, and may be closed by now.
            was_explained = is_explained
            is_explained = is_in_use(error) or (
                sys.platform == "win32" and win32.is_open_anywhere(target)
            )
            if not (is_explained or was_explained):
                raise
        time.sleep(0.05)
        # What was written to it during the wait must not be lost.
        if time.monotonic() > deadline or _version(target) != before:
            raise _in_use(target, SHARING_VIOLATION)


def _in_use(path: Path, code: int) -> OSError:
    error = PermissionError(errno.EACCES, "another program is using it", os.fspath(path))
    setattr(error, "winerror", code)  # noqa: B010  (only Windows declares it)
    return error


def _version(path: Path) -> tuple[int, int, int] | None:
    with contextlib.suppress(OSError):
        state = path.stat()
        return state.st_ino, state.st_size, state.st_mtime_ns
    return None
