"""Finding objects in the current file, in the background."""

from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QLineEdit, QListWidget, QListWidgetItem, QWidget

from h5studio.core.errors import Error
from h5studio.core.outline import is_stored
from h5studio.core.records import Kind
from h5studio.core.text import counted, printable
from h5studio.gui import icons
from h5studio.gui.widgets.boxes import fill
from h5studio.gui.widgets.buttons import named
from h5studio.gui.widgets.controls import plain_list
from h5studio.gui.widgets.labels import Label, sentence, tooltip
from h5studio.gui.widgets.timers import delayed
from h5studio.gui.workspace import Workspace
from h5studio.workers.calls import call
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.analysis import find
else:
    find = remote("h5studio.analysis.find")

_TYPING_PAUSE_MS = 250
_ICONS = {Kind.GROUP: "group", Kind.DATASET: "matrix", Kind.DATATYPE: "datatype", Kind.LINK: "link"}
_HELP = (
    "kernel\tnames that contain this\n"
    "conv*/bias*\ta pattern for names or paths\n"
    "@units\tobjects with this attribute\n"
    "@units=mm\tor with this value in it"
)


class FindField(QLineEdit):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(placeholderText="Find (Ctrl+F)", clearButtonEnabled=True)
        self.setEnabled(workspace.subject is not None)
        workspace.subject_changed.connect(self._enable)
        named(self, "Find in the current file", tooltip(_HELP))
        self.setMaximumWidth(280)
        self.addAction(icons.icon("find"), QLineEdit.ActionPosition.LeadingPosition)

    def _enable(self, subject: object) -> None:
        self.setEnabled(subject is not None)

    def take_focus(self) -> None:
        self.setFocus()
        self.selectAll()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.clear()
        elif event.key() == Qt.Key.Key_Down:
            self.returnPressed.emit()
        else:
            super().keyPressEvent(event)


class FindResults(QWidget):
    """Shows itself while the field holds something."""

    def __init__(self, workspace: Workspace, field: FindField) -> None:
        super().__init__()
        self._workspace, self._field = workspace, field
        self._file: Path | None = None
        self._paths: list[str] = []
        self._lane = workspace.backend.lane(self)
        self.status = Label(role="muted", wrap=True)
        self.status.setContentsMargins(8, 6, 8, 4)
        self.hits = plain_list(QListWidget(), "Objects found", Qt.TextElideMode.ElideLeft)
        self.hits.setSpacing(2)
        fill(self, self.status, (self.hits, 1))
        self._pause = delayed(self, _TYPING_PAUSE_MS, self._search)
        field.textChanged.connect(self._schedule)
        field.returnPressed.connect(self._enter)
        self.hits.currentRowChanged.connect(self._visit)
        workspace.subject_changed.connect(self._follow_file)
        workspace.file_changed.connect(
            lambda file: self._schedule() if file == self._file else None
        )
        self.hide()

    @property
    def is_searching(self) -> bool:
        return self._pause.isActive() or self._lane.is_busy

    def _follow_file(self) -> None:
        subject = self._workspace.subject
        if (subject.file if subject else None) != self._file:
            self._schedule()

    def _schedule(self) -> None:
        self._lane.cancel()
        subject = self._workspace.subject
        self._file = subject.file if subject else None
        self.setVisible(bool(subject and self._field.text().strip()))
        if not self.isHidden():
            self.status.setText("Searching…")
            self._pause.start()
        self._clear()

    def _clear(self) -> None:
        self._paths = []
        self.hits.clear()

    def _search(self) -> None:
        if (subject := self._workspace.subject) and not self.isHidden():
            search = call(find.find, subject.source, self._field.text().strip())
            self._lane.scan(
                search, self._finished, self._failed, on_partial=self._add, on_restart=self._clear
            )

    def _add(self, hits: "list[find.Hit]") -> None:
        for hit in hits:
            text = "   ".join(filter(None, [hit.name or hit.path, hit.detail]))
            item = QListWidgetItem(icons.icon(_ICONS[hit.kind]), printable(text, limit=3000))
            item.setToolTip(
                tooltip(f"{text}\n{hit.path}" if hit.name and is_stored(hit.path) else text)
            )
            self._paths.append(hit.path)
            self.hits.addItem(item)
        self.status.setText(f"Searching… {counted(len(self._paths), 'match', 'matches')} so far")

    def _finished(self, search: "find.Search") -> None:
        assert self._file is not None
        found = counted(len(self._paths), "match", "matches")
        text = f"The first {found}" if search.capped else found
        text += f" in {self._file.name}"
        if search.unreadable:
            text += f"; {counted(search.unreadable, 'object')} could not be read"
        self.status.setText(text)

    def _failed(self, error: Error) -> None:
        self.status.setText(sentence(error.explanation))

    def _enter(self) -> None:
        if self._paths:
            self.hits.setFocus()
            self.hits.setCurrentRow(max(0, self.hits.currentRow()))

    def _visit(self, row: int) -> None:
        if self._file and 0 <= row < len(self._paths):
            self._workspace.go_to(self._file, self._paths[row])
