"""Trying compressions on a sample of the data."""

import bisect
import io
import itertools
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from h5studio.core import chunk_shapes, progress, regions
from h5studio.core.errors import blamed_on
from h5studio.core.records import Shape
from h5studio.core.regions import Region
from h5studio.core.text import encode
from h5studio.hdf5.reading.chunk_index import written_parts
from h5studio.hdf5.reading.files import open_file
from h5studio.hdf5.repacking.changes import Change
from h5studio.hdf5.repacking.compressions import filters_for
from h5studio.hdf5.repacking.options import Compression
from h5studio.hdf5.repacking.rechunking import Rounding, read_block
from h5studio.hdf5.repacking.targets import Chosen

PLACES = 8
_PLACE_BYTES = 512 << 10
_MOST_CHUNKS = 64
_MOST_BOXES = 10_000
_MOST_DECODED_BYTES = 160 << 20  # a piece of a huge chunk costs all of it


@dataclass(frozen=True, slots=True)
class Trial:
    compression: Compression
    share: float  # of the plain size that is left
    write_rate: float  # in plain bytes a second
    read_rate: float


def _places(weights: Sequence[int]) -> list[tuple[int, float]]:
    """Points spread evenly over all bytes: the number of a dataset, and how far into it."""
    ends = list(itertools.accumulate(weights))
    if not ends or not ends[-1]:
        return []
    # Far apart first, for a sample that is cut short.
    points = [ends[-1] * (n * 3 % PLACES + 0.5) / PLACES for n in range(PLACES)]
    numbers = [bisect.bisect(ends, point) for point in points]
    return [(n, 1 - (ends[n] - at) / weights[n]) for n, at in zip(numbers, points, strict=True)]


class Sample:
    def __init__(self, file: Path, chosen: Sequence[Chosen]) -> None:
        self.pieces: list[tuple[NDArray[Any], Shape]] = []  # values and their chunks
        self._decoded = 0
        if not chosen:
            return
        progress.begin("Trying a sample", unit="pieces")
        with open_file(file, even_if_unclosed=True) as source:
            for number, where in _places([each.plain_bytes for each in chosen]):
                path = chosen[number].path
                progress.working_on(file, path)
                with blamed_on(file, path):
                    self._take(source[encode(path)], where, chosen[number].change)

    @property
    def nbytes(self) -> int:
        return sum(values.nbytes for values, _ in self.pieces)

    def _take(self, dataset: h5py.Dataset, where: float, change: Change | None) -> None:
        if self._decoded > _MOST_DECODED_BYTES:
            return
        stored, floats = dataset.id.get_type(), change.floats if change else None
        chunks = (change and change.chunks) or dataset.chunks
        chunks = chunks or chunk_shapes.automatic(dataset.shape, dataset.shape, stored.get_size())
        if dataset.id.get_create_plist().get_nfilters():
            self._decoded += math.prod(dataset.chunks) * stored.get_size()
        budget = min(_PLACE_BYTES, _MOST_CHUNKS * math.prod(chunks) * stored.get_size())
        within = _written_near(dataset, where)
        is_huge = math.prod(chunks) * stored.get_size() > 4 * _PLACE_BYTES
        block = regions.block_shape(
            regions.shape_of(within), stored.get_size(), budget, None if is_huge else chunks
        )
        grid = [len(axis) // edge for axis, edge in zip(within, block, strict=True)]
        number, region = int(where * (math.prod(grid) - 1)), []
        for axis, edge, count in reversed(list(zip(within, block, grid, strict=True))):
            number, place = divmod(number, count)
            region.append(axis[place * edge : (place + 1) * edge])
        values = read_block(dataset, tuple(region[::-1]), as_floats=floats is not None)
        if floats:
            values = Rounding().convert(values, floats)
        elif stored.get_class() == h5py.h5t.STRING:
            values = values.view(f"S{values.itemsize}")
        self.pieces.append((values, tuple(map(min, chunks, block))))
        progress.advance()

    def trial(self, compression: Compression) -> Trial:
        stored, writing, reading = 0, 0.0, 0.0
        with h5py.File(io.BytesIO(), "w", rdcc_nbytes=0) as file:
            for number, (values, chunks) in enumerate(self.pieces):
                filters = filters_for(compression, values.dtype)
                dataset = file.create_dataset(
                    str(number), values.shape, values.dtype, chunks=chunks, **filters
                )
                everything = h5py.h5s.ALL, h5py.h5s.ALL
                # This thread's own clock, which other busy programs do not disturb.
                began = time.thread_time()
                dataset.id.write(*everything, values)
                written = time.thread_time()
                dataset.id.read(*everything, np.empty_like(values))
                writing, reading = writing + written - began, reading + time.thread_time() - written
                stored += dataset.id.get_storage_size()
                progress.advance()
        size = self.nbytes
        return Trial(
            compression, stored / size, size / max(writing, 1e-6), size / max(reading, 1e-6)
        )


def _written_near(dataset: h5py.Dataset, where: float) -> Region:
    """Unwritten parts would make any compression look good."""
    parts = written_parts(dataset.id, regions.whole(dataset.shape))
    boxes = list(itertools.islice(parts, _MOST_BOXES)) or [regions.whole(dataset.shape)]
    return boxes[int(where * (len(boxes) - 1))]
