"""New HDF5 files that are set up like an existing one."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import h5py
from h5py import h5f, h5g, h5p

from h5studio.core import regions
from h5studio.core.errors import RefusedError, StrPath
from h5studio.files.location import OpenSpan
from h5studio.files.rawfile import RawFile
from h5studio.hdf5.clone import library, objects
from h5studio.hdf5.clone.tree import Clone, Rewriter, Skip
from h5studio.hdf5.reading.files import open_file

_FORMAT_OF_SUPERBLOCK = {0: h5f.LIBVER_EARLIEST, 1: h5f.LIBVER_EARLIEST, 2: h5f.LIBVER_V18}


def clone_file(
    file: StrPath,
    path: Path,
    *,
    skip: Skip | None = None,
    rewrite: Rewriter | None = None,
    finish: Callable[[h5py.File], None] | None = None,
    even_if_unclosed: bool = False,
) -> list[str]:
    """Write a new file with all of `file` but what is skipped. Gives notes for users."""
    with (
        open_file(file, even_if_unclosed=even_if_unclosed) as source,
        create_file(path, like=source) as destination,
    ):
        clone = Clone(destination)
        clone.copy(source, skip=skip, rewrite=rewrite)
        notes = clone.finish()
        if finish:
            finish(destination)
        return notes


@contextlib.contextmanager
def create_file(path: Path, *, like: h5py.File | None = None) -> Iterator[h5py.File]:
    """An empty file with the user block, order of links and format version of `like`."""
    creation, access = h5p.create(h5p.FILE_CREATE), h5p.create(h5p.FILE_ACCESS)
    creation.set_obj_track_times(False)
    version, user_block = h5f.LIBVER_V18, 0
    if like is not None:
        with objects.blaming(like.filename, "/"):
            original, root = like.id.get_create_plist(), h5g.open(like.id, b"/")
            version = _FORMAT_OF_SUPERBLOCK.get(original.get_version()[0], h5f.LIBVER_V110)
            user_block = original.get_userblock()
            if user_block and not os.path.isfile(like.filename):
                raise RefusedError("its user block cannot be read here", advice="Unpack the file")
            objects.carry_settings(root, creation, oldest_format=version == h5f.LIBVER_EARLIEST)
    creation.set_userblock(user_block)
    access.set_libver_bounds(version, h5f.LIBVER_LATEST)
    access.set_fclose_degree(h5f.CLOSE_WEAK)
    access.set_file_locking(False, True)
    # Buffered values are written when a dataset closes, where a full disk is lost or crashes.
    access.set_cache(0, 1, 0, 0.75)
    access.set_sieve_buf_size(0)
    file = h5py.File(h5f.create(os.fsencode(path), h5f.ACC_TRUNC, fcpl=creation, fapl=access))
    try:
        yield file
        file.flush()
    except BaseException:
        with contextlib.suppress(*library.FAILURES):
            file.close()
        raise
    file.close()
    if like is not None and user_block:
        _copy_user_block(like.filename, path, user_block)


def _copy_user_block(source: str, destination: Path, size: int) -> None:
    with OpenSpan(Path(source)) as span, RawFile(destination) as raw:
        for start in range(0, size, regions.BLOCK_BYTES):
            raw.write(start, span.read(start, min(regions.BLOCK_BYTES, size - start)))
