"""The middle of the window: the welcome page or the panes, under any alerts. It takes drops."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Signal

from h5studio.gui.actions.opening import Opener
from h5studio.gui.actions.tools import Tools
from h5studio.gui.settings import Settings
from h5studio.gui.shell.fetches import Fetches
from h5studio.gui.tree.view import TreeView
from h5studio.gui.widgets import tab_order
from h5studio.gui.widgets.alerts import Alerts
from h5studio.gui.widgets.dropping import dropped_files, take_as_copy
from h5studio.gui.widgets.panes import Pane, Panes
from h5studio.gui.widgets.timers import delayed
from h5studio.gui.workspace import Workspace

if TYPE_CHECKING:
    from PySide6.QtGui import QDragEnterEvent, QDragLeaveEvent, QDropEvent

    from h5studio.gui.shell.welcome import Welcome

_REMEMBER_MS = 100


class CentralArea(Pane):
    action_requested = Signal(str)

    def __init__(self, workspace: Workspace, settings: Settings, files: list[Path]) -> None:
        super().__init__()
        self._workspace, self._settings = workspace, settings
        self._opened: list[Path] = []
        # The settings are written once for many files, and after the first rows are painted.
        self._remembering = delayed(self, _REMEMBER_MS, self._remember)
        self.alerts = Alerts()
        self.tools = Tools(workspace)
        self.opener = Opener(workspace, self.tools, self.alerts)
        self.fetches = Fetches(workspace, self.alerts)
        self.opener.open(files)
        self.tree = TreeView(workspace)
        self.panes = Panes(self.tree)
        self.panes.restore(settings, workspace.window.width())
        self.welcome: Welcome | None = None
        self.fill(self.alerts, self.panes)
        self.setAcceptDrops(True)
        workspace.alert.connect(self.alerts.warn)
        workspace.alert_ended.connect(self.alerts.dismiss)
        workspace.offer.connect(self.alerts.offer)
        workspace.file_added.connect(self._take_up)
        workspace.files_closed.connect(self._choose_page)
        self.tree.files_dropped.connect(self.opener.drop)
        self.tree.files_dropped_in.connect(self.opener.drop_in)
        self.opener.sorted_out.connect(self._choose_page)
        if not files:
            self._choose_page()

    def _take_up(self, file: Path) -> None:
        if self._workspace.files[file].is_readable:
            self._opened.append(file)
            self._remembering.start()
        self._choose_page()
        if len(self._workspace.files) == 1:
            self.tree.setFocus()

    def _remember(self) -> None:
        self._settings.remember(*self._opened)
        self._opened.clear()
        self._choose_page()

    def _choose_page(self) -> None:
        is_empty = not self._workspace.files and self._workspace.place is None
        if is_empty:
            self.welcome = self.welcome or self._make_welcome()
            self.welcome.set_recent(self._settings.recent)
        # One goes before the other comes, or the window would grow to hold both.
        if self.welcome and not is_empty:
            self.welcome.hide()
        self.panes.setHidden(is_empty)
        if self.welcome and is_empty:
            self.welcome.show()

    def _make_welcome(self) -> Welcome:
        from h5studio.gui.shell.welcome import Welcome

        welcome = Welcome(self.action_requested.emit)
        welcome.file_chosen.connect(lambda file: self.opener.open([file]))
        self.fill(welcome)
        return welcome

    def focusNextPrevChild(self, next: bool) -> bool:
        tab_order.arrange(self.window())
        return super().focusNextPrevChild(next)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if dropped_files(event):
            take_as_copy(event)
            self._highlight(True)

    def dragLeaveEvent(self, event: QDragLeaveEvent) -> None:
        self._highlight(False)

    def dropEvent(self, event: QDropEvent) -> None:
        take_as_copy(event)
        self._highlight(False)
        self.opener.drop(dropped_files(event))

    def _highlight(self, is_target: bool) -> None:
        if self.welcome:
            self.welcome.set_target(is_target)
