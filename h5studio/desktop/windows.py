"""Registration on Windows, by keys under HKEY_CURRENT_USER."""

import contextlib
import ctypes
import importlib
import subprocess
from typing import Any

from h5studio.desktop.file_types import FILE_TYPES, launch_command
from h5studio.files.resources import resource

PROGRAM_ID = "H5Studio.File"
_CLASSES = r"Software\Classes"
_ASSOCIATIONS_CHANGED = 0x08000000


def _registry() -> Any:
    return importlib.import_module("winreg")


def _values() -> list[tuple[str, str, str]]:
    """Key, name and text of each value that we set. An empty name is the key's default."""
    program = rf"{_CLASSES}\{PROGRAM_ID}"
    values = [
        (program, "", "HDF5 file or model weights"),
        (rf"{program}\Application", "ApplicationName", "H5 Studio"),
        (rf"{program}\DefaultIcon", "", str(resource("icons", "h5studio.ico"))),
        (rf"{program}\shell\open\command", "", f'{subprocess.list2cmdline(launch_command())} "%1"'),
    ]
    for kind in FILE_TYPES:
        for extension in kind.extensions:
            values.append((rf"{_CLASSES}\.{extension}\OpenWithProgids", PROGRAM_ID, ""))
            if kind.is_ours:
                values.append((rf"{_CLASSES}\.{extension}", "", PROGRAM_ID))
    return values


def survey() -> dict[str, Any]:
    keys = {key.rsplit("\\", up)[0] for key, _, _ in _values() for up in range(key.count("\\") - 1)}
    return {
        "missing": sorted(key for key in keys if _size(key) is None),
        "values": [[key, name, _get(key, name)] for key, name, _ in _values()],
    }


def install() -> None:
    for key, name, text in _values():
        _set(key, name, text)
    _tell_explorer()


def remove(before: dict[str, Any]) -> None:
    registry = _registry()
    for key, name, earlier in before["values"]:
        current = _get(key, name)
        # A file type that another program has taken since stays with that program.
        if current is None or (current != PROGRAM_ID and PROGRAM_ID not in key + name):
            continue
        if earlier is None:
            with registry.CreateKey(registry.HKEY_CURRENT_USER, key) as handle:
                registry.DeleteValue(handle, name)
        else:
            _set(key, name, earlier)
    for key in reversed(before["missing"]):
        if _size(key) == 0:
            registry.DeleteKey(registry.HKEY_CURRENT_USER, key)
    _tell_explorer()


def _get(key: str, name: str) -> str | None:
    registry = _registry()
    try:
        with registry.OpenKey(registry.HKEY_CURRENT_USER, key) as handle:
            return str(registry.QueryValueEx(handle, name)[0] or "")
    except FileNotFoundError:
        return None


def _set(key: str, name: str, text: str) -> None:
    registry = _registry()
    with registry.CreateKey(registry.HKEY_CURRENT_USER, key) as handle:
        registry.SetValueEx(handle, name, 0, registry.REG_SZ, text)


def _size(key: str) -> int | None:
    """How many keys and values a key holds, if it exists."""
    registry = _registry()
    try:
        with registry.OpenKey(registry.HKEY_CURRENT_USER, key) as handle:
            return int(sum(registry.QueryInfoKey(handle)[:2]))
    except FileNotFoundError:
        return None


def _tell_explorer() -> None:
    with contextlib.suppress(KeyError):
        vars(ctypes)["windll"].shell32.SHChangeNotify(_ASSOCIATIONS_CHANGED, 0, None, None)
