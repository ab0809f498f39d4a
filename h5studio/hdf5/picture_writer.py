"""Writing pictures, one at a time, and the columns that go with them."""

from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from h5studio.core.text import encode

_CHUNK_BYTES = 256 << 10


class PictureWriter:
    """One dataset of pictures, which can be appended to later."""

    def __init__(self, group: Any, most: int, shape: tuple[int, ...], dtype: str) -> None:
        rows = max(1, min(most, _CHUNK_BYTES // np.empty(shape, dtype).nbytes))
        self._group, self._count = group, 0
        self._pictures = group.create_dataset(
            "images", (most, *shape), dtype, maxshape=(None, *shape), chunks=(rows, *shape)
        )

    def add(self, pixels: NDArray[Any]) -> None:
        self._pictures[self._count] = pixels
        self._count += 1

    def finish(self, **columns: NDArray[Any] | list[str]) -> None:
        self._pictures.resize(self._count, 0)
        for name, values in columns.items():
            if isinstance(values, list):
                values = np.array([*map(encode, values)], h5py.string_dtype())
            self._group.create_dataset(name, data=values, maxshape=(None, *values.shape[1:]))
