"""What the window remembers between runs. The format is in docs/desktop.md."""

import contextlib
import json
import os
from pathlib import Path
from typing import Any, TypeVar

from PySide6.QtCore import QStandardPaths

from h5studio.core.errors import Error
from h5studio.files.urls import locate

VERSION = 1
MOST_RECENT = 12
_LARGEST = 1 << 20
Value = TypeVar("Value")


def settings_file() -> Path:
    location = QStandardPaths.StandardLocation.GenericConfigLocation
    folder = os.environ.get("XDG_CONFIG_HOME") or QStandardPaths.writableLocation(location)
    return Path(folder, "h5studio", "settings.json")


class Settings:
    """Each change rereads the file, so that two windows do not undo each other's."""

    def __init__(self) -> None:
        self._file = settings_file()
        self._values = self._read() or {}

    def get(self, key: str, default: Value) -> Value:
        value = self._values.get(key)
        return value if isinstance(value, type(default)) else default

    def update(self, **values: Any) -> None:
        from h5studio.files.output import temporary_in  # not needed for the first paint

        stored = self._read()
        self._values = {"version": VERSION, **(stored or self._values), **values}
        # Failing to remember the layout is no reason to interrupt anyone.
        with contextlib.suppress(OSError):
            self._file.parent.mkdir(parents=True, exist_ok=True)
            if stored is None:
                self._file.replace(self._file.with_suffix(".damaged.json"))
            temporary = temporary_in(self._file.parent)
            try:
                temporary.write_text(json.dumps(self._values, indent=1), encoding="ascii")
                temporary.replace(self._file)
            finally:
                temporary.unlink(missing_ok=True)

    @property
    def recent(self) -> list[Path]:
        names: list[object] = self.get("recent", [])
        files = []
        for name in names:
            with contextlib.suppress(Error):
                files += [locate(name)] if isinstance(name, str) else []
        return files[:MOST_RECENT]

    def remember(self, *files: Path) -> None:
        self._values = self._read() or self._values
        # A URL's text has no credentials.
        names = dict.fromkeys(map(str, [*files[::-1], *self.recent]))
        self.update(recent=list(names)[:MOST_RECENT])

    def _read(self) -> dict[str, Any] | None:
        """None where there is a file that cannot be understood."""
        try:
            with self._file.open("rb") as stream:
                values = json.loads(stream.read(_LARGEST))
        except OSError:
            return {}
        except (ValueError, RecursionError):
            return None
        return values if isinstance(values, dict) else None
