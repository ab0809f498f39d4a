"""Looking at a scene: panning, zooming, picking, and a strip that shows the whole."""

import copy
import math
from collections.abc import Iterator

from PySide6.QtCore import QEvent, QPointF, QRect, QRectF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QContextMenuEvent,
    QHelpEvent,
    QImage,
    QKeyEvent,
    QMouseEvent,
    QNativeGestureEvent,
    QPainter,
    QPaintEvent,
    QResizeEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QToolTip

from h5studio.analysis.diagrams.records import HEADING
from h5studio.core.text import counted
from h5studio.gui.plots.export import Exportable
from h5studio.gui.theme import colors
from h5studio.gui.views.graph.painting import LEGEND_HEIGHT, paint_legend, rect_of
from h5studio.gui.views.graph.scene import Scene
from h5studio.gui.widgets.labels import tooltip

MARGIN = 8
_STRIP = 56
_READABLE, _CLOSEST, _ZOOM_STEP = 0.8, 4.0, 1.25
_LONGEST_SIDE, _MOST_PIXELS = 32_000, 40e6  # of a PNG; Qt paints no further than 32,767
_LEAST_PICTURE = 560  # wide enough for the legend
_Key = Qt.Key
_ARROWS = {
    _Key.Key_Left: (-1, 0),
    _Key.Key_Right: (1, 0),
    _Key.Key_Up: (0, -1),
    _Key.Key_Down: (0, 1),
}


class Canvas(Exportable):
    picked = Signal(int)
    opened = Signal(int)  # by a double click or Enter
    toggled = Signal(int)  # to be folded or unfolded
    left = Signal()  # Backspace
    resized = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Graph")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.scene: Scene | None = None
        self.current: int | None = None
        self.zoom, self.origin = 1.0, QPointF()  # where the scene's corner is in the widget
        self._pressed: QPointF | None = None
        self._is_dragging = self._is_in_strip = False
        self._strip: QImage | None = None

    @property
    def stage(self) -> QRectF:
        """The part of the widget that the scene is seen in."""
        has_strip = self.scene and not self.scene.is_map
        return QRectF(0, 0, self.width() - _STRIP * bool(has_strip), self.height() - LEGEND_HEIGHT)

    def refresh(self) -> None:
        self._strip = None
        self.update()

    def on_screen(self, number: int) -> QRectF:
        assert self.scene
        area = rect_of(self.scene.boxes[number])
        return QRectF(self.origin + area.topLeft() * self.zoom, area.size() * self.zoom)

    def start(self) -> None:
        """All of it if that can be read, or else its beginning."""
        self.fit()
        if self.scene and self.zoom < _READABLE and self.scene.cards:
            self.zoom = min(1, max(_READABLE, self._room()[0] / self.scene.area.width()))
            first = min(self.scene.diagram.boxes, key=lambda box: box.y)
            middle = rect_of(first).center().x() * self.zoom
            self.move_to(QPointF(self.stage.center().x() - middle, MARGIN))

    def fit(self) -> None:
        self.zoom = self._fitting()
        self.move_to(QPointF())

    def _room(self) -> tuple[float, float]:
        return max(1, self.stage.width() - 2 * MARGIN), max(1, self.stage.height() - 2 * MARGIN)

    def _fitting(self) -> float:
        area, (width, height) = self.scene.area if self.scene else QRectF(), self._room()
        return min(1, width / max(1, area.width()), height / max(1, area.height()))

    def move_to(self, origin: QPointF) -> None:
        """As near as keeps the scene in view. What fits is centred."""
        size = (self.scene.area if self.scene else QRectF()).size() * self.zoom

        def kept(at: float, length: float, room: float) -> float:
            spare = room - length
            return spare / 2 if spare >= 2 * MARGIN - 1 else min(MARGIN, max(spare - MARGIN, at))

        x = kept(origin.x(), size.width(), self.stage.width())
        self.origin = QPointF(round(x), round(kept(origin.y(), size.height(), self.stage.height())))
        self.update()

    def zoom_by(self, factor: float, about: QPointF | None = None) -> None:
        about = self.stage.center() if about is None else about
        zoom = min(_CLOSEST, max(self._fitting(), self.zoom * factor))
        factor, self.zoom = zoom / self.zoom, zoom
        self.move_to(about + (self.origin - about) * factor)

    def reveal(self, number: int) -> None:
        assert self.scene
        if self.zoom < 0.5:
            self.zoom = 1
        elif self.stage.contains(self._handle(number)):
            return
        origin = self.origin + self.stage.center() - self._handle(number).center()
        # Sideways, no further from the middle of the scene than it takes.
        middle = (self.stage.width() - self.scene.area.width() * self.zoom) / 2
        slack = max(0, (self.stage.width() - self._handle(number).width()) / 2 - 3 * MARGIN)
        origin.setX(min(origin.x() + slack, max(origin.x() - slack, middle)))
        self.move_to(origin)

    def _handle(self, number: int) -> QRectF:
        """A card, or the heading of a frame."""
        area = self.on_screen(number)
        if self.scene and self.scene.boxes[number].is_frame:
            area.setHeight(HEADING * self.zoom)
        return area

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(colors().stripe))
            if not (scene := self.scene):
                return
            seen = QRectF(-self.origin / self.zoom, self.stage.size() / self.zoom)
            painter.save()
            painter.translate(self.origin)
            painter.scale(self.zoom, self.zoom)
            scene.paint(painter, seen, self.zoom)
            painter.restore()
            if not scene.is_map:
                self._paint_strip(painter, scene, seen)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            legend = QRectF(0, self.stage.bottom(), self.width(), LEGEND_HEIGHT)
            paint_legend(painter, legend, scene.shading, scene.kinds)

    def _paint_strip(self, painter: QPainter, scene: Scene, seen: QRectF) -> None:
        place = QRectF(self.stage.right(), 0, _STRIP, self.stage.height())
        across, down = (_STRIP - 12) / scene.area.width(), self._strip_scale(scene)
        if self._strip is None:
            sharpness = self.devicePixelRatioF()
            self._strip = QImage((place.size() * sharpness).toSize(), QImage.Format.Format_RGB32)
            self._strip.setDevicePixelRatio(sharpness)
            self._strip.fill(QColor(colors().base))
            with QPainter(self._strip) as small:
                small.translate(6, 0)
                small.scale(across, down)
                small.setOpacity(0.7)
                scene.paint(small, scene.area, min(down, 0.2))
        painter.drawImage(place.topLeft(), self._strip)
        lens = QRectF(place.left() + 1, seen.top() * down, _STRIP - 3, max(4, seen.height() * down))
        wash = QColor(colors().accent)
        painter.setPen(wash)
        wash.setAlpha(30)
        painter.setBrush(wash)
        painter.drawRect(lens & place)

    def _strip_scale(self, scene: Scene) -> float:
        return min(0.2, max(1, self.stage.height()) / scene.area.height())

    def _part_at(self, point: QPointF) -> int | None:
        is_seen = self.scene and self.stage.contains(point)
        box = self.scene.at((point - self.origin) / self.zoom) if self.scene and is_seen else None
        return box.part if box else None

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() != Qt.MouseButton.RightButton:
            self._pressed, self._is_dragging = event.position(), False
            self._is_in_strip = event.position().x() > self.stage.right()
            self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._pressed is None or not self.scene:
            return
        step = event.position() - self._pressed
        if self._is_in_strip:
            y = event.position().y() / self._strip_scale(self.scene) * self.zoom
            self.move_to(QPointF(self.origin.x(), self.stage.center().y() - y))
        elif self._is_dragging or step.manhattanLength() > 4:
            self._pressed, self._is_dragging = event.position(), True
            self.setCursor(Qt.CursorShape.ClosedHandCursor)
            self.move_to(self.origin + step)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        is_click, self._pressed = self._pressed is not None and not self._is_dragging, None
        self.unsetCursor()
        if is_click and self.scene and (number := self._part_at(event.position())) is not None:
            area, x = self.on_screen(number), event.position().x()
            inset = x - area.left() if self.scene.boxes[number].is_frame else area.right() - x
            is_chevron = self.scene.parts[number].members and inset < 22 * self.zoom
            (self.toggled if is_chevron else self.picked).emit(number)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if (number := self._part_at(event.position())) is not None:
            self.opened.emit(number)

    def wheelEvent(self, event: QWheelEvent) -> None:
        step = QPointF(event.angleDelta() if event.pixelDelta().isNull() else event.pixelDelta())
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self.zoom_by(_ZOOM_STEP ** (event.angleDelta().y() / 120), event.position())
        elif event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self.move_to(self.origin + QPointF(step.x() + step.y(), 0))
        else:
            self.move_to(self.origin + step)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key, scene = _Key(event.key()), self.scene
        if not (scene and scene.cards):
            return
        current = None if self.current is None else scene.standing_for(self.current)
        if key in _ARROWS or key in (_Key.Key_Home, _Key.Key_End):
            if key in _ARROWS and current is not None:
                wanted = scene.beside(current, *_ARROWS[key])
            else:
                wanted = (max if key == _Key.Key_End else min)(
                    scene.cards, key=lambda number: scene.boxes[number].y
                )
            if wanted is not None:
                self.picked.emit(wanted)
                self.reveal(wanted)
        elif key in (_Key.Key_PageUp, _Key.Key_PageDown):
            step = self.stage.height() * (0.9 if key == _Key.Key_PageUp else -0.9)
            self.move_to(self.origin + QPointF(0, step))
        elif key in (_Key.Key_Plus, _Key.Key_Equal, _Key.Key_Minus):
            self.zoom_by(1 / _ZOOM_STEP if key == _Key.Key_Minus else _ZOOM_STEP)
        elif key == _Key.Key_0:
            self.fit()
        elif key == _Key.Key_1:
            self.zoom_by(1 / self.zoom)
        elif key == _Key.Key_Backspace:
            self.left.emit()
        elif current is not None and key in (_Key.Key_Return, _Key.Key_Enter, _Key.Key_Space):
            (self.toggled if key == _Key.Key_Space else self.opened).emit(current)
        else:
            super().keyPressEvent(event)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        self.picture_menu().popup(event.globalPos())

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._strip = None
        self.move_to(self.origin)
        self.resized.emit()

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent):
            number = self._part_at(QPointF(event.pos()))
            text = "" if number is None else tooltip(self.description(number))
            QToolTip.showText(event.globalPos(), text, self)
            return True
        if isinstance(event, QNativeGestureEvent):
            if event.gestureType() == Qt.NativeGestureType.ZoomNativeGesture:
                self.zoom_by(1 + event.value(), event.position())
        elif event.type() == QEvent.Type.PaletteChange:
            self._strip = None
        return super().event(event)

    def description(self, number: int) -> str:
        assert self.scene
        part, mark = self.scene.parts[number], self.scene.face(number).mark
        lines = [part.name or part.label, part.kind, part.shape, part.sharing]
        lines += [counted(part.parameters, "parameter") * bool(part.weights)]
        lines += [f"{self.scene.shading.title}: {mark.text}"] if self.scene.shading and mark else []
        return "\n".join(filter(None, lines))

    def picture_area(self) -> QRect:
        """All of the scene, wherever the view is."""
        area = (self.scene.area if self.scene else QRectF()).toAlignedRect()
        width = max(_LEAST_PICTURE, area.width() + 2 * MARGIN)
        return QRect(0, 0, width, area.height() + 2 * MARGIN + LEGEND_HEIGHT)

    def picture_scale(self) -> float:
        width, height = self.picture_area().width(), self.picture_area().height()
        limits = _LONGEST_SIDE / max(width, height), math.sqrt(_MOST_PIXELS / width / height)
        return min(super().picture_scale(), *limits)

    def draw_in_steps(self, painter: QPainter) -> Iterator[None]:
        if scene := copy.copy(self.scene):
            scene.picked, scene.found = {*scene.picked}, {*scene.found}
            area = QRectF(self.picture_area())
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            paint_legend(
                painter, QRectF(0, 0, area.width(), LEGEND_HEIGHT), scene.shading, scene.kinds
            )
            painter.translate((area.width() - scene.area.width()) / 2, LEGEND_HEIGHT + MARGIN)
            yield from scene.paint_in_steps(painter, scene.area, 1)
