"""What differs between systems in a user's surroundings: display, shell and private folders."""

import errno
import os
import re
import stat
import sys
from collections.abc import Sequence
from pathlib import Path

from h5studio.core.text import printable

# A file that is double-clicked reaches the program as an event, not as an argument.
FILES_ARRIVE_AS_EVENTS = sys.platform == "darwin"
SHELL_EXPANDS = sys.platform != "win32"
# Windows would write a redirected stream in a code page that lacks most characters.
STREAM_ENCODING = "utf-8" if sys.platform == "win32" else None


def has_display() -> bool:
    if sys.platform in ("win32", "darwin"):
        return True
    return any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))


def cache_folder() -> Path:
    if chosen := os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA"):
        return Path(chosen)
    return Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache")


def private_folder(temporary: str) -> Path | None:
    """A folder that only this user can enter, or None if somebody else got there first."""
    if sys.platform == "win32":
        return Path(temporary)  # inside the user's profile
    base = os.environ.get("XDG_RUNTIME_DIR") or temporary
    folder = Path(base, f"h5studio-{os.getuid()}")
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        state = folder.lstat()
    except OSError:
        return None
    is_private = state.st_uid == os.getuid() and not state.st_mode & 0o077
    return folder if is_private and stat.S_ISDIR(state.st_mode) else None


def socket_address(folder: Path, name: str) -> str:
    return name if sys.platform == "win32" else str(folder / name)


def is_closed_pipe(error: OSError) -> bool:
    """Of an error in writing to a standard stream."""
    return error.errno == errno.EPIPE or (sys.platform == "win32" and error.errno == errno.EINVAL)


def shell_line(words: Sequence[str]) -> str:
    """Quoted for this system's shell."""
    return " ".join(map(quote_for_cmd if sys.platform == "win32" else _quote, words))


def quote_for_cmd(word: str) -> str:
    """It passes through cmd, and then through the C runtime's splitting of the line."""
    if re.fullmatch(r"[\w.:/\\+@-]+", word):
        return word
    # cmd cannot carry a control character, and a pasted one could run part of the line.
    pieces = printable(word).split("%")
    # A doubled quote keeps cmd within quotes. Backslashes count double before any quote.
    pieces = [re.sub(r'(\\+)(?="|$)', r"\1\1", piece).replace('"', '""') for piece in pieces]
    # Variables are expanded even within quotes, but no variable's name begins with one.
    return "%".join(f'"{piece}"' for piece in pieces)


def _quote(word: str) -> str:
    import shlex

    if printable(word) == word:
        return shlex.quote(word)
    # A pasted control character could run part of the line, so spell such names out in bytes.
    plain = (chr(b) if chr(b).isalnum() and b < 128 else f"\\{b:03o}" for b in os.fsencode(word))
    return f"$'{''.join(plain)}'"
