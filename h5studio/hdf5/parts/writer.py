"""Writing a set of parts."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import xxhash

from h5studio.core import progress
from h5studio.core.errors import ReadError
from h5studio.files.new_file import BlockWriter
from h5studio.files.rawfile import RawFile
from h5studio.files.spans import Span, new_buffer
from h5studio.hdf5.parts import remainder, structures
from h5studio.hdf5.parts.description import Layout, describe
from h5studio.hdf5.parts.header import BODY_AT, Header, set_identity
from h5studio.hdf5.parts.tensors import joined, stacked


def write_parts(
    original: Path, source: Span, layout: Layout, next_file: Callable[[], Path]
) -> list[int]:
    """Write each part to the path that `next_file` gives. Returns their sizes."""
    written: list[tuple[Path, Header, bytes]] = []
    buffer = new_buffer()
    leftovers = _Tap(original, remainder.stream(source, layout.remainder))
    for index in range(1, len(layout.parts) + 1):
        file = next_file()
        with BlockWriter(file) as out:
            written.append((file, *_write_body(out, source, buffer, layout, index, leftovers)))
    leftovers.close()
    identity = set_identity([header.checksum for _, header, _ in written])
    for file, header, superblock in written:
        with RawFile(file) as raw:
            raw.write(0, replace(header, identity=identity).packed(superblock))
        progress.advance(0)
    return [header.part_size for _, header, _ in written]


class _Tap:
    """Hands out the remainder in the lengths that were planned."""

    def __init__(self, file: Path, blocks: Iterator[bytes | memoryview]) -> None:
        self._blocks = (memoryview(block) for block in blocks)
        self._held = memoryview(b"")
        self._changed = ReadError(
            "the file changed after the split was planned", file=file, advice="Try again"
        )

    def take(self, length: int) -> Iterator[memoryview]:
        while length:
            self._held = self._held or next(self._blocks, self._held)
            if not self._held:
                raise self._changed
            block, self._held = self._held[:length], self._held[length:]
            length -= len(block)
            yield block

    def close(self) -> None:
        if self._held or any(self._blocks):
            raise self._changed


def _write_body(
    out: BlockWriter,
    source: Span,
    buffer: memoryview,
    layout: Layout,
    index: int,
    leftovers: _Tap,
) -> tuple[Header, bytes]:
    checksum = xxhash.xxh3_128()

    def append(raw: bytes | memoryview) -> int:
        address = out.position
        checksum.update(raw)
        out.write(raw)
        return address

    contents = layout.parts[index - 1]
    tables = [piece.ranges() for piece in contents.pieces]
    ranges = joined(stacked(tables))
    out.write(bytes(BODY_AT))
    append(structures.padded(layout.name) + ranges.astype("<u8").tobytes())
    placed, address = [], out.position
    for piece, table in zip(contents.pieces, tables, strict=True):
        placed.append((piece, address))
        address += int(table[:, 1].sum())
    for row in ranges:
        for block in source.views(int(row[0]), int(row[1]), buffer):
            append(block)
            progress.advance(len(block))
    for block in leftovers.take(contents.remainder_length):
        append(block)
    header = Header(
        index=index,
        count=len(layout.parts),
        name_length=len(layout.name),
        original_size=layout.size,
        part_size=out.position,
        range_count=len(ranges),
        remainder_length=contents.remainder_length,
        identity=b"",
        checksum=b"",
    )
    append(bytes(-out.position % 8))
    root = describe(layout, header, placed, append)
    assert out.position <= contents.size, "a part outgrew its plan"
    finished = replace(header, part_size=out.position, checksum=checksum.digest())
    return finished, structures.superblock(root, out.position)
