"""A matrix in compressed rows or columns, as SciPy, AnnData and MATLAB store it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.conventions.decoding import MalformedError
from h5studio.core import progress, regions
from h5studio.core.errors import blamed_on
from h5studio.core.regions import Region
from h5studio.core.source import Source

Array = NDArray[Any]
Entries = tuple[Array, Array, Array]  # rows, columns and values

ENTRIES = 1 << 18  # read at once


@dataclass(frozen=True, slots=True)
class Compressed:
    """Line `j` has `values[starts[j]:starts[j + 1]]`, where the same part of `places` says."""

    path: str
    names: tuple[str, str, str]  # of the starts, the places and the values
    shape: tuple[int, ...]
    by_columns: bool
    stored: int

    def entries(self, source: Source, lines: range) -> Iterator[Entries]:
        """Those of consecutive lines, a few at a time."""
        starts, places, values = (f"{self.path}/{name}" for name in self.names)
        for start in range(lines.start, lines.stop, ENTRIES):
            span = range(start, min(lines.stop, start + ENTRIES) + 1)
            ends = source.read_region(starts, (span,)).astype(np.int64)
            if ends[0] < 0 or ends[-1] > self.stored or (np.diff(ends) < 0).any():
                raise MalformedError(f"its {self.names[0]} does not ascend within its data")
            for first in range(ends[0], ends[-1], ENTRIES):
                chosen = range(first, min(ends[-1], first + ENTRIES))
                counts = np.diff(ends.clip(chosen.start, chosen.stop))
                major = np.repeat(np.arange(start, span.stop - 1), counts)
                minor = source.read_region(places, (chosen,)).astype(np.int64)
                if minor.min() < 0 or minor.max() >= self.shape[not self.by_columns]:
                    raise MalformedError("its indices lie outside its shape")
                found = source.read_region(values, (chosen,))
                progress.advance(0)
                yield (minor, major, found) if self.by_columns else (major, minor, found)

    def dense(
        self,
        source: Source,
        region: Region,
        dtype: np.dtype[Any],
        cast: Callable[[Array, np.dtype[Any]], Array] = np.asarray,
    ) -> Array:
        dense = np.zeros(regions.shape_of(region), dtype)
        if not dense.size:
            return dense
        lines = region[self.by_columns]
        # Lines that lie far apart are cheaper to seek than to read past.
        is_far = (lines.step - 1) * self.stored > 20_000 * self.shape[self.by_columns]
        spans = [range(at, at + 1) for at in lines] if is_far else [range(lines[0], lines[-1] + 1)]
        with blamed_on(source.file, self.path):
            for span in spans:
                for *places, values in self.entries(source, span):
                    flat, keep = np.zeros(len(values), np.int64), np.ones(len(values), bool)
                    for found, axis in zip(places, region, strict=True):
                        at = found - axis.start
                        if axis.step > 1:
                            at, rest = np.divmod(at, axis.step)
                            keep &= rest == 0
                        keep &= (at >= 0) & (at < len(axis))
                        flat = flat * len(axis) + at
                    # Repeats add up.
                    np.add.at(dense.reshape(-1), flat[keep], cast(values[keep], dtype))
        return dense
