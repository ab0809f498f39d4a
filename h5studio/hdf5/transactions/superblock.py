"""The superblock's mark that a file is open for writing."""

import struct

from h5studio.hdf5.reading.superblock import Reader

_VERSION, _OFFSET_SIZE, _FLAGS = 8, 9, 11
_MASK = 0xFFFFFFFF


def is_marked_open(read: Reader, offset: int) -> bool:
    """Before version 3, HDF5 does not heed the mark."""
    head = read(offset, _FLAGS + 1)
    return len(head) > _FLAGS and head[_VERSION] >= 3 and head[_FLAGS] != 0


def unmarked(read: Reader, offset: int) -> bytes:
    """The superblock, of version 3, as closing the file would leave it."""
    block = bytearray(read(offset, _FLAGS + 1 + 4 * read(offset, _FLAGS)[_OFFSET_SIZE]))
    block[_FLAGS] = 0
    return bytes(block) + struct.pack("<I", _lookup3(bytes(block)))


def _lookup3(data: bytes) -> int:
    """The checksum that the HDF5 format prescribes for metadata."""

    def rotated(word: int, bits: int) -> int:
        return (word << bits | word >> 32 - bits) & _MASK

    state = [(0xDEADBEEF + len(data)) & _MASK] * 3
    triples = list(struct.iter_unpack("<3I", data + bytes(-len(data) % 12)))
    for number, triple in enumerate(triples, 1):
        state = [(word + more) & _MASK for word, more in zip(state, triple, strict=True)]
        if number < len(triples):
            for step, bits in enumerate((4, 6, 8, 16, 19, 4)):
                x, y, z = step % 3, (step + 1) % 3, (step + 2) % 3
                state[x] = (state[x] - state[z]) & _MASK ^ rotated(state[z], bits)
                state[z] = (state[z] + state[y]) & _MASK
    for step, bits in enumerate((14, 11, 25, 16, 4, 14, 24)):
        x, y = (step + 2) % 3, (step + 1) % 3
        state[x] = ((state[x] ^ state[y]) - rotated(state[y], bits)) & _MASK
    return state[2]
