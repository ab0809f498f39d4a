"""Counters and offsets, which must go on from file to file where other columns are only joined."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from h5studio.analysis.rows.filtering import Column, find_column
from h5studio.analysis.rows.purposes import POINTING
from h5studio.core import paths, progress
from h5studio.core.errors import RefusedError, blamed_on
from h5studio.core.records import Family
from h5studio.core.source import Source
from h5studio.core.text import counted, listed, words_of
from h5studio.hdf5.merging.concat import Concatenation, Joined
from h5studio.hdf5.merging.continuing import Continued, Shift
from h5studio.ops.table import MERGE

_OFFSET = MERGE.option("offset")
_MOST_OFFERED = 200


class Mark(NamedTuple):
    column: Column
    is_offset: bool
    target: str = ""  # the dataset whose rows an offset numbers


class _Extent(NamedTuple):
    """Of the numbers from 0 up in one shard; -1 if there are none."""

    least: int
    most: int


def read_marks(source: Source, counters: Sequence[str], offsets: Sequence[str]) -> list[Mark]:
    marks = [Mark(find_column(source, name), False) for name in counters]
    for name, _, target in (text.partition("=") for text in offsets):
        aim = find_column(source, target.strip()).path if target.strip() else ""
        marks.append(Mark(find_column(source, name.strip()), True, aim))
    for mark in marks:
        if sum(other.column.name == mark.column.name for other in marks) > 1:
            advice = "Mark it once, as a counter or as an offset"
            raise RefusedError(f"{mark.column.name} is marked twice", advice=advice)
    return marks


def continue_marked(sources: Sequence[Source], result: Concatenation, marks: list[Mark]) -> None:
    for mark in marks:
        with blamed_on(sources[0].file, mark.column.name):
            _continue(sources, result, mark)
    marked = {mark.column.path for mark in marks}
    for path in result.joined.keys() - marked:
        if words_of(paths.name(path)) & POINTING and _whole_numbers(sources, result, path):
            result.warnings.append(
                f"{path} is only joined. If it numbers rows, mark it with {_OFFSET.set_to(path)}."
            )


def markable(sources: Sequence[Source], result: Concatenation) -> Iterator[tuple[str, str]]:
    """For a wizard: each column of whole numbers, alone and with each target that it could have."""
    for path in [*result.joined][:_MOST_OFFERED]:
        for column in _whole_numbers(sources, result, path):
            yield column.name, ""
            targets = {one.lengths: other for other, one in result.joined.items() if other != path}
            yield from ((column.name, target) for target in [*targets.values()][:5])


def _whole_numbers(sources: Sequence[Source], result: Concatenation, path: str) -> list[Column]:
    node = sources[result.joined[path].shards[0].number].node(path)
    names: list[tuple[str, ...]] = [(name,) for name, _ in node.type.fields] if node.type else []
    columns = [Column(node, fields) for fields in names or [()]]
    return [c for c in columns if c.layout[1].family is Family.INTEGER and len(c.layout[0]) < 2]


def _continue(sources: Sequence[Source], result: Concatenation, mark: Mark) -> None:
    path = mark.column.path
    joined = _joined(result, path)
    columns = [
        replace(mark.column, node=sources[shard.number].node(path), axis=joined.axis)
        for shard in joined.shards
    ]
    for column in columns:
        assert column.node.type
        if column.layout[1].family is not Family.INTEGER or column.node.type.holds_references:
            raise RefusedError("only integers can continue", advice="Mark another column")
    extents = [
        _extent(sources[shard.number], column, shard.shape[joined.axis])
        for shard, column in zip(joined.shards, columns, strict=True)
    ]
    skipped, how = 0, "counts on"
    if mark.is_offset:
        target = mark.target or _target(result, path, extents)
        by_file = _lengths(_joined(result, target))
        starts = dict(zip(by_file, accumulate(by_file.values(), initial=0), strict=False))
        for shard, extent in zip(joined.shards, extents, strict=True):
            if extent.most > by_file.get(shard.number, -1) or shard.number not in by_file:
                raise RefusedError(
                    f"it holds {extent.most:,}, but {target} has "
                    f"{counted(by_file.get(shard.number, 0), 'row')} there",
                    file=sources[shard.number].file,
                    path=mark.column.name,
                    advice="Name the dataset whose rows it numbers, after an equals sign",
                )
        amounts, how = [starts[shard.number] for shard in joined.shards], f"offsets into {target}"
        skipped = int(not mark.column.fields and _are_bounds(result, path, target, extents))
    else:
        amounts, following = [], 0
        for least, most in extents:
            amounts.append(max(0, following - least) if most >= 0 else 0)
            following = max(following, most + amounts[-1] + 1)
    largest = max(extent.most + amount for extent, amount in zip(extents, amounts, strict=True))
    dtype: Any = joined.dtype or columns[0].read(sources[joined.shards[0].number], range(0)).dtype
    for field in mark.column.fields if joined.dtype else ():
        dtype = dtype[field].base
    parts = {name: getattr(joined, name) for name in joined.__dataclass_fields__}
    if max(largest, *amounts) > np.iinfo(dtype).max:
        if mark.column.fields or largest >= 2**63:
            raise RefusedError(
                f"it would reach {largest:,}, which {dtype.name} cannot hold",
                advice="Give it a wider type first",
            )
        parts["dtype"] = np.dtype(np.int64)
        result.notes.append(f"{path} reaches {largest:,}, and so becomes int64.")
    parts["shifts"] = (*parts.get("shifts", ()), Shift(mark.column.fields, tuple(amounts)))
    parts["skipped"] = skipped
    continued = result.joined[path] = Continued(**parts)
    result.union.shares[joined.shards[0].number].joints[path] = continued
    said = f"{'.'.join(mark.column.fields)} {how}".strip()
    result.fates[path] = f"{result.fates.get(path, '')}, {said}"


def _joined(result: Concatenation, path: str) -> Joined:
    if path not in result.joined:
        raise RefusedError(
            f"{path} is not among the datasets whose rows are simply joined",
            advice=f"Choose from {listed([*result.joined])}" if result.joined else "Mark nothing",
        )
    return result.joined[path]


def _lengths(joined: Joined) -> dict[int, int]:
    return {shard.number: shard.shape[joined.axis] for shard in joined.shards}


def _extent(source: Source, column: Column, count: int) -> _Extent:
    ends: list[int] = []
    for run in column.runs(source, range(count)):
        values = column.read(source, run)
        if (values := values[values >= 0]).size:
            ends = [min([*ends, int(values.min())]), max([*ends, int(values.max())])]
        progress.advance(0)
    return _Extent(*ends or (-1, -1))


def _target(result: Concatenation, path: str, extents: list[_Extent]) -> str:
    """The one set of rows that the offsets end with, or else fit into."""
    own = result.joined[path]
    fitting = {
        other: one.lengths
        for other, one in result.joined.items()
        if other != path and _lengths(one).keys() == _lengths(own).keys()
        if all(length >= most for length, (_, most) in zip(one.lengths, extents, strict=True))
    }
    ends = tuple(max(0, most) for _, most in extents)
    exact = {other: lengths for other, lengths in fitting.items() if lengths == ends}
    found = exact or fitting
    example = next(iter(found), "TARGET")
    if len(set(found.values())) != 1:
        raise RefusedError(
            "it is unclear whose rows it numbers" + f": {listed([*found])}" * bool(found),
            advice=f"Name that dataset too: {_OFFSET.set_to(f'{path}={example}')}",
        )
    return next(iter(found))


def _are_bounds(result: Concatenation, path: str, target: str, extents: list[_Extent]) -> bool:
    """Whether they run from 0 to the end, with one value more than there are rows."""
    own, ends = result.joined[path], _lengths(result.joined[target])
    if len(own.shape) > 1 or extents != [(0, ends[shard.number]) for shard in own.shards]:
        return False
    others = [one.lengths for other, one in result.joined.items() if other not in (path, target)]
    return tuple(length - 1 for length in own.lengths) in others or own.lengths not in others
