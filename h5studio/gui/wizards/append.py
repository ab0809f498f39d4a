"""The wizard that appends rows from files to a dataset, and to others in step with it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QSpinBox, QWidget

from h5studio.core import paths
from h5studio.core.plans import Outcome
from h5studio.formats.table import format_named, is_named_as_data
from h5studio.gui.backend import Backend
from h5studio.gui.subject import Place
from h5studio.gui.widgets.boxes import NO_MARGINS, SPRING, hbox, vbox
from h5studio.gui.widgets.buttons import IconButton, push_button
from h5studio.gui.widgets.csv_options import CsvOptionsBox
from h5studio.gui.widgets.labels import Label
from h5studio.gui.widgets.path_picker import PathLine, PathTree
from h5studio.gui.wizards.base import Incomplete, Wizard
from h5studio.gui.wizards.fields import FileList, PathField
from h5studio.gui.workspace import Workspace
from h5studio.ops.table import APPEND


class Companion(QWidget):
    """A dataset that grows in step, the file of its rows, and perhaps the dataset in that."""

    changed = Signal()

    def __init__(self, backend: Backend, file: Path) -> None:
        super().__init__()
        self.dataset = PathLine(backend, "Dataset in step", file, "Such as /label")
        self.data = PathField("Its data", "input", placeholder="The file of its rows")
        self.inner = PathLine(backend, "Dataset in its data", None, "Dataset in it")
        self.remove = IconButton("remove", "Leave this dataset out")
        parts = (self.dataset, 3), (self.data, 4), (self.inner, 3), self.remove
        hbox(*parts, on=self, margins=NO_MARGINS)
        self.inner.hide()
        self.data.changed.connect(self._fit_data)
        for field in (self.dataset, self.data, self.inner):
            field.changed.connect(self.changed)

    def _fit_data(self) -> None:
        self.inner.file = self.data.path()
        self.inner.set_path("")
        self.inner.setVisible(_has_datasets(self.inner.file))

    def value(self) -> tuple[str, str | Path] | None:
        path, data = self.dataset.path(), self.data.path()
        if bool(path) != bool(data):
            raise Incomplete("For each dataset in step, give both its path and its data.")
        return (path, _named(data, self.inner.path())) if path and data else None


class AppendWizard(Wizard):
    def __init__(self, workspace: Workspace, file: Path, path: str, data: Sequence[Path]) -> None:
        intro = f"Add rows from .npy, CSV or HDF5 files to {file.name}: all of them, or none."
        super().__init__(workspace, APPEND, intro)
        self._file = file
        option = APPEND.option("path")
        self.dataset = PathLine(workspace.backend, option.label, file, option.help)
        self.dataset.set_path(path)
        self.axis = self.control("axis", QSpinBox)
        self.data = self.control("data", FileList)
        self.data.add_column("Dataset in it", pick=self._pick_inner)
        self.data.view.headerItem().setToolTip(2, "Click a file here to pick one of its datasets")
        self.data.add(data)
        self.companions: list[Companion] = []
        self.more = push_button("Add a Dataset", self.add_companion, "Such as the labels")
        self._rows = vbox(hbox(self.more, SPRING), margins=NO_MARGINS, gap=4)
        self.lossy = self.control("lossy", QCheckBox)
        self.csv = CsvOptionsBox(workspace, show_rows=False)

        self.add_row(self.dataset, Label(self.axis.accessibleName()), self.axis)
        self.add_row(self.data)
        self.form.addRow(APPEND.option("companions").label, self._rows)
        self.add_row(self.lossy, 14, self.control("one_row", QCheckBox), SPRING, label="")
        self.form.addRow(self.csv)
        self.watch(self.dataset.changed, self.csv.changed)
        self.data.changed.connect(self._offer_csv)
        self._offer_csv()
        self.when_saved([file], "appending to it", self.replan)

    def add_companion(self) -> Companion:
        row = Companion(self.workspace.backend, self._file)
        row.data.near = self.near
        self._rows.insertWidget(len(self.companions), row)
        self.companions.append(row)
        self.watch(row.changed)
        row.changed.connect(self._offer_csv)
        row.remove.clicked.connect(lambda: self._remove(row))
        row.dataset.setFocus()
        return row

    def _remove(self, row: Companion) -> None:
        self.companions.remove(row)
        self.more.setFocus()
        row.changed.emit()
        row.deleteLater()

    def _pick_inner(self, row: int) -> None:
        if _has_datasets(file := self.data.files()[row]):
            tree = PathTree(self.data)
            tree.browse(self.workspace.backend, file)
            tree.picked.connect(lambda path: self.data.set_extra(row, path))

    def take_objects(self, places: list[Place], under: list[QWidget]) -> None:
        """The file's own datasets are what grows, unless they fall on the data."""
        row = next((each for each in under if isinstance(each, Companion)), None)
        for file, path in places:
            inner = "" if path == paths.ROOT else path
            is_own = file == self._file and inner
            if row and is_own and row.data not in under and row.inner not in under:
                row.dataset.set_path(path)
            elif row:
                row.data.set_path(file)
                row.inner.set_path(inner)
            elif not is_own or self.data in under:
                self.data.add([file])
                self.data.set_extra(self.data.files().index(file), inner)
            elif self.dataset in under or not self.dataset.path():
                self.dataset.set_path(path)
            elif path not in [each.path() for each in self._growing()]:
                self.add_companion().dataset.set_path(path)
            row, under = None, [self.data] * (self.data in under)

    def _growing(self) -> list[PathLine]:
        return [self.dataset, *(row.dataset for row in self.companions)]

    def _offer_csv(self) -> None:
        files = [*self.data.files(), *filter(None, (row.data.path() for row in self.companions))]
        texts = (file for file in files if format_named(file) is None)
        self.csv.set_file(next(texts, None))

    def values(self) -> dict[str, Any]:
        return {
            **super().values(),
            **self.csv.values(),
            "file": self._file,
            "path": self.dataset.path(),
            "data": [*map(_named, self.data.files(), self.data.extras())],
            "companions": [*filter(None, map(Companion.value, self.companions))] or None,
        }

    def open_result(self, outcome: Outcome) -> None:
        self.workspace.go_to(self._file, self.dataset.path() or paths.ROOT)


def _named(file: Path, dataset: str | None) -> str | Path:
    return f"{file}:{dataset}" if dataset else file


def _has_datasets(file: Path | None) -> bool:
    return file is not None and not is_named_as_data(file)
