"""The distributions of all layers in one picture, top to bottom."""

import heapq
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter, QPainterPath

from h5studio.analysis.overview import Overview, Summary
from h5studio.core.text import counted, printable
from h5studio.gui.plots import ticks
from h5studio.gui.plots.colours import depth_colour
from h5studio.gui.plots.plot import Plot
from h5studio.gui.views.model.surveyed import SurveyedView
from h5studio.gui.widgets.boxes import fill, hbox
from h5studio.gui.widgets.buttons import check_box
from h5studio.gui.widgets.controls import DropDown
from h5studio.gui.widgets.labels import ElidedLabel, Label
from h5studio.gui.widgets.number_fitting import shortened
from h5studio.gui.workspace import Workspace
from h5studio.models import Weight

_KERNELS, _ALL = "Kernels", "All weights"
_HEIGHT = 1.5  # of a ridge, in rows
_MOST_DRAWN = 160
_LOWEST = 0.1  # of a ridge's height, wherever there are values
_HINT = "Click a ridge to open its tensor. Scroll to zoom."


@dataclass(frozen=True)
class _Ridge:
    weight: Weight
    stats: Summary | None


def _outline(stats: Summary) -> tuple[NDArray[Any], NDArray[Any]]:
    """Values and heights up to 1. Few values get fewer bins, or the curve would be noise."""
    edges, counts = np.asarray(stats.edges, float), np.asarray(stats.counts, float)
    step = max(1, int(len(counts) / np.clip(2 * counts.sum() ** 0.4, 6, len(counts))))
    starts = np.arange(0, len(counts), step)
    ends = np.append(starts[1:], len(counts))
    heights = np.add.reduceat(counts, starts) / (ends - starts)
    heights = np.where(heights, np.maximum(heights / heights.max(), _LOWEST), 0)
    middles = edges[starts] / 2 + edges[ends] / 2
    return np.r_[edges[0], middles, edges[-1]], np.r_[0, heights, 0]


def _beyond(stats: Summary, low: float, high: float) -> int:
    """Estimated from the bins, but zero only where it truly is."""
    assert stats.min is not None and stats.max is not None
    shares = np.r_[0, np.cumsum(stats.counts)] / max(1, stats.counts.sum())
    below, within = np.interp([low, high], stats.edges, shares).tolist()
    finite = stats.count - stats.nan - stats.inf
    sides = (stats.min < low, below), (stats.max > high, 1 - within)
    return min(finite, sum(max(1, round(share * finite)) for is_out, share in sides if is_out))


class _Ridges(pg.GraphicsObject):  # type: ignore[misc]
    """Ridge `n` stands on y = n, and y grows downward."""

    def __init__(self) -> None:
        super().__init__()
        self._ridges: list[_Ridge] = []
        self._paths: dict[int, QPainterPath] = {}
        self._unit: float | None = 1.0
        self.pointed: int | None = None
        self.bounds = (-1.0, 1.0), (0.0, 1.0)  # what "Show All" shows

    def dataBounds(self, axis: int, *_: object, **__: object) -> tuple[float, float]:
        return self.bounds[axis]

    def set_ridges(self, ridges: list[_Ridge], unit: float | None) -> None:
        """Without a unit, each is drawn in its own deviations from its mean."""
        self._ridges, self._unit, self._paths = ridges, unit, {}
        self.update()

    def boundingRect(self) -> QRectF:
        return QRectF(self.viewRect() or QRectF())

    def viewTransformChanged(self) -> None:
        super().viewTransformChanged()
        self.prepareGeometryChange()

    def drawn_rows(self) -> range:
        view = self.boundingRect()
        rows = range(len(self._ridges))[max(0, int(view.top())) : max(0, int(view.bottom()) + 3)]
        return rows[:: 1 + len(rows) // _MOST_DRAWN]

    def beyond_view(self) -> list[int]:
        """For each ridge, about how many of its values lie to the left or right of the view."""
        view = np.array(self.getViewBox().viewRange()[0])
        found = []
        for stats in (ridge.stats for ridge in self._ridges):
            if stats and stats.mean is not None:
                ends = view * self._unit if self._unit else stats.mean + view * (stats.std or 1)
                found.append(_beyond(stats, *ends.tolist()))
        return found

    def paint(self, painter: QPainter, *_: object) -> None:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for row in self.drawn_rows():
            color = depth_colour(row, len(self._ridges))
            painter.setPen(pg.mkPen(color, width=2 if row == self.pointed else 1))
            color.setAlpha(240 if row == self.pointed else 150)
            painter.setBrush(color)
            painter.drawPath(self._path(row))

    def _path(self, row: int) -> QPainterPath:
        stats = self._ridges[row].stats
        if row not in self._paths and stats and np.any(stats.counts):
            values, heights = _outline(stats)
            if stats.min == stats.max:
                values, heights = np.full(2, stats.min, float), np.array([0, 1])
            with np.errstate(all="ignore"):
                x = values / self._unit if self._unit else (values - stats.mean) / (stats.std or 1)
            self._paths[row] = pg.arrayToQPath(np.clip(x, -1e15, 1e15), row - _HEIGHT * heights)
        return self._paths.get(row) or QPainterPath()


class DistributionsView(SurveyedView):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._overview: Overview | None = None
        self._weights: list[Weight] = []
        self.ridges: list[_Ridge] = []
        self.choice = DropDown("Weights to show")
        tip = "Draw each in its own deviations from its mean, to compare shapes"
        self.standardize = check_box("Standardize", self._choose, tip)
        self._readout = ElidedLabel(_HINT, "muted")
        self._readout.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.plot = Plot("Distributions of all layers")
        self.plot.box.invertY()
        self._item = _Ridges()
        self.plot.box.addItem(self._item)
        self.unseen = Label(role="muted", wrap=True)
        self.unseen.setContentsMargins(12, 4, 12, 6)
        tools = self.choice, self.standardize, (self._readout, 1)
        head = hbox(*tools, margins=(12, 6, 12, 6), gap=12)
        fill(self.content, head, (self.plot, 1), self.unseen)
        self.plot.settled.connect(self._count_unseen)
        self.choice.activated.connect(self._choose)
        self.plot.pointed.connect(lambda _, y: self._point_at(self._row_at(y)))
        self.plot.left.connect(lambda: self._point_at(None))
        self.plot.clicked.connect(self._go_to)

    def lay_out(self, overview: Overview) -> None:
        layers = self.layers_shown(overview.model)
        self._weights = [w for layer in layers for w in layer.weights if w.type.is_real and w.count]
        roles = dict.fromkeys(w.base_role for w in self._weights if not w.is_kernel)
        has_kernels = any(weight.is_kernel for weight in self._weights)
        before = self.choice.currentText()
        self.choice.clear()
        for title in [_KERNELS] * has_kernels + [_ALL]:
            self.choice.addItem(title)
        for role in list(roles)[:12]:
            self.choice.addItem(shortened(role, 30), role)
        self.choice.setCurrentText(before)
        self.plot.reset_zoom()

    def fill_in(self, overview: Overview) -> None:
        self._overview = overview
        if not self._weights:
            self.say("No weights here", "This group holds no parameters of the model.", "chart")
            return
        role, only_kernels = self.choice.currentData(), self.choice.currentText() == _KERNELS
        self.ridges = [
            _Ridge(weight, overview.stats(weight))
            for weight in self._weights
            if (weight.base_role == role if role else weight.is_kernel or not only_kernels)
        ]
        self._draw()
        self.show_content()

    def _choose(self) -> None:
        if self._overview:
            self.fill_in(self._overview)
            self.plot.reset_zoom()

    def _draw(self) -> None:
        is_standard = self.standardize.isChecked()
        low, high = (-4.5, 4.5) if is_standard else _usual_range(self.ridges)
        unit = ticks.drawing_unit(low, high)
        self._item.bounds = (low / unit, high / unit), (-_HEIGHT, len(self.ridges) - 0.8)
        self._item.set_ridges(self.ridges, None if is_standard else unit)
        self._item.informViewBoundsChanged()
        weights = [ridge.weight for ridge in self.ridges]
        is_one_each = len({weight.layer for weight in weights}) == len(weights)
        names = [_tail(w.layer if is_one_each else _name(w, short=True)) for w in weights]
        self.plot.y_axis.set_ticker(ticks.named(range(len(names)), names, limit=40), room=15)
        self.plot.y_axis.setWidth(
            max(map(self.fontMetrics().horizontalAdvance, heapq.nlargest(9, names, key=len))) + 8
        )
        self.plot.x_axis.set_ticker(ticks.scaled(unit))
        label = "deviations from the mean" if is_standard else "value"
        is_sampled = any(ridge.stats and ridge.stats.is_sampled for ridge in self.ridges)
        self.plot.set_labels(label + ("   (large tensors are sampled)" if is_sampled else ""))
        self._count_unseen()

    def _count_unseen(self) -> None:
        words = []
        if beyond := [count for count in self._item.beyond_view() if count]:
            values, tensors = counted(sum(beyond), "value"), counted(len(beyond), "tensor")
            words.append(f"Left or right of the view: about {values} in {tensors}.")
        if odd := sum(ridge.stats.nan + ridge.stats.inf for ridge in self.ridges if ridge.stats):
            words.append(f"Not drawn: {odd:,} NaN or Inf.")
        if (step := self._item.drawn_rows().step) > 1:
            words.append(f"One ridge in {step} is drawn; zoom in to see all.")
        self.unseen.setText(" ".join(words))

    def _row_at(self, y: float) -> int | None:
        row = max(0, int(np.ceil(y))) if y > -_HEIGHT else -1
        return row if 0 <= row < len(self.ridges) else None

    def _point_at(self, row: int | None) -> None:
        self._item.pointed = row
        self._item.update()
        text = _HINT if row is None else _name(self.ridges[row].weight)
        stats = None if row is None else self.ridges[row].stats
        if stats and stats.mean is not None and stats.std is not None:
            text += f": {ticks.number_text(stats.mean, 2)} ± {ticks.number_text(stats.std, 2)}"
        self._readout.setText(text)

    def _go_to(self, _: float, y: float) -> None:
        if (row := self._row_at(y)) is not None:
            self.go_to_path(self.ridges[row].weight.path)


def _name(weight: Weight, *, short: bool = False) -> str:
    return f"{weight.layer} › {weight.role.removesuffix('_kernel') if short else weight.role}"


def _tail(name: str) -> str:
    if len(name) <= 32:
        return printable(name)
    # Layer 12 must not become layer 2.
    return printable("…" + name[len(name[:-31].rstrip("0123456789")) :][-50:])


def _usual_range(ridges: list[_Ridge]) -> tuple[float, float]:
    """Room for the bulk of most ridges, so that one wide tensor does not flatten the rest."""
    spans = [
        (max(s.min, s.mean - 3.5 * s.std), min(s.max, s.mean + 3.5 * s.std))
        for s in (ridge.stats for ridge in ridges)
        if s
        and s.min is not None
        and s.max is not None
        and s.mean is not None
        and s.std is not None
    ]
    if not spans:
        return -1.0, 1.0
    lows, highs = np.array(spans, float).T
    low = float(np.quantile(lows, 0.1, method="lower"))
    high = float(np.quantile(highs, 0.9, method="higher"))
    return (low, high) if low < high else (low - 1, high + 1)
