"""The members of a zip archive, read in place and written in one pass."""

import struct
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from isal import isal_zlib

from h5studio.core.errors import ReadError
from h5studio.core.placement import Checksum, Place
from h5studio.files.location import FileSpan, Location
from h5studio.files.spans import Checked, DamageError, Inflated, Span, blaming

_LOCAL_HEADER = struct.Struct("<4s22xHH")


@dataclass(frozen=True, slots=True)
class Member:
    archive: FileSpan
    entry: zipfile.ZipInfo
    is_repeated: bool = False  # an earlier member has the same name

    @property
    def is_deflated(self) -> bool:
        return self.entry.compress_type == zipfile.ZIP_DEFLATED

    def offset(self) -> int:
        """Where in the archive its bytes begin."""
        header = self.archive.read(self.entry.header_offset, _LOCAL_HEADER.size)
        signature, name_length, extra_length = _LOCAL_HEADER.unpack(header)
        if signature != b"PK\x03\x04":
            raise DamageError("a member is not where the archive's directory says")
        return int(self.entry.header_offset + len(header) + name_length + extra_length)

    def open(self) -> Span:
        """Its bytes, unverified."""
        entry = self.entry
        if entry.flag_bits & 1 or not (
            self.is_deflated or entry.compress_type == zipfile.ZIP_STORED
        ):
            raise ReadError(
                f"{entry.filename} is encrypted, or compressed by another method than deflate",
                file=self.archive.location,
                advice="Unpack the archive, or zip it again with the default settings",
            )
        packed = self.archive.part(self.offset(), entry.compress_size)
        if self.is_deflated:
            return Inflated(packed, entry.file_size)
        return packed.part(0, entry.file_size)

    def open_checked(self, head: bytes = b"") -> Checked:
        """What follows `head`, with which it is known to begin."""
        rest = self.open().part(len(head), self.entry.file_size - len(head))
        return _CheckedMember(self.entry, rest, isal_zlib.crc32(head))


class _CheckedMember(Checked):
    def __init__(self, entry: zipfile.ZipInfo, span: Span, start: int) -> None:
        super().__init__(span, isal_zlib.crc32, entry.CRC, start)
        self._name, self._start = entry.filename, start

    def place(self) -> Place | None:
        if not (found := self._span.place()):
            return None
        file, offset, _ = found
        checksum = Checksum(self._name, file, offset, self.size, self._expected, self._start)
        return Place(file, offset, checksum)


def list_members(file: Location) -> dict[str, Member]:
    """The files in an archive by name, without the extras that macOS adds."""
    archive = FileSpan(file)
    with blaming(file):
        try:
            with zipfile.ZipFile(archive.stream()) as opened:
                entries = opened.infolist()
        except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError, struct.error):
            raise DamageError("the directory at the end of the zip archive is unreadable") from None
    named = {entry.filename.replace("\\", "/"): entry for entry in entries}
    counts = Counter(entry.filename.replace("\\", "/") for entry in entries)
    return {
        name: Member(archive, entry, counts[name] > 1)
        for name, entry in named.items()
        if not name.endswith("/") and not name.startswith("__MACOSX/")
    }


class NewArchive:
    """Stores members uncompressed. `zipfile` would spend longer on their sums than on writing."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.entries: list[zipfile.ZipInfo] = []

    def add(
        self, name: str, size: int, blocks: Iterable[bytes | memoryview], alignment: int = 0
    ) -> None:
        stream, entry, is_large = self._stream, zipfile.ZipInfo(name), size >= 1 << 30
        entry.header_offset, entry.CRC, entry.external_attr = stream.tell(), 0, 0o600 << 16
        if alignment:
            padding = -(stream.tell() + len(entry.FileHeader(is_large)) + 4) % alignment
            entry.extra = b"FB" + padding.to_bytes(2, "little") + bytes(padding)
        stream.write(entry.FileHeader(is_large))
        for block in blocks:
            entry.CRC = isal_zlib.crc32(block, entry.CRC)
            entry.file_size += stream.write(block)
        entry.compress_size, end = entry.file_size, stream.tell()
        stream.seek(entry.header_offset)
        stream.write(entry.FileHeader(is_large))
        stream.seek(end)
        self.entries.append(entry)


@contextmanager
def new_archive(file: Path) -> Iterator[NewArchive]:
    with open(file, "wb") as stream:
        archive = NewArchive(stream)
        yield archive
        with zipfile.ZipFile(stream, "w") as directory:
            directory.filelist += archive.entries
