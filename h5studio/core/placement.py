"""Where a file's values lie, so that they can be read and replaced without its library."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from h5studio.core import regions
from h5studio.core.records import Shape
from h5studio.core.regions import Region

if TYPE_CHECKING:
    import numpy as np


class Run(NamedTuple):
    """A tensor whose values lie side by side in the file.

    Reading it needs no HDF5, whose lock allows one thread and whose every call is slow.
    """

    offset: int
    shape: Shape
    dtype: "np.dtype[Any]"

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
