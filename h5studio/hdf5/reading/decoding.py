"""Decoding gzip and lzf chunks outside HDF5, which holds one lock and decodes only whole chunks.

Whatever goes wrong here raises `UndecodedError`, and HDF5 then has the last word on that chunk.
"""

import ctypes
import errno
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from h5py import h5z
from isal import isal_zlib
from numpy.typing import NDArray

from h5studio.core import progress
from h5studio.core.records import Shape
from h5studio.hdf5.reading.chunk_index import StoredChunk
from h5studio.hdf5.reading.filters import Filter

Bytes = NDArray[np.uint8]

_GzipError: Any = isal_zlib.error  # its stub does not call it an exception
_STEP = 1 << 18
_LZF_LONGEST_COPY = 264


class UndecodedError(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Codec:
    """An optional shuffle, then gzip or lzf. After gzip there may be a checksum."""

    chunks: Shape
    dtype: np.dtype[Any]
    is_shuffled: bool
    is_gzip: bool
    has_checksum: bool

    @classmethod
    def of(cls, filters: tuple[Filter, ...], chunks: Shape, dtype: np.dtype[Any]) -> "Codec | None":
        codes = [step.code for step in filters]
        is_shuffled = codes[:1] == [h5z.FILTER_SHUFFLE] and filters[0].options == (dtype.itemsize,)
        rest = codes[is_shuffled:]
        if rest in ([h5z.FILTER_DEFLATE], [h5z.FILTER_DEFLATE, h5z.FILTER_FLETCHER32]):
            return cls(chunks, dtype, is_shuffled, is_gzip=True, has_checksum=len(rest) == 2)
        if rest == [h5z.FILTER_LZF] and _lzf() is not None:
            return cls(chunks, dtype, is_shuffled, is_gzip=False, has_checksum=False)
        return None

    @property
    def size(self) -> int:
        return math.prod(self.chunks) * self.dtype.itemsize

    def is_compressed(self, skipped: int, stored_size: int) -> bool:
        """HDF5 leaves a chunk uncompressed where that failed to make it smaller."""
        if skipped == 1 << self.is_shuffled and stored_size == self.size:
            return False
        # Chunks at the edge can be stored plain with no bit set.
        if skipped or stored_size == self.size:
            raise UndecodedError
        return True

    def decode(self, skipped: int, stored: bytes) -> Bytes:
        """One whole chunk, still shuffled. Other threads run meanwhile."""
        packed = np.frombuffer(stored, np.uint8)
        if not self.is_compressed(skipped, len(stored)):
            return packed
        if self.is_gzip:
            # The stream's own checksum covers all that Fletcher's would.
            stream = isal_zlib.decompressobj()
            try:
                plain = stream.decompress(stored, self.size + 1)
            except _GzipError:
                raise UndecodedError from None
            if len(plain) != self.size or not stream.eof:
                raise UndecodedError
            return np.frombuffer(plain, np.uint8)
        out = np.empty(self.size, np.uint8)
        if _decode_lzf(packed, out) != self.size:
            raise UndecodedError
        return out

    def copy(self, decoded: Bytes, index: tuple[slice, ...], out: NDArray[Any]) -> None:
        """Copy part of a decoded chunk to `out`, undoing the shuffle for that part alone."""
        if not self.is_shuffled:
            out[...] = decoded[: self.size].view(self.dtype).reshape(self.chunks)[index]
            return
        planes = decoded[: self.size].reshape(self.dtype.itemsize, *self.chunks)
        out_bytes = out[..., np.newaxis].view(np.uint8)
        for byte, plane in enumerate(planes):
            out_bytes[..., byte] = plane[index]

    def bytes_needed(self, index: tuple[slice, ...]) -> int:
        """How much of the start of a decoded chunk holds the elements at `index`."""
        count = int(np.ravel_multi_index([axis.stop - 1 for axis in index], self.chunks)) + 1
        if self.is_shuffled:
            return self.size - math.prod(self.chunks) + count
        return count * self.dtype.itemsize


class LargeChunk:
    """One chunk, read and decoded only as far as has been asked for."""

    def __init__(
        self, codec: Codec, stored: StoredChunk, read_into: Callable[[int, Any], None]
    ) -> None:
        self.stored = stored
        self._codec = codec
        self._read_into = read_into
        # Pages that are never touched take no memory.
        self._buffer = np.empty(codec.size + _lzf_growth(codec.size), np.uint8)
        self._ready = 0
        self._consumed = 0
        self._stream = isal_zlib.decompressobj()

    def decoded(self, needed: int) -> Bytes:
        """The chunk, of which at least the first `needed` bytes are valid."""
        codec = self._codec
        if needed > self._ready:
            if not codec.is_compressed(self.stored.skipped, self.stored.size):
                self._read_into(
                    self.stored.offset + self._ready, self._buffer[self._ready : needed]
                )
                self._ready = needed
            elif codec.is_gzip:
                self._inflate(codec.size if codec.has_checksum else needed)
            elif max(needed, 2 * self._ready) < codec.size // 4:
                self._decode_lzf_start(max(needed, 2 * self._ready))
            else:
                self._decode_lzf_whole()
        return self._buffer

    def _inflate(self, needed: int) -> None:
        size, stream = self._codec.size, self._stream
        while not stream.eof and (self._ready < needed or self._ready == size):
            packed = stream.unconsumed_tail or self._next_bytes()
            try:
                plain = stream.decompress(packed, _STEP)
            except _GzipError:
                raise UndecodedError from None
            if self._ready + len(plain) > size or not (plain or packed):
                raise UndecodedError
            self._buffer[self._ready : self._ready + len(plain)] = np.frombuffer(plain, np.uint8)
            self._ready += len(plain)
            progress.advance(0)
        if stream.eof and self._ready != size:
            raise UndecodedError

    def _next_bytes(self) -> bytearray:
        packed = bytearray(min(_STEP, self.stored.size - self._consumed))
        self._read_into(self.stored.offset + self._consumed, packed)
        self._consumed += len(packed)
        return packed

    def _decode_lzf_start(self, needed: int) -> None:
        # lzf cannot resume. It stops before the first copy that would overflow its output.
        packed = np.empty(min(self.stored.size, needed + _lzf_growth(needed)), np.uint8)
        self._read_into(self.stored.offset, packed)
        count = _decode_lzf(packed, self._buffer[: needed + _LZF_LONGEST_COPY])
        if count or ctypes.get_errno() != errno.E2BIG:
            raise UndecodedError
        self._ready = needed

    def _decode_lzf_whole(self) -> None:
        # Decoding in place halves the memory: the output cannot catch up with input at the end.
        size = self._codec.size
        if self.stored.size > size:
            raise UndecodedError
        packed = self._buffer[len(self._buffer) - self.stored.size :]
        self._ready = 0
        self._read_into(self.stored.offset, packed)
        if _decode_lzf(packed, self._buffer[:size]) != size:
            raise UndecodedError
        self._ready = size


def _lzf_growth(size: int) -> int:
    """More than lzf can add to `size` bytes: one byte in 32."""
    return size // 32 + 2048


def _decode_lzf(packed: Bytes, out: Bytes) -> int:
    if not 0 < len(packed) < 1 << 32 or len(out) >= 1 << 32:
        raise UndecodedError
    return int(_lzf()(packed.ctypes.data, len(packed), out.ctypes.data, len(out)))


@cache
def _lzf() -> Any:
    """The decoder inside h5py, on the systems where its build exports it."""
    try:
        decode = ctypes.CDLL(h5z.__file__, use_errno=True).lzf_decompress
    except (OSError, AttributeError):
        return None
    decode.argtypes = [ctypes.c_void_p, ctypes.c_uint, ctypes.c_void_p, ctypes.c_uint]
    decode.restype = ctypes.c_uint
    return decode
