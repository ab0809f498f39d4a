"""New files appear whole or not at all, and never in place of an input."""

import contextlib
import errno
import os
import re
import stat
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Self

from h5studio.core import progress
from h5studio.core.errors import (
    CLOSE_IT,
    OutputExistsError,
    WriteError,
    is_in_use,
    reason,
)
from h5studio.core.options import FORCE
from h5studio.core.sizes import format_size
from h5studio.files.rawfile import NOT_IN_NAMES, RawFile, replace, sync_descriptor
from h5studio.files.stamps import Stamp
from h5studio.files.urls import local
from h5studio.files.write_behind import WriteBehind

_TEMPORARY = re.compile(r"\.h5studio-([0-9a-f]{8})-([0-9]{1,9})-[0-9a-f]{8}\.partial")
_NO_ROOM = (errno.ENOSPC, errno.EFBIG, getattr(errno, "EDQUOT", errno.ENOSPC))

Renames = Sequence[tuple[Path, Path]]


def check_outputs(
    outputs: Sequence[Path], inputs: Iterable[Stamp], *, force: bool, needed_bytes: int = 0
) -> None:
    """Refuse outputs that cannot or must not be written. Touches nothing."""
    taken = {_file_id(stamp.file) for stamp in inputs} - {None}
    for output in map(local, outputs):
        try:
            _check_output(output, taken, force)
        except (OSError, ValueError) as error:
            raise WriteError(reason(error), file=output, advice="Choose another name") from None
    if outputs:
        import shutil  # every reader imports this module as it starts

        free = shutil.disk_usage(nearest_existing(outputs[0])).free
        if needed_bytes > free:
            raise WriteError(
                f"it needs {format_size(needed_bytes)}, but only {format_size(free)} is free",
                file=outputs[0],
                advice="Free some space, or choose a folder on another disk",
            )


def _check_output(output: Path, taken: set[tuple[int, int] | None], force: bool) -> None:
    if barred := NOT_IN_NAMES.intersection(str(output).removeprefix(output.anchor)):
        problem = f"a name cannot hold {min(barred)} on this system"
        raise WriteError(problem, file=output, advice="Choose another name")
    if output.is_dir():
        raise WriteError("this is a folder", file=output, advice="Give the output a file name")
    if _file_id(output) in taken:
        raise WriteError(
            "the output would replace an input", file=output, advice="Choose another name"
        )
    if output.exists() and not output.is_file():
        raise WriteError("this is not an ordinary file", file=output, advice="Choose another name")
    if os.path.lexists(output) and not force:
        raise _exists(output)
    folder = nearest_existing(output)
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise WriteError(
            f"{folder} is not a folder that you can write to", file=output, advice="Choose another"
        )


def _exists(output: Path) -> OutputExistsError:
    return OutputExistsError(
        "the output already exists",
        file=output,
        advice=f"Choose another name, or replace it with {FORCE}",
    )


def _file_id(file: Path) -> tuple[int, int] | None:
    try:
        state = file.stat()
    except OSError:
        return None
    return state.st_dev, state.st_ino


def nearest_existing(output: Path) -> Path:
    for folder in output.absolute().parents:
        if folder.exists():
            return folder
    problem = f"the drive {output.drive} cannot be reached"
    raise WriteError(problem, file=output, advice="Connect it, or choose another place")


def write_failure(error: BaseException, file: Path) -> WriteError:
    """Explain a failed write. HDF5 reports the system's error number only in its text."""
    if is_in_use(error):
        return WriteError(f"could not be written, as {reason(error)}", file=file, advice=CLOSE_IT)
    quoted = re.search(r"errno = (\d+)", str(error))
    number = int(quoted[1]) if quoted else getattr(error, "errno", None)
    advice = "Free some space, or choose" if number in _NO_ROOM else "Check the folder, or choose"
    return WriteError(
        f"could not be written ({os.strerror(number) if number else reason(error)})",
        file=file,
        advice=f"{advice} another place",
    )


def sync(path: Path) -> None:
    """Flush a file, or a folder's entries where the system can, to the disk."""
    if not path.is_dir():
        with RawFile(path) as raw:
            raw.sync()
        return
    with contextlib.suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            sync_descriptor(descriptor)
        finally:
            os.close(descriptor)


def require_size(file: Path, size: int) -> None:
    if (found := file.stat().st_size) != size:
        raise OSError(f"it has {found:,} bytes on disk, not the {size:,} that were written")


def make_folders(file: Path, made: list[Path]) -> None:
    """Make the missing folders above `file`, noting in `made` what a failure must remove."""
    for missing in reversed([path for path in file.parents if not path.exists()]):
        progress.temporary(missing)
        missing.mkdir(exist_ok=True)
        made.append(missing)


def commit_to(renames: Renames) -> None:
    """Pass the point of no return. The renames follow, and count only once the last is made."""
    progress.if_killed(renames[-1][1], partial(_take_back, renames))
    progress.committing()


def _take_back(renames: Renames) -> bool:
    if not os.path.lexists(renames[-1][0]):
        return False
    for before, after in reversed(renames):
        if not os.path.lexists(before):
            with contextlib.suppress(OSError):
                replace(after, before)
    return True


def temporary_in(folder: Path) -> Path:
    """A fresh hidden name that a supervisor, or failing that the next writer, will clear away."""
    path = folder / f".h5studio-{host_tag()}-{os.getpid()}-{os.urandom(4).hex()}.partial"
    progress.temporary(path)
    return path


def host_tag() -> str:
    """Tells the files of this computer from those of others that share a folder."""
    import platform
    import zlib

    return f"{zlib.crc32(os.fsencode(platform.node())):08x}"


def sweep(folder: Path) -> None:
    """Remove temporary files whose process, on this computer, was killed."""
    for path in folder.glob(".h5studio-*.partial"):
        import psutil

        match = _TEMPORARY.fullmatch(path.name)
        if match and match[1] == host_tag() and not psutil.pid_exists(int(match[2])):
            with contextlib.suppress(OSError):
                path.unlink()


class Staging:
    """Write beside the destinations; on a clean exit, sync and rename all of them.

    with Staging(plan.inputs, force=plan.force) as staging:
        write(staging.add(destination))
    """

    def __init__(
        self, inputs: Iterable[Stamp] = (), *, force: bool = False, outdated: Sequence[Path] = ()
    ) -> None:
        """The `outdated` files go in the same step in which the new ones come."""
        self._outdated = outdated
        self._inputs = tuple(inputs)
        self._force = force
        self._files: list[tuple[Path, Path]] = []
        self._folders: set[Path] = set()
        self._leftovers: list[Path] = []
        self._latest: Path | None = None
        self._behind = WriteBehind()

    def __enter__(self) -> Self:
        self._verify_inputs()
        return self

    def add(self, destination: Path) -> Path:
        """The temporary path, not yet created, that will become `destination`."""
        self._latest = destination
        check_outputs([destination], self._inputs, force=self._force)
        destination = Path(os.path.realpath(destination))
        folder = destination.parent
        if folder not in self._folders:
            make_folders(destination, self._leftovers)
            sweep(folder)
            self._folders.add(folder)
        self._files.append((temporary_in(folder), destination))
        self._behind.follow(self._files[-1][0])
        return self._files[-1][0]

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._behind.stop()
        try:
            if error is None:
                self._commit()
            elif isinstance(error, Exception):
                # A changed input is the real cause of whatever went wrong in reading it.
                self._verify_inputs()
                if isinstance(error, OSError) or "errno = " in str(error):
                    raise error
        except (OSError, RuntimeError, ValueError) as failure:
            raise write_failure(failure, self._latest or Path()) from failure
        finally:
            remove_leftovers([*self._leftovers, *(temporary for temporary, _ in self._files)])

    def _verify_inputs(self) -> None:
        for stamp in self._inputs:
            stamp.verify()

    def _commit(self) -> None:
        progress.begin("Flushing to disk")
        if self._behind.failure:
            raise self._behind.failure
        if not self._files:
            return
        sizes = [temporary.stat().st_size for temporary, _ in self._files]
        for (temporary, destination), size in zip(self._files, sizes, strict=True):
            self._latest = destination
            sync(temporary)
            require_size(temporary, size)
            if os.path.lexists(destination):
                if not self._force:
                    raise _exists(destination)
                temporary.chmod(stat.S_IMODE(destination.stat().st_mode))
        self._verify_inputs()
        # Old files step aside until the last rename, so that a set is never half replaced.
        old = [*self._outdated, *(destination for _, destination in self._files[:-1])]
        aside = {file: temporary_in(file.parent) for file in old if os.path.lexists(file)}
        self._leftovers += aside.values()
        renames = [*aside.items(), *self._files]
        commit_to(renames)
        try:
            for before, after in renames:
                self._latest = before if before in aside else after
                replace(before, after)
        except BaseException:
            _take_back(renames)
            raise
        for folder in self._folders:
            sync(folder)
        for (_, destination), size in zip(self._files, sizes, strict=True):
            self._latest = destination
            try:
                require_size(destination, size)
            except OSError:
                remove_leftovers([destination])
                raise


def remove_leftovers(leftovers: Sequence[Path]) -> None:
    """Remove files and empty folders, last first."""
    for path in reversed(leftovers):
        with contextlib.suppress(OSError):
            if path.is_dir():
                path.rmdir()
            else:
                path.unlink()
