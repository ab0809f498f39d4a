"""The datasets whose rows go with those of an append, but which the append leaves out."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from h5studio.conventions import last_index
from h5studio.core import paths
from h5studio.core.errors import ReadError, RefusedError
from h5studio.core.source import Source
from h5studio.core.text import counted, listed
from h5studio.formats.detect import open_source
from h5studio.hdf5.appending.target import Target


def left_behind(file: Path, targets: Collection[Target]) -> list[str]:
    """The other datasets with as many rows: in a target's group, or a scale of its rows.

    Refuses a target whose end is known only from the `last_index` of another dataset.
    """
    if not targets:
        return []
    with open_source(file) as source:
        in_use = last_index.RowsInUse(source, together=[target.path for target in targets])
        seen = {source.node(target.path).identity for target in targets}
        looked_at, found = {target.path for target in targets}, []
        for target in targets:
            _require_own_end(file, in_use, target)
            for path in sorted({*_neighbours(source, target)} - looked_at):
                looked_at.add(path)
                with suppress(ReadError, RefusedError):
                    node = source.node(path)
                    if (
                        node.shape
                        and node.identity not in seen
                        and _is_as_long(source, in_use, path, target)
                    ):
                        seen.add(node.identity)
                        found.append(path)
    return found


def falling_behind(left: list[str], targets: Collection[Target]) -> str:
    verb, target = "has" if len(left) == 1 else "have", next(iter(targets))
    return (
        f"{listed(left)} {verb} {counted(target.count, 'row')}, as many as {target.path}, "
        "and will be out of step with it."
    )


def _require_own_end(file: Path, in_use: last_index.RowsInUse, target: Target) -> None:
    filled = None if target.keeps_last_index else in_use.find(target.path, default=target.axis)
    if filled and filled.spare and filled.axis == target.axis:
        raise RefusedError(
            f"its rows from {filled.count:,} on are spare by the {last_index.NAME} of "
            f"{filled.follows}, so it is unclear where new rows go",
            file=file,
            path=target.path,
            advice=f"Give it a {last_index.NAME} of its own: {filled.count} if the two go "
            f"together, or else {target.count}",
        )


def _neighbours(source: Source, target: Target) -> Iterator[str]:
    axes, group = source.axes(target.path), paths.parent(target.path)
    yield from axes[target.axis].scales
    scales = {scale for axis in axes for scale in axis.scales}
    names = source.names(group, last_index.MOST_SIBLINGS + 1)
    if len(names) <= last_index.MOST_SIBLINGS:
        yield from {paths.join(group, name) for name in names} - scales


def _is_as_long(source: Source, in_use: last_index.RowsInUse, path: str, target: Target) -> bool:
    if filled := in_use.find(path, default=target.axis):
        return filled.count == target.count
    shape = source.dataset(path).shape or ()
    axes = last_index.growable_axes(shape, source.storage(path).maxshape) or [0, target.axis]
    return any(shape[axis : axis + 1] == (target.count,) for axis in axes)
