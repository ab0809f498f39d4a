"""Moving the raw bytes of large files in bounded blocks."""

import io
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from h5studio.core.errors import ReadError, reason
from h5studio.files.buffers import new_buffer as new_buffer
from h5studio.files.new_file import BlockWriter as BlockWriter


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
