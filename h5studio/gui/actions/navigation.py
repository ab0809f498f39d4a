"""Getting around, and taking a path away."""

from collections.abc import Callable

from PySide6.QtCore import QObject, Qt
from PySide6.QtWidgets import QInputDialog

from h5studio.core import paths
from h5studio.core.outline import UNSTORED
from h5studio.core.snippets import reading_snippet
from h5studio.core.text import printable
from h5studio.gui.actions.action import ANY_ROW, FILE, Action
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
            self._step_action("previous-checkpoint", "P&revious Checkpoint", "Ctrl+,", -1),
            self._step_action("next-checkpoint", "&Next Checkpoint", "Ctrl+.", 1),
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
                "stored-layout",
                "St&ored Layout",
                "View/1",
                self._switch_layout,
                tip="Show a model's groups as the file stores them, in place of its layers",
                shortcut="F8",
                icon="group",
                enabled=lambda: workspace.place and workspace.outlines.of(workspace.place[0]),
                checked=self._shows_stored,
                context=FILE,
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
                enabled=lambda: workspace.subject and workspace.subject.is_stored,
                context=ANY_ROW,
            ),
        ]

    def _record(self, subject: Subject | None) -> None:
        if subject:
            self._history.visit(subject.place)

    def _shows_stored(self) -> bool:
        place, outlines = self._workspace.place, self._workspace.outlines
        return bool(place and outlines.of(place[0]) and not outlines.shown(place[0]))

    def _switch_layout(self) -> None:
        if self._workspace.place:
            file, path = self._workspace.place
            outline = self._workspace.outlines.of(file)
            if path in outline.skipped:
                self._workspace.go_to(file, outline.nearest(path).key)
            self._workspace.outlines.show_stored(file, not self._shows_stored())

    def _step_action(self, name: str, title: str, shortcut: str, by: int) -> Action:
        workspace, runs = self._workspace, self._workspace.runs

        def step() -> None:
            state = runs.of(workspace.place[0]) if workspace.place else None
            if state and 0 <= state.wanted + by < state.timeline.length:
                runs.scrub(state, state.wanted + by)

        return Action(
            name,
            title,
            "Go/3",
            step,
            shortcut=shortcut,
            enabled=lambda: workspace.place and runs.of(workspace.place[0]),
        )

    def _go_up(self) -> None:
        if subject := self._workspace.subject:
            trail = self._workspace.trail(subject)
            self._workspace.go_to(subject.file, trail[-1].parent if trail else paths.ROOT)

    def _ask_path(self) -> None:
        subject = self._workspace.subject
        if subject is None:
            return
        dialog = QInputDialog(self._workspace.window)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setWindowTitle("Go to Path")
        dialog.setLabelText("Path in the current file:")
        shown = printable(
            subject.path if subject.is_stored else subject.path.removeprefix(UNSTORED)
        )
        dialog.setTextValue(shown)
        dialog.resize(520, dialog.height())

        def go(text: str) -> None:
            key = self._workspace.outlines.of(subject.file).key_named(text.strip())
            self._workspace.go_to(subject.file, subject.path if text == shown else key)

        dialog.textValueSelected.connect(go)
        dialog.open()

    def _copy_paths(self) -> None:
        places = self._workspace.selection
        lines = [str(file) if path == paths.ROOT else path for file, path in places]
        self._workspace.copy("\n".join(map(printable, lines)), "Copied the path.")

    def _copy_python(self) -> None:
        if subject := self._workspace.subject:
            code = reading_snippet(
                subject.owner.document.on_disk, subject.node, self._workspace.slice
            )
            self._workspace.copy(code, "Copied Python code that reads it.")
