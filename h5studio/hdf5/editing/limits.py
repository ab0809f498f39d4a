"""What HDF5 itself would refuse or spoil at the save, found out when the edit is made."""

from typing import Any

import h5py
from h5py import h5a, h5o

from h5studio.core.errors import RefusedError
from h5studio.core.sizes import format_size
from h5studio.core.source import Source
from h5studio.core.text import decode, encode, listed
from h5studio.hdf5.clone.datasets import lossy_filters, virtual_sources
from h5studio.hdf5.editing.stored_values import StoredType, as_dtype, type_for, type_of
from h5studio.hdf5.reading.filters import missing_text, pipeline
from h5studio.hdf5.reading.source import Hdf5Source

MOST_NAME_BYTES = 4096
MOST_AXES = 32
# An object header of the first version holds messages of under 64 KiB, with their own headers.
_MESSAGE_BYTES = 65_535 - 64


def require_name(name: str, what: str) -> None:
    try:
        raw = encode(name) if isinstance(name, str) else b""
    except UnicodeEncodeError:
        raw = b""
    if not raw or b"\0" in raw or len(raw) > MOST_NAME_BYTES:
        raise RefusedError(
            f"{what} needs a name", advice=f"Give text of 1 to {MOST_NAME_BYTES:,} bytes, none zero"
        )


def require_changeable(dataset: h5py.Dataset) -> None:
    """Refuse values that no journal protects, or whose neighbours a write would harm."""
    properties = dataset.id.get_create_plist()
    if missing := missing_text(pipeline(properties)):
        raise RefusedError(missing)
    if lossy := [*lossy_filters(properties).values()]:
        raise RefusedError(
            f"it is compressed with loss ({listed(lossy)}), so a change would alter other values",
            advice="Repack it with lossless compression first",
        )
    if dataset.is_virtual or dataset.external:
        what = "a virtual dataset" if dataset.is_virtual else "stored in external files"
        raise RefusedError(
            f"this is {what}, so its values cannot be changed safely from here",
            advice="Change the data that it is made from",
        )


def _stored_object(source: Source | None, path: str) -> Any:
    """None for an object that is not made yet."""
    return source.h5[encode(path)] if isinstance(source, Hdf5Source) else None


def writable_type(source: Source | None, path: str) -> StoredType | None:
    """The type of a dataset whose values can be changed with no harm to the others, if HDF5's."""
    if (dataset := _stored_object(source, path)) is None:
        return None
    require_changeable(dataset)
    return type_of(dataset)


def virtual_sources_within(source: Source | None, path: str) -> set[str]:
    """The paths in its own file that a dataset takes its values from, and needs to stay."""
    dataset = _stored_object(source, path)
    mappings = [] if dataset is None else virtual_sources(dataset.id.get_create_plist())
    return {decode(at) for file, at in mappings if file == b"."}


def attribute_type(source: Source | None, path: str, name: str) -> StoredType:
    """One that HDF5 does not store, such as a model's config.json, is text of any length."""
    holder = _stored_object(source, path)
    if holder is None or not h5a.exists(holder.id, encode(name)):
        return type_for(as_dtype(str))
    return StoredType(h5a.open(holder.id, encode(name)).get_type())


def require_attribute_room(
    source: Source | None, path: str, name: str, kind: StoredType, count: int
) -> None:
    described = kind.described
    element = max(kind.id.get_size(), described.itemsize)
    size = count * element + len(encode(name)) + len(kind.id.encode()) + 8 * MOST_AXES
    if size <= _MESSAGE_BYTES:
        return
    holder = _stored_object(source, path)
    if holder is None or h5o.get_info(holder.id).hdr.version < 2:
        raise RefusedError(
            f"the attribute {name} would take {format_size(size)}, and this object's format "
            "allows 64 kB",
            advice="Store it as a dataset, or as text of variable length",
        )
