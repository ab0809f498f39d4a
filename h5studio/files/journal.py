"""Rolling back a save that was interrupted."""

import contextlib
import os
import stat
import sys
import time
from enum import Enum, auto
from pathlib import Path

from h5studio.core import progress
from h5studio.core.errors import ReadError, StrPath, reason
from h5studio.core.text import printable
from h5studio.files.journal_format import Journal, Record, UnknownFormatError, journal_path
from h5studio.files.locks import BusyError, Lock
from h5studio.files.rawfile import Bytes, RawFile

# A file dated later than its journal by more than this was written by someone else.
GRACE_SECONDS = 5
# How long an open waits for a live save to get through the moment when the file is mixed.
PATIENCE_SECONDS = 5.0
_POINTER = "user.h5studio.saved-as"


class _Finding(Enum):
    UNTOUCHED = auto()  # the old file, with nothing to undo
    EXTENDED = auto()  # the old file with unused bytes after it
    MIXED = auto()
    COMPLETE = auto()
    FOREIGN = auto()  # another file, or one that another program has written since


def recover(file: StrPath) -> bool:
    """Roll back an interrupted save of `file`, if there is one, and say so. True if it did."""
    path = find(file)
    deadline = time.monotonic() + PATIENCE_SECONDS
    while (undone := _try_to_recover(file, path) if path else False) is None:
        if time.monotonic() > deadline:
            raise ReadError(
                "another program is in the middle of saving this file",
                file=file,
                advice="Try again when it has finished",
            )
        time.sleep(0.02)
    return undone


def find(file: StrPath) -> Path | None:
    """The journal of a file, whichever of the file's names is given."""
    with contextlib.suppress(OSError, ValueError):
        real = Path(file)
        state = os.lstat(real)
        if stat.S_ISLNK(state.st_mode):
            real = Path(os.path.realpath(real))
            state = os.stat(real)
        if not stat.S_ISREG(state.st_mode):
            return None
        if os.path.isfile(path := journal_path(real)):
            return path
        if state.st_nlink > 1 and sys.platform == "linux":
            other = Path(os.fsdecode(os.getxattr(real, _POINTER)))
            if other.samefile(real) and os.path.isfile(path := journal_path(other)):
                return path
    return None


def point_at(raw: RawFile, name: Path | None) -> None:
    """Note on a file with several hard links beside which of them its journal lies."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            if name is None:
                os.removexattr(raw.descriptor, _POINTER)
            elif raw.state().st_nlink > 1:
                os.setxattr(raw.descriptor, _POINTER, os.fsencode(name))


def _try_to_recover(name: StrPath, path: Path) -> bool | None:
    """None while a live writer has the file in a mixed state."""
    file = Path(os.path.realpath(name))
    try:
        with RawFile(file) as raw:
            lock = Lock(raw, file)
            try:
                return settle(raw, path)
            finally:
                lock.release()
    except BusyError as error:
        if not error.by_reader:
            return None if _is_sealed(path) else False
        _refuse_if_mixed(file, path, "another program has it open", "Close it there")
    except OSError as error:
        advice = "Open it once with the right to write to it and to its folder"
        _refuse_if_mixed(file, path, reason(error), advice)
    return True


def _is_sealed(path: Path) -> bool:
    try:
        with RawFile(path, os.O_RDONLY) as raw:
            return Journal(raw).ends_with_seal()
    except OSError:
        return False


def _refuse_if_mixed(file: Path, path: Path, cause: str, advice: str) -> None:
    try:
        with RawFile(file, os.O_RDONLY) as raw, RawFile(path, os.O_RDONLY) as log:
            if _examine(raw, Journal(log)) is not _Finding.MIXED:
                return
    except FileNotFoundError:
        return
    except OSError:
        pass
    raise ReadError(
        f"a save was interrupted, and it cannot be rolled back now ({cause})",
        file=file,
        advice=f"{advice}. Keep {path.name} beside it",
    )


def settle(raw: RawFile, path: Path) -> bool:
    """Deal with the journal at `path`, and say if its save is void. The caller has `raw` locked."""
    try:
        journal = Journal(RawFile(path, os.O_RDWR | getattr(os, "O_NOFOLLOW", 0)))
    except FileNotFoundError:
        return False
    name = printable(raw.path)
    with journal.raw:
        finding = _examine(raw, journal)
        if finding is _Finding.FOREIGN:
            journal.raw.close()
            aside = path.with_name(f"{path.name}-unused-{os.urandom(2).hex()}")
            os.replace(path, aside)
            progress.notice(
                f"{name}: a save was interrupted, but the file has been changed or replaced since, "
                "so it was not rolled back. If this is the file that was being saved, check it. "
                f"The journal was kept as {printable(aside.name)}."
            )
        elif finding is _Finding.COMPLETE:
            raw.sync()
            journal.remove()
            progress.notice(
                f"{name}: a save was interrupted after its last write, so it is complete."
            )
        else:
            roll_back(raw, journal)
            progress.notice(
                f"{name}: a save was interrupted and has been rolled back. "
                "The file is as it was before that save."
            )
    point_at(raw, None)
    return finding is not _Finding.COMPLETE


def _examine(raw: RawFile, journal: Journal) -> _Finding:
    try:
        journal.read_header()
    except UnknownFormatError:
        raise ReadError(
            f"{journal.raw.path.name} lies beside it, and is no journal that this version can read",
            file=raw.path,
            advice="Open the file with the newest H5 Studio. If no save was interrupted, "
            "move the journal away",
        ) from None
    origin = journal.origin
    if origin is None:
        return _Finding.FOREIGN if journal.ends_with_seal() else _Finding.UNTOUCHED
    state, own = raw.state(), journal.raw.state()
    is_shared = state.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    if state.st_size < origin.size or not (is_shared or own.st_uid in (0, state.st_uid)):
        return _Finding.FOREIGN
    samples = origin.samples(raw)
    all_old = all_new = True
    for record in journal.records():
        now = raw.read(record.offset, len(record.old))
        all_old &= now == record.old
        all_new &= now == record.new
        if now != record.old and now != record.new and not _is_blend(now, record):
            return _Finding.FOREIGN
        _restore_samples(samples, record)
        progress.advance(0)
    if not origin.matches(samples):
        return _Finding.FOREIGN
    if all_old and state.st_size == origin.size:
        return _Finding.UNTOUCHED
    if all_new and not all_old and state.st_size == journal.sealed_size:
        return _Finding.COMPLETE
    if state.st_mtime > own.st_mtime + GRACE_SECONDS:
        return _Finding.FOREIGN
    if journal.sealed_size is None:
        return _Finding.EXTENDED if all_old and not journal.ends_with_seal() else _Finding.FOREIGN
    if all_old:
        return _Finding.EXTENDED
    return _Finding.MIXED if state.st_size == journal.sealed_size else _Finding.FOREIGN


def _is_blend(now: Bytes, record: Record) -> bool:
    """Whether each byte is the old or the new one, as after a write that was cut short."""
    import numpy as np

    found, old, new = (np.frombuffer(data, np.uint8) for data in (now, record.old, record.new))
    return bool(((found == old) | (found == new)).all())


def _restore_samples(samples: dict[int, bytearray], record: Record) -> None:
    for at, sample in samples.items():
        start = max(at, record.offset)
        stop = min(at + len(sample), record.offset + len(record.old))
        if start < stop:
            old = record.old[start - record.offset : stop - record.offset]
            sample[start - at : stop - at] = old


def roll_back(raw: RawFile, journal: Journal) -> None:
    """Put the old bytes back and remove the journal. If interrupted, it can be done again."""
    if origin := journal.origin:
        is_ours = raw.state().st_mtime <= journal.raw.state().st_mtime + GRACE_SECONDS
        for record in journal.records() if journal.sealed_size is not None else ():
            now = raw.read(record.offset, len(record.old))
            if now != record.old:
                journal.heartbeat(durable=True)
                raw.write(record.offset, record.old[: _changed_length(now, record.old)])
        if journal.sealed_size is not None:
            raw.sync()
        if raw.state().st_size > origin.size:
            raw.resize(origin.size)
        if is_ours:
            # With its old date, the file does not look changed to whoever holds edits to it.
            with contextlib.suppress(OSError):
                os.utime(raw.path, ns=(time.time_ns(), origin.modified_ns))
        raw.sync()
    journal.remove()


def _changed_length(now: Bytes, old: Bytes) -> int:
    """Whatever stopped a write at some byte may stop its undoing at that byte too."""
    difference = int.from_bytes(now, "little") ^ int.from_bytes(old, "little")
    return (difference.bit_length() + 7) // 8
