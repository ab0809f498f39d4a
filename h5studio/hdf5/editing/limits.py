"""What HDF5 itself would refuse or spoil at the save, found out when the edit is made."""

import contextlib
from collections.abc import Iterator
from typing import Any

import h5py
from h5py import h5a, h5o

from h5studio.core import paths
from h5studio.core.errors import RefusedError
from h5studio.core.sizes import format_size
from h5studio.core.source import Source
from h5studio.core.text import encode
from h5studio.edits import tree
from h5studio.edits.changes import RenameAttribute, SetAttribute
from h5studio.edits.items import Item
from h5studio.edits.origins import NewValues
from h5studio.edits.pending import Pending, as_pending
from h5studio.hdf5.editing.stored_values import StoredType, type_for, type_of
from h5studio.hdf5.reading.source import Hdf5Source
from h5studio.hdf5.transactions.transaction import require_changeable

MOST_NAME_BYTES = 4096
MOST_AXES = 32
# An object header of the first version holds messages of under 64 KiB, with their own headers.
_MESSAGE_BYTES = 65_535 - 64


@contextlib.contextmanager
def proposing(source: Source, path: str) -> Iterator[Pending]:
    """For checking an edit to `path`: a refusal will name the file and the object."""
    pending = as_pending(source)
    with pending.naming(paths.normalize(path)):
        yield pending


def own_way(pending: Pending, path: str) -> tree.Way:
    """The way to an object that lies in this file, and can be opened."""
    way = pending.tree.way(paths.normalize(path))
    if way.item.is_outside:
        raise tree.outside()
    return way


def require_name(name: str, what: str) -> None:
    try:
        raw = encode(name) if isinstance(name, str) else b""
    except UnicodeEncodeError:
        raw = b""
    if not raw or b"\0" in raw or len(raw) > MOST_NAME_BYTES:
        raise RefusedError(
            f"{what} needs a name", advice=f"Give text of 1 to {MOST_NAME_BYTES:,} bytes, none zero"
        )


def _stored_object(item: Item) -> Any:
    return item.source.h5[encode(item.path)] if isinstance(item.source, Hdf5Source) else None


def writable_type(pending: Pending, path: str) -> StoredType:
    """The type of a dataset whose values can be changed with no harm to the others."""
    item = own_way(pending, path).item
    if isinstance(item.source, NewValues):
        return item.source.type
    dataset: h5py.Dataset = _stored_object(item)
    require_changeable(dataset, pending.file, path)
    return type_of(dataset)


def attribute_type(item: Item, name: str) -> StoredType:
    """The type of an attribute that exists."""
    for edit in reversed(item.history()):
        if isinstance(edit, RenameAttribute) and edit.to == name:
            name = edit.name
        elif isinstance(edit, SetAttribute) and edit.name == name and edit.dtype:
            return type_for(edit.dtype.open())
    return StoredType(h5a.open(_stored_object(item).id, encode(name)).get_type())


def require_attribute_room(item: Item, name: str, kind: StoredType, count: int) -> None:
    described = kind.described
    element = max(kind.id.get_size(), described.itemsize)
    size = count * element + len(encode(name)) + len(kind.id.encode()) + 8 * MOST_AXES
    if size <= _MESSAGE_BYTES:
        return
    holder = _stored_object(item)
    if holder is None or item.copied or h5o.get_info(holder.id).hdr.version < 2:
        raise RefusedError(
            f"the attribute {name} would take {format_size(size)}, and this object's format "
            "allows 64 kB",
            advice="Store it as a dataset, or as text of variable length",
        )
