"""A view box between two axes."""

from typing import Any

import pyqtgraph as pg
from PySide6.QtWidgets import QGraphicsGridLayout, QGraphicsItem, QSizePolicy


class Frame(pg.GraphicsWidget):  # type: ignore[misc]
    """pyqtgraph's PlotItem also builds a menu, a form and two more axes, and that is a pause."""

    def __init__(self, box: Any, x_axis: Any, y_axis: Any) -> None:
        super().__init__()
        self._box = box
        self._drawn: list[Any] = []
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.grid = grid = QGraphicsGridLayout(self)
        grid.setSpacing(0)
        grid.addItem(box, 0, 1)
        for axis, place in ((y_axis, (0, 0)), (x_axis, (1, 1))):
            axis.linkToView(box)
            axis.setZValue(0.5)  # above images
            axis.setFlag(QGraphicsItem.GraphicsItemFlag.ItemNegativeZStacksBehindParent)
            grid.addItem(axis, *place)
        grid.setRowStretchFactor(0, 100)
        grid.setColumnStretchFactor(1, 100)

    def add_beside(self, item: Any) -> None:
        self.grid.addItem(item, 0, 2)

    def add(self, item: Any, *, widens: bool = True) -> None:
        self._drawn.append(item)
        self._box.addItem(item, ignoreBounds=not widens)

    def remove(self, item: Any) -> None:
        if item in self._drawn:
            self._drawn.remove(item)
            self._box.removeItem(item)

    def clear(self) -> None:
        while self._drawn:
            self._box.removeItem(self._drawn.pop())
