"""The options for reading a CSV file, above a preview of what they give."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import Signal
from PySide6.QtGui import QValidator
from PySide6.QtWidgets import QComboBox, QGridLayout, QLineEdit, QSpinBox, QWidget

from h5studio.core.errors import Error
from h5studio.core.options import CSV
from h5studio.core.plans import Table
from h5studio.formats.delimited.options import DECIMALS, DELIMITERS, CsvOptions, Preview
from h5studio.gui.widgets.boxes import NO_MARGINS, vbox
from h5studio.gui.widgets.controls import DropDown
from h5studio.gui.widgets.labels import Banner, Label
from h5studio.gui.widgets.report_view import table_view
from h5studio.gui.widgets.timers import delayed
from h5studio.gui.workspace import Workspace
from h5studio.workers.calls import call
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.formats.delimited import preview
else:
    preview = remote("h5studio.formats.delimited.preview")

_AUTOMATIC = "Automatic"
_TYPING_PAUSE_MS = 200
_ENCODINGS = {
    "UTF-8": "utf-8",
    "UTF-16": "utf-16",
    "Western": "cp1252",
    "Western (Mac)": "mac-roman",
    "Central European": "cp1250",
    "Cyrillic": "cp1251",
    "Greek": "cp1253",
    "Turkish": "cp1254",
    "Hebrew": "cp1255",
    "Arabic": "cp1256",
    "Baltic": "cp1257",
    "Japanese": "cp932",
    "Korean": "cp949",
    "Simplified Chinese": "gb18030",
    "Traditional Chinese": "big5",
}


class CsvOptionsBox(QWidget):
    """It hides itself unless its file is CSV. With `show_rows=False` it is the controls alone."""

    changed = Signal()

    def __init__(self, workspace: Workspace, *, show_rows: bool = True) -> None:
        super().__init__()
        self.preview: Preview | None = None
        self._file: Path | None = None
        self._dtype: Any = None
        self._show_rows = show_rows
        self._lane = workspace.backend.lane(self)
        self._pause = delayed(self, _TYPING_PAUSE_MS, self._request)
        self.delimiter = _choice({name.capitalize(): name for name in DELIMITERS})
        self.decimal = _choice({name.capitalize(): name for name in DECIMALS})
        self.encoding = _choice(_ENCODINGS)
        self.header = _HeaderBox(minimum=-1, maximum=1_000_000, value=-1)
        self.text = QLineEdit(placeholderText="Names or numbers")
        self.text.setToolTip("Columns to keep as text, parted by commas")
        self.message = Banner()
        self._rows: QWidget | None = None
        grid = QGridLayout()
        grid.setVerticalSpacing(2)
        controls = (self.delimiter, self.decimal, self.encoding, self.header, self.text)
        titles = [option.label for option in CSV]
        for column, (title, control) in enumerate(zip(titles, controls, strict=True)):
            control.setAccessibleName(title)
            grid.addWidget(Label(title, "muted"), 0, column)
            grid.addWidget(control, 1, column)
        self._column = vbox(grid, self.message, on=self, margins=NO_MARGINS)
        for choice in (self.delimiter, self.decimal, self.encoding):
            choice.currentIndexChanged.connect(self._edited)
        self.header.valueChanged.connect(self._edited)
        self.text.textChanged.connect(self._edited)
        self.hide()

    def set_file(self, file: Path | None, dtype: Any = None) -> None:
        """`dtype` is the type that the preview's values must fit, if there is one."""
        self._file, self._dtype = file, dtype
        self._request()

    def values(self) -> dict[str, Any]:
        """By the names of the options."""
        header = self.header.value()
        values = (
            self.delimiter.currentData(),
            self.decimal.currentData(),
            self.encoding.currentData(),
            None if header < 0 else header,
            tuple(filter(None, map(str.strip, self.text.text().split(",")))),
        )
        return {option.name: value for option, value in zip(CSV, values, strict=True)}

    def options(self) -> CsvOptions:
        return CsvOptions(**self.values())

    @property
    def is_busy(self) -> bool:
        return self._pause.isActive() or self._lane.is_busy

    def _edited(self) -> None:
        self._pause.start()
        self.changed.emit()

    def _request(self) -> None:
        self._lane.cancel()
        if self._file is None:
            self._show(None)
        else:
            question = call(preview.preview, self._file, replace(self.options(), dtype=self._dtype))
            self._lane.ask(question, self._show, self._fail)

    def _fail(self, error: Error) -> None:
        self._show(Preview((), (), problem=error.explanation))

    def _show(self, found: Preview | None) -> None:
        self.preview = found
        self.setVisible(found is not None)
        if self._rows is not None:
            self._rows.hide()
            self._rows.deleteLater()
            self._rows = None
        if found is None:
            return
        detected = dict(found.facts)
        for choice in (self.delimiter, self.decimal, self.encoding):
            value = detected.get(choice.accessibleName()) if choice.currentIndex() == 0 else None
            choice.setItemText(0, f"Auto: {value}" if value else _AUTOMATIC)
        if self._show_rows:
            text = found.problem or " ".join(found.remarks)
            self.message.set_text(text, "error" if found.problem else "note")
            self._rows = _rows_view(found)
            self._column.addWidget(self._rows, 1)


class _HeaderBox(QSpinBox):
    def __init__(self, **limits: Any) -> None:
        super().__init__(**limits)
        self.setSpecialValueText(_AUTOMATIC)

    def textFromValue(self, value: int) -> str:
        return str(value) if value else "None"

    def valueFromText(self, text: str) -> int:
        return 0 if text == "None" else super().valueFromText(text)

    def validate(self, text: str, position: int) -> tuple[QValidator.State, str, int]:
        if text == "None":
            return QValidator.State.Acceptable, text, position
        return super().validate(text, position)


def _choice(entries: dict[str, str]) -> QComboBox:
    box = DropDown(letters=12)
    box.addItem(_AUTOMATIC, None)
    for title, value in entries.items():
        box.addItem(title, value)
    return box


def _rows_view(found: Preview) -> QWidget:
    typed = [f"{name} ({kind})" for name, kind in zip(found.columns, found.types, strict=False)]
    view = table_view(Table("Preview", tuple(typed or found.columns), found.rows))
    view.setMinimumHeight(view.verticalHeader().defaultSectionSize() * 5)
    return view
