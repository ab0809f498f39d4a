"""Drawing a layer's activations, the top classes and a confusion matrix."""

import math

import numpy as np
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QWidget

from h5studio.analysis.activations.records import Activation, Confusion, RowRun
from h5studio.analysis.diagrams.marks import guess_text
from h5studio.core.text import printable
from h5studio.gui.plots.colours import to_image
from h5studio.gui.theme import colors
from h5studio.gui.views.graph.painting import tile_image
from h5studio.gui.widgets.number_fitting import fitted

_Align = Qt.AlignmentFlag
_LEFT, _RIGHT = _Align.AlignLeft | _Align.AlignVCenter, _Align.AlignRight | _Align.AlignVCenter
_LARGEST_UNIT = _SMALLEST_MAP = 28


class _Picture(QWidget):
    pointed = Signal(str)  # what is under the pointer

    def __init__(self, name: str) -> None:
        super().__init__(mouseTracking=True)
        self.setAccessibleName(name)
        self.setMinimumSize(120, 90)

    def draw(self, painter: QPainter) -> None:
        raise NotImplementedError

    def text_at(self, point: QPointF) -> str:
        return ""

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            self.draw(painter)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.pointed.emit(self.text_at(event.position()))

    def leaveEvent(self, event: QEvent) -> None:
        self.pointed.emit("")


def _write(painter: QPainter, area: QRectF, text: str, side: Qt.AlignmentFlag, colour: str) -> None:
    painter.setPen(QColor(colour))
    painter.drawText(area, side, fitted(printable(text), painter.fontMetrics(), int(area.width())))


def _draw_image(painter: QPainter, area: QRectF, image: QImage) -> None:
    """Sharp when enlarged, and with no pixel dropped when reduced."""
    if area.width() < image.width() or area.height() < image.height():
        size = (area.size() * painter.device().devicePixelRatioF()).toSize()
        image = image.scaled(size, mode=Qt.TransformationMode.SmoothTransformation)
    painter.drawImage(area, image)


class Tiles(_Picture):
    """Feature maps or units, as large as lets them all be seen. Many maps need scrolling."""

    def __init__(self) -> None:
        super().__init__("Activations")
        self.activation: Activation | None = None

    def show_activation(self, activation: Activation | None) -> None:
        self.activation = activation
        self._take_room()
        self.update()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._take_room()

    def _take_room(self) -> None:
        needed = 0
        if (found := self.activation) and found.has_maps:
            columns, _, height = self._grid(found)
            needed = math.ceil(len(found.tiles) / columns) * height
        self.setMinimumHeight(needed)

    def _grid(self, found: Activation) -> tuple[int, int, int]:
        """The number of columns, and the width and height of a cell."""
        count, height, width = found.tiles.shape
        if found.noun == "sequence":
            return 1, self.width(), self.height()
        columns, room = np.arange(1, count + 1), (self.parentWidget() or self).height()
        zooms = np.minimum(
            self.width() / (columns * width), room / (np.ceil(count / columns) * height)
        )
        least = _SMALLEST_MAP / max(width, height)
        zoom = max(zooms.max(), least) if found.has_maps else min(zooms.max(), _LARGEST_UNIT)
        across, down = (max(1, int(zoom * side)) for side in (width, height))
        return max(1, self.width() // across), across, down

    def draw(self, painter: QPainter) -> None:
        if not (found := self.activation) or not len(found.tiles):
            return
        columns, width, height = self._grid(found)
        gap = 2 if min(width, height) > 24 else int(min(width, height) > 4)
        seen, (count, tall, wide) = self.visibleRegion().boundingRect(), found.tiles.shape
        strip = tile_image(found.tiles.reshape(-1, wide), found.least < 0)
        strip.convertTo(QImage.Format.Format_RGB32)
        first, end = seen.top() // height * columns, (seen.bottom() // height + 1) * columns
        for place in range(first, min(count, end)):
            down, across = divmod(place, columns)
            area = QRectF(across * width, down * height, width - gap, height - gap)
            _draw_image(painter, area, strip.copy(0, place * tall, wide, tall))

    def text_at(self, point: QPointF) -> str:
        if not (found := self.activation) or not len(found.tiles) or found.noun == "sequence":
            return ""
        columns, width, height = self._grid(found)
        across = int(point.x() // width)
        place = int(point.y() // height) * columns + across
        if not (0 <= across < columns and 0 <= place < len(found.tiles)):
            return ""
        least, most = found.ranges[place]
        values = f"{least:.4g} to {most:.4g}" if found.has_maps else f"{most:.6g}"
        return f"{found.noun.capitalize()} {place:,}: {values}"


class Guesses(_Picture):
    """The input if it is an image, and a bar for each of the largest outputs."""

    def __init__(self) -> None:
        super().__init__("Top classes")
        self.run: RowRun | None = None

    def show_run(self, run: RowRun) -> None:
        self.run = run
        said = (f"{guess.name}: {guess_text(run, guess)}" for guess in run.guesses)
        self.setAccessibleDescription(", ".join(said))
        self.update()

    def draw(self, painter: QPainter) -> None:
        if not (run := self.run):
            return
        theme, line, top = colors(), self.fontMetrics().height() + 4, 0.0
        room = min(self.height() - len(run.guesses) * line - 6, 160)
        if run.picture is not None and room >= 24:
            height, width = run.picture.shape[:2]
            zoom = min(room / height, self.width() / width)
            _draw_image(painter, QRectF(0, 0, width * zoom, height * zoom), to_image(run.picture))
            top = height * zoom + 6
        for place, guess in enumerate(run.guesses):
            area = QRectF(0, top + place * line, self.width(), line - 2)
            painter.fillRect(area, QColor(theme.good_tint if guess.is_label else theme.hover))
            if run.are_shares:
                bar = QColor(theme.good if guess.is_label else theme.accent)
                bar.setAlpha(90)
                painter.fillRect(area.adjusted(0, 0, (guess.value - 1) * area.width(), 0), bar)
            value = guess_text(run, guess)
            taken = self.fontMetrics().horizontalAdvance(value) + 12
            name = guess.name + " ✓" * guess.is_label
            _write(painter, area.adjusted(5, 0, -taken, 0), name, _LEFT, theme.text)
            _write(painter, area.adjusted(0, 0, -5, 0), value, _RIGHT, theme.text)


class Matrix(_Picture):
    """Right answers are green and wrong ones red, each on a scale of their own."""

    def __init__(self) -> None:
        super().__init__("Confusion matrix")
        self.confusion: Confusion | None = None

    def show_confusion(self, confusion: Confusion | None) -> None:
        self.confusion = confusion
        self.setVisible(confusion is not None)
        self.update()

    def _area(self, found: Confusion) -> QRectF:
        metrics = self.fontMetrics()
        left = min(80, max(map(metrics.horizontalAdvance, found.names)) + 8)
        left *= self.height() / (len(found.names) + 1) >= 11
        top = metrics.height() * bool(left)
        return QRectF(left, top, self.width() - left, self.height() - top)

    def draw(self, painter: QPainter) -> None:
        if not (found := self.confusion):
            return
        theme, area, counts = colors(), self._area(found), found.counts
        pixels = np.zeros((*counts.shape, 4), "u1")
        is_right = np.eye(len(counts), dtype=bool)
        for where, colour in ((is_right, QColor(theme.good)), (~is_right, QColor(theme.error))):
            own = counts[where]
            pixels[where] = colour.red(), colour.green(), colour.blue(), 0
            pixels[where, 3] = (own > 0) * (50 + 100 * own / own.max(initial=1))
        painter.fillRect(area, QColor(theme.stripe))
        _draw_image(painter, area, to_image(pixels))
        painter.setPen(QColor(theme.border))
        painter.drawRect(area.adjusted(0, 0, -1, -1))
        if not area.left():
            return
        width, height = area.width() / len(counts), area.height() / len(counts)
        font = self.font()
        font.setPixelSize(int(min(12, height - 1)))
        painter.setFont(font)
        for place, name in enumerate(found.names):
            x, y = area.left() + place * width, area.top() + place * height
            _write(painter, QRectF(0, y, area.left() - 5, height), name, _RIGHT, theme.muted)
            _write(painter, QRectF(x, 0, width, area.top()), name, _Align.AlignCenter, theme.muted)
        painter.setPen(QColor(theme.text))
        for down, across in np.argwhere(counts).tolist():
            cell = QRectF(area.left() + across * width, area.top() + down * height, width, height)
            if painter.fontMetrics().horizontalAdvance(text := f"{counts[down, across]}") < width:
                painter.drawText(cell, _Align.AlignCenter, text)

    def text_at(self, point: QPointF) -> str:
        if not (found := self.confusion) or not (area := self._area(found)).contains(point):
            return ""
        inside, count = point - area.topLeft(), len(found.names)
        down = min(count - 1, int(inside.y() / area.height() * count))
        across = min(count - 1, int(inside.x() / area.width() * count))
        share = f"{found.counts[down, across]:,} of {found.counts[down].sum():,}"
        return f"{found.names[down]} taken for {found.names[across]}: {share}"
