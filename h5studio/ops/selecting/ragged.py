"""Rows of uneven length that lie end to end in one dataset, with offsets or lengths in another."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from h5studio.analysis.rows.comparing import Array
from h5studio.core import paths, progress
from h5studio.core.amendments import Written
from h5studio.core.records import Family, Node
from h5studio.core.row_sets import RowSet, strides
from h5studio.core.source import Block, Source
from h5studio.core.text import listed, words_of
from h5studio.ops.selecting.alignment import Alignment

_LENGTHS = {"length", "lengths", "len", "lens", "sizes", "counts"}
_STARTS = {"offset", "offsets", "start", "starts"}
_ENDS = {"end", "ends", "offset", "offsets", "stop", "stops"}
_INDICES = {"idx", "idxs", "index", "indices", "indexes", "indptr"}


@dataclass(frozen=True, slots=True)
class Ragged:
    path: str
    style: str  # `bounds` has one value more than there are rows; or `ends`, or `lengths`
    total: int = 0
    values: tuple[str, ...] = ()

    def lengths(self, source: Source, count: int) -> Iterator[tuple[range, Array]]:
        end, skipped = 0, self.style == "bounds"
        for run in strides(count):
            found = source.read(self.path, slice(run.start + skipped, run.stop + skipped))
            found = found.astype(np.int64)
            yield run, found if self.style == "lengths" else np.diff(found, prepend=end)
            end = found[-1]
            progress.advance(0)

    def kept_values(self, source: Source, rows: RowSet) -> RowSet:
        kept, start = RowSet(self.total), 0
        for run, lengths in self.lengths(source, rows.length):
            ends, mask = lengths.cumsum(), rows.mask(run)
            for part in strides(int(ends[-1])):
                owners = ends.searchsorted(np.arange(part.start, part.stop), "right")
                kept.put(range(start + part.start, start + part.stop), mask[owners])
            start += int(ends[-1])
        return kept

    def renumbered(self, rows: RowSet) -> Written:
        shape = (rows.count + (self.style == "bounds"),)
        return Written(shape, None, partial(self._offsets, rows), "renumbered")

    def _offsets(self, rows: RowSet, sources: Sequence[Source]) -> Iterator[Block]:
        at, end = int(self.style == "bounds"), 0
        yield Block((range(at),), np.zeros(at, np.int64))
        for run, lengths in self.lengths(sources[0], rows.length):
            ends = end + lengths[rows.mask(run)].cumsum()
            yield Block((range(at, at + len(ends)),), ends)
            at, end = at + len(ends), ends[-1] if len(ends) else end


def find_ragged(source: Source, others: Mapping[str, Node], found: Alignment) -> list[Ragged]:
    """`others` are the datasets on which no convention and no option has a say."""
    lists = [
        node
        for node in others.values()
        if _is_list(node) and node.shape in ((found.length,), (found.length + 1,))
    ]
    result: list[Ragged] = []
    for node in lists if found.length else ():
        words, is_aligned = words_of(node.name), node.path in found.axes
        style = "lengths" if words & _LENGTHS else "ends" if words & _ENDS else ""
        if not is_aligned:
            is_longer = node.shape == (found.length + 1,)
            style = "bounds" * bool(is_longer and source.read(node.path, 0) == 0)
        if style and (ragged := _checked(source, Ragged(node.path, style), others, found)):
            result.append(ragged)
    known = {each.path for each in result}
    for path, node in others.items():
        words = words_of(node.name)
        if path in known or not _is_list(node) or not words & (_STARTS | _ENDS | _INDICES):
            continue
        beside = [each for each in result if paths.parent(each.path) == paths.parent(path)]
        if any(path in each.values for each in result):
            continue
        if path not in found.axes:
            found.warnings.append(
                f"{path} is copied as it is. If it numbers rows, it will be wrong."
            )
        elif words & _STARTS and any(each.style == "lengths" for each in beside):
            # Starts and lengths stay true if the values stay where they are.
            result = [each for each in result if each not in beside or each.style != "lengths"]
        elif words & {"offset", "offsets"}:
            found.warnings.append(
                f"{path} is not renumbered. If a row ends where the next starts, it will be wrong."
            )
    for each in result:
        found.notes.append(f"{each.path} divides {listed(each.values)} into rows.")
    return result


def _is_list(node: Node) -> bool:
    is_whole = node.type and node.type.family is Family.INTEGER and not node.problem
    return bool(is_whole and len(node.shape or ()) == 1)


def _checked(
    source: Source, ragged: Ragged, others: Mapping[str, Node], found: Alignment
) -> Ragged | None:
    total = 0
    for _, lengths in ragged.lengths(source, found.length):
        if lengths.min() < 0:
            return None
        total += int(lengths.sum())
    fitting = [
        path
        for path, node in others.items()
        if node.shape and node.shape[0] == total and path != ragged.path and path not in found.axes
    ]
    near = [path for path in fitting if paths.is_within(path, paths.parent(ragged.path))]
    return Ragged(ragged.path, ragged.style, total, tuple(near or fitting)) if fitting else None
