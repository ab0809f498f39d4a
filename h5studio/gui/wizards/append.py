"""The wizard that appends rows from files to a dataset."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtWidgets import QCheckBox, QHBoxLayout, QLineEdit, QSpinBox

from h5studio.core import paths
from h5studio.core.plans import Outcome, Plan
from h5studio.core.text import printable
from h5studio.formats.table import format_named
from h5studio.gui.widgets.csv_options import CsvOptionsBox
from h5studio.gui.widgets.labels import Label
from h5studio.gui.wizards.base import Incomplete, Wizard
from h5studio.gui.wizards.fields import FileList, PathField
from h5studio.gui.workspace import Workspace
from h5studio.workers.calls import Call, call
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.ops import append
else:
    append = remote("h5studio.ops.append")


def axis_box() -> QSpinBox:
    """An axis, or -1 for the one that the dataset suggests."""
    box = QSpinBox(minimum=-1, maximum=31, value=-1)
    box.setSpecialValueText("Automatic")
    box.setAccessibleName("Axis of the rows")
    box.setToolTip("Automatic is the axis that can grow, or else axis 0")
    return box


class AppendWizard(Wizard):
    def __init__(self, workspace: Workspace, file: Path, path: str, data: Sequence[Path]) -> None:
        intro = f"Add rows from .npy, CSV or HDF5 files to {file.name}: all of them, or none."
        super().__init__(workspace, "Append", "Append", intro)
        self._file, self._given_path = file, path
        self.dataset = QLineEdit(printable(path))
        self.dataset.setAccessibleName("Dataset")
        self.dataset.setToolTip("A path that does not exist yet makes a new dataset")
        self.axis = axis_box()
        self.data = FileList("Data", data, extra="Dataset in it")
        self.companion = QLineEdit(placeholderText="Another dataset, such as /label")
        self.companion.setAccessibleName("Dataset in step")
        self.companion_data = PathField("Its data", "input", placeholder="Its data")
        self.lossy = QCheckBox("Round values that do not fit exactly")
        self.one_row = QCheckBox("Each file is one row")
        self.csv = CsvOptionsBox(workspace, show_rows=False)

        target, step, choices = QHBoxLayout(), QHBoxLayout(), QHBoxLayout()
        for row, gap in ((target, 10), (step, 10), (choices, 24)):
            row.setSpacing(gap)
        target.addWidget(self.dataset, 1)
        target.addWidget(Label("Axis"))
        target.addWidget(self.axis)
        step.addWidget(self.companion, 2)
        step.addWidget(self.companion_data, 3)
        choices.addWidget(self.lossy)
        choices.addWidget(self.one_row, 1)
        self.form.addRow("To", target)
        self.form.addRow("Data", self.data)
        self.form.addRow("In step with", step)
        self.form.addRow("", choices)
        self.form.addRow(self.csv)
        self.watch(
            self.dataset.textChanged,
            self.axis.valueChanged,
            self.data.changed,
            self.companion.textChanged,
            self.companion_data.changed,
            self.lossy.toggled,
            self.one_row.toggled,
            self.csv.changed,
        )
        self.data.changed.connect(self._offer_csv)
        self.companion_data.changed.connect(self._offer_csv)
        self._offer_csv()
        self.when_saved([file], "appending to it", self.replan)

    def _offer_csv(self) -> None:
        files = [*self.data.files(), *filter(None, [self.companion_data.path()])]
        texts = (file for file in files if format_named(file) is None)
        self.csv.set_file(next(texts, None))

    def take_files(self, files: list[Path]) -> None:
        self.data.add(files)

    def _path(self) -> str:
        text = self.dataset.text()
        is_given = text == printable(self._given_path)
        return self._given_path if is_given else paths.normalize(text.strip())

    def _axis(self) -> int | None:
        return None if self.axis.value() < 0 else self.axis.value()

    def _feeds(self) -> dict[str, list[str]]:
        if self._path() == paths.ROOT:
            raise Incomplete("Name the dataset to append to.")
        if not self.data.files():
            raise Incomplete("Add a file of rows, or drop one here.")
        named = zip(self.data.files(), map(str.strip, self.data.extras()), strict=True)
        feeds = {self._path(): [f"{file}:{name}" if name else str(file) for file, name in named]}
        other, more = self.companion.text().strip(), self.companion_data.path()
        if bool(other) != bool(more):
            raise Incomplete("For the dataset in step, give both its path and its data.")
        if other:
            feeds.setdefault(paths.normalize(other), []).append(str(more))
        return feeds

    def plan_call(self) -> Call[Plan[Any]]:
        axis = self._axis()
        return call(
            append.plan,
            self._file,
            self._feeds(),
            axis=None if axis is None else {self._path(): axis},
            one_row=self.one_row.isChecked(),
            lossy=self.lossy.isChecked(),
            csv=self.csv.options(),
        )

    def run_call(self, plan: Plan[Any]) -> Call[Outcome]:
        return call(append.run, plan)

    def command(self) -> Sequence[str | Path]:
        (path, files), *others = self._feeds().items()
        words: list[str | Path] = ["append", self._file, path, *files]
        for other, (more,) in others:
            words += ["--with", other, more]
        words += ["--axis", str(self._axis())] * (self._axis() is not None)
        words += ["--row"] * self.one_row.isChecked() + ["--lossy"] * self.lossy.isChecked()
        return [*words, *self.csv.command_words()]

    def open_result(self, outcome: Outcome) -> None:
        self.workspace.go_to(self._file, self._path())
