"""What differs between systems in starting, watching and ending a process."""

import contextlib
import mmap
import os
import signal
import subprocess
import sys
from collections.abc import Callable

# Elsewhere every process counts as running, even while it waits.
SHOWS_WHO_WAITS = sys.platform == "linux"
_PR_SET_PDEATHSIG = 1


def python_to_start(environment: dict[str, str]) -> str:
    """The program that is this Python. What it needs is added to `environment`."""
    if sys.platform == "win32" and sys.prefix != sys.base_prefix:
        # A virtual environment's python.exe only starts the real one, which is the one to watch.
        environment["__PYVENV_LAUNCHER__"] = sys.executable
        return getattr(sys, "_base_executable", sys.executable)
    return sys.executable


def start_flags(*, background: bool) -> int:
    if sys.platform != "win32":
        return 0
    # A hidden console is one more process, and under Wine it can keep a dead child's pipes open.
    return subprocess.DETACHED_PROCESS | subprocess.BELOW_NORMAL_PRIORITY_CLASS * background


def adopt(pid: int, *, background: bool) -> None:
    """What a parent does for a child that has just started."""
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            from h5studio.files import win32

            win32.end_with_this_process(pid)
        elif background:
            os.setpriority(os.PRIO_PROCESS, pid, os.nice(0) + 5)


def widen_pipe(descriptor: int) -> None:
    """Fewer, larger reads mean fewer waits for the interpreter lock in a busy window."""
    if sys.platform == "linux":
        import fcntl

        with contextlib.suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, 1 << 20)


def die_with_parent() -> None:
    """Only the kernel can end a process that hangs in HDF5. On Windows, `adopt` asks it to."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def is_parent_alive(parent: int) -> bool:
    if sys.platform == "win32":
        import psutil

        return bool(psutil.pid_exists(parent))
    return os.getppid() == parent


def was_ended_from_outside(status: int) -> bool:
    """By a signal that is no crash, or on Windows in one of the ways to end a task."""
    if sys.platform == "win32":
        return status in (1, 15, 0xFFFFFFFF, 0xC000013A, 0xC0000017)
    crashes = {"SIGSEGV", "SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGTRAP"}
    return -status in signal.valid_signals() - {signal.Signals[name] for name in crashes}


def after_fork(action: Callable[[], object]) -> None:
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=action)


def library_behind(module_file: str, name: str) -> str:
    """What ctypes must load to reach a library. A module that uses it does, except on Windows."""
    return f"{name}.dll" if sys.platform == "win32" else module_file


def new_shared_memory(size: int) -> str:
    """Its key. Where that is a number, it is a descriptor that a child must inherit."""
    if sys.platform == "win32":
        return f"h5studio-{os.urandom(16).hex()}"
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("h5studio")
    else:
        import tempfile

        with tempfile.TemporaryFile() as unnamed:
            descriptor = os.dup(unnamed.fileno())
    os.ftruncate(descriptor, size)
    return str(descriptor)


def shared_memory(key: str, size: int) -> mmap.mmap:
    if sys.platform == "win32":
        return mmap.mmap(-1, size, tagname=key)
    return mmap.mmap(int(key), size)


def allow_open_files(count: int) -> bool:
    """Raise this process's limit so that `count` more files can be open, if the system lets it."""
    if sys.platform != "win32":
        import resource

        import psutil

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < (needed := psutil.Process().num_fds() + count + 128):
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))
            return bool(resource.getrlimit(resource.RLIMIT_NOFILE)[0] >= needed)
    return True
