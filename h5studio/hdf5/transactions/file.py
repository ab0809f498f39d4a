"""The file object through which HDF5 writes, so that the disk changes only at a commit."""

import contextlib
import os
import weakref
from functools import partial
from typing import Any

from h5studio.core import progress
from h5studio.files import journal as recovery
from h5studio.files import output, processes
from h5studio.files.journal_format import MOST_RECORD_BYTES, Journal, Origin, Record, journal_path
from h5studio.files.rawfile import Bytes, RawFile
from h5studio.hdf5.transactions.access import changed
from h5studio.hdf5.transactions.pages import PAGE, Pages


class GuardedFile:
    """Holds back writes to the committed bytes; what lies past them goes straight to disk.

    HDF5 can crash after a failed write, so it is never told of one. The first failure is kept in
    `failure`, and later writes are dropped.
    """

    def __init__(self, raw: RawFile, *, is_private: bool) -> None:
        self.raw = raw
        self.failure: BaseException | None = None
        self._journal: Journal | None = None
        self._pages = Pages(raw.path.parent)
        self._position = 0
        self.rebase(is_private=is_private)
        _OPEN.add(self)

    def rebase(self, *, is_private: bool = False) -> None:
        """Take the disk's state as committed. A private file has nothing to protect."""
        self._pages.close()
        self._pages = Pages(self.raw.path.parent)
        self._state = self.raw.state()
        self._size = self._state.st_size
        self._is_private = is_private
        self._kept = 0 if is_private else self._size

    # What h5py calls.

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        self._read(self._position, view)
        self._position += len(view)
        return len(view)

    def read(self, size: int) -> bytes:
        data = self.peek(self._position, size)
        self._position += len(data)
        return bytes(data)

    def write(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        self.put(self._position, view)
        self._position += len(view)
        return len(view)

    def truncate(self, size: int) -> int:
        try:
            if self.failure is None and size != self._size:
                self._clear_gap(size)
                if max(size, self._size) > self._kept:
                    self._prepare_to_extend()
                    self.raw.resize(max(size, self._kept))
                    self._state = self.raw.state()
        except BaseException as error:
            self.failure = error
        self._size = size
        return size

    def flush(self) -> None:
        pass

    # What the transaction calls.

    def peek(self, offset: int, size: int) -> bytearray:
        data = bytearray(max(0, min(size, self._size - offset)))
        self._read(offset, memoryview(data))
        return data

    def put(self, offset: int, data: Bytes) -> None:
        view = memoryview(data)
        try:
            if self.failure is None and self._is_private:
                self.raw.write(offset, view)
            elif self.failure is None:
                self._clear_gap(offset)
                inside = max(0, self._kept - offset)
                if inside:
                    self._pages.write(self.raw, self._kept, offset, view[:inside])
                if len(view) > inside:
                    self._prepare_to_extend()
                    self.raw.write(offset + inside, view[inside:])
                    self._state = self.raw.state()
        except BaseException as error:
            self.failure = error
        self._size = max(self._size, offset + len(view))

    def commit(self) -> None:
        """Make the held writes real. If this raises, call `abandon`."""
        self._verify()
        if len(self._pages) > MOST_RECORD_BYTES:
            progress.begin("Writing the journal", len(self._pages))
        has_records = False
        for offset, new in self._pages.pieces(MOST_RECORD_BYTES):
            old = self.raw.read(offset, len(new))
            if old != new:
                self._open_journal().add(Record(offset, old, new))
                has_records = True
            if len(self._pages) > MOST_RECORD_BYTES:
                progress.advance(len(new))
        if self._size > self._kept:
            self.raw.sync()
        if has_records:
            self._apply(self._open_journal())
        # The new state is whole and on disk. Whatever fails from here on leaves it so.
        journal, self._journal = self._journal, None
        if journal:
            with contextlib.suppress(OSError):
                journal.remove()
            recovery.point_at(self.raw, None)
        if self._size < self._kept:
            with contextlib.suppress(OSError):
                self.raw.resize(self._size)
        self.rebase()

    def abandon(self) -> None:
        """Return to the last commit. If the disk will not allow it, the next open does."""
        self._pages.close()
        journal, self._journal = self._journal, None
        if journal:
            with contextlib.closing(journal.raw), contextlib.suppress(OSError):
                if journal.sealed_size is None and not self._is_as_found(journal.origin):
                    journal.remove()  # the end of the file may be another program's by now
                else:
                    recovery.roll_back(self.raw, journal)
                recovery.point_at(self.raw, None)

    def disown(self) -> None:
        """Cut a forked child off from the file, whose position and lock it would share."""
        self.failure = self.failure or InterruptedError()
        with open(os.devnull, "r+b") as nothing:
            for descriptor in [self.raw.descriptor] * (
                not self.raw.closed
            ) + self._pages.descriptors:
                os.dup2(nothing.fileno(), descriptor, inheritable=False)

    def _apply(self, journal: Journal) -> None:
        self._verify()
        progress.committing()
        journal.seal(self.raw.state().st_size)
        journal.raw.sync()
        output.sync(journal.raw.path.parent)
        is_long = len(self._pages) > MOST_RECORD_BYTES
        if is_long:
            progress.begin("Writing the changes", len(self._pages))
        # The first page, which says where the file ends, goes last: until then, other programs
        # cannot reach the added bytes that a rollback would cut off.
        head = b""
        for offset, new in self._pages.pieces(MOST_RECORD_BYTES):
            skipped = 0 if offset else PAGE
            head = head or new[:skipped]
            journal.heartbeat(durable=True)
            self.raw.write(offset + skipped, memoryview(new)[skipped:])
            if is_long:
                progress.advance(len(new))
        journal.heartbeat(durable=True)
        self.raw.write(0, head)
        self.raw.sync()

    def _read(self, offset: int, view: memoryview) -> None:
        count = self.raw.read_into(offset, view[: max(0, self._size - offset)])
        view[count:] = bytes(len(view) - count)
        if offset < self._kept and len(self._pages) and self.failure is None:
            self._pages.patch(offset, view[:count])

    def _clear_gap(self, end: int) -> None:
        """Bytes that were cut off must read as zeros once the file grows over them again."""
        end = min(end, self._kept)
        for offset in range(self._size, end, MOST_RECORD_BYTES):
            zeros = bytes(min(MOST_RECORD_BYTES, end - offset))
            self._pages.write(self.raw, self._kept, offset, memoryview(zeros))

    def _prepare_to_extend(self) -> None:
        if not self._is_private:
            if not self._is_as_left():
                self._verify()
            self._open_journal().heartbeat(durable=False)

    def _open_journal(self) -> Journal:
        if self._journal is None:
            self._verify()
            path = journal_path(self.raw.path)
            # One can be left only by a commit of ours that was complete.
            path.unlink(missing_ok=True)
            progress.if_killed(self.raw.path, partial(recovery.recover, self.raw.path))
            recovery.point_at(self.raw, self.raw.path)
            self._journal = Journal.begin(path, self.raw)
            self._journal.heartbeat(durable=False)
        return self._journal

    def _verify(self) -> None:
        """Notice a writer that takes no lock, and a file that was moved or replaced."""
        # On a network disk, our own writes can change the date some time after they return.
        is_same = self._is_as_found(self._journal.origin) if self._journal else self._is_as_left()
        path = self.raw.path
        if not (is_same and path.exists() and os.path.samestat(self._state, path.stat())):
            raise changed(path)

    def _is_as_left(self) -> bool:
        now, then = self.raw.state(), self._state
        return (now.st_size, now.st_mtime_ns) == (then.st_size, then.st_mtime_ns)

    def _is_as_found(self, origin: Origin | None) -> bool:
        return origin is not None and origin.matches(origin.samples(self.raw))


_OPEN: weakref.WeakSet[GuardedFile] = weakref.WeakSet()
processes.after_fork(lambda: [*map(GuardedFile.disown, _OPEN)])
