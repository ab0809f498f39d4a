"""The wizard that exports a dataset, or a slice of it, as .npy or CSV."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QHBoxLayout, QLineEdit, QPushButton

from h5studio.core import paths
from h5studio.core.plans import Outcome, Plan
from h5studio.core.records import Shape
from h5studio.core.regions import Region
from h5studio.core.text import shape_text
from h5studio.gui.subject import Subject
from h5studio.gui.widgets.labels import ElidedLabel
from h5studio.gui.widgets.spare_rows import SpareRows
from h5studio.gui.wizards.base import Incomplete, Wizard
from h5studio.gui.wizards.fields import PathField
from h5studio.gui.wizards.output_format import OutputFormat
from h5studio.gui.workspace import Workspace
from h5studio.workers.calls import Call, call, opened
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.ops import export
else:
    export = remote("h5studio.ops.export")

_INTRO = "Write a dataset or a slice of it, with exact values and any unsaved edits."
_FORMATS = {"NumPy (.npy)": (".npy",), "CSV": (".csv",), "Tab-separated": (".tsv",)}


class ExportWizard(Wizard):
    def __init__(self, workspace: Workspace, subject: Subject) -> None:
        super().__init__(workspace, "Export", "Export", _INTRO)
        self._path, self._document = subject.path, subject.owner.document
        shape = subject.node.shape or ()
        shown = _index_text(workspace.slice, shape) if workspace.slice else ""
        self.selection = QLineEdit(placeholderText="All of it, or an index such as 0, :4")
        self.selection.setAccessibleName("Slice")
        self.selection.setClearButtonEnabled(True)
        self.shown_button = QPushButton("The slice shown", autoDefault=False)
        self.shown_button.clicked.connect(lambda: self.selection.setText(shown))
        self.spare_rows = SpareRows()
        self.selection.textChanged.connect(lambda text: self.spare_rows.setDisabled(bool(text)))
        row = QHBoxLayout()
        row.setSpacing(6)
        row.addWidget(self.selection, 1)
        row.addWidget(self.shown_button)
        row.addWidget(self.spare_rows)
        self.output = PathField("Output", "output")
        self.format = OutputFormat(self.output, _FORMATS)
        self.output.suggest(_suggested(subject))
        self.form.addRow(
            "Dataset", ElidedLabel(f"{subject.path}  ({shape_text(subject.node.shape)})")
        )
        self.form.addRow("Slice", row)
        self.form.addRow("Format", self.format)
        self.form.addRow("Output", self.output)
        self.shown_button.setVisible(bool(shown))
        self.spare_rows.offer(subject.description.notes)
        self.shorten()
        self.watch(self.selection.textChanged, self.output.changed, self.spare_rows.toggled)
        workspace.file_changed.connect(self._file_changed)

    def _file_changed(self, file: Path) -> None:
        if file == self._document.file and not (self.job or self.outcome):
            self._document = self.workspace.files[file].document
            self.replan()

    def plan_call(self) -> Call[Plan[Any]]:
        output = self.output.path()
        if output is None:
            raise Incomplete("Choose the file to write.")
        source, text = opened(self._document), self.selection.text()
        spare = self.spare_rows.isChecked()
        return call(
            export.plan,
            source,
            self._path,
            output,
            selection=text,
            spare_rows=spare,
            force=self.force,
        )

    def run_call(self, plan: Plan[Any]) -> Call[Outcome]:
        return call(export.run, plan, opened(self._document))

    def inputs(self) -> Sequence[Path]:
        return []  # unsaved edits are exported as they are, so there is nothing to ask

    def command(self) -> Sequence[str | Path]:
        if self._document.changes:
            return []  # a command would not see them
        text = self.selection.text().strip()
        words = [f"--slice={text}"] * bool(text) + self.spare_rows.words
        return ["export", self._document.file, self._path, "-o", self.output.path() or "", *words]

    def open_result(self, outcome: Outcome) -> None:
        if outcome.outputs[0].suffix.lower() == ".npy":
            super().open_result(outcome)
        else:
            QDesktopServices.openUrl(QUrl.fromLocalFile(str(outcome.outputs[0])))


def _index_text(region: Region, shape: Shape) -> str:
    def spell(span: range, size: int) -> str:
        if len(span) == size:
            return ":"
        step = f":{span.step}" * (span.step > 1)
        return str(span.start) if len(span) == 1 else f"{span.start}:{span.stop}{step}"

    return ", ".join(map(spell, region, shape))


def _suggested(subject: Subject) -> Path:
    """A name from the file is cut down to letters and digits before it names another."""
    words = re.findall("[A-Za-z0-9]+", " ".join(paths.parts(subject.path)[-3:]))
    name = "_".join([subject.file.name.partition(".")[0], *dict.fromkeys(words)])[:100]
    return subject.file.with_name(f"{name}.npy")
