"""The wizard that exports a dataset, or a slice of it, as .npy or CSV."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QCheckBox, QLineEdit, QWidget

from h5studio.core import paths
from h5studio.core.plans import Outcome
from h5studio.core.records import Shape
from h5studio.core.regions import Region
from h5studio.core.text import shape_text
from h5studio.files.plan import Plan
from h5studio.formats.table import EXPORTED, format_named
from h5studio.gui.subject import Place, Subject
from h5studio.gui.widgets.buttons import push_button
from h5studio.gui.widgets.labels import Banner, ElidedLabel
from h5studio.gui.widgets.spare_rows import SpareRows
from h5studio.gui.wizards.base import Wizard
from h5studio.gui.wizards.fields import PathField
from h5studio.gui.wizards.output_format import OutputFormat
from h5studio.gui.workspace import Workspace
from h5studio.ops.table import EXPORT
from h5studio.workers.calls import Call, opened
from h5studio.workers.operations import running

_INTRO = "Write a dataset or a slice of it, with exact values and any unsaved edits."
_NOT_ARRANGED = (
    "The view's sort and filter do not apply here: rows are exported as the file has them. "
    "For the rows shown, copy them, or use Write Rows beside the filter."
)
_FORMATS = {row.title: (ending,) for ending, row in EXPORTED.items()}


class ExportWizard(Wizard):
    def __init__(self, workspace: Workspace, subject: Subject) -> None:
        super().__init__(workspace, EXPORT, _INTRO)
        self._path, self._document = subject.path, subject.owner.document
        shape = subject.node.shape or ()
        shown = _index_text(workspace.slice, shape) if workspace.slice else ""
        self.selection = self.control("selection", QLineEdit)
        self.selection.setClearButtonEnabled(True)
        self.shown_button = push_button("The slice shown", lambda: self.selection.setText(shown))
        self.spare_rows = self.control("spare_rows", SpareRows)
        self.selection.textChanged.connect(lambda text: self.spare_rows.setDisabled(bool(text)))
        self.raw = self.control("raw", QCheckBox)
        self.raw.setChecked(workspace.shows_stored)
        self.output = self.control("out", PathField)
        self.format = OutputFormat(self.output, _FORMATS)
        self.output.suggest(_suggested(subject))
        dataset = ElidedLabel(f"{subject.path}  ({shape_text(subject.node.shape)})")
        self.add_row(dataset, label="Dataset")
        if workspace.is_arranged:
            self.add_row(Banner("warning", _NOT_ARRANGED))
        self.add_row(self.selection, self.shown_button, self.spare_rows)
        self.add_row(self.raw)
        self.add_row(self.format)
        self.add_row(self.output)
        self.shown_button.setVisible(bool(shown))
        self.spare_rows.offer(subject.description.notes)
        self.raw.setVisible(subject.description.can_decode)
        self.shorten()
        workspace.file_changed.connect(self._file_changed)

    def _file_changed(self, file: Path) -> None:
        is_own = file == self._document.file and not self._document.checkpoint
        if is_own and not (self.job or self.outcome):
            self._document = self.workspace.files[file].document
            self.replan()

    def take_objects(self, places: list[Place], under: list[QWidget]) -> None:
        """Its slice and name come from the dataset, so another dataset gets a fresh form."""
        subject = self.workspace.subject
        shown = subject and (subject.owner.document.on_disk, subject.path)
        if subject and subject.node.is_dataset and places == [shown]:
            ExportWizard(self.workspace, subject).show()
            self.reject()
        else:
            self.decline("Drop one dataset.")

    def values(self) -> dict[str, Any]:
        return super().values() | {"source": self._document.on_disk, "path": self._path}

    def plan_call(self, values: dict[str, Any]) -> Call[Plan[Any]]:
        return super().plan_call(values | {"source": opened(self._document)})

    def run_call(self, plan: Plan[Any]) -> Call[Outcome]:
        return running(EXPORT, plan, opened(self._document))

    def inputs(self) -> Sequence[Path]:
        return []  # unsaved edits are exported as they are, so there is nothing to ask

    def command(self, values: dict[str, Any]) -> list[str]:
        return [] if self._document.changes else super().command(values)  # it would not see them

    def open_result(self, outcome: Outcome) -> None:
        if format_named(outcome.outputs[0]):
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
