"""Edits of values as the table asks for them: rectangles of cells, and text."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from h5studio.core import cells, regions
from h5studio.core.attribute_names import COLUMNS
from h5studio.core.changes import Field
from h5studio.core.errors import RefusedError
from h5studio.core.fit import MisfitError, fit, shown
from h5studio.core.records import DataType, Family
from h5studio.core.source import Source
from h5studio.core.text import counted, decode, listed
from h5studio.edits import literals
from h5studio.edits import value_edits as values
from h5studio.edits.forms import Cells
from h5studio.edits.pending import as_pending, proposing
from h5studio.edits.steps import Step, joined
from h5studio.formats.delimited.pasted import parse_pasted

MOST_PASTED_CELLS = 2_000_000
_REAL = DataType("float64", Family.FLOAT, 8)


class _Grid:
    """A dataset as the table lays it out. An array type's axes follow the dataset's own."""

    def __init__(self, source: Source, path: str, chosen: Cells | None) -> None:
        coding = values.coding_of(as_pending(source), path)
        node = source.dataset(path)
        if values.is_transposed(as_pending(source), path):
            node = replace(node, shape=(node.shape or ())[::-1])
        assert node.type
        self.rank = len(node.shape or ())
        self.shape = (*(node.shape or ()), *node.type.shape)
        self.region = chosen.region if chosen else regions.whole(node.shape or ())
        self.axes = (chosen.row_axis, chosen.column_axis) if chosen else (None, None)
        self.columns = cells.columns(coding.type or node.type if coding else node.type)
        self.picked = [
            c for c in self.columns if chosen and c.name in chosen.columns
        ] or self.columns
        self.selection = regions.as_slices(self.region[: self.rank])

    def fields(self) -> list[Field]:
        inner = self.region[self.rank :]
        is_all = inner in ((), regions.whole(self.shape[self.rank :]))
        if is_all and self.picked == self.columns:
            return [Field()]
        places = itertools.product(*(inner or regions.whole(self.shape[self.rank :])))
        return [_field(column, place) for place in places for column in self.picked]


def _field(column: cells.Column, place: tuple[int, ...]) -> Field:
    names = tuple(step for step in column.steps if isinstance(step, str))
    indices = (index for step in column.steps if not isinstance(step, str) for index in step)
    return Field(names, (*place, *indices))


def _value(text: str, type: DataType, decimal: str | None) -> Any:
    return text if type.family is Family.TEXT else literals.parse(text, type, decimal)


def fill(
    source: Source, path: str, chosen: Cells | None, text: str, decimal: str | None = None
) -> Step:
    """Give every chosen cell one value. Without a choice, it is the whole dataset."""
    with proposing(source, path) as pending:
        grid = _Grid(pending, path, chosen)
        target = values.target_of(pending, path, grid.selection)
        steps = [
            values.set_values(pending, path, grid.selection, _value(text, type, decimal), field)
            for field, type in target.leaves(grid.fields())
        ]
    return joined(f"Fill {target} with {shown(text)}" if steps[1:] else steps[0].label, steps)


def scale(
    source: Source, path: str, chosen: Cells | None, text: str, decimal: str | None = None
) -> Step:
    grid = _Grid(source, path, chosen)
    factor = literals.parse(text, _REAL, decimal)
    try:
        return values.scale(source, path, grid.selection, factor, grid.fields())
    except MisfitError as error:
        if not error.is_loss:
            raise
        step = values.scale(source, path, grid.selection, factor, grid.fields(), lossy=True)
        return replace(step, warnings=(f"Some values would be lost: {error.problem}.",))


def replace_non_finite(
    source: Source,
    path: str,
    chosen: Cells | None,
    texts: Sequence[str],
    decimal: str | None = None,
) -> Step:
    """`texts` are for NaN, +Inf and -Inf. An empty one leaves those as they are."""
    grid = _Grid(source, path, chosen)
    new = [literals.parse(text, _REAL, decimal) if text.strip() else None for text in texts]
    return values.replace_non_finite(source, path, grid.selection, new, grid.fields())


def paste(source: Source, path: str, chosen: Cells, text: str, decimal: str | None = None) -> Step:
    """A block from a spreadsheet, from the first chosen cell on. One value fills them all."""
    with proposing(source, path) as pending:
        if text.count("\t") + text.count("\n") > MOST_PASTED_CELLS:
            problem = f"more than {MOST_PASTED_CELLS:,} cells are too many to paste"
            raise RefusedError(problem, advice="Save them as CSV, and import that")
        block = np.array(parse_pasted(text, numbers=False) or [[""]], object)
        if block.size <= 1:
            return fill(pending, path, chosen, "".join(block.flat), decimal)
        places = _named_places(pending, path, chosen, block[0]) if len(block) > 1 else []
        if not places:
            steps = _paste_block(pending, path, chosen, block, decimal)
            return joined(f"Paste {counted(block.size, 'value')} into {path}", steps)
        steps = [
            step
            for at, place in enumerate(places)
            for step in _paste_block(pending, path, place, block[1:, at : at + 1], decimal)
        ]
    return joined(f"Paste {counted(block[1:].size, 'value')} into {path}, by column name", steps)


def _named_places(source: Source, path: str, chosen: Cells, first: Sequence[str]) -> list[Cells]:
    """If the block's first row names columns of the table, where each of its columns goes."""
    grid, region = _Grid(source, path, chosen), chosen.region
    places = {}
    if chosen.column_axis is None:
        places = {c.name: replace(chosen, columns=(c.name,)) for c in grid.columns if c.steps}
    elif chosen.column_axis == 1 and len(grid.shape) == 2:
        names = np.ravel(source.attrs(path).get(COLUMNS, ())).tolist()
        for at, name in enumerate(names if len(names) == grid.shape[1] else ()):
            if isinstance(name, str | bytes):
                places[decode(name)] = replace(chosen, region=(region[0], range(at, at + 1)))
    places = {name.casefold(): place for name, place in places.items()} | places
    found = [places.get(name, places.get(name.casefold())) for name in first]
    named = [place for place in dict.fromkeys(found) if place]
    if len(named) * 2 <= len(found):
        return []
    if len(named) < len(found):
        raise RefusedError(
            f"the first row ({listed(list(first))}) names only some of the table's columns",
            advice="Give each column the table's name for it, or copy the block without that row",
        )
    return named


def _paste_block(
    source: Source, path: str, chosen: Cells, block: Any, decimal: str | None
) -> list[Step]:
    grid = _Grid(source, path, chosen)
    columns = grid.columns[grid.columns.index(grid.picked[0]) :]
    if chosen.column_axis is None and len(grid.columns) == 1 and len(block) == 1:
        block = block.T  # a row, into what has only one column
    _require_room(grid, block, len(columns))
    columns = columns[:1] * block.shape[1] if chosen.column_axis is not None else columns
    _respell_numbers(block, columns, decimal)
    return [
        _paste_part(source, path, grid, block, at, columns[at[1].start])
        for at in _parts(grid, block.shape)
    ]


def _require_room(grid: _Grid, block: Any, fields: int) -> None:
    region, room = grid.region, [1, fields]
    for side, axis in enumerate(grid.axes):
        if axis is not None:
            room[side] = grid.shape[axis] - region[axis].start
    if block.shape[0] > room[0] or block.shape[1] > room[1]:
        raise RefusedError(
            f"the block is {block.shape[0]:,} × {block.shape[1]:,} cells, "
            f"but from here there is room for {room[0]:,} × {room[1]:,}",
            advice="Paste it further up or to the left, or copy fewer cells",
        )


def _respell_numbers(block: Any, columns: Sequence[cells.Column], decimal: str | None) -> None:
    """All numeric columns are judged together, since they share one decimal mark."""
    numeric = [at for at in range(block.shape[1]) if columns[at].type.is_real]
    lines = ("\t".join(row) for row in block[:, numeric])
    rows = parse_pasted("\n".join(lines), decimal=decimal) if numeric else []
    if [len(row) for row in rows] == [len(numeric)] * len(block):
        block[:, numeric] = rows
    for at, column in enumerate(columns[: block.shape[1]]):
        for row in range(len(block)) if column.type.family in (Family.ARRAY, Family.RAGGED) else ():
            block[row, at] = literals.parse(block[row, at], column.type)


def _parts(grid: _Grid, shape: tuple[int, ...]) -> list[tuple[range, ...]]:
    """One change covers a side of the block only where that runs along an axis of the dataset."""
    sides = [
        [range(size)]
        if axis is not None and axis < grid.rank
        else [range(at, at + 1) for at in range(size)]
        for size, axis in zip(shape, grid.axes, strict=True)
    ]
    return list(itertools.product(*sides))


def _paste_part(
    source: Source, path: str, grid: _Grid, block: Any, at: tuple[range, ...], column: cells.Column
) -> Step:
    index: list[Any] = [axis.start for axis in grid.region]
    part, kept = block[regions.as_slices(at)], []
    for side, (span, axis) in enumerate(zip(at, grid.axes, strict=True)):
        if axis is not None:
            index[axis] += span.start
            if axis < grid.rank:
                index[axis] = slice(index[axis], index[axis] + len(span))
                kept.append((axis, side))
    part = part.T if [side for _, side in sorted(kept)] == [1, 0] else part
    given = part.tolist() if len(kept) == 2 else part.ravel().tolist()
    field = _field(column, tuple(index[grid.rank :]))
    try:
        return values.set_values(source, path, tuple(index[: grid.rank]), given, field)
    except RefusedError as error:
        error.problem = _first_misfit(block, at, column.type) or error.problem
        raise


def _first_misfit(block: Any, at: tuple[range, ...], type: DataType) -> str:
    for row in at[0]:
        for span in [at[1], *(range(place, place + 1) for place in at[1])]:
            try:
                fit(block[row, span.start : span.stop].tolist(), type)
            except RefusedError as error:
                if len(span) == 1:
                    return f"in row {row + 1}, column {span[0] + 1} of the block, {error.problem}"
            else:
                if span is at[1]:
                    break
    return ""
