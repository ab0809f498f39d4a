"""The members of a zip archive, read in place."""

import struct
import zipfile
import zlib
from collections import Counter
from dataclasses import dataclass

from h5studio.core.errors import ReadError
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

    def open_checked(self) -> Checked:
        return Checked(self.open(), zlib.crc32, self.entry.CRC)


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
