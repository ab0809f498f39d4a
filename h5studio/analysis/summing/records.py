"""What statistics say. Importing this loads no NumPy."""

import math
from dataclasses import dataclass

from h5studio.core.errors import RefusedError

MAX_BINS = 100_000


@dataclass(frozen=True, slots=True)
class Binning:
    """At most `bins` bins. `range`, or `robust` to leave out outliers, narrows only these."""

    bins: int = 64
    range: tuple[float, float] | None = None
    robust: bool = False

    def __post_init__(self) -> None:
        if not 1 <= self.bins <= MAX_BINS:
            raise RefusedError(
                f"a histogram cannot have {self.bins:,} bins", advice=f"Choose 1 to {MAX_BINS:,}"
            )
        if self.range and not -math.inf < self.range[0] <= self.range[1] < math.inf:
            raise RefusedError(
                f"{self.range[0]} to {self.range[1]} is no range for a histogram",
                advice="Give two finite numbers, the smaller first",
            )


@dataclass(frozen=True, slots=True)
class Histogram:
    """As `np.histogram` counts on these edges: each bin holds its left edge, the last both."""

    edges: tuple[float, ...] = ()
    counts: tuple[int, ...] = ()
    below: int = 0  # finite values outside a chosen range
    above: int = 0


@dataclass(frozen=True, slots=True)
class Stats:
    """`min` to `std` are over the finite values, and None where there are none.

    In an estimate, `count` is of the whole and all else is of the `sampled` values.
    """

    count: int
    finite: int
    nan: int
    inf: int
    zeros: int
    min: int | float | None
    max: int | float | None
    mean: float | None
    std: float | None  # of the population: ddof 0
    histogram: Histogram
    value_counts: tuple[tuple[int, int], ...] = ()  # for a few distinct whole numbers, ascending
    fill: int = 0  # values that were never written
    exact: bool = True
    sampled: int = 0
    of: str = ""  # "magnitude" for complex numbers
    missing: int = 0  # marked so by a convention, and left out of every other figure
