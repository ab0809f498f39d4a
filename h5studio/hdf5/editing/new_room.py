"""Writing to part of a dataset so that the rest reads as before.

HDF5 gives a chunk or a contiguous dataset its room at the first write, and may leave in that room
whatever was deleted from it.
"""

import contextlib
import math
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5p

from h5studio.core import paths, regions
from h5studio.core.text import encode
from h5studio.hdf5.clone.value_copy import fills_new_room, spaces
from h5studio.hdf5.editing import stored_values as stored
from h5studio.hdf5.reading.chunk_index import chunks_of
from h5studio.hdf5.transactions.transaction import Transaction


def open_dataset(transaction: Transaction, path: str, cache: int = 0) -> h5py.Dataset:
    """With a chunk cache of `cache` bytes, or enough for HDF5 to clear a new chunk in."""
    group, name = transaction.locate(paths.parent(path)), encode(paths.name(path))
    with contextlib.closing(h5d.open(group.id, name)) as dataset:
        properties = dataset.get_create_plist()
        if (chunks := chunks_of(properties)) and not fills_new_room(properties):
            cache = max(cache, math.prod(chunks) * dataset.get_type().get_size())
    access = h5p.create(h5p.DATASET_ACCESS)
    if cache:
        access.set_chunk_cache(521, cache, 1.0)
    return h5py.Dataset(h5d.open(group.id, name, access))


def clear_if_unwritten(transaction: Transaction, dataset: Any) -> None:
    """Zero a contiguous dataset that has no room yet, as far as it lies within the old file."""
    properties, type_id = dataset.get_create_plist(), dataset.get_type()
    if chunks_of(properties) or fills_new_room(properties) or dataset.get_storage_size():
        return
    if stored.StoredType(type_id).reading.dtype.hasobject:
        return
    used, size = transaction.file.id.get_filesize(), type_id.get_size()
    done = 0
    for block in regions.blocks(regions.whole(dataset.shape), size):
        zeros = np.zeros(regions.count_of(block) * size, np.uint8)
        dataset.write(*spaces(dataset, block), zeros, type_id)
        done += len(zeros)
        if (dataset.get_offset() or 0) + done >= used:
            return
