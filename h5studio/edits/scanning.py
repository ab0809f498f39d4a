"""Scanning a dataset with recipes applied, without spelling out what was never written."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from numpy.typing import NDArray

from h5studio.core import regions
from h5studio.core.recipes import Recipe
from h5studio.core.records import Shape
from h5studio.core.regions import Region, intersection
from h5studio.core.source import Block, Fill, Source


@dataclass(frozen=True)
class _Piece:
    region: Region
    recipes: Sequence[Recipe]
    is_even: bool  # each recipe treats all of it alike


@dataclass(frozen=True)
class Scanner:
    stored: Source  # without the recipes
    path: str
    read: Callable[[Region], NDArray[Any]]  # with them
    itemsize: int
    budget: int

    def scan(self, recipes: Sequence[Recipe], region: Region) -> Iterator[Block | Fill]:
        """A `Fill` has no place, so the region is cut until its value is known in each piece."""
        chunks = self.stored.chunks(self.path)
        pieces = list(self._pieces(recipes, region, chunks))
        if len(pieces) == 1 and pieces[0].is_even:
            yield from self._changed(pieces[0])
            return
        firsts = [next(self._changed(piece), None) if piece.is_even else None for piece in pieces]
        fills = {at: first for at, first in enumerate(firsts) if isinstance(first, Fill)}
        # A scan has one fill. Where a recipe makes a rarer one, the values are given in full.
        counts: Counter[str] = Counter()
        for fill in fills.values():
            counts[repr(fill.value)] += fill.count
        usual = {at for at, f in fills.items() if repr(f.value) == counts.most_common(1)[0][0]}
        if usual:
            yield Fill(max(counts.values()), fills[min(usual)].value)
        for at, piece in enumerate(pieces):
            if at in usual or (piece.is_even and at not in fills):
                yield from (item for item in self._changed(piece) if isinstance(item, Block))
                continue
            cuts = regions.blocks(piece.region, self.itemsize, budget=self.budget, chunks=chunks)
            for block in regions.fitting(cuts, partial(self.stored.sizes, self.path), self.budget):
                yield Block(block, self.read(block))

    def _pieces(
        self, recipes: Sequence[Recipe], region: Region, chunks: Shape | None
    ) -> Iterator[_Piece]:
        waiting = [(region, recipes)]
        while waiting:
            piece, near = waiting.pop()
            shares = [(r, at) for r in near if (at := intersection(r.region, piece)) is not None]
            near = [recipe for recipe, _ in shares]
            uneven = [at for recipe, at in shares if at != piece or not recipe.is_uniform]
            is_large = regions.count_of(piece) * self.itemsize > self.budget
            if uneven and is_large and (halves := _cut(piece, uneven, chunks)):
                waiting += [(half, near) for half in reversed(halves)]
            else:
                yield _Piece(piece, near, not uneven and (is_large or piece is region))

    def _changed(self, piece: _Piece) -> Iterator[Block | Fill]:
        for item in self.stored.scan(self.path, piece.region, budget=self.budget):
            yield self._applied(item, piece) if piece.recipes else item

    def _applied(self, item: Block | Fill, piece: _Piece) -> Block | Fill:
        place, values = spelled_out(item, piece.region, self.read)
        for recipe in piece.recipes:
            recipe.apply(values, place)
        if isinstance(item, Block):
            return Block(place, values)
        return Fill(item.count, values[(0,) * len(place)])


def spelled_out(
    item: Block | Fill, region: Region, read: Callable[[Region], NDArray[Any]]
) -> tuple[Region, NDArray[Any]]:
    """A copy of its values, with their place. A fill stands at the start of the scanned region."""
    if isinstance(item, Block):
        return item.region, item.values.copy()
    place = tuple(axis[:1] for axis in region)
    values = read(place).copy()  # for its type and shape
    values[(0,) * len(place)] = item.value
    return place, values


def _cut(piece: Region, shares: Sequence[Region], chunks: Shape | None) -> list[Region]:
    """Two parts, divided at the middle one of the recipes' edges; none if there is no edge."""
    for number, axis in enumerate(piece):
        unit = chunks[number] if chunks else 1
        starts = {share[number][0] // unit * unit for share in shares}
        stops = {(share[number][-1] // unit + 1) * unit for share in shares}
        if edges := sorted(edge for edge in starts | stops if axis[0] < edge <= axis[-1]):
            before = regions.overlap(axis, axis.start, edges[len(edges) // 2])
            halves = before, axis[len(before) :]
            return [(*piece[:number], half, *piece[number + 1 :]) for half in halves]
    return []
