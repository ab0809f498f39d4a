"""What a dataset's layout costs its readers, and what would suit them better."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from h5studio.conventions.convention import Facts
from h5studio.conventions.rows_in_use import RowsInUse
from h5studio.core import chunk_shapes
from h5studio.core.cells import cell_text
from h5studio.core.records import DataType, Node, Shape, Storage
from h5studio.core.regions import chunk_grid
from h5studio.core.rows import growable_axes
from h5studio.core.sizes import format_size
from h5studio.core.source import Source
from h5studio.core.text import counted, shape_text

_LARGE_CHUNK = 8 << 20
_SMALL_CHUNK = 4 << 10
_MANY_CHUNKS = 10_000
_COSTLY_ROW = 4 << 20
_WASTE = 8
_MOST_CELLS = 384
_MOST_CELLS_ACROSS, _MOST_CELLS_DOWN = 48, 16
_MOST_MEMBERS = 40
_NO_COMPRESSION = ("shuffle", "fletcher")


@dataclass(frozen=True, slots=True)
class Advice:
    """With the options of a repack that follows it."""

    text: str
    chunks: str | None = None
    compression: str | None = None
    growable: bool | None = None


@dataclass(frozen=True, slots=True)
class Grid:
    """The share of written chunks in each cell of a picture of one or two axes."""

    counts: Shape  # of chunks along every axis
    axes: tuple[int, ...]
    shares: NDArray[np.float64]

    def caption(self, labels: Sequence[str] = ()) -> str:
        names = [dict(enumerate(labels)).get(axis) or f"axis {axis}" for axis in self.axes]
        where = f"{names[0]} down, {names[1]} across" if names[1:] else f"along {names[0]}"
        each = math.prod(self.counts) / self.shares.size
        cell = "one chunk" if each == 1 else f"about {each:,.0f} chunks"
        return f"Each cell is {cell}, {where}."


@dataclass(frozen=True, slots=True)
class Layout:
    facts: Facts
    type_facts: Facts
    grid: Grid | None = None
    advice: tuple[Advice, ...] = ()
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class _Rows:
    axis: int
    size: int
    chunks: int  # that one row lies in
    decoded: int


def describe_layout(source: Source, path: str) -> Layout:
    node = source.node(path)
    assert node.type is not None
    if not node.is_dataset:
        return Layout((), type_facts(node.type))
    storage = source.storage(path)
    rows = _rows(node, storage)
    advice = list(_advise(node, storage, rows))
    if node.shape and not growable_axes(node.shape, storage.maxshape):
        filled, _, _ = RowsInUse(source).remarks(path)
        if filled and not (filled.spare or filled.follows):
            advice.append(Advice("It is full, and cannot grow for more rows.", growable=True))
    return Layout(
        _facts(node, storage, rows),
        type_facts(node.type),
        _grid(source, node, storage),
        tuple(advice),
        storage.warnings,
    )


def type_facts(type: DataType) -> Facts:
    def named(each: DataType) -> str:
        return ", ".join(filter(None, [each.name, each.detail]))

    members = [(f"  {name}", named(field)) for name, field in type.fields]
    members += [(f"  {code}", name) for name, code in type.enum]
    if len(members) > _MOST_MEMBERS:
        members[_MOST_MEMBERS:] = [("  …", f"{len(members) - _MOST_MEMBERS:,} more")]
    return (("Type", named(type)), *members)


def _itemsize(node: Node) -> int:
    return max(1, node.type.itemsize if node.type else 1)


def _rows(node: Node, storage: Storage) -> _Rows | None:
    if not (node.shape and node.count and storage.chunks):
        return None
    axis = (growable_axes(node.shape, storage.maxshape) or [0])[0]
    counts = chunk_grid(node.shape, storage.chunks)
    touched = math.prod(counts) // counts[axis]
    decoded = touched * math.prod(storage.chunks) * _itemsize(node)
    return _Rows(axis, node.nbytes // node.shape[axis], touched, decoded)


def _ratio(node: Node, storage: Storage) -> float | None:
    """Of the written chunks alone: leaving chunks unwritten is no compression."""
    is_measurable = storage.chunks and storage.chunks_written and storage.stored_bytes
    if not (is_measurable and _is_compressed(storage)) or _is_variable(node):
        return None
    written = (storage.chunks_written or 0) * math.prod(storage.chunks or ()) * _itemsize(node)
    return min(node.nbytes, written) / (storage.stored_bytes or 1)


def _is_compressed(storage: Storage) -> bool:
    return any(not name.lower().startswith(_NO_COMPRESSION) for name in storage.filters)


def _is_variable(node: Node) -> bool:
    return bool(node.type and node.type.varies_in_size)


def _facts(node: Node, storage: Storage, rows: _Rows | None) -> Facts:
    facts = []
    if rows:
        where = counted(rows.chunks, "chunk")
        cost = f"decodes {format_size(rows.decoded)}, in" if storage.filters else "lies in"
        size = format_size(rows.size) + f" along axis {rows.axis}" * bool(rows.axis)
        facts.append(("One row", f"{size}; {cost} {where}"))
    if storage.chunks and node.shape is not None:
        size = format_size(math.prod(storage.chunks) * _itemsize(node))
        facts.append(("Chunks", f"{shape_text(storage.chunks)} ({size})"))
        if storage.chunks_written is not None:
            total = math.prod(chunk_grid(node.shape, storage.chunks))
            facts.append(("Written", f"{storage.chunks_written:,} of {counted(total, 'chunk')}"))
    else:
        facts.append(("Layout", storage.layout))
    if storage.chunks or storage.filters:
        facts.append(("Filters", ", ".join(storage.filters) or "none"))
    if ratio := _ratio(node, storage):
        facts.append(("Ratio", f"{ratio:,.2f} to 1"))
    if _is_variable(node):
        facts.append(("Size", "not known, as lengths vary"))
    else:
        is_here = storage.stored_bytes is not None and storage.layout != "virtual"
        stored = f", {format_size(storage.stored_bytes or 0)} on disk" * is_here
        facts.append(("Size", format_size(node.nbytes) + stored))
    if node.shape and storage.maxshape:
        limits = " × ".join("∞" if limit is None else str(limit) for limit in storage.maxshape)
        can_grow = growable_axes(node.shape, storage.maxshape)
        facts.append(("Can grow", f"to {limits}" if can_grow else "no"))
    if storage.fill is not None and node.type:
        facts.append(("Fill value", cell_text(storage.fill, node.type, limit=100)))
    return (*facts, *storage.facts)


def _advise(node: Node, storage: Storage, rows: _Rows | None) -> list[Advice]:
    if not (rows and node.shape and storage.chunks):
        return []
    advice = []
    size = math.prod(storage.chunks) * _itemsize(node)
    count = math.prod(chunk_grid(node.shape, storage.chunks))
    better = chunk_shapes.for_rows(
        node.shape, storage.maxshape or node.shape, _itemsize(node), rows.axis
    )
    problem = ""
    if size > _LARGE_CHUNK:
        effect = "decodes all of it" if storage.filters else "can move all of it"
        problem = f"Chunks of {format_size(size)} are too large: touching any part of one {effect}."
    elif rows.chunks > 1 and rows.decoded > max(_COSTLY_ROW, _WASTE * rows.size):
        problem = (
            f"These chunks are slow to read by row: one row of {format_size(rows.size)} is "
            f"spread over {format_size(rows.decoded)} of them."
        )
    elif size < _SMALL_CHUNK and count > _MANY_CHUNKS and not _is_variable(node):
        problem = (
            f"Chunks of {format_size(size)} are too small: each of the {count:,} costs a look-up "
            "and a read of its own."
        )
    if problem and better != storage.chunks:
        advice.append(Advice(f"{problem} Try {shape_text(better)}.", chunks="rows"))
    ratio = _ratio(node, storage)
    if ratio and ratio < 1.05 and (storage.stored_bytes or 0) > _LARGE_CHUNK:
        text = "Compression saves under 5% here, and slows every read. Try another, or none."
        advice.append(Advice(text, compression="none"))
    return advice


def _grid(source: Source, node: Node, storage: Storage) -> Grid | None:
    if not (node.shape and node.count and storage.chunks) or storage.chunks_written is None:
        return None
    counts = chunk_grid(node.shape, storage.chunks)
    longest = sorted(range(len(counts)), key=lambda axis: -counts[axis])[:2]
    axes = sorted(axis for axis in longest if counts[axis] > 1) or [0]
    limits = (_MOST_CELLS,) if len(axes) == 1 else (_MOST_CELLS_DOWN, _MOST_CELLS_ACROSS)
    edges = [
        np.linspace(0, counts[axis], min(counts[axis], limit) + 1).round()
        for axis, limit in zip(axes, limits, strict=True)
    ]
    others = [axis for axis in range(len(counts)) if axis not in axes]
    written = np.zeros([len(each) - 1 for each in edges])
    boxes = source.written_regions(node.path)
    while some := list(itertools.islice(boxes, 1000)):
        bounds = np.array([[(span.start, span.stop) for span in box] for box in some], float)
        starts, stops = bounds[..., 0] // storage.chunks, np.ceil(bounds[..., 1] / storage.chunks)
        weights = ((stops - starts) / np.array(counts, float))[:, others].prod(axis=1)
        covered = [
            np.diff(np.clip(cuts, starts[:, [axis]], stops[:, [axis]])) / np.diff(cuts)
            for axis, cuts in zip(axes, edges, strict=True)
        ]
        written += np.einsum("b,bi->i" if len(axes) == 1 else "b,bi,bj->ij", weights, *covered)
    return Grid(counts, tuple(axes), written)
