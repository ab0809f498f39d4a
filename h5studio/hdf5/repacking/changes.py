"""What a repack's options mean for one dataset."""

import math
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np

from h5studio.core import chunk_shapes
from h5studio.core.errors import RefusedError
from h5studio.core.records import Family, Shape
from h5studio.core.rows import MaxShape, growable_axes
from h5studio.core.sizes import format_size
from h5studio.core.text import shape_text
from h5studio.hdf5.clone.datasets import is_elsewhere
from h5studio.hdf5.clone.elements import element_of
from h5studio.hdf5.reading.filters import pipeline
from h5studio.hdf5.reading.types import describe
from h5studio.hdf5.repacking.compressions import filters_for
from h5studio.hdf5.repacking.options import Compression, Options

_MOST_CHUNK_BYTES = 2 << 30


@dataclass(frozen=True, slots=True)
class Change:
    chunks: Shape | None
    maxshape: MaxShape
    itemsize: int
    floats: np.dtype[Any] | None  # the new type, if there is one
    compression: Compression | None
    has_checksum: bool

    def filters(self, dataset: h5py.Dataset) -> dict[str, Any] | None:
        """Keywords of `create_dataset`, or None to keep the dataset's own filters."""
        if self.compression is None:
            return None
        is_text = dataset.id.get_type().get_class() == h5py.h5t.STRING
        filters = filters_for(self.compression, np.dtype(f"{'VS'[is_text]}{self.itemsize}"))
        return {**filters, "fletcher32": True} if self.has_checksum else filters


def is_plain(dataset: h5py.Dataset) -> bool:
    """Whether it has neither variable lengths nor references, so its chunks hold all of it."""
    return element_of(dataset.id.get_type()).is_plain


def obstacle(dataset: h5py.Dataset) -> str:
    """Why a dataset must stay as it is, if it must."""
    properties = dataset.id.get_create_plist()
    if is_elsewhere(properties):
        return "the values lie in other datasets or files"
    for stage in pipeline(properties):
        if not stage.is_available:
            return f"{stage.label} is not installed"
    try:
        np.dtype(dataset.dtype)
    except (TypeError, ValueError):
        return "NumPy has no type for the values"
    return ""


def change_for(dataset: h5py.Dataset, options: Options) -> Change | None:
    """None where the options ask nothing new of this dataset."""
    shape, stored = dataset.shape, dataset.id.get_type()
    if shape is None:
        return None
    floats = _new_floats(stored, options.floats)
    itemsize = floats.itemsize if floats else stored.get_size()
    maxshape = _maxshape(dataset, options) if shape else ()
    can_chunk = bool(shape) and 0 not in maxshape
    compression = options.compression if can_chunk and is_plain(dataset) else None
    if compression and compression.name == "none" and not _is_compressed(dataset):
        compression = None
    chunks = _chunks(dataset, options, maxshape, itemsize, compression) if can_chunk else None
    if not can_chunk:
        chunks, maxshape = dataset.chunks, dataset.maxshape
    if (chunks, maxshape, floats, compression) == (dataset.chunks, dataset.maxshape, None, None):
        return None
    return Change(chunks, maxshape, itemsize, floats, compression, dataset.fletcher32)


def _is_compressed(dataset: h5py.Dataset) -> bool:
    return bool(dataset.id.get_create_plist().get_nfilters() > dataset.fletcher32)


def _new_floats(stored: Any, wanted: str | None) -> np.dtype[Any] | None:
    if wanted is None or stored.get_class() != h5py.h5t.FLOAT:
        return None
    described = describe(stored)
    if described.family is not Family.FLOAT or described.name == wanted:
        return None
    return np.dtype(wanted).newbyteorder(">" if stored.get_order() == h5py.h5t.ORDER_BE else "<")


def _row_axis(dataset: h5py.Dataset, options: Options) -> int:
    rank = len(dataset.shape)
    if options.axis is not None and -rank <= options.axis < rank:
        return options.axis % rank
    return (growable_axes(dataset.shape, dataset.maxshape) or [0])[0]


def _maxshape(dataset: h5py.Dataset, options: Options) -> MaxShape:
    shape: Shape = dataset.shape
    before: MaxShape = dataset.maxshape
    if options.growable is None:
        return before
    axis = _row_axis(dataset, options)
    return (*before[:axis], None, *before[axis + 1 :]) if options.growable else shape


def _chunks(
    dataset: h5py.Dataset,
    options: Options,
    maxshape: MaxShape,
    itemsize: int,
    compression: Compression | None,
) -> Shape | None:
    shape, asked = dataset.shape, options.chunks
    grows = maxshape != shape
    if asked is None or (isinstance(asked, tuple) and len(asked) != len(shape)):
        if not (dataset.chunks or grows or compression):
            return None
        asked = dataset.chunks or ("rows" if grows else "auto")
    if asked == "rows":
        return chunk_shapes.for_rows(shape, maxshape, itemsize, _row_axis(dataset, options))
    if isinstance(asked, str):
        return chunk_shapes.automatic(shape, maxshape, itemsize)
    chunks = tuple(min(edge, limit or edge) for edge, limit in zip(asked, maxshape, strict=True))
    if math.prod(chunks) * itemsize > _MOST_CHUNK_BYTES:
        raise RefusedError(
            f"a chunk of {shape_text(chunks)} would be {format_size(math.prod(chunks) * itemsize)}",
            advice="Choose chunks of about a megabyte, as rows and auto do",
        )
    return chunks
