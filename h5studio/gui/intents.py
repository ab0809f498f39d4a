"""Edits that the tree, the table and the attribute panel ask the editor to make."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from h5studio.edits.forms import Cells


@dataclass(frozen=True)
class TypeInCell:
    file: Path
    path: str
    cells: Cells  # a single one
    text: str
    # Gives the text back to be corrected, once its refusal has been read.
    retry: Callable[[], None] = field(default=lambda: None, compare=False)


@dataclass(frozen=True)
class PasteCells:
    file: Path
    path: str
    cells: Cells  # the selection; pasting starts at its first cell
    text: str


@dataclass(frozen=True)
class EditAttribute:
    file: Path
    path: str
    name: str | None  # None adds one


@dataclass(frozen=True)
class DeleteAttribute:
    file: Path
    path: str
    name: str


@dataclass(frozen=True)
class MoveObjects:
    """Rows dragged onto a group, perhaps of another file."""

    places: tuple[tuple[Path, str], ...]
    file: Path
    group: str


@dataclass(frozen=True)
class BringData:
    """Arrays, tables or folders of pictures, to become datasets."""

    files: tuple[Path, ...]
    group: tuple[Path, str] | None = None  # else the selected one, or that of a new file


@dataclass(frozen=True)
class ExplainReadOnly:
    file: Path


Intent = (
    TypeInCell
    | PasteCells
    | EditAttribute
    | DeleteAttribute
    | MoveObjects
    | BringData
    | ExplainReadOnly
)
