"""Where a file's values lie, so that they can be read and replaced without its library."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from h5studio.core import regions
from h5studio.core.records import Shape
from h5studio.core.regions import Region

if TYPE_CHECKING:
    import numpy as np


class Checksum(NamedTuple):
    """A stretch of a file under a CRC-32, which whoever reads it directly has to verify."""

    name: str
    file: Path
    offset: int
    size: int
    expected: int
    start: int = 0  # the sum of what the stretch is the rest of


class Place(NamedTuple):
    file: Path
    offset: int
    checksum: Checksum | None = None


class Run(NamedTuple):
    """A tensor whose values lie side by side in the file.

    Reading it needs no HDF5, whose lock allows one thread and whose every call is slow.
    """

    offset: int
    shape: Shape
    dtype: "np.dtype[Any]"
    file: Path | None = None  # if it may be another than the source's own
    checksum: Checksum | None = None

    def start_of(self, region: Region) -> int:
        """The index of the first value of a region whose values lie side by side."""
        start = regions.run_start(region, self.shape)
        assert start is not None
        return start


@dataclass(frozen=True, slots=True)
class Placement:
    runs: Mapping[str, Run] = field(default_factory=dict)  # of the plain floats, by path
    structure: tuple[range, ...] = ()  # all the file's bytes but the values, if they are few
    is_self_contained: bool = False  # and tidy, so that a copy of its bytes stands anywhere
    checksums: tuple[Checksum, ...] = ()  # all that `Source.verify` checks, if they lie plainly
    digest: bytes = b""  # if given, equal for files that describe just the same model
