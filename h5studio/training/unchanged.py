"""Telling a file that was only appended to from one that holds other rows than it did."""

import contextlib
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from h5studio.conventions.rows_in_use import RowsInUse
from h5studio.core import paths
from h5studio.core.errors import Error, ReadError
from h5studio.core.source import Source
from h5studio.files.stamps import Stamp
from h5studio.formats.detect import open_source
from h5studio.hdf5.reading.named_files import named_files
from h5studio.training.columns import Column, Segment

_MOST_SAMPLES = 32
_MOST_OBJECTS = 100
_CHUNK_COST = 512  # listing a chunk takes as long as hashing this many bytes


class Witness:
    """The state of one file when its rows were counted.

    Appending and writing over both keep the inode and change the date. So a file that changed in
    place must still have the rows that were sampled. Unless those were all, it must also have
    grown, with its chunks where they were.
    """

    def __init__(self, segment: Segment, sample_bytes: int) -> None:
        self._segment = segment
        self._most_chunks = sample_bytes // _CHUNK_COST
        self._samples = [(column, _samples(column, sample_bytes)) for column in segment.columns]
        with open_source(segment.file) as source:
            self._first = self._accepted = [*map(Stamp.of, _files(source, segment))]
            self._digest, self._rows = self._digest_of(source), self._rows_in(source)

    def verify(self) -> None:
        """Raise unless the rows that have just been read are those that were counted."""
        now = [Stamp.of(stamp.file) for stamp in self._first]
        if now == self._accepted:
            return
        pairs = [(old, new) for old, new in zip(self._first, now, strict=True) if old != new]
        if any(old.inode != new.inode for old, new in pairs):
            raise self._changed("replaced")
        with open_source(self._segment.file) as source:
            may_be_append = (
                all(spans == [_stored(column)] for column, spans in self._samples)
                or all(new.size > old.size for old, new in pairs)
                or self._rows_in(source) > self._rows
            )
            if not may_be_append or self._digest_of(source) != self._digest:
                raise self._changed("written over")
        self._accepted = now

    def _changed(self, how: str) -> ReadError:
        return ReadError(
            f"its data was {how} after the batches were set up, and old rows would mix with new",
            file=self._segment.file,
            advice="Make a new Batches",
        )

    def _digest_of(self, source: Source) -> bytes:
        digest = hashlib.sha256()
        for column, spans in self._samples:
            if spans != [_stored(column)]:
                digest.update(repr(_whole_chunks(source, column, self._most_chunks)).encode())
            for span in spans:
                # Damage is reported if a batch needs those rows, and not before.
                with contextlib.suppress(Error):
                    values = source.read_region(column.path, column.region(span.start, span.stop))
                    for piece in _bytes_of(values):
                        digest.update(piece)
        return digest.digest()

    def _rows_in(self, source: Source) -> int:
        """Preallocated datasets gain rows while the file keeps its size."""
        nodes = source.walk_if_few(paths.ROOT, _MOST_OBJECTS) or []
        nodes += [source.node(column.path) for column in self._segment.columns]
        trimmed = map(RowsInUse(source).trim, nodes)
        return sum(sum(node.shape or ()) for node in trimmed)


def _files(source: Source, segment: Segment) -> list[Path]:
    files = list(source.info().files)
    for path in (column.path for column in segment.columns):
        is_linked = any(source.node(up, follow=False).link for up in paths.lineage(path))
        layout = "" if source.chunks(path) else source.storage(path).layout
        if is_linked or layout in ("virtual", "external"):
            return files + [named.file for named in named_files([source.file])]
    return files


def _stored(column: Column) -> range:
    first, last = column.stored_rows(np.array([0, column.count - 1])).tolist()
    return range(first, last + 1)


def _samples(column: Column, budget: int) -> list[range]:
    """All the rows if they are few. Else some, evenly spread, each of which costs its chunk."""
    rows = _stored(column)
    if len(rows) * column.row_bytes <= budget and not column.dtype.hasobject:
        return [rows]
    count = min(_MOST_SAMPLES, budget // (column.row_bytes * (column.chunk_rows or 1)))
    places = np.linspace(rows[-1], rows[0], max(1, count)).astype(int).tolist()
    return [range(place, place + 1) for place in sorted(set(places))]


def _whole_chunks(source: Source, column: Column, most: int) -> list[Any]:
    """Where the chunks lie that no append touches. A compressed one changes with its values."""
    if not (column.chunk_rows and (direct := column.direct(source))):
        return []
    return direct.chunks_up_to(_stored(column).stop - column.chunk_rows, most)


def _bytes_of(value: Any) -> Iterator[bytes]:
    """Without the padding between fields, or the addresses of objects."""
    if not isinstance(value, np.ndarray):
        yield repr(value).encode()
    elif value.dtype.names or value.dtype.hasobject:
        for part in [value[name] for name in value.dtype.names or ()] or value.flat:
            yield from _bytes_of(part)
    else:
        yield value.tobytes()
