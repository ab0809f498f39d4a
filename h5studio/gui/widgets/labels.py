"""Widgets that show text as text. Qt would otherwise take a name like `<b>` for markup."""

from PySide6.QtCore import QEvent, QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QFrame,
    QLabel,
    QSizePolicy,
    QStackedWidget,
    QWidget,
)

from h5studio.core.text import printable
from h5studio.gui import icons
from h5studio.gui.widgets.boxes import hbox, vbox
from h5studio.gui.widgets.number_fitting import fitted

_LONGEST = 4000


def tooltip(text: str) -> str:
    import html  # its table of entities would slow the launch

    escaped = html.escape(printable(text, keep_lines=True, limit=1500))
    return f'<div style="white-space: pre-wrap">{escaped}</div>' if text else ""


def menu_text(text: str) -> str:
    """For menus, buttons and tabs, where `&` would mark a shortcut."""
    return printable(text, limit=120).replace("&", "&&")


def sentence(text: str) -> str:
    """Start with a capital, unless the first word is a name or a path."""
    first = text.partition(" ")[0]
    return text[:1].upper() + text[1:] if first.isalpha() else text


class Label(QLabel):
    """Roles: muted, heading, title, good, warning, error."""

    def __init__(self, text: str = "", role: str = "", *, wrap: bool = False) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setProperty("role", role)
        self.setWordWrap(wrap)
        if wrap:
            self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
            # A long path has no place to break, and must not widen the window.
            self.setMinimumWidth(40)
        if role == "title":
            font = self.font()
            font.setPointSizeF(font.pointSizeF() * 1.25)
            self.setFont(font)
        self.setText(text)

    def setText(self, text: str) -> None:
        super().setText(printable(text, keep_lines=self.wordWrap(), limit=_LONGEST))

    def shown_text(self) -> str:
        if self.wordWrap():
            return self.text()
        return fitted(self.text(), self.fontMetrics(), self.contentsRect().width())

    def paintEvent(self, event: QPaintEvent) -> None:
        if (shown := self.shown_text()) == self.text():
            super().paintEvent(event)
        else:
            with QPainter(self) as painter:
                painter.drawText(self.contentsRect(), self.alignment(), shown)


class ElidedLabel(Label):
    """One line that gives up its middle when there is no room."""

    def __init__(self, text: str = "", role: str = "") -> None:
        super().__init__(text, role)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)

    def setText(self, text: str) -> None:
        super().setText(text)
        self.setToolTip(tooltip(text))

    def minimumSizeHint(self) -> QSize:
        return QSize(20, super().minimumSizeHint().height())


class IconLabel(QLabel):
    def __init__(self, name: str, role: str = "muted", size: int = 16) -> None:
        super().__init__()
        self._size = size
        self.set_icon(name, role)

    def set_icon(self, name: str, role: str) -> None:
        self._look = name, role
        drawn = icons.icon(name, role, self._size)
        self.setPixmap(drawn.pixmap(QSize(self._size, self._size), self.devicePixelRatioF()))

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange:
            self.set_icon(*self._look)
        super().changeEvent(event)


class Banner(QFrame):
    """A tinted message, hidden while it is empty. Kinds: note, good, warning, error."""

    def __init__(self, kind: str = "note", text: str = "") -> None:
        super().__init__()
        self._icon = IconLabel("note")
        self._label = Label(wrap=True)
        icon = self._icon, Qt.AlignmentFlag.AlignTop
        self.row = hbox(icon, (self._label, 1), on=self, margins=(10, 7, 10, 7))
        self.set_text(text, kind)

    def text(self) -> str:
        return self._label.text()

    def set_text(self, text: str, kind: str | None = None) -> None:
        if kind and kind != self.property("banner"):
            self.setProperty("banner", kind)
            self._icon.set_icon(kind, "accent" if kind == "note" else kind)
            self.style().unpolish(self)
            self.style().polish(self)
        self._label.setText(sentence(text))
        # Showing a widget that has no parent yet would make a window of it.
        if not text or self.parentWidget():
            self.setVisible(bool(text))


class Placeholder(QWidget):
    """Stands in the middle of an area that has nothing else to show, and says why."""

    def __init__(self) -> None:
        super().__init__()
        self._icon = IconLabel("note", "faint", 40)
        self._title = Label(role="heading", wrap=True)
        self._text = Label(role="muted", wrap=True)
        labels = self._icon, self._title, self._text
        for label in labels:
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.column = vbox((None, 2), *labels, (None, 3), on=self, margins=(32, 12, 32, 12))

    def add_button(self, button: QWidget) -> None:
        self.column.insertWidget(self.column.count() - 1, button, 0, Qt.AlignmentFlag.AlignHCenter)

    def text(self) -> str:
        return f"{self._title.text()}\n{self._text.text()}"

    def say(self, title: str, text: str = "", icon: str = "note") -> None:
        self._icon.set_icon(icon, icon if icon in ("warning", "error", "good") else "faint")
        self._title.setText(title)
        self._text.setText(sentence(text))


class Pages(QStackedWidget):
    """One of some pages, or at first a message in their place."""

    def __init__(self, *pages: QWidget) -> None:
        super().__init__()
        self.placeholder = Placeholder()
        for page in (self.placeholder, *pages):
            self.addWidget(page)

    def hasHeightForWidth(self) -> bool:
        """Qt would wrap the texts of every hidden page anew whenever anything is shown."""
        return False

    def say(self, title: str, text: str = "", icon: str = "note") -> None:
        self.placeholder.say(title, text, icon)
        self.setCurrentWidget(self.placeholder)
