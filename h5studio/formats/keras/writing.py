"""Writing a `.keras` model that differs from another only in its weights."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

from h5studio.core import paths, progress
from h5studio.core.output_values import Alterations
from h5studio.core.source import Source
from h5studio.files.location import FileSpan
from h5studio.files.output import remove_leftovers, temporary_in
from h5studio.files.spans import blaming
from h5studio.formats.keras import KERAS_WEIGHTS
from h5studio.formats.keras.archive import Contents, KerasArchive
from h5studio.formats.writing import Writer
from h5studio.hdf5.clone.altered import check_clone, write_clone


class KerasWriter(Writer):
    needs = "Keras's configuration"
    room = 2

    def can_copy(self, source: Source) -> bool:
        return isinstance(source, KerasArchive)

    def check_copy(self, source: Source, replaced: Sequence[str] = ()) -> None:
        check_clone(source, replaced)

    def copy(self, source: Source, file: Path, alterations: Alterations) -> list[str]:
        weights = temporary_in(file.parent)
        try:
            notes = write_clone(source, weights, alterations)
            progress.begin("Packing the model", weights.stat().st_size)
            _pack(file, source.file, weights)
        finally:
            remove_leftovers([weights])
        return notes

    def name_problem(self, name: str) -> str:
        problem = f"Keras will not load {name}: the ending .keras must be in lower case."
        return "" if name.endswith(".keras") else problem


def _pack(file: Path, like: Path, weights: Path) -> None:
    """Members are stored, not deflated, as Keras stores them."""
    contents = Contents(like)
    with zipfile.ZipFile(file, "w") as archive, blaming(like):
        for name in contents.names:
            # Such a name would steer whoever unpacks the result.
            if name.startswith("/") or ".." in paths.parts(name):
                continue
            span = FileSpan(weights) if name == KERAS_WEIGHTS else contents.open(name)
            entry = zipfile.ZipInfo(name)
            entry.file_size = span.size
            with archive.open(entry, "w") as stream:
                for block in span.blocks():
                    stream.write(block)
                    progress.advance(len(block))
