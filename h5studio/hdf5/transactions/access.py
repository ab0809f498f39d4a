"""Getting the right to change a file that exists."""

import contextlib
import errno
import os
import shutil
from pathlib import Path

from h5studio.core.errors import (
    CLOSE_IT,
    NotFoundError,
    RefusedError,
    WriteError,
    is_in_use,
    reason,
)
from h5studio.files import journal, output
from h5studio.files.locks import BusyError, ChangedError, Lock, ReadOnlyError, busy
from h5studio.files.ownership import can_be_replaced, give_owner
from h5studio.files.rawfile import RawFile, replace
from h5studio.hdf5.reading.superblock import seek_signature
from h5studio.hdf5.transactions import superblock


class Hold:
    """A file that is open and locked, with nothing left over from an earlier save."""

    def __init__(self, file: Path, *, may_replace: bool = True) -> None:
        require_writable(file)
        real = Path(os.path.realpath(file))
        try:
            with contextlib.ExitStack() as held:
                self.raw = held.enter_context(RawFile(real))
                is_free = (
                    may_replace and can_be_replaced(self.raw.state()) and not journal.find(real)
                )
                self.lock = Lock(self.raw, real, beside_readers=is_free)
                held.callback(self.lock.release)
                if not os.path.samestat(self.raw.state(), real.stat()):
                    raise busy(file)  # another save replaced it between the open and the lock
                if leftover := journal.find(real):
                    journal.settle(self.raw, leftover)
                self._held = held.pop_all()
        except OSError as error:
            raise explained(error, file) from error

    def require_closed_hdf5(self) -> None:
        offset = seek_signature(self.raw.read)
        if offset is None:
            raise RefusedError(
                "this is not an HDF5 file, and only those can be changed",
                file=self.raw.path,
                advice="Convert it to HDF5 first",
            )
        if superblock.is_marked_open(self.raw.read, offset):
            raise BusyError(
                "the file is marked as open for writing elsewhere",
                file=self.raw.path,
                advice="Close it there. If that program crashed, clear the mark with h5clear -s",
            )

    def pass_permissions_to(self, successor: Path) -> None:
        with contextlib.suppress(OSError):
            give_owner(successor, self.raw.state())
        # Also access lists and extended attributes. Some file systems have no permissions at all.
        with contextlib.suppress(PermissionError):
            shutil.copystat(self.raw.path, successor)
            os.utime(successor)

    def replace_with(self, successor: Path) -> None:
        if self.lock.is_by_name:
            self.raw.close()  # Windows renames no open file
        replace(successor, self.raw.path)
        output.sync(self.raw.path.parent)

    def close(self) -> None:
        self._held.close()


def changed(file: Path) -> ChangedError:
    return ChangedError(
        "another program has changed the file since it was read, so nothing was written",
        file=file,
        advice="Open it again, or write to another name",
    )


def explained(error: OSError, file: Path) -> WriteError:
    if is_in_use(error):
        return BusyError(reason(error), file=file, advice=CLOSE_IT)
    if isinstance(error, PermissionError) or error.errno == errno.EROFS:
        return _read_only(file, f"it cannot be written ({reason(error)})")
    return output.write_failure(error, file)


def require_writable(file: Path) -> None:
    real = Path(os.path.realpath(file))
    if not real.exists():
        raise NotFoundError("no such file", file=file, advice="Check the path")
    if not real.is_file():
        raise RefusedError("this is not an ordinary file", file=file, advice="Choose an HDF5 file")
    # The mode is asked as well, because the system lets an administrator write anything.
    if not real.stat().st_mode & 0o222 or not os.access(real, os.W_OK):
        raise _read_only(file, "the file is read-only")
    if not os.access(real.parent, os.W_OK | os.X_OK):
        raise _read_only(file, "its folder is read-only, and a safe save needs a second file there")


def _read_only(file: Path, problem: str) -> ReadOnlyError:
    return ReadOnlyError(problem, file=file, advice="Allow writing, or write to another place")
