"""The dialog that sets Fuel's splits in one file, or joins several with a split for each."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtWidgets import QCheckBox, QComboBox, QLineEdit

from h5studio.core.errors import Error
from h5studio.files.plan import Plan
from h5studio.gui.widgets.path_picker import PathPicker
from h5studio.gui.widgets.report_view import ReportView
from h5studio.gui.widgets.spare_rows import SpareRows
from h5studio.gui.wizards.base import Incomplete, Wizard
from h5studio.gui.wizards.fields import FileList, PathField
from h5studio.gui.workspace import Workspace
from h5studio.ops.split_requests import FilesDisagreeError, HasSplitsError, name_from_file
from h5studio.ops.table import FUEL
from h5studio.workers.calls import call, opened
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.analysis import data_choices
else:
    data_choices = remote("h5studio.analysis.data_choices")

_INTRO = (
    "Name the rows for training and testing, as Fuel and Batches read them. "
    "Add more files to join them into one, with a split for each."
)
_USUAL_SPLITS = "train=90%, test=10%"
# A comma parts two splits only where a name follows, so that 0,9 and 1,000 stay numbers.
_BETWEEN_SPLITS = re.compile(r"(?:[;,]\s*|\s+)(?=[^\s=;,]+\s*=)|(?:[;,]\s*|\s+)(?=[^\W\d])")


class FuelWizard(Wizard):
    def __init__(
        self, workspace: Workspace, files: Sequence[Path], datasets: Sequence[str] = ()
    ) -> None:
        super().__init__(workspace, FUEL, _INTRO, "Mark Train and Test Rows", "Mark rows")
        self.files = self.control("files", FileList)
        self.splits = self.control("requests", QLineEdit)
        self.sources = PathPicker(FUEL.option("sources"))
        self.sources.choose(datasets)
        self.watch(self.sources.changed)
        self._listing = workspace.backend.lane(self)
        self.output = self.control("out", PathField)
        self.conflicts = self.control("on_conflict", QComboBox)
        self.replace_splits = self.control("force", QCheckBox)
        self.spare_rows = self.control("spare_rows", SpareRows)
        for field in (self.files, self.splits, self.sources, self.output, self.conflicts):
            self.add_row(field)
        self.add_row(self.replace_splits, label="")
        self.add_row(self.spare_rows, label="")
        self.files.changed.connect(self._fit_files)
        self.take_files(list(files))
        self.when_saved(files, "setting splits", self.replan)

    def _is_joining(self) -> bool:
        return len(self.files.files()) > 1

    def _fit_files(self) -> None:
        files = self.files.files()
        self.form.setRowVisible(self.output, self._is_joining())
        self.form.setRowVisible(self.conflicts, False)
        self.form.setRowVisible(self.replace_splits, False)
        self.conflicts.setCurrentIndex(0)
        self.replace_splits.setChecked(False)
        if files:  # if this fails, so does the plan, which says why
            asking = call(data_choices.root_datasets, opened(files[0]))
            self._listing.scan(asking, self.sources.offer, lambda _: self.sources.offer(()))
        if self._is_joining():
            self.output.suggest(files[0].with_name("joined.h5"))
        if not self.splits.isModified():
            names = (re.sub(r"^\W*(?=\d)|[\s=;,]+", "_", name_from_file(file)) for file in files)
            self.splits.setText(", ".join(names) if self._is_joining() else _USUAL_SPLITS)

    def planned(self, plan: Plan[Any], view: ReportView) -> None:
        self.spare_rows.offer(plan.report.notes)

    def refused(self, error: Error) -> None:
        if isinstance(error, HasSplitsError):
            self.form.setRowVisible(self.replace_splits, True)
            self._say("warning", f'{error.problem}. To go on, tick "{self.replace_splits.text()}".')
        elif isinstance(error, FilesDisagreeError):
            self.form.setRowVisible(self.conflicts, True)
            self._say("warning", f"{error.problem}. Choose above whose to keep.")

    def values(self) -> dict[str, Any]:
        text = self.splits.text().strip(" ;,")
        if not text:
            raise Incomplete(f"Give the splits, such as {_USUAL_SPLITS}.")
        if self._is_joining() and self.output.path() is None:
            raise Incomplete("Choose the file to write.")
        return super().values() | {
            "requests": _BETWEEN_SPLITS.split(text),
            "sources": self.sources.value or None,
        }
