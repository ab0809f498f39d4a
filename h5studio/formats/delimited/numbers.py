"""Numbers as people write them: with a decimal point or comma, and marks between thousands."""

import re
import unicodedata
from dataclasses import dataclass, field

from h5studio.core.errors import RefusedError
from h5studio.core.options import DECIMAL
from h5studio.formats.delimited.options import at_line

MARKS = (".", ",")
UNSURE = "?"  # in place of a mark, for a person who may write a point between thousands
MISSING = frozenset(["", "na", "n/a", "#n/a", "<na>", "null", "none", "\\n", "-", "–", "—", "?"])
TRUTH = {"true": True, "false": False}
INTEGER = re.compile(r"[+-]?[0-9]+")
SETTLE_DECIMAL = (
    f"Say which is the decimal mark: {DECIMAL.set_to('point')} or {DECIMAL.set_to('comma')}"
)

_SPECIAL = re.compile(r"[+-]?(?:nan|inf|infinity)", re.IGNORECASE)
_LONGEST = 400  # a double written out in full


class TwoReadingsError(RefusedError):
    text: str = ""  # the number as it was written
    is_typed: bool = False  # or pasted; a file has its option for the decimal mark


def _notation(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9][0-9]{{0,2}}(?P<group>[{other} '’])(?:[0-9]{{2,3}}(?P=group))*[0-9]{{3}}"
    whole = rf"(?:[0-9]+|{grouped})"
    return re.compile(rf"[+-]?(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?")


_NOTATIONS = {".": _notation(".", ","), ",": _notation(",", ".")}


def plain(cell: str, decimal: str) -> str | None:
    """The number as Python writes it, or None if this is no number with that decimal mark."""
    if len(cell) > _LONGEST:
        return None
    if not cell.isascii():
        if any(char.isdigit() and not char.isdecimal() for char in cell):
            return None  # a superscript would turn into a digit
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("∞", "inf")
    if cell[:1] + cell[-1:] == "()":  # as accountants write a negative number
        cell = f"-{cell[1:-1]}"
    elif cell[-1:] == "-":
        cell = f"-{cell[:-1]}"
    match = _NOTATIONS[decimal].fullmatch(cell)
    if not match:
        return cell if _SPECIAL.fullmatch(cell) else None
    if match["group"]:
        cell = cell.replace(match["group"], "")
    return cell.replace(",", ".")


def is_number(cell: str) -> bool:
    return any(plain(cell, mark) is not None for mark in MARKS)


@dataclass(slots=True)
class Evidence:
    """The first cells, each with its line, that tell which decimal mark is in use."""

    only: dict[str, tuple[int, str]] = field(default_factory=dict)
    either: tuple[int, str] | None = None  # such as 1,234

    def note(self, line: int, cell: str, readings: dict[str, str]) -> None:
        if len(readings) == 1:
            self.only.setdefault(next(iter(readings)), (line, cell))
        elif self.either is None and len(set(readings.values())) > 1:
            self.either = line, cell


def readings_of(cell: str, marks: tuple[str, ...] = MARKS) -> dict[str, str]:
    return {mark: number for mark in marks if (number := plain(cell, mark)) is not None}


def choose_decimal(evidence: list[Evidence], *, points_are_usual: bool) -> str:
    """One mark for the whole table. With nothing but `1.234` to go by, it may be the point."""
    only = {
        mark: min(found)
        for mark in MARKS
        if (found := [item.only[mark] for item in evidence if mark in item.only])
    }
    if len(only) > 1:
        (first_line, first), (line, cell) = sorted(only.values())
        problem = f'has another decimal mark than "{first}" on line {first_line}'
        raise at_line(line, cell, problem, f"Make them alike. {SETTLE_DECIMAL}")
    if only:
        return next(iter(only))
    for line, cell in sorted(item.either for item in evidence if item.either):
        if "," in cell or not points_are_usual:
            meanings = " or ".join(readings_of(cell).values())
            problem = f'line {line}: "{cell}" is ambiguous: it may be {meanings}'
            error = TwoReadingsError(problem, advice=SETTLE_DECIMAL)
            error.text = cell
            raise error
    return "."
