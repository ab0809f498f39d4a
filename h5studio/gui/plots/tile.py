"""A block of cells drawn as a picture. Cell (row, column) is centred on x = column, y = row."""

import math
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QImage, QPainter, QPen, QTransform

from h5studio.gui.plots.colours import ColourScale, to_image
from h5studio.gui.plots.ticks import number_text
from h5studio.gui.widgets.number_fitting import fitted

_MOST_RINGS = 200
_LABELLED_CELL = (52, 18)  # the smallest cell, in pixels, that has room for its value


class TileItem(pg.GraphicsObject):  # type: ignore[misc]
    """Paints only its visible cells, in device pixels, so that any zoom keeps its precision."""

    def __init__(self, font: QFont) -> None:
        super().__init__()
        self._font = font
        self.values: NDArray[Any] | None = None
        self.rows = self.columns = range(0)
        self._image = QImage()
        self._area = QRectF()
        self._rings: list[list[int]] = []

    def set_cells(self, values: NDArray[Any] | None, rows: range, columns: range) -> None:
        """Each value stands for the cells from its own index up to the next one's."""
        self.prepareGeometryChange()
        self.values, self.rows, self.columns = values, rows, columns
        self._image, self._rings = QImage(), []
        width, height = (span.stop - span.start for span in (columns, rows))
        self._area = QRectF(columns.start - 0.5, rows.start - 0.5, width, height)
        if values is not None and values.ndim == 2 and values.dtype.kind == "f":
            odd = ~np.isfinite(values)
            if 0 < np.count_nonzero(odd) <= _MOST_RINGS:
                self._rings = np.argwhere(odd).tolist()

    def colour(self, scale: ColourScale | None) -> None:
        """A picture has no scale."""
        if self.values is not None:
            self._image = scale.image(self.values) if scale else to_image(self.values)
        self.update()

    def place_of(self, row: int, column: int) -> tuple[int, int] | None:
        """Which of the values is drawn over a cell."""
        pairs = ((row, self.rows), (column, self.columns))
        if not all(span.start <= at < span.stop for at, span in pairs):
            return None
        y, x = ((at - span.start) // span.step for at, span in pairs)
        return y, x

    def boundingRect(self) -> QRectF:
        visible = self.viewRect()
        return self._area.intersected(visible) if visible else QRectF()

    def viewTransformChanged(self) -> None:
        super().viewTransformChanged()
        self.prepareGeometryChange()

    def paint(self, painter: QPainter, *_: object) -> None:
        visible = self.boundingRect()
        if self._image.isNull() or visible.isEmpty():
            return
        to_view = QTransform(
            self.columns.step, 0, 0, self.rows.step, self._area.x(), self._area.y()
        )
        to_device = to_view * painter.transform()
        source = QRectF(
            (visible.x() - self._area.x()) / self.columns.step,
            (visible.y() - self._area.y()) / self.rows.step,
            visible.width() / self.columns.step,
            visible.height() / self.rows.step,
        )
        cell = abs(to_device.m11()), abs(to_device.m22())
        zoom = abs(painter.transform().m11() / (self.sceneTransform().m11() or 1)) or 1
        painter.setTransform(QTransform())
        painter.setClipRect(to_device.mapRect(source), Qt.ClipOperation.IntersectClip)
        whole = source.toAlignedRect().intersected(self._image.rect())
        target = to_device.mapRect(QRectF(whole))
        part = self._image.copy(whole)
        if min(cell) < 1 and self.values is not None and self.values.ndim == 3:
            # Only pictures are smoothed: a blend of a colour map's colours stands for no value.
            size = target.size().toSize().boundedTo(part.size())
            part = part.scaled(
                max(1, size.width()),
                max(1, size.height()),
                mode=Qt.TransformationMode.SmoothTransformation,
            )
        if max(cell) > 4000:
            part, target = self._image, to_device.mapRect(source)
        if to_device.m22() < 0:  # the first row is at the bottom
            painter.setTransform(QTransform(1, 0, 0, -1, 0, target.top() + target.bottom()))
        if max(cell) > 4000:
            painter.drawImage(target, part, source)
        else:
            painter.drawImage(target, part)
        painter.setTransform(QTransform.fromScale(zoom, zoom))
        to_points = to_device * QTransform.fromScale(1 / zoom, 1 / zoom)
        if min(cell) < 5 * zoom:
            self._ring(painter, to_points)
        elif all(size >= least * zoom for size, least in zip(cell, _LABELLED_CELL, strict=True)):
            self._label(painter, to_points, source)

    def _ring(self, painter: QPainter, to_points: QTransform) -> None:
        """A single NaN or Inf among a million values would otherwise be one lost pixel."""
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setBrush(Qt.BrushStyle.NoBrush)
        for y, x in self._rings:
            painter.setPen(QPen(self._image.pixelColor(x, y), 2))
            painter.drawEllipse(to_points.map(QPointF(x + 0.5, y + 0.5)), 6, 6)

    def _label(self, painter: QPainter, to_points: QTransform, source: QRectF) -> None:
        if self.values is None or self.values.ndim != 2:
            return
        if self.rows.step > 1 or self.columns.step > 1:
            return
        painter.setFont(self._font)
        metrics = painter.fontMetrics()
        for y in range(len(self.rows))[int(source.top()) : math.ceil(source.bottom())]:
            for x in range(len(self.columns))[int(source.left()) : math.ceil(source.right())]:
                shade = self._image.pixelColor(x, y)
                is_light = shade.red() * 3 + shade.green() * 6 + shade.blue() > 1400
                painter.setPen(QColor("#111111" if is_light else "#ffffff"))
                cell = to_points.mapRect(QRectF(x, y, 1, 1).intersected(source))
                if cell.height() >= metrics.height():
                    text = number_text(float(self.values[y, x]), 3)
                    shown = fitted(text, metrics, int(cell.width()) - 5)
                    painter.drawText(cell, Qt.AlignmentFlag.AlignCenter, shown)
