"""The list of a file's unsaved edits, under the tree."""

from pathlib import Path

from PySide6.QtCore import (
    QModelIndex,
    QSize,
    Qt,
    Signal,
)
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QListView, QWidget

from h5studio.core.text import counted
from h5studio.edits.steps import Step, path_after
from h5studio.gui import icons
from h5studio.gui.widgets.boxes import fill, hbox
from h5studio.gui.widgets.buttons import flat_button
from h5studio.gui.widgets.controls import plain_list
from h5studio.gui.widgets.keys import on_delete_key
from h5studio.gui.widgets.labels import ElidedLabel
from h5studio.gui.widgets.records_table import Column, RecordModel
from h5studio.gui.workspace import Workspace


def _icon(step: Step) -> QIcon:
    return icons.icon("warning", "warning") if step.warnings else icons.icon("edit")


class PendingPanel(QWidget):
    discard_requested = Signal(object, object)  # Path, Step

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._file: Path | None = None
        self._title = ElidedLabel(role="heading")
        self.steps = RecordModel([Column[Step]("Edit", lambda step: step.label, icon=_icon)], self)
        self.steps.explain = lambda step: "\n".join([step.label, *step.warnings])
        self.list = plain_list(QListView(), "Unsaved edits", Qt.TextElideMode.ElideMiddle)
        self.list.setModel(self.steps)
        tip = "Drop the chosen edit and keep the others (Del)"
        self.discard = flat_button("Discard", self._discard, tip)
        fill(self, hbox((self._title, 1), self.discard, margins=(8, 2, 4, 2)), self.list)
        self.list.selectionModel().selectionChanged.connect(self._enable)
        self.list.activated.connect(self._go_to)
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
        if entry and steps is not self.steps.rows:
            self._file = entry.document.file
            self._title.setText(f"{counted(len(steps), 'unsaved edit')} in {self._file.name}")
            self.steps.set_rows(steps)
            self.list.setCurrentIndex(self.steps.index(len(steps) - 1, 0))
            self.list.scrollToBottom()
            self._enable()

    def _enable(self) -> None:
        self.discard.setEnabled(self.list.selectionModel().hasSelection())

    def _discard(self) -> None:
        for index in self.list.selectedIndexes():
            self.discard_requested.emit(self._file, self.steps.rows[index.row()])

    def _go_to(self, index: QModelIndex) -> None:
        if self._file:
            self._workspace.go_to(self._file, path_after(self.steps.rows[index.row() :]))
