"""Making one change in an open transaction."""

import contextlib
from typing import Any

import h5py
from h5py import h5a, h5d, h5g, h5o, h5p, h5s, h5t

from h5studio.core import paths, progress, regions
from h5studio.core.text import encode
from h5studio.edits import changes as records
from h5studio.edits import origins
from h5studio.edits.changes import Change, ValueChange
from h5studio.hdf5.clone import Clone
from h5studio.hdf5.clone.objects import link_properties
from h5studio.hdf5.clone.value_copy import spaces
from h5studio.hdf5.editing import stored_values as stored
from h5studio.hdf5.editing.stored_values import StoredType
from h5studio.hdf5.editing.writing_values import ValueWriter
from h5studio.hdf5.reading.files import open_file
from h5studio.hdf5.transactions.transaction import Transaction

# From this size on, an empty dataset is chunked, so that it takes room only where it is written.
_CHUNKED_FROM_BYTES = 64 << 20


def write(transaction: Transaction, change: Change) -> list[str]:
    """Gives notes for the user."""
    if isinstance(change, records.AttributeChange):
        _change_attribute(transaction.locate(change.path).id, change)
    elif isinstance(change, ValueChange):
        ValueWriter(transaction, change).run()
    elif isinstance(change, records.Duplicate):
        return _clone(transaction.file, transaction, change.original, change.path)
    elif isinstance(change, records.Paste):
        with open_file(change.source.file) as source:
            return _clone(source, transaction, change.original, change.path)
    else:
        _change_link(transaction, change)
    return []


def _clone(source: h5py.File, transaction: Transaction, path: str, to: str) -> list[str]:
    def stop_on_failure(_: str) -> bool:
        transaction.check()
        return False

    clone = Clone(transaction.file, lost_references="null")
    clone.copy(source, path, to, skip=stop_on_failure)
    return clone.finish()


def _place(transaction: Transaction, path: str) -> tuple[Any, bytes, Any]:
    """The group, the name, and the properties for a link of that name."""
    name = paths.name(path)
    is_plain = name.isascii() or encode(name) != name.encode(errors="replace")
    link = link_properties(h5t.CSET_ASCII if is_plain else h5t.CSET_UTF8)
    return transaction.locate(paths.parent(path)).id, encode(name), link


def _change_link(transaction: Transaction, change: Change) -> None:
    group, name, link = _place(transaction, change.path)
    if isinstance(change, records.Delete):
        group.unlink(name)
    elif isinstance(change, records.Move):
        target, new_name, link = _place(transaction, change.to)
        if new_name == name:
            link = link_properties(group.links.get_info(name).cset)
        group.links.move(name, target, new_name, lcpl=link)
    elif isinstance(change, records.NewDataset):
        h5o.link(_create_dataset(transaction, change).id, group, name, link)
    elif not isinstance(change, records.NewLink):
        h5g.create(group, name, lcpl=link)
    elif change.link.kind == "hard":
        h5o.link(transaction.locate(change.link.target).id, group, name, link)
    elif change.link.kind == "soft":
        group.links.create_soft(name, encode(change.link.target), lcpl=link)
    else:
        ends = encode(change.link.file), encode(change.link.target)
        group.links.create_external(name, *ends, lcpl=link)


def _create_dataset(transaction: Transaction, change: records.NewDataset) -> h5py.Dataset:
    values = origins.NewValues(transaction.path, change)
    kind, shape = values.type, change.shape
    is_import = isinstance(change, records.Import)
    properties = h5p.create(h5p.DATASET_CREATE)
    properties.set_obj_track_times(False)
    itemsize = kind.described.itemsize
    if shape and not is_import and values.node(paths.ROOT).nbytes >= _CHUNKED_FROM_BYTES:
        properties.set_chunk(regions.block_shape(shape, itemsize, 1 << 20))
    space = h5s.create_simple(shape) if shape else h5s.create(h5s.SCALAR)
    dataset = h5py.Dataset(h5d.create(transaction.file.id, None, kind.id, space, properties))
    if kind.mark:
        dataset.attrs[stored.MARK] = kind.mark
    cuts = regions.blocks(regions.whole(shape), itemsize) if is_import else ()
    for block in values.fitting(paths.ROOT, cuts):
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
        space = h5s.create_simple(shape) if shape else h5s.create(h5s.SCALAR)
        attribute = h5a.create(holder, name, kind.id, space)
    with contextlib.closing(attribute):
        if values.size:
            attribute.write(kind.to_memory(values), kind.reading.memory)
