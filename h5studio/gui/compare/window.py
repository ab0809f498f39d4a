"""Choosing the files to compare, and showing the result."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QKeySequence, QShortcut
from PySide6.QtWidgets import (
    QLineEdit,
    QSplitter,
    QTabWidget,
    QWidget,
)

from h5studio.analysis.diff.comparing import compare_series
from h5studio.analysis.diff.records import Change, Comparison, Difference, Tolerance
from h5studio.core.errors import Error, NotAllowedError, RefusedError
from h5studio.core.progress import Status
from h5studio.core.records import Document
from h5studio.core.text import natural_key, printable
from h5studio.gui import icons
from h5studio.gui.compare.detail import Detail
from h5studio.gui.compare.drift import DriftPage
from h5studio.gui.compare.ranking import Ranking
from h5studio.gui.widgets import dialogs, tab_order
from h5studio.gui.widgets.boxes import fill, hbox, holding, vbox
from h5studio.gui.widgets.buttons import IconButton, check_box, filter_field, named, push_button
from h5studio.gui.widgets.controls import DropDown
from h5studio.gui.widgets.dropping import dropped_files, take_as_copy
from h5studio.gui.widgets.labels import Banner, Label, Pages, tooltip
from h5studio.gui.widgets.number_fitting import FittingLine, widen_with_text
from h5studio.gui.widgets.progress_row import ProgressRow
from h5studio.gui.widgets.records_table import Column, RecordTable
from h5studio.gui.widgets.spare_rows import SpareRows
from h5studio.gui.widgets.timers import delayed
from h5studio.gui.workspace import Workspace
from h5studio.workers.calls import call, opened

_TENSORS, _STRUCTURE, _DRIFT = range(3)
_DIFFERENCES = (
    Column[Difference]("Change", lambda item: item.kind.replace("-", " ").capitalize()),
    Column[Difference]("Object", lambda item: item.name or item.path),
    Column[Difference]("Detail", lambda item: item.message),
)


class CompareWindow(QWidget):
    """Every other file is compared with A. B says which of those comparisons is shown."""

    def __init__(self, workspace: Workspace, files: Sequence[Path]) -> None:
        super().__init__(workspace.window, Qt.WindowType.Window)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle("Compare")
        self.setObjectName("compare")  # its topic in the manual
        self.setAcceptDrops(True)
        room = self.screen().availableSize() - QSize(40, 60)
        self.resize(room.boundedTo(QSize(1400, 860)))
        self._workspace = workspace
        self._lane = workspace.backend.lane(self)
        self.files: list[Path] = []
        self._first: Path | None = None
        self.comparisons: dict[Path, Comparison] = {}
        self._documents: dict[Path, Document] = {}
        self._read: set[Path] = set()

        self.first, self.second = DropDown("File A", letters=12), DropDown("File B", letters=12)
        self.absolute, self.relative = _number_box("Absolute"), _number_box("Relative")
        tip = "Leave out optimizer state, attributes, links and types"
        self.weights_only = check_box("Weights only", self._compare, tip)
        self.spare_rows = SpareRows()
        self.verdict = Banner()
        self.cancel = push_button("Cancel", self._stop)
        self.again = push_button("Compare again", self._compare)
        self.fetch = push_button("Fetch", self._allow_fetching, role="primary")
        self._refused = ""
        self._progress = ProgressRow(self.cancel, margins=(12, 4, 12, 8))
        self.ranking, self.detail, self.drift = Ranking(), Detail(workspace), DriftPage()
        self.structure = RecordTable("Structural changes", _DIFFERENCES, stretch=2)
        self.search = filter_field(
            "Filter tensors", lambda: self.ranking.narrow(self.search.text())
        )
        self.tabs = QTabWidget()
        self._pages = Pages(self.tabs)
        self._pages.placeholder.add_button(self.again)
        self._pages.placeholder.add_button(self.fetch)
        self._lay_out()

        self._editing = delayed(self, 400, self._compare)
        for box in (self.absolute, self.relative):
            box.textChanged.connect(lambda: self._editing.start())
        self.spare_rows.toggled.connect(self._compare)
        self.first.activated.connect(self._choose_first)
        self.second.activated.connect(self._show)
        self.ranking.moved.connect(self._show_change)
        self.structure.chosen.connect(self._go_to)
        workspace.file_changed.connect(self._follow_edit)
        self.destroyed.connect(_releaser(workspace, self._read))
        for keys in (QKeySequence.StandardKey.Close, QKeySequence.StandardKey.Cancel):
            QShortcut(keys, self).activated.connect(self.close)
        self.add_files(files)

    def _lay_out(self) -> None:
        add = push_button("Add files…", self._browse)
        add.setIcon(icons.icon("add"))
        self.remove = IconButton("remove", "Take B out of the comparison", self._remove_second)
        self.remove.setAutoRaise(False)
        files = Label("A", "heading"), (self.first, 1), Label("B", "heading"), (self.second, 1)
        choices = self.absolute, self.relative, self.weights_only, self.spare_rows
        bar = hbox(*files, self.remove, add, 14, Label("Tolerance", "muted"), *choices, gap=6)
        tensors = QSplitter(childrenCollapsible=False)
        tensors.addWidget(holding(vbox(self.search, self.ranking, margins=(6, 6, 6, 0))))
        tensors.addWidget(self.detail)
        tensors.setSizes([480, 720])
        for page in (tensors, self.structure, self.drift):
            self.tabs.addTab(page, "Drift")
        head = vbox(bar, self.verdict, margins=(12, 10, 12, 4), gap=8)
        fill(self, head, (self._pages, 1), self._progress)

    def add_files(self, files: Iterable[Path]) -> None:
        """Three or more at once are taken for checkpoints, and put in the order of their names."""
        fresh = [f for f in dict.fromkeys(file.absolute() for file in files) if f not in self.files]
        if len(fresh) > 2:
            fresh.sort(key=lambda file: natural_key(str(file)))
        self.files += fresh
        self._list_files(self._first or next(iter(self.files), None))

    def _browse(self) -> None:
        start = self.files[-1].parent if self.files else None
        dialogs.choose_files(self, "Compare with", self.add_files, start=start)

    def _remove_second(self) -> None:
        self.files.remove(self._later[self.second.currentIndex()])
        self._list_files()

    def _choose_first(self, place: int) -> None:
        self._list_files(self.files[place])

    @property
    def _later(self) -> list[Path]:
        return [file for file in self.files if file != self._first]

    def _list_files(self, first: Path | None = None) -> None:
        self._first = first or self._first
        for box, files in ((self.first, self.files), (self.second, self._later)):
            box.clear()
            for file in files:
                is_unique = sum(other.name == file.name for other in self.files) == 1
                name = file.name if is_unique else f"{file.parent.name}/{file.name}"
                box.addItem(printable(name))
                box.setItemData(box.count() - 1, tooltip(str(file)), Qt.ItemDataRole.ToolTipRole)
        self.first.setCurrentIndex(self.files.index(self._first) if self._first else -1)
        self.second.setCurrentIndex(self.second.count() - 1)
        self.remove.setEnabled(bool(self._later))
        self._compare()

    def _follow_edit(self, file: Path) -> None:
        if file in self.files:
            self._editing.start()

    def _compare(self) -> None:
        self._editing.stop()
        if self._first is None or not self._later:
            self._say(
                "Drop files here, or add them",
                "Two files are compared tensor by tensor, in any formats. With three or more "
                "checkpoints you also see how far each layer has drifted from the first.",
                "compare",
            )
            return
        try:
            tolerance = Tolerance(_number(self.absolute), _number(self.relative))
        except RefusedError as error:
            self._say("Check the tolerance", error.explanation, "warning")
            return
        known = self._workspace.files
        self._documents = {f: known[f].document if f in known else Document(f) for f in self.files}
        self._read.update(self.files)
        for file in self.files:
            if file not in known:
                self._workspace.backend.release(file)
        later = self._later
        job = call(
            compare_series,
            *(opened(self._documents[file]) for file in (self._first, *later)),
            tolerance=tolerance,
            weights_only=self.weights_only.isChecked(),
            spare_rows=self.spare_rows.isChecked(),
        )
        self._say("Comparing…", "", "compare")
        self._progress.show_status(Status("Opening"))
        self._progress.show()
        self._lane.scan(
            job,
            lambda found: self._take(dict(zip(later, found, strict=True))),
            self._fail,
            on_status=self._progress.show_status,
        )

    def _say(self, title: str, text: str, icon: str) -> None:
        self._lane.cancel()
        self.comparisons = {}
        self.detail.say("")
        self.verdict.set_text("")
        self._progress.hide()
        self.again.hide()
        self.fetch.hide()
        self._pages.say(title, text, icon)

    def _stop(self) -> None:
        self._say("The comparison was cancelled", "", "compare")
        self.again.show()

    def _fail(self, error: Error) -> None:
        if isinstance(error, NotAllowedError):
            self._say("Fetch the files to compare them?", str(error), "note")
            self._refused = error.file or ""
            self.fetch.show()
            return
        self._say("The files could not be compared", str(error), "error")
        self.again.show()

    def _allow_fetching(self) -> None:
        known = self._workspace.files
        shards = (shard for file in self.files if file in known for shard in known[file].info.files)
        self._workspace.backend.allowed |= {self._refused, *map(str, (*self.files, *shards))}
        self._compare()

    def _take(self, comparisons: dict[Path, Comparison]) -> None:
        self.comparisons = comparisons
        self._progress.hide()
        self.tabs.setTabVisible(_DRIFT, len(comparisons) > 1)
        if len(comparisons) > 1:
            self.drift.show_series(list(comparisons.values()))
        self._pages.setCurrentWidget(self.tabs)
        self._show()

    @property
    def _pair(self) -> tuple[Document, Document]:
        assert self._first is not None
        second = self._later[self.second.currentIndex()]
        return self._documents[self._first], self._documents[second]

    def _show(self) -> None:
        if not self.comparisons:
            return
        comparison = self.comparisons[self._pair[1].file]
        self.spare_rows.offer(comparison.notes)
        changed = sum(bool(change.differing) for change in comparison.changes)
        remarks = [f"{comparison.headline}.", *comparison.warnings, *comparison.notes]
        if any(document.changes for document in self._pair):
            remarks.append("Unsaved edits are included.")
        kind = "note" if changed or comparison.structure else "good"
        self.verdict.set_text(" ".join(remarks), "warning" if comparison.warnings else kind)
        self.tabs.setTabText(_TENSORS, f"Tensors ({changed:,} changed)")
        self.tabs.setTabText(_STRUCTURE, f"Structure ({len(comparison.structure):,})")
        self.tabs.setTabVisible(_STRUCTURE, bool(comparison.structure))
        self.structure.show_records(comparison.structure)
        if comparison.changes:
            self.detail.say("Choose a tensor", icon="compare")
        else:
            self.detail.say("No tensors could be paired", "Structure lists what each file holds.")
        self.ranking.show_comparison(comparison)
        if comparison.structure and not changed and self.tabs.currentIndex() == _TENSORS:
            self.tabs.setCurrentIndex(_STRUCTURE)

    def _show_change(self, change: Change) -> None:
        if self.comparisons:
            self.detail.present(change, *self._pair)

    def _go_to(self, difference: Difference) -> None:
        document = self._pair[difference.kind == "added"]
        self._workspace.go_to(document.file, difference.path)

    def focusNextPrevChild(self, next: bool) -> bool:
        tab_order.arrange(self.window())
        return super().focusNextPrevChild(next)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if dropped_files(event):
            take_as_copy(event)

    def dropEvent(self, event: QDropEvent) -> None:
        take_as_copy(event)
        self.add_files(dropped_files(event))


def _releaser(workspace: Workspace, files: set[Path]) -> Callable[[], None]:
    """Has the reader close the files that only this window used."""
    backend, still_open = workspace.backend, workspace.files

    def release() -> None:
        for file in files - still_open.keys():
            backend.release(file)

    return release


def _number_box(kind: str) -> FittingLine:
    box = FittingLine(placeholderText=kind.lower())
    widen_with_text(box, "0.000001")
    tip = "Numbers are equal where |B − A| ≤ absolute + relative × |A|"
    return named(box, f"{kind} tolerance", tip)


def _number(box: QLineEdit) -> float:
    text = box.text().strip().replace(",", ".").replace("−", "-")
    try:
        return float(text.removesuffix("%") or 0) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise RefusedError(
            f'"{box.text()}" is not a number', advice="Write it like 0.001 or 1e-3"
        ) from None
