"""Moving values from one chunk grid to another, in bounded memory."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from h5studio.core import progress, regions
from h5studio.core.amendments import Amendments
from h5studio.core.errors import ReadError, reason
from h5studio.core.fit import MisfitError, fit
from h5studio.core.numpy_types import data_type
from h5studio.core.options import ONLY
from h5studio.core.records import Shape
from h5studio.core.regions import Region
from h5studio.hdf5.amending import amend
from h5studio.hdf5.clone import Rewrite, clone_file
from h5studio.hdf5.clone.value_copy import box, spaces
from h5studio.hdf5.reading.chunk_index import ChunkIndex
from h5studio.hdf5.reading.filters import announce_filtering
from h5studio.hdf5.reading.links import address_of
from h5studio.hdf5.reading.types import reading
from h5studio.hdf5.repacking.changes import Change, is_plain

_MOST_BLOCK_BYTES = 128 << 20
_MOST_CHUNKS_IN_A_BLOCK = 4096  # HDF5 keeps several kilobytes for each chunk that a call touches


@dataclass
class Rounding:
    """What narrowing floats did, over all datasets."""

    largest_error: float = 0.0
    nonzero: int = 0
    zeroed: int = 0

    def convert(
        self, values: NDArray[Any], dtype: np.dtype[Any], what: str = "the value"
    ) -> NDArray[Any]:
        try:
            result = fit(values, data_type(dtype), lossy=True)
        except MisfitError as error:
            error.problem = f"{what} {error.problem}"
            error.advice = f"Choose a wider type, or name the other datasets with {ONLY}"
            raise
        values = values if values.dtype.kind == "f" else values.astype(np.float32)
        if dtype.itemsize < values.dtype.itemsize:
            with np.errstate(all="ignore"):
                errors = np.abs(result.astype(values.dtype) - values)  # NaN where both are infinite
            largest = float(np.fmax.reduce(errors, axis=None, initial=0))
            self.largest_error = max(self.largest_error, largest)
            nonzero = int(np.count_nonzero(values))
            self.nonzero += nonzero
            self.zeroed += nonzero - int(np.count_nonzero(result))
        return result


def write(
    file: Path, out: Path, changes: Mapping[int, Change], rounding: Rounding, amendments: Amendments
) -> list[str]:
    """Copy a file, changing the datasets at these addresses. Gives notes for users."""

    def rewrite(_: str, dataset: h5py.Dataset) -> Rewrite | None:
        change = changes.get(address_of(dataset.id))
        if change is None:
            return None
        # Where only the growth changes, the clone takes the chunks over without decoding them.
        is_recoded = change.floats or change.compression or change.chunks != dataset.chunks
        fill = partial(_move_values, dataset, change.floats, rounding)
        return Rewrite(
            maxshape=change.maxshape,
            dtype=change.floats,
            chunks=change.chunks,
            filters=change.filters(dataset),
            fill=fill if is_recoded and is_plain(dataset) else None,
        )

    finish = partial(amend, amendments=amendments)
    return clone_file(file, out, rewrite=rewrite, finish=finish, even_if_unclosed=True)


def read_block(dataset: h5py.Dataset, region: Region, *, as_floats: bool) -> NDArray[Any]:
    """Numbers, or else each element's stored bytes, which no conversion can harm."""
    announce_filtering(dataset.id)
    stored = dataset.id.get_type()
    floats = reading(stored) if as_floats else None
    values = np.zeros(regions.shape_of(region), floats.dtype if floats else f"V{stored.get_size()}")
    try:
        dataset.id.read(*spaces(dataset.id, region), values, floats.memory if floats else stored)
    except OSError as error:
        raise ReadError(
            f"its values cannot be read ({reason(error)})", advice="The file may be damaged"
        ) from None
    return floats.finish(values, None) if floats and floats.finish else values  # type: ignore[arg-type]


def _move_values(
    source: h5py.Dataset, floats: np.dtype[Any] | None, rounding: Rounding, target: h5py.Dataset
) -> None:
    """Write only the new chunks that overlap written old ones, so what is sparse stays so."""
    stored = source.id.get_storage_size()
    if not stored or 0 in source.shape:
        return
    announce_filtering(target.id)
    old_type, new_type = source.id.get_type(), target.id.get_type()
    itemsize = max(old_type.get_size(), new_type.get_size())
    block = _block_shape(source, target.chunks, itemsize)
    total, jobs = _jobs(source, block, target.chunks or block)
    for region, pieces in jobs:
        values = read_block(source, region, as_floats=floats is not None)
        for piece in pieces:
            for part in regions.blocks(piece, itemsize, chunks=target.chunks):
                taken = np.asarray(values[regions.positions(part, region)], values.dtype)
                taken = rounding.convert(taken, floats) if floats else taken
                target.id.write(*spaces(target.id, part), np.asarray(taken, order="C"), new_type)
                progress.advance(stored // total * taken.size // values.size)
        del values, taken


def _block_shape(source: h5py.Dataset, new: Shape | None, itemsize: int) -> Shape:
    """Whole new chunks that cover an old one, so that few old chunks are decoded twice."""
    shape: Shape = source.shape
    unit = new or (1,) * len(shape)
    old = source.chunks or unit
    repeats = [-(-min(was, size) // edge) for was, edge, size in zip(old, unit, shape, strict=True)]
    unit_bytes = math.prod(unit) * itemsize
    while math.prod(repeats) > 1 and math.prod(repeats) * unit_bytes > _MOST_BLOCK_BYTES:
        longest = repeats.index(max(repeats))
        repeats[longest] = -(-repeats[longest] // 2)
    cover = tuple(count * edge for count, edge in zip(repeats, unit, strict=True))
    smallest = min((math.prod(each) for each in (source.chunks, new) if each), default=math.inf)
    budget = int(min(regions.BLOCK_BYTES, _MOST_CHUNKS_IN_A_BLOCK * smallest * itemsize))
    return regions.block_shape(shape, itemsize, budget, cover)


def _jobs(
    source: h5py.Dataset, block: Shape, chunks: Shape
) -> tuple[int, Iterator[tuple[Region, list[Region]]]]:
    """How many blocks there are to read, and each with the parts of it to write."""
    shape: Shape = source.shape
    index = ChunkIndex.of(source.id)
    if index is None or index.written >= index.total:
        count = math.prod(-(-size // edge) for size, edge in zip(shape, block, strict=True))
        cuts = regions.blocks(regions.whole(shape), 1, budget=1, chunks=block)
        return count, ((region, [region]) for region in cuts)
    masks: dict[Shape, NDArray[np.bool_]] = {}
    grid = tuple(-(-size // edge) for size, edge in zip(block, chunks, strict=True))
    for written in index.written_parts(regions.whole(shape)):
        for part in regions.blocks(written, 1, budget=1, chunks=block):
            origin = tuple(a.start - a.start % size for a, size in zip(part, block, strict=True))
            touched = tuple(
                slice((axis.start - start) // edge, (axis.stop - 1 - start) // edge + 1)
                for axis, start, edge in zip(part, origin, chunks, strict=True)
            )
            if origin not in masks:
                masks[origin] = np.zeros(grid, bool)
            masks[origin][touched] = True
        progress.advance(0)

    def job(origin: Shape) -> tuple[Region, list[Region]]:
        region = box(origin, block, shape)
        if masks[origin].all():
            return region, [region]
        corners = np.argwhere(masks[origin]) * chunks + origin
        return region, [box(corner, chunks, shape) for corner in corners.tolist()]

    return len(masks), map(job, sorted(masks))


def written_count(dataset: h5py.Dataset) -> int:
    """About how many elements take room in the file."""
    if not dataset.chunks:
        return int(dataset.size) if dataset.id.get_storage_size() else 0
    return int(min(dataset.size, dataset.id.get_num_chunks() * math.prod(dataset.chunks)))
