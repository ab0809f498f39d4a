"""An altered clone as bytes from front to back, so that an archive takes it in one pass."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from h5studio.core.output_values import Alterations, PlacedBlocks
from h5studio.core.source import Source
from h5studio.files.overlay import overlaid
from h5studio.hdf5.clone.altered import write_clone
from h5studio.hdf5.reading.files import open_file
from h5studio.hdf5.reading.placement import runs_in


class StreamedClone:
    """HDF5 writes `scratch`, with holes where new plain floats go. They are put in on the way."""

    def __init__(self, source: Source, scratch: Path, alterations: Alterations) -> None:
        self._scratch, self._alterations = scratch, alterations
        (original,) = source.originals()
        with original.open() as h5:
            plain = runs_in(h5, alterations.replaced)
        holes: list[str] = []

        def blocks(wanted: Sequence[str]) -> PlacedBlocks:
            holes.extend(path for path in wanted if path in plain)
            for path in holes:
                # One value makes HDF5 set aside the room for all.
                rank = len(plain[path].shape)
                yield path, (range(1),) * rank, np.zeros((1,) * rank, plain[path].dtype)
            yield from alterations.blocks([path for path in wanted if path not in plain])

        self.notes = write_clone(source, scratch, replace(alterations, blocks=blocks))
        with open_file(scratch) as h5:
            found = runs_in(h5, [alterations.new_path(path) for path in holes])
        self._holes = {path: found[alterations.new_path(path)] for path in holes}

    def blocks(self) -> Iterator[memoryview]:
        """Each is overwritten by the next."""
        order = sorted(self._holes, key=lambda path: self._holes[path].offset)
        return overlaid(self._scratch, self._holes, self._alterations.blocks(order))
