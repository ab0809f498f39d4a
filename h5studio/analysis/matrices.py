"""A weight as a matrix: the norms of its rows and columns, and its singular values."""

import functools
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.analysis.describe import Description
from h5studio.analysis.kernels import order_of
from h5studio.analysis.previews.sampling import at_most
from h5studio.core import progress, regions
from h5studio.core.errors import RefusedError
from h5studio.core.records import Shape
from h5studio.core.regions import Region
from h5studio.core.source import Source
from h5studio.models.axes import Order, is_by_head
from h5studio.models.quantized import dequantized

MAX_SIDE = 1 << 24
MAX_FLATTENED = 1 << 26  # elements of a weight with more than two axes, which is read whole
MAX_SPECTRUM = 8192  # the shorter side; its square is held in memory
_MOST_POINTS = 4000
_PICTURE_SIDE = 400


def is_packed(found: Description) -> bool:
    return found.quantized and found.element is not None and found.element.itemsize == 1


class Matrix:
    """More than two axes are folded so that one side counts the inputs and one the outputs."""

    def __init__(
        self, source: Source, found: Description, *, real: bool, cut: int | None = None
    ) -> None:
        """The axes before `cut` make the rows. Given that, a vector or a scalar is one row."""
        self._source, self._path = source, found.node.path
        scheme = dequantized(source, self._path) if real else None
        self.rule = scheme.rule if scheme else ""
        self._whole: Shape = scheme.shape if scheme else source.dataset(self._path).shape or ()
        self._read: Callable[[Region], NDArray[Any]] = (
            functools.partial(scheme.read, source)
            if scheme
            else functools.partial(source.read_region, self._path)
        )
        outputs_first = order_of(found) in (Order.PYTORCH, Order.CHANNELS_LAST)
        is_flat = len(self._whole) < 2 and cut is None
        cut = (1 if is_by_head(found.role) or outputs_first else -1) if cut is None else cut
        names = [axis.label for axis in found.axes if axis.label]
        names = names if len(names) == len(self._whole) else []
        self.labels = " × ".join(names[:cut]), " × ".join(names[cut:])
        self._is_plain = len(self._whole) == 2 and cut != 0
        self.shape = math.prod(self._whole[:cut]), math.prod(self._whole[cut:])
        self.chunks = None if scheme or not self._is_plain else source.chunks(self._path)
        if len(self._whole) > 2 and math.prod(self.shape) > MAX_FLATTENED:
            raise self.refusal(f"with over two axes, the limit is {MAX_FLATTENED:,} values")
        if is_flat or not 0 < min(self.shape) <= max(self.shape) <= MAX_SIDE:
            raise self.refusal(f"this needs a matrix with sides from 1 to {MAX_SIDE:,}")

    def refusal(
        self, problem: str, advice: str = "Export a slice of it, and open that"
    ) -> RefusedError:
        return RefusedError(problem, file=self._source.file, path=self._path, advice=advice)

    @functools.cached_property
    def _flattened(self) -> NDArray[Any]:
        return self._read(regions.whole(self._whole)).reshape(self.shape)

    def read(self, region: Region) -> NDArray[np.float64]:
        is_plain = self._is_plain
        values = self._read(region) if is_plain else self._flattened[regions.as_slices(region)]
        return values.astype(np.float64)


@dataclass(frozen=True, slots=True)
class Lengths:
    """The norms along one side. A long side keeps the least and largest of each stretch."""

    count: int
    indices: NDArray[np.intp]
    norms: NDArray[np.float64]
    median: float
    zeros: int
    not_finite: int

    def summary(self, side: str) -> str:
        words = [f"{side.capitalize()} norms: median {self.median:.3g}"]
        words += [f"{self.zeros:,} zero"] * bool(self.zeros)
        words += [f"{self.not_finite:,} not finite"] * bool(self.not_finite)
        return ", ".join(words)


@dataclass(frozen=True, slots=True)
class Norms:
    rows: Lengths
    columns: Lengths
    rule: str  # how real values were made from quantized ones
    labels: tuple[str, str]  # what the rows and columns mean, if that is known


def norms(source: Source, found: Description) -> Norms:
    matrix = Matrix(source, found, real=is_packed(found))
    rows, columns = (np.zeros(side) for side in matrix.shape)
    progress.begin("Measuring rows and columns", math.prod(matrix.shape), "values")
    for block in regions.blocks(regions.whole(matrix.shape), 8, chunks=matrix.chunks):
        values = matrix.read(block)
        with np.errstate(all="ignore"):
            for axis, sums in enumerate((rows, columns)):
                place = regions.as_slices(block)[axis]
                sums[place] = np.hypot(sums[place], norms_along(values, 1 - axis))
        progress.advance(values.size)
    return Norms(lengths_of(rows), lengths_of(columns), matrix.rule, matrix.labels)


def norms_along(values: NDArray[np.float64], axis: int) -> NDArray[np.float64]:
    found: NDArray[np.float64] = np.linalg.norm(values, axis=axis)
    # Squares of doubles can overflow or vanish, which the slower way avoids.
    if not ((found > 1e-140) & (found < np.inf)).all():
        found = np.hypot.reduce(values, axis=axis, initial=0)
    return found


def lengths_of(norms: NDArray[np.float64]) -> Lengths:
    is_finite = np.isfinite(norms)
    indices = np.arange(len(norms))
    if len(norms) > _MOST_POINTS:
        stretches = np.array_split(indices, _MOST_POINTS // 2)
        picks = (np.argmin, np.argmax)
        indices = np.unique([part[pick(norms[part])] for part in stretches for pick in picks])
    median = float(np.median(norms[is_finite])) if is_finite.any() else math.nan
    zeros, not_finite = int((norms == 0).sum()), int((~is_finite).sum())
    return Lengths(len(norms), indices, norms[indices], median, zeros, not_finite)


@dataclass(frozen=True, slots=True)
class Spectrum:
    values: NDArray[np.float64]  # the singular values, largest first

    @property
    def _relative(self) -> NDArray[np.float64]:
        positive = self.values[self.values > 0]
        return positive / positive[:1]

    @property
    def effective_rank(self) -> float:
        """The exponential of the entropy of the singular values, taken as shares of their sum."""
        shares = self._relative / self._relative.sum()
        return math.exp(-float(shares @ np.log(shares))) if len(shares) else 0.0

    @property
    def stable_rank(self) -> float:
        return float(self._relative @ self._relative)

    def rank_holding(self, share: float) -> int:
        """How many singular values make up this share of the sum of all their squares."""
        sums = np.cumsum(self._relative**2)
        return int(np.searchsorted(sums, share * sums[-1])) + 1 if len(sums) else 0


def spectrum(source: Source, found: Description) -> Spectrum:
    """Exact. The long side is folded, a block at a time, into a triangle with the same spectrum."""
    matrix = Matrix(source, found, real=is_packed(found))
    short, long = sorted(matrix.shape)
    if short > MAX_SPECTRUM:
        raise matrix.refusal(f"both its sides are beyond the limit of {MAX_SPECTRUM:,}")
    is_tall = matrix.shape[0] == long
    step = max(short, regions.BLOCK_BYTES // (8 * short))
    kept = np.empty((0, short))
    progress.begin("Finding the singular values", -(-long // step), "blocks")
    for start in range(0, long, step):
        part = range(start, min(long, start + step))
        block = (
            matrix.read((part, range(short))) if is_tall else matrix.read((range(short), part)).T
        )
        if not np.isfinite(block).all():
            raise matrix.refusal("it holds NaN or Inf", "Find them on the file's Health tab")
        kept = np.concatenate([kept, block])
        if part.stop < long:
            kept = _patiently(functools.partial(np.linalg.qr, kept, "r"))
            progress.advance()
    try:
        return Spectrum(_patiently(functools.partial(np.linalg.svdvals, kept)))
    except np.linalg.LinAlgError:
        raise matrix.refusal("its values are too large to decompose", "Scale them down") from None


def _patiently(work: Callable[[], Any]) -> Any:
    """One LAPACK call can take minutes, and must not be mistaken for a hang."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(work)
        while not wait([future], 0.2).done:
            progress.advance(0)
        return future.result()


@dataclass(frozen=True, slots=True)
class Picture:
    values: NDArray[np.float64]
    rows: range
    columns: range


@dataclass(frozen=True, slots=True)
class StoredAndReal:
    stored: Picture
    real: Picture
    rule: str


def stored_and_real(
    source: Source, found: Description, seen: Region | None = None
) -> StoredAndReal:
    """Pictures of a quantized kernel, or of the part `seen`. Large ones take every nth value."""
    stored, real = (Matrix(source, found, real=is_real) for is_real in (False, True))
    return StoredAndReal(_picture(stored, seen), _picture(real, seen), real.rule)


def _picture(matrix: Matrix, seen: Region | None) -> Picture:
    spans = zip(seen or regions.whole(matrix.shape), matrix.shape, strict=True)
    rows, columns = (
        at_most(range(min(span.start, side), min(span.stop, side)), _PICTURE_SIDE)
        for span, side in spans
    )
    return Picture(matrix.read((rows, columns)), rows, columns)
