"""The wizard that converts a file's tensors to another format."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QCheckBox

from h5studio.files.plan import Plan
from h5studio.formats.table import WRITTEN
from h5studio.gui.widgets.boxes import SPRING
from h5studio.gui.widgets.report_view import ReportView
from h5studio.gui.widgets.spare_rows import SpareRows
from h5studio.gui.wizards.base import Wizard
from h5studio.gui.wizards.fields import PathField
from h5studio.gui.wizards.output_format import OutputFormat
from h5studio.gui.workspace import Workspace
from h5studio.ops.output_names import converted_name
from h5studio.ops.table import CONVERT

_INTRO = "Write the tensors of any model or data file as HDF5, safetensors, PyTorch or npz."


class ConvertWizard(Wizard):
    def __init__(self, workspace: Workspace, files: Sequence[Path]) -> None:
        super().__init__(workspace, CONVERT, _INTRO)
        self.source = self.control("file", PathField)
        self.output = self.control("out", PathField)
        self.format = OutputFormat(self.output, {t.title: t.endings for t in WRITTEN})
        self.drop_optimizer = self.control("drop_optimizer", QCheckBox)
        self.spare_rows = self.control("spare_rows", SpareRows)
        self.add_row(self.source)
        self.add_row(self.format, self.drop_optimizer, self.spare_rows, SPRING)
        self.add_row(self.output)
        self.shorten()
        self.source.changed.connect(lambda: self._suggest())
        self.format.activated.connect(lambda: self._suggest(self.format.ending))
        self.take_files(list(files))

    def _suggest(self, ending: str = "") -> None:
        file = self.source.path()
        if file is not None and file.name:
            self.output.suggest(file.with_name(converted_name(file, ending)))

    def planned(self, plan: Plan[Any], view: ReportView) -> None:
        self.spare_rows.offer(plan.report.notes)
