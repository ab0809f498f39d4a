"""Values that are stored in packed units, as a span of their plain bytes."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core import progress
from h5studio.files.spans import Span

_LEAST_BYTES, _MOST_BYTES = 1 << 14, 1 << 20


class Unpacked(Span):
    """`unpack(first, stop)` gives the values of those units, each `unit` bytes once unpacked."""

    def __init__(self, size: int, unit: int, unpack: Callable[[int, int], NDArray[Any]]) -> None:
        self.size, self._unit, self._unpack = size, unit, unpack

    def read_runs(self, offsets: Iterable[int], length: int, out: memoryview) -> None:
        start, held, at = 0, memoryview(b""), 0
        for offset in offsets:
            end = offset + length
            while offset < end:
                if not start <= offset < start + len(held):
                    first = offset // self._unit
                    reach = offset + min(max(end - offset, _LEAST_BYTES), _MOST_BYTES)
                    values = self._unpack(first, -(-min(reach, self.size) // self._unit))
                    start, held = first * self._unit, values.reshape(-1).view(np.uint8).data
                    progress.advance(0)
                piece = held[offset - start : end - start]
                out[at : at + len(piece)] = piece
                at, offset = at + len(piece), offset + len(piece)


def widened(packed: Span, count: int, bits: int, *, signed: bool) -> Span:
    """Values of under 8 bits, the lowest bits first, as a byte each."""

    def unpack(first: int, stop: int) -> NDArray[Any]:
        raw = packed.head((stop - first) * bits, first * bits)
        stream = np.unpackbits(
            np.frombuffer(raw, np.uint8), count=(stop - first) * bits * 8, bitorder="little"
        )
        values = np.packbits(stream.reshape(-1, bits), axis=1, bitorder="little")
        return (values << 8 - bits).view(np.int8) >> 8 - bits if signed else values

    return Unpacked(count, 8, unpack)


def in_memory(data: bytes) -> Span:
    return Unpacked(len(data), 1, lambda first, stop: np.frombuffer(data, np.uint8)[first:stop])
