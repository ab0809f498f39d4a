"""What to tell users about the other files that a copied dataset or link names."""

import filecmp
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py

from h5studio.core import paths
from h5studio.core.errors import ReadError, RefusedError
from h5studio.core.records import Kind, Node
from h5studio.core.text import decode, printable
from h5studio.hdf5.clone import datasets
from h5studio.hdf5.clone.references import Origin
from h5studio.hdf5.merging.equality import difference
from h5studio.hdf5.reading.external_values import VirtualSources, external_ends
from h5studio.hdf5.reading.files import OpenFile
from h5studio.hdf5.reading.links import Place, Resolver, address_of
from h5studio.hdf5.reading.source import Hdf5Source


def of_link(
    origin: Origin,
    file: bytes,
    copy: str,
    *,
    holds_values: bool = False,
    taken: Sequence[bytes] = (),
) -> Iterator[str]:
    """A file named by a relative path is looked for beside the file that names it.

    `taken` names the datasets that are used of it, where it is the source of a virtual dataset.
    """
    name = os.fsdecode(file)
    old, new = _beside(origin.name, name), _beside(copy, name)
    if origin.is_destination or "%" in name or not os.path.exists(old):
        return
    shown = printable(name, limit=200)
    if not os.path.exists(new):
        yield f"needs {shown}, so put that beside the new file"
    elif not (os.path.samefile(old, new) or _gives_the_same(old, new, taken)):
        problem = f"needs {shown}, and another file of that name lies beside the new file"
        if holds_values:
            raise RefusedError(f"it {problem}", advice="Write to another folder")
        yield problem


def of_dataset(origin: Origin, dataset: Any, properties: Any, copy: str) -> Iterator[str]:
    if origin.is_destination or not datasets.is_elsewhere(properties):
        return
    size = dataset.get_space().get_simple_extent_npoints() * dataset.get_type().get_size()
    taken: dict[bytes, list[bytes]] = {}
    for file, path in dict.fromkeys(datasets.virtual_sources(properties)):
        taken.setdefault(file, []).append(path)
    ends = [(file, 0) for file in taken if file != b"."]
    for file, end in dict.fromkeys([*ends, *external_ends(properties, size)]):
        name = os.fsdecode(file)
        old = _beside(origin.name, name)
        if not os.path.exists(old) and "%" not in name:
            yield _lacking(name, "which is missing")
        elif os.path.isfile(old) and os.path.getsize(old) < end:
            yield _lacking(name, "which is too short to hold them")
        yield from of_link(origin, file, copy, holds_values=True, taken=taken.get(file, ()))
    # A file inside an archive cannot be opened by its name.
    if not properties.get_external_count() and h5py.File(origin.file_id).driver != "fileobj":
        yield from _of_virtual_sources(origin, dataset, properties)


def _of_virtual_sources(origin: Origin, dataset: Any, properties: Any) -> Iterator[str]:
    """Also those whose file is there, and still does not give their values."""
    with closing(OpenFile(Path(origin.name))) as file, closing(Resolver(file)) as resolver:
        place = Place(file, dataset, address_of(dataset))
        faults = [*VirtualSources(place, properties, resolver).faults()]
    for fault in faults:
        if not os.path.exists(_beside(origin.name, fault.file)):
            yield _lacking(fault.file, "which is missing")
        else:
            yield _lacking(fault.source, fault.why.replace("does not exist", "is missing"))


def _gives_the_same(old: str, new: str, taken: Sequence[bytes]) -> bool:
    """A source that was repacked has other bytes, and still the same values."""
    if filecmp.cmp(old, new, shallow=False):
        return True
    with suppress(ReadError, RefusedError), Hdf5Source(old) as one, Hdf5Source(new) as other:
        return bool(taken) and not any(
            difference(one, _followed(one, path), other, _followed(other, path)) for path in taken
        )
    return False


def _followed(source: Hdf5Source, path: bytes) -> Node:
    return replace(source.dataset(paths.normalize(decode(path))), kind=Kind.DATASET, link=None)


def _beside(file: str, name: str) -> str:
    return os.path.join(os.path.dirname(os.path.abspath(file)), name)


def _lacking(source: str, why: str) -> str:
    return f"takes values from {printable(source, limit=200)}, {why}"
