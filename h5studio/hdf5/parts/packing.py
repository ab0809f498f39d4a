"""Deciding what goes in each part. Sizes here are upper bounds, within a few bytes per object."""

import math
from bisect import bisect_right
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from h5studio.core import progress
from h5studio.files.spans import Span
from h5studio.hdf5.parts import remainder, structures
from h5studio.hdf5.parts.description import Contents, Layout, fixed_size, spare_name
from h5studio.hdf5.parts.pieces import Piece, dataset_header, label
from h5studio.hdf5.parts.tensors import Inventory, Names, Ranges, StoredAttribute, Tensor, stacked

MOST_PARTS = 1_000_000
_RANGE = 16  # a row of the table of ranges
_HEAP: Names = (b"",)  # the heap for text is paid for once in a part, as a group is
_LOOK_BACK = 32  # parts searched for room, so that neighbours stay near each other


def smallest_limit(name: bytes, size: int) -> int:
    return max(4096, fixed_size(name) + 1024 + 2 * size // MOST_PARTS)


def by_limit(source: Span, survey: Inventory, name: bytes, limit: int) -> Layout:
    """As few parts as hold the file, cutting only the tensors that no part can hold."""
    cargo = _Cargo(source, survey, name, limit, largest_cell=limit)
    parts = _Packer(cargo, limit, waste=0.25, cut_any=False).pack()
    left = cargo.remainder_length
    for part in parts:
        left -= _pour(part, min(left, limit - part.size))
    while left:
        parts.append(Contents(size=cargo.fixed))
        left -= _pour(parts[-1], min(left, limit - cargo.fixed))
    return cargo.layout(parts)


def by_count(source: Span, survey: Inventory, name: bytes, count: int) -> Layout:
    """Exactly `count` parts of about one size."""
    share = fixed_size(name) + source.size // count
    # Whatever cannot be cut finely enough to balance the parts joins the remainder, which can.
    for largest_cell in (2 * share, share // 16, 0):
        cargo = _Cargo(source, survey, name, 2 * share, largest_cell)
        parts = _level(cargo, _tightest(cargo, count), count)
        sizes = [part.size for part in parts]
        if max(sizes) <= 1.15 * min(sizes):
            break
    return cargo.layout(parts)


def _tightest(cargo: "_Cargo", count: int) -> list[Contents]:
    """The tensors in at most `count` parts, the largest of which is as small as it need be."""
    total = sum(item.whole_cost for item in cargo.items) + cargo.remainder_length
    low = limit = max(cargo.fixed + -(-total // count), cargo.least_limit)
    high, best, step = 0, [], limit // 128
    while not high or high - low > high // 128:
        parts = _Packer(cargo, limit, waste=0.05, cut_any=True).pack()
        if len(parts) <= count:
            high, best = limit, parts
        else:
            low, step = limit, 2 * step
        limit = (low + high) // 2 if high else low + step
    return best


def _level(cargo: "_Cargo", parts: list[Contents], count: int) -> list[Contents]:
    """Pour the remainder into the smallest parts."""
    parts = parts + [Contents(size=cargo.fixed) for _ in range(count - len(parts))]
    sizes, left = np.array([part.size for part in parts]), cargo.remainder_length
    levels = range(int(sizes.max()) + left + 1)
    level = bisect_right(levels, left - 1, key=lambda to: int((to - sizes).clip(0).sum()))
    for part in parts:
        left -= _pour(part, max(0, level - 1 - part.size))
    for part in parts:
        left -= _pour(part, min(left, max(0, level - part.size)))
    return parts


def _pour(part: Contents, length: int) -> int:
    part.remainder_length += length
    part.size += length
    return length


class _Item:
    """A tensor, and what it costs to put any run of its cells in a part."""

    def __init__(self, tensor: Tensor, largest_cell: int) -> None:
        self.tensor = tensor
        self.cells = math.prod(tensor.grid)
        shape, chunks = tensor.shape, tensor.chunks
        own = len(dataset_header(tensor, shape, 0, ())) + _size_of(tensor.attributes)
        link = len(structures.link(tensor.path[-1], 0))
        widest = tuple(range(size, size) for size in shape or ())
        spare_link = len(structures.link(spare_name(MOST_PARTS), 0))
        self.overhead = own + max(link, spare_link) + _size_of((label(tensor, widest),))
        self.largest_cell = largest_cell - self.overhead
        self.can_cut = bool(len(chunks.places)) if chunks else tensor.offset is not None
        if chunks:
            self.largest_cell -= structures.chunk_index_size(1, len(tensor.grid)) + _RANGE
            self.is_kept = chunks.sizes <= max(0, self.largest_cell)
            self._left_out = chunks.places[~self.is_kept]
            self._sums = np.concatenate([[0], np.cumsum(chunks.sizes, dtype=np.int64)])
            self.is_shown = bool(self.is_kept.any()) if self.can_cut else self.largest_cell >= 0
        else:
            self.is_shown = _RANGE + tensor.itemsize <= self.largest_cell
        self.is_intact = not chunks or bool(self.is_kept.all())
        self.whole_cost = own + link + self.data_cost(0, self.cells)

    def data_cost(self, start: int, stop: int) -> int:
        chunks = self.tensor.chunks
        if not chunks:
            return _RANGE + (stop - start) * self.tensor.itemsize if self.can_cut else 0
        first, last = chunks.places.searchsorted([start, stop]).tolist()
        index = structures.chunk_index_size(last - first, len(chunks.shape))
        return int(self._sums[last] - self._sums[first] + _RANGE * (last - first) + index)

    def least_cost(self) -> int:
        """What a part must have room for, so that every kept cell can be placed."""
        chunks = self.tensor.chunks
        if not chunks or not self.can_cut:
            return self.overhead + _RANGE + self.tensor.itemsize
        index = structures.chunk_index_size(1, len(chunks.shape))
        return self.overhead + _RANGE + index + int(chunks.sizes[self.is_kept].max())

    def ranges(self) -> Ranges:
        ranges = Piece.whole(self.tensor).ranges()
        return ranges if self.is_intact else ranges[self.is_kept]

    def resume(self, start: int) -> int | None:
        """Where the next piece begins, past chunks that are unwritten or left out."""
        chunks = self.tensor.chunks
        if not chunks:
            return start if start < self.cells else None
        row = int(chunks.places.searchsorted(start))
        while row < len(chunks.places) and not self.is_kept[row]:
            start, row = int(chunks.places[row]) + 1, row + 1
        if row == len(chunks.places):
            return None
        place = int(chunks.places[row])
        return next(at for step in self._steps() if (at := place - place % step) >= start)

    def _steps(self) -> list[int]:
        grid = self.tensor.grid or (1,)
        return [math.prod(grid[axis + 1 :]) for axis in range(len(grid))]

    def largest_box(self, start: int, room: int, *, finely: bool) -> int:
        """The end of the largest box from `start` that fits; within a row only if `finely`."""
        end, span = self.cells, self.cells
        if not self.is_intact:
            # A chunk that is left out would read as fill values, so no box may contain one.
            row = int(self._left_out.searchsorted(start))
            end = int(self._left_out[row]) if row < len(self._left_out) else end
        for step in self._steps():
            if start % step == 0:
                stops = range(start + step, min(end, start - start % span + span) + 1, step)
                fitting = bisect_right(stops, room, key=lambda stop: self.data_cost(start, stop))
                if fitting or not finely:
                    return start + fitting * step
            span = step
        return start


def _size_of(attributes: tuple[StoredAttribute, ...]) -> int:
    return sum(map(structures.attribute_size, attributes))


def _within(
    attributes: tuple[StoredAttribute, ...], budget: int, *, with_heap: bool
) -> tuple[StoredAttribute, ...]:
    """As many of the attributes as fit, smallest first."""
    kept = []
    for item in sorted(attributes, key=structures.attribute_size):
        if with_heap or not item.strings:
            budget -= structures.attribute_size(item)
            if budget >= 0:
                kept.append(item)
    return tuple(kept)


class _Cargo:
    """What is shown in parts of about `limit` bytes, and the remainder that this leaves."""

    def __init__(
        self, source: Span, survey: Inventory, name: bytes, limit: int, largest_cell: int
    ) -> None:
        self._name, self._size = name, source.size
        with_heap = limit >= 4 * structures.SMALLEST_HEAP
        self._group_attributes = {
            path: _within(own, limit // 32, with_heap=with_heap)
            for path, own in survey.group_attributes.items()
        }
        tensors = [
            replace(tensor, attributes=_within(tensor.attributes, limit // 4, with_heap=with_heap))
            for tensor in survey.tensors
        ]
        root = self._group_attributes.get((), ())
        self.fixed = fixed_size(name) + _size_of(root) + structures.SMALLEST_HEAP * _has_text(root)
        self._group_costs = {_HEAP: 0 if _has_text(root) else structures.SMALLEST_HEAP}
        self.items: list[_Item] = []
        self.least_limit = self.fixed
        for tensor in tensors:
            groups = sum(map(self.group_cost, self.groups_of([tensor])))
            if groups > limit // 2:
                continue
            item = _Item(tensor, min(largest_cell, limit - self.fixed - groups))
            if item.is_shown:
                self.items.append(item)
                self.least_limit = max(self.least_limit, self.fixed + groups + item.least_cost())
        shown = stacked([item.ranges() for item in self.items])
        self._remainder = remainder.gaps(shown, source.size)
        self.remainder_length = remainder.measure(source, self._remainder)

    def groups_of(self, tensors: list[Tensor]) -> set[Names]:
        """What tensors of one group need in a part, and share with others there."""
        path = tensors[0].path
        groups = {path[:depth] for depth in range(1, len(path))}
        owned = [self._group_attributes.get(group, ()) for group in groups]
        if any(map(_has_text, [*owned, *(tensor.attributes for tensor in tensors)])):
            groups.add(_HEAP)
        return groups

    def group_cost(self, path: Names) -> int:
        if path not in self._group_costs:
            own = len(structures.group([structures.link(path[-1], 0)]))
            self._group_costs[path] = own + _size_of(self._group_attributes.get(path, ()))
        return self._group_costs[path]

    def layout(self, parts: list[Contents]) -> Layout:
        parts = parts or [Contents(size=self.fixed)]
        return Layout(self._name, self._size, parts, self._group_attributes, self._remainder)


def _has_text(attributes: tuple[StoredAttribute, ...]) -> bool:
    return any(item.strings for item in attributes)


@dataclass(slots=True)
class _Bin:
    contents: Contents
    groups: set[Names]


class _Packer:
    """Puts tensors in parts: whole layers first, then the tensors that have to be cut."""

    def __init__(self, cargo: _Cargo, limit: int, *, waste: float, cut_any: bool) -> None:
        self._cargo, self._limit, self._cut_any = cargo, limit, cut_any
        self._capacity = limit - cargo.fixed
        self._waste = waste * self._capacity  # more room than this is worth a finer cut
        self._bins: list[_Bin] = []

    def pack(self) -> list[Contents]:
        to_cut: list[_Item] = []
        for _, layer in groupby(self._cargo.items, key=lambda item: item.tensor.path[:-1]):
            items = list(layer)
            if len(items) == 1 or not self._place(items):
                to_cut += [item for item in items if not self._place([item])]
        at = 0
        for item in to_cut:
            at = self._cut(item, at)
        return [bin.contents for bin in self._bins]

    def _room(self, bin: _Bin, groups: set[Names]) -> int:
        missing = sum(map(self._cargo.group_cost, groups - bin.groups))
        return self._limit - bin.contents.size - missing

    def _add(self, bin: _Bin, groups: set[Names], pieces: list[Piece], cost: int) -> None:
        bin.contents.size = self._limit - self._room(bin, groups) + cost
        bin.contents.pieces += pieces
        bin.groups |= groups
        progress.advance(0)

    def _new_bin(self) -> _Bin:
        return _Bin(Contents(size=self._cargo.fixed), set())

    def _place(self, items: list[_Item]) -> bool:
        """Put tensors of one group, uncut, in one part."""
        if not all(item.is_intact for item in items):
            return False
        groups = self._cargo.groups_of([item.tensor for item in items])
        cost = sum(item.whole_cost for item in items)
        recent = self._bins[-_LOOK_BACK:]
        bin = next((bin for bin in recent if self._room(bin, groups) >= cost), None)
        if bin is None:
            bin = self._new_bin()
            leaves_hole = bool(recent) and self._room(recent[-1], set()) > self._waste
            can_divide = len(items) > 1 or items[0].can_cut
            if self._room(bin, groups) < cost or (self._cut_any and leaves_hole and can_divide):
                return False
            self._bins.append(bin)
        self._add(bin, groups, [Piece.whole(item.tensor) for item in items], cost)
        return True

    def _cut(self, item: _Item, at: int) -> int:
        """Spread a tensor over the parts from number `at` on. Returns the last one used."""
        groups, start = self._cargo.groups_of([item.tensor]), item.resume(0)
        while start is not None:
            if at == len(self._bins):
                self._bins.append(self._new_bin())
            bin, stop = self._bins[at], start
            room = self._room(bin, groups) - item.overhead
            is_empty = not bin.contents.pieces
            if is_empty or room > self._capacity // 64:
                stop = item.largest_box(start, room, finely=is_empty or room > self._waste)
            if stop == start:
                assert not is_empty, "a cell that was kept fits in no part"
                at += 1
                continue
            piece = Piece(item.tensor, start, stop)
            if cost := item.data_cost(start, stop):
                self._add(bin, groups, [piece], item.overhead + cost)
            start = item.resume(stop)
        return at
