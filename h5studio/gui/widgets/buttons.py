"""Buttons, check boxes and filter fields, each made with its name and with what it does."""

from collections.abc import Callable
from typing import TypeVar

from PySide6.QtCore import QEvent
from PySide6.QtWidgets import (
    QAbstractButton,
    QCheckBox,
    QLineEdit,
    QPushButton,
    QToolButton,
    QWidget,
)

from h5studio.gui import icons
from h5studio.gui.widgets.keys import on_enter_key

Act = Callable[[], object]
Widget = TypeVar("Widget", bound=QWidget)


def named(widget: Widget, name: str, tip: str = "") -> Widget:
    """`name` is what a screen reader says."""
    widget.setAccessibleName(name)
    widget.setToolTip(tip)
    return widget


def _connect(button: QAbstractButton, act: Act) -> None:
    """Enter presses it too. In a dialog, Enter on Cancel would otherwise start the work."""
    button.clicked.connect(lambda: act())
    on_enter_key(button, button.click)


def push_button(title: str, act: Act, tip: str = "", *, role: str = "") -> QPushButton:
    button = QPushButton(title, autoDefault=False)
    button.setToolTip(tip)
    button.setProperty("role", role)
    _connect(button, act)
    return button


def flat_button(title: str, act: Act, tip: str = "") -> QToolButton:
    button = QToolButton(autoRaise=True)
    button.setText(title)
    button.setToolTip(tip)
    _connect(button, act)
    return button


def check_box(title: str, toggled: Act, tip: str = "", *, is_on: bool = False) -> QCheckBox:
    box = QCheckBox(title)
    box.setToolTip(tip)
    box.setChecked(is_on)
    box.toggled.connect(lambda: toggled())
    return box


def filter_field(hint: str, changed: Act) -> QLineEdit:
    field = named(QLineEdit(placeholderText=hint, clearButtonEnabled=True), hint)
    field.textChanged.connect(lambda: changed())
    return field


class IconButton(QToolButton):
    def __init__(self, icon: str, name: str, act: Act | None = None) -> None:
        super().__init__(autoRaise=True)
        self.set_look(icon, name)
        if act:
            _connect(self, act)

    def set_look(self, icon: str, name: str) -> None:
        self._icon = icon
        self.setIcon(icons.icon(icon))
        self.setToolTip(name)
        self.setAccessibleName(name)

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange and hasattr(self, "_icon"):
            self.setIcon(icons.icon(self._icon))
        super().changeEvent(event)
