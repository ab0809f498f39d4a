"""Showing how much of the remote files has been fetched, and asking before much more is."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject

from h5studio.core.errors import Error
from h5studio.core.sizes import format_size
from h5studio.files.urls import is_url
from h5studio.gui.widgets.alerts import Alerts
from h5studio.gui.workspace import Workspace

if TYPE_CHECKING:
    from h5studio.gui.widgets.labels import Label


class Fetches(QObject):
    def __init__(self, workspace: Workspace, alerts: Alerts) -> None:
        super().__init__(workspace)
        self._workspace, self._alerts = workspace, alerts
        self._counts: Counter[str] = Counter()
        self._questions: dict[Path, str] = {}
        self.label: Label | None = None
        workspace.backend.fetched.connect(self._count)
        workspace.backend.fetch_refused.connect(self._ask)
        workspace.subject_changed.connect(self._show)
        workspace.file_closed.connect(self._forget)

    def _urls_of(self, file: Path) -> set[str]:
        """Its own, and those of its shards."""
        entry = self._workspace.files.get(file)
        return set(map(str, (file, *(entry.info.files if entry else ()))))

    def _count(self, counts: dict[str, int]) -> None:
        self._counts.update(counts)
        self._show()

    def _show(self) -> None:
        place, text = self._workspace.place, ""
        if place and is_url(file := place[0]):
            entry = self._workspace.files.get(file)
            fetched = sum(self._counts[url] for url in self._urls_of(file))
            text = f"Fetched {format_size(fetched)}"
            if entry and entry.is_readable:
                text += f" from a file of {format_size(entry.info.size)}"
        if text and self.label is None:
            from h5studio.gui.widgets import labels  # the first tree does not wait for it

            self.label = labels.Label(role="muted")
            self.label.setContentsMargins(8, 0, 8, 0)
            self._workspace.window.statusBar().addPermanentWidget(self.label)  # type: ignore[attr-defined]
        if self.label:
            self.label.setText(text)
            self.label.setVisible(bool(text))

    def _ask(self, error: Error) -> None:
        url, files = error.file or "", self._workspace.files
        place = self._workspace.place
        owners = [file for file in files if url in self._urls_of(file)]
        # Failing that, a link has led to it, or its owner could not be opened without it.
        file = owners[0] if owners else place[0] if place and is_url(place[0]) else None
        if file is None:
            return
        size = files[file].info.size if owners else 0
        problem = f"this would fetch up to {format_size(size)}" if size else error.problem
        self._alerts.dismiss(self._questions.get(file, ""))
        self._questions[file] = f"Read all of {file.name}? From its server, {problem}."
        self._alerts.offer(self._questions[file], "Fetch", lambda: self._allow(file, url))

    def _allow(self, file: Path, url: str) -> None:
        self._workspace.backend.allowed |= {url, *self._urls_of(file)}
        if file in self._workspace.files:
            self._workspace.reload(file)

    def _forget(self, file: Path) -> None:
        self._alerts.dismiss(self._questions.pop(file, ""))
        kept = {url for other in self._workspace.files for url in self._urls_of(other)}
        self._workspace.backend.allowed &= kept
        self._counts = Counter({url: self._counts[url] for url in kept})
        self._show()
