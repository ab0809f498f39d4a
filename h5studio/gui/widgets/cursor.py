"""The current cell and the selection of a table of any size. No Qt."""

import re
from dataclasses import dataclass, replace
from decimal import Decimal

from h5studio.core.errors import RefusedError
from h5studio.core.slicing import Slicing

Cell = tuple[int, int]

_WHOLE = re.compile(r"[-+]?[0-9]{1,25}(\.[0-9]{1,25})?(e\+?[0-9]{1,2})?")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(,[0-9]{3})+")


@dataclass(frozen=True, slots=True)
class Cursor:
    """The selection is the rectangle between `anchor`, which is the current cell, and `reach`."""

    size: Cell = (0, 0)
    anchor: Cell = (0, 0)
    reach: Cell = (0, 0)

    @property
    def rows(self) -> range:
        return self._span(0)

    @property
    def columns(self) -> range:
        return self._span(1)

    def at(self, row: int, column: int, *, extend: bool = False) -> "Cursor":
        cell = max(0, min(row, self.size[0] - 1)), max(0, min(column, self.size[1] - 1))
        return replace(self, anchor=self.anchor if extend else cell, reach=cell)

    def moved(self, down: int, across: int, *, extend: bool = False) -> "Cursor":
        row, column = self.reach if extend else self.anchor
        return self.at(row + down, column + across, extend=extend)

    def resized(self, size: Cell) -> "Cursor":
        return Cursor(size).at(*self.anchor).at(*self.reach, extend=True)

    def _span(self, axis: int) -> range:
        low, high = sorted((self.anchor[axis], self.reach[axis]))
        return range(low, min(high + 1, self.size[axis]))


def whole_number(text: str) -> int | None:
    """An index as people type it: `1200`, `1,200`, `1_200`, `1.2e3`, `-1`."""
    plain = re.sub(r"[,_'\s]", "", text).replace("−", "-").lower()
    if not _WHOLE.fullmatch(plain):
        return None
    number = Decimal(plain)
    return int(number) if number == number.to_integral_value() else None


def typed_index(text: str, slicing: Slicing) -> tuple[int, ...]:
    """The element that was asked for: by an index for every axis, or for the first shown ones."""
    body = text.strip().strip("[]()").strip().removesuffix(",")
    # "1,200" is one number where there is one axis; "1,200,000" also where there are two.
    is_one = _GROUPED.fullmatch(body) and body.count(",") >= len(slicing.shape)
    if "," in body and ", " in body and all(map(_is_number, body.split(", "))):
        words = body.split(", ")
    else:
        words = [body] if is_one else re.split(r"\s*[,;]\s*|\s+", body)
    axes = range(len(slicing.shape)) if len(words) == len(slicing.shape) else slicing.shown
    numbers = [whole_number(word) for word in words]
    if len(words) > len(axes) or None in numbers:
        example = ", ".join(str(size // 2) for size in slicing.shape)
        raise RefusedError(f'"{text}" is not an index', advice=f"Write it like {example}")
    index = list(slicing.indices)
    for axis, number in zip(axes, numbers, strict=False):
        size = slicing.shape[axis]
        if number is None or not -size <= number < size:
            raise RefusedError(
                f"{number:,} is outside axis {axis}", advice=f"Use an index from 0 to {size - 1:,}"
            )
        index[axis] = number % size
    return tuple(index)


def _is_number(word: str) -> bool:
    return "," not in word or bool(_GROUPED.fullmatch(word.strip()))
