"""A faithful clone of a source, without some objects or with other values in some."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import h5py
from h5py import h5o, h5t
from numpy.typing import NDArray

from h5studio.core import progress
from h5studio.core.errors import RefusedError
from h5studio.core.numpy_types import is_extra
from h5studio.core.output_values import Alterations
from h5studio.core.records import Attribute
from h5studio.core.regions import Region
from h5studio.core.source import Source
from h5studio.core.text import encode
from h5studio.hdf5.clone import Clone, Rewrite, create_file
from h5studio.hdf5.clone.value_copy import spaces
from h5studio.hdf5.reading.filters import announce_filtering
from h5studio.hdf5.reading.links import address_of
from h5studio.hdf5.tensor_writer import write_attributes


def check_clone(source: Source, replaced: Sequence[str]) -> None:
    """Refuse a source that is not complete, or does not itself hold all that is to be replaced."""
    absent = dict.fromkeys(replaced)
    for original in source.originals():
        with original.open() as h5:
            for path, _ in _addresses(h5, source.file, replaced):
                absent.pop(path, None)
    for path in absent:
        raise _not_its_own(source.file, path)


def write_clone(
    source: Source, file: Path, alterations: Alterations, added: Iterable[Attribute] = ()
) -> list[str]:
    """`added` goes to the root, unless it has such attributes already."""
    originals, notes = source.originals(), []
    made: dict[str, bytes] = {}  # the name under which each replaced dataset was created
    places: dict[int, str] = {}

    def rewrite(path: str, dataset: h5py.Dataset) -> Rewrite | None:
        replaced = places.pop(address_of(dataset.id), None) if places else None
        if replaced is None:
            return None
        made[replaced] = encode(path)
        return Rewrite(fill=lambda _: None)

    with originals[0].open() as first, create_file(file, like=first) as copy:

        def add(h5: h5py.File) -> None:
            nonlocal places
            # All the names of a dataset share its address. The first of them counts.
            found = _addresses(h5, source.file, alterations.replaced[::-1])
            places, clone = {address: path for path, address in found}, Clone(copy)
            clone.copy(h5, skip=alterations.drops, rewrite=rewrite if places else None)
            notes.extend(clone.finish())

        add(first)
        for original in originals[1:]:
            with original.open() as h5:
                add(h5)
        write_attributes(copy, added)
        current, dataset = None, None
        wanted = [path for path in alterations.replaced if path in made]
        for path, region, values in alterations.blocks(wanted):
            if path != current:
                current, dataset = path, h5o.open(copy.id, made[path])
                announce_filtering(dataset)
            _write_block(dataset, region, values)
            progress.advance(values.nbytes)
    return notes


def _addresses(h5: h5py.File, file: Path, replaced: Sequence[str]) -> Iterator[tuple[str, int]]:
    own = h5.id.fileno
    for path in replaced:
        try:
            dataset = h5o.open(h5.id, encode(path))
        except KeyError:
            continue  # it may be in another shard
        if dataset.fileno != own:
            raise _not_its_own(file, path)
        yield path, address_of(dataset)


def _not_its_own(file: Path, path: str) -> RefusedError:
    return RefusedError(
        "this weight lies in another file, behind an external link",
        file=file,
        path=path,
        advice="Give first a fold that holds all its weights, or write a .safetensors file",
    )


def _write_block(dataset: Any, region: Region, values: NDArray[Any]) -> None:
    memory_type = None
    if is_extra(values.dtype):
        memory_type = dataset.get_type().copy()
        if memory_type.get_class() == h5t.FLOAT:
            memory_type.set_order(h5t.ORDER_NATIVE)
        values = values.view(f"u{values.itemsize}")
    dataset.write(*spaces(dataset, region), values, mtype=memory_type)
