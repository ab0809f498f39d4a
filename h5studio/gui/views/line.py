"""Values along one axis. A long line is sampled at once, and then scanned for its extremes."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray

from h5studio.analysis.previews.lines import Detail, Stretch, Trace, read_line, scan_line
from h5studio.analysis.previews.pixels import finite_range
from h5studio.analysis.previews.sampling import GLANCE, PATIENCE
from h5studio.core.records import Family, Shape
from h5studio.core.slicing import cell_name, last_axes
from h5studio.core.text import counted
from h5studio.gui import theme
from h5studio.gui.plots import ticks
from h5studio.gui.plots.colours import series_colour
from h5studio.gui.plots.plot import Plot
from h5studio.gui.subject import Subject
from h5studio.gui.views import catalog
from h5studio.gui.views.axis_selector import axis_name
from h5studio.gui.views.plotted import PlottedView, scale_ticker
from h5studio.gui.widgets.labels import Label
from h5studio.gui.workspace import Workspace

_MOST_DOTS = 130
_FEWEST_VISIBLE = 2

Floats = NDArray[np.float64]


class _LinePlot(Plot):
    def __init__(self) -> None:
        super().__init__("Line")
        self.box.setMouseEnabled(y=False)
        self.box.disableAutoRange()
        self._extent = (0.0, 1.0)

    def set_extent(self, low: float, high: float, least: float) -> bool:
        """Limit panning and zooming. Tells whether the extent has changed."""
        margin = (high - low) * 0.015
        before, self._extent = self._extent, (low - margin, high + margin)
        self.box.setLimits(xMin=low - margin, xMax=high + margin, minXRange=min(least, high - low))
        return before != self._extent

    def reset_zoom(self) -> None:
        self.box.setXRange(*self._extent, padding=0)


class LineView(PlottedView):
    roles = ("Along",)

    def __init__(self, workspace: Workspace) -> None:
        self._line = _LinePlot()
        super().__init__(workspace, self._line)
        self.overview: Trace | None = None
        self.detail: Trace | None = None
        self._stretch: Stretch | None = None
        self._asked: range | None = None
        self._scale: Floats | None = None  # x of each value, where a whole line has a scale
        self._hidden = 0
        self._drawn_for = (0.0, 0.0, 0.0)
        limits = self.range_tools(self._draw, "Logarithmic values")
        self.add_tools([Label("Values", "muted"), *limits])
        self.plot.pointed.connect(self._read_out)
        self.plot.double_clicked.connect(self._open_cell)
        self.plot.restyled.connect(self._draw)

    def default_axes(self, subject: Subject, shape: Shape) -> tuple[int, ...]:
        (last,) = last_axes(shape, 1)
        longest = shape.index(max(shape))
        return (longest,) if shape[last] <= 4 else (last,)

    def prepare(self, subject: Subject) -> None:
        super().prepare(subject)
        if self.is_new or (self._stretch and self._stretch.slicing.shape != self.slicing.shape):
            self._stretch = None  # what is still drawn is not of this subject
        if self.is_new and not self.is_like_last:
            self.low.clear()
            self.high.clear()

    def request(self, subject: Subject) -> None:
        self.stop_refining()
        stretch = Stretch(self.slicing, range(self.slicing.sizes[0]), self.field.column)
        allowance = GLANCE if self.is_new else PATIENCE
        question = subject.call(read_line, stretch, allowance)
        self.fetch(question, lambda trace: self._show_first(subject, stretch, trace))

    def release(self) -> None:
        self.stop_refining()
        self.overview = self.detail = self._stretch = self._scale = None
        self.plot.clear()

    def _show_first(self, subject: Subject, stretch: Stretch, trace: Trace) -> None:
        self._stretch, self.overview, self.detail, self._asked = stretch, trace, None, None
        self._scale = _rising_scale(trace)
        if self._scale is None:
            ends = (0.0, float(len(stretch.span) - 1), float(_FEWEST_VISIBLE))
        else:
            ends = (self._scale.min(), self._scale.max(), np.abs(np.diff(self._scale)).min())
        if self._line.set_extent(*ends) or self.is_new:
            self.plot.reset_zoom()
        self._refine(subject, stretch, trace, is_whole=True)
        self.follow_zoom()

    def _refine(self, subject: Subject, stretch: Stretch, first: Trace, *, is_whole: bool) -> None:
        refinement = self.whole if is_whole else self.part

        def show(trace: Trace) -> None:
            trace = _completed(trace, first) if refinement.is_busy else trace
            if is_whole:
                self.overview = trace
            else:
                self.detail = trace
            self._draw()

        quick, long = subject.call(read_line, stretch, PATIENCE), subject.call(scan_line, stretch)
        refinement.start(first.finer_cost, quick, long, show)

    def _visible(self) -> range:
        if self._stretch is None or self._scale is not None:
            return self._stretch.span if self._stretch else range(0)
        low, high = self.plot.box.viewRange()[0]
        return self._stretch.span[max(0, math.floor(low)) : math.ceil(high) + 1]

    def follow_zoom(self) -> None:
        subject, whole, visible = self.subject, self._stretch, self._visible()
        if not (subject and whole and self.overview and visible):
            return
        if visible == self._asked:
            if self._drawn_for != self._frame():
                self._draw()
            return
        self._asked = visible
        if visible == whole.span or self.overview.detail is Detail.EXACT:
            self.part.cancel()
            self.detail = None
            self._draw()
            return
        stretch = replace(whole, span=visible)

        def show(trace: Trace) -> None:
            # A sample would drop the spikes that a finished scan has found.
            is_scanned = self.overview and self.overview.detail is Detail.ENVELOPE
            self.detail = None if trace.detail is Detail.SAMPLE and is_scanned else trace
            self._refine(subject, stretch, trace, is_whole=False)
            self._draw()

        self.part.ask(subject.call(read_line, stretch, PATIENCE), show)

    def _frame(self) -> tuple[float, float, float]:
        left, right = self.plot.box.viewRange()[0]
        return left, right, self.plot.box.width()

    def _draw(self) -> None:
        if self.overview is None:
            return
        x, y, odd = self._curve(self.overview)
        if self.detail:
            inner = self._curve(self.detail)
            span = self.detail.positions
            before, after = x < span.start, x >= span.stop
            x, y, odd = (
                np.concatenate([outer[before], finer, outer[after]])
                for outer, finer in zip((x, y, odd), inner, strict=True)
            )
        left, right, width = self._drawn_for = self._frame()
        is_visible = (x >= left) & (x <= right)
        low, high = finite_range(y[is_visible]) or finite_range(y) or (0.0, 1.0)
        bars = self._error_bars(left, right)
        if bars is not None and (reach := finite_range(bars[1])):
            low, high = min(low, reach[0]), max(high, reach[1])
        self._hidden = int(np.count_nonzero(y[is_visible] <= 0)) if self.log.isChecked() else 0
        if self.log.isChecked():
            low, high = finite_range(y[is_visible & (y > 0)]) or (1.0, 10.0)
        self.show_range(low, high)
        if bars is not None:
            # On a logarithmic axis, a bar that reaches zero runs off the bottom.
            ends = np.maximum(bars[1], low / 1e3) if self.log.isChecked() else bars[1]
            bars = bars[0], self._fit(ends, low, high)[0]
        y, low, high = self._fit(y, low, high)
        # Far outside the view, coordinates overflow in Qt's painter.
        is_near = (x >= 2 * left - right) & (x <= 2 * right - left)
        near = np.convolve(is_near, np.ones(5), "full")[2:-2] > 0
        self.plot.clear()
        is_exact = (self.detail or self.overview).detail is Detail.EXACT
        dots = is_exact and int(is_visible.sum()) <= _MOST_DOTS
        pixel = (right - left) / max(300, width * self.devicePixelRatioF())
        if bars is not None:
            faint = series_colour(0)
            faint.setAlphaF(0.55)
            self.plot.item.add(pg.PlotCurveItem(*bars, connect="pairs", pen=pg.mkPen(faint)))
        self.plot.add_line(*_per_column(x[near], y[near], pixel), points=dots)
        marked = x[odd & is_visible]
        if len(marked):
            heights = np.tile([low, low + (high - low) * 0.04], len(marked))
            pen = pg.mkPen(theme.colors().error, width=2)
            self.plot.item.add(
                pg.PlotCurveItem(np.repeat(marked, 2), heights, connect="pairs", pen=pen)
            )
        self.plot.box.setYRange(low, high, padding=0)
        self.explain()

    def _error_bars(self, left: float, right: float) -> tuple[Floats, Floats] | None:
        """The x and y of both ends of each that is in view."""
        trace = self.detail or self.overview
        if trace is None or trace.errors is None:
            return None
        x, y, _ = self._curve(trace)
        ends = np.column_stack([y - trace.errors, y + trace.errors])
        shown = (x >= left) & (x <= right) & np.isfinite(ends).all(axis=1)
        return (np.repeat(x[shown], 2), ends[shown].ravel()) if shown.any() else None

    def _fit(self, y: Floats, low: float, high: float) -> tuple[Floats, float, float]:
        """The values and the range of the y axis, as they are drawn."""
        is_log = self.log.isChecked()
        ends = [
            end if pick is None or (is_log and pick <= 0) else pick
            for pick, end in ((self.low.number, low), (self.high.number, high))
        ]
        if is_log:
            low, high = sorted(map(math.log10, ends))
            y = np.log10(np.where(y > 0, y, np.nan))
            self.plot.y_axis.set_ticker(ticks.logarithmic)
        else:
            unit = ticks.drawing_unit(*ends)
            low, high = sorted(end / unit for end in ends)
            with np.errstate(over="ignore"):
                y = y / unit
            self.plot.y_axis.set_ticker(ticks.scaled(unit))
        margin = (high - low) * 0.04 or abs(high) * 0.1 or 1
        reach = margin * 1000
        return np.clip(y, low - reach, high + reach), low - margin, high + margin

    def _curve(self, trace: Trace) -> tuple[NDArray[Any], ...]:
        """The x and y of each point, and whether it stands for NaN or Inf."""
        x = self._xs(trace)
        if trace.detail is Detail.ENVELOPE:
            y = np.column_stack([trace.low, trace.high])
            y[1::2] = y[1::2, ::-1]  # up, then down: the band is filled without slanting strokes
            return np.repeat(x, 2), y.ravel(), np.repeat(trace.odd > 0, 2)
        return x, np.where(trace.odd, np.nan, trace.low.astype(np.float64)), trace.odd > 0

    def _xs(self, trace: Trace) -> Floats:
        if self._scale is not None:
            return self._scale
        span = trace.positions
        middle = (span.step - 1) / 2 if trace.detail is Detail.ENVELOPE else 0
        steps = np.arange(len(span), dtype=np.float64) * span.step
        return np.minimum(steps + (span.start + middle), span.stop - 1)

    def explain(self) -> None:
        trace = self.detail or self.overview
        if trace is None or self.subject is None or self._stretch is None:
            return
        found, slicing = self.subject.description, self._stretch.slicing
        step, odd = trace.positions.step, int(trace.odd.sum())
        words = []
        if trace.finer_cost:
            is_sample = trace.detail is Detail.SAMPLE
            what = f"Sample of 1 value in {step:,}" if is_sample else "Partly scanned"
            words.append(f"{what}: spikes may be missing.")
        elif trace.detail is Detail.ENVELOPE:
            words.append(f"Reduced: the least and greatest of every {step:,} values.")
        if odd:
            words.append(
                f"{'At least ' * bool(trace.finer_cost)}{odd:,} NaN or Inf, marked in red."
            )
        if trace.errors is not None:
            words.append("The bars are the file's errors.")
        if self._hidden:
            words.append(f"{counted(self._hidden, 'point')} at or below zero left out.")
        self.set_note(words)
        (axis,) = slicing.shown
        ruler = trace.ruler
        ticker = scale_ticker(ruler, slicing.shape[axis]) if self._scale is None else ticks.linear
        if self._scale is not None and ruler and ruler.is_time:
            ticker = ticks.dated(self._scale, ruler.texts)
        self.plot.x_axis.set_ticker(ticker)
        plain = axis_name((), axis) if len(slicing.shape) > 1 else "index"
        is_complex = found.element and found.element.family is Family.COMPLEX
        self.plot.set_labels(
            x=ruler.name if ruler else found.axes[axis].label or plain,
            y=self.field.column or ("magnitude" if is_complex else found.units),
        )

    def _nearest(self, x: float) -> tuple[Trace, int] | None:
        detail = self.detail
        covers = detail and detail.positions.start - 0.5 <= x < detail.positions.stop
        trace = detail if covers else self.overview
        return (trace, int(np.abs(self._xs(trace) - x).argmin())) if trace else None

    def _read_out(self, x: float, _: float) -> None:
        if self._stretch is None or (nearest := self._nearest(x)) is None:
            return
        trace, place = nearest
        at = trace.positions[place]
        index: list[Any] = list(self._stretch.slicing.cell(at))
        if trace.detail is Detail.ENVELOPE:
            stop = min(at + trace.positions.step, trace.positions.stop)
            index[self._stretch.slicing.shown[0]] = f"{at}:{stop}"
            low, high = (ticks.number_text(float(end[place]), 6) for end in (trace.low, trace.high))
            about = "about " if trace.finer_cost else ""
            self.readout.setText(f"{cell_name(index)}: {about}{low} to {high}")
        else:
            scale = trace.ruler.text_at(at) if trace.ruler else ""
            where = f"({scale})   " if scale else ""
            value = self.value_text(trace.low[place])
            if trace.errors is not None:
                value += f" ± {ticks.number_text(float(trace.errors[place]), 3)}"
            self.readout.setText(f"{where}{cell_name(index)} = {value}")

    def _open_cell(self, x: float, _: float) -> None:
        if self._stretch and (nearest := self._nearest(x)):
            cell = self._stretch.slicing.cell(nearest[0].positions[nearest[1]])
            self.handed_over.emit(catalog.TABLE, cell)


def _per_column(x: Floats, y: Floats, pixel: float) -> tuple[Floats, Floats]:
    """The same picture from fewer strokes: the extremes within each column of pixels."""
    starts = np.flatnonzero(np.diff(x // pixel, prepend=np.inf))
    if len(x) <= 3 * len(starts):
        return x, y
    ends = np.column_stack([np.fmin.reduceat(y, starts), np.fmax.reduceat(y, starts)])
    ends[1::2] = ends[1::2, ::-1]
    return np.repeat(x[starts], 2), ends.ravel()


def _rising_scale(trace: Trace) -> Floats | None:
    """The scale of a line that is all there, if its values can serve as x."""
    ruler = trace.ruler
    if trace.detail is not Detail.EXACT or ruler is None or ruler.numbers is None:
        return None
    scale = ruler.numbers.astype(np.float64)
    if ruler.positions != trace.positions or not (np.abs(scale) < 1e15).all():
        return None
    steps = np.diff(scale)
    return scale if len(steps) and ((steps > 1e-9).all() or (steps < -1e-9).all()) else None


def _completed(partial: Trace, sample: Trace) -> Trace:
    """A scan in progress, with the sample standing in where it has not been yet."""
    places = np.linspace(0, len(sample.positions), len(partial.positions), endpoint=False)
    guess = np.where(sample.odd, np.nan, sample.low.astype(np.float64))[places.astype(np.intp)]
    is_ahead = np.isnan(partial.low) & (partial.odd == 0)
    low, high = (np.where(is_ahead, guess, end) for end in (partial.low, partial.high))
    return replace(partial, low=low, high=high, ruler=sample.ruler, finer_cost=sample.finer_cost)
