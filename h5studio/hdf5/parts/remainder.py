"""The bytes that no shown tensor accounts for: one stream of frames, running through all parts."""

from collections.abc import Iterator

import numpy as np
from isal import isal_zlib

from h5studio.core import progress
from h5studio.files.spans import Span
from h5studio.hdf5.parts.frames import FRAME, FRAME_BYTES, FRAME_RANGES
from h5studio.hdf5.parts.tensors import Ranges

# The plan has to compress a frame to learn its size, so this bounds the time that a plan takes.
_COMPRESSED_FRAMES = 256
_SAMPLE = 16 << 10


def gaps(taken: Ranges, size: int) -> Ranges:
    """The ranges of a file that `taken` leaves. Overlaps show as negative lengths."""
    taken = taken[np.argsort(taken[:, 0])]
    starts = np.concatenate([[0], taken[:, 0] + taken[:, 1]])
    lengths = np.concatenate([taken[:, 0], [size]]) - starts
    return np.column_stack([starts[lengths != 0], lengths[lengths != 0]])


def _frames(ranges: Ranges) -> Iterator[Ranges]:
    ends = np.cumsum(ranges[:, 1])
    done = 0
    while len(ends) and done < ends[-1]:
        first = int(np.searchsorted(ends, done, "right"))
        last = min(int(np.searchsorted(ends, done + FRAME_BYTES)), first + FRAME_RANGES - 1)
        frame = ranges[first : last + 1].copy()
        skipped = done - (ends[first] - frame[0, 1])
        frame[0] += skipped, -skipped
        frame[-1, 1] -= max(0, frame[:, 1].sum() - FRAME_BYTES)
        done += int(frame[:, 1].sum())
        yield frame


def _contents(source: Span, frame: Ranges) -> memoryview:
    table = frame.astype("<u8").tobytes()
    contents = memoryview(np.empty(len(table) + int(frame[:, 1].sum()), np.uint8).data)
    at = len(table)
    contents[:at] = table
    for offset, length in frame.tolist():
        source.read_into(offset, contents[at : at + length])
        at += length
    return contents


def _compressed(source: Span, frame: Ranges, number: int) -> bytes | None:
    """The frame compressed, where that is worth the time."""
    if number >= _COMPRESSED_FRAMES:
        return None
    offset, length = frame[frame[:, 1].argmax()].tolist()
    if length == FRAME_BYTES:
        sample = source.read(offset + length // 2, _SAMPLE)
        if len(isal_zlib.compress(sample, 1)) > 0.75 * _SAMPLE:
            return None
    contents = _contents(source, frame)
    packed = isal_zlib.compress(contents, 1)
    return packed if len(packed) < len(contents) else None


def measure(source: Span, ranges: Ranges) -> int:
    """The length of the stream."""
    total = 0
    for number, frame in enumerate(_frames(ranges)):
        packed, length = _compressed(source, frame, number), int(frame[:, 1].sum())
        total += FRAME.size + (16 * len(frame) + length if packed is None else len(packed))
        progress.advance(length)
    return total


def stream(source: Span, ranges: Ranges) -> Iterator[bytes | memoryview]:
    for number, frame in enumerate(_frames(ranges)):
        packed = _compressed(source, frame, number)
        stored = _contents(source, frame) if packed is None else packed
        progress.advance(int(frame[:, 1].sum()))
        yield FRAME.pack(len(stored), len(frame), packed is not None)
        yield stored
