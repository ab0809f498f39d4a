"""Writing the bytes of a new file, and reading them back to be sure of them."""

import array
import io
from pathlib import Path
from typing import Self

import xxhash

from h5studio.core import progress
from h5studio.files import output
from h5studio.files.buffers import new_buffer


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
                for at in range(start, stop, len(buffer)):
                    count = stream.readinto(buffer[: stop - at])
                    found.update(buffer[:count])
                    progress.advance(count)
        if found.digest() != self._checksum.digest():
            raise OSError("the disk gives back other bytes than were written")
