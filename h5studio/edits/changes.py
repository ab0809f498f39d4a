"""Edits that wait to be saved. These records cross process boundaries.

Each path is as the file stands when the change is made, and leads through no soft link. Values
are sealed, because the window only carries them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from h5studio.core import paths
from h5studio.core.plans import Sealed
from h5studio.core.records import DataType, Link, Shape
from h5studio.core.regions import Region
from h5studio.files.stamps import Stamp


@dataclass(frozen=True, slots=True)
class SetAttribute:
    path: str
    name: str
    type: DataType
    values: Sealed[Any]
    dtype: Sealed[Any] | None = None  # None keeps the stored type


@dataclass(frozen=True, slots=True)
class RenameAttribute:
    path: str
    name: str
    to: str


@dataclass(frozen=True, slots=True)
class DeleteAttribute:
    path: str
    name: str


@dataclass(frozen=True, slots=True)
class Field:
    """A part of each element: a member of a compound, a place in an array type, or both."""

    names: tuple[str, ...] = ()
    index: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class ValueChange:
    path: str
    region: Region
    field: Field
    type: DataType  # of the field, and never a compound or an array


@dataclass(frozen=True, slots=True)
class SetValues(ValueChange):
    values: Sealed[Any]  # with every axis, and of length 1 along those where they repeat


@dataclass(frozen=True, slots=True)
class Scale(ValueChange):
    factor: Decimal
    lossy: bool = False


@dataclass(frozen=True, slots=True)
class ReplaceNonFinite(ValueChange):
    nan: float | None
    posinf: float | None
    neginf: float | None


@dataclass(frozen=True, slots=True)
class Creation:
    path: str


@dataclass(frozen=True, slots=True)
class NewGroup(Creation):
    pass


@dataclass(frozen=True, slots=True)
class NewDataset(Creation):
    shape: Shape
    dtype: Sealed[Any]


@dataclass(frozen=True, slots=True)
class NewLink(Creation):
    link: Link  # of the kind soft, external or hard


@dataclass(frozen=True, slots=True)
class Duplicate(Creation):
    original: str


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
class Move:
    path: str
    to: str


@dataclass(frozen=True, slots=True)
class Delete:
    path: str


AttributeChange = SetAttribute | RenameAttribute | DeleteAttribute
Change = AttributeChange | ValueChange | Creation | Move | Delete


@dataclass(frozen=True, slots=True)
class Step:
    """What one Undo takes back."""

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


def moved(path: str, old: str, new: str) -> str:
    """Where `path` is once `old` has become `new`."""
    if not paths.is_within(path, old):
        return path
    return paths.normalize(f"{new}/{path[len(old) :]}")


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
