"""HDF5 calls that h5py does not offer, or offers only with a conversion to Python objects."""

import ctypes
from collections.abc import Callable
from ctypes import c_char_p, c_int, c_size_t, c_ssize_t, c_uint, c_uint64, c_void_p
from typing import Any

import h5py

from h5studio.hdf5.reading.binding import ID, bind

create_attribute = bind("H5Acreate", ID, ID, c_char_p, ID, ID, ID, ID)
read_attribute = bind("H5Aread", c_int, ID, ID, c_void_p)
write_attribute = bind("H5Awrite", c_int, ID, ID, c_void_p)
read_dataset = bind("H5Dread", c_int, ID, ID, ID, ID, ID, c_void_p)
write_dataset = bind("H5Dwrite", c_int, ID, ID, ID, ID, ID, c_void_p)
reclaim = bind("H5Dvlen_reclaim", c_int, ID, ID, ID, c_void_p)
get_fill_value = bind("H5Pget_fill_value", c_int, ID, ID, c_void_p)
set_fill_value = bind("H5Pset_fill_value", c_int, ID, ID, c_void_p)
create_reference = bind("H5Rcreate", c_int, c_void_p, ID, c_char_p, c_int, ID)
get_region = bind("H5Rget_region", ID, ID, c_int, c_void_p)
dereference = bind("H5Rdereference", ID, ID, ID, c_int, c_void_p)
_get_referenced_name = bind("H5Rget_name", c_ssize_t, ID, c_int, c_void_p, c_void_p, c_size_t)
_open_by_address = bind("H5Oopen_by_addr", ID, ID, c_uint64)
_get_comment = bind("H5Oget_comment", c_ssize_t, ID, c_void_p, c_size_t)
_get_filter = bind(
    "H5Pget_filter", c_int, ID, c_uint, c_void_p, c_void_p, c_void_p, c_size_t, c_void_p, c_void_p
)

# What h5py raises for a failure inside HDF5.
FAILURES = (OSError, KeyError, RuntimeError, TypeError, ValueError, NotImplementedError)

# A filter's number, flags and parameters.
Filter = tuple[int, int, tuple[int, ...]]


def open_at(file_id: Any, address: int) -> Any:
    return h5py.h5i.wrap_identifier(_open_by_address(file_id.id, address))


def path_at(file_id: Any, address: int) -> bytes:
    """A path of the object at `address`, found by searching the file. Empty if it has none."""
    where = (file_id.id, h5py.h5r.OBJECT, ctypes.byref(c_uint64(address)))
    try:
        return _text(lambda buffer, size: _get_referenced_name(*where, buffer, size))
    except FAILURES:
        return b""


def comment_of(item: Any) -> bytes:
    return _text(lambda buffer, size: _get_comment(item.id, buffer, size))


def _text(fetch: Callable[[Any, int], int]) -> bytes:
    length = fetch(None, 0)
    if length <= 0:
        return b""
    buffer = ctypes.create_string_buffer(length + 1)
    fetch(buffer, length + 1)
    return buffer.value


def filters_of(properties: Any) -> tuple[Filter, ...]:
    """A dataset's pipeline. h5py's own call stops at 16 parameters, and scale-offset has 20."""
    pipeline = []
    for index in range(properties.get_nfilters()):
        flags, count, values = c_uint(), c_size_t(256), (c_uint * 256)()
        number = _get_filter(
            properties.id, index, ctypes.byref(flags), ctypes.byref(count), values, 0, None, None
        )
        pipeline.append((number, flags.value, tuple(values[: count.value])))
    return tuple(pipeline)
