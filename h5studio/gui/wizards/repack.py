"""The wizard that changes chunks, compression, float width and growth."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QLineEdit, QSpinBox, QWidget

from h5studio.core import paths
from h5studio.core.options import ONLY
from h5studio.core.plans import Outcome
from h5studio.core.text import printable
from h5studio.files.plan import Plan
from h5studio.gui.subject import Place, Subject
from h5studio.gui.widgets.buttons import named
from h5studio.gui.widgets.controls import DropDown
from h5studio.gui.widgets.labels import Label
from h5studio.gui.widgets.report_view import ReportView
from h5studio.gui.wizards.base import Incomplete, Wizard
from h5studio.gui.wizards.fields import PathField
from h5studio.gui.workspace import Workspace
from h5studio.models.keras.loaders import keras_ending
from h5studio.ops.table import REPACK

if TYPE_CHECKING:
    from h5studio.analysis.layout import Advice

_INTRO = "Write a copy with other chunks, compression, float width or growth. All else is kept."
_CUSTOM = "custom"


class RepackWizard(Wizard):
    def __init__(self, workspace: Workspace, subject: Subject) -> None:
        super().__init__(workspace, REPACK, _INTRO)
        self._file, self._path = subject.owner.document.on_disk, subject.path
        self.scope = DropDown(ONLY.label, letters=20)
        if self._path != paths.ROOT:
            self.scope.addItem(f"Only {printable(self._path, limit=60)}", True)
        self.scope.addItem(f"Every dataset in {printable(self._file.name, limit=60)}", False)
        self.chunks = self.control("chunks", QComboBox)
        self.chunks.addItem("This shape:", _CUSTOM)
        self.shape = named(QLineEdit(placeholderText="Such as 1,512,768"), "Chunk shape")
        self.shape.setText(",".join(map(str, subject.description.chunks or ())))
        self.compression = self.control("compression", QComboBox)
        self.floats = self.control("floats", QComboBox)
        self.growth = self.control("growable", QComboBox)
        self.axis = self.control("axis", QSpinBox)
        self.output = self.control("out", PathField)
        self.output.suggest(_suggested(self._file))
        self.add_row(self.scope)
        self.add_row(self.chunks, (self.shape, 1))
        width = self.fontMetrics().horizontalAdvance(f"  {self.axis.accessibleName()}")
        for first, second in ((self.compression, self.floats), (self.growth, self.axis)):
            label = Label(second.accessibleName())
            label.setMinimumWidth(width)
            label.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
            self.add_row(first, label, (second, 1))
        self.add_row(self.output)
        self.watch(self.scope.currentIndexChanged, self.shape.textChanged)
        self.chunks.currentIndexChanged.connect(self._enable_fields)
        self.growth.currentIndexChanged.connect(self._enable_fields)
        self._enable_fields()
        workspace.when_saved([self._file], "repacking it", self.replan)

    def follow(self, advice: "Advice") -> None:
        chosen = advice.chunks, advice.compression, advice.growable
        for box, value in zip((self.chunks, self.compression, self.growth), chosen, strict=True):
            box.setCurrentIndex(max(0, box.findData(value)))

    def take_objects(self, places: list[Place], under: list[QWidget]) -> None:
        if [file for file, _ in places] != [self._file]:
            self.decline("Drop one group or dataset of the file that is being repacked.")
            return
        if self.scope.count() > 1:
            self.scope.removeItem(0)
        self._path = places[0][1]
        if self._path != paths.ROOT:
            self.scope.insertItem(0, f"Only {printable(self._path, limit=60)}", True)
        self.scope.setCurrentIndex(0)
        self.replan()

    def _enable_fields(self) -> None:
        self.shape.setVisible(self.chunks.currentData() == _CUSTOM)
        self.axis.setEnabled(self.chunks.currentData() == "rows" or bool(self.growth.currentData()))

    def values(self) -> dict[str, Any]:
        values = super().values()
        if values["chunks"] == _CUSTOM:
            values["chunks"] = self.shape.text().strip()
            if not values["chunks"]:
                raise Incomplete("Give the chunk's length along each axis.")
        return values | {"file": self._file, "only": (self._path,) * self.scope.currentData()}

    def planned(self, plan: Plan[Any], view: ReportView) -> None:
        if self.compression.currentData():
            view.tabs.setCurrentIndex(view.tabs.count() - 1)

    def open_result(self, outcome: Outcome) -> None:
        self.workspace.go_to(outcome.outputs[0], self._path)


def _suggested(file: Path) -> Path:
    """Keras goes by the ending, so all of `.weights.h5` stays at the end."""
    ending = keras_ending(file.name) or file.suffix
    return file.with_name(f"{file.name.removesuffix(ending)}_repacked{ending}")
