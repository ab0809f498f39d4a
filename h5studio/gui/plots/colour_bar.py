"""The key beside a heatmap."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetrics, QImage, QPainter
from PySide6.QtWidgets import QGraphicsWidget

from h5studio.gui.plots import ticks
from h5studio.gui.plots.colours import NOT_FINITE, SHADES, ColourScale

_GAP, _WIDTH = 12, 12


class ColourBar(QGraphicsWidget):
    def __init__(self, font: QFont) -> None:
        super().__init__()
        self.setFont(font)
        self.text_colour = QColor()
        self._scale: ColourScale | None = None
        self._marks: list[int] = []
        self._labels: list[ticks.Tick] = []

    def show_scale(self, scale: ColourScale | None, marks: list[int]) -> None:
        """`marks` are the places in `NOT_FINITE` of what the picture holds."""
        self._scale, self._marks = scale, marks
        self._labels = _labels(scale) if scale else []
        metrics = QFontMetrics(self.font())
        widest = max([40, *(metrics.horizontalAdvance(text) for _, text in self._labels)])
        width = _GAP + _WIDTH + 6 + widest if scale else 0
        self.setMinimumWidth(width)
        self.setMaximumWidth(width)
        self.update()

    def paint(self, painter: QPainter, *_: object) -> None:
        if self._scale is None:
            return
        table = self._scale.table
        line = QFontMetrics(self.font()).height() + 2
        reserved = len(self._marks) * line + (10 if self._marks else 0)
        bar = QRectF(_GAP, 6, _WIDTH, max(20, self.size().height() - 12 - reserved))
        ramp = QImage(1, SHADES, QImage.Format.Format_RGB32)
        for shade in range(SHADES):
            ramp.setPixel(0, SHADES - 1 - shade, table[shade])
        painter.drawImage(bar, ramp)
        painter.setFont(self.font())
        painter.setPen(self.text_colour)
        taken: list[float] = []
        for fraction, text in self._labels:
            y = bar.bottom() - fraction * bar.height()
            if all(abs(y - other) >= line for other in taken):
                taken.append(y)
                painter.drawLine(QPointF(bar.right(), y), QPointF(bar.right() + 2, y))
                self._write(painter, y, text)
        for place, mark in enumerate(self._marks):
            y = bar.bottom() + 3 + (place + 1) * line
            painter.fillRect(QRectF(_GAP, y - 6, _WIDTH, 12), QColor(table[SHADES + mark]))
            self._write(painter, y, NOT_FINITE[mark])

    @staticmethod
    def _write(painter: QPainter, y: float, text: str) -> None:
        flags = Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextDontClip
        painter.drawText(QRectF(_GAP + _WIDTH + 5, y - 1, 1, 2), flags, text)


def _labels(scale: ColourScale) -> list[ticks.Tick]:
    """Fractions of the bar with their text, those that matter most first."""
    if scale.low == scale.high:
        return [(0.5, ticks.number_text(scale.low, 6))]
    digits = next(
        (
            digits
            for digits in range(3, 17)
            if ticks.number_text(scale.low, digits - 1) != ticks.number_text(scale.high, digits - 1)
        ),
        17,
    )
    ends = [
        (1.0, "≥ " * scale.clips_high + ticks.number_text(scale.high, digits)),
        (0.0, "≤ " * scale.clips_low + ticks.number_text(scale.low, digits)),
    ]
    if scale.log:
        top = np.log10(max(abs(scale.low), abs(scale.high)))
        sizes = [10.0**at for at, _ in ticks.logarithmic(np.log10(scale.knee or scale.low), top, 5)]
        values = [0.0, *sizes[::-1], *(-size for size in sizes[::-1])]
        inner = [(value, ticks.number_text(value)) for value in values]
    else:
        inner = ticks.linear(scale.low, scale.high, 7)
    inner = [(value, text) for value, text in inner if scale.low < value < scale.high]
    places = scale.fractions(np.array([value for value, _ in inner])).tolist()
    return ends + [(place, text) for place, (_, text) in zip(places, inner, strict=True)]
