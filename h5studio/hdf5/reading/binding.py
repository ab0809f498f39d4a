"""Calling HDF5 through h5py's own table of C wrappers.

That reaches the library that h5py loaded on every system, and fails as any h5py call does.
"""

import ctypes
from collections.abc import Callable
from ctypes import c_char_p, c_void_p
from typing import Any

import h5py.defs
from h5py._objects import phil

ID = ctypes.c_int64
_capsule_name = ctypes.PYFUNCTYPE(c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def bind(name: str, result: Any, *arguments: Any) -> Callable[..., int]:
    capsule = h5py.defs.__pyx_capi__[name]
    signature = _capsule_name(capsule)
    if signature.count(b",") != len(arguments) - 1:
        raise ImportError(f"this h5py's {name} is {signature!r}; install h5py 3.16")
    pointer = _capsule_pointer(capsule, signature)
    function = ctypes.PYFUNCTYPE(result, *arguments)(pointer)

    def call(*values: Any) -> int:
        with phil:
            answer: int = function(*values)
        return answer

    return call
