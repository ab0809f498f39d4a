"""Edits of a MATLAB file: new objects get their class, and structs their list of fields."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from h5studio.conventions.matlab.variables import (
    CLASS,
    FIELDS,
    NAME,
    NUMBER_CLASSES,
    OBJECTS,
    Sort,
    class_of,
    field_names,
    is_internal,
    sort_at,
    sort_of,
)
from h5studio.conventions.matlab.writing import class_attribute, only_logical
from h5studio.core import paths
from h5studio.core.amendments import Amendments
from h5studio.core.changes import (
    AttributeChange,
    Change,
    Creation,
    Delete,
    Duplicate,
    Move,
    ValueChange,
    moved,
)
from h5studio.core.errors import RefusedError, blamed_on
from h5studio.core.records import Node
from h5studio.core.source import Block, Source
from h5studio.core.text import encode

_IN_MATLAB = "Make this change in MATLAB"


def kept_loadable(before: Source, changes: Sequence[Change], after: Source) -> Amendments:
    result = Amendments()
    later = [change for change in changes if isinstance(change, Move)]
    for change in changes:
        later = later[1:] if isinstance(change, Move) else later
        with blamed_on(before.file, change.path):
            if isinstance(change, AttributeChange):
                names = change.name, getattr(change, "to", "")
                if any(name.startswith("MATLAB_") for name in names):
                    problem = "MATLAB needs this attribute as it is, to read the values"
                    raise RefusedError(problem, advice=_IN_MATLAB)
            elif isinstance(change, ValueChange):
                _check_values(after, _finally(change.path, later), change)
            else:
                _follow_structure(after, change, later, result)
    return result


def _finally(path: str, moves: Sequence[Move]) -> str:
    for move in moves:
        path = moved(path, move.path, move.to)
    return path


def _check_values(after: Source, path: str, change: ValueChange) -> None:
    sort = sort_at(after, path)
    is_sparse = sort_at(after, paths.parent(path)) is Sort.SPARSE
    is_index = is_sparse and paths.name(path) != "data"
    if is_index or sort in (Sort.EMPTY, Sort.OBJECT) or paths.is_within(path, OBJECTS):
        problem = "these numbers describe a MATLAB variable, and are not its values"
        raise RefusedError(problem, advice=_IN_MATLAB)
    if sort and class_of(after, paths.parent(path) if is_sparse else path) == "logical":
        for piece in after.scan(path, change.region):
            if isinstance(piece, Block):
                only_logical(piece.values)


def _follow_structure(
    after: Source, change: Creation | Move | Delete, later: Sequence[Move], result: Amendments
) -> None:
    places = [change.path, change.to] if isinstance(change, Move) else [change.path]
    is_renamed = len(places) == 2 and len({*map(paths.parent, places)}) == 1
    for place in places:
        parent = _finally(paths.parent(place), later)
        sort = sort_at(after, parent)
        is_fixed = sort is Sort.STRUCT_ARRAY and not is_renamed and not isinstance(change, Delete)
        if is_internal(place) or is_fixed or sort in (Sort.SPARSE, Sort.OBJECT):
            problem = "this is a part of a MATLAB variable, which would no longer load"
            raise RefusedError(problem, advice="Change the variable as a whole, or use MATLAB")
        if sort and parent != paths.ROOT:
            names = field_names(after, parent)
            result.attributes[parent, FIELDS] = _fields_attribute(names) if names else None
    path = _finally(places[-1], later)
    if isinstance(change, Delete) or not sort_at(after, path):
        return
    is_foreign = isinstance(change, Creation) and not isinstance(change, Duplicate)
    top = after.node(path)
    for node in (top, *(after.walk(path) if top.is_group and not top.link else ())):
        with blamed_on(after.file, node.path):
            _mark(after, node, result, is_foreign=is_foreign)
    for up in paths.lineage(paths.parent(path)):  # groups that were made on the way
        _mark(after, after.node(up), result, is_foreign=False)


def _mark(after: Source, node: Node, result: Amendments, *, is_foreign: bool) -> None:
    if not NAME.fullmatch(node.name):
        advice = "Use letters, digits and underscores, and begin with a letter"
        raise RefusedError("MATLAB cannot load a variable of this name", advice=advice)
    sort = sort_of(after, node)
    is_whole_array = sort_at(after, paths.parent(node.path)) is Sort.STRUCT_ARRAY
    is_astray = sort is Sort.FIELD and not is_whole_array
    if node.link or is_astray or (is_foreign and sort in (Sort.OBJECT, Sort.CELL, Sort.FIELD)):
        raise RefusedError("MATLAB would not find the values of this object", advice=_IN_MATLAB)
    if sort is not Sort.UNMARKED or sort_at(after, paths.parent(node.path)) is Sort.SPARSE:
        return
    name = "struct" if node.is_group else NUMBER_CLASSES.get(node.dtype or "")
    if name is None:
        advice = "Use integers, float32 or float64"
        raise RefusedError(f"MATLAB cannot load a dataset of the type {node.dtype}", advice=advice)
    if node.is_dataset and (len(node.shape or ()) < 2 or not node.count):
        advice = "Give it a shape such as (5, 1)"
        raise RefusedError("MATLAB needs two or more axes, and at least one value", advice=advice)
    result.attributes[node.path, CLASS] = class_attribute(name)


def _fields_attribute(names: Sequence[str]) -> Any:
    """Each name is an array of single letters."""
    import numpy as np

    value = np.empty(len(names), np.dtype(object, metadata={"vlen": np.dtype("S1")}))
    for at, name in enumerate(names):
        value[at] = np.frombuffer(encode(name), "S1")
    return value
