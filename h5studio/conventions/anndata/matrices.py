"""Writing a matrix from the chosen rows and columns of others, in bounded memory."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from h5studio.conventions import frames
from h5studio.conventions.anndata.elements import Matrix
from h5studio.conventions.frames import Array
from h5studio.conventions.sparse import Entries
from h5studio.core import regions
from h5studio.core.amendments import Written
from h5studio.core.errors import blamed_on
from h5studio.core.source import Block, Source

_BAND = 1 << 21  # entries that are sorted at once, where rows are wanted and columns are stored


@dataclass(frozen=True, slots=True)
class Piece:
    """What one file gives. None stands for all rows or columns; chosen rows ascend."""

    number: int
    matrix: Matrix
    rows: Array | None = None
    columns: Array | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        shape = list(self.matrix.shape)
        for axis, chosen in enumerate((self.rows, self.columns)):
            if chosen is not None:
                shape[axis] = len(chosen)
        return tuple(shape)

    def entries(self, sources: Sequence[Source]) -> Iterator[Entries]:
        """In the stored order, at their new places."""
        source, matrix = sources[self.number], self.matrix
        down, across = map(_places, (self.rows, self.columns), matrix.shape)
        with blamed_on(source.file, matrix.path):
            lines = range(matrix.shape[matrix.by_columns])
            for rows, columns, values in matrix.entries(source, lines):
                if down is None and across is None:
                    yield rows, columns, values
                    continue
                rows = rows if down is None else down[rows]
                columns = columns if across is None else across[columns]
                keep = (rows >= 0) & (columns >= 0)
                yield rows[keep], columns[keep], values[keep]


def _places(chosen: Array | None, length: int) -> Array | None:
    if chosen is None:
        return None
    places = np.full(length, -1)
    places[chosen] = np.arange(len(chosen))
    return places


def sparse_datasets(
    sources: Sequence[Source], pieces: list[Piece], dtype: np.dtype[Any], by_columns: bool, how: str
) -> dict[str, Written]:
    """By name. Only a lone piece that is stored by columns can be written so."""
    counts = []
    for piece in pieces:
        counts.append(np.zeros(piece.shape[by_columns], np.int64))
        for entries in piece.entries(sources):
            frames.require_exact(entries[2], dtype)
            if len(lines := entries[by_columns]):
                first = lines.min()
                found = np.bincount(lines - first)
                counts[-1][first : first + len(found)] += found
    ends = np.concatenate([[0], *counts]).cumsum()
    largest = max(ends[-1], len(ends), *pieces[0].shape)
    index_type = np.dtype(np.int32 if largest < 2**31 else np.int64)
    blocks, shape = partial(_sparse_blocks, pieces, counts, by_columns), (int(ends[-1]),)
    return {
        "data": Written(shape, dtype, partial(blocks, 2), how),
        "indices": Written(shape, index_type, partial(blocks, int(not by_columns)), how),
        "indptr": Written(ends.shape, index_type, partial(frames.held, ends), how),
    }


def _sparse_blocks(
    pieces: list[Piece], counts: list[Array], by_columns: bool, part: int, sources: Sequence[Source]
) -> Iterator[Block]:
    def in_order(piece: Piece, per_row: Array) -> Iterator[Array]:
        if piece.matrix.by_columns == by_columns:
            yield from (entries[part] for entries in piece.entries(sources))
            return
        bands = per_row.cumsum() // _BAND
        for band in np.unique(bands[per_row > 0]):
            rows, wanted = [], []
            for entries in piece.entries(sources):
                keep = bands[entries[0]] == band
                rows.append(entries[0][keep])
                wanted.append(entries[part][keep])
            yield np.concatenate(wanted)[np.argsort(np.concatenate(rows), kind="stable")]

    return frames.stacked(each for pair in map(in_order, pieces, counts) for each in pair)


def dense_blocks(pieces: list[Piece], sources: Sequence[Source]) -> Iterator[Block]:
    def blocks(piece: Piece) -> Iterator[Array]:
        matrix = piece.matrix
        for rows in frames.runs(matrix.shape[0], 8 * math.prod(matrix.shape[1:])):
            region = (rows, *regions.whole(matrix.shape[1:]))
            block = sources[piece.number].read_region(matrix.path, region)
            if piece.rows is not None:
                first, last = np.searchsorted(piece.rows, (rows.start, rows.stop))
                block = block[piece.rows[first:last] - rows.start]
            yield block if piece.columns is None else block[:, piece.columns]

    return frames.stacked(each for piece in pieces for each in blocks(piece))
