"""Counts in bins, or counts per value, as bars."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import ArrayLike, NDArray
from PySide6.QtGui import QColor

from h5studio.core.text import printable
from h5studio.gui.plots import ticks
from h5studio.gui.plots.colours import series_colour
from h5studio.gui.plots.plot import Plot

_LOG_FLOOR = -0.3  # below the logarithm of one, so that a single value still makes a bar
_LOWEST_BAR = 3  # pixels, so that a few values show beside millions

Series = Sequence[tuple[str, ArrayLike, ArrayLike]]  # of each histogram: name, edges and counts


class Histogram(Plot):
    def __init__(self, name: str = "Histogram") -> None:
        super().__init__(name, zoomable=False)
        self.x_axis.setGrid(False)
        self.box.disableAutoRange()
        self._series: list[tuple[str, NDArray[np.float64], NDArray[np.float64]]] = []
        self._names: Sequence[str] = ()
        self._drawn: list[tuple[Any, NDArray[Any]]] = []  # bars, and their true tops
        self._unit = 1.0
        self._log = self._faint = False
        self.pointed.connect(self._read_out)
        self.restyled.connect(self._draw)
        self.box.sigResized.connect(self._lift)

    def show_counts(self, edges: ArrayLike, counts: ArrayLike, *, faint: bool = False) -> None:
        """One histogram; `faint` suits an estimate."""
        self._keep([("", edges, counts)], (), faint)

    def show_overlaid(self, series: Series) -> None:
        self._keep(series, (), False)

    def show_values(self, names: Sequence[str], counts: ArrayLike, *, faint: bool = False) -> None:
        """One bar for each named value."""
        self._keep([("", np.arange(len(names) + 1) - 0.5, counts)], names, faint)

    def set_log(self, log: bool) -> None:
        if log != self._log:
            self._log = log
            self._draw()

    def clear(self) -> None:
        self._keep([], (), False)

    def reset_zoom(self) -> None:
        self._draw()

    def _keep(self, series: Series, names: Sequence[str], faint: bool) -> None:
        self._series = [
            (name, np.asarray(edges, np.float64), np.asarray(counts, np.float64))
            for name, edges, counts in series
            if np.size(counts)
        ]
        self._names, self._faint = names, faint
        self._draw()

    def _draw(self) -> None:
        super().clear()
        self._drawn = []
        for axis in (self.x_axis, self.y_axis):
            axis.setVisible(bool(self._series))
        if not self._series:
            return
        low = min(float(edges[0]) for _, edges, _ in self._series)
        high = max(float(edges[-1]) for _, edges, _ in self._series)
        self._unit = ticks.drawing_unit(low, high)
        floor = _LOG_FLOOR if self._log else 0
        top = 1.0
        for index, (name, edges, counts) in enumerate(self._series):
            heights = np.log10(np.maximum(counts, 10**floor)) if self._log else counts
            top = max(top, float(heights.max()))
            bars = self._bars(edges / self._unit, heights, floor, series_colour(index))
            self.item.add(bars)
            self._drawn.append((bars, heights[heights > floor]))
            if name:
                self.add_to_legend(bars, name)
        self.y_axis.set_ticker(ticks.logarithmic if self._log else ticks.indices())
        if self._names:
            self.x_axis.set_ticker(ticks.named(range(len(self._names)), self._names), room=14)
        else:
            self.x_axis.set_ticker(ticks.scaled(self._unit), room=30)
        self.box.setXRange(low / self._unit, high / self._unit, padding=0.02)
        self.box.setYRange(floor, top * 1.05, padding=0)
        self._lift()

    def _lift(self, *_: object) -> None:
        floor, top = self.box.viewRange()[1]
        lowest = floor + (top - floor) * _LOWEST_BAR / max(30, self.box.height())
        for bars, tops in self._drawn:
            bars.setOpts(y1=np.maximum(tops, lowest))

    def _bars(self, edges: NDArray[Any], tops: NDArray[Any], floor: float, colour: QColor) -> Any:
        colour.setAlpha(110 if self._faint or len(self._series) > 1 else 255)
        gaps = np.diff(edges) * (0.08 if len(tops) <= 40 else 0)
        filled = tops > floor
        # The outline keeps a bin visible that is narrower than a pixel.
        outline = pg.mkPen(colour)
        return pg.BarGraphItem(
            x0=(edges[:-1] + gaps)[filled],
            x1=(edges[1:] - gaps)[filled],
            y0=floor,
            y1=tops[filled],
            brush=colour,
            pen=outline,
        )

    def _read_out(self, x: float, _: float) -> None:
        words = []
        for name, edges, counts in self._series:
            place = int(np.searchsorted(edges / self._unit, x, side="right")) - 1
            if 0 <= place < len(counts) and math.isfinite(counts[place]):
                bounds = " to ".join(map(ticks.number_text, edges[place : place + 2].tolist()))
                where = printable(self._names[place], limit=40) if self._names else bounds
                words.append(f"{printable(name)} {where}: {counts[place]:,.0f}".lstrip())
        self.readout.emit("   ".join(words))
