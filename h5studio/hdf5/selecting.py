"""A faithful clone in which some datasets keep only some of their rows."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from h5studio.core.amendments import Amendments
from h5studio.core.text import encode
from h5studio.hdf5.amending import amend, rewrite_as
from h5studio.hdf5.clone import Clone, Rewrite, create_file
from h5studio.hdf5.clone.rows import Kept
from h5studio.hdf5.merging.reach import reached
from h5studio.hdf5.reading.files import open_file
from h5studio.hdf5.reading.links import address_of
from h5studio.hdf5.reading.source import Hdf5Source


def write_rows(
    source: Hdf5Source, out: Path, kept: Mapping[str, Kept], amendments: Amendments
) -> list[str]:
    """Gives notes for users."""
    with open_file(source.file) as file, create_file(out, like=file) as destination:
        clone, waiting = Clone(destination), dict(amendments.datasets)
        # By address, because the clone may first meet a dataset under another of its names.
        named = [path for path in (*kept, *waiting) if encode(path) in file]
        by_address = {address_of(file[encode(path)].id): path for path in named}

        def fill(path: str, target: Any) -> None:
            with reached(file, path) as dataset:
                clone.copy_rows(dataset, target, kept[path])

        def rewrite(_: str, dataset: Any) -> Rewrite | None:
            if (path := by_address.get(address_of(dataset.id))) is None:
                return None
            if path in waiting:
                return rewrite_as(waiting.pop(path), [source])
            shape = [*dataset.shape]
            shape[kept[path].axis] = kept[path].rows.count
            return Rewrite(shape=tuple(shape), fill=lambda target: fill(path, target))

        clone.copy(file, skip=amendments.removed.__contains__, rewrite=rewrite)
        notes = clone.finish()
        amend(destination, replace(amendments, datasets=waiting, removed=set()), [source])
        return notes
