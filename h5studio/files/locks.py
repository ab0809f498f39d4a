"""The writer's lock, and the reasons why a file cannot be changed now."""

import contextlib
import os
import re
import sys
import zlib
from pathlib import Path
from typing import Literal

from h5studio.core import progress
from h5studio.core.errors import CLOSE_IT, WriteError
from h5studio.files.output import host_tag
from h5studio.files.rawfile import OPEN_FILES_ARE_PINNED, RawFile

if sys.platform == "win32":
    from h5studio.files import win32
else:
    import fcntl

_TAKEN = (BlockingIOError, PermissionError)
# The names of claims that this process gave up and could not delete, as under a virus scanner.
_given_up: set[str] = set()


class BusyError(WriteError):
    """Another program has the file open."""

    by_reader = False


class ReadOnlyError(WriteError):
    """The file or its folder may not be written."""


class ChangedError(WriteError):
    """Another program has changed the file since it was read."""


def busy(file: Path, *, by_reader: bool = False, advice: str = "") -> BusyError:
    error = BusyError(
        f"the file is open for {'reading' if by_reader else 'writing'} elsewhere",
        file=file,
        advice=advice or CLOSE_IT,
    )
    error.by_reader = by_reader
    return error


class Lock:
    """Exclusive until released or until its process ends.

    It is the lock that HDF5 takes, so each keeps the other out. Where the file system has no
    such lock, or a file must be closed to be replaced, a claim file beside `file` keeps this
    program's writers apart.
    """

    def __init__(self, raw: RawFile, file: Path, *, beside_readers: bool = False) -> None:
        """`beside_readers` suits one who will replace the file: readers then keep the old one."""
        self._raw = raw
        self._claim: Path | None = None
        won = _flock(raw, file)
        self.has_readers = won == "shared"
        # Whether it holds for the file's name, even while the file is closed or replaced.
        self.is_by_name = won is None or OPEN_FILES_ARE_PINNED
        try:
            if self.has_readers and (OPEN_FILES_ARE_PINNED or not beside_readers):
                raise busy(file, by_reader=True)
            if self.is_by_name or self.has_readers:
                self._claim = _claim(file)
        except BaseException:
            self.release()
            raise

    def move_to(self, raw: RawFile) -> None:
        """Lock the file that has taken the name. The commit stands even if another was quicker."""
        self._raw = raw
        with contextlib.suppress(OSError):
            _lock(raw, exclusive=True)

    def release(self) -> None:
        if self._claim:
            _give_up(self._claim)
        with contextlib.suppress(OSError):
            if not self._raw.closed:
                _unlock(self._raw)


def has_writer(file: Path) -> bool:
    """Whether a writer holds HDF5's lock."""
    with RawFile(file, os.O_RDONLY) as raw:
        try:
            _lock(raw, exclusive=False)
            _unlock(raw)
        except OSError as error:
            return isinstance(error, _TAKEN)
    return False


def _lock(raw: RawFile, *, exclusive: bool) -> None:
    if sys.platform == "win32":
        win32.lock(raw.descriptor, exclusive=exclusive)
    else:
        fcntl.flock(raw.descriptor, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)


def _unlock(raw: RawFile) -> None:
    """Closing alone would leave it with a forked child, and on Windows for an unknown time."""
    if sys.platform == "win32":
        win32.unlock(raw.descriptor)
    else:
        fcntl.flock(raw.descriptor, fcntl.LOCK_UN)


def _flock(raw: RawFile, file: Path) -> Literal["exclusive", "shared"] | None:
    try:
        _lock(raw, exclusive=True)
    except _TAKEN:
        try:
            _lock(raw, exclusive=False)
        except OSError:
            raise busy(file) from None
        return "shared"
    except OSError:
        return None
    return "exclusive"


def _claim(file: Path) -> Path:
    """Claim first and look for rivals second, so that two can both lose but never both win."""
    prefix = f".h5studio-{zlib.crc32(os.fsencode(file.name.casefold())):08x}-"
    host = host_tag()
    mine = file.with_name(f"{prefix}{host}-{os.getpid()}-{os.urandom(4).hex()}.lock")
    progress.temporary(mine)
    mine.touch(exist_ok=False)
    try:
        for rival in file.parent.glob(f"{prefix}*.lock"):
            match = re.fullmatch(r"(\w{8})-([0-9]{1,9})-\w{8}", rival.stem.removeprefix(prefix))
            if rival == mine or not match:
                continue
            is_left = rival.name in _given_up
            if not is_left and (match[1] != host or _is_running(int(match[2]), rival)):
                raise busy(
                    file, advice=f"Close it there. If it is not, delete {rival.name} beside it"
                )
            _give_up(rival)
    except BaseException:
        _give_up(mine)
        raise
    return mine


def _give_up(claim: Path) -> None:
    try:
        claim.unlink(missing_ok=True)
    except OSError:
        _given_up.add(claim.name)


def _is_running(pid: int, claim: Path) -> bool:
    import psutil

    try:
        process = psutil.Process(pid)
        # A process younger than the claim has merely been given the same number.
        is_older = process.create_time() <= claim.stat().st_mtime + 5
        return bool(is_older and process.status() != psutil.STATUS_ZOMBIE)
    except (psutil.NoSuchProcess, FileNotFoundError):
        return False
    except psutil.Error:
        return True
