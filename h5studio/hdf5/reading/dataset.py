"""What a dataset's header says about it. Nothing here reads values or walks a large index."""

import math
from functools import cached_property
from typing import Any

from h5py import h5d, h5t

from h5studio.core.records import Shape
from h5studio.hdf5.reading import attributes, external_values, filters, types
from h5studio.hdf5.reading.links import Place

_FEW_CHUNKS = 64


class Header:
    """Keeps no hold on the dataset, which HDF5 reopens with other settings only once closed."""

    def __init__(self, place: Place) -> None:
        dataset, stored = place.id, place.id.get_type()
        self.file = place.file
        self.creation: Any = dataset.get_create_plist()
        self.layout: int = self.creation.get_layout()
        self.shape: Shape | None = dataset.get_space().shape
        is_opaque = stored.get_class() == h5t.OPAQUE
        self.reading = types.reading(stored, attributes.marked_type(dataset) if is_opaque else "")
        self.itemsize: int = stored.get_size()
        self.has_named_type: bool = stored.committed()
        self.is_verbatim = not self.reading.dtype.hasobject and stored == self.reading.memory
        is_chunked = self.layout == h5d.CHUNKED
        self.chunks: Shape | None = self.creation.get_chunk() if is_chunked else None
        self.filters = filters.pipeline(self.creation) if is_chunked else ()
        self.is_external = self.layout == h5d.CONTIGUOUS and self.creation.get_external_count() > 0

    @property
    def is_plain(self) -> bool:
        """Whether its values are one run of bytes in this file."""
        return self.layout == h5d.CONTIGUOUS and not self.is_external

    @property
    def size(self) -> int:
        return 0 if self.shape is None else math.prod(self.shape) * self.itemsize

    @property
    def chunk_size(self) -> int:
        return math.prod(self.chunks) * self.itemsize if self.chunks else 0

    @property
    def is_quick_to_measure(self) -> bool:
        if self.chunks is None or self.shape is None:
            return bool(self.layout != h5d.VIRTUAL)
        grid = (-(-size // edge) for size, edge in zip(self.shape, self.chunks, strict=True))
        return math.prod(grid) <= _FEW_CHUNKS

    @cached_property
    def problem(self) -> str:
        """Why none of its values can be read."""
        if self.reading.problem:
            return f"{self.reading.problem}. Use the program that wrote it."
        if self.is_external:
            return external_values.external_problem(self.file, self.creation, self.size)
        if self.layout == h5d.VIRTUAL and not self.file.is_native:
            return (
                "a virtual dataset cannot be read while its file is truncated, being written, "
                "inside an archive or at a URL. Open its source files instead."
            )
        return filters.missing_text(self.filters)
