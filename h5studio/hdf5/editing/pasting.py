"""Another HDF5 file, whose objects are to be copied into the one being edited."""

from pathlib import Path

from h5studio.core import paths
from h5studio.core.errors import RefusedError
from h5studio.core.records import Trait
from h5studio.core.source import Source
from h5studio.files.location import OpenSpan
from h5studio.hdf5.clone import needed_by
from h5studio.hdf5.reading.source import Hdf5Source


class _PasteSource(Hdf5Source):
    """HDF5 shares one cache among all who open a file by name. If this did, it would keep the
    old state alive for those who open the file again after it has changed."""

    def __init__(self, file: Path) -> None:
        self._span = OpenSpan(file)
        super().__init__(file, self._span)

    def close(self) -> None:
        super().close()
        self._span.close()


def for_pasting(source: Source) -> Source:
    """A plain HDF5 file is opened anew. From any other, only values can be imported."""
    if Trait.NATIVE not in source.info().traits:
        return source
    source.close()
    return _PasteSource(source.file)


def left_behind(source: Source, path: str) -> list[str]:
    """Warnings about what the object needs and a copy of it will lack."""
    assert isinstance(source, Hdf5Source)
    warnings = []
    for needed, why in needed_by(source.h5, [path]).items():
        role, _, holder = why.partition(" /")
        if "virtual" in role:
            raise RefusedError(
                f"{needed} is {why}, and would be left behind",
                file=source.file,
                advice="Copy a group that holds both",
            )
        if "named type" not in role and paths.is_within(f"/{holder}", path):
            warnings.append(f"{needed} is {why}, but is not copied: that will lead nowhere.")
    return warnings
