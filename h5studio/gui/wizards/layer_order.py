"""Letting the user correct and confirm a proposed order of layers."""

from collections.abc import Sequence

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QGridLayout, QPushButton, QTreeWidget, QTreeWidgetItem, QWidget

from h5studio.core.text import printable
from h5studio.gui import icons
from h5studio.gui.widgets.number_fitting import keep_numbers_whole


class LayerOrder(QWidget):
    confirmed = Signal(tuple)

    def __init__(self, layers: Sequence[tuple[str, str]]) -> None:
        """`layers` holds each one's name and a description of its weights."""
        super().__init__()
        self._names = [name for name, _ in layers]
        self.view = QTreeWidget()
        keep_numbers_whole(self.view)
        self.view.setRootIsDecorated(False)
        self.view.setHeaderLabels(["Layer, from input to output", "Weights"])
        self.view.setAccessibleName("Layer order")
        self.view.setDragDropMode(QTreeWidget.DragDropMode.InternalMove)
        for number, texts in enumerate(layers):
            item = QTreeWidgetItem([printable(text) for text in texts])
            item.setData(0, Qt.ItemDataRole.UserRole, number)
            item.setFlags(item.flags() & ~Qt.ItemFlag.ItemIsDropEnabled)
            self.view.addTopLevelItem(item)
        self.view.setColumnWidth(0, 220)
        self.view.setCurrentIndex(self.view.model().index(0, 0))
        self.up = QPushButton(icons.icon("up"), "Move &up", autoDefault=False)
        self.down = QPushButton(icons.icon("down"), "Move &down", autoDefault=False)
        self.confirm = QPushButton("Confirm o&rder", autoDefault=False)
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.addWidget(self.view, 0, 0, 4, 1)
        for row, button in (0, self.confirm), (1, self.up), (2, self.down):
            grid.addWidget(button, row, 1)
        grid.setRowStretch(3, 1)
        self.up.clicked.connect(lambda: self._move(-1))
        self.down.clicked.connect(lambda: self._move(1))
        self.confirm.clicked.connect(lambda: self.confirmed.emit(self.names()))

    def names(self) -> tuple[str, ...]:
        cells = (self.view.model().index(row, 0) for row in range(len(self._names)))
        return tuple(self._names[cell.data(Qt.ItemDataRole.UserRole)] for cell in cells)

    def _move(self, step: int) -> None:
        root, row = self.view.invisibleRootItem(), self.view.currentIndex().row()
        if row >= 0 and 0 <= row + step < root.childCount() and (item := root.takeChild(row)):
            root.insertChild(row + step, item)
            self.view.setCurrentItem(item)
