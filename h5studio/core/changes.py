"""Edits that wait to be saved. They name no format, and cross process boundaries.

Each path is as the file stands when the change is made, and leads through no soft link. Values
are sealed, because the window only carries them.
"""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from h5studio.core import paths
from h5studio.core.plans import Sealed
from h5studio.core.records import DataType, Link, Shape
from h5studio.core.regions import Region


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
class Move:
    path: str
    to: str


@dataclass(frozen=True, slots=True)
class Delete:
    path: str


AttributeChange = SetAttribute | RenameAttribute | DeleteAttribute
Change = AttributeChange | ValueChange | Creation | Move | Delete


def moved(path: str, old: str, new: str) -> str:
    """Where `path` is once `old` has become `new`."""
    if not paths.is_within(path, old):
        return path
    return paths.normalize(f"{new}/{path[len(old) :]}")
