"""A picture of how alike folds are: fold against fold, and disagreement by layer."""

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QHelpEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QToolTip, QWidget

from h5studio.core.text import printable
from h5studio.gui import theme
from h5studio.gui.widgets.labels import tooltip
from h5studio.gui.widgets.number_fitting import fitted
from h5studio.models.similarity import Outlook, outlook_of
from h5studio.ops.averaging.report import Details, likeness_text

_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_MARGIN = 6
_GAP = 20
_MOST_NAMED_ROWS = 12


class LikenessPicture(QWidget):
    def __init__(self, details: Details) -> None:
        super().__init__()
        self._details, self._likeness = details, details.likeness
        self._line = self.fontMetrics().height() + 2
        self._tips: list[tuple[QRectF, str]] = []
        rows = max(len(self._likeness.layers), len(details.labels) + 1, 5)
        self.setMinimumHeight(self._line * (min(rows, _MOST_NAMED_ROWS) + 1) + 3 * _MARGIN)
        worst = max(self._likeness.layers, key=lambda layer: layer.spread)
        self.setAccessibleName("Likeness of the folds")
        self.setAccessibleDescription(
            printable(f"{likeness_text(self._likeness)}; they disagree most in {worst.name}")
        )

    def tip_at(self, point: QPointF) -> str:
        return next((text for area, text in self._tips if area.contains(point)), "")

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip:
            QToolTip.showText(event.globalPos(), tooltip(self.tip_at(QPointF(event.pos()))), self)
            return True
        return super().event(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        self._tips = []
        area = QRectF(self.rect()).adjusted(0, _MARGIN, -_MARGIN, -_MARGIN)
        with QPainter(self) as painter:
            if self._likeness.cosines:
                half = QRectF(area.topLeft(), QPointF(area.center().x() - _GAP / 2, area.bottom()))
                self._paint_matrix(painter, self._titled(painter, half, "Cosine of the kernels"))
                area.setLeft(half.right() + _GAP)
            self._paint_bars(painter, self._titled(painter, area, "Disagreement by layer"))

    def _titled(self, painter: QPainter, area: QRectF, title: str) -> QRectF:
        remarks = ["once aligned"] * self._details.is_aligned
        remarks += ["estimated"] * (self._likeness.share_read < 1)
        line = QRectF(area.left(), area.top(), area.width(), self._line)
        self._write(painter, line, ", ".join([title, *remarks]), _LEFT, theme.colors().muted)
        return area.adjusted(0, self._line + _MARGIN, 0, 0)

    def _write(
        self, painter: QPainter, area: QRectF, text: str, align: Qt.AlignmentFlag, color: str = ""
    ) -> None:
        painter.setPen(QColor(color or theme.colors().text))
        shown = fitted(printable(text, limit=300), self.fontMetrics(), int(area.width()))
        painter.drawText(area, align, shown)

    def _width_of(self, texts: list[str], most: float) -> float:
        measure = self.fontMetrics().horizontalAdvance
        return min(most, max(measure(printable(text, limit=300)) for text in texts) + 2 * _MARGIN)

    def _color(self, cosine: float | None) -> QColor:
        colors = theme.colors()
        if cosine is None or self._details.is_aligned:
            return QColor(colors.faint if cosine is None else colors.accent)
        by_outlook = {Outlook.SAFE: colors.good, Outlook.DOUBTFUL: colors.warning}
        return QColor(by_outlook.get(outlook_of(cosine), colors.error))

    def _paint_matrix(self, painter: QPainter, area: QRectF) -> None:
        labels, count = self._details.labels, len(self._details.labels)
        names = [f"{number}  {label}" for number, label in enumerate(labels, 1)]
        height = min(1.4 * self._line, (area.height() - self._line) / count)
        is_named = height >= self._line - 2
        left = area.left() + (self._width_of(names, area.width() / 2) if is_named else 0)
        width = min(3.5 * self._line, (area.right() - left) / count)
        has_room = is_named and width >= self._width_of(["-0.000"], width + 1) - _MARGIN
        centre, gap = Qt.AlignmentFlag.AlignCenter, 2 if is_named else 0
        # The least alike pair is the darkest.
        low, high = (self._likeness.pairs[at][0] for at in (0, -1))
        span = max(high - low, 0.05)
        for row, cosines in enumerate(self._likeness.cosines):
            top = area.top() + row * height
            if is_named:
                line = QRectF(area.left(), top, left - area.left() - _MARGIN, height)
                self._write(painter, line, names[row], _LEFT)
                foot = QRectF(left + row * width, area.top() + count * height, width, self._line)
                self._write(painter, foot, str(row + 1), centre, theme.colors().muted)
            for column, cosine in enumerate(cosines):
                cell = QRectF(left + column * width, top, width - gap, height - gap)
                color = self._color(None if row == column else cosine)
                color.setAlphaF(0.15 if row == column else 0.2 + 0.35 * (high - cosine) / span)
                painter.fillRect(cell, color)
                if row != column:
                    self._tips.append((cell, f"{labels[row]} and {labels[column]}: {cosine:.4f}"))
                    if has_room:
                        self._write(painter, cell, f"{cosine:.3f}", centre)

    def _paint_bars(self, painter: QPainter, area: QRectF) -> None:
        layers = self._likeness.layers
        height = min(self._line, area.height() / len(layers))
        largest = max(layer.spread for layer in layers) or 1
        left = area.left() + self._width_of(
            [layer.name for layer in layers[:200]], area.width() / 2
        )
        room = area.right() - left - self._width_of(["0.0001%"], area.width() / 4)
        named: list[int] = []
        # Where not every layer has room for its name, those that disagree most get it.
        for at in sorted(range(len(layers)), key=lambda at: -layers[at].spread):
            layer, top = layers[at], area.top() + at * height
            gap = height / 4 if height > 4 else 0
            bar = QRectF(left, top + gap / 2, max(1, room * layer.spread / largest), height - gap)
            painter.fillRect(bar, self._color(layer.lowest_cosine))
            share = f"{100 * layer.spread:.2g}%" if layer.spread < 0.995 else "100%"
            tip = f"{layer.name}: the folds lie {share} of their size away from their mean"
            if layer.lowest_cosine is not None:
                tip += f"\nLowest cosine of its kernels: {layer.lowest_cosine:.3f}"
            self._tips.append((QRectF(area.left(), top, area.width(), height), tip))
            if all(abs(at - other) * height >= self._line - 2 for other in named):
                named.append(at)
                line = QRectF(area.left(), bar.center().y() - self._line / 2, 0, self._line)
                line.setRight(left - _MARGIN)
                self._write(painter, line, layer.name, _RIGHT)
                line.setRight(area.right())
                # Past the neighbouring bars too, which would hide its first digits.
                reach = round(self._line / 2 / height - 0.01)
                longest = max(near.spread for near in layers[max(0, at - reach) : at + reach + 1])
                line.setLeft(left + max(1, room * longest / largest) + _MARGIN)
                self._write(painter, line, share, _LEFT, theme.colors().muted)
