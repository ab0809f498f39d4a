"""Making one change in an open transaction."""

import contextlib
import math
from pathlib import Path
from typing import Any

import h5py
from h5py import h5a, h5d, h5g, h5p, h5s, h5t

from h5studio.core import changes as records
from h5studio.core import paths, progress, regions
from h5studio.core.attribute_names import TYPE_MARK
from h5studio.core.changes import Change, ValueChange
from h5studio.core.source import Source
from h5studio.core.text import encode
from h5studio.hdf5.clone import Clone
from h5studio.hdf5.clone.objects import NewName
from h5studio.hdf5.clone.value_copy import spaces
from h5studio.hdf5.editing import stored_values as stored
from h5studio.hdf5.editing.stored_values import StoredType
from h5studio.hdf5.editing.writing_values import ValueWriter
from h5studio.hdf5.reading.files import open_file
from h5studio.hdf5.transactions.transaction import Transaction

# From this size on, an empty dataset is chunked, so that it takes room only where it is written.
_CHUNKED_FROM_BYTES = 64 << 20


def write(transaction: Transaction, change: Change, values: Source | None = None) -> list[str]:
    """Gives notes for the user. A new dataset takes `values`, or else stays unwritten."""
    if isinstance(change, records.AttributeChange):
        _change_attribute(transaction.locate(change.path).id, change)
    elif isinstance(change, ValueChange):
        ValueWriter(transaction, change).run()
    elif isinstance(change, records.Duplicate):
        return _clone(transaction.file, transaction, change.original, change.path)
    elif isinstance(change, records.NewDataset):
        _place(transaction, change.path).link(_create_dataset(transaction, change, values).id)
    else:
        _change_link(transaction, change)
    return []


def paste(transaction: Transaction, file: Path, path: str, to: str) -> list[str]:
    with open_file(file) as source:
        return _clone(source, transaction, path, to)


def _clone(source: h5py.File, transaction: Transaction, path: str, to: str) -> list[str]:
    def stop_on_failure(_: str) -> bool:
        transaction.check()
        return False

    clone = Clone(transaction.file, lost_references="null")
    clone.copy(source, path, to, skip=stop_on_failure)
    return clone.finish()


def _place(transaction: Transaction, path: str) -> NewName:
    name = paths.name(path)
    is_plain = name.isascii() or encode(name) != name.encode(errors="replace")
    encoding = h5t.CSET_ASCII if is_plain else h5t.CSET_UTF8
    parent = paths.parent(path)
    group = transaction.new_groups.get(parent) or transaction.locate(parent).id
    return NewName(group, encode(name), encoding)


def _change_link(transaction: Transaction, change: Change) -> None:
    at = _place(transaction, change.path)
    links = at.group.links
    if isinstance(change, records.Delete | records.Move) or len(transaction.new_groups) > 64:
        transaction.new_groups.clear()
    if isinstance(change, records.Delete):
        at.group.unlink(at.name)
    elif isinstance(change, records.Move):
        to = _place(transaction, change.to)
        if to.name == at.name:
            to = to._replace(encoding=links.get_info(at.name).cset)
        links.move(at.name, to.group, to.name, lcpl=to.properties)
    elif not isinstance(change, records.NewLink):
        transaction.new_groups[change.path] = at.new_group(_ordered_like(at.group))
    elif change.link.kind == "hard":
        at.link(transaction.locate(change.link.target).id)
    elif change.link.kind == "soft":
        links.create_soft(at.name, encode(change.link.target), lcpl=at.properties)
    else:
        ends = encode(change.link.file), encode(change.link.target)
        links.create_external(at.name, *ends, lcpl=at.properties)


def _ordered_like(parent: Any) -> Any:
    """netCDF cannot write to a file in which a group does not track the order of creation."""
    given, settings = h5g.open(parent, b".").get_create_plist(), h5p.create(h5p.GROUP_CREATE)
    settings.set_link_creation_order(given.get_link_creation_order())
    settings.set_attr_creation_order(given.get_attr_creation_order())
    return settings


def _create_dataset(
    transaction: Transaction, change: records.NewDataset, values: Source | None
) -> h5py.Dataset:
    kind, shape = stored.type_for(change.dtype.open()), change.shape
    properties = h5p.create(h5p.DATASET_CREATE)
    properties.set_obj_track_times(False)
    itemsize = kind.described.itemsize
    if shape and values is None and math.prod(shape) * itemsize >= _CHUNKED_FROM_BYTES:
        properties.set_chunk(regions.block_shape(shape, itemsize, 1 << 20))
    space = h5s.create_simple(shape)  # scalar where it has no axis
    dataset = h5py.Dataset(h5d.create(transaction.file.id, None, kind.id, space, properties))
    if kind.mark:
        dataset.attrs[TYPE_MARK] = kind.mark
    if values is None:
        return dataset
    for block in values.fitting(paths.ROOT, regions.blocks(regions.whole(shape), itemsize)):
        buffer = kind.to_memory(values.read_region(paths.ROOT, block))
        dataset.id.write(*spaces(dataset.id, block), buffer, kind.reading.memory)
        transaction.check()
        progress.advance(regions.count_of(block) * itemsize)
    return dataset


def _change_attribute(holder: Any, change: records.AttributeChange) -> None:
    name = encode(change.name)
    if isinstance(change, records.RenameAttribute):
        h5a.rename(holder, name, encode(change.to))
        return
    if isinstance(change, records.DeleteAttribute):
        h5a.delete(holder, name)
        return
    values = change.values.open()
    shape = values.shape[: values.ndim - len(change.type.shape)]
    old = h5a.open(holder, name) if h5a.exists(holder, name) else None
    kind = stored.type_for(change.dtype.open()) if change.dtype else StoredType(old.get_type())  # type: ignore[union-attr]
    if old and not change.dtype and old.shape == shape:
        attribute = old
    else:
        if old:
            old.close()
            h5a.delete(holder, name)
        space = h5s.create_simple(shape)  # scalar where it has no axis
        attribute = h5a.create(holder, name, kind.id, space)
    with contextlib.closing(attribute):
        if values.size:
            attribute.write(kind.to_memory(values), kind.reading.memory)
