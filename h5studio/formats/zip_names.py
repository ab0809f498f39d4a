"""A glance at what a zip archive holds, to tell its format."""

import re
import struct
import zipfile
from pathlib import Path

from h5studio.files.location import FileSpan


def zip_names(path: Path, head: bytes) -> list[str]:
    """The base names of the members; of a truncated archive, that of the first."""
    if not head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return []
    try:
        with zipfile.ZipFile(FileSpan(path).stream()) as archive:
            names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError, struct.error):
        names = [head[30 : 30 + int.from_bytes(head[26:28], "little")].decode("latin-1")]
    return [re.split(r"[/\\]", name)[-1] for name in names]
