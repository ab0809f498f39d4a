"""Making files open by double-click for the current user, and undoing exactly that."""

import json
import os
import sys
from pathlib import Path
from typing import Any, Protocol

from h5studio.core.errors import ReadError, WriteError, reason
from h5studio.core.text import listed
from h5studio.desktop import macos, windows, xdg
from h5studio.desktop.file_types import FILE_TYPES
from h5studio.files.output import Staging, remove_leftovers

VERSION = 1
Before = dict[str, Any]


class System(Protocol):
    def survey(self) -> Before:
        """How things are before registering, as JSON values."""

    def install(self) -> None: ...

    def remove(self, before: Before) -> None: ...


def register() -> str:
    """Gives a sentence for the user."""
    system, record = _system(), _record_file()
    if record.exists():
        unregister()  # an earlier release may have claimed other types
    try:
        # Written first, so that even an interrupted registration can be undone.
        made = [str(folder) for folder in reversed(record.parents) if not folder.exists()]
        content = {"version": VERSION, "folders": made, "before": system.survey()}
        with Staging() as staging:
            staging.add(record).write_text(json.dumps(content, indent=1), encoding="ascii")
        system.install()
    except OSError as error:
        raise _failure(error) from error
    ours = listed([f".{end}" for kind in FILE_TYPES if kind.is_ours for end in kind.extensions])
    return f'H5 Studio now opens {ours} files, and is under "Open with" for its other formats.'


def unregister() -> str:
    record = _record_file()
    try:
        content = json.loads(record.read_bytes())
        version, folders, before = content["version"], content["folders"], content["before"]
    except FileNotFoundError:
        return "H5 Studio is not registered for this user, so nothing was changed."
    except (OSError, ValueError, KeyError, TypeError) as error:
        advice = 'Delete it, then run "h5studio register" and "h5studio unregister"'
        problem = f"the record of the registration cannot be read ({reason(error)})"
        raise ReadError(problem, file=record, advice=advice) from error
    if version != VERSION:
        raise ReadError("a newer H5 Studio wrote this", file=record, advice="Unregister with that")
    try:
        _system().remove(before)
        remove_leftovers([*map(Path, folders), record])
    except OSError as error:
        raise _failure(error) from error
    return "The launcher, icon and file types of H5 Studio are removed."


def _system() -> System:
    systems: dict[str, System] = {"win32": windows, "darwin": macos}
    return systems.get(sys.platform, xdg)


def _record_file() -> Path:
    folder = os.environ.get("XDG_STATE_HOME") or os.environ.get("LOCALAPPDATA")
    return Path(folder or Path.home() / ".local/state", "h5studio", "registration.json")


def _failure(error: OSError) -> WriteError:
    return WriteError(
        f"the desktop's settings could not be changed ({reason(error)})",
        file=error.filename,
        advice="Check the permissions, then try again",
    )
