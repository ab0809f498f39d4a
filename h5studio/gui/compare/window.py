"""Choosing the files to compare, and showing the result."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from PySide6.QtCore import QSize, Qt, QTimer
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QKeySequence, QShortcut
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QHBoxLayout,
    QLineEdit,
    QPushButton,
    QSplitter,
    QStackedWidget,
    QTabWidget,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from h5studio.analysis.diff.comparing import compare_series
from h5studio.analysis.diff.records import Change, Comparison, Difference, Tolerance
from h5studio.core.errors import Error, RefusedError
from h5studio.core.progress import Status
from h5studio.core.records import Document
from h5studio.core.text import natural_key, printable
from h5studio.gui import icons
from h5studio.gui.compare.detail import Detail
from h5studio.gui.compare.drift import DriftPage
from h5studio.gui.compare.ranking import Ranking
from h5studio.gui.widgets import dialogs, tab_order
from h5studio.gui.widgets.dropping import dropped_files, take_as_copy
from h5studio.gui.widgets.labels import Banner, Label, Placeholder, tooltip
from h5studio.gui.widgets.number_fitting import widen_with_text
from h5studio.gui.widgets.progress_row import ProgressRow
from h5studio.gui.widgets.records_table import Column, RecordTable
from h5studio.gui.widgets.spare_rows import SpareRows
from h5studio.gui.workspace import Workspace
from h5studio.workers.calls import call, opened

_TENSORS, _STRUCTURE, _DRIFT = range(3)


class CompareWindow(QWidget):
    """Every other file is compared with A. B says which of those comparisons is shown."""

    def __init__(self, workspace: Workspace, files: Sequence[Path]) -> None:
        super().__init__(workspace.window, Qt.WindowType.Window)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle("Compare")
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

        self.first, self.second = _file_box("File A"), _file_box("File B")
        self.absolute, self.relative = _number_box("Absolute"), _number_box("Relative")
        self.weights_only = QCheckBox("Weights only")
        self.weights_only.setToolTip("Leave out optimizer state, attributes, links and types")
        self.spare_rows = SpareRows()
        self.verdict = Banner()
        self._placeholder = Placeholder()
        self._progress = ProgressRow()
        self._progress.row.setContentsMargins(12, 4, 12, 8)
        self.cancel, self.again = QPushButton("Cancel"), QPushButton("Compare again")
        self._progress.row.addWidget(self.cancel)
        self._placeholder.add_button(self.again)
        self.ranking, self.detail, self.drift = Ranking(), Detail(workspace), DriftPage()
        self.structure = _structure_table()
        self.search = QLineEdit(placeholderText="Filter tensors", clearButtonEnabled=True)
        self.search.setAccessibleName("Filter tensors")
        self.tabs = QTabWidget()
        self._pages = QStackedWidget()
        self._lay_out()

        self._editing = QTimer(self, singleShot=True, interval=400)
        self._editing.timeout.connect(self._compare)
        for box in (self.absolute, self.relative):
            box.textChanged.connect(lambda: self._editing.start())
        self.weights_only.toggled.connect(self._compare)
        self.spare_rows.toggled.connect(self._compare)
        self.again.clicked.connect(self._compare)
        self.cancel.clicked.connect(self._stop)
        self.first.activated.connect(self._choose_first)
        self.second.activated.connect(self._show)
        self.search.textChanged.connect(self.ranking.narrow)
        self.ranking.moved.connect(self._show_change)
        self.structure.chosen.connect(self._go_to)
        workspace.file_changed.connect(self._follow_edit)
        self.destroyed.connect(_releaser(workspace, self._read))
        for keys in (QKeySequence.StandardKey.Close, QKeySequence.StandardKey.Cancel):
            QShortcut(keys, self).activated.connect(self.close)
        self.add_files(files)

    def _lay_out(self) -> None:
        add = QPushButton(icons.icon("add"), "Add files…")
        add.clicked.connect(self._browse)
        self.remove = QToolButton()
        self.remove.setIcon(icons.icon("remove"))
        self.remove.setToolTip("Take B out of the comparison")
        self.remove.setAccessibleName("Remove B")
        self.remove.clicked.connect(self._remove_second)
        bar = QHBoxLayout()
        bar.setSpacing(6)
        for title, box in (("A", self.first), ("B", self.second)):
            bar.addWidget(Label(title, "heading"))
            bar.addWidget(box, 1)
        bar.addWidget(self.remove)
        bar.addWidget(add)
        bar.addSpacing(14)
        bar.addWidget(Label("Tolerance", "muted"))
        for widget in (self.absolute, self.relative, self.weights_only, self.spare_rows):
            bar.addWidget(widget)
        head = QVBoxLayout()
        head.setSpacing(8)
        head.setContentsMargins(12, 10, 12, 4)
        head.addLayout(bar)
        head.addWidget(self.verdict)
        tensors = QSplitter(childrenCollapsible=False)
        listing = QVBoxLayout(QWidget(tensors))
        listing.setContentsMargins(6, 6, 6, 0)
        listing.addWidget(self.search)
        listing.addWidget(self.ranking)
        tensors.addWidget(self.detail)
        tensors.setSizes([480, 720])
        for page in (tensors, self.structure, self.drift):
            self.tabs.addTab(page, "Drift")
        self._pages.addWidget(self._placeholder)
        self._pages.addWidget(self.tabs)
        column = QVBoxLayout(self)
        column.setSpacing(0)
        column.setContentsMargins(0, 0, 0, 0)
        column.addLayout(head)
        column.addWidget(self._pages, 1)
        column.addWidget(self._progress)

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
        self._placeholder.say(title, text, icon)
        self._pages.setCurrentWidget(self._placeholder)

    def _stop(self) -> None:
        self._say("The comparison was cancelled", "", "compare")
        self.again.show()

    def _fail(self, error: Error) -> None:
        self._say("The files could not be compared", str(error), "error")
        self.again.show()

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


def _file_box(name: str) -> QComboBox:
    box = QComboBox(minimumContentsLength=12)
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.setAccessibleName(name)
    return box


def _number_box(kind: str) -> QLineEdit:
    box = QLineEdit(placeholderText=kind.lower())
    widen_with_text(box, "0.000001")
    box.setAccessibleName(f"{kind} tolerance")
    box.setToolTip("Numbers are equal where |B − A| ≤ absolute + relative × |A|")
    return box


def _number(box: QLineEdit) -> float:
    text = box.text().strip().replace(",", ".").replace("−", "-")
    try:
        return float(text.removesuffix("%") or 0) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise RefusedError(
            f'"{box.text()}" is not a number', advice="Write it like 0.001 or 1e-3"
        ) from None


def _structure_table() -> RecordTable[Difference]:
    columns = [
        Column[Difference]("Change", lambda item: item.kind.replace("-", " ").capitalize()),
        Column[Difference]("Object", lambda item: item.path),
        Column[Difference]("Detail", lambda item: item.message),
    ]
    table = RecordTable("Structural changes", columns, stretch=2)
    table.setAlternatingRowColors(True)
    return table
