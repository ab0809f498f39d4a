"""A ring around whatever has the keyboard, once the keyboard has been used to move it."""

from PySide6.QtCore import QEvent, QObject, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QApplication, QMenu, QMenuBar, QWidget

from h5studio.gui import theme


class FocusRing(QWidget):
    def __init__(self, around: QWidget) -> None:
        super().__init__()
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        # A splitter would take it for a pane.
        self.setAttribute(Qt.WidgetAttribute.WA_NoChildEventsForParent)
        self.setParent(around)
        self.setGeometry(around.rect())
        around.installEventFilter(self)
        self.show()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize and isinstance(watched, QWidget):
            self.setGeometry(watched.rect())
        elif event.type() == QEvent.Type.FocusOut:
            self.hide()
            self.deleteLater()
        return False

    def paintEvent(self, event: QPaintEvent) -> None:
        colors, around = theme.colors(), self.parent()
        is_on_accent = around is not None and around.property("role") == "primary"
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(QColor(colors.text if is_on_accent else colors.accent), 2))
            painter.drawRoundedRect(QRectF(self.rect()).adjusted(1, 1, -1, -1), 3, 3)


class FocusRings(QObject):
    """For every window of the program, as long as `owner` lives."""

    def __init__(self, owner: QWidget) -> None:
        super().__init__(owner)
        app = QApplication.instance()
        assert isinstance(app, QApplication)
        app.focusChanged.connect(self._follow)

    def _follow(self) -> None:
        widget = QApplication.focusWidget()
        if widget is None or isinstance(widget, QMenu | QMenuBar) or QApplication.mouseButtons():
            return
        is_by_keys = widget.window().testAttribute(Qt.WidgetAttribute.WA_KeyboardFocusChange)
        if is_by_keys and widget.focusPolicy() & Qt.FocusPolicy.TabFocus:
            FocusRing(widget)
