"""What a write must do besides its own work, so that a file stays true to its conventions.

These records cross process boundaries in plans, so their functions are those of a module, or
`partial`s of them.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from h5studio.core.records import Shape
from h5studio.core.source import Block, Source


@dataclass(frozen=True, slots=True)
class Written:
    """A dataset whose values a convention works out itself.

    Where the first input has a dataset at its path, it keeps that one's attributes and filters.
    """

    shape: Shape
    dtype: Any  # NumPy's; `object` for text of any length; None keeps the stored type
    blocks: Callable[[Sequence[Source]], Iterable[Block]]  # given the inputs as they are stored
    how: str = ""  # a few words for the plan


@dataclass(frozen=True, slots=True)
class LengthOf:
    """As an attribute's value: how long a dataset is once it has been written."""

    path: str
    axis: int


USER_BLOCK = "/", ""  # as one of `Amendments.settled`


@dataclass(slots=True)
class Amendments:
    removed: set[str] = field(default_factory=set)
    datasets: dict[str, Written] = field(default_factory=dict)
    # By path and name. A Python int keeps the stored type if it fits, and None deletes.
    # A dict sets some fields of an attribute of records.
    attributes: dict[tuple[str, str], Any] = field(default_factory=dict)
    # Attributes that may differ between the inputs. The first input's is kept.
    settled: set[tuple[str, str]] = field(default_factory=set)
    # By the number of an input and a path there: where that object goes, without being compared.
    moved: dict[tuple[int, str], str] = field(default_factory=dict)
    # Objects that are taken from the first input, whatever the others have under their names.
    kept: set[str] = field(default_factory=set)
    # An object that is never mixed from inputs that differ in it, and those that stay with it.
    wholes: dict[str, Sequence[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, parts: Iterable["Amendments | None"]) -> "Amendments":
        """All of them. Where two name the same thing, the earlier counts."""
        whole = cls()
        for part in filter(None, parts):
            whole.removed |= part.removed
            whole.settled |= part.settled
            whole.kept |= part.kept
            whole.wholes |= part.wholes
            whole.moved = part.moved | whole.moved
            whole.datasets = part.datasets | whole.datasets
            whole.attributes = part.attributes | whole.attributes
            whole.notes += [note for note in part.notes if note not in whole.notes]
            whole.warnings += [text for text in part.warnings if text not in whole.warnings]
        return whole


# What must follow an append, given how many rows the dataset has afterwards.
AfterAppend = Callable[[int], Amendments]
