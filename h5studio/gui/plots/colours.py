"""Colour maps, and which colour a value gets."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtGui import QColor, QImage

from h5studio.analysis.previews.pixels import finite_range, fractions
from h5studio.gui.theme import colors

AUTOMATIC = "Automatic"
DIVERGING = "Blue to red"
SEQUENTIAL = "Viridis"
GREY = "Grey"
COLOUR_MAPS = (AUTOMATIC, SEQUENTIAL, "Magma", "Cividis", "Turbo", GREY, DIVERGING)

SHADES = 253  # odd, so that zero has a shade of its own; three more entries mark what is not finite
NOT_FINITE = ("NaN", "+Inf", "-Inf")

_OWN_MAPS = {
    GREY: ("#000000", "#ffffff"),
    DIVERGING: (
        *("#10356b", "#2a6cb3", "#6aa5d4", "#bcd7ea"),
        "#f7f6f4",
        *("#f6c9b0", "#e58566", "#bd3a34", "#73101f"),
    ),
}
_VIVID_MARKS = ("#ff2bd6", "#ff5a1f", "#00d5ff")
_MARKS = {
    DIVERGING: ("#00c853", "#ffd600", "#d500f9"),
    "Magma": ("#00e676", "#00d5ff", "#2962ff"),
    "Turbo": ("#ff2bd6", "#ffffff", "#9e9e9e"),
}
_GREY_GAP = "#a9adb3"
_GAPS = {GREY: "#7d9cc4", "Cividis": "#d9c2d6"}  # these maps hold grey themselves


def series_colour(index: int) -> QColor:
    series = colors().series
    return QColor(series[index % len(series)])


@dataclass(frozen=True, slots=True)
class Colouring:
    """What the user chose. Whatever is left open follows the data."""

    map: str = AUTOMATIC
    low: float | None = None
    high: float | None = None
    log: bool = False

    def fit(self, values: NDArray[Any]) -> "ColourScale":
        least, most = finite_range(values) or (0.0, 1.0)
        low, high = (least, most) if self.log else _without_outliers(values, least, most)
        is_signed = low < 0 < high
        name = self.map if self.map != AUTOMATIC else DIVERGING if is_signed else SEQUENTIAL
        if name == DIVERGING and not (self.log and least > 0):
            high = max(abs(low), abs(high))
            low = -high
        low = low if self.low is None else self.low
        high = max(low, high if self.high is None else self.high)
        knee = 0.0
        if self.log and low <= 0:
            sizes = np.abs(_sample(values))
            sizes = sizes[sizes > 0]
            knee = max(float(np.quantile(sizes, 0.05)) if sizes.size else 1.0, 1e-300)
        return ColourScale(name, low, high, self.log, knee, least < low, most > high)


def _sample(values: NDArray[Any]) -> NDArray[np.float64]:
    flat = values.ravel(order="K")
    sample = flat[:: flat.size // 20_000 | 1].astype(np.float64)
    return sample[np.isfinite(sample)]


def _without_outliers(values: NDArray[Any], least: float, most: float) -> tuple[float, float]:
    """The full range, unless a few values would leave all the others one colour."""
    sample = _sample(values)
    if sample.size < 200:
        return least, most
    low, high = np.quantile(sample, [0.005, 0.995], method="nearest").tolist()
    return (low, high) if 0 < high / 2 - low / 2 < (most / 2 - least / 2) / 12 else (least, most)


@dataclass(frozen=True, slots=True)
class ColourScale:
    map: str
    low: float
    high: float
    log: bool = False
    knee: float = 0.0  # a log scale that reaches zero is linear below this size
    clips_low: bool = False
    clips_high: bool = False
    has_gaps: bool = False  # NaN is expected, so it should not outshine the values

    @property
    def table(self) -> list[int]:
        table = [*colour_table(self.map)]
        if self.has_gaps:
            table[SHADES] = QColor(_GAPS.get(self.map, _GREY_GAP)).rgb()
        return table

    def fractions(self, values: NDArray[Any]) -> NDArray[np.floating[Any]]:
        """The place of each value along the colour bar."""
        if not self.log:
            return fractions(values, self.low, self.high)
        low, high = self._warp(np.array([self.low, self.high])).tolist()
        return fractions(self._warp(values), low, high)

    def _warp(self, values: NDArray[Any]) -> NDArray[np.float64]:
        wide: NDArray[np.float64] = values.astype(np.float64)
        with np.errstate(all="ignore"):
            if not self.knee:
                return np.log(np.maximum(wide, self.low))
            return np.copysign(np.logaddexp(np.log(np.abs(wide)) - math.log(self.knee), 0), wide)

    def shades(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        """Indices into `colour_table`."""
        places = self.fractions(values)
        places *= SHADES - 1
        places += 0.5
        with np.errstate(invalid="ignore"):
            shades = places.astype(np.uint8, order="C")
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            for offset, mask in enumerate(not_finite(values)):
                shades[mask] = SHADES + offset
        return shades

    def image(self, values: NDArray[Any]) -> QImage:
        image = to_image(self.shades(values), QImage.Format.Format_Indexed8)
        image.setColorTable(self.table)
        return image.convertToFormat(QImage.Format.Format_RGB32)


def not_finite(values: NDArray[Any]) -> list[NDArray[np.bool_]]:
    """Where each of `NOT_FINITE` is."""
    return [np.isnan(values), values == np.inf, values == -np.inf]


@functools.cache
def colour_table(name: str) -> list[int]:
    """`SHADES` colours from low to high, then those of `NOT_FINITE`, as 0xAARRGGBB."""
    if name in _OWN_MAPS:
        stops = np.array([list(bytes.fromhex(stop[1:])) for stop in _OWN_MAPS[name]], np.float64)
    else:
        stops = pg.colormap.get(name.lower()).color[:, :3] * 255
    along = np.linspace(0, len(stops) - 1, SHADES)
    red, green, blue = (
        np.rint(np.interp(along, np.arange(len(stops)), channel)).astype(np.int64)
        for channel in stops.T
    )
    table: list[int] = (0xFF000000 | red << 16 | green << 8 | blue).tolist()
    return table + [QColor(mark).rgb() for mark in _MARKS.get(name, _VIVID_MARKS)]


def depth_colour(place: int, count: int) -> QColor:
    """Blue for the first of a model's layers, green for the last."""
    depth = place / max(1, count - 1)
    return QColor(colour_table(SEQUENTIAL)[int((0.28 + 0.55 * depth) * SHADES)])


def to_image(pixels: NDArray[np.uint8], layout: QImage.Format | None = None) -> QImage:
    """Grey (y, x), RGB or RGBA (y, x, channel) bytes as an image that owns its memory."""
    if layout is None:
        layout = {
            (): QImage.Format.Format_Grayscale8,
            (1,): QImage.Format.Format_Grayscale8,
            (3,): QImage.Format.Format_RGB888,
            (4,): QImage.Format.Format_RGBA8888,
        }[pixels.shape[2:]]
    height, width = pixels.shape[:2]
    packed = np.ascontiguousarray(pixels)
    return QImage(packed.data, width, height, packed.nbytes // max(1, height), layout).copy()
