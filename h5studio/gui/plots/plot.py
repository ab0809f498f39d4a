"""A plot in the window's colours, with zoom by pointer or keyboard, a readout and export."""

import html
import itertools
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import ArrayLike, NDArray
from PySide6.QtCore import QEvent, QObject, QPointF, QRect, QRectF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QContextMenuEvent,
    QFont,
    QFontMetrics,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPalette,
)
from PySide6.QtWidgets import QFrame, QGraphicsScene, QWidget

from h5studio.analysis.previews.pixels import finite_range, fractions
from h5studio.core.text import printable
from h5studio.gui.plots import ticks
from h5studio.gui.plots.colours import series_colour
from h5studio.gui.plots.export import Exportable
from h5studio.gui.plots.frame import Frame
from h5studio.gui.widgets import boxes
from h5studio.gui.widgets.timers import delayed

_SETTLE_MS = 90
_PANS = {
    Qt.Key.Key_Left: (-1, 0),
    Qt.Key.Key_Right: (1, 0),
    Qt.Key.Key_Up: (0, 1),
    Qt.Key.Key_Down: (0, -1),
}
_ZOOMS = {Qt.Key.Key_Plus: 0.5, Qt.Key.Key_Equal: 0.5, Qt.Key.Key_Minus: 2.0}


def ink(palette: QPalette, strength: float) -> QColor:
    """A colour between a plot's background (0) and its text (1)."""
    base, text = palette.base().color(), palette.text().color()
    ends = ((base.red(), text.red()), (base.green(), text.green()), (base.blue(), text.blue()))
    red, green, blue = (round(start + (end - start) * strength) for start, end in ends)
    return QColor(red, green, blue)


def small_font(widget: QWidget) -> QFont:
    font = widget.font()
    if font.pointSizeF() > 0:
        font.setPointSizeF(font.pointSizeF() * 0.88)
    return font


class Axis(pg.AxisItem):  # type: ignore[misc]
    """An axis whose ticks come from a function in `ticks`."""

    def __init__(self, side: str) -> None:
        self._ticker: ticks.Ticker = ticks.linear
        self._room = 0
        self._texts: dict[float, str] = {}
        super().__init__(side, maxTickLength=3)
        self.enableAutoSIPrefix(False)
        self.setStyle(hideOverlappingLabels=False, tickAlpha=255, autoReduceTextSpace=True)

    def set_ticker(self, ticker: ticks.Ticker, *, room: int = 0) -> None:
        """`room` is the fewest pixels between ticks, where their text does not decide it."""
        self._ticker, self._room = ticker, room
        self.picture = None
        self.update()

    def _updateLabel(self) -> None:
        # Even without a title, each new pen would have pyqtgraph lay one out.
        if self.labelText:
            super()._updateLabel()
        self.picture = None
        self.update()

    def tickValues(self, low: float, high: float, size: float) -> list[tuple[int, list[float]]]:
        low, high = sorted((float(low), float(high)))
        is_upright = self.orientation in ("left", "right")
        metrics = QFontMetrics(self.style["tickFont"] or self.font())
        room = max(self._room or (30 if is_upright else 48), metrics.height() * is_upright)
        most = max(2, int(size / room))
        found = self._ticker(low, high, most)
        scale = size / ((high - low) or 1)
        while not is_upright and most > 1 and _is_crowded(found, scale, metrics):
            most = most * 3 // 4
            found = self._ticker(low, high, most)
        self._texts = dict(found)
        return [(1, list(self._texts))]

    def tickStrings(self, values: list[float], *_: float) -> list[str]:
        return [self._texts.get(value, "") for value in values]


def _is_crowded(found: list[ticks.Tick], pixels_per_unit: float, metrics: QFontMetrics) -> bool:
    """Numbers that touch would read as one."""
    return any(
        abs(after[0] - before[0]) * pixels_per_unit
        < metrics.horizontalAdvance(f"{before[1]}0000{after[1]}") / 2 - 4
        for before, after in itertools.pairwise(found)
    )


def _travel(values: NDArray[np.float64]) -> float:
    """How far a curve goes up and down, in heights of the plot."""
    ends = finite_range(values)
    return float(np.nansum(np.abs(np.diff(fractions(values, *ends))))) if ends else 0.0


class Plot(Exportable):
    """`item` is the frame and `box` pyqtgraph's ViewBox in it, for whatever is not offered here."""

    pointed = Signal(float, float)
    left = Signal()
    clicked = Signal(float, float)
    double_clicked = Signal(float, float)
    settled = Signal()  # the visible range or the size has changed, and come to rest
    restyled = Signal()  # the theme has changed, so whatever was drawn in its colours is stale
    readout = Signal(str)  # what is under the pointer, in words; empty when nothing is

    def __init__(
        self,
        name: str = "",
        *,
        x_label: str = "",
        y_label: str = "",
        zoomable: bool = True,
        grid: bool = True,
    ) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.x_axis, self.y_axis = Axis("bottom"), Axis("left")
        self.box = pg.ViewBox(enableMenu=False, enableMouse=zoomable)
        self.item = Frame(self.box, self.x_axis, self.y_axis)
        self.item.grid.setContentsMargins(6, 10, 14, 4)
        self.canvas = pg.GraphicsView(self)
        # Items here change their bounds with the view, which an index would not notice.
        self.canvas.scene().setItemIndexMethod(QGraphicsScene.ItemIndexMethod.NoIndex)
        self.canvas.setCentralItem(self.item)
        self.canvas.setFrameShape(QFrame.Shape.NoFrame)
        self.canvas.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.canvas.setAcceptDrops(False)
        self.canvas.viewport().installEventFilter(self)
        boxes.fill(self, self.canvas)
        self._zoomable, self._grid = zoomable, grid
        self._labels = (x_label, y_label)
        self._legend: Any = None
        self._pressed_at = QPointF()
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus if zoomable else Qt.FocusPolicy.ClickFocus)
        if grid:
            for axis in (self.x_axis, self.y_axis):
                axis.setGrid(255)
                axis.setZValue(-1000)
                axis.setStyle(tickLength=0, tickTextOffset=5)
        self._settling = delayed(self, _SETTLE_MS, self.settled.emit)
        self.box.sigStateChanged.connect(self._unsettle)
        self.box.sigResized.connect(self._unsettle)
        self.box.sigResized.connect(self._repaint)
        self.left.connect(self._clear_readout)
        self._apply_palette()

    def set_labels(self, x: str = "", y: str = "") -> None:
        """Titles of the axes. They are plain text, so they may come from a file."""
        if (x, y) != self._labels:
            self._labels = (x, y)
            self._write_labels()

    def _write_labels(self) -> None:
        style = {"color": ink(self.palette(), 0.7).name()}
        for axis, label in zip((self.x_axis, self.y_axis), self._labels, strict=True):
            axis.label.setFont(small_font(self))
            axis.setLabel(html.escape(printable(label, limit=80)), **style)
            axis.resizeEvent()  # the only place where pyqtgraph centres a title

    def add_line(
        self,
        x: ArrayLike,
        y: ArrayLike,
        *,
        series: int = 0,
        name: str = "",
        points: bool = False,
        fill: bool = False,
    ) -> Any:
        """Draw a curve, with gaps where it is not finite. A name puts it in the legend."""
        xs, ys = np.asarray(x, np.float64), np.asarray(y, np.float64)
        colour = series_colour(series)
        # Wide pens take seconds on a jagged curve, and smooth ones on a very jagged one.
        travel = _travel(ys)
        is_calm = travel < 12 and len(xs) <= 3000
        pen = pg.mkPen(colour, width=1.6 if is_calm else 1)
        is_finite = np.pad(np.isfinite(xs) & np.isfinite(ys), 1)
        # A value between two gaps is on no stroke, and would not show without a dot.
        dotted = is_finite[1:-1] & (points | ~(is_finite[:-2] | is_finite[2:]))
        if dotted.any():
            dots = pg.ScatterPlotItem(xs[dotted], ys[dotted], size=5, brush=colour, pen=None)
            self.item.add(dots)
        curve = pg.PlotDataItem(xs, ys, connect="finite", antialias=travel < 40, pen=pen)
        if fill:
            wash = QColor(colour)
            wash.setAlpha(60)
            curve.setFillLevel(0)
            curve.setFillBrush(wash)
        self.item.add(curve)
        if name:
            self.add_to_legend(curve, name)
        return curve

    def add_to_legend(self, item: Any, name: str) -> None:
        if self._legend is None:
            self._legend = pg.LegendItem(offset=(-6, 6), verSpacing=-4)
            self._legend.setParentItem(self.box)
            self._apply_palette()
        self._legend.addItem(item, html.escape(printable(name, limit=40)))
        self._legend.show()

    def clear(self) -> None:
        self.item.clear()
        if self._legend is not None:
            self._legend.clear()
            self._legend.hide()

    def reset_zoom(self) -> None:
        self.box.enableAutoRange()

    def picture_area(self) -> QRect:
        return QRect(self.canvas.viewport().rect())

    def draw_picture(self, painter: QPainter) -> None:
        area = self.picture_area()
        self.canvas.render(painter, QRectF(area), area)
        # Axes keep what they last drew, which was laid out for the other device.
        for axis in (self.x_axis, self.y_axis):
            axis.picture = None

    def _unsettle(self, *_: object) -> None:
        self._settling.start()

    def _repaint(self, *_: object) -> None:
        """A number at the end of an axis overhangs it, and would stay behind when it moves."""
        self.canvas.viewport().update()

    def _clear_readout(self) -> None:
        self.readout.emit("")

    def _apply_palette(self) -> None:
        palette = self.palette()
        self.canvas.setBackground(palette.base().color())
        for axis in (self.x_axis, self.y_axis):
            axis.setPen(QColor(0, 0, 0, 0))
            axis.setTickPen(ink(palette, 0.09 if self._grid else 0.35))
            axis.setTextPen(ink(palette, 0.7))
            axis.setTickFont(small_font(self))
        self._write_labels()
        if self._legend is not None:
            wash = palette.base().color()
            wash.setAlpha(210)
            self._legend.setBrush(wash)
            self._legend.setLabelTextColor(palette.text().color())
            for _, label in self._legend.items:
                label.setText(label.text)

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange and hasattr(self, "_settling"):
            self._apply_palette()
            self.restyled.emit()
        super().changeEvent(event)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        kind = event.type()
        if kind == QEvent.Type.Leave:
            self.left.emit()
        elif isinstance(event, QMouseEvent):
            self._follow_pointer(event)
        return False

    def _follow_pointer(self, event: QMouseEvent) -> None:
        place = self.canvas.mapToScene(event.position().toPoint())
        if not self.box.sceneBoundingRect().contains(place):
            self.left.emit()
            return
        point = self.box.mapSceneToView(place)
        kind = event.type()
        if kind == QEvent.Type.MouseMove:
            self.pointed.emit(point.x(), point.y())
        elif event.button() != Qt.MouseButton.LeftButton:
            return
        elif kind == QEvent.Type.MouseButtonPress:
            self._pressed_at = event.position()
        elif kind == QEvent.Type.MouseButtonDblClick:
            self.double_clicked.emit(point.x(), point.y())
        elif (event.position() - self._pressed_at).manhattanLength() < 4:
            self.clicked.emit(point.x(), point.y())

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        menu = self.picture_menu()
        if self._zoomable:
            menu.addSeparator()
            menu.addAction("Show All\tHome", self.reset_zoom)
        menu.popup(event.globalPos())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = Qt.Key(event.key())
        moves_x, moves_y = self.box.mouseEnabled()
        if event.modifiers() & (
            Qt.KeyboardModifier.AltModifier | Qt.KeyboardModifier.ControlModifier
        ):
            super().keyPressEvent(event)
        elif key in (Qt.Key.Key_Home, Qt.Key.Key_0):
            self.reset_zoom()
        elif key in _ZOOMS:
            factor = _ZOOMS[key]
            self.box.scaleBy(x=factor if moves_x else None, y=factor if moves_y else None)
        elif key in _PANS:
            across, up = _PANS[key]
            view = self.box.viewRect()
            up *= -1 if self.box.yInverted() else 1
            self.box.translateBy(
                x=across * view.width() / 5 if moves_x else None,
                y=up * view.height() / 5 if moves_y else None,
            )
        else:
            super().keyPressEvent(event)
