"""The sorted table, in LevelDB's format, that is a checkpoint's `.index` file."""

from collections.abc import Iterator

import google_crc32c

from h5studio.files.spans import DamageError, Span
from h5studio.formats.protobuf import varint

TABLE_MAGIC = bytes.fromhex("57fb808b247547db")
MAX_BLOCK_BYTES = 64 << 20
_MAX_KEY_BYTES = 1 << 16
_FOOTER_BYTES = 48


def extend_crc(data: bytes, crc: int = 0) -> int:
    return int(google_crc32c.extend(crc, data))


def unmasked(stored: bytes) -> int:
    """The CRC-32C that a stored checksum stands for."""
    rotated = (int.from_bytes(stored, "little") - 0xA282EAD8) & 0xFFFF_FFFF
    return (rotated >> 17 | rotated << 15) & 0xFFFF_FFFF


def entries(table: Span) -> Iterator[tuple[bytes, bytes]]:
    """Every key and value, in order."""
    footer = table.read(table.size - _FOOTER_BYTES, _FOOTER_BYTES)
    if not footer.endswith(TABLE_MAGIC):
        raise DamageError("it does not end as a checkpoint's index does")
    _, _, at = _handle(footer, 0)
    offset, size, _ = _handle(footer, at)
    end = 0
    for _, handle in _block_entries(_read_block(table, offset, size)):
        offset, size, _ = _handle(handle, 0)
        if offset < end:
            raise DamageError("its blocks overlap")
        end = offset + size + 1
        yield from _block_entries(_read_block(table, offset, size))


def _handle(data: bytes, at: int) -> tuple[int, int, int]:
    offset, at = varint(data, at)
    size, at = varint(data, at)
    return offset, size, at


def _read_block(table: Span, offset: int, size: int) -> bytes:
    if size > MAX_BLOCK_BYTES:
        raise DamageError("a block in it is beyond the limit of 64 MiB")
    raw = table.read(offset, size + 5)
    if extend_crc(raw[:-4]) != unmasked(raw[-4:]):
        raise DamageError("a block in it does not match its checksum")
    if raw[size] > 1:
        raise DamageError("a block in it has an unknown compression")
    return _unsnap(raw[:size]) if raw[size] else raw[:size]


def _block_entries(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    end = len(block) - 4 - 4 * int.from_bytes(block[-4:], "little")
    at, key = 0, b""
    while at != end:
        shared, at = varint(block, at)
        fresh, at = varint(block, at)
        length, at = varint(block, at)
        if shared > len(key) or at + fresh + length > end or shared + fresh > _MAX_KEY_BYTES:
            raise DamageError("an entry in it overruns its block")
        key = key[:shared] + block[at : at + fresh]
        at += fresh + length
        yield key, block[at - length : at]


def _unsnap(packed: bytes) -> bytes:
    """Decode Snappy, which some builds of TensorFlow apply to the index."""
    size, at = varint(packed, 0)
    out = bytearray()
    while at < len(packed) and len(out) <= size <= MAX_BLOCK_BYTES:
        length, kind = divmod(packed[at], 4)
        width = max(0, length - 59) if kind == 0 else (1, 2, 4)[kind - 1]
        number = int.from_bytes(packed[at + 1 : at + 1 + width], "little")
        at += 1 + width
        if kind == 0:
            length = (number if width else length) + 1
            out += packed[at : at + length]
            at += length
            continue
        back = number + (length >> 3 << 8 if kind == 1 else 0)
        length = (length & 7) + 4 if kind == 1 else length + 1
        if not 0 < back <= len(out):
            break
        start = len(out) - back
        out += (out[start : start + length] * (length // back + 1))[:length]
    if len(out) != size:
        raise DamageError("a compressed block in it cannot be decoded")
    return bytes(out)
