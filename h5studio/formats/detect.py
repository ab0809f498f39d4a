"""Telling a file's format by its content, and opening it. Importing this loads no HDF5."""

import os
from pathlib import Path

from h5studio.core.errors import ReadError, StrPath, reason
from h5studio.core.source import Source
from h5studio.files.disk import open_regular
from h5studio.files.journal import recover
from h5studio.formats import table as weights
from h5studio.formats.format import HEAD_BYTES, Format, opener
from h5studio.formats.unsupported import unrecognised
from h5studio.hdf5.reading.superblock import SIGNATURE, find_signature


def _starts_as_hdf5(path: Path, head: bytes) -> bool:
    return head.startswith(SIGNATURE)


def _has_user_block(path: Path, head: bytes) -> bool:
    # A tar archive keeps its first member at byte 512, just where a user block would end.
    if not head or head[257:262] == b"ustar":
        return False
    with open_regular(path) as stream:
        return find_signature(stream) is not None


_open_hdf5 = opener("h5studio.hdf5.reading.source", "Hdf5Source")

# A user block can hold anything, and a zip can hold HDF5 at any offset, so that row comes last.
FORMATS = (
    Format("hdf5", "HDF5", _starts_as_hdf5, _open_hdf5),
    *weights.FORMATS,
    Format("hdf5", "HDF5", _has_user_block, _open_hdf5),
)


def open_source(path: StrPath) -> Source:
    """Open a file, a model's folder or a checkpoint's prefix for reading."""
    return _format_of(Path(path)).open(Path(path))


def identify(path: StrPath) -> str:
    """The key of a file's format, such as `hdf5`. Raises `ReadError` saying what else it is."""
    return _format_of(Path(path)).key


def _format_of(path: Path) -> Format:
    recover(path)
    try:
        head = _head(path) if os.path.isfile(path) else b""
        for row in FORMATS:
            if row.matches(path, head):
                return row
        raise unrecognised(path, _head(path))
    except (OSError, ValueError) as error:
        raise ReadError(
            f"the file cannot be read: {reason(error)}",
            file=path,
            advice="Check its path, its permissions and the disk",
        ) from None


def _head(path: Path) -> bytes:
    with open_regular(path) as stream:
        return stream.read(HEAD_BYTES)
