"""Links of a kind that another program defined, carried over with their private data."""

import ctypes
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_ssize_t, c_void_p
from typing import Any

import h5py
from h5py._objects import phil

from h5studio.core.errors import RefusedError
from h5studio.files import processes
from h5studio.hdf5.clone.objects import NewName

_Traverse = ctypes.CFUNCTYPE(c_int64, c_char_p, c_int64, c_void_p, c_size_t, c_int64, c_int64)
_Query = ctypes.CFUNCTYPE(c_ssize_t, c_char_p, c_void_p, c_size_t, c_void_p, c_size_t)


class _LinkClass(ctypes.Structure):
    _fields_ = (
        ("version", c_int),
        ("kind", c_int),
        ("comment", c_char_p),
        ("create", c_void_p),
        ("move", c_void_p),
        ("copy", c_void_p),
        ("traverse", _Traverse),
        ("delete", c_void_p),
        ("query", _Query),
    )


def copy_foreign_link(source: Any, name: bytes, kind: int, to: NewName) -> None:
    """HDF5 reads and writes such a link only while its kind is registered, so register it."""
    data = b""

    def take(_name: bytes, stored: int, size: int, _buffer: int, _room: int) -> int:
        nonlocal data
        data = ctypes.string_at(stored, size) if size else b""
        return size

    stand_in = _LinkClass(1, kind, b"", traverse=_Traverse(lambda *_: -1), query=_Query(take))
    # h5py wraps none of these calls.
    hdf5 = ctypes.PyDLL(processes.library_behind(h5py.defs.__file__, "hdf5"))
    with phil:
        status = hdf5.H5Lregister(ctypes.byref(stand_in))
        if status >= 0:
            try:
                source.links.get_info(name)
                where, lists = c_int64(to.group.id), (c_int64(to.properties.id), c_int64(0))
                status = hdf5.H5Lcreate_ud(where, to.name, kind, data, c_size_t(len(data)), *lists)
            finally:
                hdf5.H5Lunregister(kind)
    if status < 0:
        raise RefusedError(
            f"this link is of a kind that another program defined (number {kind})",
            advice="Leave it out, or copy the file as a whole",
        )
