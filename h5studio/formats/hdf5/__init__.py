"""HDF5, as a row of the table. The package `h5studio.hdf5` does the work."""

from pathlib import Path
from typing import TYPE_CHECKING

from h5studio.core.source import Source
from h5studio.files.location import OpenSpan
from h5studio.hdf5.reading.superblock import SIGNATURE, find_signature

if TYPE_CHECKING:
    from h5studio.formats.writing import Writer


def recognises(path: Path, head: bytes) -> bool:
    return head.startswith(SIGNATURE)


def resembles(path: Path, head: bytes) -> bool:
    """A user block can hold anything, and a zip can hold HDF5 at any offset."""
    # A tar archive keeps its first member at byte 512, just where a user block would end.
    if not head or head[257:262] == b"ustar":
        return False
    with OpenSpan(path) as span:
        return find_signature(span) is not None


def open_source(path: Path) -> Source:
    from h5studio.hdf5.reading.source import Hdf5Source

    return Hdf5Source(path)


def writer() -> "Writer":
    from h5studio.formats.hdf5.writing import Hdf5Writer

    return Hdf5Writer()
