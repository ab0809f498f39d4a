"""Where a file is, and its bytes as a span. Whatever reads a user's file starts here."""

import os
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import Self, TypeAlias

from h5studio.core.errors import CLOSE_IT, NotFoundError, ReadError, is_in_use, reason
from h5studio.core.placement import Place
from h5studio.files.rawfile import RawFile
from h5studio.files.spans import Span
from h5studio.files.stamps import Stamp
from h5studio.files.urls import Url

# Readers name its neighbours with `name`, `suffix`, `parent`, `with_name` and `/`, and leave all
# that touches it to this module and `Stamp`. `Path(location)` and `os.path` would lose a URL.
Location: TypeAlias = Path | Url


def is_file(location: Location) -> bool:
    """False also for a name that is too long or may not be looked at, where `Path` raises."""
    return location.is_file() if isinstance(location, Url) else os.path.isfile(location)


def is_folder(location: Location) -> bool:
    return location.is_dir() if isinstance(location, Url) else os.path.isdir(location)


def files_in(folder: Location, pattern: str = "*", usual: Iterable[str] = ()) -> list[Location]:
    """A web server lists no folders, so there the `usual` names are tried."""
    found = list(folder.glob(pattern))
    if isinstance(folder, Url) and not found:
        found = [folder / name for name in usual]
    return sorted(filter(is_file, found))


def read_head(location: Location, length: int) -> bytes:
    with OpenSpan(location) as span:
        return span.head(length)


def require_file(location: Location) -> None:
    """Refuse anything else unopened, as a pipe or a device could block."""
    if isinstance(location, Url):
        location.remote()
        return
    try:
        mode = os.stat(location).st_mode
    except (FileNotFoundError, NotADirectoryError, ValueError):
        problem, advice = "there is no such file", "Check the path"
        if os.path.islink(location):
            problem = f"this is a link to {os.readlink(location)}, which does not exist"
            advice = "Restore that file"
        raise NotFoundError(problem, file=location, advice=advice) from None
    except OSError as error:
        raise _unopened(location, error) from None
    if stat.S_ISDIR(mode):
        raise ReadError("this is a folder, not a file", file=location, advice="Choose a file in it")
    if not stat.S_ISREG(mode):
        advice = "Save its data to a file first"
        raise ReadError("this is a pipe or a device, not a file", file=location, advice=advice)


def _unopened(location: Location, error: OSError) -> ReadError:
    advice = CLOSE_IT if is_in_use(error) else "Check its path and permissions"
    return ReadError(f"the file cannot be opened: {reason(error)}", file=location, advice=advice)


def _unread(location: Location, error: OSError) -> ReadError:
    advice = CLOSE_IT if is_in_use(error) else "Check the file and its disk"
    return ReadError(reason(error), file=location, advice=advice)


class OpenSpan(Span):
    """A file held open until it is closed, which another program may be writing meanwhile.

    Its failures are ReadErrors, so that they are never taken for a failed write.
    """

    def __init__(self, location: Location) -> None:
        require_file(location)
        self.location = location
        self._remote = location.remote() if isinstance(location, Url) else None
        if self._remote:
            self.size = self._remote.size
            return
        try:
            self.raw = RawFile(location, os.O_RDONLY)
        except OSError as error:
            raise _unopened(location, error) from None
        self.size = self.raw.state().st_size

    def read_some(self, offset: int, out: memoryview) -> int:
        if self._remote:
            return self._remote.read_some(offset, out)
        try:
            return self.raw.read_into(offset, out)
        except OSError as error:
            raise _unread(self.location, error) from None

    def read_runs(self, offsets: Iterable[int], length: int, out: memoryview) -> None:
        if self._remote:
            self._remote.read_runs(offsets, length, out)
            return
        try:
            if not self.raw.read_runs(offsets, length, out):
                raise ReadError("it ends too soon", file=self.location, advice="Copy it again")
        except OSError as error:
            raise _unread(self.location, error) from None

    def close(self) -> None:
        if not self._remote:
            self.raw.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class FileSpan(Span):
    """A file that must stay as it is. It is opened for each read, so shards cost no handles."""

    def __init__(self, location: Location) -> None:
        self.stamp = Stamp.of(location)
        self.location, self.size = self.stamp.file, self.stamp.size
        require_file(location)
        self._remote = location.remote() if isinstance(location, Url) else None

    def place(self) -> Place | None:
        return None if self._remote else Place(self.location, 0)

    def read_runs(self, offsets: Iterable[int], length: int, out: memoryview) -> None:
        if self._remote:
            self._remote.read_runs(offsets, length, out)
            return
        try:
            with RawFile(self.location, os.O_RDONLY) as raw:
                if self.stamp.matches(raw.state()) and raw.read_runs(offsets, length, out):
                    return
        except OSError as error:
            raise _unread(self.location, error) from None
        raise ReadError(
            "the file has changed since it was opened", file=self.location, advice="Open it again"
        )
