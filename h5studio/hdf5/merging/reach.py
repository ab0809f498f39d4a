"""Opening a shard's dataset so that values which lie elsewhere are all there, or refused.

Left to itself HDF5 gives the fill value for whatever it cannot find or open.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import h5py
from h5py import h5d, h5p

from h5studio.core import regions
from h5studio.core.errors import ReadError, RefusedError
from h5studio.core.text import encode
from h5studio.files.location import OpenSpan
from h5studio.files.processes import allow_open_files
from h5studio.hdf5.reading import external_values
from h5studio.hdf5.reading.files import OpenFile
from h5studio.hdf5.reading.source import Hdf5Source

_MOST_SOURCE_FILES = 4000  # HDF5 holds them all open, at half a megabyte each


def require_reachable(source: Hdf5Source, path: str) -> None:
    dataset = source.h5[encode(path)]
    # Not by `storage`, which opens it with a folder: HDF5 refuses that while it is open without.
    if dataset.external and (problem := source.node(path).problem):
        raise ReadError(problem, file=source.file, path=path)
    if dataset.is_virtual:
        if gaps := source.storage(path).warnings:
            raise ReadError(gaps[0], file=source.file, path=path)
        mappings = external_values.mappings(dataset.id.get_create_plist())
        count = external_values.file_count(regions.whole(dataset.shape), mappings)
        # Sources that are virtual themselves need more than are counted here.
        fits = allow_open_files(_MOST_SOURCE_FILES) or allow_open_files(count)
        if count > _MOST_SOURCE_FILES or not fits:
            raise RefusedError(
                f"its values come from {count:,} files, which is more than can be open at once",
                file=source.file,
                path=path,
                advice="Join the source files instead, some at a time",
            )


@contextmanager
def reached(file: Any, path: str) -> Iterator[Any]:
    """The dataset, checked again: its other files may have gone since the plan was made."""
    dataset = file[encode(path)]
    with ExitStack() as stack:
        if dataset.is_virtual or dataset.external:
            with Hdf5Source(file.filename) as source:
                require_reachable(source, path)
        if dataset.external:
            # HDF5 takes the folder only on a first opening, so this needs a handle of its own.
            span = stack.enter_context(OpenSpan(Path(file.filename)))
            own = stack.enter_context(closing(OpenFile(Path(file.filename), span)))
            access = h5p.create(h5p.DATASET_ACCESS)
            folder = external_values.external_folder(own, dataset.id.get_create_plist())
            access.set_efile_prefix(os.fsencode(folder))
            dataset = h5py.Dataset(h5d.open(own.h5.id, encode(path), access))
        yield dataset
