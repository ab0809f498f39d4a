"""Scans of a whole file, kept so that a visit to one tensor does not start them again."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from h5studio.core.errors import Error, NotAllowedError
from h5studio.core.progress import Status
from h5studio.core.records import Document
from h5studio.core.source import Source
from h5studio.gui.subject import Subject
from h5studio.gui.views.base import View
from h5studio.gui.widgets.boxes import fill
from h5studio.gui.widgets.labels import Pages, sentence
from h5studio.gui.widgets.progress_row import ProgressRow
from h5studio.gui.workspace import Workspace
from h5studio.workers.calls import call

Work = Callable[[Source], Any]


@dataclass
class Scan:
    document: Document
    early: list[Any] = field(default_factory=list)
    result: Any = None
    error: Error | None = None

    @property
    def is_running(self) -> bool:
        return self.result is None and self.error is None


class Scans(QObject):
    """One kind of scan, for every open file. One runs at a time."""

    advanced = Signal(object)  # Scan
    progressed = Signal(object)  # Status

    def __init__(self, workspace: Workspace, work: Work) -> None:
        super().__init__(workspace)
        self._work = work
        self._lane = workspace.backend.lane(self)
        self._scans: dict[Path, Scan] = {}
        workspace.file_closed.connect(self._forget)
        workspace.file_changed.connect(self._forget)

    @classmethod
    def shared(cls, workspace: Workspace, work: Work) -> Self:
        known = (scans for scans in workspace.findChildren(cls) if scans._work is work)
        return next(known, None) or cls(workspace, work)

    def of(self, subject: Subject) -> Scan:
        """The scan of the subject's file, started if need be."""
        known = self._scans.get(subject.file)
        if known and known.document is subject.owner.document and not known.error:
            return known
        self._scans = {file: scan for file, scan in self._scans.items() if not scan.is_running}
        scan = self._scans[subject.file] = Scan(subject.owner.document)

        def take(value: Any) -> None:
            scan.early.append(value)
            self.advanced.emit(scan)

        def end(result: Any, error: Error | None = None) -> None:
            # What came before the values, such as the layers, stays while the user is asked.
            early = scan.early if isinstance(error, NotAllowedError) else []
            scan.early, scan.result, scan.error = early, result, error
            self.advanced.emit(scan)

        self._lane.scan(
            call(self._work, subject.source),
            end,
            lambda error: end(None, error),
            on_status=self.progressed.emit,
            on_partial=take,
            on_restart=scan.early.clear,
        )
        return scan

    def _forget(self, file: Path) -> None:
        scan = self._scans.pop(file, None)
        if scan and scan.is_running:
            self._lane.cancel()


class ScanView(View):
    """Shows `content`, or a placeholder in its stead, above the scan's progress."""

    draws_unfinished = False  # it is of use, and misleads nobody, before any value is read

    def __init__(self, workspace: Workspace, work: Work) -> None:
        super().__init__(workspace)
        self.scan: Scan | None = None
        self.content = QWidget()
        self._pages, self._progress = Pages(self.content), ProgressRow(margins=(12, 4, 12, 6))
        self.column = fill(self, (self._pages, 1), self._progress)
        self._is_drawn = False
        self._scans = Scans.shared(workspace, work)
        self._listen()

    def _listen(self) -> None:
        self._scans.advanced.connect(self._follow)
        self._scans.progressed.connect(self._progress.show_status)

    def switch_to(self, work: Work) -> None:
        self._scans.advanced.disconnect(self._follow)
        self._scans.progressed.disconnect(self._progress.show_status)
        self._scans = Scans.shared(self.workspace, work)
        self._listen()
        if self.subject:
            self.present(self.subject)

    def present(self, subject: Subject) -> None:
        self.subject, self._is_drawn = subject, False
        self.scan = self._scans.of(subject)
        self._progress.show_status(Status("Reading"))
        self._follow(self.scan)

    def leave(self) -> None:
        self.subject = self.scan = None

    def draw(self, scan: Scan, subject: Subject) -> None:
        """Show what there is so far, through `show_content` or `say`."""
        raise NotImplementedError

    def show_content(self) -> None:
        self._pages.setCurrentWidget(self.content)
        self._announce()

    def say(self, title: str, text: str = "", icon: str = "note", *, is_final: bool = True) -> None:
        self._pages.say(title, text, icon)
        if is_final:
            self._announce()

    def _announce(self) -> None:
        if not self._is_drawn:
            self._is_drawn = True
            self.drawn.emit()

    def _follow(self, scan: Scan) -> None:
        if scan is not self.scan or self.subject is None:
            return
        self._progress.setVisible(scan.is_running)
        if isinstance(scan.error, NotAllowedError):
            if scan.early and self.draws_unfinished:
                self.draw(scan, self.subject)
            else:
                self.say("The values have not been fetched", sentence(scan.error.explanation))
        elif scan.error:
            self.say("The file could not be read", scan.error.explanation, "error")
        else:
            self.draw(scan, self.subject)
