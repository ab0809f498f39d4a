"""The empty window: a drop zone, recent files and the samples."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import (
    QListWidget,
    QListWidgetItem,
    QWidget,
)

from h5studio.core.text import printable
from h5studio.gui import theme
from h5studio.gui.widgets.boxes import SPRING, hbox, vbox
from h5studio.gui.widgets.buttons import push_button
from h5studio.gui.widgets.controls import plain_list
from h5studio.gui.widgets.labels import IconLabel, Label, tooltip

_RECENT_SHOWN = 7
_FORMATS = (
    "HDF5, Keras, TensorFlow, PyTorch, Hugging Face, safetensors and NumPy.\n"
    "Drop the parts of a split file to merge them."
)


class Welcome(QWidget):
    file_chosen = Signal(object)

    def __init__(self, run_action: Callable[[str], object]) -> None:
        super().__init__()
        self._files: list[Path] = []
        self._is_target = False
        self.open_button = push_button("Open files…", lambda: run_action("open"), role="primary")
        self.samples_button = push_button("Try the samples", lambda: run_action("samples"))
        self._heading = Label("Recent files", "heading")
        self.recent = plain_list(QListWidget(), "Recent files", Qt.TextElideMode.ElideMiddle)
        self.recent.setUniformItemSizes(False)  # its width follows the longest name
        self.recent.setSpacing(2)
        self.recent.viewport().setCursor(Qt.CursorShape.PointingHandCursor)
        self.recent.viewport().setAutoFillBackground(False)
        title, formats = Label("Drop files here", "title"), Label(_FORMATS, "muted", wrap=True)
        labels = IconLabel("h5studio", size=88), title, formats
        for label in labels:
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        buttons = hbox(SPRING, self.open_button, self.samples_button, SPRING)
        recent = [(part, Qt.AlignmentFlag.AlignHCenter) for part in (self._heading, self.recent)]
        vbox((None, 2), *labels, buttons, 16, *recent, (None, 3), on=self, gap=12)
        for signal in (self.recent.clicked, self.recent.activated):
            signal.connect(lambda index: self.file_chosen.emit(self._files[index.row()]))

    def set_recent(self, files: list[Path]) -> None:
        self._files = files[:_RECENT_SHOWN]
        self.recent.clear()
        for file in self._files:
            item = QListWidgetItem(printable(f"{file.name}   –   {file.parent}"), self.recent)
            item.setToolTip(tooltip(str(file)))
        rows = len(self._files) * (self.recent.sizeHintForRow(0) + 4)
        self.recent.setFixedSize(min(560, max(60, self.recent.sizeHintForColumn(0) + 12)), rows + 6)
        self._heading.setVisible(bool(files))
        self.recent.setVisible(bool(files))

    def set_target(self, is_target: bool) -> None:
        self._is_target = is_target
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        colors = theme.colors()
        edge = QColor(colors.accent if self._is_target else colors.border)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(edge, 2, Qt.PenStyle.DashLine))
            painter.setBrush(QColor(colors.note_tint if self._is_target else colors.base))
            painter.drawRoundedRect(QRectF(self.rect()).adjusted(24, 24, -24, -24), 14, 14)
