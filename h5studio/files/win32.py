"""The calls of Windows that Python does not offer. Import it only there."""

import ctypes
import functools
import msvcrt
import os
import sys
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR, LPVOID
from pathlib import Path
from typing import Any

from h5studio.core.errors import LOCK_VIOLATION, is_in_use

assert sys.platform == "win32"  # for mypy

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_INVALID_HANDLE = HANDLE(-1).value
_GENERIC_READ, _GENERIC_WRITE, _SHARE_ALL = 0x80000000, 0x40000000, 7
_CREATE_NEW, _OPEN_EXISTING = 1, 3
_FAIL_IMMEDIATELY, _EXCLUSIVE = 1, 2
# HDF5 locks every offset, which here also stops all reading. One byte that no file reaches
# clashes with its lock just as well, and lets a file be viewed while we write it.
_LOCKED_BYTE = 1 << 62
_SET_QUOTA_AND_TERMINATE = 0x0101
_EXTENDED_LIMITS, _KILL_ON_JOB_CLOSE = 9, 0x2000


class _Overlapped(ctypes.Structure):
    _fields_ = (("internal", LPVOID * 2), ("offset", ctypes.c_uint64), ("event", HANDLE))


class _JobLimits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION of a 64-bit process."""

    _fields_ = (("times", ctypes.c_int64 * 2), ("flags", DWORD), ("rest", DWORD * 31))


def _bind(name: str, result: Any, *arguments: Any) -> Any:
    def check(answer: int | None, *_: object) -> int:
        if not answer or answer == _INVALID_HANDLE:
            raise ctypes.WinError(ctypes.get_last_error())
        return answer

    function = getattr(_kernel, name)
    function.restype, function.argtypes, function.errcheck = result, arguments, check
    return function


_create_file = _bind("CreateFileW", HANDLE, LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE)
_close = _bind("CloseHandle", BOOL, HANDLE)
_lock = _bind("LockFileEx", BOOL, HANDLE, DWORD, DWORD, DWORD, DWORD, LPVOID)
_unlock = _bind("UnlockFileEx", BOOL, HANDLE, DWORD, DWORD, DWORD, LPVOID)
_open_process = _bind("OpenProcess", HANDLE, DWORD, BOOL, DWORD)
_create_job = _bind("CreateJobObjectW", HANDLE, LPVOID, LPCWSTR)
_set_job = _bind("SetInformationJobObject", BOOL, HANDLE, ctypes.c_int, LPVOID, DWORD)
_assign = _bind("AssignProcessToJobObject", BOOL, HANDLE, HANDLE)


def open_file(path: Path, flags: int) -> int:
    """As `os.open`, but others may rename or delete the file, and a failure keeps its cause."""
    access = _GENERIC_READ | (_GENERIC_WRITE if flags & os.O_RDWR else 0)
    how = _CREATE_NEW if flags & os.O_CREAT else _OPEN_EXISTING
    try:
        handle = _create_file(os.fspath(path), access, _SHARE_ALL, None, how, 0, None)
    except OSError as error:
        error.filename = os.fspath(path)
        raise
    return msvcrt.open_osfhandle(handle, os.O_NOINHERIT)


def is_open_anywhere(path: Path) -> bool:
    try:
        _close(_create_file(os.fspath(path), _GENERIC_READ, 0, None, _OPEN_EXISTING, 0, None))
    except OSError as error:
        return is_in_use(error)
    return False


def lock(descriptor: int, *, exclusive: bool) -> None:
    flags = _FAIL_IMMEDIATELY | (_EXCLUSIVE if exclusive else 0)
    place = _Overlapped(offset=_LOCKED_BYTE)
    try:
        _lock(msvcrt.get_osfhandle(descriptor), flags, 0, 1, 0, ctypes.byref(place))
    except OSError as error:
        if error.winerror == LOCK_VIOLATION:
            raise BlockingIOError from None
        raise


def unlock(descriptor: int) -> None:
    place = _Overlapped(offset=_LOCKED_BYTE)
    _unlock(msvcrt.get_osfhandle(descriptor), 0, 1, 0, ctypes.byref(place))


@functools.cache
def _job() -> int:
    """Never closed by us. Windows closes it when this process ends, however that happens."""
    job: int = _create_job(None, None)
    limits = _JobLimits(flags=_KILL_ON_JOB_CLOSE)
    _set_job(job, _EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits))
    return job


def end_with_this_process(pid: int) -> None:
    process = _open_process(_SET_QUOTA_AND_TERMINATE, False, pid)
    try:
        _assign(_job(), process)
    finally:
        _close(process)
