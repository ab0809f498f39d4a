"""The few HDF5 structures that a part is made of, as the HDF5 file format specifies them.

Parts are not written through the HDF5 library. It cannot tell in advance how large a file will
be, which the limit and the plan depend on, and it lets filters rewrite their own parameters.
"""

import math
import struct
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from h5studio.core.records import Shape
from h5studio.hdf5.parts.tensors import Filter, StoredAttribute

UNDEFINED = 2**64 - 1
MOST_STRINGS = 65_535  # in one heap
SMALLEST_HEAP = 4096
_NODE_ENTRIES = 64

BYTE_TYPE = bytes.fromhex("100000000100000000000800")
UINT64_TYPE = bytes.fromhex("100000000800000000004000")

# Appends a structure to the part and gives its address.
Append = Callable[[bytes], int]


def padded(raw: bytes) -> bytes:
    return raw + bytes(-len(raw) % 8)


def superblock(root: int, size: int) -> bytes:
    start = b"\x89HDF\r\n\x1a\n" + struct.pack("<5xBBxHHI", 8, 8, 4, 16, 0)
    return start + struct.pack("<6Q24x", 0, UNDEFINED, size, UNDEFINED, 0, root)


def _message(kind: int, body: bytes) -> bytes:
    body = padded(body)
    return struct.pack("<HH4x", kind, len(body)) + body


def _object(messages: Sequence[bytes]) -> bytes:
    body = b"".join(messages)
    return struct.pack("<BxHII4x", 1, len(messages), 1, len(body)) + body


def _space(shape: Shape | None, limits: Shape = ()) -> bytes:
    if shape is None:
        return bytes([2, 0, 0, 2])
    return struct.pack(
        f"<BBB5x{len(shape + limits)}Q", 1, len(shape), bool(limits), *shape, *limits
    )


def link(name: bytes, address: int) -> bytes:
    start = struct.pack("<BBBH", 1, 0x11, not name.isascii(), len(name))
    return _message(6, start + name + struct.pack("<Q", address))


def group(messages: Sequence[bytes]) -> bytes:
    """A group's header, from its links and attributes."""
    link_info = _message(2, struct.pack("<2xQQ", UNDEFINED, UNDEFINED))
    return _object([link_info, _message(10, bytes(2)), *messages])


def dataset(
    type: bytes,
    shape: Shape | None,
    layout: bytes,
    attributes: Sequence[bytes] = (),
    *,
    chunk: Shape | None = None,
    filters: Sequence[Filter] = (),
    fill: bytes = b"",
) -> bytes:
    limits: Shape = ()
    if chunk and shape:
        # A chunk may be longer than its axis only where the axis can grow.
        limits = tuple(
            UNDEFINED if e > size else size for size, e in zip(shape, chunk, strict=True)
        )
    allocation = layout[1] + 1  # early, late or incremental, as is usual for the layout
    messages = [
        _message(1, _space(shape, limits)),
        _message(3, type),
        _message(5, struct.pack("<4BI", 2, allocation, 2, 1, len(fill)) + fill),
        *([_message(11, _pipeline(filters))] if filters else []),
        _message(8, layout),
    ]
    return _object([*messages, *attributes])


def _pipeline(filters: Sequence[Filter]) -> bytes:
    body = struct.pack("<BB6x", 1, len(filters))
    for item in filters:
        name = padded(item.name + b"\0") if item.name else b""
        count = len(item.parameters)
        body += struct.pack("<4H", item.number, len(name), item.flags, count) + name
        body += padded(struct.pack(f"<{count}I", *item.parameters))
    return body


def compact_layout(values: bytes) -> bytes:
    return struct.pack("<BBH", 3, 0, len(values)) + values


def contiguous_layout(address: int, size: int) -> bytes:
    return struct.pack("<BBQQ", 3, 1, address if size else UNDEFINED, size)


def chunked_layout(index: int, chunk: Shape, itemsize: int) -> bytes:
    return struct.pack(f"<BBBQ{len(chunk) + 1}I", 3, 2, len(chunk) + 1, index, *chunk, itemsize)


def attribute(item: StoredAttribute, values: bytes) -> bytes:
    name, space = item.name + b"\0", _space(item.shape)
    start = struct.pack("<BxHHH", 1, len(name), len(item.type), len(space))
    return _message(12, start + padded(name) + padded(item.type) + padded(space) + values)


def attribute_size(item: StoredAttribute) -> int:
    """The most that an attribute adds to a part, with its text in the heap."""
    text = sum(32 + len(padded(string)) for string in item.strings)
    return len(attribute(item, item.values)) + text + (8 if item.strings else 0)


def number_attribute(name: str, number: int) -> StoredAttribute:
    return StoredAttribute(name.encode(), UINT64_TYPE, (), struct.pack("<Q", number))


def text_attribute(name: str, text: bytes) -> StoredAttribute:
    text = text or b"\0"
    return StoredAttribute(name.encode(), struct.pack("<BB2xI", 0x13, 0x11, len(text)), (), text)


def heap(strings: Sequence[bytes], address: int) -> tuple[bytes, list[bytes]]:
    """A global heap holding these strings, and the value that stands for each."""
    body = b"".join(
        struct.pack("<HH4xQ", number, 0, len(string)) + padded(string)
        for number, string in enumerate(strings, 1)
    )
    size = max(SMALLEST_HEAP, len(body) + 32)
    free = struct.pack("<8xQ", size - 16 - len(body))
    raw = (struct.pack("<4sB3xQ", b"GCOL", 1, size) + body + free).ljust(size, b"\0")
    return raw, [struct.pack("<IQI", len(s), address, n) for n, s in enumerate(strings, 1)]


def _node_size(rank: int) -> int:
    return 24 + (_NODE_ENTRIES + 1) * (16 + 8 * rank) + _NODE_ENTRIES * 8


def chunk_index_size(count: int, rank: int) -> int:
    nodes = 0
    while count:
        count = math.ceil(count / _NODE_ENTRIES)
        nodes += count
        if count == 1:
            break
    return nodes * _node_size(rank)


def index_entries(count: int, rank: int) -> NDArray[np.void]:
    """Blank entries for `chunk_index`. The last number of each origin stays zero."""
    fields = [("size", "<u4"), ("mask", "<u4"), ("origin", "<u8", (rank + 1,)), ("address", "<u8")]
    return np.zeros(count, fields)


def chunk_index(entries: NDArray[np.void], chunk: Shape, append: Append) -> int:
    """Write the B-tree of chunks that are in C order, and give the address of its root."""
    if not len(entries):
        return UNDEFINED
    size = _node_size(len(chunk))
    end = index_entries(1, len(chunk))
    end["origin"][0, :-1] = entries["origin"][-1, :-1] + np.array(chunk, np.uint64)
    level = 0
    while True:
        parents = entries[::_NODE_ENTRIES].copy()
        first = append(b"")
        parents["address"] = first + size * np.arange(len(parents))
        for node in range(len(parents)):
            own = entries[node * _NODE_ENTRIES : (node + 1) * _NODE_ENTRIES]
            is_last = node == len(parents) - 1
            left = first + (node - 1) * size if node else UNDEFINED
            right = UNDEFINED if is_last else first + (node + 1) * size
            closing_key = (end if is_last else parents[node + 1]).tobytes()[:-8]
            start = struct.pack("<4sBBHQQ", b"TREE", 1, level, len(own), left, right)
            append((start + own.tobytes() + closing_key).ljust(size, b"\0"))
        if len(parents) == 1:
            return first
        entries, level = parents, level + 1
