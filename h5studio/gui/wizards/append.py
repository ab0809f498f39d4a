"""The wizard that appends rows from files to a dataset."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QCheckBox, QLineEdit, QSpinBox

from h5studio.core import paths
from h5studio.core.plans import Outcome
from h5studio.core.text import printable
from h5studio.formats.table import format_named
from h5studio.gui.widgets.boxes import SPRING
from h5studio.gui.widgets.csv_options import CsvOptionsBox
from h5studio.gui.widgets.labels import Label
from h5studio.gui.wizards.base import Incomplete, Wizard
from h5studio.gui.wizards.fields import FileList, PathField
from h5studio.gui.workspace import Workspace
from h5studio.ops.table import APPEND


class AppendWizard(Wizard):
    def __init__(self, workspace: Workspace, file: Path, path: str, data: Sequence[Path]) -> None:
        intro = f"Add rows from .npy, CSV or HDF5 files to {file.name}: all of them, or none."
        super().__init__(workspace, APPEND, intro)
        self._file, self._given_path = file, path
        self.dataset = self.control("path", QLineEdit)
        self.dataset.setText(printable(path))
        self.axis = self.control("axis", QSpinBox)
        self.data = self.control("data", FileList)
        self.data.add_column("Dataset in it")
        self.data.add(data)
        self.companion = QLineEdit(placeholderText="Another dataset, such as /label")
        self.companion.setAccessibleName(APPEND.option("companions").label)
        self.companion_data = PathField("Its data", "input", placeholder="Its data")
        self.lossy = self.control("lossy", QCheckBox)
        self.csv = CsvOptionsBox(workspace, show_rows=False)

        self.add_row(self.dataset, Label(self.axis.accessibleName()), self.axis)
        self.add_row(self.data)
        self.add_row(self.companion, (self.companion_data, 2))
        self.add_row(self.lossy, 14, self.control("one_row", QCheckBox), SPRING, label="")
        self.form.addRow(self.csv)
        self.watch(self.companion.textChanged, self.companion_data.changed, self.csv.changed)
        self.data.changed.connect(self._offer_csv)
        self.companion_data.changed.connect(self._offer_csv)
        self._offer_csv()
        self.when_saved([file], "appending to it", self.replan)

    def _offer_csv(self) -> None:
        files = [*self.data.files(), *filter(None, [self.companion_data.path()])]
        texts = (file for file in files if format_named(file) is None)
        self.csv.set_file(next(texts, None))

    def _path(self) -> str:
        text = self.dataset.text()
        is_given = text == printable(self._given_path)
        return self._given_path if is_given else paths.normalize(text.strip())

    def values(self) -> dict[str, Any]:
        named = zip(self.data.files(), map(str.strip, self.data.extras()), strict=True)
        other, more = self.companion.text().strip(), self.companion_data.path()
        if bool(other) != bool(more):
            raise Incomplete("For the dataset in step, give both its path and its data.")
        return {
            **super().values(),
            **self.csv.values(),
            "file": self._file,
            "path": None if self._path() == paths.ROOT else self._path(),
            "data": [f"{file}:{name}" if name else file for file, name in named],
            "companions": [(other, more)] if other else None,
        }

    def open_result(self, outcome: Outcome) -> None:
        self.workspace.go_to(self._file, self._path())
