"""One fold as Average reads it: plain floats straight from the file, and units in a new order."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core import regions
from h5studio.core.placement import Placement, Run
from h5studio.core.records import Shape
from h5studio.core.regions import Region
from h5studio.core.source import Source, SourceView
from h5studio.files.direct import DirectReader
from h5studio.models import Weight
from h5studio.models.alignment.wiring import Reordering, moved


def dtype_of(source: Source, weight: Weight) -> np.dtype[Any]:
    """The type of a tensor's values as they are read, in this machine's byte order."""
    if weight.type.name in ("float16", "float32", "float64"):
        return np.dtype(weight.type.name)
    dtype = source.read_region(weight.path, tuple(range(min(1, n)) for n in weight.shape)).dtype
    return dtype if dtype.isnative else dtype.newbyteorder("=")


class Fold(SourceView):
    """Of reordered tensors it holds one at a time, whole. Closing it leaves its source open."""

    def __init__(
        self, source: Source, placement: Placement, reordering: Reordering | None = None
    ) -> None:
        super().__init__(source)
        self._runs, self._reordering = placement.runs, reordering or {}
        self._held: dict[str, NDArray[Any]] = {}
        self._has_all_checksums = bool(placement.checksums)
        self._reader = DirectReader(source.file, self._runs.values(), placement.checksums)

    def run(self, path: str) -> Run | None:
        return None if path in self._reordering else self._runs.get(path)

    def read_run(self, run: Run, start: int, out: NDArray[Any]) -> None:
        """Fill `out` with the values from index `start` on. Any thread may call this."""
        self._reader.read_into(run, start * out.itemsize, out.view(np.uint8).data)

    def verify(self) -> None:
        """Call it after the reading, which has done most of the work."""
        self._reader.verify()
        if not self._has_all_checksums:
            self.source.verify()

    def read_region(self, path: str, region: Region) -> NDArray[Any]:
        if path not in self._reordering:
            return self._read_stored(path, region)
        if path not in self._held:
            self._held.clear()
            self._held[path] = moved(self.source.read(path), self._reordering[path])
        return self._held[path][regions.as_slices(region)].copy()

    def _read_stored(self, path: str, region: Region) -> NDArray[Any]:
        run, shape = self._runs.get(path), regions.shape_of(region)
        if run is None or 0 in shape or regions.run_start(region, run.shape) is None:
            return self.source.read_region(path, region)
        values = np.empty(math.prod(shape), run.dtype)
        self.read_run(run, run.start_of(region), values)
        return values.reshape(shape)

    def chunks(self, path: str) -> Shape | None:
        return None if path in self._runs else self.source.chunks(path)

    def close(self) -> None:
        self._reader.close()
