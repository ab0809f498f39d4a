"""The empty window: a drop zone, recent files and the samples."""

from pathlib import Path

from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import (
    QFrame,
    QHBoxLayout,
    QListWidget,
    QListWidgetItem,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from h5studio.core.text import printable
from h5studio.gui import theme
from h5studio.gui.widgets.labels import IconLabel, Label, tooltip
from h5studio.gui.widgets.number_fitting import keep_numbers_whole

_RECENT_SHOWN = 7
_FORMATS = (
    "HDF5, Keras, TensorFlow checkpoints, safetensors and NumPy.\n"
    "Drop the parts of a split file to merge them."
)


class Welcome(QWidget):
    file_chosen = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self._files: list[Path] = []
        self._is_target = False
        self.open_button = QPushButton("Open files…")
        self.open_button.setProperty("role", "primary")
        self.samples_button = QPushButton("Try the samples")
        self._heading = Label("Recent files", "heading")
        self.recent = QListWidget()
        self.recent.setFrameShape(QFrame.Shape.NoFrame)
        self.recent.setAccessibleName("Recent files")
        self.recent.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        keep_numbers_whole(self.recent)
        self.recent.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.recent.setSpacing(2)
        self.recent.viewport().setCursor(Qt.CursorShape.PointingHandCursor)
        self.recent.viewport().setAutoFillBackground(False)
        buttons = QHBoxLayout()
        buttons.addStretch()
        buttons.addWidget(self.open_button)
        buttons.addWidget(self.samples_button)
        buttons.addStretch()
        column = QVBoxLayout(self)
        column.setSpacing(12)
        column.addStretch(2)
        title = Label("Drop files here", "title")
        formats = Label(_FORMATS, "muted", wrap=True)
        for label in (IconLabel("h5studio", size=88), title, formats):
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
            column.addWidget(label)
        column.addLayout(buttons)
        column.addSpacing(16)
        column.addWidget(self._heading, 0, Qt.AlignmentFlag.AlignHCenter)
        column.addWidget(self.recent, 0, Qt.AlignmentFlag.AlignHCenter)
        column.addStretch(3)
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
