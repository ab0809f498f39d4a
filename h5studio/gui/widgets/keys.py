"""Keys that act on one widget."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QWidget


def on_delete_key(widget: QWidget, delete: Callable[[], object]) -> None:
    _confine(QShortcut(QKeySequence.StandardKey.Delete, widget, delete))


def on_enter_key(widget: QWidget, act: Callable[[], object]) -> None:
    for key in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
        _confine(QShortcut(key, widget, act))


def _confine(shortcut: QShortcut) -> None:
    """Only while its widget has the focus, and once for a key that is held down."""
    # PySide ignores a context that is given to the constructor.
    shortcut.setContext(Qt.ShortcutContext.WidgetShortcut)
    shortcut.setAutoRepeat(False)
