"""What a column holds, learnt from all of its cells, a block at a time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from h5studio.formats.delimited.numbers import INTEGER, MISSING, TRUTH, Evidence, readings_of

# h5py takes this for its variable-length UTF-8 string.
TEXT_DTYPE = np.dtype(object, metadata={"vlen": str})
_EXACT_IN_FLOAT = 1 << 53
_FIRST_CELLS = 8


def _every_line(cell: str) -> re.Pattern[str]:
    return re.compile(f"(?:(?:{cell})\n)*+")


_SMALL_INTEGERS = _every_line("-?(?:0|[1-9][0-9]{0,14}+)")
_ORDINARY = {
    mark: _every_line(
        f"-?[0-9]{{1,15}}+(?:[{mark}][0-9]{{1,99}}+)?+(?:[eE][+-]?[0-9]{{1,2}}+)?+|nan"
    )
    for mark in ".,"
}


@dataclass(slots=True)
class ColumnContents:
    marks: tuple[str, ...]  # the decimal marks that are possible
    evidence: Evidence = field(default_factory=Evidence)
    numbers: int = 0
    words: int = 0
    truths: int = 0
    missing: int = 0
    first_word: tuple[int, str] | None = None
    first_truth: tuple[int, str] | None = None
    first_missing: tuple[int, str] | None = None
    fractional: set[str] = field(default_factory=set)  # the marks under which some are not whole
    fits_float: bool = True  # every whole number is exact in a float64
    is_past_signed: bool = False
    has_negatives: bool = False
    is_extreme: bool = False  # some value may not fit 64 bits
    is_blank: bool = True
    has_leading_zeros: bool = False

    def add(self, lines: Sequence[int], cells: Sequence[str]) -> None:
        # The first cells usually tell enough for the rest to be taken at once.
        for part in (slice(_FIRST_CELLS), slice(_FIRST_CELLS, None)):
            if cells[part] and not self._add_ordinary(cells[part]):
                for line, cell in zip(lines[part], cells[part], strict=True):
                    self._add_cell(line, cell)

    def add_numbers(self, count: int, fractional: bool, padded: bool, negative: bool) -> None:
        """Cells that were parsed as a block, in a table whose fractions have a point."""
        self.is_blank = False
        self.numbers += count
        self.fractional |= {"."} if fractional else set()
        self.has_leading_zeros |= padded
        self.has_negatives |= negative

    def _add_ordinary(self, cells: Sequence[str]) -> bool:
        """Take a block at once, if no cell in it could tell anything new."""
        joined = "\n".join(cells) + "\n"
        if self.is_blank or joined.count("\n") != len(cells):
            return False
        known = [mark for mark in self.evidence.only if mark in self.fractional]
        if _SMALL_INTEGERS.fullmatch(joined) or any(_ORDINARY[m].fullmatch(joined) for m in known):
            self.numbers += len(cells)
            self.has_negatives |= "-" in joined
            return True
        return False

    def _add_cell(self, line: int, cell: str) -> None:
        self.is_blank = self.is_blank and not cell
        word = cell.strip().lower()
        if word in MISSING:
            self.missing += 1
            self.first_missing = self.first_missing or (line, cell)
        elif word in TRUTH:
            self.truths += 1
            self.first_truth = self.first_truth or (line, cell)
        elif readings := readings_of(word, self.marks):
            self.numbers += 1
            self.evidence.note(line, cell, readings)
            for mark, number in readings.items():
                self._add_number(mark, number)
        else:
            self.words += 1
            self.first_word = self.first_word or (line, cell)

    def _add_number(self, mark: str, number: str) -> None:
        if INTEGER.fullmatch(number):
            self.fits_float &= abs(int(number)) <= _EXACT_IN_FLOAT
            self.has_negatives |= int(number) < 0
            self.is_past_signed |= int(number) >= 1 << 63
            self.is_extreme |= not self.fits_float
            self.has_leading_zeros |= len(number) > 1 and number[0] == "0"
        else:
            self.fractional.add(mark)
            self.is_extreme |= number[-1].isdigit() and abs(float(number)) == float("inf")
            self.is_extreme |= not float(number) and bool(re.match("[^eE]*[1-9]", number))

    @property
    def is_numeric(self) -> bool:
        """True too where a few words stray among the numbers; those are then refused."""
        return self.numbers >= self.words + self.truths

    def dtype(self, decimal: str) -> np.dtype[Any]:
        if self.truths and not (self.numbers or self.words or self.missing):
            return np.dtype(bool)
        if not self.is_numeric:
            return TEXT_DTYPE
        if self.missing or decimal in self.fractional:
            return np.dtype(np.float64)
        return np.dtype(np.uint64 if self.is_past_signed else np.int64)
