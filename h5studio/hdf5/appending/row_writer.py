"""Writing rows to the end of one dataset, whole chunks at a time."""

import math
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from h5studio.core import regions
from h5studio.core.attribute_names import COLUMNS, TYPE_MARK
from h5studio.core.numpy_types import is_extra
from h5studio.core.text import encode
from h5studio.hdf5.amending import amend, set_count
from h5studio.hdf5.appending.target import Target, place_for
from h5studio.hdf5.clone.value_copy import spaces
from h5studio.hdf5.editing import new_room
from h5studio.hdf5.editing import stored_values as stored
from h5studio.hdf5.reading.filters import announce_filtering
from h5studio.hdf5.repacking.compressions import filters_for
from h5studio.hdf5.repacking.options import Compression
from h5studio.hdf5.transactions.transaction import Transaction

_LEAST_BUFFER_BYTES = 1 << 20
_MOST_BUFFER_BYTES = 256 << 20
_MOST_CHUNKS = 1024  # HDF5 spends kilobytes on each chunk that one write touches
_OBJECT_ROWS = 256  # the size of variable-length rows is not known ahead


class RowWriter:
    """The buffer holds the rows from `_written` up to `count`, in the dataset's own axis order."""

    def __init__(
        self, transaction: Transaction, target: Target, compression: Compression | None = None
    ) -> None:
        self.target = target
        self.count = self._written = target.count
        self._transaction = transaction
        if target.is_new:
            _create(transaction, target, compression or Compression("none"))
        self._file = transaction.file
        self._found = new_room.open_dataset(transaction, target.path)
        announce_filtering(self._found.id)
        stored_type = stored.type_of(self._found)
        reading, self._memory_type = stored_type.reading, stored_type.writing
        self._bits = np.dtype(f"u{target.dtype.itemsize}") if is_extra(target.dtype) else None
        self._capacity = _capacity(target)
        self._buffer = np.zeros(self._shape(self._capacity), reading.dtype)
        self._rows = np.moveaxis(self._buffer, target.axis, 0)

    def add(self, rows: NDArray[Any]) -> None:
        """Take rows that `Target.rows` has given."""
        if self._bits is not None:
            rows = rows.view(self._bits)
        while len(rows):
            # The first write may be short, so that all later ones start on a chunk's edge.
            room = self._capacity - self.count % self._capacity
            taken, rows = rows[:room], rows[room:]
            held = self.count - self._written
            self._rows[held : held + len(taken)] = taken
            self.count += len(taken)
            if len(taken) == room:
                with self._transaction.uninterrupted():
                    self._write()

    def rewind(self, count: int) -> None:
        """Forget the rows from `count` on."""
        self.count = count
        self._written = min(self._written, count)

    def settle(self) -> None:
        """Make the dataset say exactly which rows it has, ready for a commit."""
        self._write()
        dataset, target = self._dataset(), self.target
        length = max(self.count, target.shape[target.axis])
        if dataset.shape[target.axis] != length:
            dataset.id.set_extent(self._shape(length))
        if target.counter:
            set_count(dataset, target.counter, self.count)
        for afterwards in target.afterwards:
            amend(self._transaction.file, afterwards(self.count))

    def _write(self) -> None:
        held, axis = self.count - self._written, self.target.axis
        if not held:
            return
        dataset = self._dataset()
        if not self.target.chunks:
            new_room.clear_if_unwritten(self._transaction, dataset.id)
        if dataset.shape[axis] < self.count:
            dataset.id.set_extent(self._shape(self.count))
        region = [*regions.whole(self.target.shape)]
        region[axis] = range(self._written, self.count)
        values = np.ascontiguousarray(np.moveaxis(self._rows[:held], 0, axis))
        dataset.id.write(*spaces(dataset.id, tuple(region)), values, self._memory_type)
        self._transaction.check()
        self._written = self.count

    def _shape(self, rows: int) -> tuple[int, ...]:
        shape, axis = self.target.shape, self.target.axis
        return (*shape[:axis], rows, *shape[axis + 1 :])

    def _dataset(self) -> h5py.Dataset:
        if self._file is not self._transaction.file:  # a commit reopens some files
            self._file = self._transaction.file
            self._found = new_room.open_dataset(self._transaction, self.target.path)
        return self._found


def _capacity(target: Target) -> int:
    if target.dtype.hasobject:
        return _OBJECT_ROWS
    chunk_rows = target.chunks[target.axis] if target.chunks else 1
    wanted = _LEAST_BUFFER_BYTES
    if target.chunks:
        wanted = min(wanted, _MOST_CHUNKS * math.prod(target.chunks) * target.dtype.itemsize)
    rows = max(1, wanted // (chunk_rows * target.row_bytes)) * chunk_rows
    return max(1, min(rows, _MOST_BUFFER_BYTES // target.row_bytes))


def _create(transaction: Transaction, target: Target, compression: Compression) -> None:
    group, rest = place_for(transaction, target.path)
    is_opaque = is_extra(target.dtype)
    dtype = np.dtype(f"V{target.dtype.itemsize}") if is_opaque else target.dtype
    dataset = group.create_dataset(
        rest if rest.isprintable() else encode(rest),
        target.shape,
        dtype,
        maxshape=target.maxshape,
        chunks=target.chunks,
        **filters_for(compression, dtype),
    )
    if is_opaque:
        dataset.attrs[TYPE_MARK] = target.type.name
    if target.columns:
        dataset.attrs[COLUMNS] = np.array([*map(encode, target.columns)], h5py.string_dtype())
