"""One set of line icons, drawn in the theme's colours at whatever density the screen has."""

from __future__ import annotations

import math
from functools import cache
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication, QPainter, QPixmap
from PySide6.QtSvg import QSvgRenderer

from h5studio.files.resources import resource
from h5studio.gui import theme

if TYPE_CHECKING:
    from PySide6.QtGui import QIcon


def icon(name: str, role: str = "muted", size: int = 16) -> QIcon:
    """`name` is a file in resources/icons; `role` is a field of `theme.Colors`."""
    colors = theme.colors()
    return _icon(name, getattr(colors, role), colors.faint, size)


@cache
def _icon(name: str, color: str, disabled_color: str, size: int) -> QIcon:
    from PySide6.QtGui import QIcon  # the first tree does not wait for it

    result = QIcon()
    for density in {math.ceil(screen.devicePixelRatio()) for screen in QGuiApplication.screens()}:
        pixmap = picture(name, color, size * density)
        result.addPixmap(pixmap)
        result.addPixmap(pixmap, QIcon.Mode.Selected)
        result.addPixmap(picture(name, disabled_color, size * density), QIcon.Mode.Disabled)
    return result


@cache
def picture(name: str, color: str, side: int) -> QPixmap:
    drawing = resource("icons", f"{name}.svg").read_bytes()
    pixmap = QPixmap(side, side)
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        QSvgRenderer(drawing.replace(b"currentColor", color.encode())).render(painter)
    return pixmap
