"""Moving the raw bytes of large files in bounded blocks."""

import array
import io
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import xxhash

from h5studio.core import progress
from h5studio.core.errors import ReadError, reason
from h5studio.files import output
from h5studio.files.buffers import page_aligned

BLOCK = 1 << 20


def new_buffer() -> memoryview:
    return page_aligned(BLOCK).data


class BlockReader:
    """An input. Its failures are ReadErrors, so that they are never taken for a failed write."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self._position = threading.Lock()
        try:
            self._stream = io.FileIO(file)
        except OSError as error:
            raise ReadError(reason(error), file=file, advice="Check its permissions") from None

    def read_into(self, target: memoryview, offset: int) -> None:
        """Any thread may call this."""
        try:
            while target:
                count = self._read_some(target, offset)
                if not count:
                    raise ReadError("it ends too soon", file=self.file, advice="Copy it again")
                target, offset = target[count:], offset + count
        except OSError as error:
            raise ReadError(reason(error), file=self.file, advice="Check the disk") from None

    def _read_some(self, target: memoryview, offset: int) -> int | None:
        if hasattr(os, "preadv"):
            return os.preadv(self._stream.fileno(), [target], offset)
        with self._position:
            self._stream.seek(offset)
            return self._stream.readinto(target)

    def read(self, offset: int, length: int) -> bytes:
        target = bytearray(length)
        self.read_into(memoryview(target), offset)
        return bytes(target)

    def blocks(self, offset: int, length: int, buffer: memoryview) -> Iterator[memoryview]:
        """A range of the file. Each block is overwritten by the next."""
        for start in range(offset, offset + length, len(buffer)):
            block = buffer[: offset + length - start]
            self.read_into(block, start)
            yield block

    def close(self) -> None:
        self._stream.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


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


class CheckedWriter(BlockWriter):
    """A new file that is read back from the disk, for whoever will call it identical."""

    def __init__(self, file: Path) -> None:
        super().__init__(file)
        self._file = file
        self._checksum = xxhash.xxh3_128()
        self._starts, self._stops = array.array("q", [0]), array.array("q", [0])

    def write(self, block: bytes | memoryview, offset: int | None = None) -> None:
        if offset is not None and offset != self.position:
            self._starts.append(offset)
            self._stops.append(offset)
        super().write(block, offset)
        self._stops[-1] = self.position
        self._checksum.update(block)

    def verify(self) -> None:
        """Call it once the file is closed, with every byte written just once."""
        size, found, buffer = max(self._stops), xxhash.xxh3_128(), new_buffer()
        progress.begin("Reading it back", size)
        output.sync(self._file)
        output.require_size(self._file, size)
        with open(self._file, "rb") as stream:
            for start, stop in zip(self._starts, self._stops, strict=True):
                stream.seek(start)
                for at in range(start, stop, BLOCK):
                    count = stream.readinto(buffer[: stop - at])
                    found.update(buffer[:count])
                    progress.advance(count)
        if found.digest() != self._checksum.digest():
            raise OSError("the disk gives back other bytes than were written")
