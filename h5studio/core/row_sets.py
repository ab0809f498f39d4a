"""Some of a dataset's rows, at one bit for each row."""

from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from h5studio.core.errors import RefusedError

MOST_ROWS = 10**9 - 1
_STRIDE = 1 << 18


class RowSet:
    def __init__(self, length: int) -> None:
        if length > MOST_ROWS:
            raise RefusedError(
                f"{length:,} rows are more than the {MOST_ROWS:,} that can be chosen from",
                advice="Export a slice of them",
            )
        self.length = length
        self._bits = np.zeros(-(-length // 8), np.uint8)
        self._before: NDArray[Any] | None = None

    @classmethod
    def of(cls, length: int, blocks: Iterable[NDArray[Any]]) -> Self:
        rows = cls(length)
        for numbers in blocks:
            rows.add(numbers)
        return rows

    @classmethod
    def spanning(cls, length: int, span: range) -> Self:
        rows = cls(length)
        for run in strides(length):
            mask = np.zeros(len(run), bool)
            first = len(range(span.start, run.start, span.step))
            if part := span[first : len(range(span.start, run.stop, span.step))]:
                mask[part.start - run.start : part[-1] + 1 - run.start : part.step] = True
                rows.put(run, mask)
        return rows

    def mask(self, run: range) -> NDArray[Any]:
        """Whether each of these consecutive rows is in the set."""
        bits = np.unpackbits(self._bits[run.start // 8 : -(-run.stop // 8)])
        return bits[run.start % 8 :][: len(run)].view(bool)

    def put(self, run: range, mask: NDArray[Any]) -> None:
        held = self._bits[run.start // 8 : -(-run.stop // 8)]
        bits = np.unpackbits(held)
        bits[run.start % 8 :][: len(run)] = mask
        held[:], self._before = np.packbits(bits), None

    def add(self, numbers: NDArray[Any]) -> None:
        np.bitwise_or.at(self._bits, numbers >> 3, _bits_of(numbers))
        self._before = None

    def discard(self, numbers: NDArray[Any]) -> None:
        np.bitwise_and.at(self._bits, numbers >> 3, ~_bits_of(numbers))
        self._before = None

    def holds(self, numbers: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(self._bits[numbers >> 3] & _bits_of(numbers) != 0)

    @property
    def count(self) -> int:
        return int(self.before(np.array([self.length]))[0])

    def before(self, numbers: NDArray[Any]) -> NDArray[Any]:
        """How many rows of the set lie before each: its number once the others are gone."""
        if self._before is None:
            counts = [np.count_nonzero(self.mask(run)) for run in strides(self.length)]
            self._before = np.cumsum([0, *counts])
        numbers = np.clip(numbers.astype(np.int64), 0, self.length)
        result, which = np.empty(len(numbers), np.int64), numbers // _STRIDE
        for stride in np.unique(which).tolist():
            here, start = which == stride, stride * _STRIDE
            held = np.flatnonzero(self.mask(range(start, int(numbers[here].max()))))
            result[here] = self._before[stride] + held.searchsorted(numbers[here] - start)
        return result

    def numbers(self) -> Iterator[NDArray[Any]]:
        """Ascending, in blocks."""
        for run in strides(self.length):
            if len(found := np.flatnonzero(self.mask(run))):
                yield found + run.start


def strides(length: int) -> Iterator[range]:
    return (range(start, min(length, start + _STRIDE)) for start in range(0, length, _STRIDE))


def _bits_of(numbers: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(128 >> (numbers & 7), np.uint8)
