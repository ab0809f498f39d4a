"""Importing an array or a table, with a look at what it will be."""

from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QWidget

from h5studio.core.errors import Error
from h5studio.core.source import Source
from h5studio.core.text import printable
from h5studio.edits.forms import ArrayPreview
from h5studio.edits.steps import Step
from h5studio.gui.editing.editor import QUICK_BYTES, Editor
from h5studio.gui.editing.form import Form, typed_path
from h5studio.gui.widgets.boxes import vbox
from h5studio.gui.widgets.csv_options import CsvOptionsBox
from h5studio.gui.widgets.labels import Label
from h5studio.gui.widgets.report_view import table_view
from h5studio.workers.calls import Call, call
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.edits import incoming, preview
else:
    incoming = remote("h5studio.edits.incoming")
    preview = remote("h5studio.edits.preview")


class ImportDialog(Form):
    def __init__(self, editor: Editor, file: Path, group: str, data: Path) -> None:
        about = f"{data.name} into {file.name} › {group}"
        super().__init__(editor, file, "Import", about, "Import")
        self._group, self._data = group, data
        self._name = self.line("&Name", data.stem)
        self.arrays = self.choice("&Array", ["All of them, as a group"])
        self.rows.setRowVisible(self.arrays, False)
        self.csv = CsvOptionsBox(editor.workspace)
        self._summary = Label("Reading…", "muted")
        self._table: QWidget | None = None
        self._shown = vbox(self._summary, (self.csv, 1))
        self.column.insertLayout(2, self._shown, 1)
        self._lane = editor.workspace.backend.lane(self)
        self.arrays.currentIndexChanged.connect(self._look)
        self._look()
        self.resize(760, 500)
        # A table is read to its end, however little of it the preview shows.
        self.offer(self._check, lambda: QUICK_BYTES + 1)

    def _look(self) -> None:
        question = call(preview.preview, self._data, self.arrays.currentData())
        self._lane.ask(question, self._show, self._refused)

    def _show(self, found: ArrayPreview | None) -> None:
        self.problem.set_text("")
        self._summary.setVisible(found is not None)
        if found is None:
            self.csv.set_file(self._data)
            return
        self._summary.setText(found.summary)
        if self._table:
            self._table.hide()
            self._table.deleteLater()
        self._table = table_view(found.table)
        self._table.setMaximumHeight(self.maximumHeight())
        self._shown.addWidget(self._table, 1)
        if self.arrays.count() == 1:
            for path in found.arrays:
                self.arrays.addItem(printable(path, limit=200), path)
            self.rows.setRowVisible(self.arrays, bool(found.arrays))

    def _refused(self, error: Error) -> None:
        self._summary.setVisible(self._table is not None)
        super()._refused(Error(error.explanation))

    def _check(self, source: Source) -> Call[Step]:
        to, array = typed_path(self._group, self._name()), self.arrays.currentData()
        return call(incoming.bring, source, to, self._data, array, self.csv.options())
