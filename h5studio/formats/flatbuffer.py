"""FlatBuffers without their schemas, read from a span. Every position is checked."""

import struct
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core.text import decode
from h5studio.files.spans import DamageError, Span

MAX_TABLES = 1_000_000  # in one list
MAX_READ_BYTES = 512 << 20  # of lists and texts in all, which can be shared and so multiply
_PAGE = 1 << 12


class _Buffer:
    def __init__(self, span: Span) -> None:
        self.span, self._room = span, MAX_READ_BYTES
        self._page: Callable[[int], bytes] = lru_cache(1024)(
            lambda number: span.head(_PAGE + 8, number * _PAGE)
        )

    def number(self, at: int, code: str) -> int:
        try:
            if at >= 0:
                found: int = struct.unpack_from(f"<{code}", self._page(at // _PAGE), at % _PAGE)[0]
                return found
        except struct.error:
            pass
        raise DamageError("it refers to a place beyond its end")

    def spend(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise DamageError("its lists and names are beyond the limit of 512 MiB")

    def read(self, at: int, size: int) -> bytes:
        if not size:
            return b""
        found = self._page(at // _PAGE)[at % _PAGE :][:size]
        self.spend(min(size, self.span.size))
        return found if len(found) == size else self.span.read(at, size)


class Table:
    """Its fields go by their places in the schema. One that is absent is zero or empty."""

    __slots__ = ("_at", "_buffer")

    def __init__(self, buffer: _Buffer, at: int) -> None:
        self._buffer, self._at = buffer, at

    def _field(self, place: int) -> int:
        number = self._buffer.number
        layout = self._at - number(self._at, "i")
        offset = number(layout + 4 + 2 * place, "H") if 4 + 2 * place < number(layout, "H") else 0
        return offset and self._at + offset

    def _target(self, place: int) -> int:
        at = self._field(place)
        return at and at + self._buffer.number(at, "I")

    def number(self, place: int, code: str) -> int:
        at = self._field(place)
        return at and self._buffer.number(at, code)

    def table(self, place: int) -> "Table | None":
        at = self._target(place)
        return Table(self._buffer, at) if at else None

    def vector(self, place: int) -> tuple[int, int]:
        """Where its elements start, and their number."""
        at = self._target(place)
        return at + 4, at and self._buffer.number(at, "I")

    def length(self, place: int) -> int:
        return self.vector(place)[1]

    def text(self, place: int) -> str:
        return decode(self._buffer.read(*self.vector(place)))

    def numbers(self, place: int, dtype: str) -> NDArray[Any]:
        start, count = self.vector(place)
        return np.frombuffer(self._buffer.read(start, count * np.dtype(dtype).itemsize), dtype)

    def tables(self, place: int) -> list["Table"]:
        start, count = self.vector(place)
        if count > MAX_TABLES:
            raise DamageError(f"a list in it is beyond the limit of {MAX_TABLES:,} entries")
        self._buffer.spend(100 * count)
        offsets = enumerate(self.numbers(place, "<u4").tolist())
        return [Table(self._buffer, start + 4 * at + offset) for at, offset in offsets]


def root_of(span: Span) -> Table:
    buffer = _Buffer(span)
    return Table(buffer, buffer.number(0, "I"))
