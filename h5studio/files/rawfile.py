"""A file read and written by position, with calls that every system has."""

import contextlib
import io
import itertools
import os
import sys
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Self

if sys.platform != "win32":
    import fcntl

Bytes = bytes | bytearray | memoryview


class RawFile:
    def __init__(self, path: Path, flags: int = os.O_RDWR, mode: int = 0o666) -> None:
        self.path = path
        self._position = threading.Lock()
        # In its default text mode, Windows cuts off a last byte of 0x1A.
        self.descriptor = os.open(path, flags | getattr(os, "O_BINARY", 0), mode)
        try:
            self._reader = io.FileIO(self.descriptor, "r")
        except OSError:
            os.close(self.descriptor)
            raise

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
            return self._reader.readinto(buffer)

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
        os.fsync(self.descriptor)
        if sys.platform != "win32" and hasattr(fcntl, "F_FULLFSYNC"):
            # On macOS, fsync stops at the drive's cache. Not every file system offers more.
            with contextlib.suppress(OSError):
                fcntl.fcntl(self.descriptor, fcntl.F_FULLFSYNC)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._reader.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
