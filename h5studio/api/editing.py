"""`h5studio.edit`."""

import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from h5studio.conventions.decoded import decoded
from h5studio.conventions.table import conventions_of
from h5studio.core.amendments import Amendments
from h5studio.core.changes import Field
from h5studio.core.errors import RefusedError, ResultWarning, StrPath
from h5studio.core.records import Link, Node
from h5studio.edits import (
    attributes,
    incoming,
    keras_names,
    origins,
    real_names,
    review,
    rewriting,
    structure,
)
from h5studio.edits import value_edits as values
from h5studio.edits.history import History
from h5studio.edits.pending import Pending, overlay
from h5studio.edits.save import save
from h5studio.edits.steps import Step
from h5studio.files.stamps import Stamp
from h5studio.files.urls import local
from h5studio.formats.delimited.options import CsvOptions
from h5studio.formats.detect import open_source


def edit(path: StrPath) -> "Editor":
    """Edit a file in a `with` statement. A clean exit saves all of it; an error, nothing."""
    return Editor(local(path))


class Editor:
    """Each method checks its edit at once. One that is refused leaves the others as they were."""

    def __init__(self, file: Path) -> None:
        self._file = file.absolute()
        self._history = History()
        self._open: Pending | None = None

    def __enter__(self) -> Self:
        source = open_source(self._file)
        try:
            if reason := source.info().read_only:
                raise RefusedError(reason, file=self._file)
            self._stamp = Stamp.of(self._file)
            self._history, self._open = History(), Pending(source)
            self._conventions = conventions_of(source, answering="editing")
        except BaseException:
            source.close()
            raise
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        pending, self._open = self._pending, None
        steps = self._history.steps if error is None else ()
        try:
            for warning in review.warnings(Pending(pending.base), steps):
                warnings.warn(warning, ResultWarning, stacklevel=2)
        finally:
            pending.close()
            origins.close_all()
        if any(step.changes for step in steps):
            save(self._file, steps, self._stamp)

    def walk(self, path: str = "/") -> Iterator[Node]:
        """As for `h5studio.open`, with the edits so far. So are `attrs` and `read`."""
        return self._pending.walk(path)

    def attrs(self, path: str = "/") -> dict[str, Any]:
        return self._pending.attrs(path)

    def read(self, path: str, selection: Any = (), *, decode: bool = False) -> Any:
        if decode:
            return decoded(self._pending).read_plainly(path, selection)
        return self._pending.read(path, selection)

    def set_attr(self, path: str, name: str, value: Any, *, dtype: Any = None) -> None:
        """An attribute that exists keeps its stored type, unless `dtype` gives another."""
        self._add(attributes.set_attribute(self._pending, path, name, value, dtype))

    def rename_attr(self, path: str, name: str, to: str) -> None:
        self._add(attributes.rename_attribute(self._pending, path, name, to))

    def delete_attr(self, path: str, name: str) -> None:
        self._add(attributes.delete_attribute(self._pending, path, name))

    def set_values(
        self,
        path: str,
        selection: Any,
        value: Any,
        *,
        field: str | tuple[str, ...] = (),
        lossy: bool = False,
        decode: bool = False,
    ) -> None:
        """Assign as in NumPy. `field` names a member of a compound; a tuple, a nested one.

        With `decode`, the values are as `read(decode=True)` gives them, and are stored encoded.
        """
        source = decoded(self._pending) if decode else self._pending
        self._add(values.set_values(source, path, selection, value, _field(field), lossy=lossy))

    def scale(
        self,
        path: str,
        selection: Any,
        factor: float,
        *,
        field: str | tuple[str, ...] = (),
        lossy: bool = False,
    ) -> None:
        """Multiply. Integers must stay whole."""
        self._add(
            values.scale(self._pending, path, selection, factor, [_field(field)], lossy=lossy)
        )

    def replace_non_finite(
        self,
        path: str,
        selection: Any = (),
        *,
        nan: float | None = None,
        posinf: float | None = None,
        neginf: float | None = None,
        field: str | tuple[str, ...] = (),
    ) -> None:
        """Replace those of NaN, +Inf and -Inf for which a value is given."""
        new = nan, posinf, neginf
        if all(value is None for value in new):
            problem, advice = "no replacement was given", "Give nan, posinf or neginf"
            raise RefusedError(problem, file=self._file, path=path, advice=advice)
        self._add(values.replace_non_finite(self._pending, path, selection, new, [_field(field)]))

    def create_group(self, path: str) -> None:
        """Missing parents are made too, here and wherever else a new path is given."""
        self._add(structure.new_group(self._pending, path))

    def create_dataset(
        self,
        path: str,
        data: Any = None,
        *,
        shape: Any = None,
        dtype: Any = None,
        lossy: bool = False,
    ) -> None:
        """From `data`, or of zeros in a `shape`."""
        self._add(structure.dataset_of(self._pending, path, data, shape, dtype, lossy=lossy))

    def create_link(
        self, path: str, target: str, *, file: StrPath | None = None, hard: bool = False
    ) -> None:
        """A soft link; with `file`, an external one."""
        if hard and file is not None:
            problem = "a hard link cannot lead into another file"
            raise RefusedError(problem, file=self._file, path=path, advice="Leave out hard=True")
        kind = "hard" if hard else "soft" if file is None else "external"
        link = Link(kind, target, "" if file is None else os.fspath(file))
        self._add(structure.new_link(self._pending, path, link))

    def move(self, path: str, to: str, *, update_keras: bool = False) -> None:
        """`update_keras` keeps `layer_names`, `weight_names` and `model_config` true."""
        self._add(structure.move(self._pending, path, to), update_keras)

    def rename(self, name: str, to: str) -> None:
        """By the name that the tree shows: of a layer, a tensor, or a block such as `encoder.0`."""
        self._add(real_names.rename(self._pending, name, to), update_keras=True)

    def delete(self, path: str, *, update_keras: bool = False) -> None:
        self._add(structure.delete(self._pending, path), update_keras)

    def copy(self, path: str, to: str, *, file: StrPath | None = None) -> None:
        """Copy an object of this file, or of another `file` of any format."""
        if file is None:
            self._add(structure.duplicate(self._pending, path, to))
        else:
            self._add(incoming.bring(self._pending, to, local(file), path))

    def import_file(
        self,
        path: str,
        file: StrPath,
        *,
        delimiter: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
        header_row: int | None = None,
        text_columns: Sequence[str] = (),
    ) -> None:
        """Make a dataset of a `.npy` or CSV file, or a group of an `.npz` with several arrays."""
        csv = CsvOptions(delimiter, decimal, encoding, header_row, tuple(text_columns))
        self._add(incoming.bring(self._pending, path, local(file), csv=csv))

    def undo(self) -> None:
        if not self._history.undo_label:
            raise RefusedError("there is nothing to undo", file=self._file)
        self._history.undo()
        self._open = overlay(self._pending.base, self._history.steps)

    def redo(self) -> None:
        if not self._history.redo_label:
            raise RefusedError("there is nothing to redo", file=self._file)
        self._history.redo()
        self._pending.apply(self._history.steps[-1])

    @property
    def _pending(self) -> Pending:
        if self._open is None:
            raise RefusedError(
                "the file is not open for editing",
                file=self._file,
                advice="Use it inside `with h5studio.edit(path) as file:`",
            )
        return self._open

    def _add(self, step: Step, update_keras: bool = False) -> None:
        if update_keras:
            step = keras_names.kept_true(self._pending, step) or step
        step = rewriting.held(self._pending, step)
        self._pending.apply(step)
        try:
            with self._pending.naming(step.changes[0].path if step.changes else "/"):
                found = [each.editing(step.changes, self._pending) for each in self._conventions]
            for warning in (*step.warnings, *Amendments.of(found).warnings):
                warnings.warn(warning, ResultWarning, stacklevel=3)
        except BaseException:
            self._open = overlay(self._pending.base, self._history.steps)
            raise
        self._history.add(step)


def _field(names: str | tuple[str, ...]) -> Field:
    return Field((names,) if isinstance(names, str) else tuple(names))
