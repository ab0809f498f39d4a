"""A glance at what a zip archive holds, to tell its format."""

from pathlib import Path

from h5studio.core import paths
from h5studio.core.errors import ReadError
from h5studio.files.zip_members import list_members


def zip_names(path: Path, head: bytes) -> list[str]:
    """The base names of the members; of a truncated archive, that of the first."""
    if not head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return []
    try:
        return [paths.name(name) for name in list_members(path)]
    except ReadError:
        return [paths.name(head[30 : 30 + int.from_bytes(head[26:28], "little")].decode("latin-1"))]
