"""Joining netCDF files along their record dimension."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from h5studio.conventions.cf import coding as codings
from h5studio.conventions.cf.coding import CODING, Coding, Values, is_number
from h5studio.conventions.cf.times import NANOSECONDS, Change
from h5studio.conventions.cf.variables import BOOKKEEPING, Variables, text
from h5studio.core import paths, progress, regions
from h5studio.core.amendments import Amendments, Written
from h5studio.core.errors import NotFoundError, RefusedError, blamed_on
from h5studio.core.records import Node
from h5studio.core.source import Block, Source

_OF_THE_FILE = ("_NCProperties", "_nc3_strict", "history")
_SETTLED = (*BOOKKEEPING - {"REFERENCE_LIST"}, *CODING, "units", "calendar")
_FLOAT = np.dtype(float)
_UNPACKED = Coding(_FLOAT, _FLOAT, _FLOAT, marks_nan=True, is_marked=True)


@dataclass(frozen=True)
class _Share:
    """What one file gives to a variable."""

    node: Node
    rows: int  # of its dimension, which a variable that was not written to the end lacks
    coding: Coding | None
    change: Change | None


def joining(sources: Sequence[Source], axis: int | None) -> Amendments:
    files, found = [Variables(source) for source in sources], Amendments()
    found.settled |= {(paths.ROOT, name) for name in _OF_THE_FILE}
    axes = files[0].row_axes(axis)
    along = {path: files[0].dimensions(path)[at] for path, at in axes.items() if at is not None}
    for path, dimension in along.items():
        files[0].require_once(path, dimension)
    lengths = [_lengths(file, along, axes) for file in files]
    for path in files[0].nodes:
        progress.advance(0)
        found.settled |= {(path, name) for name in _SETTLED}
        if (at := axes.get(path, 0)) is None or not files[0].nodes[path].shape:
            _require_same(files, path)
        elif not files[0].is_bare(path):
            rows = [each.get(along.get(path, "")) for each in lengths]
            _join(files, path, at if axes else axis or 0, rows, found)
    for file in files[1:]:
        for path, at in file.row_axes(axis).items():
            if at is not None and path not in files[0].nodes:
                raise _lacking(files[0], path)
    return found


def _lacking(file: Variables, path: str) -> RefusedError:
    return RefusedError(
        "this variable is in another of the files, and not here",
        file=file.source.file,
        path=path,
        advice="Extract the variables that all the files have, and join those",
    )


def _lengths(file: Variables, along: dict[str, str], axes: dict[str, Any]) -> dict[str, int]:
    lengths: dict[str, int] = {}
    for path, dimension in along.items():
        if path not in file.nodes:
            raise _lacking(file, path)
        shape = (file.nodes[path].shape or ())[axes[path] :]
        lengths[dimension] = max((lengths.get(dimension, 0), *shape[:1]))
    return lengths


def _share(files: Sequence[Variables], file: Variables, path: str, rows: int) -> _Share:
    node, first = file.nodes[path], files[0]
    with blamed_on(file.source.file, path):
        if file.dimensions(path) != first.dimensions(path):
            problem = f"it has other dimensions than in {first.source.file.name}"
            raise RefusedError(problem, advice="Give both the same dimensions, in the same order")
        attrs = file.attrs(path)
        ours = first.nodes[path].type
        if ours and node.type and dict(ours.enum) != dict(node.type.enum):
            problem = f"its numbers stand for other names than in {first.source.file.name}"
            raise RefusedError(problem, advice="Give both the same enum type first")
        coding = Coding.of(node, attrs) if is_number(node) else None
        return _Share(node, rows, coding, codings.unit_change(first.attrs(path), attrs))


def require_shared_coordinates(sources: Sequence[Source]) -> None:
    """In a union, a variable of one file must not be given the coordinates of another."""
    for ours, theirs in combinations(map(Variables, sources), 2):
        for path in sorted(ours.nodes.keys() & theirs.nodes.keys()):
            if ours.dimensions(path)[:1] != (path,) or ours.is_bare(path):
                continue
            lone = sorted({*ours.users(path)} ^ {*theirs.users(path)})
            if lone and _differing([ours, theirs], path):
                raise RefusedError(
                    f"it differs from {ours.source.file.name}, so {lone[0]} cannot share it",
                    file=theirs.source.file,
                    path=path,
                    advice="Put both files on one grid first, or keep each under its own group",
                )


def _require_same(files: Sequence[Variables], path: str) -> None:
    """Keeping either side of a coordinate that differs would put values in the wrong place."""
    if file := _differing(files, path):
        raise RefusedError(
            f"it is not on the record dimension, yet differs from {files[0].source.file.name}",
            file=file.source.file,
            path=path,
            advice="Put both files on one grid first, or join along another axis",
        )


def _differing(files: Sequence[Variables], path: str) -> Variables | None:
    first = files[0]
    ours = _share(files, first, path, 0)
    for file in (each for each in files[1:] if path in each.nodes):
        theirs = _share(files, file, path, 0)
        is_alike = ours.node.shape == theirs.node.shape and ours.coding == theirs.coding
        pairs = (
            (block.values, file.source.read_region(path, block.region))
            for block in blocks_of(first.source, ours.node)
        )
        same = (np.array_equal(a, b, equal_nan=a.dtype.kind == "f") for a, b in pairs)
        if not is_alike or theirs.change or not all(same):
            return file
    return None


def blocks_of(source: Source, node: Node) -> Iterator[Block]:
    assert node.type
    whole, path = regions.whole(node.shape or ()), node.path
    cuts = regions.blocks(whole, max(8, node.type.itemsize), chunks=source.chunks(path))
    for region in source.fitting(path, cuts):
        progress.advance(0)
        yield Block(region, source.read_region(path, region))


def _join(
    files: Sequence[Variables], path: str, axis: int, rows: list[int | None], found: Amendments
) -> None:
    try:
        shapes = [file.source.node(path).shape or () for file in files]
    except NotFoundError:
        return  # without dimensions it is any dataset, and Merge warns of it
    if any(not -len(shape) <= axis < len(shape) for shape in shapes):
        return
    axis %= len(shapes[0])
    counts = [count or shape[axis] for count, shape in zip(rows, shapes, strict=True)]
    shares = [_share(files, file, path, n) for file, n in zip(files, counts, strict=True)]
    if len({str(file.attrs(path).get("actual_range")) for file in files}) > 1:
        found.attributes[path, "actual_range"] = None
    if files[0].dimensions(path) == (path,):
        found.warnings += _out_of_order(files, shares)
    to, is_short = shares[0].coding, counts != [shape[axis] for shape in shapes]
    is_alike = all(share.coding == to and not share.change for share in shares)
    if (is_alike and not is_short) or len({s[:axis] + s[axis + 1 :] for s in shapes}) > 1:
        return  # copied as it is stored; or refused for its shapes, as any dataset is
    dtype, how = None, "filled up to its dimension"
    if not is_alike:
        if to is None or not all(share.coding for share in shares):
            problem = "it holds numbers in only some of the files"
            raise RefusedError(problem, path=path, advice="Convert one of them first")
        how = "converted"
        fits = _fits(files, shares, to)
        if not fits and (finer := _in_finer_units(files, shares, to)):
            units, shares = finer
            found.attributes[path, "units"], how = np.bytes_(units), f"counted in {units}"
        elif not fits:
            to, dtype, how = _UNPACKED, _FLOAT, "unpacked to float64"
            found.attributes |= {(path, name): None for name in CODING}
            found.attributes[path, "_FillValue"] = np.array([np.nan])
            _fits(files, shares, to, insist=True)
        found.notes.append(f"{path} is stored in several ways, and is {how} to keep every value.")
    fill = np.nan if dtype else files[0].source.storage(path).fill
    shape = (*shapes[0][:axis], sum(counts), *shapes[0][axis + 1 :])
    found.datasets[path] = Written(shape, dtype, partial(_joined, shares, to, axis, fill), how)


def _in_finer_units(
    files: Sequence[Variables], shares: Sequence[_Share], to: Coding
) -> tuple[str, list[_Share]] | None:
    """Units in which all the times are whole. A float would hold an hour only nearly, in days."""
    path = shares[0].node.path
    attrs = files[0].source.attrs(path)
    unit, space, epoch = text(attrs.get("units")).partition(" ")
    is_tied = attrs.keys() & {"bounds", "climatology", *codings.LIMITS}
    if is_tied or not to.is_whole or unit not in NANOSECONDS or not epoch.isascii():
        return None
    for units in (
        name + space + epoch for name, step in NANOSECONDS.items() if step < NANOSECONDS[unit]
    ):
        changes = (codings.unit_change(attrs | {"units": units}, f.attrs(path)) for f in files)
        tried = [replace(one, change=new) for one, new in zip(shares, changes, strict=True)]
        if _fits(files, tried, to):
            return units, tried
    return None


def _converter(share: _Share, to: Coding | None) -> Callable[[Values], Values] | None:
    return codings.converter(to, share.coding, share.change) if to and share.coding else None


def _fits(
    files: Sequence[Variables], shares: Sequence[_Share], to: Coding, *, insist: bool = False
) -> bool:
    for file, share in zip(files, shares, strict=True):
        convert = _converter(share, to)
        if convert is None or (insist and share.node.dtype not in ("int64", "uint64")):
            continue
        try:
            with blamed_on(file.source.file, share.node.path):
                for block in blocks_of(file.source, share.node):
                    convert(block.values)
        except RefusedError:
            if insist:
                raise
            return False
    return True


def _joined(
    shares: Sequence[_Share], to: Coding | None, axis: int, fill: Any, sources: Sequence[Source]
) -> Iterator[Block]:
    start = 0

    def placed(region: regions.Region) -> regions.Region:
        rows = range(region[axis].start + start, region[axis].stop + start)
        return (*region[:axis], rows, *region[axis + 1 :])

    for source, share in zip(sources, shares, strict=True):
        convert = _converter(share, to)
        for block in blocks_of(source, share.node):
            yield Block(placed(block.region), convert(block.values) if convert else block.values)
        rest = [*regions.whole(share.node.shape or ())]
        rest[axis] = range(len(rest[axis]), share.rows)
        for region in regions.blocks(tuple(rest), 8) if to and fill is not None else ():
            yield Block(placed(region), np.full(regions.shape_of(region), fill))
        start += share.rows


def _out_of_order(files: Sequence[Variables], shares: Sequence[_Share]) -> list[str]:
    ends: list[tuple[Any, ...]] = []
    for file, share in zip(files, shares, strict=True):
        if share.coding and share.node.count:
            stored = np.array([file.source.read(share.node.path, at) for at in (0, -1)])
            values = share.coding.decoded(stored)
            a, b, c = share.change or (1, 0, 1)
            ends.append((file.source.file.name, *((values * a + b) / c)))
    sign = next((np.sign(last - first) for _, first, last in ends if first != last), 1)
    return [
        f"{shares[0].node.path} runs backwards or repeats where {name} follows {before}. "
        "Check the order of the files, and whether they overlap."
        for (before, _, last), (name, first, _) in pairwise(ends)
        if (first - last) * sign <= 0
    ]
