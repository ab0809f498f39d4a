"""The bytes of a journal. docs/saving.md describes them."""

import contextlib
import os
import stat
import struct
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from h5studio.files.ownership import give_owner
from h5studio.files.rawfile import Bytes, RawFile

MAGIC = b"H5STUDIO JOURNAL"
VERSION = 1
SUFFIX = ".h5studio-journal"
MOST_RECORD_BYTES = 4 << 20
WITNESS_BYTES = 4096
# The journal is touched this often while its file is written, and so tells when that ended.
HEARTBEAT_SECONDS = 1.0

_HEAD = struct.Struct("<16sIIQq")  # magic, version, witness count, old size, old time
_WITNESS = struct.Struct("<QI")  # offset, checksum
_RECORD = struct.Struct("<QQ")  # offset and length; or _SEAL and the size while applying
_SUM = struct.Struct("<I")
_SEAL = int.from_bytes(b"THE SEAL", "little")


class UnknownFormatError(Exception):
    """Not a journal of this version."""


class Record(NamedTuple):
    offset: int
    old: Bytes
    new: Bytes


@dataclass(frozen=True, slots=True)
class Origin:
    """The file as it was before the save."""

    size: int
    modified_ns: int
    witnesses: tuple[tuple[int, int], ...]

    @classmethod
    def of(cls, raw: RawFile) -> Self:
        """Sample each place where a superblock can lie, which is at every scale, and the end."""
        state = raw.state()
        size = state.st_size
        offsets = {0, max(0, size - WITNESS_BYTES)}
        offsets.update(1 << power for power in range(12, 63) if 1 << power < size)
        sums = [(at, zlib.crc32(raw.read(at, WITNESS_BYTES))) for at in sorted(offsets)]
        return cls(size, state.st_mtime_ns, tuple(sums))

    def samples(self, raw: RawFile) -> dict[int, bytearray]:
        """What the file now holds where the witnesses were taken."""
        return {at: raw.read(at, min(WITNESS_BYTES, self.size - at)) for at, _ in self.witnesses}

    def matches(self, samples: dict[int, bytearray]) -> bool:
        return all(zlib.crc32(samples[at]) == checksum for at, checksum in self.witnesses)


def journal_path(file: Path) -> Path:
    name = os.fsencode(file.name)
    if len(name) > 200:
        return file.with_name(f"{file.name[:40]}-{zlib.crc32(name):08x}{SUFFIX}")
    return file.with_name(file.name + SUFFIX)


class Journal:
    """A header, then the old and new bytes of each changed range, then a seal.

    Each checksum continues the one before, so pieces of two journals never pass as one.
    """

    def __init__(self, raw: RawFile) -> None:
        self.raw = raw
        self.origin: Origin | None = None  # None where not even the header was completed
        self.sealed_size: int | None = None
        self._first = self._end = (0, 0)  # a position and the checksum up to it
        self._touched = float("-inf")

    @classmethod
    def begin(cls, path: Path, file: RawFile) -> Self:
        origin = Origin.of(file)
        state = file.state()
        journal = cls(RawFile.create(path, 0o600))
        try:
            # It holds the file's bytes, so it is for those who may use the file.
            with contextlib.suppress(OSError):
                give_owner(path, state)
                path.chmod(stat.S_IMODE(state.st_mode) & 0o666 | 0o600)
            head = _HEAD.pack(
                MAGIC, VERSION, len(origin.witnesses), origin.size, origin.modified_ns
            )
            journal._append(head, *(_WITNESS.pack(*item) for item in origin.witnesses))
        except BaseException:
            journal.remove()
            raise
        journal.origin, journal._first = origin, journal._end
        return journal

    def read_header(self) -> None:
        head = self.raw.read(0, _HEAD.size)
        if not MAGIC.startswith(head[: len(MAGIC)].rstrip(b"\0")):
            raise UnknownFormatError
        if len(head) < _HEAD.size or not any(head):
            return
        _, version, count, size, modified_ns = _HEAD.unpack(head)
        if version != VERSION:
            raise UnknownFormatError
        if entry := self._entry((0, 0), _HEAD.size + min(count, 64) * _WITNESS.size):
            body, self._first = entry
            witnesses = tuple(_WITNESS.iter_unpack(body[_HEAD.size :]))
            if all(at <= size < 2**63 for at, _ in witnesses):
                self.origin = Origin(size, modified_ns, witnesses)

    def add(self, record: Record) -> None:
        self._append(_RECORD.pack(record.offset, len(record.old)), record.old, record.new)

    def seal(self, size: int) -> None:
        self._append(_RECORD.pack(_SEAL, size))
        self.sealed_size = size

    def records(self) -> Iterator[Record]:
        """The whole records in order. Sets `sealed_size` if it gets as far as the seal."""
        place = self._first
        while len(head := self.raw.read(place[0], _RECORD.size)) == _RECORD.size:
            offset, length = _RECORD.unpack(head)
            if offset == _SEAL:
                if self._entry(place, _RECORD.size):
                    self.sealed_size = length
                return
            if length > MOST_RECORD_BYTES or not self.origin or offset + length > self.origin.size:
                return
            entry = self._entry(place, _RECORD.size + 2 * length)
            if entry is None:
                return
            body, place = entry
            middle = _RECORD.size + length
            yield Record(offset, body[_RECORD.size : middle], body[middle:])

    def ends_with_seal(self) -> bool:
        """A quick look, unchecked, at whether the file itself may be changing."""
        at = self.raw.state().st_size - _RECORD.size - _SUM.size
        return at > 0 and self.raw.read(at, 8) == _SEAL.to_bytes(8, "little")

    def heartbeat(self, *, durable: bool) -> None:
        """Call before each write to the file."""
        while abs(time.time() - self._touched) > HEARTBEAT_SECONDS:
            # Writing a byte again dates the journal by the clock that dates the file.
            self.raw.write(0, MAGIC[:1])
            self._touched = time.time()
            if durable:
                self.raw.sync()
                durable = False

    def remove(self) -> None:
        self.raw.close()
        os.unlink(self.raw.path)

    def _append(self, *pieces: Bytes) -> None:
        position, checksum = self._end
        body = b"".join(pieces)
        checksum = zlib.crc32(body, checksum)
        self.raw.write(position, body + _SUM.pack(checksum))
        self._end = position + len(body) + _SUM.size, checksum

    def _entry(self, place: tuple[int, int], size: int) -> tuple[bytearray, tuple[int, int]] | None:
        data = self.raw.read(place[0], size + _SUM.size)
        body = data[:size]
        checksum = zlib.crc32(body, place[1])
        if data[size:] != _SUM.pack(checksum):
            return None
        return body, (place[0] + len(data), checksum)
