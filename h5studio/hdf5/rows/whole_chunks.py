"""Decoding gzip and lzf chunks of whole rows on several threads, which HDF5 itself cannot do."""

import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from h5studio.core.source import Source
from h5studio.core.text import encode
from h5studio.hdf5.reading.decoding import Codec, UndecodedError
from h5studio.hdf5.reading.files import HDF5_ERRORS
from h5studio.hdf5.reading.filters import pipeline
from h5studio.hdf5.reading.source import Hdf5Source
from h5studio.training.columns import Column
from h5studio.training.order import Rows

THREAD_PREFIX = "h5studio-batches"

_MOST_THREADS = 4
_THREADED_BYTES = 32 << 10  # a smaller chunk is decoded sooner than a thread gets its turn
_FEWEST_ROWS = 64  # HDF5 is quicker than Python at getting through many tiny chunks


def place_rows(
    source: Source,
    column: Column,
    rows: Rows,
    out: NDArray[Any],
    places: Rows,
    budget: int,
    stop: threading.Event,
) -> NDArray[np.bool_]:
    """Put the ascending `rows` at their `places` in `out`. Marks those that are left for HDF5."""
    left = np.ones(len(rows), bool)
    dataset, codec = _decodable(source, column)
    # A thread holds a chunk three times: stored, decoded, and the rows picked from it.
    if codec is None or 3 * codec.size > budget:
        return left
    edge, rest = codec.chunks[0], (0,) * (len(codec.chunks) - 1)
    cuts = np.flatnonzero(np.diff(rows // edge)) + 1
    spans = iter(list(itertools.pairwise([0, *cuts.tolist(), len(rows)])))

    def work() -> None:
        for begin, end in spans:
            if stop.is_set():
                return
            start = int(rows[begin]) // edge * edge
            try:
                decoded = codec.decode(*dataset.read_direct_chunk((start, *rest)))
            except (UndecodedError, *HDF5_ERRORS):
                continue  # unwritten or damaged; HDF5 will give the fill value or the reason
            if codec.is_shuffled:
                chunk = np.empty(codec.chunks, codec.dtype)
                codec.copy(decoded, (), chunk)
            else:
                chunk = decoded.view(codec.dtype).reshape(codec.chunks)
            out[places[begin:end]] = (
                chunk if end - begin == edge else chunk[rows[begin:end] - start]
            )
            left[begin:end] = False

    threads = min(_MOST_THREADS, os.cpu_count() or 1, budget // (3 * codec.size), len(cuts) + 1)
    with ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix=THREAD_PREFIX) as pool:
        others = [pool.submit(work) for _ in range(threads - 1) if codec.size >= _THREADED_BYTES]
        work()
        for other in others:
            other.result()
    return left


def _decodable(source: Source, column: Column) -> tuple[Any, Codec | None]:
    dataset = plain_dataset(source, column) if column.chunk_rows else None
    if dataset is None or not dataset.chunks or dataset.chunks[1:] != column.row_shape:
        return None, None
    codec = Codec.of(pipeline(dataset.id.get_create_plist()), dataset.chunks, dataset.dtype)
    is_worth_it = codec and (codec.chunks[0] >= _FEWEST_ROWS or codec.size >= _THREADED_BYTES)
    return dataset.id, codec if is_worth_it else None


def plain_dataset(source: Source, column: Column) -> h5py.Dataset | None:
    """The dataset, if its rows are on axis 0 and its numbers are stored just as NumPy has them."""
    is_plain = column.axis == 0 and column.dtype.kind in "iuf"
    # Through a file object, an external link would lead into the wrong file.
    if not (is_plain and isinstance(source, Hdf5Source) and source.h5.driver != "fileobj"):
        return None
    try:
        dataset = source.h5[encode(column.path)]
        is_verbatim = dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype)
    except (TypeError, *HDF5_ERRORS):
        return None
    return dataset if is_verbatim and not dataset.dtype.shape else None
