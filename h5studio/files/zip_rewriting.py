"""A copy of a zip archive in which some members are dropped, renamed or given other contents."""

import copy
import struct
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from h5studio.core import progress
from h5studio.files.location import FileSpan
from h5studio.files.spans import blaming
from h5studio.files.zip_members import Member

Replacement = tuple[int, Iterable[bytes | memoryview]]  # its size, and its bytes

_HAS_DESCRIPTOR = 8
_ZIP64_FIELD = b"\1\0"


def rewrite_zip(
    old: Path, file: Path, names: Mapping[str, str | None], replaced: Mapping[str, Replacement]
) -> None:
    """Both go by the names of `list_members`. A new name of None drops the member."""
    span = FileSpan(old)
    with blaming(old), zipfile.ZipFile(span.stream()) as before:
        entries, comment = before.infolist(), before.comment
    listed = [(entry.filename.replace("\\", "/"), entry) for entry in entries]
    last = dict(listed)  # of a name that is repeated, only this one is read
    sizes = (replaced.get(name, (entry.compress_size,))[0] for name, entry in listed)
    progress.begin("Saving", sum(sizes))
    with zipfile.ZipFile(file, "w") as archive:
        archive.comment = comment
        for name, entry in listed:
            if (to := names.get(name, name)) is None:
                continue
            new = copy.copy(entry)
            new.filename = entry.filename if to == name else to
            new.extra = _without_sizes(entry.extra)
            if name in replaced and entry is last[name]:
                new.file_size, blocks = replaced[name]
                with archive.open(new, "w") as stream:
                    for block in blocks:
                        progress.advance(stream.write(block))
            else:
                _copy_packed(Member(span, entry), archive, new)


def _copy_packed(member: Member, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> None:
    """zipfile itself can only unpack a member and pack it again."""
    stream = archive.fp
    assert stream
    is_large = max(entry.file_size, entry.compress_size) > zipfile.ZIP64_LIMIT
    entry.header_offset = stream.tell()
    stream.write(entry.FileHeader(is_large))
    with blaming(member.archive.location):
        packed = member.archive.part(member.offset(), entry.compress_size)
        for block in packed.blocks():
            progress.advance(stream.write(block))
    if entry.flag_bits & _HAS_DESCRIPTOR:
        facts = entry.CRC, entry.compress_size, entry.file_size
        stream.write(b"PK\7\x08" + struct.pack("<LQQ" if is_large else "<LLL", *facts))
    archive.filelist.append(entry)
    archive.start_dir = stream.tell()


def _without_sizes(extra: bytes) -> bytes:
    """zipfile adds the field for large sizes and offsets anew, where it is needed."""
    kept = b""
    while len(extra) >= 4:
        end = 4 + int.from_bytes(extra[2:4], "little")
        kept += b"" if extra.startswith(_ZIP64_FIELD) else extra[:end]
        extra = extra[end:]
    return kept
