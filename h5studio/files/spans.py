"""Stretches of bytes that are read at any offset: joined, deflated, or under a checksum."""

import bisect
import contextlib
import io
import itertools
import mmap
import os
import threading
import zlib
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

from h5studio.core import progress
from h5studio.core.errors import ReadError, StrPath
from h5studio.core.placement import Place
from h5studio.core.regions import BLOCK_BYTES

AGAIN = "Copy or download it again"
WRONG_CHECKSUM = "its bytes do not match their checksum"


def new_buffer() -> memoryview:
    """For copying through: it starts on a page, and stays in the processor's cache."""
    return memoryview(mmap.mmap(-1, 1 << 20))


class DamageError(ValueError):
    """Bytes that break their format. Whoever knows the file and object makes it a `ReadError`."""


def damage_text(error: DamageError) -> str:
    return f"it is damaged or cut short: {error}. {AGAIN}."


@contextlib.contextmanager
def blaming(file: StrPath, path: str = "") -> Iterator[None]:
    """Report damage found within as damage to this file and object."""
    try:
        yield
    except DamageError as error:
        raise ReadError(damage_text(error), file=file, path=path) from None


class Span(ABC):
    size: int

    @abstractmethod
    def read_runs(self, offsets: Iterable[int], length: int, out: memoryview) -> None:
        """Fill `out` with `length` bytes from each offset. The runs lie within the span."""

    def read(self, offset: int = 0, length: int | None = None) -> bytes:
        length = self.size - offset if length is None else length
        self._check_range(offset, length)
        buffer = bytearray(length)
        self.read_runs([offset], length, memoryview(buffer))
        return bytes(buffer)

    def read_into(self, offset: int, out: memoryview) -> None:
        self.read_runs((offset,), len(out), out)

    def read_some(self, offset: int, out: memoryview) -> int:
        """Fill `out`, or as much of it as the span reaches."""
        if out := out[: max(0, self.size - offset)]:
            self.read_into(offset, out)
        return len(out)

    def head(self, length: int, offset: int = 0) -> bytes:
        """Up to `length` bytes: fewer where the span ends."""
        out = memoryview(bytearray(length))
        return bytes(out[: self.read_some(offset, out)])

    def stream(self, buffer_size: int = 4096) -> BinaryIO:
        """For a library that wants a file object. Closing it leaves the span open."""
        return io.BufferedReader(_Stream(self), buffer_size)

    def views(self, offset: int, length: int, buffer: memoryview) -> Iterator[memoryview]:
        """A range of it, through one buffer: each block is overwritten by the next."""
        for start in range(offset, offset + length, len(buffer)):
            block = buffer[: offset + length - start]
            self.read_into(start, block)
            yield block

    def blocks(self) -> Iterator[bytes]:
        for offset in range(0, self.size, BLOCK_BYTES):
            yield self.read(offset, min(BLOCK_BYTES, self.size - offset))

    def part(self, offset: int, size: int) -> "Span":
        self._check_range(offset, size)
        return _Part(self, offset, size)

    def place(self) -> Place | None:
        """Where it begins, if its bytes lie side by side in one file."""
        return None

    def _check_range(self, offset: int, length: int) -> None:
        if offset < 0 or length < 0 or offset + length > self.size:
            raise DamageError("it ends too early")


class _Part(Span):
    def __init__(self, whole: Span, start: int, size: int) -> None:
        self._whole, self._start, self.size = whole, start, size

    def read_runs(self, offsets: Iterable[int], length: int, out: memoryview) -> None:
        self._whole.read_runs((self._start + offset for offset in offsets), length, out)

    def part(self, offset: int, size: int) -> Span:
        self._check_range(offset, size)
        return _Part(self._whole, self._start + offset, size)

    def place(self) -> Place | None:
        whole = self._whole.place()
        return whole._replace(offset=whole.offset + self._start) if whole else None


class Joined(Span):
    """Spans end to end."""

    def __init__(self, spans: Sequence[Span]) -> None:
        self._spans = spans
        self._starts = [0, *itertools.accumulate(span.size for span in spans)]
        self.size = self._starts[-1]

    def read_runs(self, offsets: Iterable[int], length: int, out: memoryview) -> None:
        for offset, at in zip(offsets, itertools.count(0, length)):
            rest = out[at : at + length]
            while rest:
                index = bisect.bisect_right(self._starts, offset) - 1
                count = self._spans[index].read_some(offset - self._starts[index], rest)
                offset, rest = offset + count, rest[count:]

    def place(self) -> Place | None:
        return self._spans[0].place() if len(self._spans) == 1 else None


class Inflated(Span):
    """A deflate stream. Snapshots of the decoder, taken on the way, make later seeks short."""

    _PAGE = 1 << 18
    _PAGES_KEPT = 32
    _SNAPSHOTS = 128

    def __init__(self, packed: Span, size: int) -> None:
        self._packed, self.size = packed, size
        self._spacing = max(8, size // self._PAGE // self._SNAPSHOTS)
        self._lock = threading.Lock()
        self._pages: OrderedDict[int, bytes] = OrderedDict()
        self._snapshots: list[_Decoding] = []
        self._current: _Decoding | None = None

    def read_runs(self, offsets: Iterable[int], length: int, out: memoryview) -> None:
        at = 0
        with self._lock:
            for offset in offsets:
                end = at + length
                while at < end:
                    number, within = divmod(offset, self._PAGE)
                    piece = memoryview(self._page(number))[within : within + end - at]
                    out[at : at + len(piece)] = piece
                    at += len(piece)
                    offset += len(piece)

    def _page(self, number: int) -> bytes:
        if number not in self._pages:
            state, self._current = self._resume(number), None
            while state.page <= number:
                if state.page == (len(self._snapshots) + 1) * self._spacing:
                    self._snapshots.append(state.copy())
                page = self._decode(state)
            self._current = state
            self._pages[number] = page
            if len(self._pages) > self._PAGES_KEPT:
                self._pages.popitem(last=False)
        self._pages.move_to_end(number)
        return self._pages[number]

    def _resume(self, number: int) -> "_Decoding":
        before = bisect.bisect_right(self._snapshots, number, key=lambda state: state.page)
        nearest = self._snapshots[before - 1] if before else None
        if self._current and (nearest.page if nearest else 0) <= self._current.page <= number:
            return self._current
        return nearest.copy() if nearest else _Decoding(0, 0, zlib.decompressobj(-zlib.MAX_WBITS))

    def _decode(self, state: "_Decoding") -> bytes:
        wanted = min(self._PAGE, self.size - state.page * self._PAGE)
        pieces = []
        while wanted:
            packed = self._packed.read(state.used, min(1 << 16, self._packed.size - state.used))
            try:
                pieces.append(state.decoder.decompress(packed, wanted))
            except zlib.error:
                raise DamageError("its compressed bytes cannot be decoded") from None
            state.used += len(packed) - len(state.decoder.unconsumed_tail)
            wanted -= len(pieces[-1])
            if wanted and (state.decoder.eof or not packed):
                raise DamageError("its compressed bytes end too early")
        state.page += 1
        progress.advance(0)
        return b"".join(pieces)


@dataclass(slots=True)
class _Decoding:
    page: int
    used: int
    decoder: Any

    def copy(self) -> "_Decoding":
        return _Decoding(self.page, self.used, self.decoder.copy())


class Checked(Span):
    """Bytes under one checksum, which is verified without spoiling the reading of a slice.

    A small span is verified when first touched. A large one is summed as it is read in order,
    at no extra cost; read in any other order, it is verified once as many bytes as it has
    were asked for. So whoever reads all of it learns of a fault by the last read.
    """

    def __init__(
        self, span: Span, extend: Callable[[bytes, int], int], expected: int, start: int = 0
    ) -> None:
        self._span, self._extend, self._expected = span, extend, expected
        self.size = span.size
        self._lock = threading.Lock()
        self._sum, self._summed, self._served = start, 0, 0

    def read_runs(self, offsets: Iterable[int], length: int, out: memoryview) -> None:
        single = list(offsets) if len(out) == length else None
        self._span.read_runs(single or offsets, length, out)
        with self._lock:
            if single and single[0] <= self._summed:
                for at in range(self._summed - single[0], length, BLOCK_BYTES):
                    self._add(bytes(out[at : at + BLOCK_BYTES]))
            self._served += len(out)
            due = self.size <= max(BLOCK_BYTES, self._served)
        if due:
            self.verify()

    def verify(self) -> None:
        with self._lock:
            for block in self._span.part(self._summed, self.size - self._summed).blocks():
                self._add(block)
                progress.advance(0)
        if self._sum != self._expected:
            raise DamageError(WRONG_CHECKSUM)

    def _add(self, block: bytes) -> None:
        self._sum = self._extend(block, self._sum)
        self._summed += len(block)


class _Stream(io.RawIOBase):
    """A span as a read-only file object."""

    def __init__(self, span: Span) -> None:
        self._span, self._position = span, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._span.size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = self._span.read_some(self._position, memoryview(buffer).cast("B"))
        self._position += count
        return count
