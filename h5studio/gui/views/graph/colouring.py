"""What the graph is coloured by, and the scans that this takes."""

from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Signal

from h5studio.analysis.activations.records import Census, RowRun
from h5studio.analysis.checking import check
from h5studio.analysis.diagrams import marks
from h5studio.analysis.diagrams.records import Part, Parts
from h5studio.analysis.diff.records import Comparison
from h5studio.analysis.overview import Summaries, survey
from h5studio.core.errors import Error
from h5studio.core.records import Document
from h5studio.gui.subject import Subject
from h5studio.gui.views.model.scans import Scan, Scans
from h5studio.gui.widgets import dialogs
from h5studio.gui.widgets.controls import Choice
from h5studio.gui.workspace import Workspace
from h5studio.workers.calls import call, opened
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.analysis.diff import comparing
else:
    comparing = remote("h5studio.analysis.diff.comparing")

TYPE, NORM, DEAD, HEALTH = "Layer type", "Weight norm", "Dead units", "Health"
ACTIVATIONS, SILENT = "Activations", "Silent units"
READING = "Reading the weights…"
_ANOTHER = "Change from a file…"


class Colouring(Choice):
    """Its value is one of the titles above, or the path of the checkpoint to compare with."""

    changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__("Colour by")
        self._workspace = workspace
        self._subject: Subject | None = None
        self._chosen: object = TYPE
        self._surveys, self._checks = (
            Scans.shared(workspace, survey),
            Scans.shared(workspace, check),
        )
        self._survey: Scan | None = None
        self._check: Scan | None = None
        self._comparing = workspace.backend.lane(self)
        self._compared: tuple[Document, Document] | None = None
        self._comparison: Comparison | Error | None = None
        self._has_data = False
        self._run: RowRun | None = None
        self._census: Census | None = None
        self._surveys.advanced.connect(self._advance)
        self._checks.advanced.connect(self._advance)
        workspace.file_added.connect(self._list)
        workspace.files_closed.connect(self._list)
        self.activated.connect(lambda: self.choose(self.value))
        self._list()

    def follow(self, subject: Subject | None) -> None:
        self._subject = subject
        self._survey = self._surveys.of(subject) if subject else None
        self.choose(TYPE if subject and self._chosen == subject.file else self._chosen)

    def choose(self, value: object) -> None:
        subject = self._subject
        if value == _ANOTHER:
            start = subject.file.parent if subject else None
            dialogs.choose_files(self, "Compare with", lambda x: self.choose(x[0]), start=start)
        else:
            self._chosen = value
        self._list()
        self._check = (
            self._checks.of(subject) if subject and value in (DEAD, HEALTH) else self._check
        )
        if subject and isinstance(value, Path):
            self._compare(subject, value)
        self.changed.emit()

    def show_runs(self, has_data: bool, run: RowRun | None, census: Census | None) -> None:
        self._has_data, self._run, self._census = has_data, run, census
        if not has_data and self._chosen in (ACTIVATIONS, SILENT):
            self._chosen = TYPE
        self._list()
        self.changed.emit()

    @property
    def summaries(self) -> Summaries:
        scan = self._survey
        if scan is None or not (scan.result or scan.early):
            return {}
        found: Summaries = (scan.result or scan.early[0]).summaries
        while len(scan.early) > 1:
            found.update(scan.early.pop())
        return found

    @property
    def remark(self) -> str:
        """What is still being read, or why it could not be."""
        scans = [self._survey, self._check if self._chosen in (DEAD, HEALTH) else None]
        if isinstance(self._chosen, Path) and not isinstance(self._comparison, Comparison):
            return str(self._comparison or READING)
        errors = [scan.error.explanation for scan in scans if scan and scan.error]
        is_running = any(scan and scan.is_running for scan in scans)
        return errors[0] if errors else READING * is_running

    def shading(self, whole: Parts, parts: dict[int, Part]) -> marks.Shading | None:
        chosen = self._chosen
        if chosen == TYPE:
            return None
        if chosen == ACTIVATIONS:
            run = self._run
            return marks.by_activation(whole, parts, run) if run and run.layers else None
        if chosen == SILENT:
            census = self._census
            return marks.by_silence(whole, parts, census) if census and census.silent else None
        if chosen == NORM:
            return marks.by_norm(parts, self.summaries)
        if isinstance(chosen, Path) and isinstance(self._comparison, Comparison):
            return marks.by_change(parts, self.summaries, self._comparison)
        if chosen in (DEAD, HEALTH) and self._check and self._check.result:
            shade = marks.by_health if chosen == HEALTH else marks.by_dead_units
            return shade(parts, self._check.result.findings)
        return marks.Shading("", {})

    def _list(self) -> None:
        own = self._subject.file if self._subject else None
        files = dict.fromkeys([*self._workspace.files, self._chosen])
        entries: list[tuple[str, object]] = [(x, x) for x in (TYPE, NORM, DEAD, HEALTH)]
        entries += [(x, x) for x in (ACTIVATIONS, SILENT) if self._has_data]
        entries += [(f"Change from {x.name}", x) for x in files if isinstance(x, Path) and x != own]
        self.offer([*entries, (_ANOTHER, _ANOTHER)], self._chosen)

    def _advance(self, scan: Scan) -> None:
        if self._subject and (
            scan is self._survey or (scan is self._check and not scan.is_running)
        ):
            self.changed.emit()

    def _compare(self, subject: Subject, file: Path) -> None:
        other = self._workspace.files.get(file)
        pair = subject.owner.document, other.document if other else Document(file)
        if pair == self._compared and not isinstance(self._comparison, Error):
            return
        self._compared, self._comparison = pair, None

        def end(found: Comparison | Error) -> None:
            self._comparison = found
            self.changed.emit()

        work = call(comparing.compare_series, opened(pair[0]), opened(pair[1]), weights_only=True)
        self._comparing.scan(work, lambda found: end(found[0]), end)
