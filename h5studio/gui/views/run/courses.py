"""The norm, change and distribution of one layer or weight through a run."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QWidget

from h5studio.analysis.runs.records import SAMPLE, Event, Numbers
from h5studio.gui import theme
from h5studio.gui.plots import ticks
from h5studio.gui.plots.colours import series_colour
from h5studio.gui.plots.plot import Plot
from h5studio.gui.runs.open_runs import OpenRun
from h5studio.gui.widgets.boxes import hbox, vbox
from h5studio.gui.widgets.labels import ElidedLabel

_LOG_FROM = 300  # times between the least and the most
_BANDS = ((0, 6, 30), (1, 5, 55), (2, 4, 85))  # two of the percentiles, and the opacity between
_MEDIAN = 3


def figure(value: float, *, as_share: bool = False) -> str:
    if not np.isfinite(value):
        return "–"
    return ticks.number_text(value * 100, 3) + "%" if as_share else ticks.number_text(value, 4)


def needs_log(values: Numbers) -> bool:
    """Whether a linear scale would flatten all but the largest."""
    finite = values[np.isfinite(values)]
    return bool(finite.size and finite.min() > 0 and finite.max() > _LOG_FROM * finite.min())


class Courses(QWidget):
    picked = Signal(int)  # a checkpoint

    def __init__(self) -> None:
        super().__init__()
        names = ("Norm", "Change", "Distribution")
        self.plots = [Plot(name, zoomable=False) for name in names]
        self.titles = [ElidedLabel(role="muted") for _ in names]
        self._places: Numbers = np.zeros(1)
        self._cursors = [pg.InfiniteLine() for _ in names]
        columns = []
        for title, plot, cursor in zip(self.titles, self.plots, self._cursors, strict=True):
            title.setContentsMargins(12, 0, 0, 0)
            plot.x_axis.set_ticker(ticks.linear, room=28)
            plot.box.addItem(cursor, ignoreBounds=True)
            plot.item.grid.setContentsMargins(2, 8, 10, 2)
            plot.clicked.connect(lambda x, _: self.picked.emit(int(abs(self._places - x).argmin())))
            columns.append((vbox(title, (plot, 1), gap=3), 1))
        hbox(*columns, on=self, margins=(0, 2, 0, 0), gap=1)
        self.setMinimumHeight(150)

    def draw(self, state: OpenRun, tracks: Sequence[int], events: Sequence[Event]) -> None:
        timeline, at = state.timeline, state.wanted
        self._places = places = _places(state)
        main = max(tracks, key=lambda track: timeline.tracks[track].size)
        norms, changes = timeline.norms(tracks), timeline.changes(tracks)
        spread, track = timeline.spread(main), timeline.tracks[main]
        self.titles[0].setText(f"Norm: {figure(norms[at])}")
        self.titles[1].setText(f"Change: {figure(changes[at], as_share=True)}")
        self.titles[2].setText(f"Values of {track.role}")
        tips = (
            "The square root of the sum of the squared values",
            "The norm of the difference from the checkpoint before, as a share of that one's norm",
            "The median, and bands for the middle 50%, the middle 90% and all of the values"
            + f". Percentiles are estimated from about {SAMPLE:,} values" * (track.size > SAMPLE),
        )
        colors = theme.colors()
        marks = {x.checkpoint: colors.error if x.is_fault else colors.warning for x in events[::-1]}
        for plot, title, cursor, tip in zip(
            self.plots, self.titles, self._cursors, tips, strict=True
        ):
            title.setToolTip(tip)
            plot.clear()
            plot.set_labels(x=state.run.unit)
            plot.box.setXRange(places[0], places[-1], padding=0.04)
            cursor.setPen(colors.muted)
            cursor.setValue(places[at])
            for place, colour in marks.items():
                pen = pg.mkPen(colour, style=Qt.PenStyle.DashLine)
                plot.item.add(pg.InfiniteLine(places[place], pen=pen))
        self._curve(0, norms)
        self._curve(1, changes * 100, "%")
        self._bands(spread)

    def _curve(self, which: int, values: Numbers, unit: str = "") -> None:
        plot, is_log = self.plots[which], needs_log(values)
        plot.y_axis.set_ticker(
            partial(_with_unit, _powers if is_log else ticks.linear, unit), room=20
        )
        drawn = np.log10(values) if is_log else values
        plot.add_line(self._places, drawn, series=which, points=len(values) <= 40)
        _fit(plot, drawn if is_log or not unit else np.append(drawn, 0))

    def _bands(self, spread: Numbers) -> None:
        plot, peaks = self.plots[2], np.abs(spread).max(axis=1)
        is_log = needs_log(peaks)
        knee = 10 ** np.floor(np.log10(np.nanmin(peaks))) if is_log else 1.0
        drawn = np.sign(spread) * np.log10(1 + np.abs(spread) / knee) if is_log else spread
        plot.y_axis.set_ticker(partial(_signed_powers, knee) if is_log else ticks.linear)
        known = np.isfinite(peaks)
        for low, high, opacity in _BANDS:
            wash = series_colour(2)
            wash.setAlpha(opacity)
            edges = (pg.PlotCurveItem(self._places[known], drawn[known, at]) for at in (low, high))
            plot.item.add(pg.FillBetweenItem(*edges, brush=wash))
        plot.add_line(self._places, drawn[:, _MEDIAN], series=2)
        # A few outliers must not flatten the bands that hold most of the values.
        inner = drawn[known][:, [1, 5]]
        reach = np.ptp(inner) if inner.size and not is_log else 0
        _fit(plot, drawn.clip(inner.min() - reach, inner.max() + reach) if reach else drawn)


def _places(state: OpenRun) -> Numbers:
    """Each checkpoint's step. One without lies a usual gap beside its neighbour."""
    steps = np.array([np.nan if x.step is None else x.step for x in state.run.checkpoints])
    known = np.flatnonzero(np.isfinite(steps))
    order = np.arange(len(steps))
    if len(known) < 2:
        return order.astype(np.float64) + 1
    nearest = order.clip(known[0], known[-1])
    places: Numbers = steps[nearest] + (order - nearest) * np.median(np.diff(steps[known]))
    return places


def _fit(plot: Plot, values: Numbers) -> None:
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
    room = max((high - low) * 0.06, abs(high) * 1e-3) or 1
    plot.box.setYRange(low - room, high + room, padding=0)


def _powers(low: float, high: float, most: int) -> list[ticks.Tick]:
    powers = range(int(np.ceil(low)), int(np.floor(min(high, 308))) + 1)
    return [(at, ticks.number_text(10.0**at, 3)) for at in powers[:: len(powers) // most + 1]]


def _signed_powers(knee: float, low: float, high: float, most: int) -> list[ticks.Tick]:
    reach = int(max(-low, high))
    step = 2 * reach // most + 1
    sizes = [(at, ticks.number_text(knee * 10.0**at, 3)) for at in range(step, reach + 1, step)]
    return [*((-at, f"-{text}") for at, text in sizes), (0, "0"), *sizes]


def _with_unit(
    ticker: ticks.Ticker, unit: str, low: float, high: float, most: int
) -> list[ticks.Tick]:
    return [(at, text + unit) for at, text in ticker(low, high, most)]
