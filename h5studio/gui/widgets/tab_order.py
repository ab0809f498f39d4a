"""The Tab key goes in reading order. Qt's goes in the order in which widgets were made."""

from collections.abc import Iterator
from functools import cmp_to_key
from itertools import pairwise

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget


def tab_stops(parent: QWidget) -> Iterator[QWidget]:
    children = (child for child in parent.children() if isinstance(child, QWidget))
    usable = [w for w in children if w.isVisible() and w.isEnabled() and not w.isWindow()]
    for widget in sorted(usable, key=cmp_to_key(_reading_order)):
        if widget.focusPolicy() & Qt.FocusPolicy.TabFocus and not widget.focusProxy():
            yield widget
        yield from tab_stops(widget)


def arrange(window: QWidget) -> None:
    for first, second in pairwise(list(tab_stops(window))):
        QWidget.setTabOrder(first, second)


def _reading_order(one: QWidget, other: QWidget) -> int:
    a, b = one.geometry(), other.geometry()
    is_same_row = a.top() <= b.bottom() and b.top() <= a.bottom()
    return a.left() - b.left() if is_same_row else a.top() - b.top()
