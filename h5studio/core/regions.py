"""Regions of an array: choosing one, and cutting one into bounded blocks."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from h5studio.core.errors import RefusedError
from h5studio.core.records import Shape

# One ascending range per axis. Reading a region keeps every axis.
Region = tuple[range, ...]

BLOCK_BYTES = 4 << 20
OBJECT_BYTES = 256  # what a short value of variable length is taken to cost, as a Python object
_EXAMPLE = 'Write it as in NumPy, such as "0,:4" or "...,10:20"'


def whole(shape: Shape) -> Region:
    return tuple(range(size) for size in shape)


def shape_of(region: Region) -> Shape:
    return tuple(len(axis) for axis in region)


def count_of(region: Region) -> int:
    return math.prod(shape_of(region))


def as_slices(region: Region) -> tuple[slice, ...]:
    return tuple(slice(axis[0], axis[-1] + 1, axis.step) if axis else slice(0) for axis in region)


def resolve(selection: Any, shape: Shape) -> tuple[Region, tuple[int | slice, ...]]:
    """Turn a NumPy basic index into a region, and the index that finishes the region's values.

    The second drops the axes chosen by an integer and reverses those with a negative step.
    """
    items = list(selection) if isinstance(selection, tuple) else [selection]
    gaps = [place for place, item in enumerate(items) if item is Ellipsis]
    missing = len(shape) - len(items) + len(gaps)
    if len(gaps) > 1:
        raise RefusedError('a selection can hold only one "..."', advice=_EXAMPLE)
    if missing < 0:
        raise RefusedError(
            f"the selection has {len(items) - len(gaps)} axes but the shape is {shape}",
            advice="Give at most one index or range per axis",
        )
    at = gaps[0] if gaps else len(items)
    items[at : at + 1] = [slice(None)] * missing
    chosen = [_resolve_axis(item, axis, shape[axis]) for axis, item in enumerate(items)]
    return tuple(span for span, _ in chosen), tuple(finish for _, finish in chosen)


def _resolve_axis(item: Any, axis: int, size: int) -> tuple[range, int | slice]:
    try:
        if isinstance(item, slice):
            span = range(size)[item]
            return (span, slice(None)) if span.step > 0 else (span[::-1], slice(None, None, -1))
        if isinstance(item, bool):
            raise TypeError(item)
        index = range(size)[operator.index(item)]
    except IndexError:
        raise RefusedError(
            f"index {item} is outside axis {axis}, whose length is {size}",
            advice=f"Use an index from 0 to {size - 1}" if size else "The axis is empty",
        ) from None
    except (TypeError, ValueError):
        raise RefusedError(
            f"axis {axis} needs a whole number, or a slice whose step is not zero", advice=_EXAMPLE
        ) from None
    return range(index, index + 1), 0


def parse(text: str) -> tuple[Any, ...]:
    """Read a selection as people type it: `0,:4`, `[0, ..., ::2]`, `np.s_[3]`."""
    body = text.strip().removeprefix("np.s_").replace("…", "...").replace("−", "-")
    if body[:1] + body[-1:] in ("[]", "()"):
        body = body[1:-1]
    words = [word.strip() for word in body.strip().removesuffix(",").split(",")]
    try:
        return () if words == [""] else tuple(_parse_item(word) for word in words)
    except (TypeError, ValueError):
        raise RefusedError(f'"{text}" is not a selection', advice=_EXAMPLE) from None


def _parse_item(word: str) -> Any:
    if word == "...":
        return Ellipsis
    if ":" not in word:
        return int(word)
    return slice(*(int(bound) if bound.strip() else None for bound in word.split(":")))


def chunk_grid(shape: Shape, chunk: Shape) -> Shape:
    return tuple(-(-size // edge) for size, edge in zip(shape, chunk, strict=True))


def block_shape(shape: Shape, itemsize: int, budget: int, chunks: Shape | None = None) -> Shape:
    """The largest block within `budget` bytes, grown from the last axis in whole chunks.

    It is never less than one chunk, because a part of a chunk costs as much to decode.
    """
    unit = chunks or (1,) * len(shape)
    block = [max(1, min(edge, size)) for edge, size in zip(unit, shape, strict=True)]
    for axis in reversed(range(len(shape))):
        repeats = max(1, budget // (math.prod(block) * max(1, itemsize)))
        block[axis] = max(1, min(shape[axis], block[axis] * repeats))
        if block[axis] < shape[axis]:
            break
    return tuple(block)


def blocks(
    region: Region, itemsize: int, *, budget: int = BLOCK_BYTES, chunks: Shape | None = None
) -> Iterator[Region]:
    """Cut a region into blocks of about `budget` bytes, lazily.

    Without `chunks`, the blocks joined end to end are the region in C order. With them, cuts fall
    on the chunk grid, so that no chunk is decoded twice.
    """
    shape = shape_of(region)
    if 0 in shape:
        return
    if chunks is None:
        sizes = block_shape(shape, itemsize, budget)
        origins = [axis.start for axis in region]
        pitches = [size * axis.step for size, axis in zip(sizes, region, strict=True)]
    else:
        per_chunk = tuple(-(-edge // axis.step) for edge, axis in zip(chunks, region, strict=True))
        sizes = block_shape(shape, itemsize, budget, per_chunk)
        origins = [0] * len(region)
        pitches = [
            axis.stop if size == len(axis) else max(1, size * axis.step // edge) * edge
            for size, axis, edge in zip(sizes, region, chunks, strict=True)
        ]
    yield from _cut(region, origins, pitches)


def _cut(region: Region, origins: Sequence[int], pitches: Sequence[int]) -> Iterator[Region]:
    if not region:
        yield ()
        return
    rest = region[0]
    while rest:
        boundary = rest.start + pitches[0] - (rest.start - origins[0]) % pitches[0]
        head = range(rest.start, min(boundary, rest.stop), rest.step)
        for tail in _cut(region[1:], origins[1:], pitches[1:]):
            yield (head, *tail)
        rest = rest[len(head) :]


def fitting(
    cuts: Iterable[Region], sizes: Callable[[Region], Any], budget: int = BLOCK_BYTES
) -> Iterator[Region]:
    """Cut blocks further, in C order, until each part is within `budget` or is one element.

    `sizes` gives an array of the bytes of each element, or None where they do not vary.
    """
    for region in cuts:
        for block in blocks(region, OBJECT_BYTES, budget=budget):
            if (found := sizes(block)) is None:
                yield region
                break
            yield from _fitting(block, found, budget)


def _fitting(region: Region, sizes: Any, budget: int) -> Iterator[Region]:
    if not region:
        yield ()
        return
    for run in runs(sizes, budget):
        tails = (
            _fitting(region[1:], sizes[run][0], budget) if len(sizes[run]) == 1 else [region[1:]]
        )
        yield from ((region[0][run], *tail) for tail in tails)


def runs(sizes: Any, budget: int = BLOCK_BYTES, axis: int = 0) -> Iterator[slice]:
    """Cut an array of sizes along an axis into the longest runs within `budget`, or of one row."""
    sizes = sizes.sum(axis=tuple(other for other in range(sizes.ndim) if other != axis))
    ends, start = sizes.cumsum(), 0
    while start < len(ends):
        limit = ends[start] - sizes[start] + budget
        stop = max(start + 1, int(ends.searchsorted(limit, "right")))
        yield slice(start, stop)
        start = stop


def overlap(axis: range, start: int, stop: int) -> range:
    """The indices of `axis` from `start` up to `stop`."""
    before = len(range(axis.start, start, axis.step))
    return axis[before : len(range(axis.start, stop, axis.step))]


def intersection(first: Region, second: Region) -> Region | None:
    shared = []
    for a, b in zip(first, second, strict=True):
        if not (a and b) or a.start > b[-1] or b.start > a[-1]:
            return None
        common = math.gcd(a.step, b.step)
        if (b.start - a.start) % common:
            return None
        turns = b.step // common
        skips = (b.start - a.start) // common * pow(a.step // common, -1, turns) % turns
        axis = overlap(a[skips::turns], b.start, b[-1] + 1)
        if not axis:
            return None
        shared.append(axis)
    return tuple(shared)


def positions(part: Region, whole: Region) -> tuple[slice, ...]:
    """Where the elements of `part` lie among those of `whole`."""
    return tuple(
        slice(b.index(a[0]), b.index(a[-1]) + 1, max(1, a.step // b.step))
        for a, b in zip(part, whole, strict=True)
    )


def halves(region: Region, axis: int, count: int | None = None) -> tuple[Region, Region]:
    """The region cut in two, after the first `count` indices along an axis, or in the middle."""
    before, cut, after = region[:axis], region[axis], region[axis + 1 :]
    count = len(cut) // 2 if count is None else count
    return (*before, cut[:count], *after), (*before, cut[count:], *after)


def inside(part: Region, origin: Sequence[int]) -> Region:
    """The same elements, counted from `origin`."""
    return tuple(
        range(axis.start - start, axis.stop - start, axis.step)
        for axis, start in zip(part, origin, strict=True)
    )


def run_start(region: Region, shape: Shape) -> int | None:
    """The place in C order of its first element, if the others follow it with no gap."""
    first = last = 0
    for axis, size in zip(region, shape, strict=True):
        first, last = first * size + axis[0], last * size + axis[-1]
    return first if last - first + 1 == count_of(region) else None
