"""Putting the bytes of a set of parts back in place, believing nothing that they say."""

import os
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

import xxhash

from h5studio.core import progress
from h5studio.core.errors import ReadError
from h5studio.files.location import OpenSpan
from h5studio.files.new_file import BlockWriter, CheckedWriter
from h5studio.files.spans import Span, new_buffer
from h5studio.hdf5.parts.frames import unpack
from h5studio.hdf5.parts.header import BODY_AT, Part, altered

_TABLE_ROWS = 1 << 14


def restore(parts: Sequence[Part], file: Path) -> None:
    """Write the original from all its parts, in order. It is right only if this returns."""
    buffer, frames = new_buffer(), bytearray()  # a frame may go on in the next part
    with CheckedWriter(file) as out:
        original = _Original(out, parts[0].header.original_size)
        for part in parts:
            with OpenSpan(part.file) as span:
                body = _Body(part, span, buffer)
                try:
                    _copy_tensors(body, original)
                    _copy_remainder(body, original, frames)
                except ValueError as error:
                    body.verify()  # damage is the likely cause, and the checksum then says so
                    raise altered(part.file, str(error)) from None
                body.verify()
        if frames:
            raise altered(parts[-1].file, "its remainder ends too soon")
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

    def claim(self, table: bytes) -> list[tuple[int, int]]:
        ranges = list(struct.iter_unpack("<QQ", table))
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

    def __init__(self, part: Part, span: Span, buffer: memoryview) -> None:
        self.part, self.span = part, span
        self.position = BODY_AT
        self._buffer = buffer
        self._checksum = xxhash.xxh3_128()

    def blocks(self, length: int) -> Iterator[memoryview]:
        if length > self.part.size - self.position:
            raise ValueError("it lists more bytes than it holds")
        for block in self.span.views(self.position, length, self._buffer):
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


def _copy_tensors(body: _Body, original: _Original) -> None:
    header = body.part.header
    body.skip(header.ranges_at - BODY_AT + 16 * header.range_count)
    for row in range(0, header.range_count, _TABLE_ROWS):
        rows = min(_TABLE_ROWS, header.range_count - row)
        table = body.span.read(header.ranges_at + 16 * row, 16 * rows)
        for offset, length in original.claim(table):
            for block in body.blocks(length):
                original.write(block, offset)
                offset += len(block)


def _copy_remainder(body: _Body, original: _Original, frames: bytearray) -> None:
    for block in body.blocks(body.part.header.remainder_length):
        frames += block
        for table, contents in unpack(frames):
            ranges = original.claim(table)
            if sum(length for _, length in ranges) != len(contents):
                raise ValueError("a frame does not hold what it lists")
            for offset, length in ranges:
                original.write(contents[:length], offset)
                contents = contents[length:]
