"""The main window: it lays the parts out and connects them.

It comes up in steps: the frame, the tree, the actions, the views. Each imports what it needs,
because PySide builds a class's enums when the class is first named, and that is most of a launch.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QByteArray, QSize, Signal
from PySide6.QtWidgets import QMainWindow

from h5studio.core.text import counted, printable
from h5studio.gui.settings import Settings

if TYPE_CHECKING:
    from PySide6.QtGui import QCloseEvent, QPaintEvent

    from h5studio.gui.shell.run_bar import RunBar
    from h5studio.workers.process import ChildProcess

_MENUS = ("&File", "&Edit", "&View", "&Go", "&Tools", "&Help")


class MainWindow(QMainWindow):
    closed = Signal()

    def __init__(self, settings: Settings | None = None) -> None:
        super().__init__()
        self.settings = settings or Settings()
        self.is_painted = False
        self.run_bar: RunBar | None = None
        self._has_views = False
        self._may_close = True
        self._menus = {title.replace("&", ""): self.menuBar().addMenu(title) for title in _MENUS}
        self.setWindowTitle("H5 Studio")
        geometry = QByteArray.fromBase64(self.settings.get("geometry", "").encode(errors="ignore"))
        if not self.restoreGeometry(geometry):
            # Less what the title bar takes.
            room = self.screen().availableSize() - QSize(0, 32)
            self.resize(room.boundedTo(QSize(1440, 900)))

    def complete(self) -> None:
        """All the steps at once."""
        self.add_tree()
        for _ in itertools.chain(self.add_actions(), self.add_views()):
            pass

    def add_tree(self, reader: ChildProcess | None = None, files: list[Path] | None = None) -> None:
        from h5studio.gui.shell.central_area import CentralArea
        from h5studio.gui.workspace import Workspace

        self.workspace = workspace = Workspace(self, reader)
        workspace.backend.turns.pace(self)
        self.central_area = area = CentralArea(workspace, self.settings, files or [])
        self.tree, self.tools, self.alerts = area.tree, area.tools, area.alerts
        self.setCentralWidget(area)
        self._toolbar = self.addToolBar("Toolbar")
        self._toolbar.setMovable(False)
        self._toolbar.setMinimumHeight(self.fontMetrics().height() + 23)
        self._toolbar.toggleViewAction().setVisible(False)
        self.statusBar().setSizeGripEnabled(False)
        # With room for a job's Cancel button, so that the window does not shift when one starts.
        self.statusBar().setFixedHeight(self.fontMetrics().height() + 11)
        self._may_close = False
        for signal in (workspace.file_changed, workspace.subject_changed):
            signal.connect(self._show_title)

    def add_actions(self) -> Iterator[None]:
        """It yields wherever the event loop may have a turn. So does `add_views`."""
        from h5studio.gui.actions import editing
        from h5studio.gui.actions.application import ApplicationActions
        from h5studio.gui.actions.bars import Bars
        from h5studio.gui.actions.files import FileActions
        from h5studio.gui.actions.navigation import Navigation
        from h5studio.gui.editing.editor import Editor
        from h5studio.gui.shell.finding import FindField, FindResults
        from h5studio.gui.shell.status_bar import StatusLine
        from h5studio.gui.shell.watching import Watcher
        from h5studio.gui.widgets.focus_ring import FocusRings

        workspace, central_area = self.workspace, self.central_area
        FocusRings(self)
        StatusLine(workspace, self.statusBar())
        self.closed.connect(Watcher(workspace).stop)
        self.editor = Editor(workspace)
        yield
        self.find_field = FindField(workspace)
        yield
        self.found = FindResults(workspace, self.find_field)
        central_area.panes.left.insertWidget(0, self.found)
        central_area.panes.left.addWidget(self.editor.panel)
        yield
        self.bars = Bars(workspace, self._menus, self._toolbar, self.tree)
        files = FileActions(workspace, central_area.opener, self.settings)
        rows = [
            *files.actions(),
            *editing.actions(self.editor),
            *Navigation(workspace, self.find_field.take_focus).actions(),
            *self.tools.actions(),
            *ApplicationActions(workspace, self.settings, self.bars, self._view_title).actions(
                central_area.panes
            ),
        ]
        yield
        yield from self.bars.install(rows, self.find_field)
        self._menus["File"].insertMenu(self.bars.actions["samples"], files.recent_menu())
        central_area.action_requested.connect(lambda name: self.bars.actions[name].trigger())

    def add_views(self) -> Iterator[None]:
        from h5studio.gui.shell.breadcrumb import Breadcrumb
        from h5studio.gui.shell.details import Details, DetailsButton
        from h5studio.gui.views.pane import ViewPane
        from h5studio.gui.widgets.boxes import hbox, holding

        self.pane, self._has_views = ViewPane(self.workspace), True
        yield
        self.details_button = DetailsButton(self.workspace, self.central_area.panes)
        above = hbox((Breadcrumb(self.workspace), 1), self.details_button, margins=(0, 0, 4, 0))
        self.central_area.panes.middle.fill(holding(above), self.pane)
        self.details_button.start()
        self.workspace.subject_changed.connect(self._add_run_bar)
        self._add_run_bar()
        yield
        details = Details(self.workspace)
        yield from details.build()
        yield
        self.details = details
        self.central_area.panes.right.fill(self.details)

    def _view_title(self) -> str:
        return self.pane.title if self._has_views else ""

    def _add_run_bar(self) -> None:
        subject = self.workspace.subject
        if self.run_bar is None and subject and subject.owner.document.checkpoint:
            from h5studio.gui.shell.run_bar import RunBar

            self.run_bar = RunBar(self.workspace, self.pane)
            self.central_area.panes.middle.add_below(self.run_bar)
            self.run_bar.refresh()

    def open_files(self, files: list[Path]) -> None:
        self.central_area.opener.open(files)

    def _show_title(self) -> None:
        subject = self.workspace.subject
        entry = self.workspace.files.get(subject.file) if subject else None
        # Qt reads `[*]` in a title as the place for the mark of unsaved changes.
        name = printable(subject.file.name).replace("[*]", "[*][*]") if subject else ""
        self.setWindowTitle(f"{name}[*] – H5 Studio" if name else "H5 Studio[*]")
        self.setWindowModified(bool(entry and entry.document.changes))

    def closeEvent(self, event: QCloseEvent) -> None:
        if not self._may_close:
            self._ask_to_close()
        # With nothing to ask, that has already given leave.
        event.setAccepted(self._may_close)
        if self._may_close and self.centralWidget():
            self.settings.update(geometry=bytes(self.saveGeometry().toBase64().data()).decode())
            self.central_area.panes.store(self.settings)
            self.workspace.backend.close()
            self.closed.emit()

    def _ask_to_close(self) -> None:
        from h5studio.gui.widgets import dialogs

        def close() -> None:
            self._may_close = True
            self.close()

        def close_once_saved() -> None:
            self.workspace.when_saved(list(self.workspace.files), "quitting", close)

        if jobs := self.workspace.backend.jobs:
            dialogs.ask(
                self,
                f"Quit while {counted(len(jobs), 'job is', 'jobs are')} running?",
                "Quitting cancels the work, and leaves no unfinished file behind.",
                [("Cancel the work and quit", close_once_saved)],
                cancel="Keep working",
            )
        else:
            close_once_saved()

    def paintEvent(self, event: QPaintEvent) -> None:
        self.is_painted = True
