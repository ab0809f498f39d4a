"""Joining the same-named datasets of several files along an axis."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from h5py import h5t

from h5studio.core import paths, progress, regions
from h5studio.core.amendments import Amendments
from h5studio.core.errors import RefusedError
from h5studio.core.fit import fit
from h5studio.core.plans import Table
from h5studio.core.records import Kind, Shape
from h5studio.core.rows import Filled
from h5studio.core.text import counted, encode, listed, shape_text
from h5studio.hdf5.clone import Clone, Rewrite
from h5studio.hdf5.clone.objects import blaming
from h5studio.hdf5.merging import union
from h5studio.hdf5.merging.concat_types import Dtype, common_type
from h5studio.hdf5.merging.conflicts import OnConflict
from h5studio.hdf5.merging.reach import reached, require_reachable
from h5studio.hdf5.merging.union import Held, TakenOver, Union
from h5studio.hdf5.reading.source import Hdf5Source
from h5studio.hdf5.reading.types import describe

_APART = "Convert one of them first, or keep each file under its own group"


# The rows in use of a dataset in one of the files, if some attribute counts them.
FindFilled = Callable[[Hdf5Source, str], Filled | None]


class Shard(NamedTuple):
    number: int  # of its file
    path: str
    shape: Shape  # of the filled part
    stored_rows: int
    is_counted: bool
    needs_converting: bool


@dataclass(frozen=True)
class Joined:
    """One dataset of the output."""

    axis: int
    shards: tuple[Shard, ...]
    dtype: Dtype | None  # None where all shards have one type
    counted: Filled | None  # of the first shard that has an attribute to count its rows
    count_type: Dtype | None

    @property
    def lengths(self) -> tuple[int, ...]:
        return tuple(shard.shape[self.axis] for shard in self.shards)

    @property
    def shape(self) -> Shape:
        first = self.shards[0].shape
        return (*first[: self.axis], sum(self.lengths), *first[self.axis + 1 :])

    @property
    def own_attributes(self) -> Sequence[str]:
        return (self.counted.attribute,) if self.counted else ()

    def rewrite(self, files: Sequence[Any], clone: Clone) -> Rewrite:
        return Rewrite(shape=self.shape, dtype=self.dtype, fill=partial(self._fill, files, clone))

    def _fill(self, files: Sequence[Any], clone: Clone, target: Any) -> None:
        offset = [0] * len(self.shape)
        for shard in self.shards:
            file = files[shard.number]
            with blaming(file.filename, shard.path), reached(file, shard.path) as source:
                clone.place(file, shard.path, tuple(offset), shard.shape)
                if shard.needs_converting:
                    _convert_into(target, source, tuple(offset), shard.shape)
                else:
                    clone.copy_values(source, target, tuple(offset), shape=shard.shape)
            offset[self.axis] += shard.shape[self.axis]
        self.write_count(target)

    def write_count(self, target: Any) -> None:
        if self.counted:
            count, type = self.shape[self.counted.axis], self.count_type
            fits = type is not None and count <= np.iinfo(type).max
            target.attrs.create(self.counted.attribute, count, dtype=type if fits else np.int64)


def _convert_into(target: Any, source: Any, offset: Shape, shape: Shape) -> None:
    placed = tuple(range(start, start + size) for start, size in zip(offset, shape, strict=True))
    itemsize = max(target.dtype.itemsize, 256 * target.dtype.hasobject)
    stored, count = source.id.get_storage_size(), max(1, regions.count_of(placed))
    described = describe(h5t.py_create(target.dtype, logical=True))
    for block in regions.blocks(placed, itemsize, chunks=target.chunks):
        values = source[regions.positions(block, placed)]
        try:
            fitted = fit(values, described)
        except RefusedError as error:
            raise RefusedError(error.problem, advice=_APART) from None
        converted = np.zeros(fitted.shape, target.dtype.base)  # with h5py's labels for the type
        converted[...] = fitted
        target[regions.as_slices(block)] = converted
        progress.advance(stored * regions.count_of(block) // count)


@dataclass
class Concatenation:
    """What `union.write(concatenation.union, path)` will write."""

    union: Union
    joined: dict[str, Joined] = field(default_factory=dict)
    fates: dict[str, str] = field(default_factory=dict)  # where it is not plain joining
    unjoined: dict[str, Shape | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def table(self) -> Table:
        fates = {path: _sum_text(one.lengths) for path, one in self.joined.items()}
        rows = tuple(
            (path, str(one.axis), fates[path] + self.fates.get(path, ""), shape_text(one.shape))
            for path, one in self.joined.items()
        )
        rows += tuple(
            (path, "", one.how, shape_text(one.shape))
            for path, one in self.union.amendments.datasets.items()
        )
        rows += tuple(
            (path, "", self.fates[path], shape_text(shape)) for path, shape in self.unjoined.items()
        )
        return Table("Datasets", ("Dataset", "Axis", "How", "Result"), rows)


def _sum_text(lengths: tuple[int, ...]) -> str:
    return " + ".join([f"{length:,}" for length in lengths[:6]] + ["…"] * (len(lengths) > 6))


def prepare(
    sources: Sequence[Hdf5Source],
    filled: FindFilled,
    *,
    axis: int | None = None,
    on_conflict: OnConflict = OnConflict.ERROR,
    without: Iterable[str] = (),
    spare_rows: bool = False,
    row_axes: Mapping[str, int | None] | None = None,
    amendments: Amendments | None = None,
) -> Concatenation:
    """Plan the joining. Whatever else differs is in `.union.conflicts`, for the caller to refuse.

    Without `axis`, a dataset is joined along the axis that `filled` gives, or else axis 0.
    `without` names root attributes to leave out. With `spare_rows`, those count as data.
    `row_axes` overrides the axis of the datasets that it names; None keeps one unjoined.
    """
    if len(sources) < 2:
        raise RefusedError(
            "joining datasets needs two or more different files", advice="Give the other shards too"
        )
    if on_conflict is OnConflict.GROUP:
        raise RefusedError(
            "datasets cannot be joined while each file is kept under its own group",
            advice="Keep the first or the last side of a conflict instead",
        )
    amendments = amendments or Amendments()
    planner = _Planner(sources, filled, axis, spare_rows)
    planner.row_axes, planner.amendments = row_axes or {}, amendments
    result = planner.result
    result.union = union.overlay(
        sources, on_conflict, join=planner.join, without=without, amendments=amendments
    )
    result.notes += amendments.notes
    result.warnings += amendments.warnings
    if not (result.joined or amendments.datasets or amendments.moved):
        where = "" if axis is None else f" that has an axis {axis}"
        raise RefusedError(
            f"the files have no dataset in common{where}, so there is nothing to join",
            advice="Merge them as files holding different objects, or choose another axis",
        )
    planner.conclude()
    return result


class _Planner:
    def __init__(
        self, sources: Sequence[Hdf5Source], filled: FindFilled, axis: int | None, spare_rows: bool
    ) -> None:
        self._sources, self._axis, self._keeps_spare = sources, axis, spare_rows
        self._filled = filled
        self._counter = ""  # the attribute that counts the rows
        self._followers: dict[str, str] = {}
        self.result = Concatenation(Union([]))
        self._partners: dict[Hashable, Hashable] = {}
        self._converted: list[str] = []
        self._spare_rows = 0
        self._empty_lists: dict[str, int] = {}
        self.row_axes: Mapping[str, int | None] = {}
        self.amendments = Amendments()

    def join(self, path: str, rivals: list[Held]) -> Joined | TakenOver | None:
        if path in self.amendments.datasets:
            return TakenOver(self.amendments.datasets[path])
        if not all(held.node.shape for held in rivals):
            return None
        if not all(held.is_empty_list for held in rivals):
            self._empty_lists[path] = sum(held.is_empty_list for held in rivals)
            rivals = [held for held in rivals if not held.is_empty_list]
        fills = [self._filled(held.source, held.node.path) for held in rivals]
        counted_axes = list(dict.fromkeys(fill.axis for fill in fills if fill))
        axis = self._axis_of(rivals[0], counted_axes)
        if axis is None:
            return None
        self._counter = next((fill.attribute for fill in fills if fill), self._counter)
        if len(counted_axes) > 1:
            raise _refusal(rivals[-1], f"{self._counter} counts different axes in these files")
        shapes = []
        for held, fill in zip(rivals, fills, strict=True):
            stored = held.node.shape or ()
            shapes.append(
                regions.shape_of(fill.region) if fill and not self._keeps_spare else stored
            )
            if fill and fill.follows and fill.spare:
                self._followers[path] = f"{path} (as {fill.follows})"
            self._spare_rows += fill.spare if fill else 0
            if fill and fill.warning:
                self.result.warnings.append(f"{held.source.file.name}: {path}: {fill.warning}")
        self._check_fit(rivals, shapes, axis)
        for held in rivals:
            require_reachable(held.source, held.node.path)
        datasets = [held.source.h5[encode(held.node.path)] for held in rivals]
        dtype = self._type_for(path, rivals, datasets)
        wanted = None if dtype is None else h5t.py_create(dtype, logical=True)
        shards = tuple(
            Shard(
                held.number,
                held.node.path,
                shape,
                dataset.shape[axis],
                bool(fill),
                wanted is not None and dataset.id.get_type() != wanted,
            )
            for held, shape, dataset, fill in zip(rivals, shapes, datasets, fills, strict=True)
        )
        own = next((fill for fill in fills if fill and not fill.follows), None)
        count = datasets[fills.index(own)].attrs[own.attribute] if own else 0
        count_type = np.asarray(count).dtype
        joined = Joined(axis, shards, dtype, own, count_type if count_type.kind in "iu" else None)
        self.result.joined[path] = joined
        return joined

    def _axis_of(self, held: Held, counted_axes: list[int]) -> int | None:
        """None for a dataset that is not joined: it lacks the axis, or labels another one."""
        if held.node.path in self.row_axes:
            return self.row_axes[held.node.path]
        users = held.source.attrs(held.node.path).get("REFERENCE_LIST")
        names = list(np.asarray(users).dtype.names or ())
        if users is not None and len(names) == 2 and len(held.node.shape or ()) == 1:
            for user, along in zip(users[names[0]], users[names[1]], strict=True):
                if user.path and self._own_axis(held, user.path) == along:
                    return 0
            return None
        return self._chosen(len(held.node.shape or ()), counted_axes)

    def _own_axis(self, held: Held, path: str) -> int | None:
        fill = self._filled(held.source, path)
        return self._chosen(len(held.source.node(path).shape or ()), [fill.axis] if fill else [])

    def _chosen(self, rank: int, counted_axes: list[int]) -> int | None:
        if self._axis is None:
            return counted_axes[0] if counted_axes else 0
        return self._axis % rank if -rank <= self._axis < rank else None

    def _check_fit(self, rivals: list[Held], shapes: list[Shape], axis: int) -> None:
        first = rivals[0]
        for held, shape in zip(rivals, shapes, strict=True):
            across = {(len(one), one[:axis], one[axis + 1 :]) for one in (shape, shapes[0])}
            if len(across) > 1:
                raise _refusal(
                    held,
                    f"its shape {shape_text(shape)} cannot be joined along axis {axis} to "
                    f"{shape_text(shapes[0])} in {first.source.file.name}",
                    "Choose the axis on which they differ, or leave this file out",
                )
        partners = tuple((held.number, held.node.identity) for held in rivals)
        if self._partners.setdefault(partners[0], partners) != partners:
            raise _refusal(first, "it has a second name here, which is another dataset elsewhere")

    def _type_for(self, path: str, rivals: list[Held], datasets: list[Any]) -> Dtype | None:
        if all(dataset.id.get_type() == datasets[0].id.get_type() for dataset in datasets):
            return None
        try:
            dtype = common_type([dataset.dtype for dataset in datasets])
        except (RefusedError, TypeError, ValueError) as error:
            loss = error.problem if isinstance(error, RefusedError) else error
            odd = next(
                (held for held in rivals if held.node.type != rivals[0].node.type), rivals[0]
            )
            raise _refusal(odd, f"its type differs between the files, and {loss}") from None
        self._converted.append(path)
        return dtype

    def conclude(self) -> None:
        notes, count = self.result.notes, len(self._sources)
        if self._converted:
            notes.append(f"Converted without loss to one type: {listed(self._converted)}.")
        if self._spare_rows:
            fate = "Joined as data" if self._keeps_spare else "Left out"
            notes.append(f"{fate}: {counted(self._spare_rows, 'spare row')} past {self._counter}.")
        if self._followers and not self._keeps_spare:
            cut = listed([*self._followers.values()])
            notes.append(
                f"Cut like a dataset of the same length that has a {self._counter}: {cut}."
            )
        lacking = [
            path
            for path, one in self.result.joined.items()
            if len(one.shards) + self._empty_lists.get(path, 0) < count
        ]
        lacking += self._unmatched()
        if lacking:
            self.result.warnings.append(
                f"Not every file has {listed(lacking)}, so rows may not line up with the others."
            )

    def _unmatched(self) -> list[str]:
        """Datasets with rows that only one file has. Notes the fate of all that are not joined."""
        holders: dict[str, list[tuple[str, Shape | None]]] = {}
        result, moved = self.result, self.amendments.moved
        settled = {*result.joined, *self.amendments.datasets, *self.amendments.removed}
        for number, source in enumerate(self._sources):
            for node in source.walk():
                progress.advance(0)
                lineage = paths.lineage(node.path)
                is_free = settled.isdisjoint(lineage) and not any(
                    (number, up) in moved for up in lineage
                )
                if node.kind is Kind.DATASET and not node.same_as and is_free:
                    holders.setdefault(node.path, []).append((source.file.name, node.shape))
        clashing = {conflict.path for conflict in result.union.conflicts}
        for path, ((name, shape), *others) in holders.items():
            result.unjoined[path] = shape
            fate = "one side is kept" if path in clashing else "kept once"
            result.fates[path] = fate if others else f"copied from {name}"
        return [path for path, ((_, shape), *others) in holders.items() if shape and not others]


def _refusal(held: Held, problem: str, advice: str = _APART) -> RefusedError:
    return RefusedError(problem, file=held.source.file, path=held.node.path, advice=advice)
