"""Rows that arrive in a file, on their way to one dataset."""

import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from h5studio.conventions.rows_in_use import RowsInUse
from h5studio.core import paths, progress, regions
from h5studio.core.attribute_names import COLUMNS
from h5studio.core.errors import NotFoundError, RefusedError
from h5studio.core.records import Family, Node, Shape, Trait
from h5studio.core.source import Source
from h5studio.core.text import counted, listed, shape_text
from h5studio.files.urls import is_url, local
from h5studio.formats.delimited.options import CsvOptions
from h5studio.formats.incoming import choose_dataset, open_incoming
from h5studio.hdf5.appending.target import Target, column_names

_MOST_BLOCK_BYTES = 128 << 20
_VARIABLE_LENGTH_BYTES = 16 << 10  # a guess, large enough for a block of JPEG files to stay small


@dataclass(frozen=True, slots=True)
class RowOptions:
    """How the files are to be taken."""

    csv: CsvOptions
    one_row: bool = False
    lossy: bool = False


def file_and_dataset(data: str | Path) -> tuple[Path, str | None]:
    """Read `rows.npy` or `shard.h5:/images`. A file whose own name has a colon wins."""
    text = os.fspath(local(data) if is_url(data) else data)
    if not os.path.lexists(text):
        for at, char in enumerate(text):
            if char == ":" and os.path.isfile(text[:at]):
                # On Windows, a Path has turned the dataset's slashes into backslashes.
                typed = data.as_posix() if isinstance(data, Path) else text
                return Path(text[:at]), typed[at + 1 :]
    return Path(text), None


class IncomingRows:
    """An open file of rows. If `target` is None, one is planned to suit them."""

    def __init__(
        self,
        data: str | Path,
        path: str,
        target: Target | None,
        axis: int | None,
        how: RowOptions,
        source: Source | None = None,
    ) -> None:
        """`source` is a table that was opened for the plan; opening one reads all of it."""
        self.file, name = file_and_dataset(data)
        self._lossy = how.lossy
        self.recode: Callable[[NDArray[Any]], NDArray[Any]] | None = None  # set by a convention
        self.source = source or open_incoming(self.file, _csv_for(target, how))
        try:
            self._measure(name, path, target, axis, how.one_row)
        except BaseException as error:
            self.__exit__(None, error)
            raise

    def _measure(
        self, name: str | None, path: str, target: Target | None, axis: int | None, one_row: bool
    ) -> None:
        info = self.source.info()
        self.node = _dataset(self.source, name, path)
        self.is_table = Trait.TABLE in info.traits
        self.notes = [*info.notes] * self.is_table
        # A file of many objects may warn of others than this one.
        self.warnings = [] if info.traits & (Trait.NATIVE | Trait.MODEL) else [*info.warnings]
        if self.node.shape is None or self.node.type is None:
            raise RefusedError("it holds no values", advice="Choose another dataset")
        self._region = regions.whole(self.node.shape)
        if filled := RowsInUse(self.source).find(self.node.path, target.axis if target else axis):
            self._region = filled.region
            self.notes += [f"{filled.note} They are left out."] * bool(filled.spare)
            self.warnings += [filled.warning] * bool(filled.warning)
            axis = filled.axis if axis is None else axis
        self.shape = (*regions.shape_of(self._region), *self.node.type.shape)
        self.target = target or self._new_target(path, axis, one_row)
        self._axis = self._row_axis(one_row)
        self.count = 1 if self._axis is None else self.shape[self._axis]
        is_matrix = len(self.shape) == len(self._region) == 2 and self._axis == 0
        has_columns = is_matrix or (self.is_table and self.shape[1:])
        self._column_order = self._match_columns() if has_columns else None

    def _match_columns(self) -> list[int] | None:
        """Go by the header where the dataset, or an earlier file, has names for its columns."""
        have = column_names(self.source.attrs(self.node.path).get(COLUMNS))
        want = self.target.columns
        if len(have) != self.shape[1] or have == want:
            return None
        if len(want) != len(have):
            self.target = replace(self.target, columns=have)
            self.notes.append(f"The columns are taken in this order: {listed(have, most=8)}.")
            return None
        for spelling in (str, str.casefold):
            ours, theirs = [*map(spelling, want)], [*map(spelling, have)]
            places = {name: place for place, name in enumerate(theirs)}
            if sorted(places) == sorted(ours):
                self.notes.append("The columns are matched to the dataset's by name.")
                return [places[name] for name in ours]
        if any(name in places and name != other for name, other in zip(ours, theirs, strict=True)):
            raise RefusedError(
                f"its columns ({listed(have)}) are not the dataset's ({listed(want)})",
                advice="Give each column the name that it has in the dataset",
            )
        self.warnings.append(
            f"Its columns ({listed(have)}) are not the dataset's ({listed(want)}), "
            "and are taken in order."
        )
        return None

    def _new_target(self, path: str, axis: int | None, one_row: bool) -> Target:
        corner = self.source.read_region(self.node.path, tuple(span[:1] for span in self._region))
        shape, is_lines = self.shape, self.is_table and not one_row
        value = corner.reshape(-1)[:1] if corner.size else np.zeros(1, corner.dtype)
        like = np.broadcast_to(value.reshape(()), shape[1:] if is_lines else shape)
        return Target.new(path, like, axis, one_row=one_row or is_lines)

    def _row_axis(self, one_row: bool) -> int | None:
        """Where the rows are in the file; None if it is all one row."""
        row_shape = self.target.row_shape
        if self.is_table and not one_row:
            columns, size = math.prod(self.shape[1:]), math.prod(row_shape)
            if columns == size:
                if len(row_shape) > 1:
                    self.notes.append(f"Each line fills one row of {shape_text(row_shape)}.")
                return 0
            if self.shape != row_shape:
                raise RefusedError(
                    f"it has {counted(columns, 'column')}, and a row of {self.target.path} "
                    f"has {counted(size, 'value')}",
                    advice="Give one column for each value, and one line for each row",
                )
        return None if self.target.is_one_row(self.shape, one_row=one_row) else self.target.axis

    @property
    def needs_checking(self) -> bool:
        """Whether some value might not fit the dataset."""
        # Even its own type may hold what cannot be written, such as text with no closing zero.
        is_plain = self.target.type.family in (Family.FLOAT, Family.INTEGER)
        return bool(self.recode) or not (is_plain and self.node.dtype == self.target.type.name)

    def blocks(self) -> Iterator[NDArray[Any]]:
        """Rows for `RowWriter.add`, a few megabytes at a time."""
        target = self.target
        progress.working_on(self.file, self.node.path)
        for region in self._regions():
            values = self.source.read_region(self.node.path, region)
            values = values if self._column_order is None else values[:, self._column_order]
            values = self.recode(values) if self.recode else values
            values = target.fitted(values, lossy=self._lossy)
            rows = values if self._axis is None else np.moveaxis(values, self._axis, 0)
            yield rows.reshape(-1, *target.row_shape)

    def _regions(self) -> Iterator[regions.Region]:
        axis = self._axis
        if axis is None or axis >= len(self._region):
            yield self._region
            return
        row_bytes = self.target.row_bytes
        if self.target.dtype.hasobject:
            row_bytes += _VARIABLE_LENGTH_BYTES
        chunks: Shape | None = self.source.chunks(self.node.path)
        unit = chunks[axis] if chunks else 1
        step = max(1, regions.BLOCK_BYTES // (unit * row_bytes)) * unit
        step = max(1, min(step, _MOST_BLOCK_BYTES // row_bytes))
        for start in range(0, self.count, step):
            rows = self._region[axis][start : start + step]
            before, after = self._region[:axis], self._region[axis + 1 :]
            sizes = self.source.sizes(self.node.path, (*before, rows, *after))
            for run in [slice(None)] if sizes is None else regions.runs(sizes, axis=axis):
                yield (*before, rows[run], *after)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, *_: object) -> None:
        self.source.close()
        if isinstance(error, RefusedError) and error.file is None:
            error.file = str(self.file)


def _csv_for(target: Target | None, how: RowOptions) -> CsvOptions:
    """Text is read straight into the dataset's type, as no float holds a typed 0.1 exactly."""
    if target is None:
        return how.csv
    names = (paths.name(target.path), *target.columns)
    return replace(how.csv, dtype=target.dtype, lossy=how.lossy, names=names)


def _dataset(source: Source, name: str | None, target_path: str) -> Node:
    """The one that is named, or else the target's namesake, or else the only one."""
    if name is None:
        for path in (target_path, paths.normalize(paths.name(target_path))):
            try:
                if source.node(path).is_dataset:
                    return source.dataset(path)
            except NotFoundError:
                continue
    try:
        return choose_dataset(source, name)
    except RefusedError as error:
        error.advice += f", as in {source.file.name}:/NAME" * ("several" in error.problem)
        raise
