"""A `.keras` model: a zip, or a folder, of HDF5 weights and JSON."""

from pathlib import Path

from h5studio.core.source import Source
from h5studio.files.location import is_file
from h5studio.formats.writing import Writer
from h5studio.formats.zip_names import zip_names

KERAS_WEIGHTS = "model.weights.h5"


def recognises(path: Path, head: bytes) -> bool:
    if not head:
        return is_file(path / KERAS_WEIGHTS)
    names = zip_names(path, head)
    if names == ["metadata.json"]:  # which Keras writes first, so the rest has been cut off
        return True
    return not {KERAS_WEIGHTS, "model.weights.npz"}.isdisjoint(names) or (
        "config.json" in names and path.suffix.lower() == ".keras"
    )


def open_source(path: Path) -> Source:
    from h5studio.formats.keras.archive import KerasArchive

    return KerasArchive(path)


def writer() -> Writer:
    from h5studio.formats.keras.writing import KerasWriter

    return KerasWriter()
