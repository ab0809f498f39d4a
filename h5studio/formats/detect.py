"""Telling a file's format by its content, and opening it. Importing this loads no HDF5."""

from h5studio.core.errors import CLOSE_IT, ReadError, StrPath, is_in_use, reason
from h5studio.core.source import Source
from h5studio.files.journal import recover
from h5studio.files.location import is_file, read_head
from h5studio.files.unrecognised import HEAD_BYTES, unrecognised
from h5studio.files.urls import Url, locate
from h5studio.formats.table import FORMATS, Format


def open_source(path: StrPath) -> Source:
    """Open a file, a model's folder or a checkpoint's prefix for reading."""
    location = locate(path)
    if isinstance(location, Url):
        from h5studio.files import fetching

        fetching.look_again()
    return format_of(location).module.open_source(location)


def format_of(file: StrPath) -> Format:
    """Raises `ReadError`, saying what else the file is."""
    path = locate(file)
    if not isinstance(path, Url):
        recover(path)
    try:
        head = read_head(path, HEAD_BYTES) if is_file(path) else b""
        for question in ("recognises", "resembles"):
            for row in FORMATS:
                ask = getattr(row.module, question, None)
                if ask and ask(path, head):
                    return row
        raise unrecognised(path, read_head(path, HEAD_BYTES))
    except (OSError, ValueError) as error:
        raise ReadError(
            f"the file cannot be read: {reason(error)}",
            file=path,
            advice=CLOSE_IT if is_in_use(error) else "Check its path, its permissions and the disk",
        ) from None
