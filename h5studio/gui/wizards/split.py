"""The Split wizard."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QCheckBox, QLineEdit, QRadioButton, QSpinBox

from h5studio.core.plans import Outcome
from h5studio.gui.widgets.boxes import SPRING, hbox
from h5studio.gui.widgets.controls import DropDown
from h5studio.gui.wizards.base import Incomplete, Wizard
from h5studio.gui.wizards.fields import PathField
from h5studio.gui.workspace import Workspace
from h5studio.ops.part_names import default_folder
from h5studio.ops.table import SPLIT

PRESETS = {
    "GitHub, by git push": "100 MiB",
    "GitHub, without its size warning": "50 MiB",
    "GitHub, in the browser": "25 MiB",
    "GitHub release asset": "2 GB",
    # Mail grows by a third when it is encoded, and 25 MB is the usual limit.
    "Email attachment": "18 MB",
    "FAT32 drive": "4 GB",
}


class SplitWizard(Wizard):
    def __init__(self, workspace: Workspace, files: Sequence[Path]) -> None:
        intro = "Make parts that merge back into the original, byte for byte, or a model's shards."
        super().__init__(workspace, SPLIT, intro)
        self.file = self.control("file", PathField)
        self.by_size = QRadioButton("At &most")
        self.by_count = QRadioButton("E&xactly")
        self.limit = self.control("max_size", QLineEdit)
        self.limit.setText(next(iter(PRESETS.values())))
        self.presets = DropDown("Common limits")
        self.presets.setPlaceholderText("Common limits")
        for place, size in PRESETS.items():
            self.presets.addItem(f"{place} ({size})", size)
        self.count = self.control("parts", QSpinBox)
        self.count.setRange(1, 9999)
        self.count.setValue(2)
        self.count.setSuffix(" parts")
        self.folder = self.control("out_dir", PathField)
        self.with_script = self.control("with_script", QCheckBox)
        self.shards = self.control("shards", QCheckBox)

        self.add_row(self.file, label="&File")
        self.form.addRow(self.by_size, hbox(self.limit, self.presets, SPRING, gap=8))
        self.form.addRow(self.by_count, hbox(self.count, SPRING))
        self.add_row(self.folder, label="F&older")
        self.add_row(self.with_script, self.shards, SPRING, label="")
        for button, field in ((self.by_size, self.limit), (self.by_count, self.count)):
            field.setFixedWidth(self.fontMetrics().horizontalAdvance("0" * 16))
            button.setMinimumHeight(self.presets.sizeHint().height())

        self.by_size.toggled.connect(self._mode_changed)
        self.presets.activated.connect(lambda: self.limit.setText(self.presets.currentData()))
        self.limit.textChanged.connect(self._show_preset)
        self.file.changed.connect(self._suggest_folder)
        self.shards.toggled.connect(self._suggest_folder)
        self.shards.toggled.connect(self.with_script.setDisabled)
        self.by_size.setChecked(True)
        self._show_preset()
        self.take_files(list(files))
        self.watch(self.by_size.toggled)
        (self.limit if files else self.file).setFocus()

    def values(self) -> dict[str, Any]:
        if self.file.path() and self.by_size.isChecked() and not self.limit.text().strip():
            raise Incomplete("Type a size limit, such as 90 MiB, or choose a common one.")
        return super().values()

    def _mode_changed(self, is_by_size: bool) -> None:
        self.limit.setEnabled(is_by_size)
        self.presets.setEnabled(is_by_size)
        self.count.setEnabled(not is_by_size)

    def _show_preset(self) -> None:
        self.presets.setCurrentIndex(self.presets.findData(self.limit.text()))

    def _suggest_folder(self) -> None:
        if file := self.file.path():
            contents = "shards" if self.shards.isChecked() else "parts"
            self.folder.suggest(default_folder(file, contents))

    def open_result(self, outcome: Outcome) -> None:
        """An index stands for its shards, and a script is nothing to look at."""
        end = 1 if self.shards.isChecked() else -1 if self.with_script.isChecked() else None
        super().open_result(replace(outcome, outputs=outcome.outputs[:end]))
