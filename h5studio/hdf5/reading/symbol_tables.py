"""Groups in the oldest format, which is h5py's default, read without HDF5.

HDF5 counts such a group's members by loading every one, and cannot list any of them once a single
node of their tree is lost. A group is a tree of nodes that point into one heap of names.
"""

import struct
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from h5studio.core import progress
from h5studio.hdf5.reading.files import HDF5_ERRORS, OpenFile
from h5studio.hdf5.reading.links import Place

_SYMBOL_TABLE, _CONTINUATION = 0x11, 0x10
_MAX_HEADER_BLOCKS = 4
_MAX_HEADER_BYTES = 4096
_END_OF_FREE_LIST = 1
_FIRST_CHILD = 32
_WINDOW = 1 << 20
_WORTH_A_WINDOW = 128  # reads of a few bytes, which cost as much as reading a window

Addresses = NDArray[np.int64]


@dataclass(frozen=True, slots=True)
class SymbolTable:
    """Its methods give None for whatever is not as expected."""

    file: OpenFile
    tree: int
    heap: int

    @classmethod
    def of(cls, group: Place) -> "SymbolTable | None":
        file = group.file
        if file.superblock.widths != (8, 8) or not file.is_on_disk:
            return None
        try:
            version, size = struct.unpack("<B7xI", _read(file, group.address, 12))
            blocks = [(group.address + 16, size)] if version == 1 else []
            for _ in range(_MAX_HEADER_BLOCKS):
                if not blocks:
                    break
                address, size = blocks.pop(0)
                messages, at = _read(file, address, min(size, _MAX_HEADER_BYTES)), 0
                while at + 24 <= len(messages):
                    kind, size, first, second = struct.unpack_from("<HH4xQQ", messages, at)
                    if kind == _SYMBOL_TABLE:
                        return cls(file, first, second)
                    if kind == _CONTINUATION:
                        blocks.append((first, second))
                    at += 8 + size
        except HDF5_ERRORS:
            pass
        return None

    def count_if_many(self) -> int | None:
        """The number of members, where the tree is deep enough for HDF5 to be slow."""
        try:
            depth = _read(self.file, self.tree, 8)[5]
            if depth < 2:
                return None
            nodes = np.array([self.tree], np.int64)
            for level in range(depth, -1, -1):
                nodes = self._children(nodes, level)
            return int(self._entries(nodes, b"SNOD\1\0").sum())
        except HDF5_ERRORS:
            return None

    def _children(self, nodes: Addresses, level: int) -> Addresses:
        entries = self._entries(nodes, b"TREE\0" + bytes([level]))
        most = int(entries.max())
        if 16 * most * len(nodes) > self.file.size:
            raise ValueError("a tree larger than its file")
        children = _gather(self.file, nodes + _FIRST_CHILD, 16 * most).view("<i8")[:, ::2]
        found = np.sort(children[np.arange(most) < entries[:, np.newaxis]])
        if found[0] < 0 or not np.diff(found).all():
            raise ValueError("a node that is nowhere, or in two places")
        return found

    def _entries(self, nodes: Addresses, start: bytes) -> NDArray[np.uint16]:
        heads = _gather(self.file, nodes, 8)
        if (heads[:, :6] != list(start)).any():
            raise ValueError("a node of another kind")
        return heads.view("<u2")[:, 3]

    def heap_bytes(self) -> int | None:
        try:
            signature, size = struct.unpack("<4s4xQ", _read(self.file, self.heap, 16))
        except HDF5_ERRORS:
            return None
        return int(size) if signature == b"HEAP" and size <= self.file.size else None

    def names_in_heap(self) -> list[bytes] | None:
        """Every member's name, and with them the targets of soft links."""
        try:
            signature, size, free, at = struct.unpack("<4s4xQQQ", _read(self.file, self.heap, 32))
            if signature != b"HEAP" or size > self.file.size:
                return None
            heap = _read(self.file, at, size)
            while free != _END_OF_FREE_LIST and free + 16 <= size:
                following, length = struct.unpack_from("<QQ", heap, free)
                if not 16 <= length <= size - free:
                    return None
                heap[free : free + length], free = bytes(length), following
        except HDF5_ERRORS:
            return None
        return list(dict.fromkeys(name for name in bytes(heap).split(b"\0") if name))


def _read(file: OpenFile, address: int, size: int) -> bytearray:
    buffer = bytearray(size)
    file.read_into(file.superblock.offset + address, buffer)
    return buffer


def _gather(file: OpenFile, addresses: Addresses, size: int) -> NDArray[np.uint8]:
    """A row of `size` bytes from each of some ascending addresses. Close ones share one read."""
    out = np.empty((len(addresses), size), np.uint8)
    window = np.empty(_WINDOW + size, np.uint8)
    rows = np.lib.stride_tricks.sliding_window_view(window, size)
    offsets, start = addresses + file.superblock.offset, 0
    while start < len(offsets):
        progress.advance(0)
        first = int(offsets[start])
        stop = int(offsets.searchsorted(first + _WINDOW))
        if stop - start < _WORTH_A_WINDOW:
            stop = start + _WORTH_A_WINDOW
            file.read_runs(offsets[start:stop].tolist(), size, out[start:stop].reshape(-1).data)
        else:
            file.read_into(first, window[: offsets[stop - 1] - first + size])
            out[start:stop] = rows[offsets[start:stop] - first]
        start = stop
    return out
