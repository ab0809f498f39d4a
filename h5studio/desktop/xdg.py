"""Registration on Linux and other freedesktop.org systems."""

import os
import re
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from h5studio.core.text import decode, encode
from h5studio.desktop.file_types import FILE_TYPES, HDF5_TYPE, launch_command
from h5studio.desktop.programs import run_if_present
from h5studio.files.output import Staging, remove_leftovers
from h5studio.files.resources import resource

ENTRY = "h5studio.desktop"
_DEFAULTS = "[Default Applications]"


def _data() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")


def _choices() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "mimeapps.list")


def shared_files(command: str = "h5studio") -> dict[str, bytes]:
    """What goes into a `share` folder, the user's or the system's."""
    entry = resource("desktop", ENTRY).read_text(encoding="utf-8")
    entry = entry.replace("Exec=h5studio", f"Exec={command}")
    types = "".join(f"{kind.mime_type};" for kind in FILE_TYPES if kind.mime_type)
    return {
        f"applications/{ENTRY}": encode(f"{entry}MimeType={types}\n"),
        "mime/packages/h5studio.xml": _mime_package(),
        "icons/hicolor/scalable/apps/h5studio.svg": resource("icons", "h5studio.svg").read_bytes(),
    }


def _mime_package() -> bytes:
    root = Element("mime-info", xmlns="http://www.freedesktop.org/standards/shared-mime-info")
    for kind in (kind for kind in FILE_TYPES if kind.mime_type):
        element = SubElement(root, "mime-type", type=kind.mime_type)
        SubElement(element, "comment").text = kind.title
        # The usual weight is 50. Ours win over that, and the others give way to any that exists.
        weight = "60" if kind.is_ours else "40"
        for end in kind.extensions:
            SubElement(element, "glob", pattern=f"*.{end}", weight=weight)
        if kind is HDF5_TYPE:
            # So that the programs for x-hdf stay under "Open with".
            SubElement(element, "sub-class-of", type="application/x-hdf")
        elif kind.is_ours:
            SubElement(element, "icon", name="h5studio")
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True))


def _files() -> dict[Path, bytes]:
    command = " ".join(map(_quoted, launch_command()))
    return {_data() / place: content for place, content in shared_files(command).items()}


def _quoted(word: str) -> str:
    """Quoted for the Exec key, and then escaped as any value of a desktop entry is."""
    if re.search(r"[^\w/.+=:,@%-]", word):
        word = '"' + re.sub(r'(["`$\\])', r"\\\1", word) + '"'
    return word.replace("\\", "\\\\").replace("\n", "\\n").replace("%", "%%")


def survey() -> dict[str, Any]:
    folders = {folder for file in [*_files(), _choices()] for folder in file.parents}
    return {
        "missing": sorted(str(folder) for folder in folders if not folder.exists()),
        "choices": _read_choices(),
        "mime": sorted(str(path) for path in (_data() / "mime").rglob("*")),
        "had_cache": (_data() / "applications/mimeinfo.cache").exists(),
    }


def install() -> None:
    with Staging(force=True) as staging:
        for file, content in _files().items():
            staging.add(file).write_bytes(content)
        staging.add(_choices()).write_bytes(encode(_with_us_first(_read_choices() or "")))
    _refresh_caches()


def remove(before: dict[str, Any]) -> None:
    for file in _files():
        file.unlink(missing_ok=True)
    if (current := _read_choices()) is not None:
        # Compared without our entries, as an earlier release made other ones.
        is_untouched = _without_us(current) == _without_us(_with_us_first(before["choices"] or ""))
        restored = before["choices"] if is_untouched else _without_us(current)
        if restored is None:
            _choices().unlink()
        else:
            with Staging(force=True) as staging:
                staging.add(_choices()).write_bytes(encode(restored))
    _refresh_caches()
    mime, applications = _data() / "mime", _data() / "applications"
    leftovers = set(map(Path, before["missing"]))
    if not any(mime.glob("packages/*")):
        leftovers |= set(mime.rglob("*")) - set(map(Path, before["mime"]))
    if not before["had_cache"] and not any(applications.rglob("*.desktop")):
        leftovers.add(applications / "mimeinfo.cache")
    remove_leftovers(sorted(leftovers))


def _refresh_caches() -> None:
    run_if_present("update-mime-database", _data() / "mime")
    run_if_present("update-desktop-database", _data() / "applications")


def _read_choices() -> str | None:
    return decode(_choices().read_bytes()) if _choices().exists() else None


def _with_us_first(choices: str) -> str:
    """Each default is a list, so the earlier choice stays behind ours and returns when we go."""
    lines = _without_us(choices).splitlines()
    stripped = [line.strip() for line in lines]
    if _DEFAULTS not in stripped:
        lines.append(_DEFAULTS)
        stripped.append(_DEFAULTS)
    start = stripped.index(_DEFAULTS) + 1
    end = next((at for at in range(start, len(lines)) if stripped[at].startswith("[")), len(lines))
    section = lines[start:end]
    for mime in (kind.mime_type for kind in FILE_TYPES if kind.is_ours):
        keys = [line.partition("=")[0].strip() for line in section]
        if mime in keys:
            at = keys.index(mime)
            section[at] = f"{mime}={ENTRY};{section[at].partition('=')[2].strip()}"
        else:
            section.insert(0, f"{mime}={ENTRY};")
    return "\n".join([*lines[:start], *section, *lines[end:], ""])


def _without_us(choices: str) -> str:
    kept = []
    for line in choices.splitlines(keepends=True):
        shorter = re.sub(rf"(?<=[=;])\s*{re.escape(ENTRY)}(;|(?=\s*$))", "", line)
        if shorter == line or shorter.partition("=")[2].strip():
            kept.append(shorter)
    return "".join(kept)
