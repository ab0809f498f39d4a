"""The Split wizard."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtWidgets import QComboBox, QHBoxLayout, QLineEdit, QRadioButton, QSpinBox

from h5studio.core.plans import Outcome, Plan
from h5studio.gui.wizards.base import Incomplete, Wizard
from h5studio.gui.wizards.fields import PathField
from h5studio.gui.workspace import Workspace
from h5studio.ops.part_names import default_folder
from h5studio.workers.calls import Call, call
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.ops import split
else:
    split = remote("h5studio.ops.split")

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
        intro = "Each part is an HDF5 file. Merging them gives back the original, byte for byte."
        super().__init__(workspace, "Split", "Split", intro)
        self.file = PathField("File to split", "input", placeholder="Choose or drop a file")
        self.by_size = QRadioButton("At &most")
        self.by_count = QRadioButton("E&xactly")
        self.limit = QLineEdit(next(iter(PRESETS.values())), placeholderText="90 MiB")
        self.limit.setAccessibleName("Size limit")
        self.presets = QComboBox(placeholderText="Common limits")
        self.presets.setAccessibleName("Common limits")
        for place, size in PRESETS.items():
            self.presets.addItem(f"{place} ({size})", size)
        self.count = QSpinBox(minimum=1, maximum=9999, value=2)
        self.count.setSuffix(" parts")
        self.count.setAccessibleName("Number of parts")
        self.folder = PathField("Folder for the parts", "folder")

        self.form.addRow("&File", self.file)
        for button, *fields in (
            (self.by_size, self.limit, self.presets),
            (self.by_count, self.count),
        ):
            row = QHBoxLayout()
            row.setSpacing(8)
            for field in fields:
                row.addWidget(field)
            row.addStretch()
            fields[0].setFixedWidth(self.fontMetrics().horizontalAdvance("0" * 16))
            button.setMinimumHeight(self.presets.sizeHint().height())
            self.form.addRow(button, row)
        self.form.addRow("F&older", self.folder)

        self.by_size.toggled.connect(self._mode_changed)
        self.presets.activated.connect(lambda: self.limit.setText(self.presets.currentData()))
        self.limit.textChanged.connect(self._show_preset)
        self.file.changed.connect(self._suggest_folder)
        self.by_size.setChecked(True)
        self._show_preset()
        if files:
            self.take_files(list(files))
        self.watch(self.file.changed, self.folder.changed, self.by_size.toggled)
        self.watch(self.limit.textChanged, self.count.valueChanged)
        (self.limit if files else self.file).setFocus()

    def take_files(self, files: list[Path]) -> None:
        self.file.set_path(files[0])

    def plan_call(self) -> Call[Plan[Any]]:
        file, limit = self.file.path(), self.limit.text()
        if file is None:
            raise Incomplete("Choose the file to split, or drop it here.")
        if self.by_size.isChecked() and not limit.strip():
            raise Incomplete("Type a size limit, such as 90 MiB, or choose a common one.")
        return call(
            split.plan,
            file,
            max_size=limit if self.by_size.isChecked() else None,
            parts=self.count.value() if self.by_count.isChecked() else None,
            out_dir=self.folder.path(),
            force=self.force,
        )

    def run_call(self, plan: Plan[Any]) -> Call[Outcome]:
        return call(split.run, plan)

    def command(self) -> Sequence[str | Path]:
        words: list[str | Path] = ["split", self.file.path() or ""]
        if self.by_size.isChecked():
            words += ["--max-size", self.limit.text().strip()]
        else:
            words += ["--parts", str(self.count.value())]
        folder = self.folder.path()
        return [*words, "-o", folder] if folder else words

    def _mode_changed(self, is_by_size: bool) -> None:
        self.limit.setEnabled(is_by_size)
        self.presets.setEnabled(is_by_size)
        self.count.setEnabled(not is_by_size)

    def _show_preset(self) -> None:
        self.presets.setCurrentIndex(self.presets.findData(self.limit.text()))

    def _suggest_folder(self) -> None:
        if file := self.file.path():
            self.folder.suggest(default_folder(file))
