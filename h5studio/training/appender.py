"""Appending rows from Python, quickly and without risk to the rows already there."""

import atexit
import os
import threading
import warnings
import weakref
from collections.abc import Sequence
from typing import Any, NoReturn, Self

from numpy.typing import NDArray

from h5studio.core.errors import RefusedError, ResultWarning, StrPath, WriteError
from h5studio.files.urls import local
from h5studio.hdf5.appending.row_writer import RowWriter
from h5studio.hdf5.appending.target import Target, require_distinct, require_in_step
from h5studio.hdf5.repacking.options import Compression
from h5studio.hdf5.transactions.transaction import Transaction
from h5studio.training import casts
from h5studio.training.arguments import Axes, axes_by_path, dataset_paths
from h5studio.training.companions import falling_behind, find_in_step


class Appender:
    """Appends rows to one dataset, or to several in step. What is missing is created.

        with Appender("train.h5", ["images", "label"]) as out:
            out.append(images, labels)

    Rows become durable at `flush` and on closing, for all datasets at once. If the process is
    killed, the file goes back to the last flush. An exception in the `with` block loses nothing.
    Threads may share it: each call's rows land whole and in step. Other processes may not.

    axis: the axis to append along, or one for each name. By default it is the growable one.
    compression: for datasets that are created: "lzf", "gzip", "gzip:6", "lz4", "zstd" or "blosc".
    lossy: round values that the dataset's type cannot hold exactly, instead of refusing them.
    """

    _process: int | None = None  # that has it open

    def __init__(
        self,
        file: StrPath,
        datasets: str | Sequence[str],
        *,
        axis: Axes = None,
        compression: str | None = None,
        lossy: bool = False,
    ) -> None:
        self._paths = dataset_paths(datasets)
        require_distinct(self._paths)
        self._axes = axes_by_path(axis, self._paths)
        self._compression = None if compression is None else Compression.parse(compression)
        self._lossy = lossy
        self._file = local(file)
        self._writers: list[RowWriter] = []
        self._is_changed = False
        self._lock = threading.RLock()  # a signal handler may flush in the middle of a call
        self._transaction = Transaction(self._file, in_place=True, create=True)
        try:
            self._targets, left = find_in_step(self._transaction, self._paths, self._axes)
            for target in self._targets.values():
                if target.warning:
                    message = f"{file}: {target.path}: {target.warning}"
                    warnings.warn(message, ResultWarning, stacklevel=2)
            if left:
                message = (
                    f"{file}: {falling_behind(left, self._targets.values())} If their "
                    f"rows belong together, name them all: {[*self._paths, *left[:3]]}."
                )
                warnings.warn(message, ResultWarning, stacklevel=2)
        except BaseException as error:
            self._transaction.fail(error)
        self._rows = max((target.count for target in self._targets.values()), default=0)
        self._process = os.getpid()
        # Registered after the transaction's own hook, so it runs before that drops the rows.
        alive = weakref.WeakMethod(self.__del__)
        self._at_exit = atexit.register(lambda: (close := alive()) and close())

    @property
    def rows(self) -> int:
        """The number of rows in each dataset, counting those not yet flushed."""
        return self._rows

    def append(self, *rows: Any) -> None:
        """Append one row or many to each dataset, as NumPy arrays or PyTorch tensors.

        A dataset is created with as many axes as its first array has. To start one from a
        single row, use `append_row`.
        """
        with self._turn():
            self._append(rows, one_row=False)

    def append_row(self, *row: Any) -> None:
        """Append exactly one row to each dataset."""
        with self._turn():
            self._append(row, one_row=True)

    def flush(self) -> None:
        """Make every row so far survive a crash. It waits for the disk, so not for each row."""
        with self._turn():
            self._require_open()
            if self._is_changed:
                with self._transaction.uninterrupted():
                    self._settle()
                    self._transaction.commit()

    def close(self) -> None:
        """Flush, and let go of the file."""
        if self._process != os.getpid():
            return
        with self._lock, self._transaction.uninterrupted():
            atexit.unregister(self._at_exit)
            if self._is_changed and self._transaction.is_open:
                self._settle()
                self._transaction.close()
            self._transaction.abort()
            self._writers.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise self._other_process()

    def _other_process(self) -> WriteError:
        return WriteError(
            "an Appender cannot be used by another process than the one that opened it",
            file=self._file,
            advice="Send the rows to that process, or give each process a file of its own",
        )

    def _turn(self) -> threading.RLock:
        # In a forked child, the lock may be held for ever by a thread that is not there.
        if self._process != os.getpid():
            raise self._other_process()
        return self._lock

    def _require_open(self) -> None:
        if not self._transaction.is_open:
            raise WriteError("this Appender is closed", file=self._file, advice="Open a new one")

    def _append(self, given: Sequence[Any], *, one_row: bool) -> None:
        self._require_open()
        targets, blocks = self._checked(given, one_row)
        if not self._writers:
            with self._transaction.uninterrupted():
                self._writers = [
                    RowWriter(self._transaction, each, self._compression) for each in targets
                ]
                self._targets = dict(zip(self._paths, targets, strict=True))
        end = self._rows + len(blocks[0])
        try:
            self._is_changed = True
            for writer, block in zip(self._writers, blocks, strict=True):
                writer.add(block)
            if self._is_changed:
                self._rows = end
                return
        except BaseException:
            self._rewind()
            raise
        # A signal handler has flushed meanwhile, which left these rows out.
        self._rewind()
        self._append(given, one_row=one_row)

    def _checked(
        self, given: Sequence[Any], one_row: bool
    ) -> tuple[list[Target], list[NDArray[Any]]]:
        """Refuse what cannot be appended to every dataset, before anything is added to one."""
        if len(given) != len(self._paths):
            raise RefusedError(
                f"there are {len(self._paths)} datasets and {len(given)} arrays",
                file=self._file,
                advice=f"Give one argument for each of {', '.join(self._paths)}",
            )
        targets, blocks = [], []
        for path, rows in zip(self._paths, given, strict=True):
            try:
                target = self._targets.get(path) or self._new_target(path, rows, given, one_row)
                values = casts.as_array(rows, target.type)
                values = target.recode(values) if target.recode else values
                block = target.rows(values, one_row=one_row, lossy=self._lossy)
                target.require_room(self._rows + len(block))
            except RefusedError as error:
                error.file, error.path = str(self._file), path
                raise
            targets.append(target)
            blocks.append(block)
        if len(blocks) > 1 and len(set(map(len, blocks))) > 1:
            counts = dict(zip(self._paths, map(len, blocks), strict=True))
            advice = "Give each dataset the same number, or use append_row for a single row"
            require_in_step(self._file, counts, "the arrays differ in length", advice)
        return targets, blocks

    def _new_target(self, path: str, rows: Any, given: Sequence[Any], one_row: bool) -> Target:
        # A lone label beside an image shows that the image is one row too.
        one_row = one_row or any(map(_is_single_value, given))
        return Target.new(path, casts.as_array(rows), self._axes.get(path), one_row=one_row)

    def _rewind(self) -> None:
        for writer in self._writers:
            writer.rewind(self._rows)

    def _settle(self) -> None:
        self._rewind()
        for writer in self._writers:
            writer.settle()
        self._is_changed = False


def _is_single_value(value: Any) -> bool:
    return isinstance(value, int | float | complex | str | bytes) or getattr(value, "ndim", 1) == 0
