"""What a part holds, and the HDF5 objects that describe it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

from h5studio.hdf5.parts import structures
from h5studio.hdf5.parts.header import BODY_AT, HEADER_AT, RESERVED, VERSION, Header
from h5studio.hdf5.parts.pieces import Piece
from h5studio.hdf5.parts.tensors import Names, Ranges, StoredAttribute, stacked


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
    describe(Layout(name, 0, [], {}, stacked([])), blank, [], append)
    return BODY_AT + len(structures.padded(name)) + 7 + sum(sizes)


def describe(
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
    return {
        b"header": array(structures.BYTE_TYPE, (size,), HEADER_AT, size),
        b"ranges": array(structures.UINT64_TYPE, (count, 2), header.ranges_at, 16 * count),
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
