"""How a part is recognised: its header, which is read without HDF5. See docs/part-format.md."""

import struct
from dataclasses import dataclass
from pathlib import Path

import xxhash

from h5studio.core.errors import ReadError
from h5studio.core.text import decode
from h5studio.files.location import OpenSpan, is_file

RESERVED_GROUP = "/_h5studio_part"
RESERVED = (RESERVED_GROUP[1:].encode(),)  # as a path of names
PIECE_ATTRIBUTE = "h5studio_piece"
VERSION = 1
MAGIC = b"h5studio part\r\n\x00"
HEADER_AT = 96  # directly after the superblock

_FIELDS = struct.Struct("<16sIIIIQQQQ16s16s")
_SEAL_AT = HEADER_AT + _FIELDS.size
BODY_AT = _SEAL_AT + 8
LONGEST_NAME = 1024
FETCH_AGAIN = "Copy or download this part again"


@dataclass(frozen=True, slots=True)
class Header:
    index: int  # from 1
    count: int
    name_length: int
    original_size: int
    part_size: int
    range_count: int
    remainder_length: int
    identity: bytes  # of the set: the checksum of all its parts' checksums
    checksum: bytes  # of everything from BODY_AT on

    @property
    def ranges_at(self) -> int:
        """The table of ranges follows the name, which is padded to 8 bytes."""
        return BODY_AT + self.name_length + -self.name_length % 8

    def packed(self, superblock: bytes) -> bytes:
        """The first BODY_AT bytes of the part."""
        sealed = superblock + _FIELDS.pack(
            MAGIC,
            VERSION,
            self.index,
            self.count,
            self.name_length,
            self.original_size,
            self.part_size,
            self.range_count,
            self.remainder_length,
            self.identity,
            self.checksum,
        )
        return sealed + xxhash.xxh3_64_digest(sealed)


@dataclass(frozen=True, slots=True)
class Part:
    file: Path
    header: Header
    original_name: str  # not yet checked against the checksum; never use it as a path
    size: int  # on disk, which may differ from what the header says


def read_part(file: Path) -> Part | None:
    """The header of a part, or None for any other file. A damaged header is an error."""
    if not is_file(file):
        return None
    with OpenSpan(file) as span:
        head, size = span.head(BODY_AT + LONGEST_NAME), span.size
    restored = head[:HEADER_AT] + MAGIC + head[HEADER_AT + len(MAGIC) : _SEAL_AT]
    is_sealed = xxhash.xxh3_64_digest(restored) == head[_SEAL_AT:BODY_AT]
    has_magic = head.startswith(MAGIC, HEADER_AT)
    if not has_magic and not is_sealed:
        return None
    if len(head) < BODY_AT:
        raise ReadError("this part is truncated", file=file, advice=FETCH_AGAIN)
    if not has_magic or not is_sealed:
        raise altered(file, "its header is damaged")
    _, version, *fields = _FIELDS.unpack_from(head, HEADER_AT)
    if version != VERSION:
        raise ReadError(
            f"this part has format version {version}, and this program reads version {VERSION}",
            file=file,
            advice="Update H5 Studio",
        )
    header = Header(*fields)
    if not 1 <= header.index <= header.count or header.name_length > LONGEST_NAME:
        raise altered(file, "its header is impossible")
    return Part(file, header, decode(head[BODY_AT : BODY_AT + header.name_length]), size)


def altered(file: Path, evidence: str) -> ReadError:
    return ReadError(f"this part was altered or damaged: {evidence}", file=file, advice=FETCH_AGAIN)


def set_identity(checksums: list[bytes]) -> bytes:
    return xxhash.xxh3_128_digest(b"".join(checksums))
