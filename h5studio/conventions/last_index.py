"""The `last_index` attribute, which people keep on a dataset that they preallocate.

Despite the name it is a count: the exclusive end of the filled part along the growable axis.
It is often kept on only one of several datasets that were preallocated to the same length.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from h5studio.conventions.convention import Convention, Together
from h5studio.core import paths, regions
from h5studio.core.errors import ReadError, RefusedError
from h5studio.core.options import ONLY
from h5studio.core.records import Shape, Storage
from h5studio.core.rows import MOST_SIBLINGS, Filled, MaxShape, growable_axes
from h5studio.core.source import Source
from h5studio.core.text import counted, listed, printable, words_of

NAME = "last_index"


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
    return Filled(shape, found, count, NAME)


def _ends_in_data(source: Source, path: str, shape: Shape, storage: Storage) -> bool:
    """A dataset without chunks never grew, so it need not be read."""
    row = (range(shape[0] - 1, shape[0]), *regions.whole(shape[1:]))
    if not storage.chunks or not (block := next(regions.blocks(row, 1024), None)):
        return False
    values = source.read_region(path, block)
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


def _checked(filled: Filled, storage: Storage) -> Filled:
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


class LastIndex(Convention):
    """A dataset without the attribute follows one as long that has it.

    That is one of those that it is used together with, or else one in its own group.
    """

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._together: dict[Together, dict[str, Filled]] = {}
        self._groups: dict[str, dict[str, Filled]] = {}

    def filled(
        self, path: str, axis: int | None, default: int, together: Together
    ) -> Filled | None:
        return self._own(path, axis, default) or self._followed(path, default, together)

    def check_growth(self, path: str, maxshape: MaxShape, axis: int | None) -> None:
        if NAME not in self.source.attribute_names(path):
            return
        shape = self.source.node(path).shape or ()
        before = growable_axes(shape, self.source.storage(path).maxshape)
        is_told = axis is not None and not before
        if not is_told and _counted_axis(before) != _counted_axis(growable_axes(shape, maxshape)):
            raise RefusedError(
                f"its {NAME} counts along the growable axis, and would lose its meaning",
                advice=f"Leave this dataset's growth as it is, by naming the others with {ONLY}",
            )

    def _own(self, path: str, axis: int | None, default: int) -> Filled | None:
        source = self.source
        if NAME not in source.attribute_names(path):
            return None
        if (shape := source.dataset(path).shape) is None:
            return None
        storage, value = source.storage(path), source.attrs(path)[NAME]
        probe = partial(_ends_in_data, source, path, shape, storage)
        filled = interpret(
            shape, storage.maxshape, value, axis, default=default, ends_in_data=probe
        )
        return _checked(filled, storage)

    def _marks(self, candidates: Together) -> dict[str, Filled]:
        marks = {}
        for path, axis in candidates:
            with suppress(ReadError, RefusedError):  # said when that dataset itself is asked about
                if filled := self._own(path, axis, axis or 0):
                    marks[path] = filled
        return marks

    def _followed(self, path: str, default: int, together: Together) -> Filled | None:
        if together not in self._together:
            self._together[together] = self._marks(together)
        group = paths.parent(path)
        if group not in self._groups:
            self._groups[group] = {}
            with suppress(ReadError):
                names = self.source.names(group, MOST_SIBLINGS + 1)
                if 1 < len(names) <= MOST_SIBLINGS:
                    members = tuple((paths.join(group, name), None) for name in sorted(names))
                    self._groups[group] = self._marks(members)
        found = [*self._leads(path, self._together[together], default)]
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
        source = self.source
        if not marks or not (shape := source.node(path).shape):
            return
        growable = growable_axes(shape, source.storage(path).maxshape)
        for other, mark in marks.items():
            length = mark.shape[mark.axis]
            axes = [a for a in (*growable, default, mark.axis) if shape[a : a + 1] == (length,)]
            # A dimension scale of another axis may happen to be as long.
            scaled = [a for a, each in enumerate(source.axes(other)) if path in each.scales]
            if axes and (not scaled or mark.axis in scaled):
                yield Filled(shape, axes[0], mark.count, NAME, follows=other)


def _counted_axis(growable: list[int]) -> int | None:
    return None if len(growable) > 1 else (growable or [0])[0]
