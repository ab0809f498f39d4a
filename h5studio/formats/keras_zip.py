"""Writing a `.keras` model that differs from another only in its weights."""

import zipfile
from pathlib import Path

from h5studio.core import paths, progress
from h5studio.files.output import Stamp
from h5studio.files.spans import FileSpan
from h5studio.formats.keras_archive import Contents
from h5studio.formats.table import KERAS_WEIGHTS
from h5studio.formats.tensor_tree import blaming


def write_keras(file: Path, like: Path, weights: Path) -> None:
    """Members are stored, not deflated, as Keras stores them."""
    contents = Contents(like)
    with zipfile.ZipFile(file, "w") as archive, blaming(like):
        for name in contents.names:
            # Such a name would steer whoever unpacks the result.
            if name.startswith("/") or ".." in paths.parts(name):
                continue
            span = FileSpan(Stamp.of(weights)) if name == KERAS_WEIGHTS else contents.open(name)
            entry = zipfile.ZipInfo(name)
            entry.file_size = span.size
            with archive.open(entry, "w") as stream:
                for block in span.blocks():
                    stream.write(block)
                    progress.advance(len(block))
