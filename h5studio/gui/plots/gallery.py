"""A page of pictures with captions, as large as the space allows."""

from collections.abc import Sequence

from PySide6.QtCore import QEvent, QPoint, QRect, QSize, Qt, Signal
from PySide6.QtGui import (
    QContextMenuEvent,
    QFontMetrics,
    QImage,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QWheelEvent,
)
from PySide6.QtWidgets import QSizePolicy

from h5studio.core.text import printable
from h5studio.gui.plots.export import Exportable
from h5studio.gui.plots.plot import ink, small_font
from h5studio.gui.widgets.number_fitting import fitted

_MARGIN, _GAP = 10, 8
_LARGEST = 320


class Gallery(Exportable):
    """It never scrolls: its owner asks `capacity` how many fit, and listens to `paged`."""

    activated = Signal(int)  # the place on this page of a picture opened by double click or Enter
    paged = Signal(int)  # -1 or 1
    readout = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Gallery")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setMouseTracking(True)
        self.setMinimumSize(120, 100)
        self.images: list[QImage] = []
        self.captions: list[str] = []
        self.numbers: list[str] = []
        self.current = 0
        self._slots = 0
        self._wheel = 0

    def show_images(
        self,
        images: Sequence[QImage],
        captions: Sequence[str] = (),
        numbers: Sequence[int] = (),
        *,
        slots: int = 0,
    ) -> None:
        """Captions are plain text; `numbers` go faintly beside them. A null image is a cross.

        The layout leaves room for `slots` pictures, so that a last, short page looks like the rest.
        """
        blanks = [""] * len(images)
        self.images, self._slots = list(images), max(slots, len(images))
        self.captions = [*(printable(text, limit=200) for text in captions), *blanks][: len(images)]
        self.numbers = [*map(str, numbers), *blanks][: len(images)]
        self.current = max(0, min(self.current, len(images) - 1))
        self.update()

    def capacity(self, side: int, aspect: float = 1.0) -> int:
        """How many pictures fit if their longer side is about `side` pixels."""
        width, height = side * min(1, aspect), side * min(1, 1 / aspect)
        room = self._room()
        columns = int(room.width() // (max(width, side / 2) + _GAP))
        return max(1, columns) * max(1, int(room.height() / (height + _GAP + self._line()) + 0.4))

    def cell(self, place: int) -> QRect:
        """Where a picture and its caption lie."""
        return self._cell(place, *self._grid())

    def _cell(self, place: int, columns: int, size: QSize) -> QRect:
        row, column = divmod(place, columns)
        across, down = size.width() + _GAP, size.height() + self._line() + _GAP
        left = (self.width() - columns * across + _GAP) // 2
        return QRect(left + column * across, _MARGIN + row * down, size.width(), down - _GAP)

    def _room(self) -> QSize:
        return self.size() - QSize(2 * _MARGIN - _GAP, 2 * _MARGIN - _GAP)

    def _line(self) -> int:
        has_text = not self.images or any(self.captions) or any(self.numbers)
        return QFontMetrics(small_font(self)).height() + 2 if has_text else 0

    def _grid(self) -> tuple[int, QSize]:
        """The number of columns that gives the largest pictures, and their size."""
        shapes = {(image.width(), image.height()) for image in self.images if not image.isNull()}
        width, height = shapes.pop() if len(shapes) == 1 else (1, 1)
        width, height = max(width, height // 6), max(height, width // 6)
        room, line, count = self._room(), self._line(), max(1, self._slots)

        def scale(columns: int) -> float:
            across = (room.width() // columns - _GAP) / width
            down = (room.height() // -(-count // columns) - _GAP - line) / height
            return min(across, down, _LARGEST / max(width, height))

        # Full rows are worth slightly smaller pictures.
        columns = max(range(count, 0, -1), key=lambda n: scale(n) * (0.85 if count % n else 1))
        best = scale(columns)
        return columns, QSize(max(2, int(width * best)), max(2, int(height * best)))

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), self.palette().base())
            self.draw_picture(painter)
            if self.images and self.hasFocus():
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                painter.setPen(QPen(self.palette().accent().color(), 2))
                painter.drawRoundedRect(self.cell(self.current).adjusted(-3, -3, 3, 2), 4, 4)

    def draw_picture(self, painter: QPainter) -> None:
        columns, size = self._grid()
        painter.setFont(small_font(self))
        measure = painter.fontMetrics().horizontalAdvance
        pairs = zip(self.captions, self.numbers, strict=True)
        is_roomy = all(measure(f"{caption}  {number}") <= size.width() for caption, number in pairs)
        for place, image in enumerate(self.images):
            cell = self._cell(place, columns, size)
            frame = QRect(cell.topLeft(), size)
            if image.isNull():
                painter.fillRect(frame, ink(self.palette(), 0.07))
                painter.setPen(ink(self.palette(), 0.3))
                painter.drawLine(frame.topLeft(), frame.bottomRight())
                painter.drawLine(frame.topRight(), frame.bottomLeft())
            else:
                scaled = image.size().scaled(size, Qt.AspectRatioMode.KeepAspectRatio)
                target = QRect(QPoint(), scaled.expandedTo(QSize(1, 1)))
                target.moveCenter(frame.center())
                is_shrunk = scaled.width() < 2 * image.width()
                painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, is_shrunk)
                painter.drawImage(target, image)
                painter.setPen(ink(self.palette(), 0.15))
                painter.drawRect(target.adjusted(-1, -1, 0, 0))
            self._write(painter, cell.adjusted(0, size.height() + 2, 0, 0), place, is_roomy)

    def _write(self, painter: QPainter, line: QRect, place: int, is_roomy: bool) -> None:
        metrics = painter.fontMetrics()
        caption, number = self.captions[place], self.numbers[place]
        flags = Qt.AlignmentFlag
        has_number = number and is_roomy
        if has_number or not caption:
            painter.setPen(ink(self.palette(), 0.55))
            text = fitted(number, metrics, line.width())
            painter.drawText(line, flags.AlignRight if caption else flags.AlignHCenter, text)
        painter.setPen(ink(self.palette(), 1))
        text = fitted(caption, metrics, line.width(), Qt.TextElideMode.ElideRight)
        painter.drawText(line, flags.AlignLeft if has_number else flags.AlignHCenter, text)

    def _place_at(self, point: QPoint) -> int | None:
        grid = self._grid()
        places = range(len(self.images))
        return next((place for place in places if self._cell(place, *grid).contains(point)), None)

    def _read_out(self, place: int | None) -> None:
        words = () if place is None else (self.numbers[place], self.captions[place])
        self.readout.emit(": ".join(filter(None, words)))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._read_out(self._place_at(event.position().toPoint()))

    def leaveEvent(self, event: QEvent) -> None:
        self._read_out(None)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if (place := self._place_at(event.position().toPoint())) is not None:
            self.current = place
            self.update()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if (place := self._place_at(event.position().toPoint())) is not None:
            self.activated.emit(place)

    def wheelEvent(self, event: QWheelEvent) -> None:
        self._wheel += event.angleDelta().y()
        if abs(self._wheel) >= 120:
            self.paged.emit(-1 if self._wheel > 0 else 1)
            self._wheel = 0

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        self.picture_menu().popup(event.globalPos())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        columns, _ = self._grid()
        keys = Qt.Key
        moves = {
            keys.Key_Left: -1,
            keys.Key_Right: 1,
            keys.Key_Up: -columns,
            keys.Key_Down: columns,
        }
        key = keys(event.key())
        if key in (keys.Key_PageUp, keys.Key_PageDown):
            self.paged.emit(-1 if key == keys.Key_PageUp else 1)
        elif key in (keys.Key_Return, keys.Key_Enter) and self.images:
            self.activated.emit(self.current)
        elif key in moves and not event.modifiers() & Qt.KeyboardModifier.AltModifier:
            target = self.current + moves[key]
            if 0 <= target < len(self.images):
                self.current = target
                self._read_out(target)
                self.update()
            else:
                self.paged.emit(-1 if target < 0 else 1)
        else:
            super().keyPressEvent(event)
