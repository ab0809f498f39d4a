"""How much memory values of variable length will take, learnt without reading them.

A dataset stores each such value as a descriptor: its length, then its place in the file's heap.
HDF5 hands descriptors out unchanged once it is told that they convert to bit fields by doing
nothing, and so this works for every layout and filter.
"""

import atexit
import ctypes
import math
from collections.abc import Iterable, Iterator
from ctypes import c_char_p, c_int, c_uint64, c_void_p
from functools import cache, partial
from typing import Any

import numpy as np
from h5py import h5i, h5s, h5t
from numpy.typing import NDArray

from h5studio.core import progress, regions
from h5studio.core.regions import Region
from h5studio.hdf5.reading import external_values
from h5studio.hdf5.reading.binding import ID, bind

_SOFT = 1  # a conversion between whole classes of types
# `int()` is 0, for success. Unlike a Python function, it cannot swallow a Ctrl+C.
_DO_NOTHING = ctypes.CFUNCTYPE(c_int)(int)
_read = bind("H5Dread", c_int, ID, ID, ID, ID, ID, c_void_p)  # h5py's own would fetch the values
_measure = bind("H5Dvlen_get_buf_size", c_int, ID, ID, ID, c_void_p)


def fitting(dataset: Any, blocks: Iterable[Region]) -> Iterator[Region]:
    """As `Source.fitting`, for a dataset that is open already."""
    return regions.fitting(blocks, partial(sizes, dataset))


def sizes(dataset: Any, region: Region) -> NDArray[np.int64] | None:
    """The bytes behind each element of a region; None if the type has no variable lengths."""
    stored, shape = dataset.get_type(), regions.shape_of(region)
    if stored.get_class() in (h5t.INTEGER, h5t.FLOAT) or 0 in shape:
        return None
    width = 8 + h5i.get_file_id(dataset).get_create_plist().get_sizes()[0]
    memory, units = _descriptors(stored, width)
    if not units:
        return None
    progress.advance(0)
    _allow_descriptors()
    found = np.zeros((*shape, len(units)), {"names": ["n"], "formats": ["<u4"], "itemsize": width})
    wanted, space = h5s.create_simple(shape or (1,)), _space(dataset, region)
    _read(dataset.id, memory.id, wanted.id, space.id, 0, found.ctypes.data)
    lengths = found["n"].astype(np.int64)
    total = np.asarray(lengths @ units + len(units) * regions.OBJECT_BYTES // 2)
    if 0 in units:  # the inner lengths lie in the heap, so HDF5 must visit each value
        size = c_uint64()
        for index in np.argwhere(lengths.any(axis=-1)).tolist():
            cell = tuple(axis[at : at + 1] for axis, at in zip(region, index, strict=True))
            space = _space(dataset, cell)
            _measure(dataset.id, stored.id, space.id, ctypes.byref(size))
            total[tuple(index)] += size.value + lengths[tuple(index)].sum() * regions.OBJECT_BYTES
            progress.advance(0)
    return total


def _space(dataset: Any, region: Region) -> Any:
    space = dataset.get_space()
    if region:
        external_values.select(space, region)
    return space


def _descriptors(stored: Any, width: int) -> tuple[Any, list[int]]:
    """A type of only the descriptors in `stored`, and the size of what each counts; 0 if nested."""
    kind = stored.get_class()
    if kind == h5t.VLEN or (kind == h5t.STRING and stored.is_variable_str()):
        bits = h5t.STD_B8LE.copy()
        bits.set_size(width)
        if kind == h5t.STRING:
            return bits, [1]
        item = stored.get_super()
        return bits, [0 if _descriptors(item, width)[1] else item.get_size()]
    if kind == h5t.ARRAY:
        item, units = _descriptors(stored.get_super(), width)
        edges = stored.get_array_dims()
        return units and h5t.array_create(item, edges), units * math.prod(edges)
    record, units = h5t.create(h5t.COMPOUND, width), []
    for index in range(stored.get_nmembers() if kind == h5t.COMPOUND else 0):
        member, more = _descriptors(stored.get_member_type(index), width)
        if more:
            record.set_size(width * (len(units) + len(more)))
            record.insert(stored.get_member_name(index), width * len(units), member)
            units += more
    return record, units


@cache
def _allow_descriptors() -> None:
    signature = (c_int, c_int, c_char_p, ID, ID, c_void_p)
    ragged, name = h5t.vlen_create(h5t.STD_U8LE), b"descriptors"
    bind("H5Tregister", *signature)(_SOFT, name, ragged.id, h5t.STD_B8LE.id, _DO_NOTHING)
    # HDF5 would call it as it shuts down, when Python is gone.
    atexit.register(bind("H5Tunregister", *signature), _SOFT, name, -1, -1, _DO_NOTHING)
