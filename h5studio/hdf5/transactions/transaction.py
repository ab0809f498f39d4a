"""Changing an HDF5 file so that it is always wholly old or wholly new.

A small file is copied, the copy is changed, and a rename commits it. A large one is changed in
place under a journal. After a first commit of either kind, further commits are journalled.
"""

import atexit
import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn, Self

import h5py

from h5studio.core import paths, progress
from h5studio.core.errors import Error, NotFoundError, StrPath, WriteError, blamed_on
from h5studio.core.text import encode, printable
from h5studio.files import journal, output
from h5studio.files.locks import Lock
from h5studio.files.ownership import can_be_replaced
from h5studio.files.rawfile import RawFile, replace
from h5studio.files.stamps import Stamp
from h5studio.hdf5.clone.objects import OutsideError, resolve
from h5studio.hdf5.reading.superblock import seek_signature
from h5studio.hdf5.transactions import superblock
from h5studio.hdf5.transactions.access import Hold, changed, explained
from h5studio.hdf5.transactions.file import GuardedFile
from h5studio.hdf5.transactions.signals import signals_held

COPY_BELOW_BYTES = 32 << 20
_COPY_BLOCK = 4 << 20
_WRAPPERS = {h5py.h5g.GroupID: h5py.Group, h5py.h5d.DatasetID: h5py.Dataset}


class Transaction:
    """An HDF5 file open for writing, whose changes reach the disk at `commit` or not at all.

    `in_place` forces the journal (True) or prefers the copy (False). `create` makes a missing
    file, which appears at the first commit. With `copy_of`, `file` is made from that file, and
    replaced if it exists. `expected` is the state in which the file to be read must still be.
    With `scratch`, that private file is changed in its stead, and putting it in place is left to
    the caller.
    """

    file: h5py.File

    def __init__(
        self,
        file: StrPath,
        *,
        in_place: bool | None = None,
        create: bool = False,
        copy_of: Path | None = None,
        expected: Stamp | None = None,
        scratch: Path | None = None,
    ) -> None:
        self._scratch = scratch
        self.new_groups: dict[str, Any] = {}  # by path, to spare a walk from the root for each
        self.path = Path(file)
        self._real = Path(os.path.realpath(file))
        self._held = contextlib.ExitStack()
        self._guard: GuardedFile | None = None
        self._lock: Lock | None = None
        self._original: Hold | None = None
        self._staged: Path | None = None
        self._unchanged: list[Stamp] = []
        self._process = os.getpid()
        self.is_open = True
        # HDF5 would otherwise close the file after the interpreter that it calls is gone.
        atexit.register(self.abort)
        with self._aborting():
            self._start(in_place, create, copy_of, expected)

    def _start(
        self, in_place: bool | None, create: bool, copy_of: Path | None, expected: Stamp | None
    ) -> None:
        from h5studio.hdf5 import plugins  # noqa: F401  (registers the filters)

        if self._scratch:
            self._guard = GuardedFile(RawFile(self._scratch), is_private=True)
            self._open("r+")
            return
        if self._real.exists() or not (create or copy_of):
            self._original = Hold(self.path, may_replace=not in_place)
            self._held.callback(self._original.close)
        if copy_of:
            journal.recover(copy_of)
            self._unchanged.append(Stamp.of(copy_of))
        if expected and not expected.is_current():
            raise changed(expected.file)
        if copy_of:
            with RawFile(copy_of, os.O_RDONLY) as source:
                self._guard = self._stage(source)
            if _unmark(self._guard):
                progress.notice(
                    f"{printable(copy_of)} is open for writing elsewhere. "
                    "The copy has only what that program has flushed, so check it."
                )
        elif self._original is None or (create and not self._original.raw.state().st_size):
            self._guard = self._stage(None)
            self._open("w")
            return
        else:
            self._original.require_closed_hdf5()
            raw, state = self._original.raw, self._original.raw.state()
            if in_place is None:
                in_place = state.st_size >= COPY_BELOW_BYTES and not self._original.lock.has_readers
            if in_place or not can_be_replaced(state):
                self._guard = GuardedFile(raw, is_private=False)
            else:
                self._guard = self._stage(raw)
        self._open("r+")

    def _stage(self, source: RawFile | None) -> GuardedFile:
        size = source.state().st_size if source else 0
        output.check_outputs([self._real], (), force=True, needed_bytes=size)
        if self._original:
            self._unchanged.append(Stamp.of(self._real))
        made: list[Path] = []
        self._held.callback(output.remove_leftovers, made)
        output.make_folders(self._real, made)
        output.sweep(self._real.parent)
        self._staged = output.temporary_in(self._real.parent)
        self._held.callback(output.remove_leftovers, [self._staged])
        mode = stat.S_IMODE(source.state().st_mode) & 0o666 | 0o600 if source else 0o666
        raw = RawFile.create(self._staged, 0o600 if self._original else mode)
        self._held.callback(raw.close)
        self._lock = self._original.lock if self._original else None
        if not (self._lock and self._lock.is_by_name):
            self._lock = Lock(raw, self._real)
            self._held.callback(self._lock.release)
        if source:
            _copy(source, raw)
        return GuardedFile(raw, is_private=True)

    def _open(self, mode: str) -> None:
        self.new_groups.clear()
        # With no chunk cache, each write reaches the file object at once and nothing is left over.
        self.file = h5py.File(self._guard, mode, rdcc_nbytes=0)
        self._keeps_free_space = bool(self.file.id.get_create_plist().get_file_space_strategy()[1])

    def locate(self, path: str) -> Any:
        """The object at `path`. Never index `file` with a path that may hold an external link:
        HDF5 would look for its target in this same file."""
        with blamed_on(self.path, path):
            try:
                found = resolve(self.file.id, encode(paths.normalize(path)))
            except OutsideError as error:
                error.advice = "Open that file and change it there"
                raise
            if found is None:
                raise NotFoundError("there is no such object", advice="Check the path")
        return _WRAPPERS.get(type(found), h5py.Datatype)(found)

    @property
    def unused_bytes(self) -> int:
        """Freed since the file was opened, and still part of it."""
        return int(self.file.id.get_freespace())

    def check(self) -> None:
        """Raise, and abort, if a write has failed. Call it between blocks of work."""
        if not self.is_open:
            raise WriteError("the file has been closed", file=self.path, advice="Open it again")
        if self._guard and self._guard.failure:
            self.fail(self._guard.failure)

    def commit(self) -> None:
        """Make all changes so far durable, as one step."""
        self.check()
        with self._aborting():
            # The record of a file's free space is made true only by closing it.
            if self._keeps_free_space:
                self.file.close()
                self._publish()
                self._open("r+")
            else:
                self.file.flush()
                self._publish()

    def close(self) -> None:
        """Commit and let go of the file."""
        if self.is_open:
            with self._aborting():
                self.file.close()
                self._publish()
            self.abort()

    def abort(self) -> None:
        """Drop the changes since the last commit and let go of the file."""
        if not self.is_open:
            return
        self.is_open = False
        atexit.unregister(self.abort)
        if self._guard:
            self._guard.failure = self._guard.failure or InterruptedError()
            with contextlib.suppress(Exception):
                self.file.close()
        if os.getpid() != self._process:
            return  # a forked child must not undo its parent's work
        with self._held:
            if self._guard:
                self._guard.abandon()
                self._guard.raw.close()

    def fail(self, error: BaseException) -> NoReturn:
        """Abort, and raise `error` in the user's terms, or the failed write behind it."""
        cause = self._guard.failure if self.is_open and self._guard else None
        cause = cause if cause and isinstance(error, Exception) else error
        self.abort()
        if isinstance(cause, OSError):
            raise explained(cause, self.path) from cause
        if isinstance(cause, Error) and cause.file is None:
            cause.file = str(self.path)
        raise cause

    @contextlib.contextmanager
    def uninterrupted(self) -> Iterator[None]:
        """For a short step that Ctrl+C must wait for. An error within it aborts."""
        with signals_held(), self._aborting():
            yield

    @contextlib.contextmanager
    def _aborting(self) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, ValueError, KeyError) as error:
            self.fail(output.write_failure(error, self.path))
        except BaseException as error:
            self.fail(error)

    def _publish(self) -> None:
        guard = self._guard
        assert guard
        # A commit must not leave the mark that keeps other programs out after a crash.
        _unmark(guard)
        if guard.failure:
            raise guard.failure
        if self._staged:
            self._rename(guard, self._staged)
        elif not self._scratch:
            guard.commit()

    def _rename(self, guard: GuardedFile, staged: Path) -> None:
        if self._original:
            self._original.pass_permissions_to(staged)
        guard.raw.sync()
        for stamp in self._unchanged:
            if not stamp.is_current():
                raise changed(stamp.file)
        if not self._original and self._real.exists():
            raise changed(self.path)
        output.commit_to([(staged, self._real)])
        must_close = self._lock is not None and self._lock.is_by_name
        if must_close:  # Windows renames no open file
            guard.raw.close()
        if self._original:
            self._original.replace_with(staged)
        else:
            replace(staged, self._real)
            output.sync(self._real.parent)
        self._staged = None
        if must_close:
            guard.raw = RawFile(self._real)
            assert self._lock
            self._lock.move_to(guard.raw)
        guard.raw.path = self._real
        guard.rebase()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            self.close()
        else:
            self.fail(error)


def _unmark(guard: GuardedFile) -> bool:
    offset = seek_signature(guard.peek)
    if offset is None or not superblock.is_marked_open(guard.peek, offset):
        return False
    guard.put(offset, superblock.unmarked(guard.peek, offset))
    return True


def _copy(source: RawFile, copy: RawFile) -> None:
    size = source.state().st_size
    progress.begin("Copying", size)
    buffer, zeros = bytearray(min(size, _COPY_BLOCK)), bytes(min(size, _COPY_BLOCK))
    for offset in range(0, size, _COPY_BLOCK):
        count = source.read_into(offset, memoryview(buffer))
        if buffer != zeros:  # holes stay holes
            copy.write(offset, memoryview(buffer)[:count])
        progress.advance(count)
    copy.resize(size)
