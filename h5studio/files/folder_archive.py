"""A folder as the bytes of one tar archive, and back, so that it is split and merged as a file."""

import os
import tarfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path, PureWindowsPath

from h5studio.core import progress
from h5studio.core.errors import ReadError
from h5studio.files.location import FileSpan, is_file
from h5studio.files.spans import Joined, Span

ENDING = ".folder.tar"
_AS_TAR = "Merge them to a name that ends in .tar, and look into that"


class _Bytes(Span):
    def __init__(self, raw: bytes) -> None:
        self._raw, self.size = raw, len(raw)

    def read_runs(self, offsets: Iterable[int], length: int, out: memoryview) -> None:
        out[:] = b"".join(self._raw[offset : offset + length] for offset in offsets)


def files_below(folder: Path) -> tuple[list[Path], list[str]]:
    """Its files, and the names of what is left out: hidden folders such as `.git`, and links."""
    files: list[Path] = []
    left_out = []
    for parent, folders, names in os.walk(folder):
        found = {Path(parent, name) for name in names}
        files += filter(is_file, found)
        passed = {name for name in folders if name[0] == "." or Path(parent, name).is_symlink()}
        passed |= {file.name for file in found if not is_file(file)}
        left_out += [Path(parent, name).relative_to(folder).as_posix() for name in sorted(passed)]
        folders[:] = [name for name in folders if name not in passed]
    return sorted(files), left_out


def archived(folder: Path, files: Sequence[Path]) -> Span:
    spans: list[Span] = []
    for file in files:
        span, entry = FileSpan(file), tarfile.TarInfo(_checked(file.relative_to(folder).as_posix()))
        entry.size, entry.mtime = span.size, span.stamp.modified_ns // 10**9
        spans += [_Bytes(entry.tobuf()), span, _Bytes(bytes(-span.size % tarfile.BLOCKSIZE))]
    return Joined([*spans, _Bytes(bytes(2 * tarfile.BLOCKSIZE))])


def unpack(archive: Path, folder: Path, add: Callable[[Path], Path]) -> int:
    """Write each file to the place that `add` gives for it. Gives their number."""
    span, seen = FileSpan(archive), set()
    progress.begin("Unpacking the folder", span.size)
    try:
        with tarfile.open(fileobj=span.stream(), mode="r:") as opened:
            for entry in opened:
                if not entry.isreg() or entry.issparse() or entry.name in seen:
                    raise tarfile.ReadError
                seen.add(_checked(entry.name))
                with open(add(folder / entry.name), "wb") as stream:
                    for block in span.part(entry.offset_data, entry.size).blocks():
                        stream.write(block)
                        progress.advance(len(block))
    except (tarfile.TarError, ValueError):
        seen.clear()
    if not seen:
        raise ReadError("the parts do not hold a folder as Split writes it", advice=_AS_TAR)
    return len(seen)


def _checked(name: str) -> str:
    path = PureWindowsPath(name)
    if path.anchor or not path.parts or ":" in name or any(not p.strip(". ") for p in path.parts):
        raise ReadError(
            f'the name "{name}" would lead out of its folder on some systems',
            advice=f"Rename that file. If it is in parts: {_AS_TAR.lower()}",
        )
    return name
