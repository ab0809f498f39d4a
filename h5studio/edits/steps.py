"""What one Undo takes back, and the changes that read other files. These cross processes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from h5studio.core import paths
from h5studio.core.changes import Change, Creation, Delete, Move, NewDataset, moved
from h5studio.files.stamps import Stamp


@dataclass(frozen=True, slots=True)
class Paste(Creation):
    """An object of another HDF5 file, which is read at the save."""

    source: Stamp
    original: str


@dataclass(frozen=True, slots=True)
class Import(NewDataset):
    """The values of a dataset in a file of any format, which are read at the save."""

    source: Stamp
    original: str
    csv: Any = None  # `CsvOptions`


@dataclass(frozen=True, slots=True)
class Step:
    label: str
    changes: tuple[Change, ...]
    nbytes: int = 0  # about how much saving it writes
    warnings: tuple[str, ...] = ()


def joined(label: str, steps: Iterable[Step]) -> Step:
    parts = list(steps)
    return Step(
        label,
        tuple(change for step in parts for change in step.changes),
        sum(step.nbytes for step in parts),
        tuple(dict.fromkeys(warning for step in parts for warning in step.warnings)),
    )


def changes_of(steps: Iterable[Step]) -> list[Change]:
    return [change for step in steps for change in step.changes]


def changed_paths(steps: Iterable[Step]) -> set[str]:
    """Where the objects that have changes are now. A deletion counts for its group."""
    changed: set[str] = set()
    for change in changes_of(steps):
        if isinstance(change, Move):
            changed = {moved(path, change.path, change.to) for path in changed} | {change.to}
        elif isinstance(change, Delete):
            changed = {path for path in changed if not paths.is_within(path, change.path)}
            changed.add(paths.parent(change.path))
        else:
            changed.add(change.path)
    return changed


def path_after(steps: Sequence[Step]) -> str:
    """Where the object of the first step is after all of them, or else its group."""
    last = steps[0].changes[-1]
    path = last.path
    for change in (last, *changes_of(steps[1:])):
        if isinstance(change, Move):
            path = moved(path, change.path, change.to)
        elif isinstance(change, Delete) and paths.is_within(path, change.path):
            path = paths.parent(change.path)
    return path


def inputs_of(steps: Iterable[Step]) -> set[Stamp]:
    """The other files that saving will read."""
    return {change.source for change in changes_of(steps) if isinstance(change, Paste | Import)}


@dataclass(frozen=True, slots=True)
class Review:
    """A step that removes or moves objects, and the same with Keras's lists kept true."""

    step: Step
    with_keras_names: Step | None = None


@dataclass(frozen=True, slots=True)
class Saved:
    size: int
    unused_bytes: int  # freed by this save, and still part of the file
    notes: tuple[str, ...] = ()
