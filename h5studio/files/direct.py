"""Reading runs straight from their files, and verifying checksums from what was read anyway."""

from collections.abc import Iterable
from pathlib import Path

from isal import isal_zlib

from h5studio.core import progress
from h5studio.core.errors import ReadError
from h5studio.core.placement import Checksum, Run
from h5studio.files.location import FileSpan, OpenSpan
from h5studio.files.spans import WRONG_CHECKSUM, DamageError, Span, damage_text, new_buffer

_OPEN_FILES = 1  # for each reader, as there may be hundreds of readers with many shards each


class DirectReader:
    """Pieces are summed while they are in the processor's cache, in any order and any thread."""

    def __init__(self, own: Path, runs: Iterable[Run], checksums: Iterable[Checksum] = ()) -> None:
        """`checksums` are verified even if nothing under them is read."""
        self._pieces: dict[Checksum, dict[int, tuple[int, int]]] = {x: {} for x in checksums}
        self._files: dict[Path | None, Span] = {}
        files = {run.file for run in runs}
        for file in files:
            self._files[file] = (OpenSpan if len(files) <= _OPEN_FILES else FileSpan)(file or own)

    def read_into(self, run: Run, start: int, out: memoryview) -> None:
        """Fill `out` with the bytes of a run from `start` on."""
        offset = run.offset + start
        self._files[run.file].read_into(offset, out)
        if run.checksum:
            self._pieces.setdefault(run.checksum, {})[offset] = len(out), isal_zlib.crc32(out)

    def verify(self) -> None:
        """Check every checksum under which anything was read, reading only what is missing."""
        buffer = new_buffer()
        for checksum, pieces in self._pieces.items():
            span = self._files.get(checksum.file) or FileSpan(checksum.file)
            total, position = checksum.start, checksum.offset
            end = checksum.offset + checksum.size
            for offset, (size, own) in [*sorted(pieces.items()), (end, (0, 0))]:
                if position <= offset <= end - size:
                    for view in span.views(position, offset - position, buffer):
                        total = isal_zlib.crc32(view, total)
                        progress.advance(0)
                    total, position = isal_zlib.crc32_combine(total, own, size), offset + size
            if total != checksum.expected:
                problem = damage_text(DamageError(WRONG_CHECKSUM))
                raise ReadError(f"{checksum.name}: {problem}", file=checksum.file)

    def close(self) -> None:
        for span in self._files.values():
            if isinstance(span, OpenSpan):
                span.close()
