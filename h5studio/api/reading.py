"""`h5studio.open`."""

from h5studio.conventions.decoded import decoded
from h5studio.core.errors import StrPath
from h5studio.core.source import Source
from h5studio.formats.detect import open_source


def open(path: StrPath) -> Source:
    """Open a file or URL of any supported format for reading. Use it in a `with` statement."""
    source = open_source(path)
    source.decoder = decoded
    return source
