"""Writing a change of values, block by block and only where it changes something."""

import shutil
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core import progress, recipes, regions
from h5studio.core.changes import ValueChange
from h5studio.core.errors import WriteError
from h5studio.core.recipes import Recipe
from h5studio.core.records import Family
from h5studio.core.regions import Region
from h5studio.core.sizes import format_size
from h5studio.hdf5.clone.value_copy import fill_bytes, spaces
from h5studio.hdf5.editing import new_room
from h5studio.hdf5.editing import stored_values as stored
from h5studio.hdf5.editing.limits import require_changeable
from h5studio.hdf5.reading import lengths
from h5studio.hdf5.reading.chunk_index import chunks_of, written_parts
from h5studio.hdf5.reading.filters import announce_filtering
from h5studio.hdf5.transactions.transaction import Transaction

_GAP_BYTES = 16 << 10
_FEW_VALUES = 100


class ValueWriter:
    def __init__(self, transaction: Transaction, change: ValueChange) -> None:
        # Without a cache, HDF5 writes each row of a chunk by itself; with one, always all of it.
        cache = regions.BLOCK_BYTES if regions.count_of(change.region) > _FEW_VALUES else 0
        dataset = new_room.open_dataset(transaction, change.path, cache)
        require_changeable(dataset)
        whole = stored.type_of(dataset)
        self._transaction = transaction
        self._dataset = dataset.id
        self._properties = dataset.id.get_create_plist()
        self._chunks = chunks_of(self._properties)
        self._recipe = Recipe(change)
        self._field = whole.member(change.field.names)
        self._memory, self._axes = whole.narrowed(change.field.names)
        self._itemsize = whole.described.itemsize
        self._is_plain = not self._field.reading.dtype.hasobject
        self._replaces_all = self._recipe.values is not None and not change.field.index

    def run(self) -> None:
        announce_filtering(self._dataset)
        for part in self._parts():
            cuts = regions.blocks(self._hull(part), self._itemsize, chunks=self._chunks)
            for block in lengths.fitting(self._dataset, cuts):
                self._change(block)
                self._transaction.check()
                progress.advance(regions.count_of(block) * self._itemsize)
        self._dataset.close()  # which writes what is still in its cache

    def _parts(self) -> Iterable[Region]:
        region = self._recipe.region
        size = regions.count_of(region) * self._itemsize
        if size > regions.BLOCK_BYTES:
            if self._keeps_fill():
                return written_parts(self._dataset, region)
            self._require_room(size)
        new_room.clear_if_unwritten(self._transaction, self._dataset)
        return [region]

    def _hull(self, part: Region) -> Region:
        """The part with its small gaps closed, since each gap would cost a call to the disk."""
        if not self._is_plain or self._field.described.family is Family.TEXT:
            return part  # reading and writing back might not leave the gaps as they were
        shape = self._dataset.shape
        hull, stride = list(part), self._itemsize
        for number in reversed(range(len(part))):
            axis, edge = part[number], (self._chunks or shape)[number]
            if axis.step > edge or axis.step * stride > _GAP_BYTES:
                break
            hull[number] = range(axis[0], axis[-1] + 1)
            stride *= edge
            if stride > _GAP_BYTES or all(len(outer) == 1 for outer in part[:number]):
                break
            stop = min(shape[number], (axis[-1] // edge + 1) * edge)
            hull[number] = range(axis[0] // edge * edge, stop)
        return tuple(hull)

    def _keeps_fill(self) -> bool:
        """Whether what was never written can stay so."""
        if not (self._is_plain and self._recipe.is_uniform):
            return False
        fill = fill_bytes(self._properties, self._memory)
        first = tuple(axis[:1] for axis in self._recipe.region)
        buffer = np.frombuffer(fill, self._field.reading.dtype).reshape(self._shape(first))
        values = self._field.from_memory(buffer.copy())
        self._recipe.apply_to_field(values, first)
        return self._field.to_memory(values).tobytes() == fill

    def _require_room(self, size: int) -> None:
        needed = 0 if self._properties.get_nfilters() else size - self._dataset.get_storage_size()
        free = shutil.disk_usage(self._transaction.path.absolute().parent).free
        if needed > free:
            raise WriteError(
                f"writing these values needs {format_size(needed)}, "
                f"but only {format_size(free)} is free",
                path=self._recipe.change.path,
                advice="Change a smaller part, or free some space",
            )

    def _shape(self, region: Region) -> tuple[int, ...]:
        return (*regions.shape_of(region), *self._axes)

    def _change(self, block: Region) -> None:
        chosen = regions.intersection(block, self._recipe.region)
        if chosen is None:
            return
        selection = spaces(self._dataset, block)
        is_replaced = self._replaces_all and chosen == block
        before: NDArray[Any] = np.zeros(self._shape(block), self._field.reading.dtype)
        if not is_replaced:
            self._dataset.read(*selection, before, self._memory)
        after = before.copy()
        part = recipes.view(after, *regions.positions(chosen, block))
        values = self._field.from_memory(part) if self._is_plain else part
        self._recipe.apply_to_field(values, chosen)
        part[...] = self._field.to_memory(self._field.kept(values))
        if is_replaced or not self._is_plain or after.tobytes() != before.tobytes():
            self._dataset.write(*selection, after, self._memory)
