"""Where the values of new objects come from until they are saved."""

import atexit
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core import regions
from h5studio.core.attribute_names import TYPE_MARK
from h5studio.core.changes import NewDataset
from h5studio.core.errors import RefusedError
from h5studio.core.records import Attribute, FileInfo, Kind, Node, Storage, Trait
from h5studio.core.regions import Region
from h5studio.core.source import Block, Fill, Source
from h5studio.edits.steps import Import
from h5studio.files.stamps import Stamp
from h5studio.formats.delimited.options import CsvOptions
from h5studio.formats.incoming import open_incoming
from h5studio.hdf5.editing import stored_values as stored
from h5studio.hdf5.editing.pasting import for_pasting

_open: dict[tuple[Stamp, CsvOptions | None], Source] = {}


def opened(stamp: Stamp, csv: CsvOptions | None = None) -> Source:
    """A file that a change reads. It stays open, since each new view of the changes needs it."""
    _require_current(stamp)
    for key in [key for key in _open if key[0].file == stamp.file and key[0] != stamp]:
        _open.pop(key).close()
    if (stamp, csv) not in _open:
        _open[stamp, csv] = for_pasting(open_incoming(stamp.file, csv=csv or CsvOptions()))
    return _open[stamp, csv]


def _require_current(stamp: Stamp) -> None:
    if not stamp.is_current():
        raise RefusedError(
            f"{stamp.file.name} has changed or gone since its data was chosen",
            advice="Discard that edit, and make it again",
        )


def linked(file: Path, name: str) -> Source:
    """The file that an external link in `file` names."""
    return opened(Stamp.of(file.parent / name))


def close_all() -> None:
    while _open:
        _open.popitem()[1].close()


# HDF5 would otherwise close them after the interpreter that it calls is gone.
atexit.register(close_all)


class NewValues(Source):
    """One new dataset, at any path: zeros, or what an import will bring."""

    def __init__(self, file: Path, change: NewDataset) -> None:
        self.file = file
        self._change = change
        self.type = stored.type_for(change.dtype.open())
        if isinstance(change, Import):
            _require_current(change.source)

    def info(self) -> FileInfo:
        return FileInfo(self.file, "hdf5", "HDF5", 0, (self.file,), traits=Trait.NATIVE)

    def node(self, path: str, *, follow: bool = True) -> Node:
        return Node(path, Kind.DATASET, self._change.shape, self.type.described)

    def names(self, path: str, limit: int | None = None) -> list[str]:
        return []

    def attributes(self, path: str) -> list[Attribute]:
        if not self.type.mark:
            return []
        text = stored.type_for(np.dtype(object)).described
        return [Attribute(TYPE_MARK, self.type.mark.encode(), text, ())]

    def storage(self, path: str) -> Storage:
        return Storage(fill=self.type.zeros((1,))[0], facts=(("Stored", "when you save"),))

    def read_region(self, path: str, region: Region) -> NDArray[Any]:
        if isinstance(change := self._change, Import):
            values = opened(change.source, change.csv).read_region(change.original, region)
            return self.type.adopt(values)
        return self.type.zeros(regions.shape_of(region))

    def sizes(self, path: str, region: Region) -> NDArray[Any] | None:
        if isinstance(change := self._change, Import):
            return opened(change.source, change.csv).sizes(change.original, region)
        return None

    def written_regions(self, path: str) -> Iterator[Region]:
        return super().written_regions(path) if isinstance(self._change, Import) else iter(())

    def scan(
        self, path: str, region: Region | None = None, *, budget: int = regions.BLOCK_BYTES
    ) -> Iterator[Block | Fill]:
        count = regions.count_of(regions.whole(self._change.shape) if region is None else region)
        if isinstance(self._change, Import):
            yield from super().scan(path, region, budget=budget)
        elif count:
            yield Fill(count, self.type.zeros((1,))[0])

    def close(self) -> None:
        pass
