"""Checked edits of attributes. Each function gives a step, or refuses with the reason."""

import json
from typing import Any

import numpy as np

from h5studio.core.attribute_names import TYPE_MARK
from h5studio.core.changes import DeleteAttribute, RenameAttribute, SetAttribute
from h5studio.core.errors import NotFoundError, RefusedError
from h5studio.core.fit import fit
from h5studio.core.plans import Sealed
from h5studio.core.records import Attribute, Family, Kind
from h5studio.core.source import Source
from h5studio.core.text import decode, encode
from h5studio.edits.items import Item
from h5studio.edits.pending import Pending, proposing
from h5studio.edits.steps import Step
from h5studio.hdf5.editing import limits
from h5studio.hdf5.editing import stored_values as stored
from h5studio.hdf5.editing.stored_values import StoredType


def set_attribute(source: Source, path: str, name: str, value: Any, dtype: Any = None) -> Step:
    """An attribute that exists keeps its stored type, unless `dtype` asks for another."""
    with proposing(source, path) as pending:
        way, old = pending.tree.own_way(path), _editable(pending, path, name)
        if old and dtype is None:
            new_dtype, kind = None, _stored_type(way.item, name)
        else:
            new_dtype = stored.natural_dtype(value) if dtype is None else stored.as_dtype(dtype)
            kind = stored.type_for(new_dtype)
        if kind.mark:
            raise RefusedError(f"an attribute cannot be {kind.mark}", advice="Use float32")
        # Text that was labelled ASCII without being so may stay that way.
        if old and isinstance(value, str) and isinstance(old.value, bytes):
            value = value if old.value.isascii() else encode(value)
        try:
            values = kind.kept(fit(value, kind.described))
        except RefusedError as error:
            error.problem = f"in the attribute {name}, {error.problem}"
            if new_dtype is None:
                error.advice = f"{error.advice}, or give the attribute another type"
            raise
        if old and is_json(old.value):
            require_json(name, values[()])
        count = values.size // int(np.prod(kind.described.shape))
        _require_room(way.item, name, kind, count)
    sealed = None if new_dtype is None else Sealed(new_dtype)
    change = SetAttribute(way.path, name, kind.described, Sealed(values), sealed)
    return Step(f"{'Change' if old else 'Add'} the attribute {name} of {way.path}", (change,))


def rename_attribute(source: Source, path: str, name: str, to: str) -> Step:
    with proposing(source, path) as pending:
        way, old = pending.tree.own_way(path), existing(pending, path, name)
        if _editable(pending, path, to):
            raise RefusedError(f"there is an attribute {to} already", advice="Choose another name")
        if len(to) > len(name) and old.shape is not None:
            kind = _stored_type(way.item, name)
            _require_room(way.item, to, kind, int(np.prod(old.shape)))
    label = f"Rename the attribute {name} of {way.path} to {to}"
    return Step(label, (RenameAttribute(way.path, name, to),))


def delete_attribute(source: Source, path: str, name: str) -> Step:
    with proposing(source, path) as pending:
        way = pending.tree.own_way(path)
        existing(pending, path, name)
    return Step(f"Delete the attribute {name} of {way.path}", (DeleteAttribute(way.path, name),))


def existing(pending: Pending, path: str, name: str) -> Attribute:
    if found := _editable(pending, path, name):
        return found
    raise NotFoundError(f"there is no attribute {name}", advice="Check its name")


def _editable(pending: Pending, path: str, name: str) -> Attribute | None:
    limits.require_name(name, "an attribute")
    node = pending.item(path).node
    is_opaque = node.type and (node.type.family is Family.OPAQUE or node.type.is_marked)
    if name == TYPE_MARK and node.kind is Kind.DATASET and is_opaque:
        raise RefusedError(
            f"the attribute {name} says what type this dataset has",
            advice="To change the type, repack the file",
        )
    return pending.attributes_by_name(path).get(name)


def _stored_type(item: Item, name: str) -> StoredType:
    for edit in reversed(item.history()):
        if isinstance(edit, RenameAttribute) and edit.to == name:
            name = edit.name
        elif isinstance(edit, SetAttribute) and edit.name == name and edit.dtype:
            return stored.type_for(edit.dtype.open())
    return limits.attribute_type(item.source, item.path, name)


def _require_room(item: Item, name: str, kind: StoredType, count: int) -> None:
    source = None if item.copied else item.source  # a copy gets a header of its own
    limits.require_attribute_room(source, item.path, name, kind, count)


def is_json(value: Any) -> bool:
    """Whether this is text holding a JSON object or list."""
    if not isinstance(value, bytes | str) or decode(value).lstrip()[:1] not in ("{", "["):
        return False
    try:
        json.loads(decode(value), parse_int=str)
    except (ValueError, RecursionError):
        return False
    return True


def require_json(name: str, value: Any) -> None:
    try:
        json.loads(decode(value) if isinstance(value, bytes | str) else "", parse_int=str)
    except (json.JSONDecodeError, RecursionError) as error:
        where = (
            f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
            if isinstance(error, json.JSONDecodeError)
            else "it is nested too deeply"
        )
        raise RefusedError(
            f"the attribute {name} holds JSON, and the new value is not valid JSON: {where}",
            advice="Correct it; or, to store something else, delete the attribute first",
        ) from None
