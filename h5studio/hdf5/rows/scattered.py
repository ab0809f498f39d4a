"""Reading far-apart rows of a contiguous dataset straight from the file.

Through HDF5, setting up each read would cost thirty times what the read does.
"""

import threading
from pathlib import Path
from typing import Any

import h5py
from numpy.typing import NDArray

from h5studio.core.source import Source
from h5studio.files.location import OpenSpan
from h5studio.hdf5.rows.whole_chunks import plain_dataset
from h5studio.training.columns import Column
from h5studio.training.order import Rows

_FAR_APART_BYTES = 4 << 10


def place_scattered(
    source: Source,
    column: Column,
    rows: Rows,
    out: NDArray[Any],
    places: Rows,
    stop: threading.Event,
) -> bool:
    """Put the ascending `rows` at their `places` in `out`, if this way suits them."""
    size = column.row_bytes
    gaps = rows[1:] - rows[:-1] - 1
    if column.chunk_rows or 2 * (gaps * size >= _FAR_APART_BYTES).sum() <= len(gaps):
        return False
    dataset = plain_dataset(source, column)
    if dataset is None or dataset.dtype != out.dtype or dataset.shape[1:] != column.row_shape:
        return False
    properties = dataset.id.get_create_plist()
    is_in_file = properties.get_layout() == h5py.h5d.CONTIGUOUS and not dataset.external
    if not (is_in_file and dataset.id.get_storage_size() == dataset.nbytes > 0):
        return False
    offset, target = dataset.id.get_offset(), out.reshape(-1).view("u1").data
    with OpenSpan(Path(dataset.file.filename)) as span:
        for row, place in zip(rows.tolist(), places.tolist(), strict=True):
            run = target[place * size : (place + 1) * size]
            if stop.is_set() or span.read_some(offset + row * size, run) != size:
                return False  # HDF5 will say what is wrong
    return True
