"""The Merge wizard. It shows a question only once the files have raised it."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import (
    QComboBox,
    QSizePolicy,
    QSpinBox,
    QWidget,
)

from h5studio.core.errors import Error, OutputExistsError
from h5studio.core.text import counted
from h5studio.files.plan import Plan
from h5studio.gui.widgets.boxes import NO_MARGINS, SPRING, hbox, vbox
from h5studio.gui.widgets.buttons import push_button
from h5studio.gui.widgets.labels import Banner, Label
from h5studio.gui.widgets.path_picker import PathPicker
from h5studio.gui.widgets.report_view import ReportView, table_view
from h5studio.gui.widgets.spare_rows import SpareRows
from h5studio.gui.wizards.base import Wizard
from h5studio.gui.wizards.fields import FileList, PathField
from h5studio.gui.wizards.layer_order import LayerOrder
from h5studio.gui.workspace import Workspace
from h5studio.ops.merging.records import Case, Findings, Recognized, Undecided
from h5studio.ops.table import MERGE
from h5studio.workers.calls import Call, call
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.ops import merge
else:
    merge = remote("h5studio.ops.merge")

_CASE = MERGE.option("case")


class MergeWizard(Wizard):
    def __init__(self, workspace: Workspace, files: Sequence[Path]) -> None:
        intro = "Add parts, byte pieces, files with different objects, or shards of a dataset."
        super().__init__(workspace, MERGE, intro)
        self._recognizing = workspace.backend.lane(self)
        self._order: tuple[str, ...] | None = None
        self._suggested: Path | None = None
        self.files = self.control("files", FileList)
        self.case = self.control("case", QComboBox)
        self.axis = self.control("axis", QSpinBox)
        self.axis.setPrefix("Along axis ")
        self.axis.setSpecialValueText("Along their rows")
        self.spare_rows = self.control("spare_rows", SpareRows)
        self.reorder = push_button(MERGE.option("layer_order").label, lambda: self._set_order(None))
        self.conflicts = self.control("on_conflict", QComboBox)
        self.like = self.control("like", PathField)
        self.output = self.control("out", PathField)
        self.marks = {
            name: PathPicker(MERGE.option(name)) for name in ("counter", "offset", "join")
        }
        counter, offset, join = self.marks.values()

        self.add_row(self.files, label="&Files")
        self.add_row(self.case, self.axis, self.spare_rows, self.reorder, SPRING)
        self.add_row(counter, Label("Offsets"), (offset, 1), Label("Join anyway"), (join, 1))
        self._marks_row = self.form.rowCount() - 1
        self.watch(*(picker.changed for picker in self.marks.values()))
        self.add_row(self.conflicts, label="&Conflicts")
        self.add_row(self.like, label="&Like")
        self.add_row(self.output, label="&Output")
        self.files.changed.connect(self._forget_answers)
        self.case.currentIndexChanged.connect(self._forget_answers)
        self._forget_answers()
        self.take_files(list(files))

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

    def values(self) -> dict[str, Any]:
        values = super().values() | {name: one.value for name, one in self.marks.items()}
        return values if values.get("like") else values | {"layer_order": self._order}

    def plan_call(self, values: dict[str, Any]) -> Call[Plan[Any]]:
        # A suggested name is worked out again, since it depends on what the files are.
        is_suggested = values["out"] == self._suggested
        return super().plan_call(values | {"out": None} if is_suggested else values)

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

    def _forget_answers(self) -> None:
        """An answer about some files is no answer about others."""
        case = self.case.currentData()
        self._order = None
        self.conflicts.setCurrentIndex(0)
        self.case.setItemText(0, _CASE.hint)
        self.axis.setVisible(case == Case.CONCAT)
        self.reorder.hide()
        self.form.setRowVisible(self._marks_row, case == Case.CONCAT)
        for picker in self.marks.values():
            picker.choose([])
            picker.offer([])
        self.spare_rows.setChecked(False)
        self.spare_rows.hide()
        self.form.setRowVisible(self.conflicts, False)
        self.form.setRowVisible(self.like, case == Case.REPAIR)

    def _adapt(self, findings: Findings) -> None:
        if self.case.currentIndex() == 0:
            self.case.setItemText(0, f"Detected: {_CASE.title_of(findings.case)}")
        counter, offset, join = self.marks.values()
        counter.offer([(name, "") for name, target in findings.markable if not target])
        offset.offer([("=".join(pair), "") for pair in findings.markable if pair[1]])
        join.offer([(path, "") for path in (*join.chosen, *findings.kept_once)])
        is_chosen = self.conflicts.currentIndex() > 0
        self.form.setRowVisible(self.conflicts, bool(findings.conflicts) or is_chosen)
        self.form.setRowVisible(self.like, findings.case is Case.REPAIR)
        self.reorder.setVisible(self.values().get("layer_order") is not None)

    def _suggest(self, output: Path) -> None:
        if self.output.path() in (None, self._suggested):
            self._suggested = output
            with QSignalBlocker(self.output):
                self.output.set_path(output)
            self.show_command()

    def _set_order(self, order: tuple[str, ...] | None) -> None:
        self._order = order
        self.replan()

    def _question(self, question: Undecided) -> QWidget:
        findings, page = question.findings, QWidget()
        # Else the wrapped banner claims the height that it would need at its narrowest.
        page.setMinimumHeight(10 * self.fontMetrics().height())
        if findings.layers:
            text = (
                "The order of the layers is lost, and Keras loads by order. Choose a like file "
                "above to restore it, or check this proposal against your model and confirm it."
            )
            editor = LayerOrder(findings.layers)
            editor.confirmed.connect(self._set_order)
            vbox(Banner("warning", text), (_filling(editor), 1), on=page, margins=NO_MARGINS)
            return page
        text = (
            f"The files have {counted(len(findings.conflicts), 'conflict')}. Choose what to keep."
        )
        ways_out = []
        if findings.look_like_folds:
            text += " They look like folds of one model, whose weights Average can combine."
            ways_out.append(push_button("Average them…", self._average))
        elif findings.look_like_shards:
            text += " They look like shards of the same datasets, whose rows can be joined."
            title = _CASE.title_of(Case.CONCAT)
            ways_out.append(push_button("Join their rows", lambda: self.case.setCurrentText(title)))
        banner, table = hbox((Banner("warning", text), 1), *ways_out), table_view(question.table)
        vbox(banner, (_filling(table), 1), on=page, margins=NO_MARGINS)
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
