"""Checked edits of the tree. Each function gives a step, or refuses with the reason."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

from h5studio.core import changes as records
from h5studio.core import paths, progress
from h5studio.core.changes import Change
from h5studio.core.errors import NotFoundError, RefusedError
from h5studio.core.fit import dtype_of, fit, shown
from h5studio.core.plans import Sealed
from h5studio.core.records import Kind, Link
from h5studio.core.source import Source
from h5studio.edits import tree
from h5studio.edits import value_edits as values
from h5studio.edits.pending import Pending, as_pending, proposing
from h5studio.edits.steps import Step, joined
from h5studio.hdf5.editing import limits
from h5studio.hdf5.editing import stored_values as stored


def vacancy(pending: Pending, path: str) -> tuple[str, tuple[Change, ...], tree.Way]:
    """A free place: its true path, the groups to make for it, and the way to those that exist."""
    names = paths.parts(path)
    if not names or "." in names:
        raise RefusedError("that is no name for an object", advice="Choose another name")
    way = pending.tree.way(paths.ROOT)
    # A group that was just made or used is the usual parent, and spares the walk down to it.
    for up in (above := paths.parent(paths.normalize(path)), paths.parent(above)):
        if pending.tree.known(up):
            way, names = pending.tree.own_way(up), paths.parts(paths.normalize(path)[len(up) :])
            break
    for name in names:
        limits.require_name(name, "an object")
    while names and way.item.node.is_group and way.item.entry(names[0]) is not None:
        if len(names) == 1:
            raise tree.taken(paths.normalize(path))
        way = pending.tree.own_way(paths.join(way.path, names.pop(0)))
    if not way.item.node.is_group:
        raise RefusedError(f"{way.path} is not a group", advice="Choose a place in a group")
    places = list(accumulate(names, paths.join, initial=way.path))[1:]
    return places[-1], tuple(map(records.NewGroup, places[:-1])), way


def free_name(source: Source, group: str, name: str) -> str:
    """The path of `name` in a group; or, if that is taken, of `name_copy`, `name_copy2`..."""
    item, free, number = as_pending(source).item(group), name, 0
    while item.entry(free) is not None:
        number += 1
        free = f"{name}_copy{number if number > 1 else ''}"
    return paths.join(group, free)


def new_group(source: Source, path: str) -> Step:
    with proposing(source, path) as pending:
        place, parents, _ = vacancy(pending, path)
    return Step(f"Add the group {place}", (*parents, records.NewGroup(place)))


def new_dataset(source: Source, path: str, shape: Any, dtype: Any) -> Step:
    with proposing(source, path) as pending:
        place, parents, _ = vacancy(pending, path)
        wanted = stored.as_dtype(dtype)
        described = stored.type_for(wanted).described
        dtype_of(described)
        try:
            sizes = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
        except TypeError:
            sizes = (-1,)
        nbytes = math.prod(size or 1 for size in sizes) * described.itemsize
        if min(sizes, default=0) < 0 or len(sizes) > limits.MOST_AXES or nbytes >= 2**62:
            raise RefusedError(
                f"a dataset cannot have the shape {shown(shape)}",
                advice=f"Give up to {limits.MOST_AXES} whole numbers, for less than 4 EB in all",
            )
    change = records.NewDataset(place, sizes, Sealed(wanted))
    return Step(f"Add the dataset {place}", (*parents, change))


def dataset_of(
    source: Source, path: str, data: Any, shape: Any, dtype: Any, *, lossy: bool = False
) -> Step:
    """A new dataset of which the shape and type may be left to its data."""
    if data is None:
        return new_dataset(source, path, shape, "float32" if dtype is None else dtype)
    with proposing(source, path) as pending:
        dtype = stored.natural_dtype(data) if dtype is None else stored.as_dtype(dtype)
        type = stored.type_for(dtype).described
        fitted = fit(data, type, lossy=lossy)
        shape = fitted.shape[: fitted.ndim - len(type.shape)] if shape is None else shape
        step = new_dataset(pending, path, shape, dtype)
        fill = partial(values.set_values, selection=(), value=fitted)
        return joined(step.label, [step, on_new(pending, step.changes[-1], fill)])


def on_new(pending: Pending, creation: Change, make: Callable[[Pending, str], Step]) -> Step:
    """A step for an object that is not made yet, checked without replaying the other changes."""
    trial = Pending(pending.base)
    spare = free_name(trial, paths.ROOT, "new")
    trial.apply(Step("", (replace(creation, path=spare),)))
    step = make(trial, spare)
    return replace(step, changes=tuple(replace(item, path=creation.path) for item in step.changes))


def new_link(source: Source, path: str, link: Link) -> Step:
    with proposing(source, path) as pending:
        place, parents, _ = vacancy(pending, path)
        limits.require_name(link.target, "the link's target")
        if link.kind == "external":
            limits.require_name(link.file, "the link's file")
        if link.kind == "hard":
            with pending.naming(link.target):
                link = replace(link, target=pending.tree.own_way(link.target).path)
        elif link.target.strip("/"):
            # HDF5 stores a target without repeated or trailing slashes.
            target = "/" * link.target.startswith("/") + "/".join(paths.parts(link.target))
            link = replace(link, target=target)
    return Step(f"Add the link {place}", (*parents, records.NewLink(place, link)))


def _link_path(pending: Pending, path: str, verb: str) -> str:
    """The true path of a name that exists. Its last part is not followed."""
    path = paths.normalize(path)
    if path == paths.ROOT:
        raise RefusedError(f"the root cannot be {verb}", advice="Choose an object in it")
    group = pending.tree.own_way(paths.parent(path))
    if group.item.entry(paths.name(path)) is None:
        raise NotFoundError("there is no such object", advice="Check the path")
    return paths.join(group.path, paths.name(path))


def _vacancy_outside(
    pending: Pending, path: str, to: str, verb: str
) -> tuple[str, tuple[Change, ...]]:
    place, parents, way = vacancy(pending, to)
    if any(stop.item is pending.tree.entry(path) for stop in way.stops):
        raise RefusedError(f"a group cannot be {verb} into itself", advice="Choose another place")
    return place, parents


def move(source: Source, path: str, to: str) -> Step:
    with proposing(source, path) as pending:
        path = _link_path(pending, path, "moved")
        if paths.normalize(to) == path:
            return Step(f"{path} is there already", ())
        place, parents = _vacancy_outside(pending, path, to, "moved")
    is_renaming = paths.parent(place) == paths.parent(path)
    label = f"Rename {path} to {paths.name(place)}" if is_renaming else f"Move {path} to {place}"
    return Step(label, (*parents, records.Move(path, place)))


def delete(source: Source, path: str) -> Step:
    with proposing(source, path) as pending:
        path = _link_path(pending, path, "deleted")
    return Step(f"Delete {path}", (records.Delete(path),))


def duplicate(source: Source, path: str, to: str | None = None) -> Step:
    """Without `to`, the copy gets a free name beside the original."""
    with proposing(source, path) as pending:
        path = _link_path(pending, path, "duplicated")
        to = free_name(pending, paths.parent(path), paths.name(path)) if to is None else to
        place, parents = _vacancy_outside(pending, path, to, "copied")
        size = stored_size(pending, path)
    return Step(f"Copy {path} to {place}", (*parents, records.Duplicate(place, path)), size)


def stored_size(source: Source, path: str) -> int:
    """About how many bytes a copy of an object takes."""
    size = 0
    for node in source.walk(path) if source.node(path, follow=False).link is None else ():
        progress.advance(0)
        if node.kind is Kind.DATASET and not node.same_as:
            size += node.nbytes if node.stored_bytes is None else node.stored_bytes
    return min(size, source.file.stat().st_size)


def each(source: Source, label: str, makers: Sequence[Callable[[Pending], Step]]) -> Step:
    """One step of several, each checked after those before it. One alone keeps its own label."""
    trial, steps = as_pending(source).fork(), []
    for make in makers:
        steps.append(make(trial))
        trial.apply(steps[-1])
        progress.advance(0)
    return steps[0] if len(steps) == 1 else joined(label, steps)
