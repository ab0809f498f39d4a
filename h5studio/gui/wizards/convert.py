"""The wizard that converts a file's tensors to another format."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtWidgets import QCheckBox, QHBoxLayout

from h5studio.core.plans import Outcome, Plan
from h5studio.formats.table import WRITTEN
from h5studio.gui.widgets.report_view import ReportView
from h5studio.gui.widgets.spare_rows import SpareRows
from h5studio.gui.wizards.base import Incomplete, Wizard
from h5studio.gui.wizards.fields import PathField
from h5studio.gui.wizards.output_format import OutputFormat
from h5studio.gui.workspace import Workspace
from h5studio.ops.output_names import converted_name
from h5studio.workers.calls import Call, call
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.ops import convert
else:
    convert = remote("h5studio.ops.convert")

_INTRO = "Write the tensors of any model or data file as HDF5, safetensors or npz."


class ConvertWizard(Wizard):
    def __init__(self, workspace: Workspace, files: Sequence[Path]) -> None:
        super().__init__(workspace, "Convert", "Convert", _INTRO)
        self.source = PathField("File", "input", placeholder="Choose a file, or drop one here")
        self.output = PathField("Output", "output")
        self.format = OutputFormat(self.output, {t.title: t.endings for t in WRITTEN})
        self.drop_optimizer = QCheckBox("Drop optimizer state")
        self.drop_optimizer.setToolTip("It is needed only to go on training")
        self.spare_rows = SpareRows()
        row = QHBoxLayout()
        row.setSpacing(12)
        row.addWidget(self.format)
        row.addWidget(self.drop_optimizer)
        row.addWidget(self.spare_rows)
        row.addStretch()
        self.form.addRow("File", self.source)
        self.form.addRow("Format", row)
        self.form.addRow("Output", self.output)
        self.shorten()
        self.source.changed.connect(lambda: self._suggest())
        self.format.activated.connect(lambda: self._suggest(self.format.ending))
        self.watch(self.source.changed, self.output.changed, self.drop_optimizer.toggled)
        self.watch(self.spare_rows.toggled)
        self.take_files(list(files))

    def take_files(self, files: list[Path]) -> None:
        if files:
            self.source.set_path(files[0])

    def _suggest(self, ending: str = "") -> None:
        file = self.source.path()
        if file is not None and file.name:
            self.output.suggest(file.with_name(converted_name(file, ending)))

    def plan_call(self) -> Call[Plan[Any]]:
        file, output = self.source.path(), self.output.path()
        if file is None:
            raise Incomplete("Choose the file to convert.")
        if output is None:
            raise Incomplete("Choose the file to write.")
        drop, spare = self.drop_optimizer.isChecked(), self.spare_rows.isChecked()
        return call(
            convert.plan, file, output, drop_optimizer=drop, spare_rows=spare, force=self.force
        )

    def planned(self, plan: Plan[Any], view: ReportView) -> None:
        self.spare_rows.offer(plan.report.notes)

    def run_call(self, plan: Plan[Any]) -> Call[Outcome]:
        return call(convert.run, plan)

    def command(self) -> Sequence[str | Path]:
        flags = ["--drop-optimizer"] * self.drop_optimizer.isChecked() + self.spare_rows.words
        return ["convert", self.source.path() or "", "-o", self.output.path() or "", *flags]
