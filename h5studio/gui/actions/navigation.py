"""Getting around, and taking a path away."""

from collections.abc import Callable

from PySide6.QtCore import QObject, Qt
from PySide6.QtWidgets import QInputDialog

from h5studio.core import paths
from h5studio.core.snippets import reading_snippet
from h5studio.core.text import printable
from h5studio.gui.actions.action import ANY_ROW, Action
from h5studio.gui.actions.history import History
from h5studio.gui.subject import Subject
from h5studio.gui.workspace import Workspace


class Navigation(QObject):
    def __init__(self, workspace: Workspace, start_finding: Callable[[], object]) -> None:
        super().__init__(workspace)
        self._workspace = workspace
        self._start_finding = start_finding
        self._history = History()
        self._record(workspace.subject)
        workspace.subject_changed.connect(self._record)
        workspace.file_closed.connect(self._history.forget)

    def actions(self) -> list[Action]:
        workspace, history = self._workspace, self._history

        return [
            Action(
                "back",
                "&Back",
                "Go/1",
                lambda: workspace.go_to(*history.back()),
                shortcut="Alt+Left",
                icon="back",
                enabled=lambda: history.can_go_back,
            ),
            Action(
                "forward",
                "&Forward",
                "Go/1",
                lambda: workspace.go_to(*history.forward()),
                shortcut="Alt+Right",
                icon="forward",
                enabled=lambda: history.can_go_forward,
            ),
            Action(
                "up",
                "&Up to the Group",
                "Go/1",
                self._go_up,
                shortcut="Alt+Up",
                icon="up",
                enabled=lambda: bool(workspace.subject and workspace.subject.path != paths.ROOT),
            ),
            Action(
                "go-to-path",
                "Go to &Path…",
                "Go/2",
                self._ask_path,
                shortcut="Ctrl+L",
                enabled=lambda: workspace.subject,
            ),
            Action(
                "find",
                "F&ind",
                "Go/2",
                self._start_finding,
                tip="Find objects by name, pattern or attribute",
                shortcut="Ctrl+F",
                icon="find",
                enabled=lambda: workspace.subject,
            ),
            Action(
                "copy-path",
                "Copy Pat&h",
                "Edit/8",
                self._copy_paths,
                tip="Copy the object's path; for a file, its place on disk",
                shortcut="Ctrl+Shift+C",
                enabled=lambda: bool(workspace.selection),
                context=ANY_ROW,
            ),
            Action(
                "copy-python",
                "Copy as P&ython",
                "Edit/8",
                self._copy_python,
                tip="Copy code that reads this object, or the slice shown",
                shortcut="Ctrl+Alt+C",
                enabled=lambda: workspace.subject,
                context=ANY_ROW,
            ),
        ]

    def _record(self, subject: Subject | None) -> None:
        if subject:
            self._history.visit(subject.place)

    def _go_up(self) -> None:
        if subject := self._workspace.subject:
            self._workspace.go_to(subject.file, paths.parent(subject.path))

    def _ask_path(self) -> None:
        subject = self._workspace.subject
        if subject is None:
            return
        dialog = QInputDialog(self._workspace.window)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setWindowTitle("Go to Path")
        dialog.setLabelText("Path in the current file:")
        dialog.setTextValue(printable(subject.path))
        dialog.resize(520, dialog.height())

        def go(text: str) -> None:
            is_unchanged = text == printable(subject.path)
            self._workspace.go_to(subject.file, subject.path if is_unchanged else text.strip())

        dialog.textValueSelected.connect(go)
        dialog.open()

    def _copy_paths(self) -> None:
        places = self._workspace.selection
        lines = [str(file) if path == paths.ROOT else path for file, path in places]
        self._workspace.copy("\n".join(map(printable, lines)), "Copied the path.")

    def _copy_python(self) -> None:
        if subject := self._workspace.subject:
            code = reading_snippet(subject.file, subject.node, self._workspace.slice)
            self._workspace.copy(code, "Copied Python code that reads it.")
