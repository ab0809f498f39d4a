"""The files that a child process holds open between calls."""

import contextlib
import pickle
import sys
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from h5studio.conventions.decoded import decoded
from h5studio.core import progress
from h5studio.core.errors import Error
from h5studio.core.source import Source
from h5studio.files.rawfile import held_open
from h5studio.files.stamps import Stamp
from h5studio.files.urls import is_url
from h5studio.formats.detect import open_source

KEPT_OPEN = 16


@dataclass
class _Entry:
    source: Source
    generation: int
    stamps: tuple[Stamp, ...]
    changes: bytes = b""
    edited: Source | None = None


_entries: dict[Path, _Entry] = {}


def source_for(file: Path, generation: int, changes: bytes) -> Source:
    entry = _entries.get(file)
    if entry and (entry.generation != generation or not all(s.is_current() for s in entry.stamps)):
        release(file)
    entry = _entries.pop(file, None) or _open(file, generation)
    _entries[file] = entry
    if not changes:
        return entry.source
    if entry.edited is None or entry.changes != changes:
        from h5studio.edits.pending import overlay

        entry.edited, entry.changes = overlay(entry.source, pickle.loads(changes)), changes
    return entry.edited


@lru_cache(maxsize=2)
def decoded_view(source: Source) -> Source:
    """Kept between calls, with what it has worked out."""
    return decoded(source)


def _open(file: Path, generation: int) -> _Entry:
    progress.working_on(file)
    # Stamped first, so that a write during the opening shows as a change next time.
    # A URL is checked by each fetch instead.
    stamps = (Stamp.of(file),) if not is_url(file) and file.is_file() else ()
    return _Entry(open_source(file), generation, stamps)


def release(file: Path) -> None:
    decoded_view.cache_clear()
    if entry := _entries.pop(file, None):
        with contextlib.suppress(Error, OSError, RuntimeError):
            entry.source.close()


def let_go() -> None:
    """Close the sources that hold a file open. The rest keep what they have worked out."""
    if held_open() and (origins := sys.modules.get("h5studio.edits.origins")):
        origins.close_all()
        for entry in _entries.values():
            entry.edited = None
    held = held_open()
    for file in sorted(_entries, key=lambda file: file not in held):
        if held_open():
            release(file)


def trim() -> None:
    """Close the least recently used files. Call this between calls, never during one."""
    for file in list(_entries)[:-KEPT_OPEN]:
        release(file)
