"""Importing a folder of pictures, with a look at what it holds."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QLineEdit

from h5studio.core.errors import Error
from h5studio.core.source import Source
from h5studio.core.text import counted, listed
from h5studio.edits.steps import Step
from h5studio.files.scratch import discard, new_scratch
from h5studio.formats import image_folders as pictures
from h5studio.gui.editing.editor import QUICK_BYTES, Editor
from h5studio.gui.editing.form import Form, typed_path
from h5studio.gui.widgets.labels import Label
from h5studio.gui.widgets.progress_row import ProgressRow
from h5studio.workers.calls import Call, call
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.edits import new_data
else:
    new_data = remote("h5studio.edits.new_data")

_FITS = {
    "Scale, and crop to the middle": pictures.CROP,
    "Scale, and pad with black": pictures.PAD,
    "Stretch": pictures.STRETCH,
}
_MODES = {
    "Colour: RGB, uint8": pictures.COLOUR,
    "Colour and opacity: RGBA, uint8": pictures.TRANSPARENT,
    "Grey, uint8": pictures.GREY,
    "Grey, uint16": pictures.DEEP,
    "Grey, float32": pictures.FLOAT,
}


class PictureDialog(Form):
    def __init__(self, editor: Editor, file: Path, group: str, folder: Path) -> None:
        self._scratch = new_scratch()
        about = f"{folder.name} into {file.name} › {group}"
        super().__init__(editor, file, "Import Images", about, "Import")
        self._group, self._folder = group, folder
        self._name = self.line("New &group", hint=f"none: straight into {group}")
        self.sides = QLineEdit(placeholderText="height × width")
        self.rows.addRow("&Height × width", self.sides)
        self.fit, self.mode = self.choice("&Other sizes", _FITS), self.choice("&Type", _MODES)
        self.summary, self._progress = Label(wrap=True), ProgressRow()
        self.column.insertWidget(1, self._progress)
        self.column.insertWidget(1, self.summary)
        self.setMinimumWidth(560)
        self._lane = editor.workspace.backend.lane(self)
        self._lane.scan(
            call(pictures.survey, folder),
            self._show,
            self._unreadable,
            on_status=self._progress.show_status,
        )
        self.rejected.connect(lambda: discard(self._scratch))
        self.offer(self._check, lambda: QUICK_BYTES + 1)
        self.button.setEnabled(False)

    def _show(self, found: pictures.Survey) -> None:
        sizes = [f"{height} × {width} ({count:,})" for (height, width), count in found.sizes]
        lines = [
            counted(found.count, "picture") + f" in {listed(found.sets)}" * bool(found.sets),
            f"Classes ({len(found.classes):,}): {listed(found.classes, most=10) or 'none'}",
            f"Sizes: {listed(sizes, most=4)}",
            *[f"Cannot be read, and left out: {listed(found.bad, most=4)}"] * bool(found.bad),
        ]
        self.summary.setText("\n".join(lines))
        self.sides.setText("{} × {}".format(*found.sizes[0][0]))
        self.mode.setCurrentIndex([*_MODES.values()].index(found.mode))
        self._progress.hide()
        self.button.setEnabled(True)
        self.resize(self.width(), max(self.height(), self.column.heightForWidth(self.width())))

    def _unreadable(self, error: Error) -> None:
        self._progress.hide()
        self.problem.set_text(str(error))

    def _check(self, source: Source) -> Call[Step]:
        sides = [int(word) for word in re.findall("[0-9]{1,9}", self.sides.text())]
        height, width = (sides * 2)[:2] if len(sides) in (1, 2) else (0, 0)
        mode, fit = _MODES[self.mode.currentText()], _FITS[self.fit.currentText()]
        group = typed_path(self._group, self._name()) or self._group
        form = pictures.Form(height, width, mode, fit)
        return call(new_data.bring_pictures, source, group, self._folder, form, self._scratch)
