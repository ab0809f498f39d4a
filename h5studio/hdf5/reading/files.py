"""Opening an HDF5 file for reading, in whatever state it is. No lock is ever held."""

import atexit
import io
import os
import weakref
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, cast

import h5py

from h5studio.core import progress
from h5studio.core.errors import FetchError, ReadError, StrPath, reason
from h5studio.core.sizes import format_size
from h5studio.files.drivers import driver_refusal
from h5studio.files.journal import recover
from h5studio.files.location import FileSpan, OpenSpan
from h5studio.files.locks import has_writer
from h5studio.files.spans import Span
from h5studio.files.unrecognised import HEAD_BYTES, unrecognised
from h5studio.files.urls import Url, local
from h5studio.hdf5 import plugins  # noqa: F401  (registers the filters)
from h5studio.hdf5.reading.superblock import Superblock, find_signature, read_superblock

# What h5py raises on a damaged file.
HDF5_ERRORS = (
    OSError,
    RuntimeError,
    LookupError,
    ValueError,
    TypeError,
    OverflowError,
    SystemError,
    MemoryError,
)

RESTORE = "The file is probably damaged; restore it from a copy"
_FETCH_AGAIN = "Download or copy it again; if it was cut into pieces, join them all first"
_BEING_WRITTEN = "another program is writing this file, or stopped without closing it"


def open_file(path: StrPath, span: Span | None = None, *, even_if_unclosed: bool = False) -> Any:
    """An `h5py.File` for reading. Unlike a `Source`, it refuses a file that is not complete.

    `even_if_unclosed` accepts one whose writer has died. A read then fails if it changes after all.
    """
    file = OpenFile(local(path), span)
    if file.is_truncated:
        file.close()
        raise ReadError(file.truncation, file=path, advice=_FETCH_AGAIN)
    if span is None and not file.is_native:
        file.close()
        if has_writer(file.path):
            advice = "Wait until it has finished"
            raise ReadError("another program is writing this file", file=path, advice=advice)
        if even_if_unclosed:
            return open_file(path, FileSpan(file.path))
        advice = "If it has stopped, Repack makes a sound copy: h5studio repack FILE -o OUT"
        raise ReadError(_BEING_WRITTEN, file=path, advice=advice)
    file.release_span()
    return file.h5


class OpenFile:
    """An `h5py.File`, with its state and direct access to its bytes.

    HDF5 refuses files that are truncated or marked as being written. Those, and files inside an
    archive or at a URL, are read through h5py's file-object driver, which must never follow a
    name into another file: it would open this one again.
    """

    def __init__(self, path: Path, span: Span | None = None) -> None:
        progress.working_on(path)
        self.is_remote = isinstance(path, Url)
        if self.is_remote:
            span = span or FileSpan(path)
        elif span is None:
            recover(path)
        self.path = path
        self.folder = (path if self.is_remote else Path(os.path.abspath(path))).parent
        self.member_counts: dict[int, int] = {}  # of huge groups, by address
        self.heap_sizes: dict[int, int] = {}  # of the same, where they are in the oldest format
        self._span: Span = span or OpenSpan(path)
        self._own = cast(OpenSpan, self._span) if span is None else None
        self.size = self._span.size
        # A span in an archive opens its file for each read, and HDF5 makes many small ones.
        self._read_some = partial(_read_at, span.stream()) if span else self._span.read_some
        self._window: _OpenEnded | None = None
        self._modified_ns = self._modified()
        try:
            self.superblock = self._read_superblock()
            self.h5 = self._open()
        except HDF5_ERRORS as error:
            try:
                problem, advice = self.explain(error, "the file cannot be opened")
            finally:
                self.release_span()
            raise driver_refusal(path) or ReadError(problem, file=path, advice=advice) from None
        except BaseException:
            self.release_span()
            raise

    def _read_superblock(self) -> Superblock:
        if superblock := read_superblock(self._span):
            return superblock
        if find_signature(self._span) is None:
            raise unrecognised(self.path, self._span.head(HEAD_BYTES))
        raise ReadError(
            "the file starts as HDF5, but its header is truncated or damaged",
            file=self.path,
            advice="Download or copy it again",
        )

    def _open(self) -> Any:
        state = self.superblock
        if self._own and (state.is_swmr or not self.is_truncated):
            # This process may have the file open already, and then the flags have to agree.
            for locking in (False, None):
                try:
                    h5 = h5py.File(self.path, "r", locking=locking, swmr=state.is_swmr)
                    is_shared = locking is None or h5.id.get_intent() & h5py.h5f.ACC_RDWR
                    return h5 if is_shared else _reopened_apart(h5, self._own.raw.state())
                except OSError as error:
                    if "flag values don't match" not in str(error):
                        break
        self._window = _OpenEnded(self._read_some)
        _through_python.add(self)
        if self.is_remote or not isinstance(self._span, FileSpan):
            return h5py.File(self._window, "r")
        # Under its own name, by which a copy finds its user block and the files that it names.
        access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
        access.set_fileobj_driver(h5py.h5fd.fileobj_driver, self._window)
        return h5py.File(h5py.h5f.open(os.fsencode(self.path), h5py.h5f.ACC_RDONLY, access))

    @property
    def is_native(self) -> bool:
        """Whether HDF5 reads the file by itself, and so can reach the files that it names."""
        return self._window is None

    @property
    def is_truncated(self) -> bool:
        return self.size < self.superblock.file_size and not self.superblock.is_being_written

    def _modified(self) -> int:
        return self._own.raw.state().st_mtime_ns if self._own and not self._own.raw.closed else 0

    @property
    def is_being_written(self) -> bool:
        """Only the newest format records this; an older file shows it by changing."""
        return self.superblock.is_being_written or self._modified() != self._modified_ns

    @property
    def truncation(self) -> str:
        sizes = format_size(self.size), format_size(self.superblock.file_size)
        if sizes[0] == sizes[1]:
            sizes = f"{self.size:,} bytes", f"{self.superblock.file_size:,} bytes"
        return f"the file is truncated: it has {sizes[0]} of {sizes[1]}"

    @property
    def warnings(self) -> tuple[str, ...]:
        if self.is_truncated:
            return (f"{self.truncation}. What lies past its end cannot be read. {_FETCH_AGAIN}.",)
        if self.is_being_written and not self.superblock.is_swmr:
            return (f"{_BEING_WRITTEN}. What it has not flushed is missing.",)
        return ()

    @property
    def is_on_disk(self) -> bool:
        """False where this process writes to the file as well, and may hold newer bytes."""
        return not self.h5.id.get_intent() & h5py.h5f.ACC_RDWR

    def read_into(self, offset: int, buffer: Any) -> None:
        """Not for use from two threads."""
        out = memoryview(buffer).cast("B")
        # A damaged address can lie beyond what the system takes for an offset.
        if not 0 <= offset < 1 << 62 or self._read_some(offset, out) < len(out):
            raise _PastEndError

    def read_runs(self, offsets: list[int], length: int, out: memoryview) -> None:
        """The offsets ascend."""
        if offsets[0] < 0 or offsets[-1] + length > self.size:
            raise _PastEndError
        self._span.read_runs(offsets, length, out)

    def check_whole(self) -> None:
        """HDF5 makes up zeros for bytes that were cut off after it opened the file."""
        expected = min(self.size, self.superblock.file_size)
        if self._own and self.is_native and self._own.raw.state().st_size < expected:
            raise _PastEndError

    def check_fetched(self) -> None:
        """Raise what stopped a fetch, which HDF5 has turned into a failure of its own."""
        if self._window is not None and (failure := self._window.failure):
            self._window.failure = None
            raise failure from None

    def explain(self, error: BaseException, failure: str) -> tuple[str, str]:
        """The problem and the next step, for an error that HDF5 raised."""
        self.check_fetched()
        past_end = isinstance(error, _PastEndError)
        if self._window is not None and self._window.overran:
            past_end, self._window.overran = True, False
        if isinstance(error, MemoryError) or "memory allocation failed" in str(error):
            return f"{failure}: it needs more memory than there is", "Read a smaller part of it"
        if hasattr(self, "superblock"):
            if self.superblock.is_being_written:
                return f"{failure}: {_BEING_WRITTEN}", "Reload once it has flushed its data"
            if self.is_truncated and (past_end or not hasattr(self, "h5")):
                return f"{failure} because {self.truncation}", _FETCH_AGAIN
        if past_end:
            return f"{failure}: the file ends too soon", "If it has just changed, open it again"
        if self._modified() != self._modified_ns:
            return f"{failure}: another program is writing this file", "Open it again"
        return f"{failure}: {reason(error)}", RESTORE

    def release_span(self) -> None:
        if self._own:
            self._own.close()

    def close(self) -> None:
        try:
            self.h5.close()
        except HDF5_ERRORS:
            pass  # nothing was written, so nothing can be lost
        finally:
            self.release_span()

    def __del__(self) -> None:
        if hasattr(self, "_own"):
            self.release_span()


# By device and inode: each handle that is open apart, and the file's size and time at that moment.
_apart: dict[tuple[int, int], list[tuple[weakref.ref[Any], tuple[int, int]]]] = {}


def _reopened_apart(h5: Any, state: os.stat_result) -> Any:
    """HDF5 shares a file within a process, and h5py's locking would then clash with ours.

    It does not share between drivers. The log driver, told to log nothing, reads as the usual one.
    """
    file, now = (state.st_dev, state.st_ino), (state.st_size, state.st_mtime_ns)
    others = _apart[file] = [(handle, then) for handle, then in _apart.get(file, ()) if handle()]
    if any(then != now for _, then in others):
        return h5  # it would share what an earlier handle has cached, which is out of date
    name, intent, access = h5.id.name, h5.id.get_intent(), h5.id.get_access_plist()
    h5.id.close()
    access.set_fapl_log(os.fsencode(os.devnull), 0, 0)
    apart = h5py.File(h5py.h5f.open(name, intent, access))
    others.append((weakref.ref(apart.id), now))
    return apart


_through_python: weakref.WeakSet[OpenFile] = weakref.WeakSet()


@atexit.register
def _close_forgotten() -> None:
    """HDF5 would close them once Python has gone, and crash in calling their file objects."""
    for file in list(_through_python):
        if hasattr(file, "h5"):
            file.close()


def _read_at(stream: Any, offset: int, out: memoryview) -> int:
    stream.seek(offset)
    return int(stream.readinto(out))


class _PastEndError(OSError):
    pass


class _OpenEnded(io.RawIOBase):
    """A file that claims to be endless, and fails on a read of bytes that it lacks."""

    def __init__(self, read_some: Callable[[int, memoryview], int]) -> None:
        self._read_some = read_some
        self._position = 0
        self.overran = False
        self.failure: BaseException | None = None

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, 1 << 62)[whence]
        return self._position

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self.failure:
            raise OSError
        try:
            count = self._read_some(self._position, memoryview(buffer).cast("B"))
        except BaseException as error:
            if isinstance(error, Exception) and not isinstance(error, FetchError):
                raise
            self.failure = error
            raise OSError from None
        if count < len(buffer):
            self.overran = True
            raise _PastEndError
        self._position += len(buffer)
        return len(buffer)
