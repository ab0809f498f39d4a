"""Putting the bytes of a set of parts back in place, believing nothing that they say."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import xxhash

from h5studio.core import progress
from h5studio.core.errors import ReadError
from h5studio.files.blocks import BlockReader, BlockWriter, CheckedWriter, new_buffer
from h5studio.hdf5.parts import remainder
from h5studio.hdf5.parts.header import BODY_AT, Part, altered

_TABLE_ROWS = 1 << 14


def restore(parts: Sequence[Part], file: Path) -> None:
    """Write the original from all its parts, in order. It is right only if this returns."""
    with CheckedWriter(file) as out:
        original = _Original(out, parts[0].header.original_size)
        with closing(_Stream(parts, original)) as stream:
            try:
                while stream.has_more():
                    table, contents = remainder.unpack(stream.read)
                    ranges = original.claim(table)
                    if sum(length for _, length in ranges) != len(contents):
                        raise ValueError("a frame does not hold what it lists")
                    for offset, length in ranges:
                        original.write(contents[:length], offset)
                        contents = contents[length:]
            except ValueError as error:
                # Damage is the likely cause, and the checksum then says so.
                raise altered(stream.finish_part(), str(error)) from None
        if not original.is_tiled():
            raise ReadError(
                "the parts leave a gap or overlap in the original",
                file=parts[0].file,
                advice="Split the original again",
            )
    out.verify()


class _Original:
    """The output, and whether the ranges written so far cover it exactly once.

    Ranges of positive length tile a file if and only if their starts, with the file's end, are
    the same numbers as their ends, with zero. A randomly keyed sum compares the two lists in
    constant memory.
    """

    def __init__(self, out: BlockWriter, size: int) -> None:
        self._out, self._size = out, size
        self._key = int.from_bytes(os.urandom(8))
        self._balance = self._mix(size) - self._mix(0)
        self._unclaimed = size

    def _mix(self, position: int) -> int:
        return xxhash.xxh3_64_intdigest(position.to_bytes(8), self._key)

    def claim(self, table: bytes) -> list[list[int]]:
        ranges: list[list[int]] = np.frombuffer(table, "<u8").reshape(-1, 2).tolist()
        for offset, length in ranges:
            if not 0 < length <= min(self._unclaimed, self._size - offset):
                raise ValueError("it lists bytes outside the original")
            self._unclaimed -= length
            self._balance += self._mix(offset) - self._mix(offset + length)
        return ranges

    def write(self, block: memoryview, offset: int) -> None:
        self._out.write(block, offset)
        progress.advance(len(block))

    def is_tiled(self) -> bool:
        return self._balance == 0 == self._unclaimed


class _Body:
    """One part, read once from front to back while its checksum is taken."""

    def __init__(self, part: Part, buffer: memoryview) -> None:
        self.part = part
        self.source = BlockReader(part.file)
        self.position = BODY_AT
        self._buffer = buffer
        self._checksum = xxhash.xxh3_128()

    def blocks(self, length: int) -> Iterator[memoryview]:
        if length > self.part.size - self.position:
            raise ValueError("it lists more bytes than it holds")
        for block in self.source.blocks(self.position, length, self._buffer):
            self._checksum.update(block)
            self.position += len(block)
            yield block

    def skip(self, length: int) -> None:
        for _ in self.blocks(length):
            progress.advance(0)

    def verify(self) -> None:
        self.skip(self.part.size - self.position)
        if self._checksum.digest() != self.part.header.checksum:
            raise altered(self.part.file, "its checksum does not match")


class _Stream:
    """The remainder. Each part's tensors are restored on the way to its share."""

    def __init__(self, parts: Sequence[Part], original: _Original) -> None:
        self._waiting = iter(parts)
        self._original = original
        self._buffer = new_buffer()
        self._body: _Body | None = None
        self._left = 0

    def has_more(self) -> bool:
        while not self._left:
            if self._body:
                self.finish_part()
            part = next(self._waiting, None)
            if part is None:
                return False
            self.close()
            self._body = _Body(part, self._buffer)
            self._restore_tensors(self._body)
            self._left = part.header.remainder_length
        return True

    def read(self, length: int) -> bytes:
        found = bytearray()
        while len(found) < length:
            if not self.has_more():
                raise ValueError("its remainder ends too soon")
            assert self._body
            for block in self._body.blocks(min(self._left, length - len(found))):
                found += block
                self._left -= len(block)
        return bytes(found)

    def _restore_tensors(self, body: _Body) -> None:
        header = body.part.header
        body.skip(header.name_length + -header.name_length % 8)
        table_at = body.position
        body.skip(16 * header.range_count)
        for row in range(0, header.range_count, _TABLE_ROWS):
            rows = min(_TABLE_ROWS, header.range_count - row)
            for offset, length in self._original.claim(
                body.source.read(table_at + 16 * row, 16 * rows)
            ):
                for block in body.blocks(length):
                    self._original.write(block, offset)
                    offset += len(block)

    def finish_part(self) -> Path:
        """Check the current part to its end, and give its path."""
        assert self._body
        self._body.verify()
        return self._body.part.file

    def close(self) -> None:
        if self._body:
            self._body.source.close()
