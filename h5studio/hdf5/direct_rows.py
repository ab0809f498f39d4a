"""Reading the rows of a batch faster than HDF5 does, where their storage allows it."""

import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np
from numpy.typing import NDArray

from h5studio.core.source import Source
from h5studio.core.text import encode
from h5studio.files.location import OpenSpan
from h5studio.hdf5.reading.decoding import Codec, UndecodedError
from h5studio.hdf5.reading.files import HDF5_ERRORS
from h5studio.hdf5.reading.filters import pipeline
from h5studio.hdf5.reading.source import Hdf5Source

THREAD_PREFIX = "h5studio-batches"

_MOST_THREADS = 4
_THREADED_BYTES = 32 << 10  # a smaller chunk is decoded sooner than a thread gets its turn
_FEWEST_ROWS = 64  # HDF5 is quicker than Python at getting through many tiny chunks
_FAR_APART_BYTES = 4 << 10

Rows = NDArray[np.int64]


class DirectRows:
    """A dataset with rows on axis 0, whose numbers are stored just as NumPy has them."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self._dataset = dataset

    @classmethod
    def of(cls, source: Source, path: str) -> Self | None:
        # Through a file object, an external link would lead into the wrong file.
        if isinstance(source, Hdf5Source) and source.h5.driver != "fileobj":
            with suppress(*HDF5_ERRORS):
                dataset = source.h5[encode(path)]
                is_verbatim = dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype)
                return cls(dataset) if is_verbatim and dataset.dtype.kind in "iuf" else None
        return None

    def place(
        self, rows: Rows, out: NDArray[Any], places: Rows, budget: int, stop: threading.Event
    ) -> NDArray[np.bool_]:
        """Put the ascending `rows` at their `places` in `out`. Marks those left for HDF5."""
        if self._dataset.chunks:
            return self._decode_chunks(rows, out, places, budget, stop)
        return np.full(len(rows), not self._read_scattered(rows, out, places, stop))

    def _read_scattered(
        self, rows: Rows, out: NDArray[Any], places: Rows, stop: threading.Event
    ) -> bool:
        """Through HDF5, setting up the read of each far-apart row costs thirty times the read."""
        dataset, size, gaps = self._dataset, out[0].nbytes, np.diff(rows) - 1
        if 2 * (gaps * size >= _FAR_APART_BYTES).sum() <= len(gaps):
            return False
        if dataset.dtype != out.dtype or dataset.shape[1:] != out.shape[1:]:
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

    def _decode_chunks(
        self, rows: Rows, out: NDArray[Any], places: Rows, budget: int, stop: threading.Event
    ) -> NDArray[np.bool_]:
        """Gzip and lzf chunks of whole rows, on several threads, which HDF5 itself cannot do."""
        left = np.ones(len(rows), bool)
        dataset, chunks = self._dataset.id, self._dataset.chunks
        codec = Codec.of(pipeline(dataset.get_create_plist()), chunks, self._dataset.dtype)
        # A thread holds a chunk three times: stored, decoded, and the rows picked from it.
        if codec is None or chunks[1:] != out.shape[1:] or 3 * codec.size > budget:
            return left
        if chunks[0] < _FEWEST_ROWS and codec.size < _THREADED_BYTES:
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
            others = [
                pool.submit(work) for _ in range(threads - 1) if codec.size >= _THREADED_BYTES
            ]
            work()
            for other in others:
                other.result()
        return left

    def chunks_up_to(self, last_start: int, most: int) -> list[Any]:
        """Where the first chunks lie in the file, and how large they are."""
        found: list[Any] = []

        def visit(chunk: Any) -> bool | None:
            if chunk.chunk_offset[0] > last_start or len(found) >= most:
                return True
            found.append(tuple(chunk))
            return None

        with suppress(*HDF5_ERRORS):
            self._dataset.id.chunk_iter(visit)
        return found
