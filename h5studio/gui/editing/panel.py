"""The list of a file's unsaved edits, under the tree."""

from pathlib import Path
from typing import Any

from PySide6.QtCore import (
    QAbstractListModel,
    QModelIndex,
    QPersistentModelIndex,
    QSize,
    Qt,
    Signal,
)
from PySide6.QtWidgets import QFrame, QHBoxLayout, QListView, QToolButton, QVBoxLayout, QWidget

from h5studio.core.text import counted, printable
from h5studio.edits.steps import Step, path_after
from h5studio.gui import icons
from h5studio.gui.widgets.keys import on_delete_key
from h5studio.gui.widgets.labels import ElidedLabel, tooltip
from h5studio.gui.widgets.number_fitting import keep_numbers_whole
from h5studio.gui.workspace import Workspace

Index = QModelIndex | QPersistentModelIndex
_TOP = QModelIndex()


class StepList(QAbstractListModel):
    steps: tuple[Step, ...] = ()

    def show(self, steps: tuple[Step, ...]) -> None:
        self.beginResetModel()
        self.steps = steps
        self.endResetModel()

    def rowCount(self, parent: Index = _TOP) -> int:
        return 0 if parent.isValid() else len(self.steps)

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if not index.isValid():
            return None
        step = self.steps[index.row()]
        if role == Qt.ItemDataRole.DisplayRole:
            return printable(step.label, limit=400)
        if role == Qt.ItemDataRole.ToolTipRole:
            return tooltip("\n".join([step.label, *step.warnings]))
        if role == Qt.ItemDataRole.DecorationRole:
            return icons.icon("warning", "warning") if step.warnings else icons.icon("edit")
        return None


class PendingPanel(QWidget):
    discard_requested = Signal(object, object)  # Path, Step

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._file: Path | None = None
        self._title = ElidedLabel(role="heading")
        self.steps = StepList(self)
        self.list = QListView(uniformItemSizes=True)
        self.list.setFrameShape(QFrame.Shape.NoFrame)
        self.list.setIconSize(QSize(16, 16))
        self.list.setModel(self.steps)
        self.list.setAccessibleName("Unsaved edits")
        self.list.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        keep_numbers_whole(self.list)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.discard = QToolButton(autoRaise=True)
        self.discard.setText("Discard")
        self.discard.setToolTip("Drop the chosen edit and keep the others (Del)")
        head = QHBoxLayout()
        head.setContentsMargins(8, 2, 4, 2)
        head.addWidget(self._title, 1)
        head.addWidget(self.discard)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(0)
        column.addLayout(head)
        column.addWidget(self.list)
        self.list.selectionModel().selectionChanged.connect(self._enable)
        self.list.activated.connect(self._go_to)
        self.discard.clicked.connect(self._discard)
        on_delete_key(self.list, self._discard)
        for signal in (workspace.subject_changed, workspace.file_changed, workspace.file_closed):
            signal.connect(self._refresh)
        self.hide()

    def sizeHint(self) -> QSize:
        return QSize(200, self.fontMetrics().height() * 9)

    def _refresh(self) -> None:
        place = self._workspace.place
        entry = self._workspace.files.get(place[0]) if place else None
        steps = entry.document.changes if entry else ()
        self.setVisible(bool(steps))
        if entry and steps is not self.steps.steps:
            self._file = entry.document.file
            self._title.setText(f"{counted(len(steps), 'unsaved edit')} in {self._file.name}")
            self.steps.show(steps)
            self.list.setCurrentIndex(self.steps.index(len(steps) - 1))
            self.list.scrollToBottom()
            self._enable()

    def _enable(self) -> None:
        self.discard.setEnabled(self.list.selectionModel().hasSelection())

    def _discard(self) -> None:
        for index in self.list.selectedIndexes():
            self.discard_requested.emit(self._file, self.steps.steps[index.row()])

    def _go_to(self, index: QModelIndex) -> None:
        if self._file:
            self._workspace.go_to(self._file, path_after(self.steps.steps[index.row() :]))
