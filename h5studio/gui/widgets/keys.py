"""Keys that act on one widget."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QWidget


def on_delete_key(widget: QWidget, delete: Callable[[], object]) -> None:
    """Only while it has the focus, and once for a key that is held down."""
    shortcut = QShortcut(QKeySequence.StandardKey.Delete, widget, delete)
    shortcut.setContext(Qt.ShortcutContext.WidgetShortcut)
    shortcut.setAutoRepeat(False)
