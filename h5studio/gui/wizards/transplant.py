"""The Transplant wizard."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtWidgets import QCheckBox

from h5studio.core.errors import Error
from h5studio.core.text import printable
from h5studio.files.plan import Plan
from h5studio.gui.widgets.boxes import SPRING
from h5studio.gui.widgets.buttons import push_button
from h5studio.gui.widgets.controls import DropDown
from h5studio.gui.widgets.records_table import Column, RowTable
from h5studio.gui.widgets.report_view import ReportView
from h5studio.gui.wizards.base import Wizard
from h5studio.gui.wizards.fields import PathField
from h5studio.gui.workspace import Workspace
from h5studio.models.grafts import Graft, Grafting
from h5studio.ops.output_names import transplanted_name
from h5studio.ops.table import TRANSPLANT
from h5studio.workers.calls import call
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.ops import transplant
else:
    transplant = remote("h5studio.ops.transplant")

_INTRO = "Write a copy of the target that has the source's weights wherever a layer matches."
_AUTOMATIC, _KEEP, _FIRST_DONOR = range(3)
_COLUMNS: tuple[Column[Graft], ...] = (
    Column("Layer of the target", lambda graft: graft.layer),
    Column("From", lambda graft: graft.donor or ""),
    Column(
        "Result",
        lambda graft: f"Not copied: {graft.obstacle}" if graft.obstacle else "Copied",
        color=lambda graft: "warning" if graft.obstacle else "muted",
    ),
)


class TransplantWizard(Wizard):
    def __init__(self, workspace: Workspace, files: Sequence[Path]) -> None:
        super().__init__(workspace, TRANSPLANT, _INTRO)
        self._by_hand: dict[str, str | None] = {}  # None keeps the layer's own weights
        self._donors: list[str] = []
        self._pairing = workspace.backend.lane(self)
        self.source = self.control("source", PathField)
        self.target = self.control("target", PathField)
        self.output = self.control("out", PathField)
        self.lossy = self.control("lossy", QCheckBox)
        self.layers = RowTable("Layers", _COLUMNS)
        self.layers.horizontalHeader().setStretchLastSection(True)
        self.layers.setFixedHeight(20 * self.fontMetrics().height())
        self.donor = DropDown(TRANSPLANT.option("pairs").label, letters=36)
        self.donor.setToolTip("Where the selected layer gets its weights")

        self.add_row(self.source, push_button("Swap", self._swap))
        self.add_row(self.target)
        self.add_row(self.output)
        self.add_row(self.layers)
        self.add_row(self.donor, self.lossy, SPRING)
        self.lossy.hide()
        self.source.changed.connect(self._files_changed)
        self.target.changed.connect(self._files_changed)
        self.layers.selectionModel().currentChanged.connect(self._show_choice)
        self.donor.activated.connect(self._choose)
        self.watch(self.donor.activated)
        self._show_pairing(Grafting())
        self.take_files(list(files))
        (self.target if len(files) == 1 else self.source).setFocus()

    def take_files(self, files: list[Path]) -> None:
        is_target_next = len(files) == 1 and self.source.path() is not None
        for field, file in zip((self.source, self.target)[is_target_next:], files, strict=False):
            field.set_path(file)

    def values(self) -> dict[str, Any]:
        return super().values() | self._choices()

    def _choices(self) -> dict[str, list[str]]:
        return {
            "pairs": [f"{donor}={layer}" for layer, donor in self._by_hand.items() if donor],
            "keep": [layer for layer, donor in self._by_hand.items() if donor is None],
        }

    def planned(self, plan: Plan[Any], view: ReportView) -> None:
        self.display(ReportView(replace(plan.report, tables=())))  # the form has them
        self.lossy.setVisible(plan.details)

    def _swap(self) -> None:
        source, target = self.source.path(), self.target.path()
        if source and target:
            self.source.set_path(target)
            self.target.set_path(source)

    def _files_changed(self) -> None:
        self._by_hand.clear()
        self._show_pairing(Grafting())
        if (target := self.target.path()) and target.name:
            self.output.suggest(target.with_name(transplanted_name(target)))
        self._pair()

    def _pair(self) -> None:
        def leave_to_the_plan(_: Error) -> None:
            self._show_pairing(Grafting())

        self._pairing.cancel()
        if (source := self.source.path()) and (target := self.target.path()):
            work = call(transplant.grafts, source, target, **self._choices())
            self._pairing.scan(work, self._show_pairing, leave_to_the_plan)

    def _show_pairing(self, found: Grafting) -> None:
        row, self._donors = self.layers.currentIndex().row(), found.donors
        self.donor.clear()
        self.donor.addItems(["Its match, if it has one", "Nowhere: keep its own weights"])
        self.donor.addItems([printable(name) for name in found.donors])
        self.layers.records.set_rows(found.grafts)
        self.layers.resizeColumnsToContents()
        for column in (0, 1):
            self.layers.setColumnWidth(column, min(self.layers.columnWidth(column), 200))
        first_left = next((n for n, graft in enumerate(found.grafts) if graft.obstacle), 0)
        self.layers.selectRow(row if row >= 0 else first_left)
        self._show_choice()

    def _show_choice(self) -> None:
        graft = self.layers.current
        self.donor.setEnabled(graft is not None)
        if graft is None or graft.layer not in self._by_hand:
            self.donor.setCurrentIndex(_AUTOMATIC)
        elif (donor := self._by_hand[graft.layer]) in self._donors:
            self.donor.setCurrentIndex(_FIRST_DONOR + self._donors.index(donor))
        else:
            self.donor.setCurrentIndex(_KEEP)

    def _choose(self, index: int) -> None:
        if graft := self.layers.current:
            self._by_hand.pop(graft.layer, None)
            if index != _AUTOMATIC:
                donor = None if index == _KEEP else self._donors[index - _FIRST_DONOR]
                self._by_hand[graft.layer] = donor
            self._pair()
