"""The Merge wizard. It shows a question only once the files have raised it."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import (
    QComboBox,
    QHBoxLayout,
    QPushButton,
    QSizePolicy,
    QSpinBox,
    QVBoxLayout,
    QWidget,
)

from h5studio.core.errors import Error, OutputExistsError
from h5studio.core.plans import Outcome, Plan
from h5studio.core.text import counted
from h5studio.gui.widgets.labels import Banner
from h5studio.gui.widgets.report_view import ReportView, table_view
from h5studio.gui.widgets.spare_rows import SpareRows
from h5studio.gui.wizards.base import Incomplete, Wizard
from h5studio.gui.wizards.fields import FileList, PathField
from h5studio.gui.wizards.layer_order import LayerOrder
from h5studio.gui.workspace import Workspace
from h5studio.hdf5.merging.conflicts import OnConflict
from h5studio.ops.merging.records import CASE_TITLES, Case, Choices, Findings, Recognized, Undecided
from h5studio.workers.calls import Call, call
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.ops import merge
else:
    merge = remote("h5studio.ops.merge")

_AUTOMATIC = "Work it out"
_CASES = (None, *CASE_TITLES)
_CONFLICT_CHOICES = {
    OnConflict.ERROR: "Choose what to keep…",
    OnConflict.FIRST: "Keep the first file's",
    OnConflict.LAST: "Keep the last file's",
    OnConflict.GROUP: "Keep each file under its own group",
}


class MergeWizard(Wizard):
    def __init__(self, workspace: Workspace, files: Sequence[Path]) -> None:
        intro = "Add parts, byte pieces, files with different objects, or shards of a dataset."
        super().__init__(workspace, "Merge", "Merge", intro)
        self._recognizing = workspace.backend.lane(self)
        self._order: tuple[str, ...] | None = None
        self._suggested: Path | None = None
        self.files = FileList("Files to merge")
        self.case = QComboBox()
        self.case.addItems([_AUTOMATIC, *CASE_TITLES.values()])
        self.case.setAccessibleName("Treat as")
        self.case.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.axis = QSpinBox(minimum=-1, maximum=31, value=-1)
        self.axis.setPrefix("Along axis ")
        self.axis.setSpecialValueText("Along their rows")
        self.axis.setToolTip("The rows lie along the axis that last_index counts, or else axis 0")
        self.axis.setAccessibleName("Axis")
        self.spare_rows = SpareRows()
        self.reorder = QPushButton("Change layer order", autoDefault=False)
        self.conflicts = QComboBox()
        self.conflicts.addItems(list(_CONFLICT_CHOICES.values()))
        self.conflicts.setAccessibleName("Conflicts")
        self.like = PathField(
            "Model of the same architecture",
            "input",
            placeholder="A file of the same architecture, to restore what was lost",
        )
        self.output = PathField("Merged file", "output", placeholder="Beside the first file")

        row = QHBoxLayout()
        row.setSpacing(8)
        for widget in (self.case, self.axis, self.spare_rows, self.reorder):
            row.addWidget(widget)
        row.addStretch()
        self.form.addRow("&Files", self.files)
        self.form.addRow("Treat as", row)
        self.form.addRow("&Conflicts", self.conflicts)
        self.form.addRow("&Like", self.like)
        self.form.addRow("&Output", self.output)

        self.files.changed.connect(self._forget_answers)
        self.case.currentIndexChanged.connect(self._forget_answers)
        self.reorder.clicked.connect(lambda: self._set_order(None))
        self._forget_answers()
        self.take_files(list(files))
        self.watch(self.files.changed, self.case.currentIndexChanged, self.axis.valueChanged)
        self.watch(self.conflicts.currentIndexChanged, self.like.changed, self.output.changed)
        self.watch(self.spare_rows.toggled)

    def take_files(self, files: list[Path]) -> None:
        self.files.add(files)
        given = self.files.files()

        def complete(found: Recognized) -> None:
            whole = [*found.files, *found.others]
            if self.files.files() == given != whole:
                self.files.set_files(whole)

        if files:
            self._recognizing.cancel()
            # If this fails, so does the plan, which says why.
            self._recognizing.ask(call(merge.recognize, given), complete, lambda _: None)

    def plan_call(self) -> Call[Plan[Any]]:
        if not self.files.files():
            raise Incomplete("Add the files to merge, or drop them here. One part is enough.")
        # A suggested name is worked out again, since it depends on what the files are.
        output = None if self.output.path() == self._suggested else self.output.path()
        return call(merge.plan, self.files.files(), output, self._choices(), force=self.force)

    def run_call(self, plan: Plan[Any]) -> Call[Outcome]:
        return call(merge.run, plan)

    def command(self) -> Sequence[str | Path]:
        choices = self._choices()
        options = {
            "--case": choices.case,
            "--axis": choices.axis,
            "--on-conflict": None if self.conflicts.currentIndex() == 0 else choices.on_conflict,
            "--like": choices.like,
            "--layer-order": choices.layer_order and ",".join(choices.layer_order),
            "-o": self.output.path(),
        }
        given = ((name, str(value)) for name, value in options.items() if value is not None)
        words = [*(word for pair in given for word in pair), *self.spare_rows.words]
        return ["merge", *self.files.files(), *words]

    def planned(self, plan: Plan[Any], view: ReportView) -> None:
        self._adapt(plan.details)
        self.spare_rows.offer(plan.report.notes)
        self._suggest(plan.outputs[0])

    def refused(self, error: Error) -> None:
        if isinstance(error, OutputExistsError) and error.file:
            self._suggest(Path(error.file))
        elif isinstance(error, Undecided):
            self._adapt(error.findings)
            self.display(self._question(error))

    def _choices(self) -> Choices:
        case, axis, like = _CASES[self.case.currentIndex()], self.axis.value(), self.like.path()
        like = like if self.form.isRowVisible(self.like) else None
        return Choices(
            case,
            list(_CONFLICT_CHOICES)[self.conflicts.currentIndex()],
            axis if case is Case.CONCAT and axis >= 0 else None,
            like,
            None if like else self._order,
            spare_rows=self.spare_rows.isChecked(),
        )

    def _forget_answers(self) -> None:
        """An answer about some files is no answer about others."""
        case = _CASES[self.case.currentIndex()]
        self._order = None
        self.conflicts.setCurrentIndex(0)
        self.case.setItemText(0, _AUTOMATIC)
        self.axis.setVisible(case is Case.CONCAT)
        self.reorder.hide()
        self.spare_rows.setChecked(False)
        self.spare_rows.hide()
        self.form.setRowVisible(self.conflicts, False)
        self.form.setRowVisible(self.like, case is Case.REPAIR)

    def _adapt(self, findings: Findings) -> None:
        if self.case.currentIndex() == 0:
            self.case.setItemText(0, f"Detected: {CASE_TITLES[findings.case]}")
        is_chosen = self.conflicts.currentIndex() > 0
        self.form.setRowVisible(self.conflicts, bool(findings.conflicts) or is_chosen)
        self.form.setRowVisible(self.like, findings.case is Case.REPAIR)
        self.reorder.setVisible(self._choices().layer_order is not None)

    def _suggest(self, output: Path) -> None:
        if self.output.path() in (None, self._suggested):
            self._suggested = output
            with QSignalBlocker(self.output):
                self.output.set_path(output)
            self.command_line.set_words([*self.command(), *["--force"] * self.force])

    def _set_order(self, order: tuple[str, ...] | None) -> None:
        self._order = order
        self.replan()

    def _question(self, question: Undecided) -> QWidget:
        findings, page = question.findings, QWidget()
        # Else the wrapped banner claims the height that it would need at its narrowest.
        page.setMinimumHeight(10 * self.fontMetrics().height())
        column = QVBoxLayout(page)
        column.setContentsMargins(0, 0, 0, 0)
        if findings.layers:
            text = (
                "The order of the layers is lost, and Keras loads by order. Choose a like file "
                "above to restore it, or check this proposal against your model and confirm it."
            )
            editor = LayerOrder(findings.layers)
            editor.confirmed.connect(self._set_order)
            column.addWidget(Banner("warning", text))
            column.addWidget(_filling(editor), 1)
            return page
        text = (
            f"The files have {counted(len(findings.conflicts), 'conflict')}. Choose what to keep."
        )
        banner = QHBoxLayout()
        column.addLayout(banner)
        column.addWidget(_filling(table_view(question.table)), 1)
        if findings.look_like_folds:
            text += " They look like folds of one model, whose weights Average can combine."
            way_out = QPushButton("Average them…", autoDefault=False)
            way_out.clicked.connect(self._average)
        elif findings.look_like_shards:
            text += " They look like shards of the same datasets, whose rows can be joined."
            way_out = QPushButton("Join their rows", autoDefault=False)
            way_out.clicked.connect(lambda: self.case.setCurrentIndex(_CASES.index(Case.CONCAT)))
        banner.addWidget(Banner("warning", text), 1)
        if findings.look_like_folds or findings.look_like_shards:
            banner.addWidget(way_out)
        return page

    def _average(self) -> None:
        from h5studio.gui.wizards.average import AverageWizard

        AverageWizard(self.workspace, self.files.files()).show()
        self.reject()


def _filling(widget: QWidget) -> QWidget:
    """Have it take the room that there is, in place of making the page scroll."""
    widget.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
    widget.setMinimumHeight(0)
    return widget
