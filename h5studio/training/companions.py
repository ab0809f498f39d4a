"""The datasets of an append, and those whose rows go with theirs but which it leaves out."""

from collections.abc import Collection, Iterator, Mapping, Sequence, Sized
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache

import numpy as np

from h5studio.conventions.rows_in_use import RowsInUse
from h5studio.conventions.table import conventions_of, row_axes
from h5studio.core import paths
from h5studio.core.errors import ReadError, RefusedError, blamed_on
from h5studio.core.rows import MOST_SIBLINGS, Filled, growable_axes
from h5studio.core.source import Fill, Source
from h5studio.core.text import counted, listed
from h5studio.formats.detect import open_source
from h5studio.hdf5.appending.target import Target, find_targets, require_in_step
from h5studio.hdf5.transactions.transaction import Transaction


def find_in_step(
    transaction: Transaction, datasets: Sequence[str], axes: Mapping[str, int]
) -> tuple[dict[str, Target], list[str]]:
    """The datasets that exist, which must be in step; and the others with as many rows."""
    with ExitStack() as stack:

        @cache
        def opened() -> tuple[Source, RowsInUse]:  # a file that is being made cannot be read yet
            source = stack.enter_context(open_source(transaction.path))
            return source, RowsInUse(source, together=datasets, axes=axes)

        def filled(path: str, axis: int | None) -> Filled | None:
            return opened()[1].find(path, axis, default=axis or 0)

        targets = find_targets(transaction, datasets, axes, filled)
        if len(targets) < len(datasets) and transaction.path.exists():
            with suppress(ReadError):  # it is still being made
                for each in conventions_of(opened()[0], answering="check_new_dataset"):
                    for path in sorted(set(datasets) - targets.keys()):
                        each.check_new_dataset(path)
        if not targets:
            return {}, []
        source, in_use = opened()
        conventions = conventions_of(source, answering="appending")
        for path, target in targets.items():
            with blamed_on(source.file, path):
                found = [each.appending(path, target.axis, datasets) for each in conventions]
            is_filled = any(each.fills_text(path) for each in conventions)
            described = target.type.without_closing_zeros() if is_filled else target.type
            recode = next(filter(None, (each.recode_array(path) for each in conventions)), None)
            afterwards = tuple(filter(None, found))
            targets[path] = replace(target, type=described, afterwards=afterwards, recode=recode)
        counts = dict.fromkeys(datasets, 0)
        for path, target in targets.items():
            is_alone = target.follows and target.follows.follows not in datasets
            counts[path] = target.shape[target.axis] if is_alone else target.count
        advice = "Even them out first. If they are preallocated, give each a last_index"
        require_in_step(source.file, counts, "the datasets are not in step", advice)
        for path, target in targets.items():
            if target.follows:
                _require_known_end(source, path, target.follows, datasets)
        return targets, _left_behind(source, in_use, targets.values())


def _left_behind(source: Source, in_use: RowsInUse, targets: Collection[Target]) -> list[str]:
    """They lie in a target's group, or are a scale of its rows."""
    seen = {source.node(target.path).identity for target in targets}
    looked_at, found = {target.path for target in targets}, []
    for target in targets:
        for path in sorted({*_neighbours(source, target)} - looked_at):
            looked_at.add(path)
            with suppress(ReadError, RefusedError):
                node = source.node(path)
                is_other = node.shape and node.identity not in seen
                if is_other and _is_as_long(source, in_use, path, target):
                    seen.add(node.identity)
                    found.append(path)
    told = row_axes(source) if found else {}
    is_told = all(told.get(target.path) == target.axis for target in targets)
    return [path for path in found if not is_told or told.get(path, 0) is not None]


def falling_behind(left: list[str], targets: Collection[Target]) -> str:
    verb, target = "has" if len(left) == 1 else "have", next(iter(targets))
    return (
        f"{listed(left)} {verb} {counted(target.count, 'row')}, as many as {target.path}, "
        "and will be out of step with it."
    )


def _require_known_end(source: Source, path: str, end: Filled, datasets: Sequence[str]) -> None:
    """A dataset may follow another's count only if both grow, and no value is written over."""
    is_with = end.follows in datasets
    if is_with and _is_blank_past(source, path, end):
        return
    raise RefusedError(
        f"its rows from {end.count:,} on are spare by the {end.attribute} of {end.follows}"
        f"{', yet hold values' * is_with}, so it is unclear where new rows go",
        file=source.file,
        path=path,
        advice=f"Give it a {end.attribute} of its own: {end.count} if the two go together, "
        f"or else {end.count + end.spare}" + ". Or append to both at once" * (not is_with),
    )


def _is_blank_past(source: Source, path: str, end: Filled) -> bool:
    """Whether the spare rows hold only the fill value, or what people preallocate with."""
    spare = [*end.region]
    spare[end.axis] = range(end.count, end.count + end.spare)
    fill = source.storage(path).fill
    for block in source.scan(path, tuple(spare)):
        if isinstance(block, Fill):
            continue
        values = block.values
        if values.dtype.hasobject:
            is_blank = np.array([isinstance(each, Sized) and not len(each) for each in values.flat])
        else:
            is_blank = values == np.zeros((), values.dtype)
            if fill is not None:
                is_blank |= values == fill
            if values.dtype.kind in "if":
                is_blank |= (values == -1) | np.isnan(values)
        if not is_blank.all():
            return False
    return True


def _neighbours(source: Source, target: Target) -> Iterator[str]:
    axes, group = source.axes(target.path), paths.parent(target.path)
    yield from axes[target.axis].scales
    scales = {scale for axis in axes for scale in axis.scales}
    names = source.names(group, MOST_SIBLINGS + 1)
    if len(names) <= MOST_SIBLINGS:
        yield from {paths.join(group, name) for name in names} - scales


def _is_as_long(source: Source, in_use: RowsInUse, path: str, target: Target) -> bool:
    if filled := in_use.find(path, default=target.axis):
        return filled.count == target.count
    shape = source.dataset(path).shape or ()
    axes = growable_axes(shape, source.storage(path).maxshape) or [0, target.axis]
    return any(shape[axis : axis + 1] == (target.count,) for axis in axes)
