"""Changed pages of a file, held back in memory and, beyond a limit, in a nameless file."""

import bisect
import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from h5studio.files.rawfile import RawFile

PAGE = 4096
MEMORY_BYTES = 16 << 20


class Pages:
    """Neighbouring pages form one run, so a long write costs no more memory than a short one."""

    def __init__(self, folder: Path) -> None:
        self._store = tempfile.SpooledTemporaryFile(MEMORY_BYTES, dir=str(folder))  # noqa: SIM115
        self._stored = 0
        self._runs: list[tuple[int, int, int]] = []  # start, stop, place in the store

    def __len__(self) -> int:
        return self._stored

    def write(self, raw: RawFile, limit: int, offset: int, data: memoryview) -> None:
        """Hold back `data`, filling up its pages from the first `limit` bytes of `raw`."""
        end = offset + len(data)
        for start, stop, place in list(self._cover(offset, end)):
            piece = data[start - offset : stop - offset]
            if place is not None:
                self._store.seek(place)
                self._store.write(piece)
                continue
            first, last = start - start % PAGE, min(limit, stop + -stop % PAGE)
            self._store.seek(self._stored)
            self._store.write(raw.read(first, start - first))
            self._store.write(piece)
            self._store.write(raw.read(stop, last - stop))
            self._add_run(first, last)

    def _add_run(self, start: int, stop: int) -> None:
        index = bisect.bisect(self._runs, (start,))
        before = self._runs[index - 1] if index else None
        if before and before[1] == start and before[2] + start - before[0] == self._stored:
            self._runs[index - 1] = before[0], stop, before[2]
        else:
            self._runs.insert(index, (start, stop, self._stored))
        self._stored += stop - start

    def patch(self, offset: int, buffer: memoryview) -> None:
        """Lay the changes over bytes that were read from the file at `offset`."""
        for start, stop, place in self._cover(offset, offset + len(buffer)):
            if place is not None:
                self._store.seek(place)
                self._store.readinto(buffer[start - offset : stop - offset])

    def pieces(self, most: int) -> Iterator[tuple[int, bytes]]:
        """Every change by rising offset, at most `most` bytes at a time."""
        for start, stop, place in self._runs:
            for offset in range(start, stop, most):
                self._store.seek(place + offset - start)
                yield offset, self._store.read(min(most, stop - offset))

    def _cover(self, offset: int, end: int) -> Iterator[tuple[int, int, int | None]]:
        """Cut a range into pieces that are held, with their place, and pieces that are not."""
        index = max(0, bisect.bisect(self._runs, (offset,)) - 1)
        while offset < end and index < len(self._runs):
            start, stop, place = self._runs[index]
            if start >= end:
                break
            if start > offset:
                yield offset, start, None
                offset = start
            if stop > offset:
                yield offset, min(stop, end), place + offset - start
                offset = min(stop, end)
            index += 1
        if offset < end:
            yield offset, end, None

    @property
    def descriptors(self) -> list[int]:
        is_on_disk = self._stored > MEMORY_BYTES and not self._store.closed
        return [self._store.fileno()] if is_on_disk else []

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._store.close()
