"""The wizard that selects rows, and divides them into sets or folds."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtWidgets import QLineEdit, QSpinBox, QWidget

from h5studio.core.conditions import parse, spelled
from h5studio.core.errors import Error
from h5studio.files.plan import Plan
from h5studio.gui.subject import Place
from h5studio.gui.widgets.boxes import SPRING
from h5studio.gui.widgets.buttons import push_button
from h5studio.gui.widgets.controls import DropDown
from h5studio.gui.widgets.labels import Label
from h5studio.gui.widgets.path_picker import PathPicker, PathTree
from h5studio.gui.widgets.report_view import ReportView
from h5studio.gui.widgets.spare_rows import SpareRows
from h5studio.gui.wizards.base import Incomplete, Wizard
from h5studio.gui.wizards.fields import PathField
from h5studio.gui.workspace import Workspace
from h5studio.ops.table import SELECT
from h5studio.workers.calls import call, opened
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.analysis.rows import choices
else:
    choices = remote("h5studio.analysis.rows.choices")

_INTRO = "Write some rows of {} to a new file. Datasets with as many rows stay in step."
_ONE_FILE, _SETS, _FOLDS = range(3)


class SelectWizard(Wizard):
    def __init__(self, workspace: Workspace, file: Path, where: str = "") -> None:
        super().__init__(workspace, SELECT, _INTRO.format(file.name), "Select Rows", "Select")
        self._file = file
        self.where = self.control("where", QLineEdit)
        self.where.setText(where)
        self.names: dict[str, str] = {}  # those that a condition can use, with their remarks
        self.insert = push_button("Insert name…", self._drop_down_names)
        self.insert.setEnabled(False)
        self.rows = self.control("rows", QLineEdit)
        self.spare_rows = self.control("spare_rows", SpareRows)
        self.pickers = {
            name: PathPicker(SELECT.option(name))
            for name in ("unique", "stratify", "along", "keep")
        }
        self.division = DropDown("Divide")
        self.division.addItems(["No", "Into sets", "Into folds"])
        self.shares = self.control("divide", QLineEdit)
        self.shares.setText("train=80%, valid=10%, test=10%")
        self.folds, self.seed = self.control("folds", QSpinBox), self.control("seed", QSpinBox)
        for box, least, most, value in ((self.folds, 2, 100, 5), (self.seed, 0, 2**31 - 1, 0)):
            box.setSpecialValueText("")
            box.setRange(least, most)
            box.setValue(value)
        self.axis = self.control("axis", QSpinBox)
        self.output = self.control("out", PathField)
        self.output.suggest(file.with_stem(f"{file.stem}_selected"))

        unique, stratify, along, keep = self.pickers.values()
        self.add_row(self.where, self.insert)
        self.add_row(self.rows, self.spare_rows, Label("Unique by"), (unique, 1))
        self.add_row(along, Label("Copy whole"), (keep, 1), Label("Axis"), self.axis)
        self.add_row(self.division, (self.shares, 100), self.folds, SPRING)
        self.add_row(stratify, Label("Seed"), self.seed)
        self._random_row = self.form.rowCount() - 1
        self.add_row(self.output)
        self.watch(self.division.currentIndexChanged, *(p.changed for p in self.pickers.values()))
        self.division.currentIndexChanged.connect(self._fit_division)
        self._fit_division()
        self._listing = workspace.backend.lane(self)
        self.when_saved([file], "selecting from it", self._list)

    def _list(self) -> None:
        # If this fails, so does the plan, which says why.
        self._listing.scan(call(choices.columns, opened(self._file)), self._offer, lambda _: None)
        self.replan()

    def _offer(self, columns: "list[choices.Offered]") -> None:
        for name, picker in self.pickers.items():
            fitting = [
                each for each in columns if each.is_dataset or name in ("unique", "stratify")
            ]
            picker.offer([(each.name, each.remark) for each in fitting])
        self.names = {each.name: each.remark for each in columns if each.is_testable}
        self.insert.setEnabled(True)
        if len(labels := [each.name for each in columns if each.is_labels]) == 1:
            self.pickers["stratify"].choose(labels)

    def picked_from(self, picker: PathPicker) -> Sequence[Path]:
        return [self._file]

    def take_objects(self, places: list[Place], under: list[QWidget]) -> None:
        """Unless it falls on another field, a dataset's name goes into the condition."""
        known = [path for file, path in places if file == self._file and path in self.names]
        if known and not any(picker in under for picker in self.pickers.values()):
            self._insert(known[0])
        else:
            super().take_objects(places, under)

    def _drop_down_names(self) -> None:
        tree = PathTree(self.where)
        tree.offer([*self.names.items()])
        tree.picked.connect(self._insert)

    def _insert(self, name: str) -> None:
        self.where.deselect()  # the whole condition is selected as the wizard opens
        before = self.where.text()[: self.where.cursorPosition()]
        self.where.insert(" " * bool(before[-1:].strip()) + f"{spelled(name)} ")
        self.where.setFocus()

    def _fit_division(self) -> None:
        division = self.division.currentIndex()
        self.shares.setVisible(division == _SETS)
        self.folds.setVisible(division == _FOLDS)
        self.form.setRowVisible(self._random_row, division != _ONE_FILE)

    def values(self) -> dict[str, Any]:
        values: dict[str, Any] = super().values() | {"file": self._file}
        values |= {name: one.value for name, one in self.pickers.items() if one.isVisibleTo(self)}
        if "divide" in values:
            values["divide"] = [*filter(None, [self.shares.text().strip()])]
        if not any(map(values.get, ("where", "rows", "unique", "divide", "folds"))):
            raise Incomplete(
                "Give a condition or a range, leave out duplicates, or divide the rows."
            )
        if values["where"]:
            try:
                parse(values["where"])
            except Error as error:  # it is probably still being typed
                raise Incomplete(error.explanation[:1].upper() + error.explanation[1:]) from None
        return values

    def planned(self, plan: Plan[Any], view: ReportView) -> None:
        self.spare_rows.offer(plan.report.notes)
