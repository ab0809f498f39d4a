"""Writing the bytes of a new file, and reading them back to be sure of them."""

import array
import io
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Self

import xxhash

from h5studio.core import progress
from h5studio.files import output
from h5studio.files.spans import new_buffer

_BATCH_BYTES = 64 << 20


class BlockWriter:
    """A new file, written mostly in order."""

    def __init__(self, file: Path) -> None:
        self._stream = io.BufferedWriter(io.FileIO(file, "x"), 1 << 16)
        self.position = 0

    def write(self, block: bytes | memoryview, offset: int | None = None) -> None:
        if offset is not None and offset != self.position:
            self.position = self._stream.seek(offset)
        self._stream.write(block)
        self.position += len(block)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stream.close()


class _Batch:
    """Blocks that were written one after another: where they went, and their checksum."""

    def __init__(self) -> None:
        self.size = 0
        self._checksum = xxhash.xxh3_128()
        self._starts, self._stops = array.array("q"), array.array("q")

    def add(self, block: bytes | memoryview, stop: int) -> None:
        if not self._stops or self._stops[-1] != stop - len(block):
            self._starts.append(stop - len(block))
            self._stops.append(stop)
        self._stops[-1] = stop
        self.size += len(block)
        self._checksum.update(block)

    def compare(
        self, stream: io.BufferedReader, advance: Callable[[int], None] = lambda _: None
    ) -> None:
        found, buffer = xxhash.xxh3_128(), new_buffer()
        for start, stop in zip(self._starts, self._stops, strict=True):
            stream.seek(start)
            for at in range(start, stop, len(buffer)):
                count = stream.readinto(buffer[: stop - at])
                found.update(buffer[:count])
                advance(count)
        if found.digest() != self._checksum.digest():
            raise OSError("the disk gives back other bytes than were written")


class CheckedWriter(BlockWriter):
    """A new file that is read back from the disk, for whoever will call it identical.

    Each byte is read after it was synced. A thread does so for one batch as the next is written.
    """

    def __init__(self, file: Path) -> None:
        super().__init__(file)
        self._file = file
        self._size = 0
        self._batch = _Batch()
        self._follower = ThreadPoolExecutor(1, "h5studio-reads")
        self._followed: list[tuple[Future[None], int]] = []

    def write(self, block: bytes | memoryview, offset: int | None = None) -> None:
        # Elsewhere the bytes stay in memory, and are quick to read at the end.
        if self._batch.size >= _BATCH_BYTES and hasattr(os, "posix_fadvise"):
            self._stream.flush()
            full, self._batch = self._batch, _Batch()
            self._followed.append((self._follower.submit(self._follow, full), full.size))
        super().write(block, offset)
        self._size = max(self._size, self.position)
        self._batch.add(block, self.position)

    def _follow(self, batch: _Batch) -> None:
        with open(self._file, "rb") as stream:
            os.fdatasync(stream.fileno())
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            batch.compare(stream)

    def __exit__(self, *failure: object) -> None:
        if failure[0]:
            self._follower.shutdown(cancel_futures=True)
        super().__exit__()

    def verify(self) -> None:
        """Call it once the file is closed, with every byte written just once."""
        progress.begin("Reading it back", self._size)
        try:
            output.sync(self._file)
            with open(self._file, "rb") as stream:
                output.require_size(self._file, self._size)
                self._batch.compare(stream, progress.advance)
            for comparison, size in self._followed:
                comparison.result()
                progress.advance(size)
        finally:
            self._follower.shutdown(cancel_futures=True)
