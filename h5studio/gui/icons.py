"""One set of line icons, drawn in the theme's colours at whatever density the screen has."""

import math
from functools import cache

from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication, QIcon, QPainter, QPixmap
from PySide6.QtSvg import QSvgRenderer

from h5studio.files.resources import resource
from h5studio.gui import theme


def icon(name: str, role: str = "muted", size: int = 16) -> QIcon:
    """`name` is a file in resources/icons; `role` is a field of `theme.Colors`."""
    colors = theme.colors()
    return _icon(name, getattr(colors, role), colors.faint, size)


@cache
def _icon(name: str, color: str, disabled_color: str, size: int) -> QIcon:
    drawing = resource("icons", f"{name}.svg").read_bytes()
    result = QIcon()
    for density in {math.ceil(screen.devicePixelRatio()) for screen in QGuiApplication.screens()}:
        pixmap = _draw(drawing, color, size * density)
        result.addPixmap(pixmap)
        result.addPixmap(pixmap, QIcon.Mode.Selected)
        result.addPixmap(_draw(drawing, disabled_color, size * density), QIcon.Mode.Disabled)
    return result


def _draw(drawing: bytes, color: str, side: int) -> QPixmap:
    pixmap = QPixmap(side, side)
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        QSvgRenderer(drawing.replace(b"currentColor", color.encode())).render(painter)
    return pixmap
