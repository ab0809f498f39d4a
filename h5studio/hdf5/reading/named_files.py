"""The other files that an HDF5 file needs, which no output may replace."""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from h5py import h5d, h5l, h5o

from h5studio.core import progress
from h5studio.core.errors import ReadError, WriteError
from h5studio.core.text import decode
from h5studio.files.stamps import Stamp
from h5studio.hdf5.reading.external_values import external_folder, external_names, mappings
from h5studio.hdf5.reading.files import HDF5_ERRORS, OpenFile
from h5studio.hdf5.reading.links import locate_file


class _Named(NamedTuple):
    file: Path
    by: str  # the path of the link or dataset that names it
    is_hdf5: bool = True
    owner: Path = Path()


def protect_named_files(outputs: Sequence[Path], inputs: Iterable[Stamp]) -> None:
    """Refuse any of these existing outputs that an input reaches, at any remove."""
    for named in named_files([stamp.file for stamp in inputs]):
        for output in filter(named.file.samefile, outputs):
            raise WriteError(
                f"the output would replace a file that {named.owner.name} needs for {named.by}",
                file=output,
                advice="Choose another name",
            )


def named_files(files: Iterable[Path]) -> Iterator[_Named]:
    """The files that these reach, at any remove."""
    pending = list(files)
    seen = set(map(os.path.realpath, pending))
    while pending:
        owner = pending.pop()
        for named in _named_by(owner):
            yield named._replace(owner=owner)
            if named.is_hdf5 and (real := os.path.realpath(named.file)) not in seen:
                seen.add(real)
                pending.append(named.file)


def _named_by(path: Path) -> list[_Named]:
    """What cannot be read names nothing that could be reached."""
    found: list[_Named] = []

    def visit(name: bytes, info: Any) -> None:
        progress.advance(0)
        with contextlib.suppress(*HDF5_ERRORS):
            found.extend(_named_at(file, name, info.type))

    with contextlib.suppress(ReadError, *HDF5_ERRORS), contextlib.closing(OpenFile(path)) as file:
        file.h5.id.links.visit(visit, info=True)
    return found


def _named_at(file: OpenFile, name: bytes, kind: int) -> Iterator[_Named]:
    path = f"/{decode(name)}"
    if kind == h5l.TYPE_EXTERNAL:
        target = decode(file.h5.id.links.get_val(name)[0])
        if found := locate_file(target, file, "HDF5_EXT_PREFIX"):
            yield _Named(found, path)
    if kind != h5l.TYPE_HARD or not isinstance(item := h5o.open(file.h5.id, name), h5d.DatasetID):
        return
    creation = item.get_create_plist()
    for raw in external_names(creation):
        if (stored := external_folder(file, creation) / raw).is_file():
            yield _Named(stored, path, is_hdf5=False)
    if creation.get_layout() == h5d.VIRTUAL:
        for pattern in {mapping.file for mapping in mappings(creation)} - {"."}:
            yield from (_Named(source, path) for source in _virtual_files(file, pattern))


def _virtual_files(file: OpenFile, pattern: str) -> Iterator[Path]:
    """`%b` stands for the numbers of a series, which ends at the first that is missing."""
    pieces = pattern.split("%%")
    for number in itertools.count() if any("%b" in piece for piece in pieces) else (0,):
        name = "%".join(piece.replace("%b", str(number)) for piece in pieces)
        if (found := locate_file(name, file, "HDF5_VDS_PREFIX")) is None:
            return
        yield found
