"""A new file with only some objects of another."""

from collections.abc import Sequence
from pathlib import Path

from h5studio.core import paths
from h5studio.core.amendments import Amendments
from h5studio.core.source import Original
from h5studio.hdf5.amending import amend
from h5studio.hdf5.clone import Clone, create_file, needed_by


def needed_with(original: Original, chosen: Sequence[str]) -> dict[str, str]:
    with original.open() as source:
        return {} if paths.ROOT in chosen else needed_by(source, chosen)


def write_objects(
    original: Original, file: Path, chosen: Sequence[str], amendments: Amendments
) -> list[str]:
    """Each keeps its path, and the root its attributes. Gives notes for users."""
    with original.open() as source, create_file(file, like=source) as destination:
        clone = Clone(destination)
        clone.copy_attributes(source)
        for path in chosen:
            clone.copy(source, path)
        notes = clone.finish()
        amend(destination, amendments)
        return notes
