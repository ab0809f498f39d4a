"""A stable sort of any number of rows: sorted runs go to a file, and are merged from there."""

import pickle
import re
from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core import progress
from h5studio.core.errors import RefusedError
from h5studio.core.records import DataType, Family
from h5studio.core.text import encode

Array = NDArray[Any]
Pairs = tuple[Array, Array]  # keys, and the numbers of their rows

RUN_BYTES = 20 << 20
_TEXT_OVERHEAD = 60
_NUMBER = re.compile(rb"-?\d{1,25}(\.\d{1,25})?(e[-+][0-2]\d)?")
_DURATION = re.compile(rb"(-?\d{1,20}) days \+?(\d\d):(\d\d):(\d\d(?:\.\d{1,9})?)")


def sort_keys(values: Array, type: DataType) -> tuple[Array, Array]:
    """Keys that NumPy orders exactly, and which of them are missing: NaN, NaT or empty text."""
    kind = values.dtype.kind
    if type.family is Family.TEXT:
        texts = (encode(text) if isinstance(text, str) else text or b"" for text in values.tolist())
        keys = np.fromiter(texts, object, len(values))
        return keys, ~keys.astype(bool)
    if values.ndim > 1 or not (kind in "biufmM" or type.is_real):
        raise RefusedError(
            f"values of the type {type.name} have no order", advice="Sort by numbers or text"
        )
    if kind not in "biufmM" or (kind == "f" and values.itemsize < 4):
        values = values.astype(np.float32)
    return values.astype(values.dtype.newbyteorder("=")), values != values


def by_value(texts: Array) -> Array:
    """Keys for decoded text, which may spell categories of numbers, or durations. Those lead."""
    return np.fromiter((_key(text) if len(text) < 60 else b"1" + text for text in texts), object)


@lru_cache(maxsize=1 << 14)
def _key(text: bytes) -> bytes:
    if _NUMBER.fullmatch(text):
        value = Fraction(text.decode())
    elif match := _DURATION.fullmatch(text):
        days, hours, minutes, seconds = (Fraction(part.decode()) for part in match.groups())
        value = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    else:
        return b"1" + text
    return b"0" + (int(value * 10**55) + (1 << 383)).to_bytes(48)


class Sorter:
    """Equal keys come out in the order in which they were added."""

    def __init__(self, spill: IO[bytes], most_rows: int) -> None:
        self._spill, self._most_rows = spill, most_rows
        self._held: list[Pairs] = []
        self._held_bytes = self._block_rows = self.count = 0
        self._runs: list[deque[int]] = []  # where each block of each run starts in the file

    def add(self, keys: Array, rows: Array) -> None:
        self.count += len(rows)
        self._held.append((keys, rows))
        self._held_bytes += keys.nbytes + rows.nbytes
        if keys.dtype == object:
            self._held_bytes += sum(map(len, keys)) + _TEXT_OVERHEAD * len(keys)
        if self._held_bytes >= RUN_BYTES:
            self._end_run()

    def sorted_rows(self) -> Iterator[Array]:
        self._end_run()
        heads = [self._next_block(run) for run in self._runs]
        while heads:
            # What is not yet read of a run can come no sooner than the last key that is.
            unread = [at for at, run in enumerate(self._runs) if run]
            if not unread:
                yield _sorted(heads)[1]
                return
            first = min(unread, key=lambda at: heads[at][0][-1])
            bound, taken = heads[first][0][-1:], []
            for at, (keys, rows) in enumerate(heads):
                cut = int(keys.searchsorted(bound, "right" if at <= first else "left")[0])
                taken.append((keys[:cut], rows[:cut]))
                heads[at] = keys[cut:], rows[cut:]
                if self._runs[at] and len(keys) - cut < self._block_rows:
                    heads[at] = _joined([heads[at], self._next_block(self._runs[at])])
            yield _sorted(taken)[1]

    def _end_run(self) -> None:
        held, self._held, self._held_bytes = self._held, [], 0
        if not any(len(rows) for _, rows in held):
            return
        keys, rows = _sorted(held)
        # Two blocks of every run together take about as much memory as one run.
        self._block_rows = self._block_rows or max(16, len(rows) ** 2 // (2 * self._most_rows))
        self._runs.append(deque())
        for start in range(0, len(rows), self._block_rows):
            block = slice(start, start + self._block_rows)
            self._runs[-1].append(self._spill.tell())
            pickle.dump((keys[block], rows[block]), self._spill, protocol=5)
        progress.advance(0)

    def _next_block(self, run: deque[int]) -> Pairs:
        self._spill.seek(run.popleft())
        block: Pairs = pickle.load(self._spill)
        return block


def _joined(parts: list[Pairs]) -> Pairs:
    keys, rows = zip(*parts, strict=True)
    return np.concatenate(keys), np.concatenate(rows)


def _sorted(parts: list[Pairs]) -> Pairs:
    keys, rows = _joined(parts)
    order = keys.argsort(kind="stable")
    return keys[order], rows[order]
