"""The numeric columns of a table, all summed from the same reading of it."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property

import numpy as np

from h5studio.analysis.summing.bins import CELLS
from h5studio.analysis.summing.numbers import Numbers, Piece, Step, Sum
from h5studio.core import cells
from h5studio.core.records import Family
from h5studio.core.source import Block

# Each column's share of this should be long enough to be worth a call of NumPy.
_BATCH_BYTES = 48 << 20
_MOST_CELLS = 8 << 20  # of all columns together, at 8 bytes each

Batch = list[list[Piece]]  # the pieces of each column


class Columns:
    """A table that fits one batch is read once for all passes."""

    def __init__(self, table: Numbers, names: Sequence[str]) -> None:
        self._table, self.each = table, [copy(table) for _ in names]
        columns = {column.name: column for column in cells.columns(table.type)}
        for numbers, name in zip(self.each, names, strict=True):
            numbers.column = columns[name]
        self._is_kept = table.count * table.type.itemsize <= _BATCH_BYTES

    def affordable(self, cells: int) -> int:
        """That many fine cells for each column, which spare a second reading; or else 0."""
        kinds = [numbers.column.type.family for numbers in self.each]
        needed = sum(cells if kind is Family.FLOAT else CELLS for kind in kinds)
        return 0 if self._is_kept or needed > _MOST_CELLS else cells

    def fold(self, steps: Sequence[Step[Sum] | None], sums: list[Sum]) -> list[Sum]:
        self._table.passes += 1
        for batch in self._kept if self._is_kept else self._batches():
            for at, (step, pieces) in enumerate(zip(steps, batch, strict=True)):
                if step:
                    sums[at] = sum((step(*piece) for piece in pieces), sums[at])
            if not self._is_kept:
                batch.clear()
        return sums

    def share_samples(self) -> None:
        table = self._table
        windows = [table.source.read_region(table.path, window) for window in table.windows]
        for numbers in self.each:
            numbers.sample = np.concatenate([numbers.flat(values) for values in windows])

    @cached_property
    def _kept(self) -> list[Batch]:
        return list(self._batches())

    def _batches(self) -> Iterator[Batch]:
        held: Batch = [[] for _ in self.each]
        size = 0
        for block in self._table.reported(self._table.scan(self._table.region)):
            if not isinstance(block, Block):
                yield [list(numbers.pieces([block])) for numbers in self.each]
                continue
            for pieces, numbers in zip(held, self.each, strict=True):
                pieces.append((numbers.flat(block.values), 0))
            size += block.values.nbytes
            if size >= _BATCH_BYTES:
                yield _joined(held)
                size = 0
        if size:
            yield _joined(held)


def _joined(held: Batch) -> Batch:
    """Empties `held`."""
    batch = []
    for pieces in held:
        batch.append([(np.concatenate([values for values, _ in pieces]), 0)])
        pieces.clear()
    return batch
