"""Laying widgets out by naming them in order."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QBoxLayout,
    QLayout,
    QSplitter,
    QStackedWidget,
    QWidget,
)

Margins = tuple[int, int, int, int]  # left, top, right, bottom
# A number is a gap in pixels. A pair is a part with its share of the spare room, or its alignment.
Part = QWidget | QLayout | int | tuple[QWidget | QLayout | None, int | Qt.AlignmentFlag]

SPRING: Part = (None, 1)
NO_MARGINS: Margins = (0, 0, 0, 0)


def hbox(
    *parts: Part, on: QWidget | None = None, margins: Margins | None = None, gap: int = -1
) -> QBoxLayout:
    """A row, which becomes the layout of `on`. Margins and gaps are the style's unless given."""
    box = QBoxLayout(QBoxLayout.Direction.LeftToRight, on)
    box.setSpacing(gap)
    if margins:
        box.setContentsMargins(*margins)
    extend(box, *parts)
    return box


def vbox(
    *parts: Part, on: QWidget | None = None, margins: Margins | None = None, gap: int = -1
) -> QBoxLayout:
    box = hbox(on=on, margins=margins, gap=gap)
    box.setDirection(QBoxLayout.Direction.TopToBottom)
    extend(box, *parts)
    return box


def fill(widget: QWidget, *parts: Part) -> QBoxLayout:
    """From top to bottom and from edge to edge, without gaps."""
    return vbox(*parts, on=widget, margins=NO_MARGINS, gap=0)


def extend(box: QBoxLayout, *parts: Part) -> None:
    for entry in parts:
        part, share = entry if isinstance(entry, tuple) else (entry, 0)
        if part is None:
            box.addStretch(share)
        elif isinstance(part, int):
            box.addSpacing(part)
        elif isinstance(part, QLayout):
            box.addLayout(part, share)
        elif isinstance(share, Qt.AlignmentFlag):
            box.addWidget(part, 0, share)
        else:
            box.addWidget(part, share)


def holding(layout: QLayout) -> QWidget:
    """For a layout that is shown and hidden as one."""
    widget = QWidget()
    widget.setLayout(layout)
    return widget


def stack(*pages: QWidget) -> QStackedWidget:
    stacked = QStackedWidget()
    for page in pages:
        stacked.addWidget(page)
    return stacked


def one_above_another(*panes: QWidget) -> QSplitter:
    splitter = QSplitter(Qt.Orientation.Vertical, handleWidth=1, childrenCollapsible=False)
    for pane in panes:
        splitter.addWidget(pane)
    return splitter
