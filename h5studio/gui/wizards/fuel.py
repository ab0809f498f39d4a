"""The dialog that sets Fuel's splits in one file, or joins several with a split for each."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtWidgets import QCheckBox, QComboBox, QLineEdit

from h5studio.core.errors import Error
from h5studio.core.plans import Outcome, Plan
from h5studio.gui.widgets.report_view import ReportView
from h5studio.gui.widgets.spare_rows import SpareRows
from h5studio.gui.wizards.base import Incomplete, Wizard
from h5studio.gui.wizards.fields import FileList, PathField
from h5studio.gui.workspace import Workspace
from h5studio.hdf5.merging.conflicts import OnConflict
from h5studio.ops.split_requests import FilesDisagreeError, HasSplitsError, name_from_file
from h5studio.workers.calls import Call, call
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.ops import fuel
else:
    fuel = remote("h5studio.ops.fuel")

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
        super().__init__(workspace, "Set Fuel Splits", "Set splits", _INTRO)
        self.files = FileList("Files", files)
        self.splits = QLineEdit(placeholderText="train=0:900, test=900:1000, or shares: train=90%")
        self.splits.setAccessibleName("Splits")
        self.splits.setToolTip("Ranges such as train=0:900, or shares such as train=90% or 0.9")
        self.sources = QLineEdit(placeholderText="The largest, and all with as many rows")
        self.sources.setText(", ".join(datasets))
        self.sources.setAccessibleName("Datasets")
        self.sources.setToolTip("Names of datasets at the root, parted by commas")
        self.output = PathField("Output", "output")
        self.conflicts = QComboBox()
        self.conflicts.setAccessibleName("Where the files differ")
        self.conflicts.addItem("Stop", OnConflict.ERROR.value)
        self.conflicts.addItem("Keep the first file's", OnConflict.FIRST.value)
        self.conflicts.addItem("Keep the last file's", OnConflict.LAST.value)
        self.replace_splits = QCheckBox("Replace the splits that the file has")
        self.spare_rows = SpareRows()
        self.form.addRow("Files", self.files)
        self.form.addRow("Splits", self.splits)
        self.form.addRow("Datasets", self.sources)
        self.form.addRow("Output", self.output)
        self.form.addRow("Where they differ", self.conflicts)
        self.form.addRow("", self.replace_splits)
        self.form.addRow("", self.spare_rows)
        self._fit_files()
        self.files.changed.connect(self._fit_files)
        self.watch(
            self.files.changed,
            self.splits.textChanged,
            self.sources.textChanged,
            self.output.changed,
            self.conflicts.currentIndexChanged,
            self.replace_splits.toggled,
            self.spare_rows.toggled,
        )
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
        if self._is_joining():
            self.output.suggest(files[0].with_name("joined.h5"))
        if not self.splits.isModified():
            names = (re.sub(r"^\W*(?=\d)|[\s=;,]+", "_", name_from_file(file)) for file in files)
            self.splits.setText(", ".join(names) if self._is_joining() else _USUAL_SPLITS)

    def take_files(self, files: list[Path]) -> None:
        self.files.add(files)

    def planned(self, plan: Plan[Any], view: ReportView) -> None:
        self.spare_rows.offer(plan.report.notes)

    def refused(self, error: Error) -> None:
        if isinstance(error, HasSplitsError):
            self.form.setRowVisible(self.replace_splits, True)
            self._say("warning", f'{error.problem}. To go on, tick "{self.replace_splits.text()}".')
        elif isinstance(error, FilesDisagreeError):
            self.form.setRowVisible(self.conflicts, True)
            self._say("warning", f"{error.problem}. Choose above whose to keep.")

    def _requests(self) -> list[str]:
        text = self.splits.text().strip(" ;,")
        if not text:
            raise Incomplete(f"Give the splits, such as {_USUAL_SPLITS}.")
        return _BETWEEN_SPLITS.split(text)

    def _sources(self) -> list[str]:
        return [name.strip() for name in self.sources.text().split(",") if name.strip()]

    def plan_call(self) -> Call[Plan[Any]]:
        if not self.files.files():
            raise Incomplete("Add an HDF5 file, or drop one here.")
        if self._is_joining() and self.output.path() is None:
            raise Incomplete("Choose the file to write.")
        return call(
            fuel.plan,
            self.files.files(),
            self._requests(),
            out=self.output.path() if self._is_joining() else None,
            sources=self._sources(),
            on_conflict=OnConflict(self.conflicts.currentData()),
            replace_splits=self.replace_splits.isChecked(),
            spare_rows=self.spare_rows.isChecked(),
            force=self.force,
        )

    def run_call(self, plan: Plan[Any]) -> Call[Outcome]:
        return call(fuel.run, plan)

    def command(self) -> Sequence[str | Path]:
        words: list[str | Path] = ["fuel", *self.files.files()]
        words += [word for request in self._requests() for word in ("--split", request)]
        words += [word for name in self._sources() for word in ("--source", name)]
        if self._is_joining():
            words += ["-o", self.output.path() or ""]
        if self.conflicts.currentIndex():
            words += ["--on-conflict", self.conflicts.currentData()]
        return [*words, *self.spare_rows.words] + ["--force"] * self.replace_splits.isChecked()
