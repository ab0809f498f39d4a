"""Faults in the values of one dataset, found in one pass."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core import progress, regions
from h5studio.core.positions import earliest, locate, per_cell
from h5studio.core.records import Family, Node, Shape
from h5studio.core.regions import Region
from h5studio.core.slicing import cell_name
from h5studio.core.source import Block, Source
from h5studio.core.text import counted
from h5studio.models import Layer, Layout, Use, Weight
from h5studio.models.axes import unit_axes
from h5studio.models.health.findings import Finding, Severity
from h5studio.models.health.units import Units
from h5studio.models.keras.roles import is_known_role, must_be_finite, stem

# Halfway between the largest float16 and the next power of two: from here, rounding gives Inf.
_FLOAT16_OVERFLOW = 65520.0
# For the usual magnitude in a kernel. T5's embeddings, which are known to be large, have about 40.
_DIVERGED = 1e3
_SAMPLE = 1 << 15
_BLOCK_BYTES = 1 << 20
Test = Callable[[NDArray[Any]], NDArray[Any]]


@dataclass
class _Cells:
    """The cells that pass a test."""

    test: Test
    count: int = 0
    first: Shape | None = None
    in_fill: bool = False

    def add(self, region: Region, values: NDArray[Any]) -> None:
        mask = _apply(self.test, values, len(region))
        if found := int(np.count_nonzero(mask)):
            self.count += found
            self.first = earliest(self.first, locate(region, int(np.argmax(mask))))

    def add_fill(self, value: NDArray[Any], count: int) -> None:
        if _apply(self.test, value, 0):
            self.count += count
            self.in_fill = True

    def locate_in_fill(self, source: Source, node: Node) -> None:
        """Read from the start. That ends at the first unwritten cell, however large the rest."""
        assert node.shape is not None and node.type is not None
        cuts = regions.blocks(regions.whole(node.shape), node.type.itemsize)
        for region in source.fitting(node.path, cuts):
            progress.advance(0)
            mask = _apply(self.test, source.read_region(node.path, region), len(region))
            if mask.any():
                self.first = locate(region, int(np.argmax(mask)))
                return


def _apply(test: Test, values: NDArray[Any], rank: int) -> NDArray[Any]:
    """Test every float of each cell, inside compound, array and ragged types too."""
    if values.dtype.names is not None:
        mask = np.zeros(values.shape[:rank], bool)
        for name in values.dtype.names:
            mask |= _apply(test, values[name], rank)
        return mask
    if values.dtype == object:
        found = [isinstance(item, np.ndarray) and _apply(test, item, 0) for item in values.flat]
        return per_cell(np.array(found, bool).reshape(values.shape), rank)
    if values.dtype.kind in "fc" or "float" in values.dtype.name:
        return per_cell(test(values), rank)
    return np.zeros(values.shape[:rank], bool)


class Inspection:
    """Reads a dataset once. `weight` and `layer` are given for the parameters of a model."""

    def __init__(self, node: Node, weight: Weight | None, layer: Layer | None) -> None:
        assert node.type is not None
        self._node = node
        self._is_float = node.type.family is Family.FLOAT
        is_number = self._is_float or bool(weight and weight.quantized and node.type.is_real)
        self._weight = weight if is_number and weight and weight.use is Use.PARAMETER else None
        self._cells = {"nan": _Cells(np.isnan), "inf": _Cells(np.isinf)}
        self._units = None
        if self._weight and layer:
            self._cells["float16-overflow"] = _Cells(_overflows)
            if self._weight.is_variance:
                self._cells["negative-variance"] = _Cells(lambda values: values < 0)
            if self._weight.is_kernel and (axes := unit_axes(self._weight, layer)):
                self._units = Units(self._weight, axes)
        self._low, self._high = math.inf, -math.inf
        self._peak: tuple[float, float, Shape | None] = (0.0, 0.0, None)
        self._samples: list[NDArray[Any]] = []

    def read(self, source: Source) -> None:
        node = self._node
        assert node.type is not None
        with np.errstate(all="ignore"):
            used = regions.whole(node.shape or ())  # the node leaves out any spare rows
            for piece in source.scan(node.path, used, budget=_BLOCK_BYTES):
                if isinstance(piece, Block):
                    self._add(piece.region, piece.values)
                    progress.advance(regions.count_of(piece.region) * node.type.itemsize)
                else:
                    self._add_fill(np.asarray(piece.value), piece.count)
                    progress.advance(piece.count * node.type.itemsize)
            for cells in self._cells.values():
                if cells.in_fill:
                    cells.locate_in_fill(source, node)

    def _add_fill(self, value: NDArray[Any], count: int) -> None:
        for cells in self._cells.values():
            cells.add_fill(value, count)
        if self._is_float or self._weight:
            self._widen(float(value), float(value))
            self._units = self._units if value == 0 else None

    def _add(self, region: Region, values: NDArray[Any]) -> None:
        if not (self._is_float or self._weight):
            for cells in self._cells.values():
                cells.add(region, values)
            return
        if values.dtype.kind != "f" or values.itemsize < 4 or not values.dtype.isnative:
            values = values.astype(np.float32 if values.itemsize <= 4 else np.float64)
        low, high = values.min(), values.max()
        self._widen(float(low), float(high))
        extremes = np.array([low, high])
        is_finite = bool(np.isfinite(extremes).all())
        for cells in self._cells.values():
            if not is_finite or cells.test(extremes).any():
                cells.add(region, values)
        if self._weight:
            self._add_magnitudes(region, values, is_finite)

    def _widen(self, low: float, high: float) -> None:
        # NaN stays, so that a tensor with NaN never counts as constant.
        self._low = float(np.minimum(self._low, low))
        self._high = float(np.maximum(self._high, high))

    def _add_magnitudes(self, region: Region, values: NDArray[Any], is_finite: bool) -> None:
        values = np.ascontiguousarray(values, np.float64 if values.itemsize > 4 else np.float32)
        magnitudes = np.abs(values)
        if self._units:
            self._units.add(region, values, magnitudes)
        if not is_finite:
            magnitudes[~np.isfinite(magnitudes)] = 0
        index = int(magnitudes.argmax())
        if magnitudes.flat[index] > self._peak[0]:
            value = float(values.flat[index])
            self._peak = abs(value), value, locate(region, index)
        step = (self._node.count // _SAMPLE) | 1
        self._samples.append(magnitudes.ravel()[::step].copy())

    def findings(self) -> Iterator[Finding]:
        path = self._node.path
        texts = {
            "nan": "NaN value",
            "inf": "infinite value",
            "negative-variance": "negative variance",
            "float16-overflow": "value",
        }
        for kind, cells in self._cells.items():
            if cells.count:
                is_caution = kind == "float16-overflow"
                message = counted(cells.count, texts[kind]) + " too large for float16" * is_caution
                if cells.first:
                    message += f"{', the first' * (cells.count > 1)} at {cell_name(cells.first)}"
                if cells.in_fill:
                    message += " (cells that were never written have this value)"
                severity = Severity.CAUTION if is_caution else Severity.FAULT
                yield Finding(path, kind, message, severity, cells.first, cells.count)
        if self._low == self._high and math.isfinite(self._low):
            yield from self._uniformity()
        elif self._weight:
            yield from self._units.findings() if self._units else ()
            sample = np.concatenate([np.zeros(0), *self._samples])
            if not self._weight.quantized and (sample := sample[sample > 0]).size:
                yield from self._divergence(self._weight, sample)
                yield from self._outlier(self._weight, sample)

    def _uniformity(self) -> Iterator[Finding]:
        node = self._node
        if self._weight and self._weight.is_kernel and node.count > 1:
            kind = "constant" if self._low else "all-zero"
            message = f"All {node.count:,} values of this kernel are {self._low + 0.0:.6g}"
            yield Finding(node.path, kind, message, count=node.count)

    def _divergence(self, weight: Weight, sample: NDArray[Any]) -> Iterator[Finding]:
        peak, _, position = self._peak
        if not weight.is_kernel or weight.type.itemsize == 1 or peak <= _DIVERGED:
            return
        if (usual := float(np.quantile(sample, 0.9, method="lower"))) > _DIVERGED:
            # A regression with one output has weights as large as its targets.
            severity = Severity.CAUTION if weight.count == max(weight.shape) else Severity.FAULT
            message = f"Many values of this kernel are beyond ±{usual:.2g}, up to {peak:.3g}"
            yield Finding(weight.path, "diverged", message, severity, position)

    def _outlier(self, weight: Weight, sample: NDArray[Any]) -> Iterator[Finding]:
        peak, value, position = self._peak
        if len(sample) < 4 or position is None:
            return
        share = 0.99 if len(sample) >= 1000 else 0.9
        usual = float(np.quantile(sample, share, method="lower"))
        ratio = peak / usual
        # Biases and variances are heavy-tailed in sound models, and so are nearly dead kernels.
        if ratio > 25 and peak > 2 if weight.is_kernel else ratio > 200 and peak > 50:
            is_fault = ratio > 1e3 and peak > 1e3 and not weight.is_variance
            message = (
                f"The value {value:.4g} at {cell_name(position)} is far outside the others, "
                f"which mostly stay within ±{usual:.2g}"
            )
            severity = Severity.FAULT if is_fault else Severity.CAUTION
            yield Finding(weight.path, "outlier", message, severity, position)


def _overflows(values: NDArray[Any]) -> NDArray[Any]:
    magnitudes = np.abs(values.astype(np.float64))
    return (magnitudes >= _FLOAT16_OVERFLOW) & (magnitudes < math.inf)


def may_be_meant(finding: Finding, weight: Weight, layout: Layout) -> bool:
    """Outside Keras, masks and bounds are stored among the weights, under names of their own."""
    if finding.kind in ("nan", "inf"):
        return not must_be_finite(weight, layout)
    if weight.is_shadow and finding.kind == "all-zero":
        return True  # it starts so
    if layout.is_keras or is_known_role(stem(weight.base_role)):
        return False
    return finding.kind in ("all-zero", "constant", "diverged")
