"""The wizard that extracts the selected objects to a new file."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QWidget

from h5studio.core import paths
from h5studio.core.outline import name_and_path
from h5studio.core.text import printable
from h5studio.gui.subject import Place
from h5studio.gui.widgets.buttons import named
from h5studio.gui.widgets.number_fitting import keep_numbers_whole
from h5studio.gui.wizards.base import Wizard
from h5studio.gui.wizards.fields import PathField
from h5studio.gui.workspace import Workspace
from h5studio.ops.table import EXTRACT

_INTRO = (
    "Copy objects into a new HDF5 file, with their attributes and whatever they depend on. "
    "Drag more in from the tree."
)
_MOST_ROWS_SHOWN = 6


class ExtractWizard(Wizard):
    def __init__(self, workspace: Workspace, file: Path, chosen: Sequence[str]) -> None:
        super().__init__(workspace, EXTRACT, _INTRO)
        self._file = file
        self._items: dict[str, QListWidgetItem] = {}
        self.objects = named(QListWidget(), "Objects")
        self.objects.setUniformItemSizes(True)
        self.objects.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        keep_numbers_whole(self.objects)
        self.objects.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._add(chosen)
        self.output = self.control("out", PathField)
        self.output.suggest(_suggested(file, chosen))
        self.add_row(self.objects)
        self.add_row(self.output)
        self.watch(self.objects.itemChanged)
        # The plan is made from the file on disk, which lacks objects that are not saved yet.
        self.when_saved([file], "extracting from it", self.replan)

    def _add(self, chosen: Sequence[str]) -> None:
        name_of = self.workspace.outlines.of(self._file).name_of
        for path in chosen:
            if path not in self._items:
                title = printable(name_and_path(name_of(path), path), limit=400)
                self._items[path] = QListWidgetItem(title, self.objects)
            self._items[path].setCheckState(Qt.CheckState.Checked)
        rows = min(len(self._items), _MOST_ROWS_SHOWN)
        self.objects.setFixedHeight(max(0, self.objects.sizeHintForRow(0)) * rows + 8)

    def take_objects(self, places: list[Place], under: list[QWidget]) -> None:
        self._add([path for file, path in places if file == self._file and path != paths.ROOT])
        if any(file != self._file for file, _ in places):
            self.decline("Objects are extracted from one file at a time.")

    def values(self) -> dict[str, Any]:
        ticked = Qt.CheckState.Checked
        chosen = [path for path, item in self._items.items() if item.checkState() == ticked]
        return super().values() | {"file": self._file, "chosen": chosen}


def _suggested(file: Path, chosen: Sequence[str]) -> Path:
    """A name from the file is cut down to letters and digits before it names another."""
    name = paths.name(chosen[0]) if len(chosen) == 1 else ""
    word = re.sub("[^A-Za-z0-9]+", "_", name).strip("_")[:40] or "extract"
    return file.with_name(f"{file.name.partition('.')[0]}_{word}.h5")
