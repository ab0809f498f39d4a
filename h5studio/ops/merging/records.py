"""What Merge is asked for, and what it finds. The window imports these."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TypeVar

from h5studio.core.errors import RefusedError, StrPath
from h5studio.core.plans import Report, Table
from h5studio.core.text import several
from h5studio.hdf5.merging.conflicts import Conflict, OnConflict

Option = TypeVar("Option", bound=StrEnum)


class Case(StrEnum):
    PARTS = "parts"
    PIECES = "pieces"
    UNION = "union"
    REPAIR = "repair"
    CONCAT = "concat"


@dataclass(frozen=True, slots=True)
class Choices:
    case: Case | None = None  # None: work it out
    on_conflict: OnConflict = OnConflict.ERROR
    axis: int | None = None
    like: Path | None = None
    layer_order: tuple[str, ...] | None = None
    accept_order: bool = False
    spare_rows: bool = False
    counter: tuple[str, ...] = ()
    offset: tuple[str, ...] = ()
    join: tuple[str, ...] = ()

    @classmethod
    def typed(
        cls,
        *,
        case: str | None = None,
        concat: bool = False,
        axis: int | None = None,
        on_conflict: str = OnConflict.ERROR,
        like: StrPath | None = None,
        layer_order: str | Sequence[str] | None = None,
        accept_order: bool = False,
        spare_rows: bool = False,
        counter: str | Sequence[str] | None = None,
        offset: str | Sequence[str] | None = None,
        join: str | Sequence[str] | None = None,
    ) -> "Choices":
        """From options as a person gives them."""
        if concat and case not in (None, Case.CONCAT):
            raise RefusedError(f'concat contradicts the case "{case}"', advice="Give only one")
        if axis is not None and not hasattr(axis, "__index__"):
            raise RefusedError(f"{axis!r} is not an axis", advice="Give a whole number")
        if isinstance(layer_order, str):
            layer_order = [name.strip() for name in layer_order.split(",") if name.strip()]
        return cls(
            Case.CONCAT if concat else None if case is None else _member(Case, case),
            _member(OnConflict, on_conflict),
            axis,
            None if like is None else Path(like).absolute(),
            None if layer_order is None else tuple(layer_order),
            accept_order,
            spare_rows,
            several(counter),
            several(offset),
            several(join),
        )


def _member(options: type[Option], word: str) -> Option:
    try:
        return options(word)
    except ValueError:
        advice = f"Choose from {', '.join(options)}"
        raise RefusedError(f'"{word}" is not known here', advice=advice) from None


@dataclass(frozen=True, slots=True)
class Findings:
    """What a wizard needs in order to ask the right questions."""

    case: Case
    conflicts: tuple[Conflict, ...] = ()
    layers: tuple[tuple[str, str], ...] = ()  # name and shapes, in an order yet to be confirmed
    look_like_folds: bool = False
    look_like_shards: bool = False
    markable: tuple[tuple[str, str], ...] = ()  # a column, and perhaps whose rows it could number
    kept_once: tuple[str, ...] = ()


class Undecided(RefusedError):
    """The merge can go ahead once the user has made a choice."""

    findings: Findings
    table: Table

    @classmethod
    def about(cls, findings: Findings, table: Table, problem: str, advice: str) -> "Undecided":
        error = cls(problem, advice=advice)
        error.findings, error.table = findings, table
        return error


@dataclass(frozen=True, slots=True)
class Prepared:
    """One case of merging, checked and ready to be written anywhere."""

    report: Report
    findings: Findings
    files: tuple[Path, ...]
    size: int
    name: str  # suggested for the output
    write: Callable[[Path], Report]  # fills a new file; the report's headline says how it went
    name_problem: Callable[[str], str] | None = None


@dataclass(frozen=True, slots=True)
class Recognized:
    """Which of some files only make sense merged."""

    case: Case | None = None
    files: tuple[Path, ...] = ()  # one set, with its siblings, in order
    others: tuple[Path, ...] = ()
    message: str = ""
