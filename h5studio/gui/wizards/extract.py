"""The wizard that extracts the selected objects to a new file."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QListWidget, QListWidgetItem

from h5studio.core import paths
from h5studio.core.plans import Outcome, Plan
from h5studio.core.text import printable
from h5studio.gui.widgets.number_fitting import keep_numbers_whole
from h5studio.gui.wizards.base import Incomplete, Wizard
from h5studio.gui.wizards.fields import PathField
from h5studio.gui.workspace import Workspace
from h5studio.workers.calls import Call, call
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.ops import extract
else:
    extract = remote("h5studio.ops.extract")

_INTRO = "Copy objects into a new HDF5 file, with their attributes and whatever they depend on."
_MOST_ROWS_SHOWN = 6


class ExtractWizard(Wizard):
    def __init__(self, workspace: Workspace, file: Path, chosen: Sequence[str]) -> None:
        super().__init__(workspace, "Extract", "Extract", _INTRO)
        self._file = file
        self._items = {path: QListWidgetItem(printable(path, limit=400)) for path in chosen}
        self.objects = QListWidget()
        self.objects.setUniformItemSizes(True)
        self.objects.setAccessibleName("Objects")
        self.objects.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        keep_numbers_whole(self.objects)
        self.objects.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        for item in self._items.values():
            item.setCheckState(Qt.CheckState.Checked)
            self.objects.addItem(item)
        rows = min(len(chosen), _MOST_ROWS_SHOWN)
        self.objects.setFixedHeight(max(0, self.objects.sizeHintForRow(0)) * rows + 8)
        self.output = PathField("Output", "output", _suggested(file, chosen))
        self.form.addRow("Objects", self.objects)
        self.form.addRow("Output", self.output)
        self.watch(self.objects.itemChanged, self.output.changed)
        # The plan is made from the file on disk, which lacks objects that are not saved yet.
        self.when_saved([file], "extracting from it", self.replan)

    def _chosen(self) -> list[str]:
        ticked = Qt.CheckState.Checked
        return [path for path, item in self._items.items() if item.checkState() == ticked]

    def plan_call(self) -> Call[Plan[Any]]:
        output = self.output.path()
        if not self._chosen():
            raise Incomplete("Tick at least one object.")
        if output is None:
            raise Incomplete("Choose the file to write.")
        return call(extract.plan, self._file, self._chosen(), output, force=self.force)

    def run_call(self, plan: Plan[Any]) -> Call[Outcome]:
        return call(extract.run, plan)

    def command(self) -> Sequence[str | Path]:
        return ["extract", self._file, *self._chosen(), "-o", self.output.path() or ""]


def _suggested(file: Path, chosen: Sequence[str]) -> Path:
    """A name from the file is cut down to letters and digits before it names another."""
    name = paths.name(chosen[0]) if len(chosen) == 1 else ""
    word = re.sub("[^A-Za-z0-9]+", "_", name).strip("_")[:40] or "extract"
    return file.with_name(f"{file.name.partition('.')[0]}_{word}.h5")
