"""Writing a set of parts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import xxhash

from h5studio.core import progress
from h5studio.core.errors import ReadError
from h5studio.core.text import encode
from h5studio.files.blocks import BlockReader, BlockWriter, new_buffer
from h5studio.hdf5.parts import remainder, structures
from h5studio.hdf5.parts.header import (
    BODY_AT,
    HEADER_AT,
    RESERVED_GROUP,
    VERSION,
    Header,
    set_identity,
)
from h5studio.hdf5.parts.pieces import Piece
from h5studio.hdf5.parts.tensors import Names, Ranges, StoredAttribute, joined, stacked

RESERVED: Names = (encode(RESERVED_GROUP[1:]),)


@dataclass(slots=True)
class Contents:
    """What goes in one part."""

    pieces: list[Piece] = field(default_factory=list)
    remainder_length: int = 0
    size: int = 0  # the part will be no larger


@dataclass(frozen=True, slots=True)
class Layout:
    name: bytes
    size: int
    parts: list[Contents]
    group_attributes: dict[Names, tuple[StoredAttribute, ...]]
    remainder: Ranges


def spare_name(number: int) -> bytes:
    return b"piece_%d" % number


def fixed_size(name: bytes) -> int:
    """The most that a part with nothing in it takes."""
    sizes: list[int] = []

    def append(raw: bytes) -> int:
        sizes.append(len(raw))
        return 0

    blank = Header(1, 1, len(name), 0, 0, 0, 0, b"", b"")
    _write_objects(Layout(name, 0, [], {}, stacked([])), blank, [], append)
    return BODY_AT + len(structures.padded(name)) + 7 + sum(sizes)


def write_parts(original: Path, layout: Layout, next_file: Callable[[], Path]) -> list[int]:
    """Write each part to the path that `next_file` gives. Returns their sizes."""
    written: list[tuple[Path, Header, bytes]] = []
    buffer = new_buffer()
    with BlockReader(original) as source:
        leftovers = _Tap(original, remainder.stream(source, layout.remainder))
        for index in range(1, len(layout.parts) + 1):
            file = next_file()
            with BlockWriter(file) as out:
                written.append((file, *_write_body(out, source, buffer, layout, index, leftovers)))
        leftovers.close()
    identity = set_identity([header.checksum for _, header, _ in written])
    for file, header, superblock in written:
        with open(file, "r+b") as stream:
            stream.write(replace(header, identity=identity).packed(superblock))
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
    source: BlockReader,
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
        for block in source.blocks(int(row[0]), int(row[1]), buffer):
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
    root = _write_objects(layout, header, placed, append)
    assert out.position <= contents.size, "a part outgrew its plan"
    finished = replace(header, part_size=out.position, checksum=checksum.digest())
    return finished, structures.superblock(root, out.position)


def _write_objects(
    layout: Layout, header: Header, placed: Sequence[tuple[Piece, int]], append: structures.Append
) -> int:
    """Describe the bytes written so far to HDF5. Returns the address of the root group."""
    links: dict[Names, dict[bytes, int]] = {(): {}, RESERVED: _write_manifest(header, append)}
    for piece, _ in placed:
        for depth in range(1, len(piece.tensor.path)):
            links.setdefault(piece.tensor.path[:depth], {})
    groups = sorted(links, key=len, reverse=True)
    owned = [piece.attributes() for piece, _ in placed]
    owned += [
        _facts(layout, header) if path == RESERVED else layout.group_attributes.get(path, ())
        for path in groups
    ]
    attributes = _encode_attributes(owned, append)
    # Of several pieces of one tensor, the largest gets the tensor's path.
    for at in sorted(range(len(placed)), key=lambda at: placed[at][0].start - placed[at][0].stop):
        piece, address = placed[at]
        parent, name = piece.tensor.path[:-1], piece.tensor.path[-1]
        if name in links[parent]:
            parent, name = RESERVED, spare_name(at + 1)
        links[parent][name] = piece.describe(address, attributes[at], append)
    for path, own in zip(groups, attributes[len(placed) :], strict=True):
        members = [structures.link(*member) for member in links[path].items()]
        address = append(structures.group([*members, *own]))
        if path:
            links[path[:-1]][path[-1]] = address
    return address


def _write_manifest(header: Header, append: structures.Append) -> dict[bytes, int]:
    def array(type: bytes, shape: tuple[int, ...], address: int, size: int) -> int:
        return append(structures.dataset(type, shape, structures.contiguous_layout(address, size)))

    size, count, length = BODY_AT - HEADER_AT, header.range_count, header.remainder_length
    ranges_at = BODY_AT + header.name_length + -header.name_length % 8
    return {
        b"header": array(structures.BYTE_TYPE, (size,), HEADER_AT, size),
        b"ranges": array(structures.UINT64_TYPE, (count, 2), ranges_at, 16 * count),
        b"remainder": array(structures.BYTE_TYPE, (length,), header.part_size - length, length),
    }


def _facts(layout: Layout, header: Header) -> tuple[StoredAttribute, ...]:
    return (
        structures.number_attribute("format_version", VERSION),
        structures.number_attribute("index", header.index),
        structures.number_attribute("count", header.count),
        structures.text_attribute("original_name", layout.name),
        structures.number_attribute("original_size", layout.size),
    )


def _encode_attributes(
    owned: Sequence[Sequence[StoredAttribute]], append: structures.Append
) -> list[list[bytes]]:
    strings = [string for own in owned for item in own for string in item.strings]
    stand_ins: list[bytes] = []
    for start in range(0, len(strings), structures.MOST_STRINGS):
        heap, values = structures.heap(
            strings[start : start + structures.MOST_STRINGS], append(b"")
        )
        append(heap)
        stand_ins += values
    unused = iter(stand_ins)
    return [
        [
            structures.attribute(item, item.values + b"".join(islice(unused, len(item.strings))))
            for item in own
        ]
        for own in owned
    ]
