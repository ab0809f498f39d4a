"""Noticing that an open file has changed on disk."""

import threading
from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal

from h5studio.core.errors import ReadError
from h5studio.files.stamps import Stamp
from h5studio.files.urls import is_url
from h5studio.gui.subject import WAYS_OUT
from h5studio.gui.workspace import Workspace

_PERIOD_SECONDS = 0.7
# A file that is written all the time is reloaded only this often, so that it can be looked at.
_LOOKS_BETWEEN_RELOADS = 5

State = tuple[Stamp | None, ...]


class Watcher(QObject):
    """Polls from a thread: network disks send no notifications, and may block on `stat`."""

    _noticed = Signal(object, object)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._workspace = workspace
        self._stopped = threading.Event()
        self._noticed.connect(self._react)
        self._alerts: dict[Path, str] = {}
        workspace.file_changed.connect(self._end_alert)
        workspace.file_closed.connect(self._end_alert)
        threading.Thread(target=self._watch, name="h5studio-watcher", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _watch(self) -> None:
        # For each file: the state last acted on, the state last seen, and looks since acting.
        known: dict[Path, tuple[State, State, int]] = {}
        while not self._stopped.wait(_PERIOD_SECONDS):
            latest = {}
            for file, entry in self._workspace.files.copy().items():
                if is_url(file):  # each fetch checks it
                    continue
                state = tuple(map(_stamp, [stamp.file for stamp in entry.stamps] or [file]))
                acted, seen, looks = known.get(file, (entry.stamps or state, state, 0))
                is_due = state == seen or looks >= _LOOKS_BETWEEN_RELOADS
                if state != acted and is_due and not self._stopped.is_set():
                    self._noticed.emit(file, state)
                    acted = state
                latest[file] = acted, state, 0 if state == acted else looks + 1
            known = latest

    def _react(self, file: Path, state: State) -> None:
        entry = self._workspace.files.get(file)
        if entry is None or self._stopped.is_set():
            return
        self._end_alert(file)
        if entry.stamps == state:
            return
        if not entry.document.changes:
            self._workspace.reload(file)
        elif self._workspace.backend.jobs:
            # It may be our own save. That shows once the job has ended.
            QTimer.singleShot(500, self, lambda: self._react(file, state))
        elif entry.has_outdated_edits():
            self._workspace.alert_ended.emit(self._alerts.get(file, ""))
            self._alerts[file] = (
                f"{file.name} has changed on disk. {WAYS_OUT}"
                if state[0]
                else f"{file.name} was moved or deleted. Save As writes it again, with your edits."
            )
            self._workspace.alert.emit(self._alerts[file])

    def _end_alert(self, file: Path) -> None:
        entry = self._workspace.files.get(file)
        if file in self._alerts and not (entry and entry.has_outdated_edits()):
            self._workspace.alert_ended.emit(self._alerts.pop(file))
            if entry and not entry.document.changes:
                self._workspace.reload(file)


def _stamp(file: Path) -> Stamp | None:
    try:
        return Stamp.of(file)
    except ReadError:
        return None
