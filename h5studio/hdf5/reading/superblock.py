"""The first record of an HDF5 file, read without the library."""

from collections.abc import Callable
from dataclasses import dataclass

from h5studio.files.spans import Span

SIGNATURE = b"\x89HDF\r\n\x1a\n"
_OPEN_FOR_WRITING = 0b001
_OPEN_FOR_SWMR = 0b100

Reader = Callable[[int, int], bytes | bytearray]  # from an offset, at most so many bytes


@dataclass(frozen=True, slots=True)
class Superblock:
    offset: int  # the size of the user block before it
    version: int
    widths: tuple[int, int]  # the bytes in an address and in a length
    file_size: int  # what the whole file should measure
    is_being_written: bool  # or its writer died; only version 3 records this
    is_swmr: bool


def seek_signature(read: Reader) -> int | None:
    """Where HDF5 starts: at byte 0, or behind a user block of 512, 1024, 2048... bytes."""
    offset = 0
    while len(head := read(offset, len(SIGNATURE))) == len(SIGNATURE):
        if head == SIGNATURE:
            return offset
        offset = max(512, 2 * offset)
    return None


def find_signature(span: Span) -> int | None:
    return seek_signature(lambda offset, size: span.head(size, offset))


def read_superblock(span: Span) -> Superblock | None:
    """None where there is no signature, or too little sense behind it."""
    offset = find_signature(span)
    if offset is None:
        return None
    record = span.head(128, offset)
    if len(record) < 16 or record[8] > 3:
        return None
    version = record[8]
    width, first = (record[9], 12) if version >= 2 else (record[13], 24 + 4 * version)
    if width not in (2, 4, 8, 16, 32) or len(record) < first + 3 * width:
        return None
    base, _, end = (
        int.from_bytes(record[start : start + width], "little")
        for start in range(first, first + 3 * width, width)
    )
    flags = record[11] if version == 3 else 0
    return Superblock(
        offset,
        version,
        widths=(width, record[10 if version >= 2 else 14]),
        file_size=end - base + offset,
        is_being_written=bool(flags & (_OPEN_FOR_WRITING | _OPEN_FOR_SWMR)),
        is_swmr=bool(flags & _OPEN_FOR_SWMR),
    )
