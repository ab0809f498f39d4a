"""The `last_index` attribute, which people keep on a dataset that they preallocate.

Despite the name it is a count: the exclusive end of the filled part along the growable axis.
It is often kept on only one of several datasets that were preallocated to the same length.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from h5studio.analysis.labels import words_of
from h5studio.core import paths, regions
from h5studio.core.errors import ReadError, RefusedError
from h5studio.core.records import Node, Shape, Storage
from h5studio.core.regions import Region
from h5studio.core.source import Source
from h5studio.core.text import counted, listed, printable

NAME = "last_index"
_MOST_NOTES = 3
MOST_SIBLINGS = 300  # a larger group is a collection, not the columns of one table

MaxShape = tuple[int | None, ...]


@dataclass(frozen=True, slots=True)
class Filled:
    """The first `count` rows along `axis` hold data; the rest of `shape` is spare room."""

    shape: Shape
    axis: int
    count: int
    warning: str = ""
    follows: str = ""  # the dataset that carries the attribute, where this one does not

    @property
    def spare(self) -> int:
        return self.shape[self.axis] - self.count

    @property
    def region(self) -> Region:
        whole = regions.whole(self.shape)
        return (*whole[: self.axis], range(self.count), *whole[self.axis + 1 :])

    def is_exceeded_by(self, region: Region) -> bool:
        return bool(region[self.axis]) and region[self.axis][-1] >= self.count

    @property
    def note(self) -> str:
        """What to say beside values or statistics. Empty when every row is filled."""
        if not self.spare:
            return ""
        whose = f"the {NAME} of {self.follows}" if self.follows else NAME
        return (
            f"{self.spare:,} of {counted(self.shape[self.axis], 'row')} along axis {self.axis} "
            f"{'lies' if self.spare == 1 else 'lie'} past {whose} ({self.count:,}): "
            "spare room, not data."
        )


def growable_axes(shape: Shape, maxshape: MaxShape | None) -> list[int]:
    limits = enumerate(zip(shape, maxshape or shape, strict=True))
    return [axis for axis, (size, limit) in limits if limit is None or limit > size]


def row_axis(shape: Shape, maxshape: MaxShape | None, *, default: int = 0) -> int | None:
    """The growable axis, or `default` where there is none. None where there are several."""
    growable = growable_axes(shape, maxshape) or [default]
    return growable[0] if len(growable) == 1 else None


def interpret(
    shape: Shape,
    maxshape: MaxShape | None,
    value: Any,
    axis: int | None = None,
    *,
    default: int = 0,
    ends_in_data: Callable[[], bool] = lambda: False,
) -> Filled:
    """Read the attribute's value. `axis` counts where several could, `default` where none can grow.

    `ends_in_data` says whether the last row along axis 0 was written.
    Raises `RefusedError`, without file or path, if the value cannot be a count of filled rows.
    """
    if not shape:
        raise RefusedError(f"it has a {NAME} but no axis", advice="Delete the attribute")
    count = _whole_number(value)
    axes, why = growable_axes(shape, maxshape), "can all grow"
    # A later axis that has grown to its limit no longer shows that it holds the rows.
    full = [at for at, size in enumerate(shape) if size == count]
    if not axes and not default and full and full[0]:
        axes = full if count > shape[0] else [0, *full] if ends_in_data() else []
        why = "could each hold the rows"
    axes = axes or [default % len(shape)]
    told = axis + len(shape) if axis is not None and axis < 0 else axis
    if len(axes) > 1 and told not in axes:
        raise RefusedError(
            f"axes {listed([str(each) for each in axes])} {why}, "
            f"so it is unclear which of them {NAME} ({count:,}) counts",
            advice="Say which axis holds the rows",
        )
    found = told if told is not None and told in axes else axes[0]
    if count > shape[found]:
        is_guessed = not growable_axes(shape, maxshape) and count <= max(shape)
        raise RefusedError(
            f"{NAME} is {count:,}, but axis {found} has only {counted(shape[found], 'row')}",
            advice=f"Set {NAME} to the number of rows that hold data"
            + ", or say which axis holds the rows" * is_guessed,
        )
    return Filled(shape, found, count)


def last_row_holds_data(shape: Shape, storage: Storage, read: Callable[[Region], Any]) -> bool:
    """For `ends_in_data`. A dataset without chunks never grew, so it need not be read."""
    row = (range(shape[0] - 1, shape[0]), *regions.whole(shape[1:]))
    if not storage.chunks or not (block := next(regions.blocks(row, 1024), None)):
        return False
    values = read(block)
    if values.dtype.kind not in "biufc":
        return False
    return bool(np.any((values != (storage.fill or 0)) & (values != 0) & ~np.isnan(values)))


def _whole_number(value: Any) -> int:
    array = np.asarray(value)
    number = array.item() if array.size == 1 else None
    if isinstance(number, bytes | str) and len(number) < 20 and number.strip().isdigit():
        number = int(number) if number.isascii() else None
    if isinstance(number, float) and number.is_integer():
        number = int(number)
    if isinstance(number, bool) or not isinstance(number, int) or number < 0:
        raise RefusedError(
            f"{NAME} is {printable(value, limit=40)}, which is not a count of rows",
            advice=f"Set {NAME} to the number of rows that hold data, or delete it",
        )
    return number


def checked(filled: Filled, storage: Storage) -> Filled:
    """Add the warning that is due when the count covers more chunks than were ever written."""
    if storage.chunks is None or storage.chunks_written is None:
        return filled
    grid = [-(-len(span) // edge) for span, edge in zip(filled.region, storage.chunks, strict=True)]
    missing = math.prod(grid) - storage.chunks_written
    if missing <= 0:
        return filled
    return replace(
        filled,
        warning=(
            f"{NAME} is {filled.count:,}, which covers at least {counted(missing, 'chunk')} "
            "that nothing was written to, so some of those rows hold only the fill value. "
            f"Set {NAME} to the number of rows that hold data."
        ),
    )


def find(source: Source, path: str, axis: int | None = None, *, default: int = 0) -> Filled | None:
    """The filled part of one dataset. For several, `RowsInUse` is quicker."""
    return RowsInUse(source).find(path, axis, default=default)


class RowsInUse:
    """Decides which rows of a file's datasets hold data. With `spare_rows`, `trim` keeps all.

    A dataset without the attribute follows one as long that has it: in `together`, or else in
    its own group. `axes` has the axis of the rows, for the datasets of which it is known.
    """

    def __init__(
        self,
        source: Source,
        *,
        spare_rows: bool = False,
        together: Sequence[str] = (),
        axes: Mapping[str, int] | None = None,
    ) -> None:
        self._source, self._spare_rows = source, spare_rows
        self._fate = "included" if spare_rows else "left out"
        self._axes = axes or {}
        self._together = dict(self._marks(together))
        self._groups: dict[str, dict[str, Filled]] = {}
        self.notes: dict[str, str] = {}  # by path, of the datasets given to `trim`
        self.warnings: dict[str, str] = {}

    def find(self, path: str, axis: int | None = None, *, default: int = 0) -> Filled | None:
        """None where no count applies. Raises `RefusedError` where it is wrong or unclear."""
        path = paths.normalize(path)
        try:
            return self._own(path, axis, default) or self._followed(path, default)
        except RefusedError as error:
            error.file, error.path = str(self._source.file), path
            raise

    def trim(self, node: Node) -> Node:
        """The dataset as if it ended with its data. A refusal becomes a warning, and cuts none."""
        try:
            filled = self.find(node.path) if node.shape and not node.problem else None
        except (RefusedError, ReadError) as error:
            self.warnings[node.path] = f"{error.explanation} No rows are left out."
            return node
        if filled and filled.warning:
            self.warnings[node.path] = filled.warning
        if not (filled and filled.spare):
            return node
        self.notes[node.path] = f"{filled.note} They are {self._fate}."
        return node if self._spare_rows else replace(node, shape=regions.shape_of(filled.region))

    @property
    def summary(self) -> list[str]:
        """The notes, for a report on many datasets."""
        lines = [f"{path}: {note}" for path, note in self.notes.items()]
        if len(lines) <= _MOST_NOTES:
            return lines
        return [f"Spare rows past {NAME} are {self._fate} in {listed([*self.notes])}."]

    def _own(self, path: str, axis: int | None, default: int) -> Filled | None:
        source = self._source
        if NAME not in source.attribute_names(path):
            return None
        if (shape := source.dataset(path).shape) is None:
            return None
        storage, value = source.storage(path), source.attrs(path)[NAME]
        probe = partial(last_row_holds_data, shape, storage, partial(source.read_region, path))
        filled = interpret(
            shape, storage.maxshape, value, axis, default=default, ends_in_data=probe
        )
        return checked(filled, storage)

    def _marks(self, candidates: Iterable[str]) -> Iterator[tuple[str, Filled]]:
        for path in candidates:
            with suppress(ReadError, RefusedError):  # said when that dataset itself is asked about
                axis = self._axes.get(path)
                if filled := self._own(path, axis, axis or 0):
                    yield path, filled

    def _followed(self, path: str, default: int) -> Filled | None:
        group = paths.parent(path)
        if group not in self._groups:
            self._groups[group] = {}
            with suppress(ReadError):
                names = self._source.names(group, MOST_SIBLINGS + 1)
                if 1 < len(names) <= MOST_SIBLINGS:
                    members = (paths.join(group, name) for name in sorted(names))
                    self._groups[group] = dict(self._marks(members))
        found = [*self._leads(path, self._together, default)]
        found = found or [*self._leads(path, self._groups[group], default)]
        # y_train goes with x_train, and not with x_test.
        shared = [len(words_of(path) & words_of(each.follows)) for each in found]
        found = [each for each, words in zip(found, shared, strict=True) if words == max(shared)]
        if len({(each.axis, each.count) for each in found}) > 1:
            counts = listed([f"{each.follows} ({each.count:,})" for each in found])
            raise RefusedError(
                f"it is as long as {counts}, whose {NAME} differs, so it is unclear where it ends",
                advice=f"Give it a {NAME} of its own",
            )
        return found[0] if found else None

    def _leads(self, path: str, marks: dict[str, Filled], default: int) -> Iterator[Filled]:
        source = self._source
        if not marks or not (shape := source.node(path).shape):
            return
        growable = growable_axes(shape, source.storage(path).maxshape)
        for other, mark in marks.items():
            length = mark.shape[mark.axis]
            axes = [a for a in (*growable, default, mark.axis) if shape[a : a + 1] == (length,)]
            # A dimension scale of another axis may happen to be as long.
            scaled = [a for a, each in enumerate(source.axes(other)) if path in each.scales]
            if axes and (not scaled or mark.axis in scaled):
                yield Filled(shape, axes[0], mark.count, follows=other)


def remarks(source: Source, path: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Notes and warnings for whoever only shows a dataset. A refusal becomes a warning."""
    try:
        filled = find(source, path)
    except RefusedError as error:
        return (), (error.explanation,)
    if filled is None:
        return (), ()
    return tuple(filter(None, [filled.note])), tuple(filter(None, [filled.warning]))
