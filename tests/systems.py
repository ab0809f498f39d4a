"""Marks for tests that need what only some systems have."""

import ctypes
import shlex
import sys

import pytest

WINDOWS = sys.platform == "win32"
WINE = WINDOWS and hasattr(ctypes.CDLL("ntdll"), "wine_get_version")


def only_on_windows(reason):
    return pytest.mark.skipif(not WINDOWS, reason=reason)


def not_on_windows(reason):
    return pytest.mark.skipif(WINDOWS, reason=reason)


def not_under_wine(reason):
    return pytest.mark.skipif(WINE, reason=reason)


# Markup that a file's name can hold here.
MARKUP = "&lt;b&gt;" if WINDOWS else "<b>"
needs_symlinks = not_on_windows("Wine makes no symbolic links, and Windows only with a privilege")
needs_limits = not_on_windows("needs a limit on the size or number of files")
needs_replacing = not_on_windows("Windows cannot replace a file that is open")
needs_watchdog = not_under_wine("a hang is told by processor time, which Wine does not report")
needs_fifos = not_on_windows("Windows has no pipes in folders")


def shell_words(line):
    """A command without `%` or `"` in its words, as this system's shell would split it."""
    return (
        [word.strip('"') for word in shlex.split(line, posix=False)]
        if WINDOWS
        else shlex.split(line)
    )
